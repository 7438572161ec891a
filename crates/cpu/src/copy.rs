//! Copies between views. The axes are ordered for the destination; a copy that transposes goes in
//! square tiles, so that each cache line of the source is used while it is near.

use std::mem::MaybeUninit;

use orthant_core::backend::{Format, Stored, View, chunks};
use orthant_core::with_stored_type;

use crate::memory::address;
use crate::rows;
use crate::simd::{Float, MOST_LANES, Simd, prefetch};

const TILE: usize = 32;

/// # Safety
/// `V` can run, and is the vector for `to`'s format. The views have one shape and don't overlap.
pub unsafe fn run<V: Simd>(from: View<'_>, to: View<'_>) {
    let mut axes = to.axes_by_stride();
    if from.strides[axes[0]] == 1 && from.shape[axes[0]] > 1 {
        axes.swap(0, 1);
    }
    let (from, to) = (from.with_axes(axes), to.with_axes(axes));
    let contiguous = from.has_contiguous_rows() && to.has_contiguous_rows();
    // SAFETY: the caller's promise, and each arm's condition.
    unsafe {
        if from.format == to.format && contiguous {
            copy_rows(from, to);
        } else if [from.format, to.format] == [V::Real::FORMAT; 2]
            && from.strides[1] == 1
            && to.has_contiguous_rows()
        {
            transpose_squares::<V>(from, to);
        } else if from.format == to.format {
            with_stored_type!(to.format, T => convert(from, to, |value: T| value));
        } else if contiguous && [from.format, to.format].into_iter().all(loads::<V>) {
            convert_rows::<V>(from, to);
        } else {
            with_stored_type!(from.format, From => with_stored_type!(to.format, To => {
                convert(from, to, |value: From| To::nearest(value.widen()));
            }));
        }
    }
}

/// Whether `V` has loads and stores for `format`.
#[inline(always)]
pub fn loads<V: Simd>(format: Format) -> bool {
    format.is_float() && format.real() == V::Real::FORMAT.real()
}

pub fn each_row(view: &View<'_>) -> impl Iterator<Item = [usize; 3]> {
    (0..view.batch()).flat_map(|matrix| (0..view.rows()).map(move |row| [matrix, row, 0]))
}

/// The formats are the same, and rows are contiguous.
unsafe fn copy_rows(from: View<'_>, to: View<'_>) {
    let copy = |start: [usize; 3], len: usize| {
        // SAFETY: `len` elements from `start` are contiguous in both views.
        unsafe {
            address::<u8>(&from, start).copy_to_nonoverlapping(address(&to, start), len * to.format.bytes())
        }
    };
    if from.is_dense() && to.is_dense() {
        return copy([0; 3], to.len());
    }
    each_row(&to).for_each(|row| copy(row, to.cols()));
}

/// `V` can run, and loads both formats.
unsafe fn convert_rows<V: Simd>(from: View<'_>, to: View<'_>) {
    const CHUNK: usize = 512;
    let mut reals = [MaybeUninit::<V::Real>::uninit(); CHUNK];
    // SAFETY: the caller's promise; each chunk is in both views and fits `reals`.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                for [matrix, row, _] in each_row(&to) {
                    for cols in chunks(to.cols(), CHUNK) {
                        rows::load::<V>(
                            &from,
                            [matrix, row, cols.start],
                            cols.len(),
                            reals.as_mut_ptr().cast(),
                        );
                        rows::store::<V>(reals.as_ptr().cast(), cols.len(), &to, [matrix, row, cols.start]);
                    }
                }
            },
        );
    }
}

/// `V` can run. Both hold its reals: `from` with contiguous columns, and `to` with contiguous rows.
unsafe fn transpose_squares<V: Simd>(from: View<'_>, to: View<'_>) {
    let (from_step, to_step) = (from.strides[2], to.strides[1]);
    // SAFETY: the caller's promise. A square that hangs over an edge repeats the last column.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                for matrix in 0..to.batch() {
                    for band in chunks(to.cols(), 4 * TILE) {
                        for rows in chunks(to.rows(), V::LANES) {
                            for col in band.clone().step_by(V::LANES) {
                                let (corner, cols) =
                                    ([matrix, rows.start, col], V::LANES.min(band.end - col));
                                let (from, to) =
                                    (address::<V::Real>(&from, corner), address::<V::Real>(&to, corner));
                                let mut square = [V::splat(V::Real::ZERO); MOST_LANES];
                                for (i, line) in square.iter_mut().enumerate().take(V::LANES) {
                                    let column = from.offset(i.min(cols - 1) as isize * from_step);
                                    prefetch(column.wrapping_add(2 * V::LANES));
                                    *line = V::load_from(column, rows.len());
                                }
                                Simd::transpose(&mut square);
                                for (i, line) in square.iter().enumerate().take(V::LANES) {
                                    if i < rows.len() {
                                        line.store_to(to.offset(i as isize * to_step), cols);
                                    }
                                }
                            }
                        }
                    }
                }
            },
        );
    }
}

/// The types are those of the formats.
pub unsafe fn convert<From: Copy, To>(from: View<'_>, to: View<'_>, change: impl Fn(From) -> To) {
    let (from_step, to_step) = (from.strides[2], to.strides[2]);
    for matrix in 0..to.batch() {
        for rows in chunks(to.rows(), TILE) {
            for cols in chunks(to.cols(), TILE) {
                for row in rows.clone() {
                    let start = [matrix, row, cols.start];
                    let (from, to) = (address::<From>(&from, start), address::<To>(&to, start));
                    for i in 0..cols.len() as isize {
                        // SAFETY: the element is in both views.
                        unsafe { *to.offset(i * to_step) = change(*from.offset(i * from_step)) }
                    }
                }
            }
        }
    }
}
