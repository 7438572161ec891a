//! The kernels that are fed by a multistage pipeline, with their threads and stages.

use orthant_core::backend::Format;
use orthant_core::gpu::tiling::Major;

use super::tiles::{Tile, tiles};
use crate::driver::Limits;

/// The instructions that multiply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Engine {
    /// Ordinary multiply-adds on up to 64 rows, fed by `cp.async`.
    FewRows,
    /// `mma.sync` on `f64` or on an unaligned B, fed by `cp.async`.
    Mma,
    /// `mma.sync` on anything else, from swizzled stages.
    Ampere,
    /// `wgmma` on `f32` that it splits as it goes, fed by `cp.async`.
    Splitting,
    /// `wgmma`, fed by TMA.
    Hopper,
}

/// What the instructions are given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Inputs {
    /// `f16`.
    F16,
    /// `f16`, 8 steps of k to an instruction and with no `cp.async`, which is all that `sm_75` has.
    NarrowF16,
    /// `bf16`.
    Bf16,
    /// `f32`, as it is.
    F32,
    /// `f32`, rounded.
    Tf32,
    /// `f32` as three `bf16`s each.
    Split,
    /// `f64`, 16 rows to an instruction.
    F64,
    /// `f64`, 8 rows to an instruction, which is all that `sm_80` has.
    NarrowF64,
    /// The residues of `f64`, in signed bytes. Each pair of them passes for a `bf16`.
    Residues,
}

impl Inputs {
    /// The format that the kernel reads.
    pub fn format(self) -> Format {
        match self {
            Self::F16 | Self::NarrowF16 => Format::F16,
            Self::Bf16 | Self::Split | Self::Residues => Format::Bf16,
            Self::F32 | Self::Tf32 => Format::F32,
            Self::F64 | Self::NarrowF64 => Format::F64,
        }
    }

    /// How many matrices of that format make one operand.
    pub fn planes(self) -> usize {
        if self == Self::Split { 3 } else { 1 }
    }

    /// An SM's multiply-adds in a clock, on Hopper.
    pub fn peak(self) -> f64 {
        match self {
            Self::F16 | Self::NarrowF16 | Self::Bf16 | Self::Residues => 2048.0,
            Self::Tf32 => 1024.0,
            Self::Split => 2048.0 / 6.0,
            Self::F32 | Self::F64 | Self::NarrowF64 => 128.0,
        }
    }
}

/// A kernel, with all that is fixed when it is compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PipelinedKernel {
    /// Its instructions.
    pub engine: Engine,
    /// Its inputs.
    pub inputs: Inputs,
    /// Its tile.
    pub tile: Tile,
    /// The axis along which each of A and B is contiguous.
    pub majors: [Major; 2],
    /// Whether B's rows may start anywhere, and not only on 16 bytes.
    pub has_unaligned_b: bool,
    /// Whether its epilogue is the quicker one for an output and terms in its inputs' 16-bit format.
    pub fuses_halves: bool,
}

impl PipelinedKernel {
    /// One for each tile that `engine` has for such operands, with the usual epilogue.
    pub(super) fn each(
        engine: Engine,
        inputs: Inputs,
        majors: [Major; 2],
        has_unaligned_b: bool,
    ) -> impl Iterator<Item = Self> {
        tiles(engine, inputs, majors, has_unaligned_b).iter().map(move |&tile| Self {
            engine,
            inputs,
            tile,
            majors,
            has_unaligned_b,
            fuses_halves: false,
        })
    }

    /// Every kernel that the plan can give.
    #[cfg(any(test, feature = "internals"))]
    pub fn all() -> Vec<Self> {
        let mut all = Vec::new();
        for engine in [Engine::FewRows, Engine::Mma, Engine::Ampere, Engine::Splitting, Engine::Hopper] {
            for inputs in [
                Inputs::F16,
                Inputs::NarrowF16,
                Inputs::Bf16,
                Inputs::F32,
                Inputs::Tf32,
                Inputs::Split,
                Inputs::F64,
                Inputs::NarrowF64,
                Inputs::Residues,
            ] {
                let pairs = Major::ALL.into_iter().flat_map(|a| Major::ALL.map(|b| [a, b]));
                let ways = pairs.flat_map(|majors| [(majors, false), (majors, true)]).filter(
                    |&(majors, has_unaligned_b)| {
                        (0..2).all(|side| reads(engine, inputs, has_unaligned_b, side, majors[side]))
                    },
                );
                all.extend(ways.flat_map(|(majors, has_unaligned_b)| {
                    Self::each(engine, inputs, majors, has_unaligned_b)
                }));
            }
        }
        let fusing = all.iter().filter(|kernel| kernel.can_fuse_halves());
        [fusing.map(|&kernel| Self { fuses_halves: true, ..kernel }).collect(), all].concat()
    }

