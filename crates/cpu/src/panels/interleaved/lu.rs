//! LU of a vector of matrices, in Crout's order and in steps of four columns.
//!
//! A step's columns of U, or its rows of L, stay in the first-level cache while the rest of the factors pass once. A
//! register tile has eight vectors: the step's four columns of two real rows, or of one complex one. For the step's
//! rows of U it is turned on its side. Products are subtracted one at a time and in order, as in the unblocked LU.

use orthant_core::backend::Stored;

use super::Lanes;
use super::factor::Outcome;
use super::transfer::Ahead;
use crate::panels::number::{Lane, Number};
use crate::simd::{Float, MOST_LANES, Simd};

const STEP: usize = 4;

/// The last column of `a` is the permutation. Every function here needs to be inlined into `V::enable`.
#[inline(always)]
pub(super) unsafe fn lu<N: Number>(a: &Lanes<N>, outcome: &mut Outcome<N::V>, mut ahead: Ahead) {
    let (m, n) = (a.rows, a.cols - 1);
    let diagonal = m.min(n);
    // SAFETY: every index is within the matrix.
    unsafe {
        for row in 0..m {
            *a.at(row, n) = N::from_real(N::V::splat(Lane::<N>::holding(row)));
        }
        for first in (0..diagonal).step_by(STEP) {
            let end = diagonal.min(first + STEP);
            if first > 0 {
                update_columns(a, first, end, &mut ahead);
            }
            let mut pivots = Pivots::from_row(N::V::splat(Float::ZERO), first);
            for row in first..m {
                pivots.consider((*a.at(row, first)).size());
            }
            for col in first..end {
                swap_rows(a, col, pivots.rows);
                let own = pivots.rows.constant(col as f64);
                outcome.swaps =
                    outcome.swaps + own.if_below(pivots.rows, own.constant(1.0), own.constant(0.0));
                outcome.require_below(col, own.constant(0.0), pivots.sizes);
                pivots = match end - col {
                    1 => eliminate::<N, 0>(a, col, pivots.sizes, &mut ahead),
                    2 => eliminate::<N, 1>(a, col, pivots.sizes, &mut ahead),
                    3 => eliminate::<N, 2>(a, col, pivots.sizes, &mut ahead),
                    _ => eliminate::<N, 3>(a, col, pivots.sizes, &mut ahead),
                };
            }
            solve_rows(a, first, end, &mut ahead);
        }
        // No product is skipped, so a NaN or an infinity spreads along its row of L, or down its column of U.
        for place in 0..m.max(n) {
            outcome.require_finite_element(*a.at(place.min(m - 1), place.min(n - 1)));
        }
    }
}

/// The search of a column for each lane's pivot.
struct Pivots<V> {
    rows: V,
    sizes: V,
    next_row: V,
}

impl<V: Simd> Pivots<V> {
    #[inline(always)]
    fn from_row(zero: V, row: usize) -> Self {
        Self { rows: zero.constant(row as f64), sizes: zero, next_row: zero.constant(row as f64) }
    }

    #[inline(always)]
    fn consider(&mut self, size: V) {
        self.rows = self.sizes.if_below(size, self.next_row, self.rows);
        (self.sizes, self.next_row) = (self.sizes.max(size), self.next_row + size.constant(1.0));
    }
}

/// A tile's sums: those of each of its two lines, of which a complex tile uses one.
type Sums<N> = [[N; STEP]; 2];

/// The elements at the step's `places` on each of `lines`, less the products of the `depth` elements before them. Lines
/// are rows and places are columns, unless it is `TURNED`.
#[inline(always)]
unsafe fn tile<N: Number, const TURNED: bool>(
    a: &Lanes<N>,
    lines: [usize; 2],
    places: [usize; STEP],
    depth: usize,
) -> Sums<N> {
    // SAFETY: the caller's promise that they are in the matrix.
    unsafe {
        let at = |line: usize, place: usize| if TURNED { a.at(place, line) } else { a.at(line, place) };
        let mut sums = [[N::from_real(N::V::splat(Float::ZERO)); STEP]; 2];
        for line in 0..2 / N::PARTS {
            for i in 0..STEP {
                sums[line][i] = *at(lines[line], places[i]);
            }
        }
        for k in 0..depth {
            for line in 0..2 / N::PARTS {
                for i in 0..STEP {
                    sums[line][i] = sums[line][i].subtract_product(*at(lines[line], k), *at(k, places[i]));
                }
            }
        }
        sums
    }
}

/// The rows or columns of a step. Spare ones repeat the last.
#[inline(always)]
fn places(first: usize, end: usize) -> [usize; STEP] {
    [first, (first + 1).min(end - 1), (first + 2).min(end - 1), end - 1]
}

