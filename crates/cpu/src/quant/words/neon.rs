//! NEON, with and without the dot product instruction.

use std::arch::aarch64::*;
use std::arch::asm;

use super::{Words, by_intrinsics};
use crate::simd::Simd;
use crate::simd::neon::F32x4;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Vector<const HAS_SDOT: bool>(int32x4_t);

pub type Neon = Vector<false>;
pub type DotProduct = Vector<true>;

/// Its intrinsic is not in stable Rust.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(mut sums: int32x4_t, codes: int32x4_t, inputs: int32x4_t) -> int32x4_t {
    // SAFETY: the feature is on, and the instruction touches only these registers.
    unsafe {
        asm!(
            "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
            inout(vreg) sums, in(vreg) codes, in(vreg) inputs,
            options(pure, nomem, nostack, preserves_flags)
        );
    }
    sums
}

#[target_feature(enable = "dotprod")]
fn with_sdot<R>(kernel: impl FnOnce() -> R) -> R {
    kernel()
}

impl<const HAS_SDOT: bool> Words for Vector<HAS_SDOT> {
    type Floats = F32x4;
    const HAS_FAST_DOTS: [bool; 2] = [HAS_SDOT; 2];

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
        fn dot(self, codes: Self, inputs: Self) -> Self = if HAS_SDOT {
            Self(sdot(self.0, codes.0, inputs.0))
        } else {
            // Two products of at most 128 and 127 fit 16 bits.
            let (codes, inputs) = (vreinterpretq_s8_s32(codes.0), vreinterpretq_s8_s32(inputs.0));
            let (low, high) = (vmull_s8(vget_low_s8(codes), vget_low_s8(inputs)), vmull_high_s8(codes, inputs));
            Self(vpadalq_s16(self.0, vpaddq_s16(low, high)))
        };
    }

    unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R {
        // SAFETY: the caller's promise.
        unsafe { if HAS_SDOT { with_sdot(kernel) } else { F32x4::enable(kernel) } }
    }
}
