//! The factorizations of a vector of matrices, with the kernels of Cholesky and QR.

use std::sync::atomic::Ordering;

use orthant_core::backend::panels::{
    ASYMMETRY, DRIFT, FactorOp, Method, NOT_FINITE, NOT_SYMMETRIC, failure_at, findings,
};
use orthant_core::backend::{Band, Stored, chunks};

use super::lu::lu;
use super::transfer::{Ahead, prefetch_row};
use super::{LARGEST, Lanes};
use crate::memory::address;
use crate::panels::info::words;
use crate::panels::number::{Lane, Number};
use crate::panels::symmetry::Findings;
use crate::simd::{Float, MOST_LANES, Simd};

/// What each lane's info will hold.
#[derive(Clone, Copy)]
pub(super) struct Outcome<V> {
    /// The first failed column, or [`LARGEST`].
    column: V,
    /// NaN if the matrix is not finite.
    poison: V,
    pub swaps: V,
}

impl<V: Simd> Outcome<V> {
    /// Fails `col` in the lanes where `low` is not below `high`.
    #[inline(always)]
    pub fn require_below(&mut self, col: usize, low: V, high: V) {
        let col = low.constant(col as f64);
        self.column = low.if_below(high, self.column, col.if_below(self.column, col, self.column));
    }

    #[inline(always)]
    pub fn require_finite_element<N: Number<V = V>>(&mut self, value: N) {
        let zeros = value.scaled(self.poison.constant(0.0));
        self.poison = self.poison + zeros.re();
        if let Some(im) = zeros.im() {
            self.poison = self.poison + im;
        }
    }

    #[inline(always)]
    unsafe fn require_finite<N: Number<V = V>>(&mut self, a: &Lanes<N>, band: Band, cols: usize) {
        let zero = self.poison.constant(0.0);
        for row in 0..a.rows {
            // Rows don't wait for one another's sums.
            let mut own = Self { poison: zero, ..*self };
            for col in band.columns(row, cols) {
                // SAFETY: the caller's promise that the matrix has these columns.
                own.require_finite_element(unsafe { *a.at(row, col) });
            }
            self.poison = self.poison + own.poison;
        }
    }
}

/// The factors, with a column for LU's permutation; the T factor; and a row of sums.
fn sizes(op: &FactorOp<'_>) -> [[usize; 2]; 3] {
    let ([_, m, n], r) = (op.factors.shape, op.t_factors.map_or(0, |t_factor| t_factor.rows()));
    [[m, n + usize::from(op.method == Method::Lu)], [r, r], [1, n]]
}

/// The room that [`factor`] needs.
pub fn factor_vectors(op: &FactorOp<'_>) -> usize {
    sizes(op).iter().map(|[rows, cols]| rows * cols).sum::<usize>() * op.factors.format.parts()
}

