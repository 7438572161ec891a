//! Panels of up to 32 columns, left-looking: each column is read with those before it, and written once.
//!
//! While a panel is factored, its upper triangle is kept aside and zeros stand in its place. So every
//! operation can take whole columns.

use std::sync::atomic::Ordering;

use orthant_core::backend::Stored;
use orthant_core::backend::panels::{Method, PanelOp, failure_at};

use super::columns::Columns;
use super::info::{add_failure, words};
use crate::memory::address;
use crate::simd::{Float, Simd};
use crate::{Result, copy};

const WIDEST: usize = 32;

/// The entries on and above the diagonal, column by column.
type Upper<T> = [[T; WIDEST]; WIDEST];

/// # Safety
/// `V` can run and is the vector for the panel, which is at most [`WIDEST`] wide.
pub unsafe fn run<V: Simd>(op: &PanelOp<'_>) -> Result<()> {
    let PanelOp { method, panel, first, extra, info } = *op;
    let columns = Columns::<V>::new(&panel)?;
    let mut upper = [[V::Real::ZERO; WIDEST]; WIDEST];
    for matrix in 0..panel.batch() {
        let fail = |col: usize, is_finite: bool| {
            // SAFETY: the caller's promise.
            info.inspect(|info| unsafe {
                add_failure(info, matrix, failure_at(first + col) + u32::from(!is_finite))
            });
        };
        // SAFETY: the caller's promise; `extra` has a column for each of the panel's.
        unsafe {
            columns.load(panel.batches(matrix..matrix + 1));
            V::enable(
                #[inline(always)]
                || match (method, extra) {
                    (Method::Lu, Some(pivots)) => {
                        let swaps = lu(&columns, &mut upper, &fail, |col, row| {
                            *address(&pivots, [matrix, 0, col]) = (first + row) as u32
                        });
                        info.inspect(|info| {
                            _ = words(info, matrix)[1].fetch_xor(swaps % 2, Ordering::Relaxed)
                        });
                    }
                    (Method::Qr, Some(t_factor)) => {
                        qr(&columns, &mut upper, |row, col| address(&t_factor, [matrix, row, col]))
                    }
                    (Method::Cholesky, _) => cholesky(&columns, &mut upper, &fail),
                    (Method::Lu | Method::Qr, None) => unreachable!("their panels have an extra"),
                },
            );
            for (col, entries) in upper.iter().enumerate().take(columns.cols) {
                columns.at(0, col).copy_from_nonoverlapping(entries.as_ptr(), col + 1);
            }
            copy::run::<V>(columns.view(), panel.batches(matrix..matrix + 1));
        }
    }
    Ok(())
}

/// Moves rows `0..=col` of a column aside.
#[inline(always)]
unsafe fn set_aside<V: Simd>(a: &Columns<V>, col: usize, into: &mut [V::Real; WIDEST]) {
    // SAFETY: the caller's promise that the column is in the panel, which has as many rows.
    unsafe {
        a.at(0, col).copy_to_nonoverlapping(into.as_mut_ptr(), col + 1);
        a.at(0, col).write_bytes(0, col + 1);
    }
}

/// Gives the number of swaps.
#[inline(always)]
unsafe fn lu<V: Simd>(
    a: &Columns<V>,
    upper: &mut Upper<V::Real>,
    fail: &dyn Fn(usize, bool),
    mut pivoted: impl FnMut(usize, usize),
) -> u32 {
    let mut swaps = 0;
    for (col, u) in upper.iter_mut().enumerate().take(a.cols) {
        // SAFETY: every index is within the panel.
        unsafe {
            for row in 0..col {
                u[row] =
                    (0..row).fold(*a.at(row, col), |rest, earlier| rest - *a.at(row, earlier) * u[earlier]);
            }
            a.subtract(col, &u[..col]);
            a.at(0, col).write_bytes(0, col);
            let row = a.largest(col).unwrap_or(col);
            pivoted(col, row);
            if row != col {
                (0..a.cols).for_each(|each| std::ptr::swap(a.at(col, each), a.at(row, each)));
                swaps += 1;
            }
            u[col] = a.at(col, col).replace(V::Real::ZERO);
            if u[col] == V::Real::ZERO { fail(col, true) } else { a.divide(col, u[col]) }
        }
    }
    swaps
}

#[inline(always)]
unsafe fn cholesky<V: Simd>(a: &Columns<V>, upper: &mut Upper<V::Real>, fail: &dyn Fn(usize, bool)) {
    for (col, entries) in upper.iter_mut().enumerate().take(a.cols) {
        // SAFETY: every index is within the panel.
        unsafe {
            (0..col).for_each(|earlier| entries[earlier] = *a.at(col, earlier));
            a.subtract(col, &entries[..col]);
            let pivot = *a.at(col, col);
            entries[col] = if pivot > V::Real::ZERO { pivot.sqrt() } else { V::Real::NAN };
            if !entries[col].is_finite() {
                fail(col, pivot.is_finite());
            }
            a.divide(col, entries[col]);
        }
    }
}

#[inline(always)]
unsafe fn qr<V: Simd>(
    a: &Columns<V>,
    upper: &mut Upper<V::Real>,
    t_entry: impl Fn(usize, usize) -> *mut V::Real,
) {
    let (mut products, mut weights) = ([[V::Real::ZERO; 2]; WIDEST], [V::Real::ZERO; WIDEST]);
    // SAFETY: every index is within the panel, or its square of the T factor.
    unsafe {
        for col in 0..=a.cols {
            // One pass gives the last reflector's row of the T factor, and what the reflectors take from this column.
            if let Some(last) = col.checked_sub(1) {
                a.dots([last, col.min(a.cols - 1)], &mut products[..col]);
                (0..last).for_each(|earlier| *t_entry(last, earlier) = products[earlier][0]);
            }
            let Some(r) = upper.get_mut(col).filter(|_| col < a.cols) else { break };
            for row in 0..col {
                let t_factor = t_entry(row, 0);
                weights[row] = (0..row)
                    .fold(products[row][1], |rest, i| rest - *t_factor.add(i) * weights[i])
                    / *t_factor.add(row);
            }
            a.subtract(col, &weights[..col]);
            set_aside(a, col, r);
            (r[col], *t_entry(col, col)) = reflect(a, col, r[col]);
            *a.at(col, col) = V::Real::ONE;
        }
    }
}

/// Turns a column, whose diagonal element was `head`, into the tail of its reflector. Gives the new
/// diagonal element, and 1/τ.
#[inline(always)]
unsafe fn reflect<V: Simd>(a: &Columns<V>, col: usize, head: V::Real) -> (V::Real, V::Real) {
    let (zero, one) = (V::Real::ZERO, V::Real::ONE);
    // SAFETY: the caller's promise that the column is in the panel.
    unsafe {
        let (mut unit, mut squares) = (one, head * head + a.squares(col));
        let is_safe = squares > V::Real::TINY.sqrt() && squares.is_finite();
        if !is_safe {
            let below = a.largest(col).map_or(zero, |row| (*a.at(row, col)).abs());
            unit = [head.abs(), below]
                .into_iter()
                .fold(V::Real::TINY, |most, size| if size > most { size } else { most });
            a.divide(col, unit);
            squares = (head / unit) * (head / unit) + a.squares(col);
        }
        if squares == zero {
            return (zero, Stored::nearest(0.5));
        }
        let (head, norm) = (head / unit, squares.sqrt());
        let diagonal = if head < zero { norm } else { -norm };
        a.divide(col, head - diagonal);
        (diagonal * unit, diagonal / (diagonal - head))
    }
}
