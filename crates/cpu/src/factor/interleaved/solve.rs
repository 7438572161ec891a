//! Solves with a vector of factors.

use orthant_core::backend::panels::{Fill, SolveOp, Stages, System, Triangle, decode_row};
use orthant_core::backend::{Band, Input, chunks};

use super::{Lanes, Line};
use crate::Result;
use crate::factor::elementwise;
use crate::memory::{Scratch, address};
use crate::simd::{Float, Simd};

/// # Safety
/// `V` can run and fits the formats.
pub unsafe fn solve<V: Simd>(op: &SolveOp<'_>) -> Result<()> {
    let Stages { permutes, applies_qt, forward, backward, applies_q } = op.system.stages();
    let ([m, n], cols) = (op.size(), op.x.cols());
    let sizes = [[m, n + usize::from(permutes)], [m, cols], [1, n]];
    let scratch = Scratch::take(Lanes::<V>::bytes(&sizes))?;
    if orthant_core::runtime::is_rehearsing() {
        return Ok(());
    }
    let [a, x, inverse_taus] = Lanes::<V>::carve(scratch.at(0), sizes);
    let band = if op.system == System::Cholesky { Band::LOWER } else { Band::ALL };
    for matrices in chunks(op.x.batch(), V::LANES) {
        let (count, op) = (matrices.len(), op.batches(matrices));
        let b = op.b.unwrap_or(op.x.into());
        // SAFETY: the caller's promise; the scratch was sized for these matrices.
        unsafe {
            a.load(op.factors.map(|factors| factors.columns(0..a.cols)), count, band);
            op.couplings.inspect(|couplings| {
                inverse_taus.load(couplings.map(|couplings| couplings.diagonal()), count, Band::ALL)
            });
            x.start.write_bytes(0, m * cols);
            if permutes {
                load_in_order(&x, b, &a, count)
            } else {
                x.load(b, count, Band::ALL)
            }
            V::enable(
                #[inline(always)]
                || {
                    if applies_qt {
                        reflect(&a, &inverse_taus, 0..n, &x);
                    }
                    for (triangle, is_lower) in [(forward, true), (backward, false)] {
                        if let Some(triangle) = triangle {
                            substitute(&a, n, triangle, is_lower, &x);
                        }
                    }
                    if applies_q {
                        reflect(&a, &inverse_taus, (0..n).rev(), &x);
                    }
                },
            );
            x.store(op.x, Band::ALL);
            op.records.inspect(|&records| elementwise::fill::<V>(&Fill::NanIfFailed(records), op.x));
        }
    }
    Ok(())
}

/// Loads the rows of B that the last column of `a` names.
unsafe fn load_in_order<V: Simd>(x: &Lanes<V>, b: Input<'_>, a: &Lanes<V>, count: usize) {
    for lane in 0..count {
        let element = |vector: *mut V| vector.cast::<V::Real>().wrapping_add(lane);
        for row in 0..x.rows {
            // SAFETY: the caller's promise; the order names rows of B.
            unsafe {
                let source = decode_row(*element(a.at(row, a.cols - 1)));
                (0..x.cols).for_each(|col| {
                    *element(x.at(row, col)) = *address(&b.view, [b.matrix_for(lane), source, col])
                });
            }
        }
    }
}

#[inline(always)]
unsafe fn substitute<V: Simd>(
    a: &Lanes<V>,
    n: usize,
    Triangle { transposed, unit }: Triangle,
    is_lower: bool,
    x: &Lanes<V>,
) {
    for step in 0..n {
        let (row, solved) = if is_lower { (step, 0) } else { (n - 1 - step, n - step) };
        let weights: Line<V> = if transposed { a.column(solved, row) } else { a.row(row, solved) };
        // SAFETY: every index is within its matrix.
        unsafe {
            x.row(row, 0).subtract_products(x.cols, (x.column(solved, 0), 1), weights, step);
            for col in (0..x.cols).filter(|_| !unit) {
                *x.at(row, col) = *x.at(row, col) / *a.at(row, row);
            }
        }
    }
}

#[inline(always)]
unsafe fn reflect<V: Simd>(
    a: &Lanes<V>,
    inverse_taus: &Lanes<V>,
    order: impl Iterator<Item = usize>,
    x: &Lanes<V>,
) {
    for step in order {
        for col in 0..x.cols {
            // SAFETY: every index is within its matrix.
            unsafe {
                let mut sum = *x.at(step, col);
                for row in step + 1..a.rows {
                    sum = (*a.at(row, step)).mul_add(*x.at(row, col), sum);
                }
                let weight = (V::splat(V::Real::ZERO) - sum) / *inverse_taus.at(0, step);
                *x.at(step, col) = *x.at(step, col) + weight;
                for row in step + 1..a.rows {
                    *x.at(row, col) = weight.mul_add(*a.at(row, step), *x.at(row, col));
                }
            }
        }
    }
}