/// # Safety
/// `V` can run and fits the formats, no side is longer than [`LARGEST`], and `room` is aligned and large enough.
pub unsafe fn factor<N: Number>(op: &FactorOp<'_>, room: *mut u8) {
    let (source, [batch, m, n]) = (op.source, op.factors.shape);
    let [a, t_factor, sums] = Lanes::<N>::carve(room.cast(), sizes(op));
    let band = if op.method == Method::Cholesky { Band::LOWER } else { Band::ALL };
    let read = if op.checks_symmetry { Band::ALL } else { band };
    for matrices in chunks(batch, N::V::LANES) {
        let next = matrices.end..batch.min(matrices.end + N::V::LANES);
        let between_steps = |step: usize| {
            prefetch_row::<N::Element>(&source, next.clone(), step, read);
            prefetch_row::<N::Element>(&op.factors, next.clone(), step, band);
            op.t_factors.inspect(|t_factor| prefetch_row::<N::Element>(t_factor, next.clone(), step, band));
        };
        // SAFETY: the caller's promise; the scratch was sized for these matrices.
        unsafe {
            a.load(source.batches(matrices.clone()).into(), matrices.len(), read);
            let asymmetries = if op.checks_symmetry { compare_triangles(&a, &sums) } else { [0; MOST_LANES] };
            let [columns, poisons, swaps] = N::V::enable(
                #[inline(always)]
                || {
                    let zero = N::V::splat(Lane::<N>::ZERO);
                    let mut outcome =
                        Outcome { column: zero.constant(LARGEST as f64), poison: zero, swaps: zero };
                    match op.method {
                        Method::Lu => lu(&a, &mut outcome, Ahead::new([&source, &op.factors], &next, room)),
                        Method::Cholesky => cholesky(&a, &mut outcome, between_steps),
                        Method::Qr => {
                            qr(&a, &t_factor, &sums, op.rank_tolerance(), &mut outcome, between_steps)
                        }
                    }
                    [outcome.column.lanes(), outcome.poison.lanes(), outcome.swaps.lanes()]
                },
            );
            a.store(op.factors.batches(matrices.clone()), band);
            op.t_factors.inspect(|to| t_factor.store(to.batches(matrices.clone()), band));
            if let Some(permutation) = &op.permutation {
                for row in 0..m {
                    let sources = a.at(row, n).cast::<Lane<N>>();
                    for (lane, matrix) in matrices.clone().enumerate() {
                        *address(permutation, [matrix, row, 0]) = (*sources.add(lane)).held() as u32;
                    }
                }
            }
            let Some(info) = op.info else { continue };
            for (lane, matrix) in matrices.enumerate() {
                let [status, parity] = words(&info, matrix);
                let word = match columns[lane].widen() as usize {
                    _ if !poisons[lane].is_finite() => NOT_FINITE,
                    _ if findings::is_asymmetric(asymmetries[lane]) => NOT_SYMMETRIC,
                    LARGEST => 0,
                    column => failure_at(column),
                };
                status.store(word, Ordering::Relaxed);
                parity.store(swaps[lane].widen() as u32 % 2, Ordering::Relaxed);
            }
        }
    }
}

/// Each lane's findings. `roots` is room for a row.
unsafe fn compare_triangles<N: Number>(a: &Lanes<N>, roots: &Lanes<N>) -> [u32; MOST_LANES] {
    // SAFETY: the caller's promise that `V` can run; every index is within its matrix.
    unsafe {
        N::V::enable(
            #[inline(always)]
            || {
                let mut found = Findings::none(N::V::splat(Lane::<N>::ZERO));
                for row in 0..a.rows {
                    let root = (*a.at(row, row)).re().abs().sqrt();
                    *roots.at(0, row) = N::from_real(root);
                    for col in 0..row {
                        let (lower, upper) = (*a.at(row, col), (*a.at(col, row)).conjugate_if(true));
                        let size = lower.im().map_or(lower.re().abs(), |im| lower.re().abs().max(im.abs()));
                        let tolerance = root * root.constant(ASYMMETRY) * (*roots.at(0, col)).re()
                            + size * root.constant(DRIFT);
                        found.add(lower.re(), upper.re(), tolerance);
                        if let Some((lower, upper)) = lower.im().zip(upper.im()) {
                            found.add(lower, upper, tolerance);
                        }
                    }
                    if let Some(im) = (*a.at(row, row)).im() {
                        found.add_diagonal((*a.at(row, row)).re(), im);
                    }
                }
                found.bits()
            },
        )
    }
}

#[inline(always)]
unsafe fn cholesky<N: Number>(a: &Lanes<N>, outcome: &mut Outcome<N::V>, between_steps: impl Fn(usize)) {
    let n = a.rows;
    // SAFETY: every index is within the matrix.
    unsafe {
        let (zero, none) = (N::V::splat(Lane::<N>::ZERO), outcome.column);
        outcome.require_finite(a, Band::LOWER, n);
        for step in 0..n {
            between_steps(step);
            a.column(step, step).subtract_products(
                n - step,
                (a.row(step, 0), n),
                (a.row(step, 0), true),
                step,
            );
            let pivot = (*a.at(step, step)).re();
            // An overflow counts only if it is the first failure.
            outcome.poison = outcome.poison + outcome.column.if_below(none, zero, pivot * zero);
            outcome.require_below(step, zero, pivot);
            let root = zero.if_below(pivot, pivot, N::V::splat(Lane::<N>::NAN)).sqrt();
            let inverse = N::V::splat(Lane::<N>::ONE) / root;
            *a.at(step, step) = N::from_real(root);
            for row in step + 1..n {
                *a.at(row, step) = (*a.at(row, step)).scaled(inverse);
            }
        }
    }
}

