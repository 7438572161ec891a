//! NEON, without the dot product instructions that only later processors have.

use std::arch::aarch64::*;

use super::{Words, by_intrinsics};
use crate::simd::Simd;
use crate::simd::neon::F32x4;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Neon(int32x4_t);

impl Words for Neon {
    type Floats = F32x4;

    by_intrinsics! {
        @unsafe fn splat(value: u32) -> Self = Self(vdupq_n_s32(value as i32));
        @unsafe fn load_halves(from: *const u16) -> Self = Self(vreinterpretq_s32_u32(vmovl_u16(vld1_u16(from))));
        fn and(self, mask: u32) -> Self = Self(vandq_s32(self.0, Self::splat(mask).0));
        fn xor(self, mask: u32) -> Self = Self(veorq_s32(self.0, Self::splat(mask).0));
        fn or(self, other: Self) -> Self = Self(vorrq_s32(self.0, other.0));
        fn shift_left(self, bits: u32) -> Self = Self(vshlq_s32(self.0, Self::splat(bits).0));
        fn shift_right(self, bits: u32) -> Self = Self(vshlq_s32(self.0, Self::splat(bits.wrapping_neg()).0));
        fn to_floats(self) -> F32x4 = F32x4(vcvtq_f32_s32(self.0));
        fn look_up(self, table: [i8; 16]) -> Self =
            Self(vreinterpretq_s32_s8(vqtbl1q_s8(vld1q_s8(table.as_ptr()), vreinterpretq_u8_s32(self.0))));
        // Two products of at most 128 and 127 fit 16 bits.
        fn dot(self, codes: Self, inputs: Self) -> Self = {
            let (codes, inputs) = (vreinterpretq_s8_s32(codes.0), vreinterpretq_s8_s32(inputs.0));
            let (low, high) = (vmull_s8(vget_low_s8(codes), vget_low_s8(inputs)), vmull_high_s8(codes, inputs));
            Self(vpadalq_s16(self.0, vpaddq_s16(low, high)))
        };
    }

    unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R {
        // SAFETY: the caller's promise.
        unsafe { F32x4::enable(kernel) }
    }
}
