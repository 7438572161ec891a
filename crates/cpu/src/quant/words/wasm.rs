//! WebAssembly's 128-bit vectors.

use std::arch::wasm32::*;

use super::{Words, by_intrinsics};
use crate::simd::Simd;
use crate::simd::wasm::F32x4;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Simd128(v128);

impl Words for Simd128 {
    type Floats = F32x4;

    by_intrinsics! {
        @unsafe fn splat(value: u32) -> Self = Self(u32x4_splat(value));
        @unsafe fn load_halves(from: *const u16) -> Self = Self(u32x4_load_extend_u16x4(from));
        fn and(self, mask: u32) -> Self = Self(v128_and(self.0, u32x4_splat(mask)));
        fn xor(self, mask: u32) -> Self = Self(v128_xor(self.0, u32x4_splat(mask)));
        fn or(self, other: Self) -> Self = Self(v128_or(self.0, other.0));
        fn shift_left(self, bits: u32) -> Self = Self(i32x4_shl(self.0, bits));
        fn shift_right(self, bits: u32) -> Self = Self(i32x4_shr(self.0, bits));
        fn to_floats(self) -> F32x4 = F32x4(f32x4_convert_i32x4(self.0));
        fn look_up(self, table: [i8; 16]) -> Self =
            Self(i8x16_swizzle(v128_load(table.as_ptr().cast()), self.0));
        fn dot(self, codes: Self, inputs: Self) -> Self = {
            let even = i32x4_dot_i16x8(i16x8_shr(i16x8_shl(codes.0, 8), 8), i16x8_shr(i16x8_shl(inputs.0, 8), 8));
            let odd = i32x4_dot_i16x8(i16x8_shr(codes.0, 8), i16x8_shr(inputs.0, 8));
            Self(i32x4_add(self.0, i32x4_add(even, odd)))
        };
    }

    unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R {
        // SAFETY: the caller's promise.
        unsafe { F32x4::enable(kernel) }
    }
}
