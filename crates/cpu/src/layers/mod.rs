//! Attention, softmax and norms.

mod attention;
mod few_rows;
mod normalise;

use orthant_core::backend::layers::{AttentionOp, LayerOps, NormaliseOp};

use crate::Result;
use crate::backend::Cpu;
use crate::simd::with_simd;

/// Longer rows would leave the caches between passes, and their sums would need more than one level.
const LONGEST_ROW: usize = 1 << 15;

impl LayerOps for Cpu {
    fn try_attention(&self, op: &AttentionOp<'_>) -> Option<Result<()>> {
        let fits = op.q.view.cols().max(op.out.cols()) <= LONGEST_ROW && op.scale != 0.0;
        fits.then(|| {
            // SAFETY: core has checked the op, and `with_simd` names a type that `isa` can run.
            with_simd!(self.isa, op.out.format.real(), V => unsafe { attention::run::<V>(self, op) })
        })
    }

    fn try_normalise(&self, op: &NormaliseOp<'_>) -> Option<Result<()>> {
        (op.out.cols() <= LONGEST_ROW).then(|| {
            // SAFETY: likewise.
            with_simd!(self.isa, op.out.format.real(), V => unsafe { normalise::run::<V>(self, op) })
        })
    }
}
