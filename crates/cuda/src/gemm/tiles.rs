//! The tiles that each engine has.

use orthant_core::gpu::tiling::Quads;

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
    /// The blocks that share a processor.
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
fn hopper_tiles(quads: [Quads; 2]) -> &'static [Tile] {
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
        // For an A that runs along k.
        alone(192, 192),
        alone(192, 128),
        paired(64, 128),
        // For a B that does too.
        alone(128, 224),
        alone(128, 160),
        paired(128, 96),
        paired(64, 64),
    ];
    match quads {
        [Quads::Outer, _] => &TILES[..10],
        [Quads::Inner, Quads::Outer] => &TILES[..13],
        [Quads::Inner, Quads::Inner] => TILES,
    }
}

/// Those of `engine`, for factors that are contiguous along `quads`.
pub fn tiles(engine: Engine, inputs: Inputs, quads: [Quads; 2], has_skewed_b: bool) -> &'static [Tile] {
    match (engine, inputs) {
        (Engine::FewRows, Inputs::F32) => {
            const { &[sharing(2, 64, 128), sharing(2, 32, 128), sharing(2, 16, 128), sharing(3, 4, 128)] }
        }
        (Engine::Splitting, Inputs::F32) if quads[0] == Quads::Outer => const { &[sharing(2, 64, 128)] },
        (Engine::Splitting, Inputs::F32) => const { &[sharing(2, 64, 128), sharing(3, 32, 128)] },
        (Engine::Mma, Inputs::F16 | Inputs::Bf16) if has_skewed_b => {
            const { &[sharing(3, 64, 128), sharing(3, 16, 128)] }
        }
        _ if has_skewed_b => &[],
        (Engine::FewRows | Engine::Splitting, _)
        | (_, Inputs::F32)
        | (Engine::Mma, Inputs::Split)
        | (Engine::Hopper, Inputs::F64 | Inputs::NarrowF64) => &[],
        (Engine::Mma, Inputs::F64 | Inputs::NarrowF64) => {
            const { &[sharing(2, 128, 64), sharing(2, 32, 64)] }
        }
        (Engine::Mma, Inputs::F16 | Inputs::Bf16 | Inputs::Tf32) => {
            const { &[sharing(2, 128, 128), sharing(2, 64, 64)] }
        }
        (Engine::Hopper, Inputs::Split) => const { &[paired(128, 128)] },
        (Engine::Hopper, Inputs::F16 | Inputs::Bf16 | Inputs::Tf32) => hopper_tiles(quads),
    }
}
