//! Forward substitution. Each lane takes a right-hand side, whose real and imaginary parts are in vectors of their own.

use orthant_core::backend::chunks;
use orthant_core::backend::panels::{SolveOp, System};

use super::numbers::{Complex, Divisor};
use crate::memory::address;
use crate::panels::TRIANGLE_ROWS;
use crate::simd::{Float, MOST_LANES, Simd};

/// # Safety
/// `V` can run, and fits the format. The op is one triangle of up to `TRIANGLE_ROWS`, in place, and X is not conjugated.
pub unsafe fn run<V: Simd>(op: &SolveOp<'_>) {
    // An upper triangle is a lower one with both its axes reversed.
    let (lower, unit, x) = match op.system {
        System::Upper { unit } => {
            (op.factors.map(|upper| upper.reversed(1).reversed(2)), unit, op.x.reversed(1))
        }
        system => (op.factors, system == System::Lower { unit: true }, op.x),
    };
    // SAFETY: the caller's promise. A row of `lanes` is as long as any vector.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                let mut solved = [Complex::<V>::splat(Complex::ZERO); TRIANGLE_ROWS];
                let mut lanes = [[[V::Real::ZERO; MOST_LANES]; 2]; TRIANGLE_ROWS];
                for matrix in 0..x.batch() {
                    let own = lower.matrix_for(matrix);
                    let factor = |row: usize, col: usize| {
                        let stored = *address::<Complex<V::Real>>(&lower.view, [own, row, col]);
                        if lower.view.is_conjugated { stored.conj() } else { stored }
                    };
                    for some in chunks(x.cols(), V::LANES) {
                        let element = |row: usize, lane: usize| {
                            address::<[V::Real; 2]>(&x, [matrix, row, some.start + lane])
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
