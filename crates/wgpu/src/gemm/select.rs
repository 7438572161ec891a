//! Products whose B is chosen on the device. They run on the usual kernels, if one buffer holds all of B.

use orthant_core::backend::GemmOp;
use orthant_core::backend::select::{SelectOp, SelectOps, SortOp};
use orthant_core::gpu::quant;
use orthant_core::gpu::tiling::GEMV_ROWS;
use orthant_shaders::Kernel;
use orthant_shaders::params::SortParams;

use super::quant::LONGEST_K;
use crate::Result;
use crate::backend::WebGpu;
use crate::pieces::{Piece, bound_apart};
use crate::recorder::Recorder;

impl Recorder {
    /// The parts of `op`, unless one of them needs more than a dispatch.
    fn selected_pieces<'a>(&self, op: &SelectOp<'a>) -> Option<Vec<SelectOp<'a>>> {
        let [_, m, n, k] = op.product.dimensions();
        let by_work =
            self.queue.adapter().work_at_once(op.product.real()) / (m as f64 * n as f64 * (k + 1) as f64);
        let by_room = self.workspace_bytes / (m * k.next_multiple_of(4) * size_of::<f32>());
        let pieces = op.pieces(if m > GEMV_ROWS { by_work as usize } else { by_room.min(by_work as usize) });
        let is_whole = |piece: SelectOp<'_>| {
            let GemmOp { a, out, .. } = piece.product;
            bound_apart([out.into(), a, piece.selection.into()].map(Some)).is_some()
                && piece.quantised().map_or_else(
                    || self.next_cut(&piece.product).is_none(),
                    |op| {
                        (k <= LONGEST_K && quant::prepared_shape(&op, self.workspace_bytes).is_some())
                            && self.next_quant_cut(&op).is_none()
                    },
                )
        };
        pieces.clone().all(is_whole).then(|| pieces.collect())
    }
}

impl SelectOps for WebGpu {
    fn try_selected_gemm(&self, op: &SelectOp<'_>) -> Option<Result<()>> {
        let pieces = match self.recorder() {
            Ok(recorder) => recorder.selected_pieces(op)?,
            Err(error) => return Some(Err(error)),
        };
        Some(self.record(|recorder| {
            pieces.into_iter().try_for_each(|piece| {
                let selection = Piece::new(piece.selection.into());
                match piece.quantised() {
                    Some(op) => {
                        let shape =
                            quant::prepared_shape(&op, self.workspace_bytes).expect("the piece was checked");
                        recorder.quant_gemv(&op, shape, selection)
                    }
                    None => recorder.launch_product(&piece.product, selection),
                }
            })
        }))
    }

    fn try_sort_rows(&self, op: &SortOp<'_>) -> Option<Result<()>> {
        let SortOp { indices, choices, tile, selection, sources, slots } = *op;
        let pieces = bound_apart([selection, sources, slots, indices].map(|view| Some(view.into())))?;
        let params = SortParams {
            indices: pieces[3].operand,
            rows: indices.rows() as u32,
            choices: choices as u32,
            tile: tile as u32,
        };
        let (buffers, work) =
            (pieces.map(|piece| piece.buffer), 16.0 * choices as f64 * indices.rows() as f64);
        Some(self.record(|recorder| recorder.dispatch(Kernel::SortRows, &params, &buffers, choices, work)))
    }
}
