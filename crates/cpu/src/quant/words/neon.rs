//! NEON, with and without the instructions for dot products and for small matrix products.

use std::arch::aarch64::*;
use std::arch::asm;

use super::{Words, by_intrinsics};
use crate::simd::Simd;
use crate::simd::neon::F32x4;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Vector<const HAS_SDOT: bool, const HAS_I8MM: bool = false>(int32x4_t);

pub type Neon = Vector<false>;
pub type DotProduct = Vector<true>;
pub type MatrixProduct = Vector<true, true>;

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

/// Adds two rows of eight bytes, times the transpose of two more, to a row-major 2×2.
#[inline]
#[target_feature(enable = "i8mm")]
fn smmla(mut sums: int32x4_t, left: int8x16_t, right: int32x4_t) -> int32x4_t {
    // SAFETY: the feature is on, and the instruction touches only these registers.
    unsafe {
        asm!(
            "smmla {0:v}.4s, {1:v}.16b, {2:v}.16b",
            inout(vreg) sums, in(vreg) left, in(vreg) right,
            options(pure, nomem, nostack, preserves_flags)
        );
    }
    sums
}

#[target_feature(enable = "dotprod,i8mm")]
fn with_i8mm<R>(kernel: impl FnOnce() -> R) -> R {
    kernel()
}

impl<const HAS_SDOT: bool, const HAS_I8MM: bool> Words for Vector<HAS_SDOT, HAS_I8MM> {
    type Floats = F32x4;
    const HAS_FAST_DOTS: [bool; 2] = [HAS_SDOT; 2];
    const PAIRS_ROWS: bool = HAS_I8MM;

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

    /// Until the end, one vector has both rows' sums for the first two lanes, and the other for the last two.
    #[inline(always)]
    fn dots_of_two_rows(
        sums: [Self; 2],
        codes: [Self; 2],
        inputs: [&[[i8; 4]; 2]; 2],
        ends: bool,
    ) -> [Self; 2] {
        assert!(HAS_I8MM);
        // SAFETY: a vector proves the instruction set, and each row has eight bytes.
        unsafe {
            let rows = vcombine_s8(vld1_s8(inputs[0].as_ptr().cast()), vld1_s8(inputs[1].as_ptr().cast()));
            let left = smmla(sums[0].0, rows, vzip1q_s32(codes[0].0, codes[1].0));
            let right = smmla(sums[1].0, rows, vzip2q_s32(codes[0].0, codes[1].0));
            match ends {
                true => [
                    Self(vcombine_s32(vget_low_s32(left), vget_low_s32(right))),
                    Self(vcombine_s32(vget_high_s32(left), vget_high_s32(right))),
                ],
                false => [Self(left), Self(right)],
            }
        }
    }

    unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R {
        // SAFETY: the caller's promise.
        unsafe {
            if HAS_I8MM {
                with_i8mm(kernel)
            } else if HAS_SDOT {
                with_sdot(kernel)
            } else {
                F32x4::enable(kernel)
            }
        }
    }
}
