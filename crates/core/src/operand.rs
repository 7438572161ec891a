use crate::ops::View;
use crate::{Device, Element, MatMut, MatRef, Matrix};

/// A factor of a [`Gemm`](crate::Gemm), from an `f32` or an `f64`.
///
/// It is rounded to `f32` unless the matrices are `f64`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scalar(pub(crate) f64);

impl From<f32> for Scalar {
    fn from(value: f32) -> Self {
        Self(value.into())
    }
}

impl From<f64> for Scalar {
    fn from(value: f64) -> Self {
        Self(value)
    }
}

/// An input of a [`Gemm`](crate::Gemm), of any dtype: a view or a borrowed matrix.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a> {
    pub(crate) device: &'a Device,
    pub(crate) raw: View<'a>,
}

impl<'a, T: Element> From<MatRef<'a, T>> for Operand<'a> {
    fn from(view: MatRef<'a, T>) -> Self {
        Self { device: view.device, raw: view.raw }
    }
}

impl<'a, T: Element> From<&'a MatMut<'_, T>> for Operand<'a> {
    fn from(view: &'a MatMut<'_, T>) -> Self {
        view.view().into()
    }
}

impl<'a, T: Element> From<&'a Matrix<T>> for Operand<'a> {
    fn from(matrix: &'a Matrix<T>) -> Self {
        matrix.view().into()
    }
}
