//! The tile and the slices of k for a product on a pipelined kernel. They depend only on its arguments.

use std::iter;

use orthant_core::ops::tiling::{GEMV_ROWS, Quads};
use orthant_core::ops::{Epilogue, GemmOp, Input, View};

use super::cost::Costs;
use super::engine::{FEW_ROWS, engine_and_inputs, lies_along, skewed_along};
use super::variants::{Engine, Inputs, PipelinedKernel, Tile, reads};
use crate::driver::Card;
use crate::launcher::WORKSPACE_BYTES;

/// The most that a repacked or split copy of one factor holds. A larger product is cut.
pub const REPACKED_BYTES: usize = 256 << 20;
/// Slices of k start at multiples of this, which every kernel's stage divides.
const SLICE_UNIT: usize = 64;

/// A kernel and its slices of k.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    pub kernel: PipelinedKernel,
    /// Whether each of A and B must be copied first.
    pub repacks: [bool; 2],
    pub slices: usize,
    pub slice_depth: usize,
    /// Whether a cluster adds the slices up, and not a second kernel.
    pub is_joined: bool,
}

/// The threads that share the `slices` of each of `quads` in `gemm/finish.cu`: enough to fill the card.
pub fn finishing_members(quads: usize, slices: usize, card: &Card) -> usize {
    1 << (512 * card.processors / quads).min(slices / 8).clamp(1, 32).ilog2()
}

/// What `finish_halves` in `gemm/halves.cuh` multiplies by, and what it adds last.
pub fn gate_and_addend<'a>(op: &GemmOp<'a>) -> [Option<View<'a>>; 2] {
    let [gate, residual] = [op.epilogue.gate, op.epilogue.residual].map(|term| term.map(|term| term.view));
    [gate, if op.epilogue.beta == 0.0 { residual } else { Some(op.out) }]
}

/// Whether `op` has an epilogue, and that function takes it.
fn has_epilogue_of_halves(op: &GemmOp<'_>) -> bool {
    let Epilogue { alpha: _, beta, bias, activation, gate, residual } = op.epilogue;
    let has_eights = |view: &View<'_>| view.format == op.a.view.format && view.has_rows_aligned_to(8);
    let is_one_row =
        |Input { view, .. }: Input<'_>| has_eights(&view) && (view.rows() == 1 || view.strides[1] == 0);
    let has_boxes = |term: &View<'_>| {
        has_eights(term)
            && lies_along(term) == Some(Quads::Inner)
            && (term.batch() == 1 || term.strides[0] > 0)
    };
    let has_late_steps = activation.is_some() || gate.is_some() || residual.is_some();
    (if beta == 0.0 { has_late_steps || bias.is_some() } else { !has_late_steps })
        && has_eights(&op.out)
        && op.out.cols().is_multiple_of(8)
        && bias.is_none_or(is_one_row)
        && gate_and_addend(op).iter().flatten().all(has_boxes)
}

/// The plan for `op`, unless it is better off on one of `tiling`'s kernels.
pub fn choose(op: &GemmOp<'_>, card: &Card) -> Option<Plan> {
    let (skewed, [_, m, _, k]) = (skewed_along(op), op.dimensions());
    let (factors, has_skewed_b) = ([op.a.view, op.b.view.t()], skewed.is_some());
    let (engine, inputs) = engine_and_inputs(op, card.capability, has_skewed_b)?;
    let reads = |side, quads| reads(engine, inputs, has_skewed_b, side, quads);
    let lying = [lies_along(&factors[0]), skewed.or_else(|| lies_along(&factors[1]))];
    let in_place =
        [0, 1].map(|side| lying[side].filter(|&quads| inputs != Inputs::Split && reads(side, quads)));
    let repacks = in_place.map(|quads| quads.is_none());
    // A GEMV never copies its weights, and a copy must have room for some whole tiles.
    let row_bytes = inputs.planes() * inputs.format().bytes() * (k + 64);
    if ((m <= GEMV_ROWS || engine == Engine::FewRows) && repacks[1])
        || (repacks.contains(&true) && 512 * row_bytes > REPACKED_BYTES)
    {
        return None;
    }
    let copied = |side: usize| {
        if factors[side].runs_along_rows() || !reads(side, Quads::Outer) {
            Quads::Inner
        } else {
            Quads::Outer
        }
    };
    let quads = [0, 1].map(|side| in_place[side].unwrap_or_else(|| copied(side)));

    let kernels = PipelinedKernel::each(engine, inputs, quads, has_skewed_b).filter(|kernel| match engine {
        // These are too slow to hide a second reading of the weights.
        Engine::FewRows | Engine::Splitting => kernel.tile.height >= m.min(FEW_ROWS),
        Engine::Hopper | Engine::Mma => true,
    });
    let unsliced = kernels.map(|kernel| Plan {
        kernel,
        repacks,
        slices: 1,
        slice_depth: k.next_multiple_of(SLICE_UNIT),
        is_joined: false,
    });
    let mut plan = cheapest(op, card, unsliced)?;
    plan.kernel.fuses_halves =
        plan.slices == 1 && plan.kernel.can_fuse_halves() && has_epilogue_of_halves(op);
    Some(plan)
}