#[inline(always)]
unsafe fn qr<N: Number>(
    a: &Lanes<N>,
    t_factor: &Lanes<N>,
    sums: &Lanes<N>,
    tolerance: f64,
    outcome: &mut Outcome<N::V>,
    between_steps: impl Fn(usize),
) {
    let (m, n) = (a.rows, a.cols);
    // SAFETY: every index is within its matrix.
    unsafe {
        let (zero, one) = (N::V::splat(Lane::<N>::ZERO), N::V::splat(Lane::<N>::ONE));
        for step in 0..m.min(n) {
            between_steps(step);
            let (diagonal, inverse_tau) = reflect(a, step);
            *a.at(step, step) = N::from_real(one);
            sums.start.write_bytes(0, n);
            sums.row(0, 0).subtract_products(
                n,
                (a.column(step, 0), 1),
                (a.column(step, step), true),
                m - step,
            );
            for col in 0..t_factor.cols {
                *t_factor.at(step, col) =
                    if col == step { inverse_tau } else { N::from_real(zero) - *sums.at(0, col) };
            }
            let tau = inverse_tau.inverse();
            for row in step..m {
                let weight = *a.at(row, step) * tau;
                for col in step + 1..n {
                    *a.at(row, col) = (*a.at(row, col)).add_product(weight, *sums.at(0, col));
                }
            }
            *a.at(step, step) = N::from_real(diagonal);
            let (mut ratios, scale) = (one, one / diagonal.abs().max(N::V::splat(Lane::<N>::TINY)));
            for row in 0..step {
                ratios = (*a.at(row, step)).scaled(scale).add_square_to(ratios);
            }
            outcome.require_below(
                step,
                ratios,
                zero.if_below(diagonal.abs(), zero.constant(tolerance.powi(-2)), zero),
            );
        }
        outcome.require_finite(a, Band::UPPER, n);
    }
}

/// Turns a column below its diagonal into the tail of its reflector. Gives the new diagonal element, and 1/τ.
#[inline(always)]
unsafe fn reflect<N: Number>(a: &Lanes<N>, col: usize) -> (N::V, N) {
    // SAFETY: the caller's promise that the column is in the matrix.
    unsafe {
        let (zero, one) = (N::V::splat(Lane::<N>::ZERO), N::V::splat(Lane::<N>::ONE));
        let (mut unit, mut squares) = (N::V::splat(Lane::<N>::TINY), zero);
        for row in col..a.rows {
            unit = unit.max((*a.at(row, col)).largest_part());
        }
        let scale = one / unit;
        for row in col..a.rows {
            let scaled = (*a.at(row, col)).scaled(scale);
            (*a.at(row, col), squares) = (scaled, scaled.add_square_to(squares));
        }
        // A column of zeros is reflected as if it were a unit vector.
        let (norm, head) = (squares.sqrt(), *a.at(col, col));
        let (head, size) = (head.where_below(zero, norm, N::from_real(one)), zero.if_below(norm, norm, one));
        let diagonal = head.re().if_below(zero, size, zero - size);
        let inverse = (head - N::from_real(diagonal)).inverse();
        for row in col + 1..a.rows {
            *a.at(row, col) = *a.at(row, col) * inverse;
        }
        (
            head.re().if_below(zero, norm, zero - norm) / scale,
            inverse.conjugate_if(true).scaled(zero - diagonal),
        )
    }
}
