//! Factoring and solving in one call. With A at hand, these can mend what a kept factorization must refuse.

use super::mixed;
use crate::error::{call, require};
use crate::{Along, Error, Field, Gemm, Lu, MatRef, Matrix, Qr, Result};

fn factor_square<T: Field>(a: MatRef<'_, T>) -> Result<Lu<T>> {
    require!(
        a.raw.rows() == a.raw.cols(),
        "A is {}, but must be square; for least squares, use lstsq or Qr",
        a.shape()
    );
    Lu::new(a)
}

/// What `solve` makes of B, after one step of iterative refinement.
pub(super) fn refined<T: Field>(
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
    solve: impl Fn(MatRef<'_, T>) -> Result<Matrix<T>>,
) -> Result<Matrix<T>> {
    let mut x = solve(b)?;
    let mut residual = Matrix::zeros(a.device, [x.shape().batch(), b.raw.rows(), b.raw.cols()])?;
    Gemm::new(a, &x).alpha(-1.0).residual(b).run(&mut residual)?;
    let correction = solve(residual.view())?;
    // A residual can overflow where the solution doesn't.
    x.update(|x| x + correction.expr().largest_part().lt(f64::INFINITY).select(&correction, 0.0)).map(|()| x)
}

/// A second try, after LU's `refusal`. QR has no growth, and scaling the rows takes away their units.
fn by_scaled_qr<T: Field>(a: MatRef<'_, T>, b: MatRef<'_, T>, refusal: Error) -> Result<Matrix<T>> {
    let Error::Numerical { index: refused, .. } = refusal else { return Err(refusal) };
    let largest = a.expr().largest_part().max(Along::Rows);
    let sizes: Matrix<T::Real> = largest.clone().select(largest, 1.0).to_matrix()?;
    let scaled = |rows: MatRef<'_, T>| (rows.expr() / &sizes).to_matrix::<T>();
    let outcome = Qr::new(&scaled(a)?).and_then(|qr| refined(a, b, |b| qr.solve(&scaled(b)?)));
    outcome.map_err(|error| match error {
        Error::Numerical { index, .. } if index == refused => refusal,
        other => other,
    })
}

/// The X of `A·X = B`. To solve with one A again, keep its [`Lu`].
///
/// It takes one step of iterative refinement. If growth or the units of the equations make LU refuse A, it scales the
/// rows and uses [`Qr`], so it fails only if A is singular to working precision.
///
/// A large A in `f64` or `c64` is first factored in single precision, which is quicker. That solution is kept only if
/// refinement takes its backward error down to double precision's rounding.
///
/// ```
/// # use orthant::Matrix;
/// # let device = orthant::device("auto")?;
/// let a = Matrix::from_slice(&device, [2, 2], &[1.0f32, 4.0, 2.0, 0.0])?;
/// let b = Matrix::from_slice(&device, [2, 1], &[9.0f32, 2.0])?;
/// assert_eq!(orthant::solve(&a, &b)?.to_vec()?, [1.0, 2.0]);
/// # Ok::<(), orthant::Error>(())
/// ```
///
/// # Errors
/// Those of [`Lu::new`] and [`Lu::solve`].
pub fn solve<'a, T: Field>(a: impl Into<MatRef<'a, T>>, b: impl Into<MatRef<'a, T>>) -> Result<Matrix<T>> {
    let (a, b) = (a.into(), b.into());
    call("solve", || {
        if let Some(x) = mixed::solve(a, b)? {
            return Ok(x);
        }
        let by_lu = factor_square(a).and_then(|lu| refined(a, b, |b| lu.solve(b)));
        by_lu.or_else(|refusal| by_scaled_qr(a, b, refusal))
    })
}

/// `A⁻¹`, by [`Lu`], or by [`Qr`] where [`solve`] would. A solve is faster and more accurate than multiplying by it.
///
/// # Errors
/// Those of [`Lu::new`] and [`Lu::inverse`].
pub fn inverse<'a, T: Field>(a: impl Into<MatRef<'a, T>>) -> Result<Matrix<T>> {
    let a = a.into();
    call("inverse", || match factor_square(a).and_then(|lu| lu.inverse()) {
        Err(refusal @ Error::Numerical { .. }) => {
            by_scaled_qr(a, Matrix::identity(a.device, a.raw.rows())?.view(), refusal)
        }
        outcome => outcome,
    })
}
