//! Compares each square below the diagonal with the transpose of its mirror image, in registers.

use std::sync::atomic::Ordering;

use orthant_core::backend::panels::{ASYMMETRY, CheckOp, DRIFT, NOT_SYMMETRIC, findings};
use orthant_core::backend::{Part, Stored, View};

use super::info::{add_failure, words};
use super::number::{Lane, Number};
use crate::memory::address;
use crate::simd::{Float, MOST_LANES, Simd, prefetch};

/// Sums that are zero unless a lane's pairs had the finding of that name.
#[derive(Clone, Copy)]
pub struct Findings<V> {
    upper: V,
    lower: V,
    different: V,
}

impl<V: Simd> Findings<V> {
    #[inline(always)]
    pub fn none(zero: V) -> Self {
        Self { upper: zero, lower: zero, different: zero }
    }

    /// Pairs may differ by `tolerance`.
    #[inline(always)]
    pub fn add(&mut self, lower: V, upper: V, tolerance: V) {
        let gap = (lower - upper).abs();
        (self.upper, self.lower) = (self.upper + upper.abs(), self.lower + lower.abs());
        // Zero times the gap keeps a NaN.
        self.different = self.different + tolerance.if_below(gap, gap, gap * gap.constant(0.0));
    }

    /// An element of a complex diagonal is its own mirror image.
    #[inline(always)]
    pub fn add_diagonal(&mut self, re: V, im: V) {
        let zero = re.constant(0.0);
        self.add(zero, (re.abs() * re.constant(ASYMMETRY / 2.0)).if_below(im.abs(), im, zero), zero);
    }

    /// Those of each lane.
    #[inline(always)]
    pub fn bits(&self) -> [u32; MOST_LANES] {
        let sums = [self.upper.lanes(), self.lower.lanes(), self.different.lanes()];
        let bit = |sum: V::Real, bit: u32| if sum == V::Real::ZERO { 0 } else { bit };
        std::array::from_fn(|lane| {
            bit(sums[0][lane], findings::UPPER)
                | bit(sums[1][lane], findings::LOWER)
                | bit(sums[2][lane], findings::DIFFERENT)
        })
    }
}

/// Adds the findings of `part` to the second word of each info.
///
/// # Safety
/// `N` can run and fits the format, rows are contiguous, and `part` is within the matrices.
pub unsafe fn add_findings<N: Number>(op: &CheckOp<'_>, [matrices, rows, cols]: &Part) {
    let (a, lanes) = (&op.matrices, N::V::LANES);
    // SAFETY: the caller's promise; a square is cut to the part, and its mirror image is in the matrix too.
    unsafe {
        N::V::enable(
            #[inline(always)]
            || {
                let zero = N::V::splat(Float::ZERO);
                for matrix in matrices.clone() {
                    let mut found = Findings::none(zero);
                    for top in rows.clone().step_by(lanes) {
                        let height = lanes.min(rows.end - top);
                        let row_roots =
                            (roots::<N::V>(a, matrix, top, height) * zero.constant(ASYMMETRY)).lanes();
                        for left in (cols.start..cols.end.min(top + height)).step_by(lanes) {
                            let (corner, width) = ([matrix, top, left], lanes.min(cols.end - left));
                            if [height, width] == [lanes; 2] {
                                add_square::<N>(&mut found, a, corner, [N::V::LANES; 2], &row_roots);
                            } else {
                                add_square::<N>(&mut found, a, corner, [height, width], &row_roots);
                            }
                        }
                    }
                    let all = found.bits().into_iter().fold(0, |all, bits| all | bits);
                    words(&op.info, matrix)[1].fetch_or(all, Ordering::Relaxed);
                }
            },
        );
    }
}

/// As for `add_findings`. `row_roots` have been scaled to tolerances.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds keep the square in registers")]
unsafe fn add_square<N: Number>(
    found: &mut Findings<N::V>,
    a: &View<'_>,
    [matrix, top, left]: [usize; 3],
    [height, width]: [usize; 2],
    row_roots: &[Lane<N>; MOST_LANES],
) {
    // SAFETY: the caller's promise.
    unsafe {
        let (lanes, zero) = (N::V::LANES, N::V::splat(Float::ZERO));
        let numbers: [Lane<N>; MOST_LANES] = std::array::from_fn(|lane| Stored::nearest(lane as f64));
        let (numbers, col_roots) = (N::V::load(numbers.as_ptr()), roots::<N::V>(a, matrix, left, width));
        // A complex mirror image is two real squares, whose transposes have each row's two parts in turn.
        for square in 0..N::PARTS {
            let mut mirror = [zero; MOST_LANES];
            for i in 0..lanes {
                if i < width {
                    let run = address::<Lane<N>>(a, [matrix, left + i, top]);
                    // Each row of a mirror image is a line of its own, which no hardware prefetcher would guess.
                    let ahead = (2 * N::PARTS * lanes) as isize * a.strides[1];
                    prefetch(run.wrapping_add(square * lanes).wrapping_offset(ahead));
                    mirror[i] = N::vector_of_run(run, height, square);
                }
            }
            Simd::transpose(&mut mirror);
            for i in 0..lanes / N::PARTS {
                let row = square * lanes / N::PARTS + i;
                if row < height {
                    let own = N::load_run(address(a, [matrix, top + row, left]), width);
                    let diagonal = zero.constant((top + row) as f64 - left as f64);
                    let tolerance = own
                        .largest_part()
                        .mul_add(zero.constant(DRIFT), N::V::splat(row_roots[row]) * col_roots);
                    found.add(
                        numbers.if_below(diagonal, own.re(), zero),
                        numbers.if_below(diagonal, mirror[N::PARTS * i], zero),
                        tolerance,
                    );
                    let Some(im) = own.im() else { continue };
                    found.add(
                        numbers.if_below(diagonal, im, zero),
                        numbers.if_below(diagonal, zero - mirror[N::PARTS * i + 1], zero),
                        tolerance,
                    );
                    if left + width > top {
                        let distance = (numbers - diagonal).abs();
                        found.add_diagonal(own.re(), distance.if_below(zero.constant(0.5), im, zero));
                    }
                }
            }
        }
    }
}

/// The roots of the magnitudes of `count` real parts on the diagonal.
#[inline(always)]
unsafe fn roots<V: Simd>(a: &View<'_>, matrix: usize, first: usize, count: usize) -> V {
    let mut diagonal = [V::Real::ZERO; MOST_LANES];
    // SAFETY: the caller's promise.
    unsafe {
        for (at, value) in (first..first + count).zip(&mut diagonal) {
            *value = *address(a, [matrix, at, at]);
        }
        V::load(diagonal.as_ptr()).abs().sqrt()
    }
}

/// Turns each matrix's findings into its status.
///
/// # Safety
/// `info` is checked.
pub unsafe fn conclude(info: &View<'_>) {
    for matrix in 0..info.batch() {
        // SAFETY: it has that matrix.
        unsafe {
            if findings::is_asymmetric(words(info, matrix)[1].swap(0, Ordering::Relaxed)) {
                add_failure(info, matrix, NOT_SYMMETRIC);
            }
        }
    }
}
