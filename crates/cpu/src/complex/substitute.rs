//! Forward substitution. Each lane takes a right-hand side, whose real and imaginary parts are in vectors of their own.

use std::ops::Range;

use orthant_core::backend::chunks;
use orthant_core::backend::complex::{MOST_COLUMNS, SubstituteOp};

use super::numbers::{Complex, Divisor};
use crate::memory::address;
use crate::simd::{Float, MOST_LANES, Simd};

/// Solves for the columns `cols` of some `matrices`.
///
/// # Safety
/// `V` can run, and fits the format. The op is checked, and the ranges are within it.
pub unsafe fn run<V: Simd>(op: &SubstituteOp<'_>, matrices: Range<usize>, cols: Range<usize>) {
    let SubstituteOp { lower, unit, x } = *op;
    // SAFETY: the caller's promise. A row of `lanes` is as long as any vector.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                let mut solved = [Complex::<V>::splat(Complex::ZERO); MOST_COLUMNS];
                let mut lanes = [[[V::Real::ZERO; MOST_LANES]; 2]; MOST_COLUMNS];
                for matrix in matrices {
                    let own = lower.matrix_for(matrix);
                    let factor = |row: usize, col: usize| {
                        let stored = *address::<Complex<V::Real>>(&lower.view, [own, row, col]);
                        if lower.view.is_conjugated { stored.conj() } else { stored }
                    };
                    for some in chunks(cols.len(), V::LANES) {
                        let element = |row: usize, lane: usize| {
                            address::<[V::Real; 2]>(&x, [matrix, row, cols.start + some.start + lane])
                        };
                        for (row, [re, im]) in lanes.iter_mut().enumerate().take(x.rows()) {
                            (0..some.len()).for_each(|lane| [re[lane], im[lane]] = *element(row, lane));
                        }
                        for (row, [re, im]) in lanes.iter().enumerate().take(x.rows()) {
                            let mut rest = Complex { re: V::load(re.as_ptr()), im: V::load(im.as_ptr()) };
                            for (col, &earlier) in solved.iter().enumerate().take(row) {
                                rest = rest.minus_product(earlier, factor(row, col));
                            }
                            solved[row] =
                                if unit { rest } else { rest.divided(&Divisor::new(factor(row, row))) };
                        }
                        for (row, values) in solved.iter().enumerate().take(x.rows()) {
                            let (re, im) = (values.re.lanes(), values.im.lanes());
                            (0..some.len()).for_each(|lane| *element(row, lane) = [re[lane], im[lane]]);
                        }
                    }
                }
            },
        );
    }
}
