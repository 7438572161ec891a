//! nalgebra 0.35: matrices, vectors and views, of fixed or dynamic size.
//!
//! ```
//! use nalgebra::{DMatrix, Matrix2, Vector2};
//! use orthant_cpu::Lu;
//! use orthant_cpu::interop::nalgebra_0_35::{to_dmatrix, view, view_mut};
//!
//! let (a, b, mut x) = (Matrix2::new(2.0, 0.0, 1.0, 4.0), Vector2::new(2.0, 9.0), Vector2::zeros());
//! let lu = Lu::new(view(&a)?)?;
//! lu.solve_into(view(&b)?, view_mut(&mut x)?)?;
//! assert_eq!(x, Vector2::new(1.0f64, 2.0));
//! assert_eq!(to_dmatrix(&lu.l()?)?, DMatrix::from_row_slice(2, 2, &[1.0, 0.0, 0.5, 1.0]));
//! # Ok::<(), orthant_cpu::Error>(())
//! ```

use nalgebra::{DMatrix, Dim, Matrix, RawStorage, RawStorageMut};
use orthant_core::runtime::interop::{Strided, call, check_one_matrix};

use crate::{DEFAULT, Element, MatMut, MatRef, Result};

fn strided<T, R: Dim, C: Dim, S: RawStorage<T, R, C>>(
    first: *mut T,
    matrix: &Matrix<T, R, C, S>,
) -> Strided<T> {
    let ((rows, cols), (down, across)) = (matrix.shape(), matrix.strides());
    Strided { first, shape: [1, rows, cols], strides: [0, down.cast_signed(), across.cast_signed()] }
}

/// A view of `matrix`.
///
/// # Errors
/// A dimension of 2³¹ or more.
pub fn view<T: Element, R: Dim, C: Dim, S: RawStorage<T, R, C>>(
    matrix: &Matrix<T, R, C, S>,
) -> Result<MatRef<'_, T>> {
    // SAFETY: `RawStorage` promises that those are its elements, and they are borrowed as long as the view.
    unsafe { strided(matrix.as_ptr().cast_mut(), matrix).view(&DEFAULT) }
}

/// A mutable view of `matrix`.
///
/// # Errors
/// Those of [`view`], or strides by which it may overlap itself.
pub fn view_mut<T: Element, R: Dim, C: Dim, S: RawStorageMut<T, R, C>>(
    matrix: &mut Matrix<T, R, C, S>,
) -> Result<MatMut<'_, T>> {
    // SAFETY: as in `view`, and the borrow is exclusive.
    unsafe { strided(matrix.as_mut_ptr(), matrix).view_mut(&DEFAULT) }
}

/// A copy of one matrix, from any device.
///
/// # Errors
/// It is a batch, or those of [`MatRef::to_vec`].
pub fn to_dmatrix<'a, T: Element>(matrix: impl Into<MatRef<'a, T>>) -> Result<DMatrix<T>> {
    let matrix = matrix.into();
    call("to_dmatrix", || {
        check_one_matrix(matrix.shape())?;
        Ok(DMatrix::from_vec(matrix.shape().rows(), matrix.shape().cols(), matrix.t().to_vec()?))
    })
}
