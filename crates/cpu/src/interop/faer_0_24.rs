//! faer 0.24.
//!
//! ```
//! use faer::{Mat, mat};
//! use orthant_cpu::interop::faer_0_24::{to_mat, view, view_mut};
//! use orthant_cpu::{Gemm, matmul};
//!
//! let (a, mut out) = (mat![[1.0f64, 2.0], [3.0, 4.0]], Mat::<f64>::zeros(2, 2));
//! Gemm::new(view(a.as_ref())?, view(a.reverse_rows())?).run(view_mut(out.as_mut())?)?;
//! assert_eq!(out, mat![[5.0, 8.0], [13.0, 20.0]]);
//! assert_eq!(to_mat(&matmul(view(a.as_ref())?, view(a.transpose())?)?)?, mat![[5.0, 11.0], [11.0, 25.0]]);
//! # Ok::<(), orthant_cpu::Error>(())
//! ```

use orthant_core::runtime::error;
use orthant_core::runtime::interop::{Strided, call, check_one_matrix};

use crate::{DEFAULT, Element, MatMut, MatRef, Result};

fn strided<T>(first: *mut T, matrix: faer::MatRef<'_, T>) -> Strided<T> {
    Strided {
        first,
        shape: [1, matrix.nrows(), matrix.ncols()],
        strides: [0, matrix.row_stride(), matrix.col_stride()],
    }
}

/// A view of `matrix`.
///
/// # Errors
/// A dimension of 2³¹ or more.
pub fn view<T: Element>(matrix: faer::MatRef<'_, T>) -> Result<MatRef<'_, T>> {
    // SAFETY: `matrix` borrowed those elements for as long as the view does.
    unsafe { strided(matrix.as_ptr().cast_mut(), matrix).view(&DEFAULT) }
}

/// A mutable view of `matrix`.
///
/// # Errors
/// Those of [`view`], or strides by which it may overlap itself.
pub fn view_mut<T: Element>(matrix: faer::MatMut<'_, T>) -> Result<MatMut<'_, T>> {
    // SAFETY: `matrix` had those elements to itself for as long as the view does, and is given up here.
    unsafe { strided(matrix.as_ptr_mut(), matrix.as_ref()).view_mut(&DEFAULT) }
}

/// A copy of one matrix, from any device.
///
/// # Errors
/// It is a batch, or those of [`MatRef::to_vec`].
pub fn to_mat<'a, T: Element>(matrix: impl Into<MatRef<'a, T>>) -> Result<faer::Mat<T>> {
    let matrix = matrix.into();
    let (shape, mut copy) = (matrix.shape(), faer::Mat::new());
    call("to_mat", || {
        check_one_matrix(shape)?;
        let columns = matrix.t().to_vec()?;
        copy.try_reserve(shape.rows(), shape.cols())
            .map_err(|_| error::out_of_memory(format_args!("{shape} of {} on the host", T::DTYPE)))?;
        copy.resize_with(shape.rows(), shape.cols(), |row, col| columns[col * shape.rows() + row]);
        Ok(copy)
    })
}