/// Applies the earlier steps to the columns `first..end`, from the diagonal down.
#[inline(always)]
unsafe fn update_columns<N: Number>(a: &Lanes<N>, first: usize, end: usize, ahead: &mut Ahead) {
    let cols = places(first, end);
    for top in (first..a.rows).step_by(2 / N::PARTS) {
        let rows = [top, (top + 1).min(a.rows - 1)];
        ahead.fetch(STEP * size_of::<N::V>());
        // SAFETY: the caller's promise that the step is in the matrix.
        unsafe {
            let sums = tile::<N, false>(a, rows, cols, first);
            for line in 0..2 / N::PARTS {
                for i in 0..STEP {
                    *a.at(rows[line], cols[i]) = sums[line][i];
                }
            }
        }
    }
}

/// Finishes the rows `first..end` of U, right of the step.
#[inline(always)]
unsafe fn solve_rows<N: Number>(a: &Lanes<N>, first: usize, end: usize, ahead: &mut Ahead) {
    let (rows, n) = (places(first, end), a.cols - 1);
    for left in (end..n).step_by(2 / N::PARTS) {
        let cols = [left, (left + 1).min(n - 1)];
        ahead.fetch(2 * STEP * size_of::<N::V>());
        // SAFETY: the caller's promise that the step is in the matrix.
        unsafe {
            let mut sums = tile::<N, true>(a, cols, rows, first);
            for i in 0..STEP {
                if first + i < end {
                    for line in 0..2 / N::PARTS {
                        for k in 0..i {
                            sums[line][i] =
                                sums[line][i].subtract_product(sums[line][k], *a.at(rows[i], first + k));
                        }
                        *a.at(rows[i], cols[line]) = sums[line][i];
                    }
                }
            }
        }
    }
}

/// Divides column `col` by its pivots, of these `sizes`, and updates the `LATER` columns that are left of the step.
/// It searches the first of those as it goes.
#[inline(always)]
unsafe fn eliminate<N: Number, const LATER: usize>(
    a: &Lanes<N>,
    col: usize,
    sizes: N::V,
    ahead: &mut Ahead,
) -> Pivots<N::V> {
    let (zero, one) = (sizes.constant(0.0), sizes.constant(1.0));
    let mut next = Pivots::from_row(zero, col + 1);
    // SAFETY: the caller's promise that the columns are in the matrix.
    unsafe {
        let (top, pivot) =
            (a.at(col, col + 1), (*a.at(col, col)).where_below(zero, sizes, N::from_real(one)));
        let divisor = pivot.divisor();
        for row in col + 1..a.rows {
            ahead.fetch(size_of::<N>() / 2);
            let own = a.at(row, col);
            let multiplier = (*own).divide(divisor);
            *own = multiplier;
            for i in 0..LATER {
                let value = (*own.add(1 + i)).subtract_product(multiplier, *top.add(i));
                *own.add(1 + i) = value;
                if i == 0 {
                    next.consider(value.size());
                }
            }
        }
    }
    next
}

/// Swaps `row` with the row that each lane of `pivots` names, by blending with each row that any names.
#[inline(always)]
unsafe fn swap_rows<N: Number>(a: &Lanes<N>, row: usize, pivots: N::V) {
    let lanes: [Lane<N>; MOST_LANES] = pivots.lanes();
    let mut named = lanes[..N::V::LANES].iter().fold(0u64, |named, pivot| named | 1 << pivot.widen() as u32)
        & !(1 << row);
    while named != 0 {
        // SAFETY: the caller's promise that the rows are in the matrix.
        unsafe {
            match named.count_ones() {
                1 => blend_rows::<N, 1>(a, row, pivots, &mut named),
                2 => blend_rows::<N, 2>(a, row, pivots, &mut named),
                3 | 5 | 6 => blend_rows::<N, 3>(a, row, pivots, &mut named),
                _ => blend_rows::<N, 4>(a, row, pivots, &mut named),
            }
        }
    }
}

/// Takes `COUNT` rows out of the set `named`, and does their part of the swap in one pass over `row`.
#[inline(always)]
unsafe fn blend_rows<N: Number, const COUNT: usize>(a: &Lanes<N>, row: usize, pivots: N::V, named: &mut u64) {
    let (upper, half) = (a.at(row, 0).cast::<N::V>(), pivots.constant(0.5));
    let (mut lower, mut distances) = ([upper; COUNT], [half; COUNT]);
    for i in 0..COUNT {
        let other = named.trailing_zeros() as usize;
        *named &= *named - 1;
        (lower[i], distances[i]) = (a.at(other, 0).cast(), (pivots - pivots.constant(other as f64)).abs());
    }
    for vector in 0..a.cols * N::PARTS {
        // SAFETY: the caller's promise that the rows are in the matrix.
        unsafe {
            // After plain loads, the compiler would make a masked store of a blend, which is slow on AMD's cores.
            let own = upper.add(vector).read_volatile();
            let mut swapped = own;
            for i in 0..COUNT {
                let other = lower[i].add(vector).read_volatile();
                *lower[i].add(vector) = distances[i].if_below(half, own, other);
                swapped = distances[i].if_below(half, other, swapped);
            }
            *upper.add(vector) = swapped;
        }
    }
}
