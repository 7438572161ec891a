//! Launches LU's row swaps, and the kernel that adds them up.

use orthant_core::backend::View;
use orthant_core::backend::panels::SwapOp;

use super::params::{PermutationParams, SwapParams};
use crate::Result;
use crate::kernel::{ELEMENTWISE_THREADS, Kernel};
use crate::launcher::Launcher;

impl Launcher {
    pub fn swap_rows(&mut self, op: &SwapOp<'_>) -> Result<()> {
        let SwapOp { matrices, skipped, pivots, first } = op.clone();
        let cols = matrices.cols() - skipped.len();
        let params = SwapParams {
            matrices: matrices.into(),
            pivots: pivots.into(),
            cols: cols as u32,
            skipped_start: skipped.start as u32,
            skipped_len: skipped.len() as u32,
            first: first as u32,
            count: pivots.cols() as u32,
        };
        // SAFETY: these are the kernel's parameters, and each pivot names a row.
        unsafe {
            self.launch(Kernel::Swap(matrices.format.real()), matrices.batch() * cols.div_ceil(32), &params)
        }
    }

    pub fn permutation(&mut self, pivots: View<'_>, permutation: View<'_>) -> Result<()> {
        let (count, [batch, rows, _]) = (pivots.cols() as u32, permutation.shape);
        let params = PermutationParams {
            pivots: pivots.into(),
            permutation: permutation.into(),
            count,
            rows: rows as u32,
        };
        // SAFETY: these are the kernel's parameters.
        unsafe { self.launch(Kernel::Permutation, batch * rows.div_ceil(ELEMENTWISE_THREADS), &params) }
    }
}
