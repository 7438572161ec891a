//! Moves matrices into lanes and out of them.

use std::ops::Range;

use orthant_core::backend::{Band, Input, View};

use super::Lanes;
use crate::copy;
use crate::memory::{CACHE_LINE, address, strided_view};
use crate::simd::{Float, MOST_LANES, Simd, prefetch, transpose};

impl<V: Simd> Lanes<V> {
    /// Copies at least the `band` of the matrices for `count` outputs to the top left. Spare lanes get zeros.
    #[inline(always)]
    pub unsafe fn load(&self, from: Input<'_>, count: usize, band: Band) {
        // SAFETY: the caller's promise that they fit, and that `V` can run.
        unsafe {
            if from.group == 1 && from.view.has_contiguous_rows() {
                return self.exchange::<true>(&from.view, band);
            }
            self.start.write_bytes(0, self.rows * self.cols);
            let to = self.view([count, from.view.rows(), from.view.cols()]);
            from.copies_to(to).for_each(|(from, to)| copy::run::<V>(from, to));
        }
    }

    /// Copies at least the `band` of the top left of the first lanes to `to`.
    #[inline(always)]
    pub(super) unsafe fn store(&self, to: View<'_>, band: Band) {
        // SAFETY: the caller's promise that it fits, and that `V` can run.
        unsafe {
            if to.has_contiguous_rows() {
                self.exchange::<false>(&to, band);
            } else {
                copy::run::<V>(self.view(to.shape), to);
            }
        }
    }

    fn view<'a>(&self, shape: [usize; 3]) -> View<'a> {
        strided_view(self.start.cast::<V::Real>(), shape, [1, self.cols * V::LANES, V::LANES])
    }

    /// Transposes squares of a vector from each of `matrices`, which has contiguous rows.
    unsafe fn exchange<const LOADS: bool>(&self, matrices: &View<'_>, band: Band) {
        let ([batch, rows, cols], [apart, row_stride, _]) = (matrices.shape, matrices.strides);
        let is_one_run =
            cols == self.cols && row_stride == cols as isize && (band == Band::ALL || cols <= V::LANES);
        let (rows, cols, band) = if is_one_run { (1, rows * cols, Band::ALL) } else { (rows, cols, band) };
        // SAFETY: the caller's promise; no square reaches past the end of its run.
        unsafe {
            V::enable(
                #[inline(always)]
                || {
                    for row in 0..rows {
                        for col in band.columns(row, cols).step_by(V::LANES) {
                            let (first, vectors) =
                                (address::<V::Real>(matrices, [0, row, 0]).add(col), self.at(row, col));
                            match [batch, V::LANES.min(cols - col)] {
                                size if size != [V::LANES; 2] => {
                                    exchange_square::<V, LOADS>(first, apart, vectors, size)
                                }
                                _ => exchange_square::<V, LOADS>(first, apart, vectors, [V::LANES; 2]),
                            }
                        }
                    }
                },
            );
        }
    }
}

/// Between `count` elements of each of `batch` matrices, and as many vectors.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds keep the square in registers")]
unsafe fn exchange_square<V: Simd, const LOADS: bool>(
    first: *mut V::Real,
    apart: isize,
    vectors: *mut V,
    [batch, count]: [usize; 2],
) {
    // SAFETY: the caller's promise.
    unsafe {
        let mut square = [V::splat(V::Real::ZERO); MOST_LANES];
        for i in 0..V::LANES {
            if LOADS && i < batch {
                square[i] = V::load_from(first.offset(i as isize * apart), count);
            } else if !LOADS && i < count {
                square[i] = *vectors.add(i);
            }
        }
        transpose(&mut square);
        for i in 0..V::LANES {
            if !LOADS && i < batch {
                square[i].store_to(first.offset(i as isize * apart), count);
            } else if LOADS && i < count {
                *vectors.add(i) = square[i];
            }
        }
    }
}

/// Fetches one row's share of some matrices of `all`.
#[inline(always)]
pub fn prefetch_row<T: Float>(all: &View<'_>, matrices: Range<usize>, row: usize, band: Band) {
    let ([_, rows, cols], line) = (all.shape, CACHE_LINE / size_of::<T>());
    let at = |matrix: usize, row: usize| address::<T>(all, [matrix, row, 0]);
    if cols > line && all.has_contiguous_rows() {
        for matrix in matrices {
            band.columns(row, cols).step_by(line).for_each(|col| prefetch(at(matrix, row).wrapping_add(col)));
        }
    } else if row < rows {
        // Rows share lines, so this guesses that the matrices lie together.
        let len = matrices.len() * cols;
        (row * len..(row + 1) * len)
            .step_by(line)
            .for_each(|place| prefetch(at(matrices.start, 0).wrapping_add(place)));
    }
}
