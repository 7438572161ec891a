//! Whether a product runs on tensor cores, and on which kernel. It depends only on its arguments.

use orthant_core::ops::tiling::{GEMV_ROWS, Quads};
use orthant_core::ops::{Format, GemmOp, View};

use crate::driver::Card;
use crate::launcher::WORKSPACE_BYTES;

/// The most that a repacked or split copy of one factor holds. A larger product is cut.
pub const REPACKED_BYTES: usize = 256 << 20;
/// Slices of k start at multiples of this, which every kernel's stage divides.
const SLICE_UNIT: usize = 64;

/// The instructions that multiply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Engine {
    /// `mma.sync`, fed by `cp.async`.
    Mma,
    /// `wgmma`, fed by tensor copies.
    Hopper,
}

/// What the tensor cores are given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Inputs {
    /// `f16`.
    F16,
    /// `bf16`.
    Bf16,
    /// `f32`, rounded.
    Tf32,
    /// `f32` as three `bf16`s each.
    Split,
    /// `f64`, 16 rows to an instruction.
    F64,
    /// `f64`, 8 rows to an instruction, which is all that `sm_80` has.
    NarrowF64,
}

impl Inputs {
    /// The format that the kernel reads.
    pub fn format(self) -> Format {
        match self {
            Self::F16 => Format::F16,
            Self::Bf16 | Self::Split => Format::Bf16,
            Self::Tf32 => Format::F32,
            Self::F64 | Self::NarrowF64 => Format::F64,
        }
    }

    /// How many matrices of that format make one factor.
    pub fn planes(self) -> usize {
        if self == Self::Split { 3 } else { 1 }
    }

    /// A processor's multiply-adds in a clock, on Hopper.
    fn peak(self) -> f64 {
        match self {
            Self::F16 | Self::Bf16 => 2048.0,
            Self::Tf32 => 1024.0,
            Self::Split => 2048.0 / 6.0,
            Self::F64 | Self::NarrowF64 => 128.0,
        }
    }
}

/// A block's outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    /// Its rows.
    pub height: usize,
    /// Its columns.
    pub width: usize,
    /// The blocks, one above the other, that share their copies of B.
    pub cluster: usize,
}

const fn tile(height: usize, width: usize, cluster: usize) -> Tile {
    Tile { height, width, cluster }
}

/// A tensor-core kernel, with all that is fixed when it is compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TensorKernel {
    /// Its instructions.
    pub engine: Engine,
    /// Its inputs.
    pub inputs: Inputs,
    /// Its tile.
    pub tile: Tile,
    /// The axis along which each of A and B is contiguous.
    pub quads: [Quads; 2],
}

impl TensorKernel {
    fn tiles(engine: Engine, inputs: Inputs) -> &'static [Tile] {
        match (engine, inputs) {
            (Engine::Mma, Inputs::Split) | (Engine::Hopper, Inputs::F64 | Inputs::NarrowF64) => &[],
            (Engine::Mma, Inputs::F64 | Inputs::NarrowF64) => const { &[tile(128, 64, 1), tile(32, 64, 1)] },
            (Engine::Mma, Inputs::F16 | Inputs::Bf16 | Inputs::Tf32) => {
                const { &[tile(128, 128, 1), tile(64, 64, 1)] }
            }
            (Engine::Hopper, Inputs::Split) => const { &[tile(128, 128, 2)] },
            (Engine::Hopper, Inputs::F16 | Inputs::Bf16 | Inputs::Tf32) => {
                const { &[tile(128, 256, 2), tile(128, 128, 1), tile(64, 64, 1)] }
            }
        }
    }

    /// Every kernel that [`choose`] can give.
    #[cfg(any(test, feature = "internals"))]
    pub fn all() -> Vec<Self> {
        let mut all = Vec::new();
        for engine in [Engine::Mma, Engine::Hopper] {
            for inputs in
                [Inputs::F16, Inputs::Bf16, Inputs::Tf32, Inputs::Split, Inputs::F64, Inputs::NarrowF64]
            {
                let pairs = Quads::ALL.into_iter().flat_map(|a| Quads::ALL.map(|b| [a, b]));
                let pairs = pairs.filter(|quads| quads.iter().all(|&quads| reads(engine, inputs, quads)));
                all.extend(pairs.flat_map(|quads| {
                    Self::tiles(engine, inputs).iter().map(move |&tile| Self { engine, inputs, tile, quads })
                }));
            }
        }
        all
    }

    /// The rows that one warp of an `Mma` kernel computes, by 32 columns.
    pub fn warp_height(&self) -> usize {
        self.tile.height / 2
    }

    /// A block's threads.
    pub fn threads(&self) -> usize {
        match self.engine {
            Engine::Mma => 2 * self.tile.width,
            Engine::Hopper => 2 * self.tile.height + 128,
        }
    }

    /// The steps of k in a stage.
    pub fn depth(&self) -> usize {
        match (self.engine, self.inputs.format().bytes()) {
            (Engine::Mma, 2) => 32,
            (Engine::Mma, _) => 16,
            (Engine::Hopper, bytes) => 128 / bytes,
        }
    }

    /// The stages, and the shared memory of a block. An `Mma` kernel's fits every card, and two fit one that has f64.
    pub fn stages(&self) -> (usize, usize) {
        let (bytes, lines) = (self.inputs.format().bytes(), self.tile.height + self.tile.width);
        let (stage, most, other) = match self.engine {
            Engine::Mma => (lines * (self.depth() + if bytes == 2 { 8 } else { 4 }) * bytes, 90 << 10, 0),
            Engine::Hopper => (lines * 128 * self.inputs.planes(), 192 << 10, self.tile.height * 160 + 1280),
        };
        let stages = (most / stage).min(if self.engine == Engine::Mma { 4 } else { 12 });
        (stages, stages * stage + other)
    }
}

