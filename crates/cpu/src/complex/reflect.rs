//! One step of the reduction of a complex matrix to tridiagonal or bidiagonal form.
//!
//! Only the pass over the border is in vectors. It takes rows as they lie, with the parts in turn, and multiplies them by
//! the real parts of its weights and by the imaginary ones apart, so that it needs no shuffle.

use std::slice;

use orthant_core::backend::spectral::{MOST_BORDER_ROWS, ReflectOp, least_squares};
use orthant_core::backend::{Stored, View};

use super::Complex;
use crate::memory::address;
use crate::simd::{Float, Simd};

/// # Safety
/// `V` can run and fits the formats, and the views are as the op says.
#[inline(always)]
pub unsafe fn step<V: Simd>(op: &ReflectOp<'_>, matrix: usize) {
    let (len, start, [in_border, in_stacked]) = (op.row.cols(), op.start(), op.reflector_rows());
    let at = |view: &View<'_>, row, col| address::<Complex<V::Real>>(view, [matrix, row, col]);
    // SAFETY: the caller's promise; every range is within a row, and the rows of the border that are borrowed differ.
    unsafe {
        let stack = |row, values: &[_]| (0..len).for_each(|col| *at(&op.stacked, row, col) = values[col]);
        let own = at(&op.border, in_border, 0);
        (0..len)
            .for_each(|col| *own.add(col) = if col < start { Complex::ZERO } else { *at(&op.row, 0, col) });
        let c = slice::from_raw_parts_mut(own, len);
        if let Some(count) = op.pending {
            at(&op.border, count, 0).write_bytes(0, len);
            let y = slice::from_raw_parts_mut(at(&op.border, count, 0), len);
            update::<V>(op, matrix, count, y, c);
            stack(count + usize::from(op.is_symmetric), y);
        }
        *at(&op.scalars, 1, 1) = c[start];
        c[start..op.first].fill(Complex::ZERO);
        let tail = &mut c[op.first..];
        let squares = tail.iter().fold(V::Real::ZERO, |sum, own| sum + own.square());
        let (mut beside, mut tau, mut inverse) = (Complex::ZERO, Complex::ONE + Complex::ONE, Complex::ZERO);
        if squares >= V::Real::nearest(least_squares(op.row.format.real())) {
            beside.re = if tail[0].re < V::Real::ZERO { squares.sqrt() } else { -squares.sqrt() };
            let gap = tail[0] - beside;
            (tau, inverse) = (gap.over(-beside.re), gap.conj().over(gap.square()));
        }
        for (col, own) in tail.iter_mut().enumerate() {
            *own = if col == 0 { Complex::ONE } else { *own * inverse };
        }
        (*at(&op.scalars, 0, 1), *at(&op.scalars, 2, 1)) = (beside, tau);
        stack(in_stacked, c);
        let (next, sign) =
            (at(&op.border, in_border + 1, 0), if op.is_symmetric { -V::Real::ONE } else { V::Real::ONE });
        for (col, own) in c.iter().enumerate() {
            *next.add(col) = Complex { re: -own.im, im: own.re }.times(sign);
        }
    }
}

/// Writes y, and takes the whole update from the row `c`.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds keep the sums in registers")]
unsafe fn update<V: Simd>(
    op: &ReflectOp<'_>,
    matrix: usize,
    count: usize,
    y: &mut [Complex<V::Real>],
    c: &mut [Complex<V::Real>],
) {
    let (len, start) = (op.row.cols(), op.start());
    let at = |view: &View<'_>, row, col| address::<Complex<V::Real>>(view, [matrix, row, col]);
    let (products, mut weights) = (at(&op.products, 0, 0), [[V::Real::ZERO; 4]; MOST_BORDER_ROWS]);
    // SAFETY: the caller's promise; every range is within a row.
    unsafe {
        for row in 0..count {
            let of_y = *products.add(len + row);
            let of_c = match &op.weights {
                Some(weights) => *at(weights, 0, row),
                None => (*at(&op.border, row ^ 1, op.at)).conj(),
            };
            weights[row] = [of_y.re, of_y.im, of_c.re, of_c.im];
        }
        let tau = if op.is_symmetric { *at(&op.scalars, 2, 0) } else { (*at(&op.scalars, 2, 0)).conj() };
        let (width, apart) = (V::LANES / 2, 2 * op.border.strides[1]);
        for first in (start..len).step_by(width) {
            let (cols, mut sums) = (width.min(len - first), [V::splat(V::Real::ZERO); 4]);
            let top = at(&op.border, 0, first).cast::<V::Real>();
            for row in 0..count {
                let own = V::load_from(top.offset(row as isize * apart), 2 * cols);
                for i in 0..4 {
                    sums[i] = own.mul_add(V::splat(weights[row][i]), sums[i]);
                }
            }
            let lanes = [sums[0].lanes(), sums[1].lanes(), sums[2].lanes(), sums[3].lanes()];
            for col in 0..cols {
                let sum = |by_re: usize| Complex {
                    re: lanes[by_re][2 * col] - lanes[by_re + 1][2 * col + 1],
                    im: lanes[by_re][2 * col + 1] + lanes[by_re + 1][2 * col],
                };
                y[first + col] = (*products.add(first + col) - sum(0)) * tau;
                c[first + col] = c[first + col] - sum(2) - y[first + col];
            }
        }
        if !op.is_symmetric {
            return;
        }
        let v = slice::from_raw_parts(at(&op.border, count + 1, 0), len);
        let along_v = (start..len).fold(Complex::ZERO, |sum, col| sum + y[col] * v[col].conj());
        let share = (along_v * tau.conj()).re * V::Real::nearest(0.5);
        let of_c = Complex::real(share + share) - y[start].conj();
        for col in start..len {
            (y[col], c[col]) = (y[col] - v[col].times(share), c[col] + v[col] * of_c);
        }
    }
}
