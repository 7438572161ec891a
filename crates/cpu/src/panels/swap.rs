//! LU's row swaps. Both functions need that the views are checked, and that each pivot names a row.

use orthant_core::backend::View;
use orthant_core::backend::panels::SwapOp;

use crate::memory::address;
use crate::rows::for_each_vector;
use crate::simd::{Simd, prefetch};

/// `V` can run and fits the format.
pub unsafe fn swap_rows<V: Simd>(op: &SwapOp<'_>) {
    let SwapOp { matrices, skipped, pivots, first } = op;
    // SAFETY: the caller's promise; a pivot names a row of the matrix.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                for matrix in 0..matrices.batch() {
                    let other = |step: usize| {
                        *address::<u32>(pivots, [matrix, 0, step.min(pivots.cols() - 1)]) as usize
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

pub unsafe fn permutation(pivots: View<'_>, permutation: View<'_>) {
    for matrix in 0..pivots.batch() {
        let entry = |row: usize| address::<u32>(&permutation, [matrix, row, 0]);
        // SAFETY: the caller's promise.
        unsafe {
            (0..permutation.rows()).for_each(|row| *entry(row) = row as u32);
            for step in 0..pivots.cols() {
                std::ptr::swap(entry(step), entry(*address::<u32>(&pivots, [matrix, 0, step]) as usize));
            }
        }
    }
}
