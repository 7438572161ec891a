//! AVX2, and AVX-512 with and without its dot product instructions.

use std::arch::x86_64::*;

use super::{Words, by_intrinsics};
use crate::simd::avx2::F32x8;
use crate::simd::avx512::F32x16;

/// The methods that are the same with and without the dot product instructions.
macro_rules! common_to_512 {
    () => {
        by_intrinsics! {
            @unsafe fn splat(value: u32) -> Self = Self(_mm512_set1_epi32(value as i32));
            @unsafe fn load_halves(from: *const u16) -> Self = Self(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast())));
            fn and(self, mask: u32) -> Self = Self(_mm512_and_si512(self.0, Self::splat(mask).0));
            fn xor(self, mask: u32) -> Self = Self(_mm512_xor_si512(self.0, Self::splat(mask).0));
            fn or(self, other: Self) -> Self = Self(_mm512_or_si512(self.0, other.0));
            fn shift_left(self, bits: u32) -> Self = Self(_mm512_sllv_epi32(self.0, Self::splat(bits).0));
            fn shift_right(self, bits: u32) -> Self = Self(_mm512_srav_epi32(self.0, Self::splat(bits).0));
            fn to_floats(self) -> F32x16 = F32x16(_mm512_cvtepi32_ps(self.0));
            fn look_up(self, table: [i8; 16]) -> Self =
                Self(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128(table.as_ptr().cast())), self.0));
        }
    };
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Vnni(__m512i);

impl Words for Vnni {
    type Floats = F32x16;
    const SIGNED_BIAS: f32 = 128.0;
    const HAS_FAST_DOTS: [bool; 2] = [true; 2];

    #[target_feature(enable = "avx2,fma,f16c,avx512f,avx512dq,avx512bw,avx512vl,avx512vnni")]
    unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    common_to_512!();
    by_intrinsics! {
        fn dot(self, codes: Self, inputs: Self) -> Self = Self(_mm512_dpbusd_epi32(self.0, codes.0, inputs.0));
        fn signed_dot(self, codes: Self, inputs: Self) -> Self =
            self.dot(Self(_mm512_xor_si512(codes.0, _mm512_set1_epi8(i8::MIN))), inputs);
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Avx512(__m512i);

impl Words for Avx512 {
    type Floats = F32x16;

    #[target_feature(enable = "avx2,fma,f16c,avx512f,avx512dq,avx512bw,avx512vl")]
    unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    common_to_512!();
    by_intrinsics! {
        // As with AVX2, a pair of products doesn't saturate.
        fn dot(self, codes: Self, inputs: Self) -> Self =
            Self(_mm512_add_epi32(self.0, _mm512_madd_epi16(_mm512_maddubs_epi16(codes.0, inputs.0), _mm512_set1_epi16(1))));
        fn signed_dot(self, codes: Self, inputs: Self) -> Self = self.dot(
            Self(_mm512_abs_epi8(codes.0)),
            Self(_mm512_mask_sub_epi8(inputs.0, _mm512_movepi8_mask(codes.0), _mm512_setzero_si512(), inputs.0)),
        );
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Avx2(__m256i);

impl Words for Avx2 {
    type Floats = F32x8;
    const HAS_FAST_DOTS: [bool; 2] = [true, false];
    const RAISES_SIGNED_CODES: bool = true;

    #[target_feature(enable = "avx2,fma,f16c")]
    unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    by_intrinsics! {
        @unsafe fn splat(value: u32) -> Self = Self(_mm256_set1_epi32(value as i32));
        @unsafe fn load_halves(from: *const u16) -> Self = Self(_mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast())));
        fn and(self, mask: u32) -> Self = Self(_mm256_and_si256(self.0, Self::splat(mask).0));
        fn xor(self, mask: u32) -> Self = Self(_mm256_xor_si256(self.0, Self::splat(mask).0));
        fn or(self, other: Self) -> Self = Self(_mm256_or_si256(self.0, other.0));
        fn shift_left(self, bits: u32) -> Self = Self(_mm256_sllv_epi32(self.0, Self::splat(bits).0));
        fn shift_right(self, bits: u32) -> Self = Self(_mm256_srav_epi32(self.0, Self::splat(bits).0));
        fn to_floats(self) -> F32x8 = F32x8(_mm256_cvtepi32_ps(self.0));
        fn look_up(self, table: [i8; 16]) -> Self =
            Self(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(table.as_ptr().cast())), self.0));
        // Two products of at most 128 and 127 don't saturate 16 bits.
        fn dot(self, codes: Self, inputs: Self) -> Self = Self::narrow_dot([self, Self::splat(0)], codes, inputs, true)[0];
        fn narrow_dot(sums: [Self; 2], codes: Self, inputs: Self, widens: bool) -> [Self; 2] = {
            let narrow = _mm256_add_epi16(sums[1].0, _mm256_maddubs_epi16(codes.0, inputs.0));
            let wide = _mm256_add_epi32(sums[0].0, _mm256_madd_epi16(narrow, _mm256_set1_epi16(1)));
            if widens { [Self(wide), Self::splat(0)] } else { [sums[0], Self(narrow)] }
        };
        fn signed_dot(self, codes: Self, inputs: Self) -> Self =
            self.dot(Self(_mm256_abs_epi8(codes.0)), Self(_mm256_sign_epi8(inputs.0, codes.0)));
    }
}
