//! The product that decodes weights in registers, for few rows, and for any number if they are rounded.
//!
//! A lane is a column of the output, so nothing is added across lanes. A tile of weights streams from memory
//! against up to 8 rows of A, and later rows find it in the cache while the next tile is fetched.

use std::ops::Range;

use orthant_core::backend::chunks;
use orthant_core::backend::quant::{GROUP, QuantOp};

use super::decoder::{Group, for_quant};
use super::inputs::Inputs;
use super::tiles::{SUPER_BLOCK_GROUPS, Spare, TILE_ROWS, Tile};
use super::words::Words;
use crate::gemm::{Rows, finish, shifted};
use crate::memory::CACHE_LINE;
use crate::rows;
use crate::simd::{Simd, prefetch_far};

/// The block of outputs whose sums wait in scratch.
pub const HEIGHT: usize = 64;
const WIDTH: usize = 1024;
const PITCH: usize = WIDTH + 16;
/// The groups of all a block's rows that are prepared at once. They stay in the second-level cache.
const PREPARED_GROUPS: usize = 8192;
/// How far ahead a tile that is read only once is fetched, in super-blocks.
const SUPER_BLOCKS_AHEAD: usize = 4;

/// The scratch that one thread needs, for `rows`: its sums, and then its inputs.
pub fn scratch_bytes<I: Inputs>(rows: usize, k: usize) -> usize {
    let rows = rows.min(HEIGHT);
    (rows * PITCH * size_of::<f32>() + PREPARED_GROUPS.min(rows * (k / GROUP)) * size_of::<I>())
        .next_multiple_of(CACHE_LINE)
}

/// Computes `rows` and `cols`, which start a tile, of one output matrix.
///
/// # Safety
/// `W` can run, that block of the output is the caller's alone, and `scratch` has [`scratch_bytes`].
pub unsafe fn run<W: Words, I: Inputs>(
    op: &QuantOp<'_>,
    matrix: usize,
    [rows, cols]: [Range<usize>; 2],
    scratch: *mut f32,
) {
    let (product, groups) = (&op.product, op.weights.shape[2] / GROUP);
    let add_tile = for_quant!(op.weights.quant, add_tile::<W, I>);
    let first_row = op.first_row() + product.b.matrix_for(matrix) * op.weights.shape[1];
    for rows in chunks(rows.len(), HEIGHT).map(|part| shifted(part, rows.start)) {
        let sums = Rows { start: scratch, stride: PITCH as isize };
        let depth = groups.min(PREPARED_GROUPS / rows.len() / SUPER_BLOCK_GROUPS * SUPER_BLOCK_GROUPS);
        let inputs = Rows { start: sums.at(rows.len(), 0).cast::<I>(), stride: depth as isize };
        for (index, cols) in chunks(cols.len(), WIDTH).map(|part| shifted(part, cols.start)).enumerate() {
            // SAFETY: the caller's promise; every range lies within the task.
            unsafe {
                (0..rows.len())
                    .for_each(|row| sums.at(row, 0).write_bytes(0, cols.len().next_multiple_of(TILE_ROWS)));
                for part in chunks(groups, depth) {
                    if index == 0 || depth < groups {
                        prepare::<W, I>(op, matrix, &rows, &part, inputs);
                    }
                    for col in (0..cols.len()).step_by(TILE_ROWS) {
                        let (tile, _) = Tile::of(&op.weights, first_row + cols.start + col);
                        add_tile(&tile, groups, &part, rows.len(), inputs, sums.from(0, col));
                    }
                }
                for (at, row) in rows.clone().enumerate() {
                    finish::<W::Floats>(
                        &product.epilogue,
                        &product.out,
                        [matrix, row],
                        cols.clone(),
                        sums.at(at, 0),
                    );
                }
            }
        }
    }
}

unsafe fn prepare<W: Words, I: Inputs>(
    op: &QuantOp<'_>,
    matrix: usize,
    rows: &Range<usize>,
    groups: &Range<usize>,
    to: Rows<I>,
) {
    let (a, mut values) = (&op.product.a, [[0.0; GROUP]; SUPER_BLOCK_GROUPS]);
    // SAFETY: the caller's promise; a super-block fits `values`.
    unsafe {
        W::enable(
            #[inline(always)]
            || {
                for (at, row) in rows.clone().enumerate() {
                    for super_block in chunks(groups.len(), SUPER_BLOCK_GROUPS) {
                        let index = [a.matrix_for(matrix), row, (groups.start + super_block.start) * GROUP];
                        rows::load::<W::Floats>(
                            &a.view,
                            index,
                            super_block.len() * GROUP,
                            values.as_mut_ptr().cast(),
                        );
                        for (group, values) in super_block.zip(&values) {
                            to.at(at, group).write(I::of(values, a.view.cols()));
                        }
                    }
                }
            },
        );
    }
}

