//! The kernels under eigenvalues and singular values.

mod jacobi;
mod order;
mod reflect;
mod secular;

use orthant_core::backend::spectral::{JacobiOp, LEAF_ORDER, ReflectOp, SecularOp};
use orthant_core::backend::{SpectralOps, ThreadPool};

use crate::Result;
use crate::backend::Cpu;
use crate::simd::{MOST_LANES, with_simd};

// Each `unsafe` block below hands checked views to a kernel, with a vector type that `isa` can run.
impl SpectralOps for Cpu {
    fn try_jacobi(&self, op: &JacobiOp<'_>) -> Option<Result<()>> {
        let [batch, m, n] = op.source.shape;
        // Jacobi's method does ten times the arithmetic, so past the smallest sizes it needs its lanes filled.
        let most = if batch >= 6 { order::MOST_COLUMNS } else { LEAF_ORDER };
        (n <= most && m <= 2 * most).then(|| {
            log::debug!("Jacobi's method on {:?}: a matrix to each lane", op.source.shape);
            self.share_lanes(op.work(), batch, jacobi::vectors(op), &|room, matrices| {
                // SAFETY: see above.
                with_simd!(self.isa, op.source.format.real(), V => unsafe { jacobi::run::<V>(op, matrices, room) });
            })
        })
    }

    fn reflect(&self, op: &ReflectOp<'_>) -> Result<()> {
        // SAFETY: see above.
        with_simd!(self.isa, op.row.format.real(), V => unsafe { reflect::run::<V>(op) });
        Ok(())
    }

    fn solve_secular(&self, op: &SecularOp<'_>) -> Result<()> {
        let groups = op.poles.cols().div_ceil(MOST_LANES);
        self.share(self.workers(op.work()), op.poles.batch() * groups, 1, &|_, tasks| {
            for (matrix, first) in tasks.map(|task| (task / groups, task % groups * MOST_LANES)) {
                let roots = first..op.poles.cols().min(first + MOST_LANES);
                // SAFETY: see above.
                with_simd!(self.isa, op.poles.format.real(), V => unsafe { secular::run::<V>(op, matrix, roots) });
            }
        });
        Ok(())
    }
}
