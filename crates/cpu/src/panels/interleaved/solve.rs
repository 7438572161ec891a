//! Solves with a vector of factors.

use std::sync::atomic::Ordering;

use orthant_core::backend::panels::{SolveOp, Stages, System, Triangle};
use orthant_core::backend::{Band, Input, chunks};

use super::{Lanes, Strided};
use crate::memory::address;
use crate::panels::info::words;
use crate::simd::{Float, Simd};

/// The factors, the right-hand sides, and the diagonal of the T factor.
fn sizes(op: &SolveOp<'_>) -> [[usize; 2]; 3] {
    let [m, n] = op.size();
    [[m, n], [m, op.x.cols()], [1, n]]
}

/// The room that [`solve`] needs.
pub fn solve_vectors(op: &SolveOp<'_>) -> usize {
    sizes(op).iter().map(|[rows, cols]| rows * cols).sum()
}

/// # Safety
/// `V` can run and fits the formats, and `room` is aligned and large enough.
pub unsafe fn solve<V: Simd>(op: &SolveOp<'_>, room: *mut u8) {
    let Stages { applies_qt, forward, backward, applies_q } = op.system.stages();
    let ([m, n], cols) = (op.size(), op.x.cols());
    let [a, x, inverse_taus] = Lanes::<V>::carve(room.cast(), sizes(op));
    let band = if op.system == System::Cholesky { Band::LOWER } else { Band::ALL };
    for matrices in chunks(op.x.batch(), V::LANES) {
        let (count, op) = (matrices.len(), op.batches(matrices));
        let b = op.b.unwrap_or(op.x.into());
        // SAFETY: the caller's promise; the scratch was sized for these matrices.
        unsafe {
            a.load(op.factors.map(|factors| factors.columns(0..a.cols)), count, band);
            op.t_factors.inspect(|t_factor| {
                inverse_taus.load(t_factor.map(|t_factor| t_factor.diagonal()), count, Band::ALL)
            });
            x.start.write_bytes(0, m * cols);
            match op.permutation {
                Some(permutation) => load_permuted(&x, b, permutation, count),
                None => x.load(b, count, Band::ALL),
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
            op.info.inspect(|&info| poison_failures(&x, info, count));
            x.store(op.x, Band::ALL);
        }
    }
}

fn element<V: Simd>(vector: *mut V, lane: usize) -> *mut V::Real {
    vector.cast::<V::Real>().wrapping_add(lane)
}

/// Loads the rows of B that `permutation` names.
unsafe fn load_permuted<V: Simd>(x: &Lanes<V>, b: Input<'_>, permutation: Input<'_>, count: usize) {
    for lane in 0..count {
        for row in 0..x.rows {
            // SAFETY: the caller's promise; the permutation names rows of B.
            unsafe {
                let source =
                    *address::<u32>(&permutation.view, [permutation.matrix_for(lane), row, 0]) as usize;
                for col in 0..x.cols {
                    *element(x.at(row, col), lane) = *address(&b.view, [b.matrix_for(lane), source, col]);
                }
            }
        }
    }
}

unsafe fn poison_failures<V: Simd>(x: &Lanes<V>, info: Input<'_>, count: usize) {
    for lane in 0..count {
        // SAFETY: the caller's promise that each lane has an info.
        unsafe {
            if words(&info.view, info.matrix_for(lane))[0].load(Ordering::Relaxed) != 0 {
                (0..x.rows * x.cols).for_each(|at| *element(x.start.add(at), lane) = V::Real::NAN);
            }
        }
    }
}

#[inline(always)]
pub(super) unsafe fn substitute<V: Simd>(
    a: &Lanes<V>,
    n: usize,
    Triangle { transposed, unit }: Triangle,
    is_lower: bool,
    x: &Lanes<V>,
) {
    for step in 0..n {
        let (row, solved) = if is_lower { (step, 0) } else { (n - 1 - step, n - step) };
        let weights: Strided<V> = if transposed { a.column(solved, row) } else { a.row(row, solved) };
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
pub(super) unsafe fn reflect<V: Simd>(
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
