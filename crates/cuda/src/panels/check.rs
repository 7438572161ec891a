//! Launches the kernel that tests a matrix's elements.

use orthant_core::backend::panels::CheckOp;
use orthant_core::gpu::panels::Checkers;

use super::params::CheckParams;
use crate::Result;
use crate::kernel::{ELEMENTWISE_THREADS, Kernel};
use crate::launcher::Launcher;

impl Launcher {
    pub fn check(&mut self, op: &CheckOp<'_>) -> Result<()> {
        let CheckOp { matrices, band, to, checks_symmetry, info } = *op;
        let ([batch, rows, cols], [lowest, highest]) = (matrices.shape, band.clamped());
        let Checkers { group_threads, parts } = Checkers::new(matrices.shape, ELEMENTWISE_THREADS);
        let params = CheckParams {
            matrices: matrices.into(),
            to: to.into(),
            info: info.into(),
            batch: batch as u32,
            rows: rows as u32,
            cols: cols as u32,
            lowest,
            highest,
            group_threads: group_threads as u32,
            parts: parts as u32,
            checks_symmetry: checks_symmetry.into(),
        };
        let blocks = (batch * parts).div_ceil(ELEMENTWISE_THREADS / group_threads);
        // SAFETY: these are the kernel's parameters.
        unsafe { self.launch(Kernel::Check(matrices.format), blocks, &params) }
    }
}
