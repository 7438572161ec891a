use half::{bf16, f16};

use crate::dtype::seal::Sealed;
use crate::{DType, Element, c32, c64};

/// The type that arithmetic is done in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs)]
pub enum Real {
    F32,
    F64,
}

/// Declares [`Format`] and all that follows from a dtype's row of the table below.
macro_rules! dtypes {
    ($($name:ident: $type:ident, computed in $real:ident $(, rounded by $nearest:expr)?;)+) => {
        /// How elements are stored: [`DType`], but exhaustive.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[expect(missing_docs)]
        pub enum Format {
            $($name),+
        }

        impl Format {
            /// The size of an element.
            #[inline]
            pub const fn bytes(self) -> usize {
                match self {
                    $(Self::$name => size_of::<$type>()),+
                }
            }

            /// The type that arithmetic on this format is in.
            #[inline]
            pub const fn real(self) -> Real {
                match self {
                    $(Self::$name => Real::$real),+
                }
            }

            /// The name of the Rust type, which kernels use too.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($type)),+
                }
            }
        }

        impl From<DType> for Format {
            #[inline]
            fn from(dtype: DType) -> Self {
                match dtype {
                    $(DType::$name => Self::$name),+
                }
            }
        }

        $(
            impl Sealed for $type {}

            impl Element for $type {
                const DTYPE: DType = DType::$name;
            }

            $(
                impl Stored for $type {
                    const FORMAT: Format = Format::$name;

                    #[inline]
                    fn widen(self) -> f64 {
                        self.into()
                    }

                    #[inline]
                    fn nearest(value: f64) -> Self {
                        $nearest(value)
                    }
                }
            )?
        )+
    };
}

dtypes! {
    F16: f16, computed in F32, rounded by |value| f16::from_f32(round_to_odd(value));
    Bf16: bf16, computed in F32, rounded by |value| bf16::from_f32(round_to_odd(value));
    F32: f32, computed in F32, rounded by |value| value as f32;
    F64: f64, computed in F64, rounded by |value| value;
    U32: u32, computed in F32, rounded by nearest_index;
    C32: c32, computed in F32;
    C64: c64, computed in F64;
}

impl Format {
    /// The real floating-point formats.
    pub const FLOATS: [Self; 4] = [Self::F16, Self::Bf16, Self::F32, Self::F64];

    /// The formats that are factored.
    pub const SCALARS: [Self; 4] = [Self::F32, Self::F64, Self::C32, Self::C64];

    /// Whether it is one of [`FLOATS`](Self::FLOATS).
    #[inline]
    pub const fn is_float(self) -> bool {
        !matches!(self, Self::U32 | Self::C32 | Self::C64)
    }

    /// Whether an element is a real part and then an imaginary one.
    #[inline]
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::C32 | Self::C64)
    }

    /// The format of a real part: itself, unless it is complex.
    #[inline]
    pub const fn part(self) -> Self {
        if self.is_complex() { self.real().format() } else { self }
    }

    /// The reals in an element.
    #[inline]
    pub const fn parts(self) -> usize {
        if self.is_complex() { 2 } else { 1 }
    }

    /// The real multiply-adds in one of its own.
    #[inline]
    pub const fn multiply_adds(self) -> f64 {
        if self.is_complex() { 4.0 } else { 1.0 }
    }

    /// Whether it is a 16-bit float.
    #[inline]
    pub const fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16)
    }

    /// The size of row-major matrices of `shape`. It saturates.
    #[inline]
    pub fn bytes_of(self, shape: [usize; 3]) -> usize {
        shape.into_iter().fold(self.bytes(), usize::saturating_mul)
    }
}

impl Real {
    /// Both types.
    pub const ALL: [Self; 2] = [Self::F32, Self::F64];

    /// The distance from 1 to the next value.
    pub fn epsilon(self) -> f64 {
        match self {
            Self::F32 => f32::EPSILON.into(),
            Self::F64 => f64::EPSILON,
        }
    }

    /// The format that stores this type unchanged.
    #[inline]
    pub const fn format(self) -> Format {
        match self {
            Self::F32 => Format::F32,
            Self::F64 => Format::F64,
        }
    }

    /// The format that stores two of this type as a complex number.
    #[inline]
    pub const fn complex(self) -> Format {
        match self {
            Self::F32 => Format::C32,
            Self::F64 => Format::C64,
        }
    }
}

/// The Rust type of a [`Format`], with its conversions on the host.
pub trait Stored: bytemuck::Pod + Send + Sync {
    /// The format of this type.
    const FORMAT: Format;

    /// The exact value.
    fn widen(self) -> f64;

    /// The nearest value, with ties to even.
    fn nearest(value: f64) -> Self;
}

/// Rounds to odd, so that a second rounding to a shorter type acts as if it were the only one.
#[inline]
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) == value || value.is_nan() {
        return nearest;
    }
    let toward_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs());
    f32::from_bits(toward_zero | 1)
}

/// A NaN or a value out of range becomes `u32::MAX`, which is no row of any matrix.
#[inline]
fn nearest_index(value: f64) -> u32 {
    if value >= -0.5 { value.round_ties_even() as u32 } else { u32::MAX }
}

/// Evaluates `$body` with `$type` naming the Rust type of a [`Format`], or of a complex one's parts.
#[doc(hidden)]
#[macro_export]
macro_rules! with_stored_type {
    ($format:expr, $type:ident => $body:expr) => {
        match $format {
            $crate::backend::Format::F16 => {
                type $type = $crate::f16;
                $body
            }
            $crate::backend::Format::Bf16 => {
                type $type = $crate::bf16;
                $body
            }
            $crate::backend::Format::F32 | $crate::backend::Format::C32 => {
                type $type = f32;
                $body
            }
            $crate::backend::Format::F64 | $crate::backend::Format::C64 => {
                type $type = f64;
                $body
            }
            $crate::backend::Format::U32 => {
                type $type = u32;
                $body
            }
        }
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_just_past_a_tie_is_rounded_once() {
        let nudge = 2f64.powi(-40);
        assert_eq!(f16::nearest(1.0 + 2f64.powi(-11) + nudge).widen(), 1.0 + 2f64.powi(-10));
        assert_eq!(f16::nearest(1.0 + 2f64.powi(-11)).widen(), 1.0);
        assert_eq!(bf16::nearest(-1.0 - 3.0 * 2f64.powi(-8) + nudge).widen(), -1.0 - 2f64.powi(-7));
        assert_eq!(bf16::nearest(1e300).widen(), f64::INFINITY);
        assert_eq!(f16::nearest(1e-300).widen(), 0.0);
    }

    #[test]
    fn a_value_that_is_no_index_becomes_one_that_no_matrix_has() {
        assert_eq!([-0.5, 2.5, 3.5].map(u32::nearest), [0, 2, 4]);
        assert_eq!([-0.6, 5e9, f64::NAN].map(u32::nearest), [u32::MAX; 3]);
    }
}
