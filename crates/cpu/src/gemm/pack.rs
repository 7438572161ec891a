//! Copies a block into panels of reals that the microkernel reads in order.
//!
//! A source whose rows are contiguous is copied by vectors; one whose columns are, by square
//! transposes in registers; any other, element by element.

use orthant_core::backend::{Stored, View, chunks};

use crate::memory::address;
use crate::rows::{self, for_each_vector};
use crate::simd::{Float, MOST_LANES, Simd, for_format, prefetch};

/// Packs the only matrix of `from` as row-major panels of `width` columns, one after another.
///
/// # Safety
/// `V` can run and can load the format. `width` is a multiple of `V::LANES`, and `to` has room for
/// whole panels.
pub unsafe fn pack<V: Simd>(from: &View<'_>, width: usize, to: *mut V::Real) {
    // SAFETY: the caller's promise, and each arm's condition.
    unsafe {
        if from.has_contiguous_rows() {
            for_format!(from.format, copy_rows::<V>(from, width, to));
        } else if from.t().has_contiguous_rows() {
            for_format!(from.format, transpose_columns::<V>(from, width, to));
        } else {
            gather::<V>(from, width, to);
        }
    }
}

/// How far ahead a row is fetched: the processor can't guess where the next one starts.
const ROWS_AHEAD: isize = 4;

unsafe fn copy_rows<V: Simd, T: Stored>(from: &View<'_>, width: usize, to: *mut V::Real) {
    let [_, rows, cols] = from.shape;
    let ahead = ROWS_AHEAD * from.strides[1];
    // SAFETY: each vector is part of a row of the view, and lands in that row of its panel.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                for row in 0..rows {
                    let source = address::<T>(from, [0, row, 0]);
                    for panel in chunks(cols, width) {
                        let (source, to) =
                            (source.add(panel.start), to.add(panel.start * rows + row * width));
                        for_each_vector::<V>(
                            panel.len(),
                            #[inline(always)]
                            |at, count| {
                                prefetch(source.add(at).wrapping_offset(ahead));
                                V::load_from(source.add(at), count).store(to.add(at));
                            },
                        );
                    }
                }
            },
        );
    }
}

#[expect(clippy::needless_range_loop, reason = "constant bounds keep the square in registers")]
unsafe fn transpose_columns<V: Simd, T: Stored>(from: &View<'_>, width: usize, to: *mut V::Real) {
    let [_, rows, cols] = from.shape;
    let step = from.strides[2];
    // SAFETY: each vector is part of a column of the view. A square that hangs over the right edge
    // repeats the last column, into the panel's padding.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                for band in chunks(cols, V::LANES) {
                    let source = address::<T>(from, [0, 0, band.start]);
                    let to = to.add(band.start / width * width * rows + band.start % width);
                    for_each_vector::<V>(
                        rows,
                        #[inline(always)]
                        |row, count| {
                            let mut square = [V::splat(V::Real::ZERO); MOST_LANES];
                            for i in 0..V::LANES {
                                let column = source.offset(i.min(band.len() - 1) as isize * step).add(row);
                                prefetch(column.wrapping_offset(V::LANES as isize * step));
                                square[i] = V::load_from(column, count);
                            }
                            Simd::transpose(&mut square);
                            for i in 0..V::LANES {
                                if i < count {
                                    square[i].store(to.add((row + i) * width));
                                }
                            }
                        },
                    );
                }
            },
        );
    }
}

unsafe fn gather<V: Simd>(from: &View<'_>, width: usize, to: *mut V::Real) {
    // SAFETY: as in `copy_rows`.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                for panel in chunks(from.cols(), width) {
                    for row in 0..from.rows() {
                        let to = to.add(panel.start * from.rows() + row * width);
                        rows::load::<V>(from, [0, row, panel.start], panel.len(), to);
                    }
                }
            },
        );
    }
}
