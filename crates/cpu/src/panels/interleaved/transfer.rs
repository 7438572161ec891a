//! Moves matrices into lanes and out of them.

use std::ops::Range;

use orthant_core::backend::{Band, Input, View};

use super::Lanes;
use crate::copy;
use crate::memory::{CACHE_LINE, address, strided_view};
use crate::panels::number::{Lane, Number};
use crate::simd::{Float, MOST_LANES, Simd, prefetch};

impl<N: Number> Lanes<N> {
    /// Copies at least the `band` of the matrices for `count` outputs to the top left. Spare lanes get zeros.
    #[inline(always)]
    pub unsafe fn load(&self, from: Input<'_>, count: usize, band: Band) {
        // SAFETY: the caller's promise that they fit, and that `V` can run.
        unsafe {
            if from.group == 1 && from.view.has_contiguous_rows() {
                self.exchange::<true>(&from.view, band);
            } else {
                self.start.write_bytes(0, self.rows * self.cols);
                for part in 0..N::PARTS {
                    let to = self.view(part, [count, from.view.rows(), from.view.cols()]);
                    let from = from.map(|view| part_of(view, part));
                    from.copies_to(to).for_each(|(from, to)| copy::run::<N::V>(from, to));
                }
            }
            self.conjugate_like(&from.view, band);
        }
    }

    /// Copies at least the `band` of the top left of the first lanes to `to`. It may change them.
    #[inline(always)]
    pub(super) unsafe fn store(&self, to: View<'_>, band: Band) {
        // SAFETY: the caller's promise that it fits, and that `V` can run.
        unsafe {
            self.conjugate_like(&to, band);
            if to.has_contiguous_rows() {
                self.exchange::<false>(&to, band);
            } else {
                (0..N::PARTS)
                    .for_each(|part| copy::run::<N::V>(self.view(part, to.shape), part_of(to, part)));
            }
        }
    }

    /// Conjugates the `band` of the top left, as far as `view` reaches, if that is conjugated.
    #[inline(always)]
    pub(super) unsafe fn conjugate_like(&self, view: &View<'_>, band: Band) {
        if N::PARTS == 1 || !view.is_conjugated {
            return;
        }
        // SAFETY: the caller's promise that it fits, and that the vectors can run.
        unsafe {
            N::V::enable(
                #[inline(always)]
                || {
                    for row in 0..view.rows() {
                        for col in band.columns(row, view.cols()) {
                            *self.at(row, col) = (*self.at(row, col)).conjugate_if(true);
                        }
                    }
                },
            );
        }
    }

    /// The real parts, or the imaginary ones.
    fn view<'a>(&self, part: usize, shape: [usize; 3]) -> View<'a> {
        let (start, apart) = (self.start.cast::<N::V>().wrapping_add(part), N::PARTS * N::V::LANES);
        strided_view(start.cast::<Lane<N>>(), shape, [1, self.cols * apart, apart])
    }

    /// Transposes squares of a vector from each of `matrices`, which has contiguous rows.
    unsafe fn exchange<const LOADS: bool>(&self, matrices: &View<'_>, band: Band) {
        let ([batch, rows, cols], [apart, row_stride, _]) = (matrices.shape, matrices.strides);
        let apart = apart * N::PARTS as isize;
        let is_one_run = cols == self.cols
            && row_stride == cols as isize
            && (band == Band::ALL || cols * N::PARTS <= N::V::LANES);
        let (rows, cols, band) = if is_one_run { (1, rows * cols, Band::ALL) } else { (rows, cols, band) };
        // SAFETY: the caller's promise; no square reaches past the end of its run.
        unsafe {
            N::V::enable(
                #[inline(always)]
                || {
                    for row in 0..rows {
                        // From here, columns count parts.
                        let (within, cols) = (band.columns(row, cols), cols * N::PARTS);
                        for col in (within.start * N::PARTS..within.end * N::PARTS).step_by(N::V::LANES) {
                            let (first, vectors) = (
                                address::<Lane<N>>(matrices, [0, row, 0]).add(col),
                                self.at(row, 0).cast::<N::V>().add(col),
                            );
                            match [batch, N::V::LANES.min(cols - col)] {
                                size if size != [N::V::LANES; 2] => {
                                    exchange_square::<N::V, LOADS>(first, apart, vectors, size)
                                }
                                _ => exchange_square::<N::V, LOADS>(first, apart, vectors, [N::V::LANES; 2]),
                            }
                        }
                    }
                },
            );
        }
    }
}

fn part_of(view: View<'_>, part: usize) -> View<'_> {
    if view.format.is_complex() { view.parts()[part] } else { view }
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
        Simd::transpose(&mut square);
        for i in 0..V::LANES {
            if !LOADS && i < batch {
                square[i].store_to(first.offset(i as isize * apart), count);
            } else if LOADS && i < count {
                *vectors.add(i) = square[i];
            }
        }
    }
}

/// Fetches the next matrices a few lines at a time, since a burst of requests would stall the arithmetic.
///
/// It takes them to lie together, and to be read and written whole.
pub struct Ahead([*const u8; 2]);

impl Ahead {
    /// `cached` stands in for a view that is not dense, or if there are no `matrices`.
    #[inline(always)]
    pub fn new(views: [&View<'_>; 2], matrices: &Range<usize>, cached: *const u8) -> Self {
        Self(views.map(|view| match !matrices.is_empty() && (view.is_dense() || view.t().is_dense()) {
            true => address::<u8>(view, [matrices.start, 0, 0]).cast_const(),
            false => cached,
        }))
    }

    /// Fetches the next `bytes` of each view.
    #[inline(always)]
    pub fn fetch(&mut self, bytes: usize) {
        for next in &mut self.0 {
            for line in 0..bytes.div_ceil(CACHE_LINE) {
                prefetch(next.wrapping_add(line * CACHE_LINE));
            }
            *next = next.wrapping_add(bytes);
        }
    }
}

/// Fetches one row's share of some matrices of `all`.
#[inline(always)]
pub fn prefetch_row<T>(all: &View<'_>, matrices: Range<usize>, row: usize, band: Band) {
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
