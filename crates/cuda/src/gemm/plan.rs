//! The tile and the split-K slices for a product on a pipelined kernel. They depend only on its arguments.

use std::collections::HashMap;
use std::iter;

use orthant_core::backend::{Epilogue, GemmOp, Input, View};
use orthant_core::gpu::tiling::{GEMV_ROWS, Gpu, Major};

use super::cost::Costs;
use super::engine::{FEW_ROWS, aligned_major, engine_and_inputs, unaligned_major};
use super::tiles::Tile;
use super::variants::{Engine, Inputs, PipelinedKernel, reads};
use crate::driver::{Card, Grid, Start};
use crate::launcher::WORKSPACE_BYTES;

/// The most that a repacked or split copy of one operand holds. A larger product is cut.
pub const REPACKED_BYTES: usize = 256 << 20;
/// Split-K slices start at multiples of this, which every kernel's stage divides.
const SPLIT_K_UNIT: usize = 64;
const KNOWN_PLANS: usize = 1024;

/// A kernel and its split-K slices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    pub kernel: PipelinedKernel,
    /// Whether each of A and B must be copied first.
    pub repacks: [bool; 2],
    pub split_k: usize,
    pub k_per_slice: usize,
    /// Whether split-K ends in a cluster reduction, and not in a second kernel.
    pub reduces_in_cluster: bool,
}

/// All that the ranking of plans depends on, but for the card.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Problem {
    dimensions: [usize; 4],
    engine: Engine,
    inputs: Inputs,
    majors: [Major; 2],
    has_unaligned_b: bool,
    repacks: [bool; 2],
    /// Whether the operands' rows may each lie across two cache lines.
    straddles: bool,
    has_epilogue_of_halves: bool,
}

/// One card's latest plans. Ranking them afresh would be a third of a small call's time.
#[derive(Debug, Default)]
pub struct KnownPlans(HashMap<Problem, Option<Plan>>);

/// The card, as the planners in `orthant_core::gpu` see it.
pub fn gpu(card: &Card) -> Gpu {
    Gpu { sms: card.sms, split_k_bytes: WORKSPACE_BYTES }
}

