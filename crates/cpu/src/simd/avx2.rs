//! AVX2 vectors.

use std::arch::x86_64::*;

use orthant_core::backend::{Format, Stored};

use super::{MOST_LANES, Simd, operators};

/// A mask of the first `count` 32-bit words. The processor must have AVX2.
#[inline(always)]
unsafe fn first_words(count: usize) -> __m256i {
    // SAFETY: the caller's promise.
    unsafe { _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)) }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct F32x8(pub __m256);

operators!(F32x8: Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps, Div div _mm256_div_ps);

impl Simd for F32x8 {
    type Real = f32;
    type Half = F32x4;
    const LANES: usize = 8;
    const REGISTERS: usize = 16;

    #[target_feature(enable = "avx2,fma,f16c")]
    unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline(always)]
    unsafe fn splat(value: f32) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self(_mm256_set1_ps(value)) }
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self(_mm256_maskload_ps(from, first_words(count))) }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { _mm256_maskstore_ps(to, first_words(count), self.0) }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(_mm256_fmadd_ps(self.0, factor.0, addend.0)) }
    }

    #[inline(always)]
    fn abs(self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(_mm256_andnot_ps(_mm256_set1_ps(-0.0), self.0)) }
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(_mm256_sqrt_ps(self.0)) }
    }

    #[inline(always)]
    fn if_below(self, limit: Self, then: Self, otherwise: Self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(_mm256_blendv_ps(otherwise.0, then.0, _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, limit.0))) }
    }

    #[inline(always)]
    fn mantissa_as_exponent(self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(_mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(self.0)))) }
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        // SAFETY: `self` proves the instruction set.
        unsafe { F32x4(_mm_add_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0))).sum() }
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let (even, odd) = (_mm256_unpacklo_ps(self.0, other.0), _mm256_unpackhi_ps(self.0, other.0));
            [Self(_mm256_permute2f128_ps::<0x20>(even, odd)), Self(_mm256_permute2f128_ps::<0x31>(even, odd))]
        }
    }

    /// Each perfect shuffle would cross the halves of a vector, which this does once.
    #[inline(always)]
    fn transpose(square: &mut [Self; MOST_LANES]) {
        // SAFETY: the vectors prove the instruction set.
        unsafe {
            for _ in 0..2 {
                let before = *square;
                for (from, to) in [(0, 0), (1, 2), (4, 4), (5, 6)] {
                    let (x, y) = (before[from].0, before[from + 2].0);
                    (square[to], square[to + 1]) =
                        (Self(_mm256_unpacklo_ps(x, y)), Self(_mm256_unpackhi_ps(x, y)));
                }
            }
            for i in 0..4 {
                let (x, y) = (square[i].0, square[i + 4].0);
                square[i] = Self(_mm256_permute2f128_ps::<0x20>(x, y));
                square[i + 4] = Self(_mm256_permute2f128_ps::<0x31>(x, y));
            }
        }
    }

    #[inline(always)]
    unsafe fn load_half<T: Stored>(from: *const T) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let bits = _mm_loadu_si128(from.cast());
            if T::FORMAT == Format::F16 {
                return Self(_mm256_cvtph_ps(bits));
            }
            Self(_mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(bits))))
        }
    }

    #[inline(always)]
    unsafe fn store_half<T: Stored>(self, to: *mut T) {
        // SAFETY: the caller's promise.
        unsafe {
            if T::FORMAT == Format::F16 {
                return _mm_storeu_si128(to.cast(), _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(self.0));
            }
            let bits = _mm256_castps_si256(self.0);
            let odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
            let rounded = _mm256_add_epi32(_mm256_add_epi32(bits, odd), _mm256_set1_epi32(0x7fff));
            let is_nan = _mm256_castps_si256(_mm256_cmp_ps::<_CMP_UNORD_Q>(self.0, self.0));
            let quiet = _mm256_or_si256(bits, _mm256_set1_epi32(0x40_0000));
            let words = _mm256_srli_epi32::<16>(_mm256_blendv_epi8(rounded, quiet, is_nan));
            _mm_storeu_si128(
                to.cast(),
                _mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256::<1>(words)),
            );
        }
    }
}

/// For rows of four, which a wider vector would need slow masks for.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct F32x4(__m128);

