//! Solves with a vector of factors.

use std::sync::atomic::Ordering;

use orthant_core::backend::panels::{SolveOp, Stages, System, Triangle};
use orthant_core::backend::{Band, Input, chunks};

use super::{Lanes, Strided};
use crate::memory::address;
use crate::panels::info::words;
use crate::panels::number::{Lane, Number};
use crate::simd::{Float, Simd};

/// The factors, the right-hand sides, and the diagonal of the T factor.
fn sizes(op: &SolveOp<'_>) -> [[usize; 2]; 3] {
    let [m, n] = op.size();
    [[m, n], [m, op.x.cols()], [1, n]]
}

/// The room that [`solve`] needs.
pub fn solve_vectors(op: &SolveOp<'_>) -> usize {
    sizes(op).iter().map(|[rows, cols]| rows * cols).sum::<usize>() * op.x.format.parts()
}

/// # Safety
/// `V` can run and fits the formats, and `room` is aligned and large enough.
pub unsafe fn solve<N: Number>(op: &SolveOp<'_>, room: *mut u8) {
    let Stages { applies_qt, forward, backward, applies_q } = op.system.stages();
    let ([m, n], cols) = (op.size(), op.x.cols());
    let [a, x, inverse_taus] = Lanes::<N>::carve(room.cast(), sizes(op));
    let band = if op.system == System::Cholesky { Band::LOWER } else { Band::ALL };
    for matrices in chunks(op.x.batch(), N::V::LANES) {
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
            N::V::enable(
                #[inline(always)]
                || {
                    if applies_qt {
                        reflect(&a, &inverse_taus, n, true, &x);
                    }
                    for (triangle, is_lower) in [(forward, true), (backward, false)] {
                        if let Some(triangle) = triangle {
                            substitute(&a, n, triangle, is_lower, &x);
                        }
                    }
                    if applies_q {
                        reflect(&a, &inverse_taus, n, false, &x);
                    }
                },
            );
            op.info.inspect(|&info| poison_failures(&x, info, count));
            x.store(op.x, Band::ALL);
        }
    }
}

/// A lane of one of the vectors from `start` on.
fn element<N: Number>(start: *mut N, vector: usize, lane: usize) -> *mut Lane<N> {
    start.cast::<N::V>().wrapping_add(vector).cast::<Lane<N>>().wrapping_add(lane)
}

/// Loads the rows of B that `permutation` names.
unsafe fn load_permuted<N: Number>(x: &Lanes<N>, b: Input<'_>, permutation: Input<'_>, count: usize) {
    for lane in 0..count {
        for row in 0..x.rows {
            // SAFETY: the caller's promise; the permutation names rows of B.
            unsafe {
                let source =
                    *address::<u32>(&permutation.view, [permutation.matrix_for(lane), row, 0]) as usize;
                for col in 0..x.cols {
                    let parts = address::<Lane<N>>(&b.view, [b.matrix_for(lane), source, col]);
                    (0..N::PARTS).for_each(|part| *element(x.at(row, col), part, lane) = *parts.add(part));
                }
            }
        }
    }
    // SAFETY: the caller's promise.
    unsafe { x.conjugate_like(&b.view, Band::ALL) };
}

unsafe fn poison_failures<N: Number>(x: &Lanes<N>, info: Input<'_>, count: usize) {
    for lane in 0..count {
        // SAFETY: the caller's promise that each lane has an info.
        unsafe {
            if words(&info.view, info.matrix_for(lane))[0].load(Ordering::Relaxed) != 0 {
                (0..x.rows * x.cols * N::PARTS).for_each(|at| *element(x.start, at, lane) = Lane::<N>::NAN);
            }
        }
    }
}

#[inline(always)]
pub(super) unsafe fn substitute<N: Number>(
    a: &Lanes<N>,
    n: usize,
    Triangle { transposed, unit }: Triangle,
    is_lower: bool,
    x: &Lanes<N>,
) {
    for step in 0..n {
        let (row, solved) = if is_lower { (step, 0) } else { (n - 1 - step, n - step) };
        let weights: Strided<N> = if transposed { a.column(solved, row) } else { a.row(row, solved) };
        // SAFETY: every index is within its matrix.
        unsafe {
            x.row(row, 0).subtract_products(x.cols, (x.column(solved, 0), 1), (weights, transposed), step);
            if unit {
                continue;
            }
            let divisor = (*a.at(row, row)).conjugate_if(transposed).divisor();
            for col in 0..x.cols {
                *x.at(row, col) = (*x.at(row, col)).divide(divisor);
            }
        }
    }
}

/// Multiplies `x` by the Q of `n` reflectors, or by its transpose.
#[inline(always)]
pub(super) unsafe fn reflect<N: Number>(
    a: &Lanes<N>,
    inverse_taus: &Lanes<N>,
    n: usize,
    transposed: bool,
    x: &Lanes<N>,
) {
    for step in (0..n).map(|index| if transposed { index } else { n - 1 - index }) {
        for col in 0..x.cols {
            // SAFETY: every index is within its matrix.
            unsafe {
                let mut sum = *x.at(step, col);
                for row in step + 1..a.rows {
                    sum = sum.add_product((*a.at(row, step)).conjugate_if(true), *x.at(row, col));
                }
                let divisor = (*inverse_taus.at(0, step)).conjugate_if(!transposed).divisor();
                let weight = (N::from_real(N::V::splat(Lane::<N>::ZERO)) - sum).divide(divisor);
                *x.at(step, col) = *x.at(step, col) + weight;
                for row in step + 1..a.rows {
                    *x.at(row, col) = (*x.at(row, col)).add_product(weight, *a.at(row, step));
                }
            }
        }
    }
}