/// The threads that share the `split_k` slices of each of `quads` in `gemm/finish_split_k.cu`: enough to fill the card.
pub fn split_k_group_threads(quads: usize, split_k: usize, card: &Card) -> usize {
    1 << (512 * card.sms / quads).min(split_k / 8).clamp(1, 32).ilog2()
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
            && aligned_major(term) == Some(Major::K)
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
pub fn choose(op: &GemmOp<'_>, card: &Card, known: &mut KnownPlans) -> Option<Plan> {
    let (unaligned, [_, m, _, k]) = (unaligned_major(op), op.dimensions());
    let (operands, has_unaligned_b) = ([op.a.view, op.b.view.t()], unaligned.is_some());
    let (engine, inputs) = engine_and_inputs(op, card, has_unaligned_b)?;
    let reads = |side, major| reads(engine, inputs, has_unaligned_b, side, major);
    let lying = [aligned_major(&operands[0]), unaligned.or_else(|| aligned_major(&operands[1]))];
    let in_place =
        [0, 1].map(|side| lying[side].filter(|&major| inputs != Inputs::Split && reads(side, major)));
    let repacks = in_place.map(|major| major.is_none());
    // A GEMV never copies its weights, and a copy must have room for some whole tiles.
    let row_bytes = inputs.planes() * inputs.format().bytes() * (k + 64);
    if ((m <= GEMV_ROWS || engine == Engine::FewRows) && repacks[1])
        || (repacks.contains(&true) && 512 * row_bytes > REPACKED_BYTES)
    {
        return None;
    }
    let copied = |side: usize| {
        if operands[side].runs_along_rows() || !reads(side, Major::Mn) { Major::K } else { Major::Mn }
    };
    let majors = [0, 1].map(|side| in_place[side].unwrap_or_else(|| copied(side)));

    let straddles = |view: &View<'_>| !view.has_rows_aligned_to(64) && !view.t().has_rows_aligned_to(64);
    let problem = Problem {
        dimensions: op.dimensions(),
        engine,
        inputs,
        majors,
        has_unaligned_b,
        repacks,
        straddles: repacks == [false; 2] && operands.iter().any(straddles),
        has_epilogue_of_halves: has_epilogue_of_halves(op),
    };
    if known.0.len() == KNOWN_PLANS {
        known.0.clear();
    }
    *known.0.entry(problem).or_insert_with(|| cheapest(&problem, card))
}

/// The cheapest pair of a tile and a split-K. Hopeless ones are skipped.
fn cheapest(problem: &Problem, card: &Card) -> Option<Plan> {
    let Problem { dimensions: [batch, m, n, k], engine, inputs, majors, has_unaligned_b, repacks, .. } =
        *problem;
    let room =
        WORKSPACE_BYTES / inputs.format().real().format().bytes() / (batch * m * n.next_multiple_of(4));
    let max_split_k = room.min(k / 128).max(1);
    let kernels =
        PipelinedKernel::each(engine, inputs, majors, has_unaligned_b).filter(|kernel| match engine {
            // These are too slow to hide a second reading of the weights.
            Engine::FewRows | Engine::Splitting => kernel.tile.height >= m.min(FEW_ROWS),
            Engine::Ampere | Engine::Hopper => card.only_tile.is_none_or(|tile| tile == kernel.tile),
            Engine::Mma => true,
        });
    let (mut best, mut least) = (None, f64::INFINITY);
    for kernel in kernels {
        let fuses_halves = problem.has_epilogue_of_halves && kernel.can_fuse_halves();
        let whole = Plan {
            kernel: PipelinedKernel { fuses_halves, ..kernel },
            repacks,
            split_k: 1,
            k_per_slice: k.next_multiple_of(SPLIT_K_UNIT),
            reduces_in_cluster: false,
        };
        let costs = Costs::new(problem.dimensions, card, &whole, problem.straddles);
        for split_k in [1, 2, 3, 4, 5, 6, 7, 8, 11, 16, 32, 64, 128] {
            if split_k > max_split_k || costs.least(split_k) >= least {
                break;
            }
            let with_slices = if split_k == 1 { whole } else { whole.with_slices(k, split_k) };
            for plan in iter::once(with_slices).chain(with_slices.in_clusters(problem.dimensions, card)) {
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
    /// The same with `k` in about `split_k` slices, whose sums are finished elsewhere.
    fn with_slices(self, k: usize, split_k: usize) -> Self {
        let k_per_slice = k.div_ceil(split_k).next_multiple_of(SPLIT_K_UNIT);
        let kernel = PipelinedKernel { fuses_halves: false, ..self.kernel };
        Self { kernel, split_k: k.div_ceil(k_per_slice), k_per_slice, ..self }
    }

    /// The same with a cluster reduction, if all its clusters run at once. Those of more than two blocks can't use
    /// every SM.
    fn in_clusters(self, dimensions: [usize; 4], card: &Card) -> Option<Self> {
        let room = match self.split_k {
            2 => card.sms * self.kernel.tile.blocks_per_sm,
            // Each of up to eight groups of SMs may have some left over.
            size @ 3..=8 => card.sms.saturating_sub(8 * (size - 1)).max(card.sms * 3 / 4),
            _ => return None,
        };
        let can_reduce_in_cluster = card.capability == 90 && self.kernel.can_reduce_in_cluster();
        (can_reduce_in_cluster && self.tiles(dimensions) <= room)
            .then_some(Self { reduces_in_cluster: true, ..self })
    }

    /// Hopper's blocks are persistent, and take tiles in turn. On the background stream each gives its SM up
    /// after one tile, so that a panel can have it.
    pub fn grid(&self, dimensions: [usize; 4], card: &Card, is_background: bool) -> Grid {
        let (kernel, tiles, cluster) = (self.kernel, self.tiles(dimensions), self.kernel.tile.cluster);
        let is_persistent = kernel.engine == Engine::Hopper && !self.reduces_in_cluster && !is_background;
        let at_once = (card.sms * kernel.tile.blocks_per_sm / cluster).max(1);
        Grid {
            blocks: cluster * if is_persistent { tiles.min(at_once) } else { tiles },
            threads: kernel.threads(),
            shared_bytes: kernel.stages().1,
            start: match if self.reduces_in_cluster { self.split_k } else { cluster } {
                1 => Start::ProgrammaticDependent,
                size => Start::InClusters(size),
            },
        }
    }

    /// For the whole batch, counting a cluster's as one.
    pub fn tiles(&self, [batch, m, n, _]: [usize; 4]) -> usize {
        let Tile { height, width, cluster, .. } = self.kernel.tile;
        batch * self.split_k * m.div_ceil(height * cluster) * n.div_ceil(width)
    }
}

#[cfg(test)]
mod tests;
