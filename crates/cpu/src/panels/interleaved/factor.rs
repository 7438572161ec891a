//! LU, Cholesky and QR of a vector of matrices.

use std::sync::atomic::Ordering;

use orthant_core::backend::panels::{
    ASYMMETRY, FactorOp, Method, NOT_FINITE, NOT_SYMMETRIC, failure_at, findings,
};
use orthant_core::backend::{Band, Stored, chunks};

use super::transfer::prefetch_row;
use super::{LARGEST, Lanes};
use crate::memory::address;
use crate::panels::info::words;
use crate::panels::symmetry::Findings;
use crate::simd::{Float, MOST_LANES, Simd};

/// What each lane's info will hold.
#[derive(Clone, Copy)]
struct Outcome<V> {
    /// The first failed column, or [`LARGEST`].
    column: V,
    /// NaN if the matrix is not finite.
    poison: V,
    swaps: V,
}

impl<V: Simd> Outcome<V> {
    /// Fails `col` in the lanes where `low` is not below `high`.
    #[inline(always)]
    fn require_below(&mut self, col: usize, low: V, high: V) {
        let col = low.constant(col as f64);
        self.column = low.if_below(high, self.column, col.if_below(self.column, col, self.column));
    }

    #[inline(always)]
    unsafe fn require_finite(&mut self, a: &Lanes<V>, band: Band, cols: usize) {
        let zero = self.poison.constant(0.0);
        for row in 0..a.rows {
            let mut own = zero;
            for col in band.columns(row, cols) {
                // SAFETY: the caller's promise that the matrix has these columns.
                own = own + unsafe { *a.at(row, col) } * zero;
            }
            self.poison = self.poison + own;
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
    sizes(op).iter().map(|[rows, cols]| rows * cols).sum()
}

/// # Safety
/// `V` can run and fits the formats, no side is longer than [`LARGEST`], and `room` is aligned and large enough.
pub unsafe fn factor<V: Simd>(op: &FactorOp<'_>, room: *mut u8) {
    let (source, [batch, m, n]) = (op.source, op.factors.shape);
    let [a, t_factor, sums] = Lanes::<V>::carve(room.cast(), sizes(op));
    let band = if op.method == Method::Cholesky { Band::LOWER } else { Band::ALL };
    let read = if op.checks_symmetry { Band::ALL } else { band };
    for matrices in chunks(batch, V::LANES) {
        let next = matrices.end..batch.min(matrices.end + V::LANES);
        let between_steps = |step: usize| {
            prefetch_row::<V::Real>(&source, next.clone(), step, read);
            prefetch_row::<V::Real>(&op.factors, next.clone(), step, band);
            op.t_factors.inspect(|t_factor| prefetch_row::<V::Real>(t_factor, next.clone(), step, band));
        };
        // SAFETY: the caller's promise; the scratch was sized for these matrices.
        unsafe {
            a.load(source.batches(matrices.clone()).into(), matrices.len(), read);
            let asymmetries = if op.checks_symmetry { compare_triangles(&a, &sums) } else { [0; MOST_LANES] };
            let [columns, poisons, swaps] = V::enable(
                #[inline(always)]
                || {
                    let zero = V::splat(V::Real::ZERO);
                    let mut outcome =
                        Outcome { column: zero.constant(LARGEST as f64), poison: zero, swaps: zero };
                    match op.method {
                        Method::Lu => lu(&a, &mut outcome, between_steps),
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
                    let sources = a.at(row, n).cast::<V::Real>();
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
unsafe fn compare_triangles<V: Simd>(a: &Lanes<V>, roots: &Lanes<V>) -> [u32; MOST_LANES] {
    // SAFETY: the caller's promise that `V` can run; every index is within its matrix.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                let mut found = Findings::none(V::splat(V::Real::ZERO));
                for row in 0..a.rows {
                    let root = (*a.at(row, row)).abs().sqrt();
                    *roots.at(0, row) = root;
                    for col in 0..row {
                        found.add(
                            *a.at(row, col),
                            *a.at(col, row),
                            root * root.constant(ASYMMETRY) * *roots.at(0, col),
                        );
                    }
                }
                found.bits()
            },
        )
    }
}

/// In Crout's order, so that each element is written once. The last column is the permutation.
#[inline(always)]
unsafe fn lu<V: Simd>(a: &Lanes<V>, outcome: &mut Outcome<V>, between_steps: impl Fn(usize)) {
    let (m, n) = (a.rows, a.cols - 1);
    // SAFETY: every index is within the matrix.
    unsafe {
        let (zero, one) = (V::splat(V::Real::ZERO), V::splat(V::Real::ONE));
        for row in 0..m {
            *a.at(row, n) = V::splat(V::Real::holding(row));
        }
        for step in 0..m.min(n) {
            between_steps(step);
            a.column(step, step).subtract_products(
                m - step,
                (a.row(step, 0), a.cols),
                a.column(0, step),
                step,
            );
            let own = zero.constant(step as f64);
            let (mut size, mut pivots, mut number) = (zero, own, own);
            for row in step..m {
                let other = (*a.at(row, step)).abs();
                (pivots, size, number) =
                    (size.if_below(other, number, pivots), size.max(other), number + one);
            }
            swap_rows(a, step, pivots);
            outcome.swaps = outcome.swaps + own.if_below(pivots, one, zero);
            outcome.require_below(step, zero, size);
            let pivot = zero.if_below(size, *a.at(step, step), one);
            for row in step + 1..m {
                *a.at(row, step) = *a.at(row, step) / pivot;
            }
            a.row(step, step + 1).subtract_products(
                n - step - 1,
                (a.column(0, step + 1), 1),
                a.row(step, 0),
                step,
            );
        }
        outcome.require_finite(a, Band::ALL, n);
    }
}

/// Swaps `row` with the row that each lane of `pivots` names, by blending with each row that any names.
#[inline(always)]
unsafe fn swap_rows<V: Simd>(a: &Lanes<V>, row: usize, pivots: V) {
    let lanes: [V::Real; MOST_LANES] = pivots.lanes();
    let mut named =
        lanes[..V::LANES].iter().fold(0u64, |named, pivot| named | 1 << pivot.widen() as u32) & !(1 << row);
    let half = pivots.constant(0.5);
    while named != 0 {
        let other = named.trailing_zeros() as usize;
        named &= named - 1;
        let distance = (pivots - pivots.constant(other as f64)).abs();
        for col in 0..a.cols {
            // SAFETY: the caller's promise that the rows are in the matrix.
            unsafe {
                let (x, y) = (*a.at(row, col), *a.at(other, col));
                (*a.at(row, col), *a.at(other, col)) =
                    (distance.if_below(half, y, x), distance.if_below(half, x, y));
            }
        }
    }
}

#[inline(always)]
unsafe fn cholesky<V: Simd>(a: &Lanes<V>, outcome: &mut Outcome<V>, between_steps: impl Fn(usize)) {
    let n = a.rows;
    // SAFETY: every index is within the matrix.
    unsafe {
        let (zero, none) = (V::splat(V::Real::ZERO), outcome.column);
        outcome.require_finite(a, Band::LOWER, n);
        for step in 0..n {
            between_steps(step);
            a.column(step, step).subtract_products(n - step, (a.row(step, 0), n), a.row(step, 0), step);
            let pivot = *a.at(step, step);
            // An overflow counts only if it is the first failure.
            outcome.poison = outcome.poison + outcome.column.if_below(none, zero, pivot * zero);
            outcome.require_below(step, zero, pivot);
            let root = zero.if_below(pivot, pivot, V::splat(V::Real::NAN)).sqrt();
            let inverse = V::splat(V::Real::ONE) / root;
            *a.at(step, step) = root;
            for row in step + 1..n {
                *a.at(row, step) = *a.at(row, step) * inverse;
            }
        }
    }
}

#[inline(always)]
unsafe fn qr<V: Simd>(
    a: &Lanes<V>,
    t_factor: &Lanes<V>,
    sums: &Lanes<V>,
    tolerance: f64,
    outcome: &mut Outcome<V>,
    between_steps: impl Fn(usize),
) {
    let (m, n) = (a.rows, a.cols);
    // SAFETY: every index is within its matrix.
    unsafe {
        let (zero, one) = (V::splat(V::Real::ZERO), V::splat(V::Real::ONE));
        for step in 0..m.min(n) {
            between_steps(step);
            let (diagonal, inverse_tau) = reflect(a, step);
            *a.at(step, step) = one;
            sums.start.write_bytes(0, n);
            sums.row(0, 0).subtract_products(n, (a.column(step, 0), 1), a.column(step, step), m - step);
            for col in 0..t_factor.cols {
                *t_factor.at(step, col) = if col == step { inverse_tau } else { zero - *sums.at(0, col) };
            }
            let tau = one / inverse_tau;
            for row in step..m {
                let weight = *a.at(row, step) * tau;
                for col in step + 1..n {
                    *a.at(row, col) = weight.mul_add(*sums.at(0, col), *a.at(row, col));
                }
            }
            *a.at(step, step) = diagonal;
            let (mut ratios, scale) = (one, one / diagonal.abs().max(V::splat(V::Real::TINY)));
            for row in 0..step {
                let ratio = *a.at(row, step) * scale;
                ratios = ratio.mul_add(ratio, ratios);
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
unsafe fn reflect<V: Simd>(a: &Lanes<V>, col: usize) -> (V, V) {
    // SAFETY: the caller's promise that the column is in the matrix.
    unsafe {
        let (zero, one) = (V::splat(V::Real::ZERO), V::splat(V::Real::ONE));
        let (mut unit, mut squares) = (V::splat(V::Real::TINY), zero);
        for row in col..a.rows {
            unit = unit.max((*a.at(row, col)).abs());
        }
        let scale = one / unit;
        for row in col..a.rows {
            let scaled = *a.at(row, col) * scale;
            (*a.at(row, col), squares) = (scaled, scaled.mul_add(scaled, squares));
        }
        // A column of zeros is reflected as if it were a unit vector.
        let (norm, head) = (squares.sqrt(), *a.at(col, col));
        let (head, size) = (zero.if_below(norm, head, one), zero.if_below(norm, norm, one));
        let diagonal = head.if_below(zero, size, zero - size);
        let inverse = one / (head - diagonal);
        for row in col + 1..a.rows {
            *a.at(row, col) = *a.at(row, col) * inverse;
        }
        (head.if_below(zero, norm, zero - norm) / scale, zero - diagonal * inverse)
    }
}
