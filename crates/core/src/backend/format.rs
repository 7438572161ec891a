use half::{bf16, f16};

use crate::DType;

/// How elements are stored: [`DType`], but exhaustive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs)]
pub enum Format {
    F16,
    Bf16,
    F32,
    F64,
}

/// The type that arithmetic is done in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs)]
pub enum Real {
    F32,
    F64,
}

impl Format {
    /// Every format.
    pub const ALL: [Self; 4] = [Self::F16, Self::Bf16, Self::F32, Self::F64];

    /// The size of an element.
    #[inline]
    pub const fn bytes(self) -> usize {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// The size of row-major matrices of `shape`. It saturates.
    #[inline]
    pub fn bytes_of(self, shape: [usize; 3]) -> usize {
        shape.into_iter().fold(self.bytes(), usize::saturating_mul)
    }

    /// The type that sums of this format are in.
    #[inline]
    pub const fn real(self) -> Real {
        match self {
            Self::F16 | Self::Bf16 | Self::F32 => Real::F32,
            Self::F64 => Real::F64,
        }
    }

    /// The name of the Rust type.
    pub const fn name(self) -> &'static str {
        match self {
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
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
}

impl From<DType> for Format {
    #[inline]
    fn from(dtype: DType) -> Self {
        match dtype {
            DType::F16 => Self::F16,
            DType::Bf16 => Self::Bf16,
            DType::F32 => Self::F32,
            DType::F64 => Self::F64,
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

macro_rules! stored {
    ($type:ty, $format:ident, $nearest:expr) => {
        impl Stored for $type {
            const FORMAT: Format = Format::$format;

            #[inline]
            fn widen(self) -> f64 {
                self.into()
            }

            #[inline]
            fn nearest(value: f64) -> Self {
                $nearest(value)
            }
        }
    };
}
stored!(f16, F16, |value| f16::from_f32(round_to_odd(value)));
stored!(bf16, Bf16, |value| bf16::from_f32(round_to_odd(value)));
stored!(f32, F32, |value| value as f32);
stored!(f64, F64, |value| value);

/// Evaluates `$body` with `$type` naming the Rust type of a [`Format`].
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
            $crate::backend::Format::F32 => {
                type $type = f32;
                $body
            }
            $crate::backend::Format::F64 => {
                type $type = f64;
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
}
