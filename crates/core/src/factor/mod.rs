//! Factorizations, decompositions and solves: the checks of their arguments, and their storage.

mod cholesky;
mod eigen;
mod estimates;
mod factorization;
mod least_squares;
mod lu;
mod mixed;
mod one_call;
mod packed;
mod pivoted_qr;
mod qr;
mod rank;
mod status;
mod subspace;
mod svd;
mod tree;
mod triangular;
mod triplets;

pub use cholesky::Cholesky;
pub use eigen::SymmetricEigen;
pub use least_squares::{lstsq, pinv, rank};
pub use lu::Lu;
pub use one_call::{inverse, solve};
pub use pivoted_qr::PivotedQr;
pub use qr::Qr;
pub use status::Status;
pub use svd::Svd;
pub use triangular::Triangular;
