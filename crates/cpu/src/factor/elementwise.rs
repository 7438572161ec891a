//! The steps of a factorization that only move or test elements.
//!
//! Every function here needs that `V` can run and fits the formats, and that the views are checked.

use std::sync::atomic::{AtomicU32, Ordering};

use orthant_core::backend::panels::{
    Determinant, DeterminantOp, Fill, NOT_FINITE, SwapOp, decode_row, encode_row, failure_at,
};
use orthant_core::backend::{Band, Input, Stored, View, chunks};

use super::TRIANGLE_ROWS;
use crate::copy;
use crate::memory::address;
use crate::rows::{self, for_each_vector};
use crate::simd::{Float, Simd, prefetch};

/// The status and the parity of one matrix. Several threads may be adding to them.
pub unsafe fn record<'a>(records: &View<'a>, matrix: usize) -> [&'a AtomicU32; 2] {
    // SAFETY: a record is two aligned words, which are only used through here while threads share them.
    [0, 1].map(|word| unsafe { AtomicU32::from_ptr(address(records, [matrix, 0, word])) })
}

pub unsafe fn note_failure(records: &View<'_>, matrix: usize, status: u32) {
    // SAFETY: the caller's promise.
    unsafe { record(records, matrix)[0].fetch_max(status, Ordering::Relaxed) };
}

pub unsafe fn swap_rows<V: Simd>(op: &SwapOp<'_>) {
    let SwapOp { matrices, skipped, pivots, first } = op;
    // SAFETY: the caller's promise; a pivot names a row of the matrix.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                for matrix in 0..matrices.batch() {
                    let other = |step: usize| {
                        decode_row(*address::<V::Real>(pivots, [matrix, 0, step.min(pivots.cols() - 1)]))
                    };
                    for cols in [0..skipped.start, skipped.end..matrices.cols()]
                        .into_iter()
                        .filter(|cols| !cols.is_empty())
                    {
                        let row = |row: usize| address::<V::Real>(matrices, [matrix, row, cols.start]);
                        for step in (0..pivots.cols()).filter(|&step| other(step) != first + step) {
                            let (a, b) = (row(first + step), row(other(step)));
                            let ahead = [row(first + step + 2), row(other(step + 2))];
                            for_each_vector::<V>(
                                cols.len(),
                                #[inline(always)]
                                |at, count| {
                                    ahead.into_iter().for_each(|row| prefetch(row.wrapping_add(at)));
                                    let (x, y) =
                                        (V::load_from(a.add(at), count), V::load_from(b.add(at), count));
                                    y.store_to(a.add(at), count);
                                    x.store_to(b.add(at), count);
                                },
                            );
                        }
                    }
                }
            },
        );
    }
}

pub unsafe fn gather_rows<V: Simd>(from: Input<'_>, order: Input<'_>, to: View<'_>) {
    const PIECE: usize = 256;
    let mut between = [V::Real::ZERO; PIECE];
    // SAFETY: the caller's promise; the order names rows of `from`.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                for matrix in 0..to.batch() {
                    for cols in chunks(to.cols(), PIECE) {
                        for row in 0..to.rows() {
                            let source = decode_row(*address::<V::Real>(
                                &order.view,
                                [order.matrix_for(matrix), row, 0],
                            ));
                            rows::load::<V>(
                                &from.view,
                                [from.matrix_for(matrix), source, cols.start],
                                cols.len(),
                                between.as_mut_ptr(),
                            );
                            rows::store::<V>(between.as_ptr(), cols.len(), &to, [matrix, row, cols.start]);
                        }
                    }
                }
            },
        );
    }
}

/// Sets some columns of one row.
#[inline(always)]
unsafe fn set<T: Stored>(to: &View<'_>, [matrix, row]: [usize; 2], cols: std::ops::Range<usize>, value: T) {
    let start = address::<T>(to, [matrix, row, 0]);
    // SAFETY: the caller's promise.
    unsafe {
        match to.strides[2] {
            1 => cols.for_each(|col| *start.add(col) = value),
            step => cols.for_each(|col| *start.offset(col as isize * step) = value),
        }
    }
}

pub unsafe fn fill<V: Simd>(with: &Fill<'_>, to: View<'_>) {
    let [batch, rows, cols] = to.shape;
    let each_row = (0..batch).flat_map(|matrix| (0..rows).map(move |row| [matrix, row]));
    // SAFETY: the caller's promise; every range is within a row.
    unsafe {
        match *with {
            Fill::Band { from, band, ones } => fill_band::<V>(from, band, ones, to),
            Fill::RowNumbers { first } => {
                each_row.for_each(|at| set(&to, at, 0..cols, encode_row::<V::Real>(first + at[1])))
            }
            Fill::NanIfFailed(records) => {
                let failed = |matrix| {
                    record(&records.view, records.matrix_for(matrix))[0].load(Ordering::Relaxed) != 0
                };
                for matrix in (0..batch).filter(|&matrix| failed(matrix)) {
                    (0..rows).for_each(|row| set(&to, [matrix, row], 0..cols, V::Real::NAN));
                }
            }
        }
    }
}

