use crate::backend::View;
use crate::{Device, Element, MatMut, MatRef, Matrix, QuantMatrix, c32, c64};

/// A real factor, from an `f32` or an `f64`.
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

/// A factor of a [`Gemm`](crate::Gemm), from a [`c32`], a [`c64`] or whatever converts to a [`Scalar`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ComplexScalar(pub(crate) c64);

impl<S: Into<Scalar>> From<S> for ComplexScalar {
    fn from(value: S) -> Self {
        Self(value.into().0.into())
    }
}

impl From<c32> for ComplexScalar {
    fn from(value: c32) -> Self {
        Self(c64::new(value.re.into(), value.im.into()))
    }
}

impl From<c64> for ComplexScalar {
    fn from(value: c64) -> Self {
        Self(value)
    }
}

/// An input of a [`Gemm`](crate::Gemm), of any dtype: a view, a borrowed matrix, or quantised weights.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a> {
    pub(crate) device: &'a Device,
    /// For quantised weights, it only says which are meant.
    pub(crate) raw: View<'a>,
    pub(crate) quantised: Option<&'a QuantMatrix>,
    /// Whether quantised blocks run down its columns.
    pub(crate) is_transposed: bool,
}

impl<'a, T: Element> From<MatRef<'a, T>> for Operand<'a> {
    fn from(view: MatRef<'a, T>) -> Self {
        Self { device: view.device, raw: view.raw, quantised: None, is_transposed: false }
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
