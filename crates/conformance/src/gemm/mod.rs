//! Checks of `Gemm`.

pub mod cases;
pub mod contract;
pub mod oracle;
pub mod refusals;
pub mod select;
pub mod split;
pub mod sweeps;
