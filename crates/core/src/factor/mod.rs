//! LU, Cholesky, QR and triangular solves: the checks of their arguments, and their storage.

mod cholesky;
mod estimates;
mod factorization;
mod lu;
mod one_call;
mod packed;
mod qr;
mod status;
mod tree;
mod triangular;

pub use cholesky::Cholesky;
pub use lu::Lu;
pub use one_call::{inverse, solve};
pub use qr::Qr;
pub use status::Status;
pub use triangular::Triangular;
