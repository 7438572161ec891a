//! Decodes weights into the panels that the GEMM's microkernel reads. Lanes are rows already, so nothing is transposed.

use std::ops::Range;

use orthant_core::backend::chunks;
use orthant_core::backend::quant::{GROUP, Weights};

use super::decoder::{Group, for_each_four};
use super::tiles::{STRETCH_GROUPS, Spare, TILE_ROWS, Tile};
use super::words::Words;
use crate::simd::{Simd, prefetch_far};

/// Writes columns `depth` of `lines`, which are of one matrix, as `pack` would their transpose.
///
/// # Safety
/// `W` can run. `depth` starts a stretch and is whole groups. The first line's row and `width` are multiples
/// of the lanes, and `to` has room for whole panels.
pub unsafe fn unpack<W: Words, const QUANT: usize>(
    weights: &Weights<'_>,
    lines: Range<usize>,
    depth: Range<usize>,
    width: usize,
    to: *mut f32,
) {
    let (mut spare, spec) = (Spare::new(), Group::<W, QUANT>::FORMAT.spec());
    // SAFETY: the caller's promise; a vector that hangs over the last line lands in the panel's padding.
    unsafe {
        W::enable(
            #[inline(always)]
            || {
                for col in (0..lines.len()).step_by(W::Floats::LANES) {
                    let (tile, lane) = Tile::of(weights, lines.start + col);
                    let panel = to.add(col / width * width * depth.len() + col % width);
                    for groups in chunks(depth.len() / GROUP, STRETCH_GROUPS) {
                        let stretch = tile.stretch(spec, depth.start / GROUP + groups.start, &mut spare);
                        let next = stretch.codes.wrapping_add(TILE_ROWS * weights.codes.strides[0] as usize);
                        for group in groups.clone() {
                            let decoded = Group::<W, QUANT>::new(stretch, lane, group - groups.start);
                            for_each_four!(four => {
                                prefetch_far(next.wrapping_add((8 * (group - groups.start) + four) * spec.code_words * 4 / spec.block_len * TILE_ROWS));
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
