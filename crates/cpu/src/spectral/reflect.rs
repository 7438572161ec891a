//! One step of a reduction to tridiagonal or bidiagonal form.
//!
//! One pass over the border gives both y and the row to reduce, two vectors of each at a time. They are built where
//! the border will keep them.

use orthant_core::backend::spectral::{MOST_BORDER_ROWS, ReflectOp, least_squares};
use orthant_core::backend::{Stored, View};

use crate::complex;
use crate::memory::address;
use crate::rows::{self, for_each_vector};
use crate::simd::{Float, Simd};

/// # Safety
/// `V` can run and fits the formats, and the views are as the op says.
pub unsafe fn run<V: Simd>(op: &ReflectOp<'_>) {
    for matrix in 0..op.row.batch() {
        // SAFETY: the caller's promise.
        unsafe {
            V::enable(
                #[inline(always)]
                || {
                    if op.row.format.is_complex() {
                        complex::reflect::step::<V>(op, matrix)
                    } else {
                        step::<V>(op, matrix)
                    }
                },
            );
        }
    }
}

#[inline(always)]
unsafe fn step<V: Simd>(op: &ReflectOp<'_>, matrix: usize) {
    let (len, start, [in_border, in_stacked]) = (op.row.cols(), op.start(), op.reflector_rows());
    let at = |view: &View<'_>, row, col| address::<V::Real>(view, [matrix, row, col]);
    let (c, real) = (at(&op.border, in_border, 0), V::Real::nearest);
    // SAFETY: the caller's promise; every range is within a row.
    unsafe {
        rows::load::<V>(&op.row, [matrix, 0, start], len - start, c.add(start));
        if let Some(count) = op.pending {
            let y = at(&op.border, count, 0);
            update::<V>(op, matrix, count, [y, c]);
            y.write_bytes(0, start);
            rows::store::<V>(y, len, &op.stacked, [matrix, count + usize::from(op.is_symmetric), 0]);
        }
        *at(&op.scalars, 1, 1) = *c.add(start);
        c.write_bytes(0, op.first);
        let (tail, mut squares) = (c.add(op.first), V::splat(V::Real::ZERO));
        for_each_vector::<V>(
            len - op.first,
            #[inline(always)]
            |col, lanes| {
                squares =
                    V::load_from(tail.add(col), lanes).mul_add(V::load_from(tail.add(col), lanes), squares)
            },
        );
        let (mut beside, mut tau, mut inverse) = (V::Real::ZERO, real(2.0), V::Real::ZERO);
        if squares.sum() >= real(least_squares(op.row.format.real())) {
            beside = if *tail < V::Real::ZERO { squares.sum().sqrt() } else { -squares.sum().sqrt() };
            (tau, inverse) = ((beside - *tail) / beside, V::Real::ONE / (*tail - beside));
        }
        for_each_vector::<V>(
            len - op.first,
            #[inline(always)]
            |col, lanes| {
                (V::load_from(tail.add(col), lanes) * V::splat(inverse)).store_to(tail.add(col), lanes)
            },
        );
        if op.first < len {
            *tail = V::Real::ONE;
        }
        (*at(&op.scalars, 0, 1), *at(&op.scalars, 2, 1)) = (beside, tau);
        rows::store::<V>(c, len, &op.stacked, [matrix, in_stacked, 0]);
    }
}

/// Writes y, and takes the whole update from the row `c`.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds keep the sums in registers")]
unsafe fn update<V: Simd>(op: &ReflectOp<'_>, matrix: usize, count: usize, [y, c]: [*mut V::Real; 2]) {
    let (len, start) = (op.row.cols(), op.start());
    let at = |view: &View<'_>, row, col| address::<V::Real>(view, [matrix, row, col]);
    let (products, border, mut weights) =
        (at(&op.products, 0, 0), at(&op.border, 0, 0), [V::Real::ZERO; MOST_BORDER_ROWS]);
    // SAFETY: the caller's promise; every range is within a row.
    unsafe {
        for row in 0..count {
            weights[row] = *op
                .weights
                .as_ref()
                .map_or_else(|| at(&op.border, row ^ 1, op.at), |weights| at(weights, 0, row));
        }
        let (zero, tau, v) =
            (V::splat(V::Real::ZERO), *at(&op.scalars, 2, 0), y.offset(op.border.strides[1]));
        let mut along_v = zero;
        for first in (start..len).step_by(2 * V::LANES) {
            let cols = [first, len.min(first + V::LANES)];
            let (lanes, mut sums) = (cols.map(|col| V::LANES.min(len - col)), [[zero; 2]; 2]);
            for row in 0..count {
                let (of_y, of_c) = (V::splat(*products.add(len + row)), V::splat(weights[row]));
                for half in 0..2 {
                    let own = V::load_from(
                        border.offset(row as isize * op.border.strides[1]).add(cols[half]),
                        lanes[half],
                    );
                    sums[half] = [own.mul_add(of_y, sums[half][0]), own.mul_add(of_c, sums[half][1])];
                }
            }
            for half in 0..2 {
                let (col, lanes) = (cols[half], lanes[half]);
                let own = (V::load_from(products.add(col), lanes) - sums[half][0]) * V::splat(tau);
                own.store_to(y.add(col), lanes);
                (V::load_from(c.add(col), lanes) - sums[half][1] - own).store_to(c.add(col), lanes);
                if op.is_symmetric {
                    along_v = own.mul_add(V::load_from(v.add(col), lanes), along_v);
                }
            }
        }
        if !op.is_symmetric {
            return;
        }
        let share = along_v.sum() * tau * V::Real::nearest(0.5);
        let (of_y, of_c) = (V::splat(-share), V::splat(share + share - *y.add(start)));
        for_each_vector::<V>(
            len - start,
            #[inline(always)]
            |col, lanes| {
                let v = V::load_from(v.add(start + col), lanes);
                v.mul_add(of_y, V::load_from(y.add(start + col), lanes)).store_to(y.add(start + col), lanes);
                v.mul_add(of_c, V::load_from(c.add(start + col), lanes)).store_to(c.add(start + col), lanes);
            },
        );
    }
}
