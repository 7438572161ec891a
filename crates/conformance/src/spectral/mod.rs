//! Checks of `SymmetricEigen`, `Svd`, `PivotedQr` and least squares at any rank.

pub mod cases;
pub mod least_squares;
pub mod matrices;
mod ratios;
pub mod sweeps;
