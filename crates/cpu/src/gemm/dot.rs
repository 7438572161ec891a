//! The GEMV for weights stored as [N, K]: dot products of a few rows of A with B's columns.
//!
//! A tile is up to 4 rows of A by 6 columns of B with 32 registers, or up to 3 by 3 with 16, and
//! each of its sums is a vector that runs along k. B is read in place and once from memory: later
//! rows of A find a tile's columns in the cache, and meanwhile fetch the next tile's. With no
//! later rows, a tile's columns lie far apart, so that memory sees a few long streams.

use std::ops::Range;

use orthant_core::backend::{GemmOp, Stored, chunks};

use super::blocked::{padded, rows_of, shifted};
use super::epilogue;
use super::microkernel::Rows;
use super::pack::pack;
use super::plan::Blocking;
use crate::rows::for_each_vector;
use crate::simd::{Float, Simd, for_format, prefetch};

/// The scratch that one thread needs, in reals.
pub fn scratch_len(blocking: &Blocking) -> usize {
    blocking.height * (padded(blocking.width) + usize::from(blocking.packs_a) * padded(blocking.depth))
}

/// Computes `cols` of one output matrix.
///
/// # Safety
/// As for [`super::blocked::run`], with [`scratch_len`] reals of scratch.
pub unsafe fn run<V: Simd>(
    op: &GemmOp<'_>,
    blocking: &Blocking,
    matrix: usize,
    cols: Range<usize>,
    scratch: *mut V::Real,
) {
    let [_, m, _, k] = op.dimensions();
    let sums = Rows { start: scratch, stride: padded(blocking.width) as isize };
    let packed_a = Rows { start: sums.at(m, 0), stride: padded(blocking.depth) as isize };
    let (a_matrix, weights) = (op.a.matrix_for(matrix), op.b.view.t());
    for cols in chunks(cols.len(), blocking.width).map(|part| shifted(part, cols.start)) {
        // SAFETY: the caller's promise; every range lies within the task.
        unsafe {
            (0..m).for_each(|row| sums.at(row, 0).write_bytes(0, cols.len()));
            for depth in chunks(k, blocking.depth) {
                let mut a = rows_of(&op.a.view, [a_matrix, 0, depth.start]);
                if blocking.packs_a {
                    a = packed_a;
                    pack::<V>(
                        &op.a.view.part(&[a_matrix..a_matrix + 1, 0..m, depth.clone()]),
                        a.stride as usize,
                        a.start,
                    );
                }
                let corner = [op.b.matrix_for(matrix), cols.start, depth.start];
                for_format!(
                    weights.format,
                    add_block::<V>(a, rows_of(&weights, corner), [m, cols.len(), depth.len()], sums)
                );
            }
            for row in 0..m {
                epilogue::finish::<V>(&op.epilogue, &op.out, [matrix, row], cols.clone(), sums.at(row, 0));
            }
        }
    }
}

unsafe fn add_block<V: Simd, T: Stored>(
    a: Rows<V::Real>,
    weights: Rows<T>,
    size: [usize; 3],
    sums: Rows<V::Real>,
) {
    // SAFETY: the caller's promise.
    unsafe {
        if const { V::REGISTERS == 32 } {
            add_tiles::<V, T, 4, 6>(a, weights, size, sums);
        } else {
            add_tiles::<V, T, 3, 3>(a, weights, size, sums);
        }
    }
}

unsafe fn add_tiles<V: Simd, T: Stored, const ROWS: usize, const COLS: usize>(
    a: Rows<V::Real>,
    weights: Rows<T>,
    [m, n, depth]: [usize; 3],
    sums: Rows<V::Real>,
) {
    let (passes, tiles) = (m.div_ceil(ROWS), n.div_ceil(COLS));
    // From one tile to the next, and between a tile's columns.
    let (step, apart) = if passes == 1 { (1, tiles) } else { (COLS, 1) };
    // SAFETY: a tile that hangs over the edge repeats the last column, and drops those sums.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                for first in (0..tiles).map(|tile| tile * step) {
                    let count = (n - first).div_ceil(apart).min(COLS);
                    let columns: [*const T; COLS] =
                        std::array::from_fn(|i| weights.at(first + i.min(count - 1) * apart, 0).cast_const());
                    for (pass, rows) in chunks(m, ROWS).enumerate() {
                        // Each pass fetches its share of the next tile, so that memory is never idle.
                        let share = pass * COLS / passes..(pass + 1) * COLS / passes;
                        let next = (
                            weights.from(first + COLS + share.start, 0),
                            if passes > 1 { share.len() } else { 0 },
                        );
                        let (a, sums) = (a.from(rows.start, 0), (sums.from(rows.start, first), apart, count));
                        match rows.len() {
                            1 => tile::<V, T, 1, COLS>(a, columns, depth, next, sums),
                            2 => tile::<V, T, 2, COLS>(a, columns, depth, next, sums),
                            3 => tile::<V, T, 3, COLS>(a, columns, depth, next, sums),
                            _ => tile::<V, T, ROWS, COLS>(a, columns, depth, next, sums),
                        }
                    }
                }
            },
        );
    }
}

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds keep the tile in registers")]
unsafe fn tile<V: Simd, T: Stored, const ROWS: usize, const COLS: usize>(
    a: Rows<V::Real>,
    columns: [*const T; COLS],
    depth: usize,
    (next, next_count): (Rows<T>, usize),
    (out, apart, out_cols): (Rows<V::Real>, usize, usize),
) {
    // SAFETY: the caller's promise.
    unsafe {
        let zero = V::splat(V::Real::ZERO);
        let mut sums = [[zero; COLS]; ROWS];
        for_each_vector::<V>(
            depth,
            #[inline(always)]
            |k, count| {
                let mut inputs = [zero; ROWS];
                for row in 0..ROWS {
                    inputs[row] = V::load_from(a.at(row, k), count);
                }
                for col in 0..COLS {
                    if col < COLS.div_ceil(2) && col < next_count {
                        prefetch(next.at(col, k));
                    }
                    let weights = V::load_from(columns[col].add(k), count);
                    for row in 0..ROWS {
                        sums[row][col] = inputs[row].mul_add(weights, sums[row][col]);
                    }
                }
            },
        );
        for row in 0..ROWS {
            for col in 0..COLS {
                if col < out_cols {
                    *out.at(row, col * apart) = *out.at(row, col * apart) + sums[row][col].sum();
                }
            }
        }
    }
}