/// The best slicing of any of the `unsliced`. This is much of a small call's time, so hopeless ones are skipped.
fn cheapest(op: &GemmOp<'_>, card: &Card, unsliced: impl Iterator<Item = Plan>) -> Option<Plan> {
    let [batch, m, n, k] = op.dimensions();
    let room = WORKSPACE_BYTES / op.real().format().bytes() / (batch * m * n.next_multiple_of(4));
    let most_slices = room.min(k / 128).max(1);
    let straddle = [op.a.view, op.b.view]
        .iter()
        .any(|view| !view.has_rows_aligned_to(64) && !view.t().has_rows_aligned_to(64));
    let (mut best, mut least) = (None, f64::INFINITY);
    for whole in unsliced {
        let costs = Costs::new(op, card, &whole, straddle && whole.repacks == [false; 2]);
        for slices in [1, 2, 3, 4, 5, 6, 7, 8, 11, 16, 32, 64, 128] {
            if slices > most_slices || costs.least(slices) >= least {
                break;
            }
            let slice_depth = k.div_ceil(slices).next_multiple_of(SLICE_UNIT);
            let sliced = Plan { slices: k.div_ceil(slice_depth), slice_depth, ..whole };
            for plan in iter::once(sliced).chain(sliced.joined(op, card)) {
                let clocks = costs.of(&plan);
                if clocks < least {
                    (best, least) = (Some(plan), clocks);
                }
            }
        }
    }
    best
}

impl Plan {
    /// The same in clusters, if they all run at once. Those of more than two blocks can't use every processor.
    fn joined(self, op: &GemmOp<'_>, card: &Card) -> Option<Self> {
        let room = match self.slices {
            2 => card.processors * self.kernel.residents(),
            3..=8 => card.processors * 3 / 4,
            _ => return None,
        };
        let can_join = card.capability == 90
            && self.kernel.engine != Engine::Mma
            && self.kernel.tile.cluster == 1
            && self.kernel.tile.width <= 128;
        (can_join && self.tiles(op) <= room).then_some(Self { is_joined: true, ..self })
    }

    /// For the whole batch, counting a cluster's as one.
    pub fn tiles(&self, op: &GemmOp<'_>) -> usize {
        let ([batch, m, n, _], Tile { height, width, cluster }) = (op.dimensions(), self.kernel.tile);
        batch * self.slices * m.div_ceil(height * cluster) * n.div_ceil(width)
    }
}

#[cfg(test)]
mod tests {
    use std::ptr::NonNull;

    use orthant_core::ops::{Allocation, Format, HostPointer, Memory};

    use super::*;

    fn plan(capability: u32, format: Format, [m, k, n]: [usize; 3], may_round_inputs: bool) -> Option<Plan> {
        let view =
            |rows, cols| View::dense(Memory::Host(HostPointer(NonNull::dangling())), format, [1, rows, cols]);
        let card =
            Card { name: String::new(), capability, processors: 132, memory_bytes: 0, shared_bytes: 0 };
        choose(
            &GemmOp { may_round_inputs, ..GemmOp::scaled(1.0, view(m, k), view(k, n), 0.0, view(m, n)) },
            &card,
        )
    }

    #[test]
    fn full_precision_is_never_tf32() {
        for capability in [75, 80, 86, 90, 120] {
            let inputs = plan(capability, Format::F32, [4096; 3], false).map(|plan| plan.kernel.inputs);
            assert_eq!(inputs, (capability == 90).then_some(Inputs::Split));
        }
    }

