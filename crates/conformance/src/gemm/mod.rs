//! Checks of `Gemm`.

pub mod cases;
pub mod contract;
mod oracle;
pub mod refusals;
pub mod split;
pub mod sweeps;
