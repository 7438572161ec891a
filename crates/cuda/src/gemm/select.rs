//! Products whose B is chosen on the device. They run on the usual kernels, which look each output's matrix up.

use orthant_core::backend::View;
use orthant_core::backend::select::{SelectOp, SelectOps, SortOp};
use orthant_core::gpu::quant;

use super::params::{Guard, SortParams};
use super::{plan, schedule};
use crate::Result;
use crate::backend::Cuda;
use crate::kernel::Kernel;
use crate::launcher::WORKSPACE_BYTES;
use crate::params::address;

/// The block of `sort_rows.cu`, which holds all of a [`SortOp`]'s indices in registers.
pub const SORTING_THREADS: usize = 1024;
/// Their counts fit its shared memory. With more, few rows share a matrix.
pub const MOST_SORTED_CHOICES: usize = 8192;

impl SelectOps for Cuda {
    fn try_selected_gemm(&self, op: &SelectOp<'_>) -> Option<Result<()>> {
        let (product, [_, m, k]) = (&op.product, op.product.a.view.shape);
        let guard = |selection: View<'_>| Guard {
            selection: address(&selection),
            selection_stride: selection.strides[0] as i64,
            ..Guard::default()
        };
        if op.weights.is_none() {
            return Some(self.record(|launcher| {
                // A copy would be of every matrix, whichever are used.
                match plan::choose(product, &self.card, &mut launcher.known_plans)
                    .filter(|plan| plan.repacks == [false; 2])
                {
                    Some(plan) => launcher.run_pipelined(product, &plan, None, guard(op.selection)),
                    None => {
                        let (launch, copies_a) = schedule::ordinary_launch(product, &self.card);
                        launcher.run_ordinary(product, &launch, copies_a, guard(op.selection))
                    }
                }
            }));
        }
        let pieces = op.pieces(WORKSPACE_BYTES / (m * k * size_of::<f32>())).map(|piece| {
            let product = piece.quantised()?;
            Some((product, quant::prepared_shape(&product, WORKSPACE_BYTES)?, guard(piece.selection)))
        });
        pieces.clone().all(|piece| piece.is_some()).then(|| {
            self.record(|launcher| {
                pieces.flatten().try_for_each(|(op, shape, guard)| launcher.quant_gemv(&op, shape, guard))
            })
        })
    }

    fn try_sort_rows(&self, op: &SortOp<'_>) -> Option<Result<()>> {
        let SortOp { indices, choices, tile, selection, sources, slots } = *op;
        let params = SortParams {
            indices: indices.into(),
            selection: address(&selection).into(),
            sources: address(&sources).into(),
            slots: address(&slots).into(),
            rows: indices.rows() as u32,
            choices: choices as u32,
            tile: tile as u32,
        };
        // SAFETY: these are the kernel's parameters, from checked views.
        (choices <= MOST_SORTED_CHOICES)
            .then(|| unsafe { self.launcher()?.launch(Kernel::SortRows, choices, &params) })
    }
}