    /// Whether it has a variant that does. A stage must hold a part of two terms, and small tiles gain little.
    pub fn can_fuse_halves(&self) -> bool {
        self.engine == Engine::Hopper
            && (128..=self.tile.width).contains(&self.tile.height)
            && matches!(self.inputs, Inputs::F16 | Inputs::Bf16)
            && self.majors[0] == Major::K
    }

    /// Whether its split-K can end in a cluster reduction, on Hopper.
    pub fn can_reduce_in_cluster(&self) -> bool {
        !matches!(self.engine, Engine::Mma | Engine::Ampere)
            && self.tile.cluster == 1
            && self.tile.width <= 128
    }

    /// The rows that one warp of an `Mma` kernel computes, by 32 columns. An unaligned B is slow to load, so only
    /// one warp does.
    pub fn warp_height(&self) -> usize {
        if self.has_unaligned_b { self.tile.height } else { self.tile.height / 2 }
    }

    /// A block's threads.
    pub fn threads(&self) -> usize {
        match self.engine {
            Engine::FewRows | Engine::Splitting => 2 * self.tile.width,
            Engine::Mma => self.tile.height / self.warp_height() * self.tile.width,
            Engine::Ampere => {
                if self.tile.blocks_per_sm == 1 {
                    256
                } else {
                    128
                }
            }
            // A warp fills the stages, but registers can only be handed over by a whole warpgroup.
            Engine::Hopper => 2 * self.tile.height + if self.tile.height > 64 { 128 } else { 32 },
        }
    }

    /// The steps of k in a stage.
    pub fn depth(&self) -> usize {
        match (self.engine, self.inputs.format().bytes()) {
            (Engine::FewRows | Engine::Splitting, _) | (Engine::Mma, 2) => 32,
            (Engine::Mma, _) => 16,
            (Engine::Ampere, bytes) => 64 / bytes,
            (Engine::Hopper, bytes) => 128 / bytes,
        }
    }

    /// The least shared memory of an SM that an `Ampere` kernel is chosen for.
    fn sm_bytes(&self) -> usize {
        let capability = match self.inputs {
            Inputs::NarrowF16 => 75,
            Inputs::Split => 80,
            _ => 86,
        };
        Limits::of(capability).sm_bytes
    }

    /// The stages, and the shared memory of a block. Each fits every card that the kernel is chosen for.
    pub fn stages(&self) -> (usize, usize) {
        let (bytes, rows) = (self.inputs.format().bytes(), self.tile.height + self.tile.width);
        let (stage, most, other) = match self.engine {
            Engine::Ampere => {
                let share = self.sm_bytes() / self.tile.blocks_per_sm;
                let reserved = if self.inputs == Inputs::NarrowF16 { 0 } else { 1024 };
                (rows * self.depth() * bytes * self.inputs.planes(), share - reserved, 0)
            }
            // Two blocks must share an A100's SM.
            Engine::Mma if self.inputs == Inputs::NarrowF64 => {
                (rows * (self.depth() + 4) * bytes, 81 << 10, 0)
            }
            Engine::FewRows | Engine::Mma => {
                (rows * (self.depth() + if bytes == 2 { 8 } else { 4 }) * bytes, 90 << 10, 0)
            }
            // With three planes of A's parts.
            Engine::Splitting => {
                (rows * (self.depth() + 4) * bytes, 90 << 10, 3 * 2 * self.tile.height * self.depth())
            }
            // With the epilogue's patches and the barriers. The card keeps 1 KiB of each block's share.
            Engine::Hopper => {
                let other = self.tile.height * 160 + 1280;
                (
                    rows * 128 * self.inputs.planes(),
                    (228 << 10) / self.tile.blocks_per_sm - 1024 - other,
                    other,
                )
            }
        };
        let stages = (most / stage).min(match (self.engine, self.inputs) {
            (Engine::Hopper, _) => 12,
            // Its copies are never in flight to shared memory.
            (_, Inputs::NarrowF16) => 2,
            _ => 4,
        });
        (stages, stages * stage + other)
    }
}

/// Whether a kernel can read A, which is `side` 0, or B in this `major`. `wgmma` transposes only 16-bit types.
pub fn reads(engine: Engine, inputs: Inputs, has_unaligned_b: bool, side: usize, major: Major) -> bool {
    match engine {
        _ if inputs == Inputs::Residues => major == Major::K,
        Engine::Ampere => true,
        Engine::Mma | Engine::Splitting if !has_unaligned_b => true,
        // These have few rows, so a copy of A costs little.
        Engine::FewRows | Engine::Mma | Engine::Splitting => major == Major::K || side == 1,
        Engine::Hopper => major == Major::K || inputs != Inputs::Tf32,
    }
}