    #[test]
    fn few_rows_stream_misaligned_weights_without_a_copy() {
        for (capability, m) in
            [80, 90].into_iter().flat_map(|capability| [2, 17, 64].map(|m| (capability, m)))
        {
            for (format, is_fast) in [(Format::Bf16, false), (Format::F32, false), (Format::F32, true)] {
                let plan = plan(capability, format, [m, 768, 50_257], is_fast).unwrap();
                assert!(plan.kernel.has_skewed_b && plan.repacks == [false; 2], "{plan:?}");
            }
        }
    }

    #[test]
    fn no_line_is_copied_from_before_the_callers_memory() {
        #[derive(Debug)]
        struct Borrowed(usize);
        impl Allocation for Borrowed {
            fn memory(&self) -> Memory<'_> {
                Memory::Device(self)
            }

            fn is_aligned_to(&self, bytes: usize) -> bool {
                self.0.is_multiple_of(bytes)
            }
        }
        let is_skewed = |address| {
            let borrowed = Borrowed(address);
            let view = |rows, cols| View::dense(borrowed.memory(), Format::Bf16, [1, rows, cols]);
            skewed_along(&GemmOp::scaled(1.0, view(8, 768), view(768, 50_257), 0.0, view(8, 50_257)))
                .is_some()
        };
        assert_eq!([4096, 4098].map(is_skewed), [true, false]);
    }

    #[test]
    fn f32_is_split_beforehand_only_where_each_factor_is_used_many_times() {
        let engine = |size| plan(90, Format::F32, size, false).map(|plan| plan.kernel.engine);
        assert_eq!(
            [[16, 4096, 4096], [64, 4096, 4096], [1024; 3], [2048; 3], [4096, 128, 4096]].map(engine),
            [
                Some(Engine::FewRows),
                Some(Engine::Splitting),
                Some(Engine::Splitting),
                Some(Engine::Hopper),
                None
            ]
        );
    }

    #[test]
    fn tiles_that_nearly_fill_the_card_are_not_sliced() {
        for (size, width) in
            [([512, 4096, 4096], 128), ([384, 4096, 4096], 128), ([1536; 3], 192), ([4096; 3], 256)]
        {
            let Plan { kernel, slices, .. } = plan(90, Format::Bf16, size, false).unwrap();
            assert_eq!((kernel.tile.height, kernel.tile.width, slices), (128, width, 1), "{size:?}");
        }
    }

    #[test]
    fn few_rows_cross_wide_weights_in_wide_tiles() {
        let tile = |size| {
            let Plan { kernel, slices, .. } = plan(90, Format::Bf16, size, false).unwrap();
            (kernel.tile.height, kernel.tile.width, slices)
        };
        assert_eq!(
            [[1, 3584, 152_064], [64, 4096, 128_256], [8, 2048, 8192]].map(tile),
            [(64, 128, 1), (64, 128, 1), (64, 64, 1)]
        );
    }

    #[test]
    fn few_tiles_are_joined_on_hopper_alone() {
        for (format, size) in
            [(Format::Bf16, [3, 4104, 1000]), (Format::F32, [15, 2104, 2008]), (Format::F32, [700, 536, 704])]
        {
            let is_joined =
                |capability| plan(capability, format, size, false).is_some_and(|plan| plan.is_joined);
            assert_eq!([80, 90].map(is_joined), [false, true], "{format:?} {size:?}");
        }
    }

    #[test]
    fn every_choice_is_listed_covers_k_and_keeps_to_its_memory() {
        let (all, sizes) = (PipelinedKernel::all(), [2, 17, 104, 1024, 70_001]);
        for (capability, format) in
            [80, 90].into_iter().flat_map(|capability| Format::ALL.map(|format| (capability, format)))
        {
            for size @ [m, k, n] in
                sizes.iter().flat_map(|&m| sizes.iter().flat_map(move |&k| sizes.map(|n| [m, k, n])))
            {
                for Plan { kernel, slices, slice_depth, .. } in
                    [false, true].map(|fast| plan(capability, format, size, fast)).into_iter().flatten()
                {
                    assert!(
                        all.contains(&kernel) && slices * slice_depth >= k && (slices - 1) * slice_depth < k
                    );
                    assert!(
                        slices == 1 || slices * m * n * format.real().format().bytes() <= WORKSPACE_BYTES
                    );
                    assert!(
                        kernel.stages().1
                            <= if kernel.engine == Engine::Hopper { 227 << 10 } else { 99 << 10 }
                    );
                }
            }
        }
    }
}
