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
                let mut columns = [[Complex::ZERO; TRIANGLE_ROWS]; TRIANGLE_ROWS];
                let n = x.rows();
                for matrix in 0..x.batch() {
                    let own = lower.matrix_for(matrix);
                    let factor = |row: usize, col: usize| {
                        let stored = *address::<Complex<V::Real>>(&lower.view, [own, row, col]);
                        if lower.view.is_conjugated { stored.conj() } else { stored }
                    };
                    for (col, column) in columns.iter_mut().enumerate().take(n) {
                        (col + 1..n).for_each(|row| column[row] = Complex::ZERO - factor(row, col));
                    }
                    let divisors: [_; TRIANGLE_ROWS] =
                        std::array::from_fn(|row| (row < n && !unit).then(|| Divisor::new(factor(row, row))));
                    for some in chunks(x.cols(), V::LANES) {
                        let element = |row: usize, lane: usize| {
                            address::<[V::Real; 2]>(&x, [matrix, row, some.start + lane])
                        };
                        for (row, [re, im]) in lanes.iter_mut().enumerate().take(n) {
                            (0..some.len()).for_each(|lane| [re[lane], im[lane]] = *element(row, lane));
                        }
                        for (values, [re, im]) in solved.iter_mut().zip(&lanes).take(n) {
                            *values = Complex { re: V::load(re.as_ptr()), im: V::load(im.as_ptr()) };
                        }
                        // Right-looking, so that no product waits for the one before it.
                        for (col, column) in columns.iter().enumerate().take(n) {
                            if let Some(divisor) = &divisors[col] {
                                solved[col] = solved[col].divided(divisor);
                            }
                            let newest = solved[col];
                            for (rest, &weight) in solved[col + 1..n].iter_mut().zip(&column[col + 1..n]) {
                                *rest = rest.plus_product(newest, weight);
                            }
                        }
                        for (row, values) in solved.iter().enumerate().take(n) {
                            let (re, im) = (values.re.lanes(), values.im.lanes());
                            (0..some.len()).for_each(|lane| *element(row, lane) = [re[lane], im[lane]]);
                        }
                    }
                }
            },
        );
    }
}
