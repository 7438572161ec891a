//! Factoring and solving in one call.

use crate::error::{call, require};
use crate::{Field, Lu, MatRef, Matrix, Result};

fn factor_square<T: Field>(a: MatRef<'_, T>) -> Result<Lu<T>> {
    require!(
        a.raw.rows() == a.raw.cols(),
        "A is {}, but must be square; for least squares, use Qr",
        a.shape()
    );
    Lu::new(a)
}

/// The X of `A·X = B`, by [`Lu`]. To solve with one A again, keep its `Lu`.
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
    call("solve", || factor_square(a.into())?.solve(b))
}

/// `A⁻¹`, by [`Lu`]. A [`solve`] is faster and more accurate than multiplying by it.
///
/// # Errors
/// Those of [`Lu::new`] and [`Lu::inverse`].
pub fn inverse<'a, T: Field>(a: impl Into<MatRef<'a, T>>) -> Result<Matrix<T>> {
    call("inverse", || factor_square(a.into())?.inverse())
}
