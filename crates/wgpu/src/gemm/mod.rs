//! Cuts a product of any size into pieces that one dispatch can take.
//!
//! A piece has each operand in one buffer, its copies in workspace, and a bounded amount of work.
//! Cuts along k build up their sums in the output if it can hold them, or else in workspace, so the
//! epilogue is applied once.

mod launch;
mod plan;
mod quant;
mod select;

use orthant_core::backend::{Format, GemmOp, Input, View};
use orthant_core::gpu::tiling;
use orthant_core::gpu::tiling::GEMV_ROWS;

pub use self::quant::decode_limits;
use crate::Result;
use crate::pieces::Piece;
use crate::recorder::{Recorder, Slot};
use crate::storage::{Cut, bind};

/// Keeps every kernel's loops far under 65,535 rounds, after which Mesa 22 silently ends them.
const LONGEST_K: usize = 1 << 17;

/// The axes of a product. The first three are the output's.
const BATCH: usize = 0;
const M: usize = 1;
const N: usize = 2;
const K: usize = 3;

/// Whether unfinished sums can wait in the output.
fn accumulates(op: &GemmOp<'_>) -> bool {
    op.out.format == op.real().format() && op.epilogue.only_scales()
}

fn split<'a>(op: &GemmOp<'a>, Cut { axis, at }: Cut) -> [GemmOp<'a>; 2] {
    let [_, m, n, _] = op.dimensions();
    [0..at, at..op.dimensions()[axis]].map(|range| match axis {
        BATCH => op.batches(range),
        M => op.block(range, 0..n),
        N => op.block(0..m, range),
        _ => {
            let beta = if range.start == 0 { op.epilogue.beta } else { 1.0 };
            let mut part = op.partial_sums(range, beta, op.out);
            part.epilogue.alpha = op.epilogue.alpha;
            part
        }
    })
}

impl Recorder {
    pub fn gemm(&mut self, op: &GemmOp<'_>) -> Result<()> {
        self.gemm_in_pieces(if tiling::prefers_transpose(op) { op.t() } else { *op })
    }

    fn gemm_in_pieces(&mut self, mut op: GemmOp<'_>) -> Result<()> {
        while let Some(cut) = self.next_cut(&op) {
            if cut.axis == K && !accumulates(&op) {
                let sums = self.workspace(Slot::Sums, op.real().format(), op.out.shape)?;
                self.gemm_in_pieces(op.partial_sums(0..op.a.view.cols(), 0.0, sums.aligned()))?;
                return self.launch_finish(&op, sums.aligned());
            }
            let [head, rest] = split(&op, cut);
            self.gemm_in_pieces(head)?;
            op = rest;
        }
        self.launch_product(&op, Piece::default())
    }

    /// Where `op` must be cut, unless one dispatch can take it.
    fn next_cut(&self, op: &GemmOp<'_>) -> Option<Cut> {
        let Some(out) = bind(op.out) else { return Some(Cut::at_buffer_end(&op.out)) };
        let cut_for = |slot: Slot, input: Input<'_>, axes: [usize; 3]| {
            let Cut { axis, at } = match bind(input.view) {
                None => Cut::at_buffer_end(&input.view),
                Some(bound) => {
                    // The GEMV may need its A widened.
                    let format = match slot {
                        Slot::A if op.out.rows() <= GEMV_ROWS => op.real().format(),
                        _ => (bound.buffer == out.buffer).then_some(input.view.format)?,
                    };
                    (staged_bytes(format, &input.view) > self.workspace_bytes)
                        .then(|| Cut::in_half(input.view.shape))?
                }
            };
            Some(Cut {
                axis: axes[axis],
                at: if axis == BATCH { at * input.group - input.phase } else { at },
            })
        };
        let epilogue = &op.epilogue;
        let terms =
            [(Slot::Bias, epilogue.bias), (Slot::Gate, epilogue.gate), (Slot::Residual, epilogue.residual)];
        let k = op.a.view.cols();
        let cut = (terms.into_iter().find_map(|(slot, term)| cut_for(slot, term?, [BATCH, M, N])))
            .or_else(|| cut_for(Slot::A, op.a, [BATCH, M, K]))
            .or_else(|| cut_for(Slot::B, op.b, [BATCH, K, N]))
            .or((k > LONGEST_K).then_some(Cut { axis: K, at: LONGEST_K }))
            .or_else(|| {
                (op.work() > self.queue.adapter().work_at_once(op.real())).then(|| Cut::in_half(op.out.shape))
            })?;
        let sums_fit = View::quad_aligned_bytes(op.real().format(), op.out.shape) <= self.workspace_bytes;
        Some(if cut.axis == K && !accumulates(op) && !sums_fit { Cut::in_half(op.out.shape) } else { cut })
    }
}

/// A copy may keep its rows or its columns contiguous.
fn staged_bytes(format: Format, view: &View<'_>) -> usize {
    View::quad_aligned_bytes(format, view.shape).max(View::quad_aligned_bytes(format, view.t().shape))
}
