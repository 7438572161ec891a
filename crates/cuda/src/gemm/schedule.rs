//! Everything that is decided about a product before it is launched: which way round it runs, the pieces
//! that it is cut into, and the kernels of each. That depends only on the arguments.

use orthant_core::backend::{GemmOp, Input, View};
use orthant_core::gpu::tiling;
use orthant_core::gpu::tiling::{GEMV_ROWS, Launch};

use super::engine;
use super::plan::{self, KnownPlans, Plan, REPACKED_BYTES};
use super::repack::{as_stored, repacked_bytes};
use super::variants::Inputs;
use crate::driver::Card;
use crate::launcher::WORKSPACE_BYTES;

/// How one piece of a product runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// On one of `tiling`'s kernels.
    Ordinary {
        launch: Launch,
        /// Whether A is first copied into the type of the sums, with rows aligned to quads.
        copies_a: bool,
    },
    Pipelined {
        plan: Plan,
        /// For split `f32`: the kernel that runs instead if the device finds values that can't be split.
        fallback: Option<Launch>,
    },
}

/// The pieces of a product, in the order that they run.
#[derive(Debug, Default)]
pub struct Schedule<'a> {
    pub pieces: Vec<(GemmOp<'a>, Route)>,
    /// The most that any piece needs for its copy of A, and of B.
    pub repacked_bytes: [usize; 2],
}

/// A and B, each with its contiguous axis last, and with a matrix that is repeated named once.
pub fn stored_operands<'a>(op: &GemmOp<'a>, plan: &Plan) -> [Input<'a>; 2] {
    let operands = [op.a, op.b.map(View::t)];
    [0, 1].map(|side| {
        let stored = operands[side].map(|operand| as_stored(operand, plan.kernel.majors[side]));
        if stored.view.strides[0] == 0 {
            Input::new(stored.view.batches(0..1), op.out.batch())
        } else {
            stored
        }
    })
}

/// The parts of [`Route::Ordinary`].
pub fn ordinary_launch(op: &GemmOp<'_>, card: &Card) -> (Launch, bool) {
    let gpu = plan::gpu(card);
    if op.out.rows() > GEMV_ROWS || tiling::gemv_reads_in_place(op) {
        (tiling::choose(op, &gpu), false)
    } else if View::quad_aligned_bytes(op.real().format(), op.a.view.shape) > WORKSPACE_BYTES {
        (tiling::tiled(op, &gpu), false)
    } else {
        (tiling::gemv_on_copy(op, &gpu), true)
    }
}

impl<'a> Schedule<'a> {
    pub fn new(op: &GemmOp<'a>, card: &Card, known: &mut KnownPlans) -> Self {
        let mut schedule = Self { pieces: Vec::with_capacity(1), ..Self::default() };
        schedule.add(op, card, known);
        schedule
    }

    fn add(&mut self, op: &GemmOp<'a>, card: &Card, known: &mut KnownPlans) {
        let op = if engine::prefers_transpose(op) { &op.t() } else { op };
        match plan::choose(op, card, known) {
            Some(plan) => self.add_pipelined(op, plan, card, known),
            None => {
                let (launch, copies_a) = ordinary_launch(op, card);
                self.pieces.push((*op, Route::Ordinary { launch, copies_a }));
            }
        }
    }

    /// Halves `op` until the copies of its operands fit their workspace.
    fn add_pipelined(&mut self, op: &GemmOp<'a>, plan: Plan, card: &Card, known: &mut KnownPlans) {
        let (stored, [batch, m, n, _]) = (stored_operands(op, &plan), op.dimensions());
        let bytes = [0, 1].map(|side| {
            if plan.repacks[side] { repacked_bytes(&stored[side].view, plan.kernel.inputs) } else { 0 }
        });
        let Some(side) = bytes.iter().position(|&bytes| bytes > REPACKED_BYTES) else {
            let fallback = (plan.kernel.inputs == Inputs::Split).then(|| tiling::tiled(op, &plan::gpu(card)));
            self.repacked_bytes = [0, 1].map(|side| self.repacked_bytes[side].max(bytes[side]));
            return self.pieces.push((*op, Route::Pipelined { plan, fallback }));
        };
        let halves = |len: usize, unit: usize| {
            let middle = len.div_ceil(2 * unit) * unit;
            [0..middle, middle..len]
        };
        let pieces = match side {
            _ if stored[side].view.batch() > 1 => halves(batch, 1).map(|outputs| op.batches(outputs)),
            0 => halves(m, 256).map(|rows| op.block(rows, 0..n)),
            _ => halves(n, 256).map(|cols| op.block(0..m, cols)),
        };
        for piece in &pieces {
            match plan::choose(piece, card, known) {
                Some(plan) => self.add_pipelined(piece, plan, card, known),
                None => self.add(piece, card, known),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::ptr::NonNull;

    use orthant_core::backend::{Format, HostPointer, Memory};

    use super::*;

    fn schedule(format: Format, [batch, m, k, n]: [usize; 4]) -> Schedule<'static> {
        let view = |rows, cols| {
            View::dense(Memory::Host(HostPointer(NonNull::dangling())), format, [batch, rows, cols])
        };
        let card = Card { capability: 90, sms: 132, ..Card::default() };
        let op = GemmOp::scaled(1.0, view(m, k), view(k, n), 0.0, view(m, n));
        Schedule::new(&op, &card, &mut KnownPlans::default())
    }

    #[test]
    fn split_operands_that_outgrow_their_workspace_are_cut_and_each_piece_has_a_fallback() {
        for size @ [batch, m, _, n] in
            [[1, 16_384, 8192, 4096], [1, 4096, 8192, 20_000], [7, 4096, 4096, 4096]]
        {
            let Schedule { pieces, repacked_bytes } = schedule(Format::F32, size);
            assert!(
                pieces.len() > 1 && repacked_bytes.iter().all(|bytes| (1..=REPACKED_BYTES).contains(bytes))
            );
            assert_eq!(pieces.iter().map(|(op, _)| op.out.len()).sum::<usize>(), batch * m * n);
            assert!(
                pieces.iter().all(|(_, route)| matches!(route, Route::Pipelined { fallback: Some(_), .. }))
            );
        }
    }

    #[test]
    fn a_gemv_gets_a_copy_of_a_only_if_it_cannot_read_it() {
        let copies_a = |k| match schedule(Format::F16, [1, 2, k, 64]).pieces[..] {
            [
                (
                    _,
                    Route::Ordinary {
                        launch: Launch { kernel: tiling::Kernel::Gemv { has_narrow_a, .. }, .. },
                        copies_a,
                    },
                ),
            ] => {
                assert_ne!(has_narrow_a, copies_a);
                copies_a
            }
            ref pieces => panic!("{pieces:?}"),
        };
        assert_eq!([12, 13].map(copies_a), [false, true]);
    }
}