operators!(F32x4: Add add _mm_add_ps, Sub sub _mm_sub_ps, Mul mul _mm_mul_ps, Div div _mm_div_ps);

impl Simd for F32x4 {
    type Real = f32;
    type Half = Self;
    const LANES: usize = 4;
    const REGISTERS: usize = 16;

    #[target_feature(enable = "avx2,fma,f16c")]
    unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline(always)]
    unsafe fn splat(value: f32) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self(_mm_set1_ps(value)) }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(_mm_fmadd_ps(self.0, factor.0, addend.0)) }
    }

    #[inline(always)]
    fn abs(self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(_mm_andnot_ps(_mm_set1_ps(-0.0), self.0)) }
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(_mm_sqrt_ps(self.0)) }
    }

    #[inline(always)]
    fn if_below(self, limit: Self, then: Self, otherwise: Self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(_mm_blendv_ps(otherwise.0, then.0, _mm_cmplt_ps(self.0, limit.0))) }
    }

    #[inline(always)]
    fn mantissa_as_exponent(self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(_mm_castsi128_ps(_mm_slli_epi32::<23>(_mm_castps_si128(self.0)))) }
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let two = _mm_add_ps(self.0, _mm_movehl_ps(self.0, self.0));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        }
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        // SAFETY: `self` proves the instruction set.
        unsafe { [Self(_mm_unpacklo_ps(self.0, other.0)), Self(_mm_unpackhi_ps(self.0, other.0))] }
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct F64x4(__m256d);

operators!(F64x4: Add add _mm256_add_pd, Sub sub _mm256_sub_pd, Mul mul _mm256_mul_pd, Div div _mm256_div_pd);

impl Simd for F64x4 {
    type Real = f64;
    type Half = Self;
    const LANES: usize = 4;
    const REGISTERS: usize = 16;

    #[target_feature(enable = "avx2,fma,f16c")]
    unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline(always)]
    unsafe fn splat(value: f64) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self(_mm256_set1_pd(value)) }
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f64, count: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self(_mm256_maskload_pd(from, first_words(2 * count))) }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f64, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { _mm256_maskstore_pd(to, first_words(2 * count), self.0) }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(_mm256_fmadd_pd(self.0, factor.0, addend.0)) }
    }

    #[inline(always)]
    fn abs(self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(_mm256_andnot_pd(_mm256_set1_pd(-0.0), self.0)) }
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(_mm256_sqrt_pd(self.0)) }
    }

    #[inline(always)]
    fn if_below(self, limit: Self, then: Self, otherwise: Self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(_mm256_blendv_pd(otherwise.0, then.0, _mm256_cmp_pd::<_CMP_LT_OQ>(self.0, limit.0))) }
    }

    #[inline(always)]
    fn mantissa_as_exponent(self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(_mm256_castsi256_pd(_mm256_slli_epi64::<52>(_mm256_castpd_si256(self.0)))) }
    }

    #[inline(always)]
    fn sum(self) -> f64 {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let two = _mm_add_pd(_mm256_castpd256_pd128(self.0), _mm256_extractf128_pd::<1>(self.0));
            _mm_cvtsd_f64(_mm_add_sd(two, _mm_unpackhi_pd(two, two)))
        }
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let (even, odd) = (_mm256_unpacklo_pd(self.0, other.0), _mm256_unpackhi_pd(self.0, other.0));
            [Self(_mm256_permute2f128_pd::<0x20>(even, odd)), Self(_mm256_permute2f128_pd::<0x31>(even, odd))]
        }
    }

    /// As for [`F32x8`].
    #[inline(always)]
    fn transpose(square: &mut [Self; MOST_LANES]) {
        let (a, b, c, d) = (square[0].0, square[1].0, square[2].0, square[3].0);
        // SAFETY: the vectors prove the instruction set.
        unsafe {
            let even = (_mm256_unpacklo_pd(a, b), _mm256_unpacklo_pd(c, d));
            let odd = (_mm256_unpackhi_pd(a, b), _mm256_unpackhi_pd(c, d));
            for (i, (x, y)) in [even, odd].into_iter().enumerate() {
                square[i] = Self(_mm256_permute2f128_pd::<0x20>(x, y));
                square[i + 2] = Self(_mm256_permute2f128_pd::<0x31>(x, y));
            }
        }
    }
}