/// Adds `part` of a tile's `groups` to the sums of `rows`.
unsafe fn add_tile<W: Words, const QUANT: usize, I: Inputs>(
    tile: &Tile,
    groups: usize,
    part: &Range<usize>,
    rows: usize,
    inputs: Rows<I>,
    sums: Rows<f32>,
) {
    let (most, mut row) = (W::MOST_ROWS.min(I::MOST_ROWS), 0);
    while row < rows {
        let ahead = if rows <= most && row == 0 && part.len() == groups {
            SUPER_BLOCKS_AHEAD * SUPER_BLOCK_GROUPS
        } else {
            groups
        };
        let (pass, inputs, sums) =
            (Pass { tile, part, ahead: (row == 0).then_some(ahead) }, inputs.from(row, 0), sums.from(row, 0));
        // SAFETY: the caller's promise; the rows of each pass are among its own.
        row += unsafe {
            match (rows - row).min(most) {
                8 if const { W::MOST_ROWS >= 8 && I::MOST_ROWS >= 8 } => {
                    pass.run::<W, QUANT, I, 8>(inputs, sums)
                }
                4.. if const { W::MOST_ROWS >= 4 && I::MOST_ROWS >= 4 } => {
                    pass.run::<W, QUANT, I, 4>(inputs, sums)
                }
                2.. if const { W::MOST_ROWS >= 2 && I::MOST_ROWS >= 2 } => {
                    pass.run::<W, QUANT, I, 2>(inputs, sums)
                }
                _ => pass.run::<W, QUANT, I, 1>(inputs, sums),
            }
        };
    }
}

struct Pass<'a> {
    tile: &'a Tile,
    part: &'a Range<usize>,
    /// How many groups ahead to fetch. A row's groups reach the next tile.
    ahead: Option<usize>,
}

impl Pass<'_> {
    /// Gives `ROWS`.
    #[expect(clippy::needless_range_loop, reason = "constant bounds keep the sums in registers")]
    unsafe fn run<W: Words, const QUANT: usize, I: Inputs, const ROWS: usize>(
        &self,
        inputs: Rows<I>,
        sums: Rows<f32>,
    ) -> usize {
        let mut spare = Spare::new();
        // SAFETY: the caller's promise.
        unsafe {
            W::enable(
                #[inline(always)]
                || {
                    let spec = Group::<W, QUANT>::SPEC;
                    let in_tile =
                        |groups: usize, a_block: usize| groups * GROUP * a_block / spec.block_len * TILE_ROWS;
                    for groups in chunks(self.part.len(), SUPER_BLOCK_GROUPS) {
                        let super_block =
                            self.tile.super_block(spec, self.part.start + groups.start, &mut spare);
                        for lane in (0..TILE_ROWS).step_by(W::Floats::LANES) {
                            let mut own = [W::Floats::splat(0.0); ROWS];
                            for group in groups.clone() {
                                if let (Some(ahead), 0) = (self.ahead, lane) {
                                    let later = ahead + group - groups.start;
                                    for half in
                                        (0..in_tile(1, spec.scale_halves()).max(1)).step_by(CACHE_LINE / 2)
                                    {
                                        prefetch_far(
                                            super_block
                                                .scales
                                                .wrapping_add(in_tile(later, spec.scale_halves()) + half),
                                        );
                                    }
                                    for word in (0..in_tile(1, spec.code_words())).step_by(TILE_ROWS) {
                                        prefetch_far(
                                            super_block
                                                .codes
                                                .wrapping_add(in_tile(later, spec.code_words()) + word),
                                        );
                                    }
                                }
                                let rows = std::array::from_fn(|row| &*inputs.at(row, group));
                                I::multiply::<W, QUANT, ROWS>(
                                    rows,
                                    &Group::new(super_block, lane, group - groups.start),
                                    &mut own,
                                );
                            }
                            for row in 0..ROWS {
                                (W::Floats::load(sums.at(row, lane)) + own[row]).store(sums.at(row, lane));
                            }
                        }
                    }
                },
            );
        }
        ROWS
    }
}
