//! ndarray 0.17. Three axes are a batch, two are a matrix, and one is a column.
//!
//! ```
//! use ndarray::{Array2, array, s};
//! use orthant_cpu::interop::ndarray_0_17::{to_array2, view, view_mut};
//! use orthant_cpu::{Gemm, matmul};
//!
//! let a = array![[1.0f32, 2.0], [3.0, 4.0]];
//! let mut out = Array2::<f32>::zeros((2, 4));
//! Gemm::new(view(&a)?, view(a.t())?).run(view_mut(out.slice_mut(s![.., ..;2]))?)?;
//! assert_eq!(out, array![[5.0, 0.0, 11.0, 0.0], [11.0, 0.0, 25.0, 0.0]]);
//! assert_eq!(to_array2(&matmul(view(&a)?, view(&array![1.0, 1.0])?)?)?, array![[3.0], [7.0]]);
//! # Ok::<(), orthant_cpu::Error>(())
//! ```

use ndarray::{Array2, Array3, ArrayView, ArrayViewMut, Axis, Dimension};
use orthant_core::runtime::error;
use orthant_core::runtime::interop::{Strided, call, check_one_matrix};

use crate::{DEFAULT, Element, MatMut, MatRef, Result};

fn strided<T>(first: *mut T, shape: &[usize], strides: &[isize]) -> Result<Strided<T>> {
    let (shape, strides) = match (shape, strides) {
        (&[rows], &[down]) => ([1, rows, 1], [0, down, 0]),
        (&[rows, cols], &[down, across]) => ([1, rows, cols], [0, down, across]),
        (&[batch, rows, cols], &[step, down, across]) => ([batch, rows, cols], [step, down, across]),
        _ => return Err(error::invalid(format_args!("the shape {shape:?} doesn't have 1, 2 or 3 axes"))),
    };
    Ok(Strided { first, shape, strides })
}

/// A view of `&array`, or of one of ndarray's views.
///
/// # Errors
/// It doesn't have 1, 2 or 3 axes, or one is 2³¹ long or more.
pub fn view<'a, T: Element, D: Dimension>(array: impl Into<ArrayView<'a, T, D>>) -> Result<MatRef<'a, T>> {
    let array = array.into();
    let elements = call("view", || strided(array.as_ptr().cast_mut(), array.shape(), array.strides()))?;
    // SAFETY: `array` borrowed those elements for `'a`.
    unsafe { elements.view(&DEFAULT) }
}

/// A mutable view of `&mut array`, or of one of ndarray's mutable views.
///
/// # Errors
/// Those of [`view`].
pub fn view_mut<'a, T: Element, D: Dimension>(
    array: impl Into<ArrayViewMut<'a, T, D>>,
) -> Result<MatMut<'a, T>> {
    let mut array = array.into();
    let elements = call("view_mut", || strided(array.as_mut_ptr(), array.shape(), array.strides()))?;
    // SAFETY: `array` had those elements to itself for `'a`, and is given up here.
    unsafe { elements.view_mut(&DEFAULT) }
}

/// A copy of one matrix, from any device.
///
/// # Errors
/// It is a batch, or those of [`MatRef::to_vec`].
pub fn to_array2<'a, T: Element>(matrix: impl Into<MatRef<'a, T>>) -> Result<Array2<T>> {
    let matrix = matrix.into();
    call("to_array2", || {
        check_one_matrix(matrix.shape())?;
        Ok(to_array3(matrix)?.remove_axis(Axis(0)))
    })
}

/// A copy of a batch, from any device.
///
/// # Errors
/// Those of [`MatRef::to_vec`], or an empty shape whose other axes are too long for ndarray.
pub fn to_array3<'a, T: Element>(matrices: impl Into<MatRef<'a, T>>) -> Result<Array3<T>> {
    let matrices = matrices.into();
    let shape = matrices.shape();
    call("to_array3", || {
        Array3::from_shape_vec([shape.batch(), shape.rows(), shape.cols()], matrices.to_vec()?)
            .map_err(|cause| error::invalid(format_args!("ndarray refuses the shape {shape}: {cause}")))
    })
}
