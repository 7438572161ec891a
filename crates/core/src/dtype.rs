use std::fmt::{self, Debug};

/// The type of a matrix's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// IEEE half precision, [`f16`](struct@half::f16).
    F16,
    /// The upper half of an `f32`, [`bf16`](half::bf16).
    Bf16,
    /// `f32`.
    F32,
    /// `f64`.
    F64,
    /// `u32`, for indices. Products and factorizations don't take it.
    U32,
    /// [`c32`], a complex number of two `f32`s.
    C32,
    /// [`c64`], a complex number of two `f64`s.
    C64,
}

/// num-complex's `Complex<f32>`.
#[expect(non_camel_case_types)]
pub type c32 = num_complex::Complex32;

/// num-complex's `Complex<f64>`.
#[expect(non_camel_case_types)]
pub type c64 = num_complex::Complex64;

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(crate::backend::Format::from(*self).name())
    }
}

pub(crate) mod seal {
    /// Implemented only for types with no padding, for which every bit pattern is a value.
    pub trait Sealed {}
}

/// A type that a matrix can hold. It is sealed.
pub trait Element: seal::Sealed + Copy + Debug + PartialEq + Send + Sync + 'static {
    /// The run-time name of this type.
    const DTYPE: DType;
}

/// An element type that can be factored: `f32`, `f64`, [`c32`] or [`c64`].
pub trait Field: Element {
    /// The type of magnitudes.
    type Real: Field;
}

impl Field for f32 {
    type Real = f32;
}
impl Field for f64 {
    type Real = f64;
}
impl Field for c32 {
    type Real = f32;
}
impl Field for c64 {
    type Real = f64;
}

pub(crate) fn as_bytes<T: Element>(values: &[T]) -> &[u8] {
    // SAFETY: elements have no padding, and the bytes borrow from `values`.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}
