//! The tiles that each engine has.

use orthant_core::gpu::tiling::Major;

use super::variants::{Engine, Inputs};

/// A block's outputs, and its neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    /// Its rows.
    pub height: usize,
    /// Its columns.
    pub width: usize,
    /// The blocks, one above the other, that share their copies of B.
    pub cluster: usize,
    /// The blocks that share an SM.
    pub blocks_per_sm: usize,
}

const fn alone(height: usize, width: usize) -> Tile {
    sharing(1, height, width)
}

const fn paired(height: usize, width: usize) -> Tile {
    Tile { cluster: 2, ..alone(height, width) }
}

const fn sharing(blocks_per_sm: usize, height: usize, width: usize) -> Tile {
    Tile { height, width, cluster: 1, blocks_per_sm }
}

/// Hopper has many, so that one of them fills its last wave. Each costs a compilation, so rarer layouts get fewer.
fn hopper_tiles(majors: [Major; 2]) -> &'static [Tile] {
    const TILES: &[Tile] = &[
        paired(128, 256),
        paired(128, 192),
        alone(128, 192),
        alone(128, 128),
        alone(192, 64),
        alone(128, 64),
        alone(64, 128),
        sharing(2, 64, 128),
        alone(64, 64),
        sharing(2, 64, 64),
        // For a K-major A.
        alone(192, 192),
        alone(192, 128),
        paired(64, 128),
        // For a K-major B as well.
        alone(128, 224),
        alone(128, 160),
        paired(128, 96),
        paired(64, 64),
    ];
    match majors {
        [Major::Mn, _] => &TILES[..10],
        [Major::K, Major::Mn] => &TILES[..13],
        [Major::K, Major::K] => TILES,
    }
}

/// Those of `engine`, for operands with these `majors`.
pub fn tiles(engine: Engine, inputs: Inputs, majors: [Major; 2], has_unaligned_b: bool) -> &'static [Tile] {
    match (engine, inputs) {
        (Engine::FewRows, Inputs::F32) => {
            const { &[sharing(2, 64, 128), sharing(2, 32, 128), sharing(2, 16, 128), sharing(3, 4, 128)] }
        }
        (Engine::Splitting, Inputs::F32) if majors[0] == Major::Mn => const { &[sharing(2, 64, 128)] },
        (Engine::Splitting, Inputs::F32) => const { &[sharing(2, 64, 128), sharing(3, 32, 128)] },
        (Engine::Mma, Inputs::F16 | Inputs::Bf16) if has_unaligned_b => {
            const { &[sharing(3, 64, 128), sharing(3, 16, 128)] }
        }
        _ if has_unaligned_b => &[],
        (Engine::Mma, Inputs::F64 | Inputs::NarrowF64) => {
            const { &[sharing(2, 128, 64), sharing(2, 32, 64)] }
        }
        (Engine::FewRows | Engine::Mma | Engine::Splitting, _)
        | (_, Inputs::F32 | Inputs::F64 | Inputs::NarrowF64)
        | (Engine::Hopper, Inputs::NarrowF16) => &[],
        (Engine::Ampere, Inputs::F16 | Inputs::Bf16) => {
            const { &[alone(128, 256), sharing(2, 128, 128), sharing(3, 64, 64)] }
        }
        (Engine::Ampere, Inputs::NarrowF16) => {
            const { &[alone(128, 256), alone(128, 128), sharing(3, 64, 64)] }
        }
        (Engine::Ampere, Inputs::Tf32) => const { &[sharing(2, 128, 128), sharing(3, 64, 64)] },
        (Engine::Ampere, Inputs::Residues) => const { &[sharing(2, 128, 128)] },
        (Engine::Hopper, Inputs::Residues) => const { &[paired(128, 256)] },
        (Engine::Ampere, Inputs::Split) => const { &[alone(128, 128)] },
        (Engine::Hopper, Inputs::Split) => const { &[paired(128, 128)] },
        (Engine::Hopper, Inputs::F16 | Inputs::Bf16 | Inputs::Tf32) => hopper_tiles(majors),
    }
}
