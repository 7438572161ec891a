//! What the criterion benches and `compare` share: the work to time, its data, and the clock.

pub mod data;
pub mod factor;
pub mod gemm;
pub mod host;
pub mod quant;
pub mod timing;
pub mod work;

use anyhow::Result;
use orthant_peers::cublas::Cublas;
use orthant_peers::cuda::Driver;
use orthant_peers::cusolver::Cusolver;

/// NVIDIA's libraries on GPU 0.
#[derive(Debug)]
pub struct Vendor {
    /// Memory, and waiting.
    pub driver: Driver,
    /// Products, and batches of small factorizations.
    pub cublas: Cublas,
    /// The other factorizations.
    pub cusolver: Cusolver,
}

impl Vendor {
    /// Loads them.
    pub fn open() -> Result<Self> {
        let driver = Driver::open()?;
        Ok(Self { cublas: Cublas::open(&driver)?, cusolver: Cusolver::open(&driver)?, driver })
    }
}
