//! Compares each square below the diagonal with the transpose of its mirror image, in registers.

use std::sync::atomic::Ordering;

use orthant_core::backend::panels::{ASYMMETRY, CheckOp, DRIFT, NOT_SYMMETRIC, findings};
use orthant_core::backend::{Part, Stored, View};

use super::info::{add_failure, words};
use crate::memory::address;
use crate::simd::{Float, MOST_LANES, Simd, prefetch, transpose};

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
/// `V` can run and fits the format, rows are contiguous, and `part` is within the matrices.
#[expect(clippy::needless_range_loop, reason = "constant bounds keep the square in registers")]
pub unsafe fn add_findings<V: Simd>(op: &CheckOp<'_>, [matrices, rows, cols]: &Part) {
    let a = &op.matrices;
    // SAFETY: the caller's promise; a square is cut to the part, and its mirror image is in the matrix too.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                let zero = V::splat(V::Real::ZERO);
                let numbers: [V::Real; MOST_LANES] =
                    std::array::from_fn(|lane| V::Real::nearest(lane as f64));
                let numbers = V::load(numbers.as_ptr());
                for matrix in matrices.clone() {
                    let mut found = Findings::none(zero);
                    for top in rows.clone().step_by(V::LANES) {
                        let height = V::LANES.min(rows.end - top);
                        let row_roots =
                            (roots::<V>(a, matrix, top, height) * zero.constant(ASYMMETRY)).lanes();
                        for left in (cols.start..cols.end.min(top + height)).step_by(V::LANES) {
                            let (width, mut mirror) = (V::LANES.min(cols.end - left), [zero; MOST_LANES]);
                            for i in 0..V::LANES {
                                if i < width {
                                    // Each row of a mirror image is a line of its own, which no hardware prefetcher would guess.
                                    prefetch(
                                        address::<V::Real>(a, [matrix, left + i, top])
                                            .wrapping_offset(2 * V::LANES as isize * a.strides[1]),
                                    );
                                    mirror[i] =
                                        V::load_from(address::<V::Real>(a, [matrix, left + i, top]), height);
                                }
                            }
                            transpose(&mut mirror);
                            let col_roots = roots::<V>(a, matrix, left, width);
                            for i in 0..V::LANES {
                                if i < height {
                                    let own =
                                        V::load_from(address::<V::Real>(a, [matrix, top + i, left]), width);
                                    let diagonal = zero.constant((top + i) as f64 - left as f64);
                                    found.add(
                                        numbers.if_below(diagonal, own, zero),
                                        numbers.if_below(diagonal, mirror[i], zero),
                                        own.abs().mul_add(
                                            zero.constant(DRIFT),
                                            V::splat(row_roots[i]) * col_roots,
                                        ),
                                    );
                                }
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

/// The roots of `count` magnitudes on the diagonal.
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
