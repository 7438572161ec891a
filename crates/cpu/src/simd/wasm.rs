//! WebAssembly's 128-bit vectors. They have no fused multiply-add, and no 16-bit floats.

use std::arch::wasm32::*;

use orthant_core::backend::{Format, Stored};

use super::Simd;

/// Declares a vector, from the intrinsics that differ only in their names.
macro_rules! vector {
    ($vector:ident, [$real:ty; $lanes:literal], $splat:ident, $abs:ident, $sqrt:ident, $less:ident, $shift:ident,
     operators { $($operator:ident $method:ident $intrinsic:ident),+ } $($others:item)+) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $vector(pub v128);

        $(impl std::ops::$operator for $vector {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self($intrinsic(self.0, other.0))
            }
        })+

        impl Simd for $vector {
            type Real = $real;
            type Half = Self;
            const LANES: usize = $lanes;
            // What the engine has is unknown, and x86 has no more.
            const REGISTERS: usize = 16;

            #[target_feature(enable = "simd128")]
            #[inline(never)]
            unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R {
                kernel()
            }

            #[inline(always)]
            unsafe fn splat(value: $real) -> Self {
                Self($splat(value))
            }

            #[inline(always)]
            fn mul_add(self, factor: Self, addend: Self) -> Self {
                self * factor + addend
            }

            #[inline(always)]
            fn abs(self) -> Self {
                Self($abs(self.0))
            }

            #[inline(always)]
            fn sqrt(self) -> Self {
                Self($sqrt(self.0))
            }

            #[inline(always)]
            fn if_below(self, limit: Self, then: Self, otherwise: Self) -> Self {
                Self(v128_bitselect(then.0, otherwise.0, $less(self.0, limit.0)))
            }

            #[inline(always)]
            fn mantissa_as_exponent(self) -> Self {
                Self($shift(self.0, <$real>::MANTISSA_DIGITS - 1))
            }

            #[inline(always)]
            fn sum(self) -> $real {
                self.lanes()[..$lanes].iter().sum()
            }

            $($others)+
        }
    };
}

vector! {
    F32x4, [f32; 4], f32x4_splat, f32x4_abs, f32x4_sqrt, f32x4_lt, u32x4_shl,
    operators { Add add f32x4_add, Sub sub f32x4_sub, Mul mul f32x4_mul, Div div f32x4_div }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        [Self(u32x4_shuffle::<0, 4, 1, 5>(self.0, other.0)), Self(u32x4_shuffle::<2, 6, 3, 7>(self.0, other.0))]
    }

    #[inline(always)]
    unsafe fn load_half<T: Stored>(from: *const T) -> Self {
        // SAFETY: the caller's promise.
        let high = u32x4_shl(unsafe { u32x4_load_extend_u16x4(from.cast()) }, 16);
        if T::FORMAT == Format::Bf16 {
            return Self(high);
        }
        // In an f32's fields, an f16's bits are its value over 2¹¹², for subnormals too.
        let (sign, size) = (v128_and(high, u32x4_splat(1 << 31)), u32x4_shr(u32x4_shl(high, 1), 4));
        let finite = f32x4_mul(size, u32x4_splat((127 + 112) << 23));
        let top_exponent = v128_and(u32x4_ge(size, u32x4_splat(31 << 23)), u32x4_splat(255 << 23));
        Self(v128_or(v128_or(finite, top_exponent), sign))
    }
}

vector! {
    F64x2, [f64; 2], f64x2_splat, f64x2_abs, f64x2_sqrt, f64x2_lt, u64x2_shl,
    operators { Add add f64x2_add, Sub sub f64x2_sub, Mul mul f64x2_mul, Div div f64x2_div }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        [Self(u64x2_shuffle::<0, 2>(self.0, other.0)), Self(u64x2_shuffle::<1, 3>(self.0, other.0))]
    }
}
