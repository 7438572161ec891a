//! Decodes weights into the panels that the GEMM's microkernel reads. Lanes are rows already, so nothing is transposed.

use std::ops::Range;

use orthant_core::backend::chunks;
use orthant_core::backend::quant::{GROUP, Weights};

use super::decoder::{Group, for_each_four};
use super::tiles::{SUPER_BLOCK_GROUPS, Spare, TILE_ROWS, Tile};
use super::words::Words;
use crate::simd::{Simd, prefetch_far};

/// Writes columns `depth` of `weight_rows`, which are of one matrix, as `pack` would their transpose.
///
/// # Safety
/// `W` can run. `depth` starts a super-block and is whole groups. The first row's place in its matrix and `width`
/// are multiples of the lanes, and `to` has room for whole panels.
pub unsafe fn unpack<W: Words, const QUANT: usize>(
    weights: &Weights<'_>,
    weight_rows: Range<usize>,
    depth: Range<usize>,
    width: usize,
    to: *mut f32,
) {
    let (mut spare, spec) = (Spare::new(), Group::<W, QUANT>::SPEC);
    // SAFETY: the caller's promise; a vector that hangs over the last row lands in the panel's padding.
    unsafe {
        W::enable(
            #[inline(always)]
            || {
                for col in (0..weight_rows.len()).step_by(W::Floats::LANES) {
                    let (tile, lane) = Tile::of(weights, weight_rows.start + col);
                    let panel = to.add(col / width * width * depth.len() + col % width);
                    for groups in chunks(depth.len() / GROUP, SUPER_BLOCK_GROUPS) {
                        let super_block =
                            tile.super_block(spec, depth.start / GROUP + groups.start, &mut spare);
                        let next =
                            super_block.codes.wrapping_add(TILE_ROWS * weights.codes.strides[0] as usize);
                        for group in groups.clone() {
                            let decoded = Group::<W, QUANT>::new(super_block, lane, group - groups.start);
                            for_each_four!(four => {
                                prefetch_far(next.wrapping_add((8 * (group - groups.start) + four) * spec.code_words() * 4 / spec.block_len * TILE_ROWS));
                                for (index, weights) in decoded.weights(four).into_iter().enumerate() {
                                    weights.store(panel.add((GROUP * group + 4 * four + index) * width));
                                }
                            });
                        }
                    }
                }
            },
        );
    }
}
