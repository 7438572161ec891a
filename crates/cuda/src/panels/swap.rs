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
        // Narrower blocks take more swaps in a round, which matters until memory is busy.
        let narrowest = if matrices.batch() * cols <= 64 * self.card.sms { 8 } else { 32 };
        let lanes = (1024 / pivots.cols().next_power_of_two()).clamp(narrowest, 32);
        let params = SwapParams {
            lanes: lanes as u32,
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
            self.launch(
                Kernel::Swap(matrices.format.real()),
                matrices.batch() * cols.div_ceil(lanes),
                &params,
            )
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