/// `wgmma` transposes only 16-bit types.
fn reads(engine: Engine, inputs: Inputs, quads: Quads) -> bool {
    quads == Quads::Inner || engine == Engine::Mma || inputs != Inputs::Tf32
}

/// A kernel and its slices of k.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    pub kernel: TensorKernel,
    /// Whether each of A and B must be copied first.
    pub repacks: [bool; 2],
    pub slices: usize,
    pub slice_depth: usize,
}

/// The axis along which a factor, whose columns run along k, can be read as it lies.
fn lies_along(factor: &View<'_>) -> Option<Quads> {
    let has_lines = |view: View<'_>| {
        let [batch, rows, cols] = view.shape;
        view.has_rows_aligned_to(16 / view.format.bytes())
            && (rows == 1 || view.strides[1] >= cols as isize)
            && (batch == 1 || view.strides[0] >= 0)
    };
    [(Quads::Inner, *factor), (Quads::Outer, factor.t())]
        .into_iter()
        .find(|(_, view)| has_lines(*view))
        .map(|(quads, _)| quads)
}

fn engine_and_inputs(op: &GemmOp<'_>, capability: u32) -> Option<(Engine, Inputs)> {
    let ([batch, m, n, k], a, b) = (op.dimensions(), op.a.view, op.b.view.t());
    let (thinnest, best) = (m.min(n), if capability == 90 { Engine::Hopper } else { Engine::Mma });
    if capability < 80 || a.format != b.format || thinnest == 1 || k < 16 || (m.max(n) <= 32 && k <= 64) {
        return None;
    }
    Some(match a.format {
        Format::F16 => (best, Inputs::F16),
        Format::Bf16 => (best, Inputs::Bf16),
        // Transposing a factor for `wgmma` pays only if it is then used many times.
        Format::F32
            if op.may_round_inputs && (thinnest >= 1024 || [a, b].iter().all(View::runs_along_rows)) =>
        {
            (best, Inputs::Tf32)
        }
        Format::F32 if op.may_round_inputs => (Engine::Mma, Inputs::Tf32),
        // Below these sizes, splitting costs more than it saves, or is no more accurate than a plain sum.
        Format::F32
            if capability == 90
                && k >= 256
                && m * n >= 160 * (m + n)
                && (batch * m * n) as f64 * k as f64 >= 5e8 =>
        {
            (best, Inputs::Split)
        }
        Format::F64 if capability == 80 && thinnest > 4 => (Engine::Mma, Inputs::NarrowF64),
        // The other cards have few f64 units of either kind.
        Format::F64 if [90, 100].contains(&capability) && thinnest > 4 => (Engine::Mma, Inputs::F64),
        Format::F32 | Format::F64 => return None,
    })
}