unsafe fn fill_band<V: Simd>(from: Option<View<'_>>, band: Band, ones: Option<i64>, to: View<'_>) {
    let [batch, rows, cols] = to.shape;
    let kept = |row: usize| if from.is_some() { band.columns(row, cols) } else { 0..0 };
    for block in chunks(rows, 32) {
        // The columns that all these rows keep go as one copy, which may be a transpose.
        let common = kept(block.end - 1).start..kept(block.start).end;
        let common = if common.is_empty() { 0..0 } else { common };
        // SAFETY: the caller's promise; every range is within a row.
        unsafe {
            if let Some(from) = from.filter(|_| !common.is_empty()) {
                copy::run::<V>(
                    from.block(block.clone(), common.clone()),
                    to.block(block.clone(), common.clone()),
                );
            }
            if common.len() == cols {
                continue;
            }
            for at @ [matrix, row] in
                (0..batch).flat_map(|matrix| block.clone().map(move |row| [matrix, row]))
            {
                let own = kept(row);
                set(&to, at, 0..own.start, V::Real::ZERO);
                set(&to, at, own.end..cols, V::Real::ZERO);
                if let Some(from) = &from {
                    for col in (own.start..common.start).chain(common.end.max(own.start)..own.end) {
                        *address::<V::Real>(&to, [matrix, row, col]) = *address(from, [matrix, row, col]);
                    }
                }
                if let Some(ones) = ones {
                    set(&to, at, Band { lowest: ones, highest: ones }.columns(row, cols), V::Real::ONE);
                }
            }
        }
    }
}

/// Copies the band, whose rows are contiguous, and checks it. It clears only as far past the band as
/// Cholesky's kernels overhang, so that old values there can't decay into slow subnormals.
pub unsafe fn copy_checked<V: Simd>(from: View<'_>, band: Band, to: View<'_>, records: View<'_>) {
    let written = Band { highest: band.highest + TRIANGLE_ROWS as i64, ..band };
    // SAFETY: the caller's promise; every range is within a row.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                let zero = V::splat(V::Real::ZERO);
                for matrix in 0..to.batch() {
                    let mut all = zero;
                    for row in 0..to.rows() {
                        let (cols, mut own) = (band.columns(row, to.cols()), zero);
                        let [from_row, to_row] =
                            [&from, &to].map(|view| address::<V::Real>(view, [matrix, row, cols.start]));
                        for_each_vector::<V>(
                            written.columns(row, to.cols()).len(),
                            #[inline(always)]
                            |at, count| {
                                prefetch(from_row.wrapping_offset(2 * from.strides[1]).wrapping_add(at));
                                let values = match cols.len().saturating_sub(at) {
                                    0 => zero,
                                    left => V::load_from(from_row.add(at), left.min(V::LANES)),
                                };
                                values.store_to(to_row.add(at), count);
                                own = own + values * zero;
                            },
                        );
                        all = all + own;
                    }
                    if !all.sum().is_finite() {
                        note_failure(&records, matrix, NOT_FINITE);
                    }
                }
            },
        );
    }
}

/// The rows are contiguous.
pub unsafe fn check_finite<V: Simd>(matrices: View<'_>, band: Band, records: View<'_>) {
    // SAFETY: the caller's promise; every range is within a row.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                for matrix in 0..matrices.batch() {
                    // Zero times a value is NaN unless the value is finite.
                    let zero = V::splat(V::Real::ZERO);
                    let mut all = zero;
                    for row in 0..matrices.rows() {
                        let cols = band.columns(row, matrices.cols());
                        let (start, mut own) =
                            (address::<V::Real>(&matrices, [matrix, row, cols.start]), zero);
                        for_each_vector::<V>(
                            cols.len(),
                            #[inline(always)]
                            |at, count| own = own + V::load_from(start.add(at), count) * zero,
                        );
                        all = all + own;
                    }
                    if !all.sum().is_finite() {
                        note_failure(&records, matrix, NOT_FINITE);
                    }
                }
            },
        );
    }
}

/// The rows are contiguous.
pub unsafe fn check_rank<V: Simd>(r: View<'_>, tolerance: f64, diagonals: View<'_>, records: View<'_>) {
    let (n, limit) = (r.cols(), V::Real::nearest(tolerance.powi(-2)));
    // SAFETY: the caller's promise; every range is within a row.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                for matrix in 0..r.batch() {
                    let [diagonal, sums] = [0, 1].map(|row| address::<V::Real>(&diagonals, [matrix, row, 0]));
                    sums.write_bytes(0, n);
                    for row in 0..n {
                        let own = address::<V::Real>(&r, [matrix, row, row]);
                        for_each_vector::<V>(
                            n - row,
                            #[inline(always)]
                            |at, count| {
                                let load = |from: *mut V::Real| V::load_from(from.add(at), count);
                                let ratio = load(own) / load(diagonal.add(row));
                                ratio.mul_add(ratio, load(sums.add(row))).store_to(sums.add(row + at), count);
                            },
                        );
                    }
                    // A zero on the diagonal gives a NaN, which is not below the limit.
                    let independent = (0..n).take_while(|&col| *sums.add(col) < limit).count();
                    if independent < n {
                        note_failure(&records, matrix, failure_at(independent));
                    }
                }
            },
        );
    }
}

pub unsafe fn determinant<T: Float>(op: &DeterminantOp<'_>) {
    let DeterminantOp { what, diagonals, records, out } = op;
    for matrix in 0..out.batch() {
        // SAFETY: the caller's promise.
        unsafe {
            let [status, parity] = record(records, matrix).map(|word| word.load(Ordering::Relaxed));
            let diagonal =
                (0..diagonals.cols()).map(|col| (*address::<T>(diagonals, [matrix, 0, col])).widen());
            let value = match what {
                _ if status & 1 == 1 => f64::NAN,
                Determinant::LogAbs => diagonal.map(|value| value.abs().ln()).sum(),
                Determinant::Sign if status != 0 => 0.0,
                Determinant::Sign => {
                    diagonal.fold(1.0 - 2.0 * f64::from(parity), |sign, value| sign * value.signum())
                }
                Determinant::LogOfSquare => 2.0 * diagonal.map(f64::ln).sum::<f64>(),
            };
            *address(out, [matrix, 0, 0]) = T::nearest(value);
        }
    }
}