/// The plan for `op`, unless it is better off on ordinary cores.
pub fn choose(op: &GemmOp<'_>, card: &Card) -> Option<Plan> {
    let ((engine, inputs), [batch, m, n, k]) = (engine_and_inputs(op, card.capability)?, op.dimensions());
    let factors = [op.a.view, op.b.view.t()];
    let in_place = factors.map(|factor| {
        lies_along(&factor).filter(|&quads| inputs != Inputs::Split && reads(engine, inputs, quads))
    });
    let repacks = in_place.map(|quads| quads.is_none());
    // A GEMV never copies its weights, and a copy must have room for some whole tiles.
    let row_bytes = inputs.planes() * inputs.format().bytes() * (k + 64);
    if (m <= GEMV_ROWS && repacks[1]) || (repacks.contains(&true) && 512 * row_bytes > REPACKED_BYTES) {
        return None;
    }
    let copied = |factor: &View<'_>| {
        if factor.runs_along_rows() || !reads(engine, inputs, Quads::Outer) {
            Quads::Inner
        } else {
            Quads::Outer
        }
    };
    let quads = [0, 1].map(|side| in_place[side].unwrap_or_else(|| copied(&factors[side])));

    let most_slices = WORKSPACE_BYTES / op.real().format().bytes() / (batch * m * n.next_multiple_of(4));
    let plans = TensorKernel::tiles(engine, inputs).iter().flat_map(|&tile| {
        let wanted = [1, 2, 3, 4, 6, 8, 11, 16, 32, 64, 128].into_iter();
        wanted.take_while(|&slices| slices == 1 || slices <= most_slices.min(k / 128)).map(move |slices| {
            let slice_depth = k.div_ceil(slices).next_multiple_of(SLICE_UNIT);
            Plan {
                kernel: TensorKernel { engine, inputs, tile, quads },
                repacks,
                slices: k.div_ceil(slice_depth),
                slice_depth,
            }
        })
    });
    plans.map(|plan| (plan.clocks(op, card), plan)).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, plan)| plan)
}

impl Plan {
    /// For the whole batch, counting a cluster's as one.
    pub fn tiles(&self, op: &GemmOp<'_>) -> usize {
        let ([batch, m, n, _], Tile { height, width, cluster }) = (op.dimensions(), self.kernel.tile);
        batch * self.slices * m.div_ceil(height * cluster) * n.div_ceil(width)
    }

    /// About how long it takes. A tile is bound by its arithmetic, or by what the cache can bring to one processor.
    fn clocks(&self, op: &GemmOp<'_>, card: &Card) -> f64 {
        const BYTES_A_CLOCK: f64 = 30.0;
        const MEMORY_BYTES_A_CLOCK: f64 = 12.5;
        let (
            [batch, m, n, k],
            TensorKernel { engine, inputs, tile: Tile { height, width, cluster }, quads: _ },
        ) = (op.dimensions(), self.kernel);
        let (bytes, area) = ((inputs.planes() * inputs.format().bytes()) as f64, (height * width) as f64);
        let share = if engine == Engine::Hopper || inputs.format() == Format::F64 { 0.9 } else { 0.55 };
        let step = (area / (share * inputs.peak()))
            .max((height.min(m) + (width / cluster).min(n)) as f64 * bytes / BYTES_A_CLOCK);
        let waves = self.tiles(op).div_ceil((card.processors / cluster).max(1)) as f64;
        let streaming =
            (batch * (m + n)) as f64 * k as f64 * bytes / (MEMORY_BYTES_A_CLOCK * card.processors as f64);
        let finishing = if self.slices > 1 {
            4000.0 + (self.slices * op.out.len()) as f64 * 0.5 / card.processors as f64
        } else {
            0.0
        };
        let summing = waves * (step * self.slice_depth.min(k) as f64 + 500.0 + area / 16.0);
        summing.max(streaming) + 0.1 * summing.min(streaming) + finishing
    }
}

#[cfg(test)]
mod tests {
    use std::ptr::NonNull;

    use orthant_core::ops::{HostPointer, Memory};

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
    fn full_precision_is_never_tf32_and_a_gemv_never_copies_its_weights() {
        for capability in [75, 80, 86, 90, 120] {
            let inputs = plan(capability, Format::F32, [4096; 3], false).map(|plan| plan.kernel.inputs);
            assert_eq!(inputs, (capability == 90).then_some(Inputs::Split));
            assert_eq!(plan(capability, Format::Bf16, [8, 4096, 50_257], false), None);
        }
    }

    #[test]
    fn every_choice_is_listed_covers_k_and_keeps_to_its_memory() {
        let (all, sizes) = (TensorKernel::all(), [2, 17, 104, 1024, 70_001]);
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
                        kernel.stages().1 <= if kernel.engine == Engine::Mma { 99 << 10 } else { 227 << 10 }
                    );
                }
            }
        }
    }
}
