//! NEON vectors.

use std::arch::aarch64::*;
use std::arch::asm;

use orthant_core::backend::{Format, Stored};

use super::{Simd, operators};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct F32x4(pub float32x4_t);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct F64x2(float64x2_t);

operators!(F32x4: Add add vaddq_f32, Sub sub vsubq_f32, Mul mul vmulq_f32, Div div vdivq_f32);
operators!(F64x2: Add add vaddq_f64, Sub sub vsubq_f64, Mul mul vmulq_f64, Div div vdivq_f64);

impl Simd for F32x4 {
    type Real = f32;
    type Half = Self;
    const LANES: usize = 4;
    const REGISTERS: usize = 32;

    #[target_feature(enable = "neon")]
    #[inline(never)]
    unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline(always)]
    unsafe fn splat(value: f32) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self(vdupq_n_f32(value)) }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(vfmaq_f32(addend.0, self.0, factor.0)) }
    }

    #[inline(always)]
    fn abs(self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(vabsq_f32(self.0)) }
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(vsqrtq_f32(self.0)) }
    }

    #[inline(always)]
    fn if_below(self, limit: Self, then: Self, otherwise: Self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(vbslq_f32(vcltq_f32(self.0, limit.0), then.0, otherwise.0)) }
    }

    #[inline(always)]
    fn mantissa_as_exponent(self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(self.0)))) }
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        // SAFETY: `self` proves the instruction set.
        unsafe { vaddvq_f32(self.0) }
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        // SAFETY: `self` proves the instruction set.
        unsafe { [Self(vzip1q_f32(self.0, other.0)), Self(vzip2q_f32(self.0, other.0))] }
    }

    #[inline(always)]
    unsafe fn load_half<T: Stored>(from: *const T) -> Self {
        // SAFETY: the caller's promise. The instruction only moves between registers.
        unsafe {
            let bits = from.cast::<uint16x4_t>().read_unaligned();
            if T::FORMAT == Format::F16 {
                let wide;
                asm!("fcvtl {0:v}.4s, {1:v}.4h", lateout(vreg) wide, in(vreg) bits, options(pure, nomem, nostack));
                return Self(wide);
            }
            Self(vreinterpretq_f32_u32(vshll_n_u16::<16>(bits)))
        }
    }

    #[inline(always)]
    unsafe fn store_half<T: Stored>(self, to: *mut T) {
        // SAFETY: as in `load_half`.
        unsafe {
            let narrow: uint16x4_t;
            if T::FORMAT == Format::F16 {
                asm!("fcvtn {0:v}.4h, {1:v}.4s", lateout(vreg) narrow, in(vreg) self.0, options(pure, nomem, nostack));
            } else {
                let bits = vreinterpretq_u32_f32(self.0);
                let odd = vandq_u32(vshrq_n_u32::<16>(bits), vdupq_n_u32(1));
                let rounded = vaddq_u32(vaddq_u32(bits, odd), vdupq_n_u32(0x7fff));
                let quiet = vorrq_u32(bits, vdupq_n_u32(0x40_0000));
                narrow = vshrn_n_u32::<16>(vbslq_u32(vceqq_f32(self.0, self.0), rounded, quiet));
            }
            to.cast::<uint16x4_t>().write_unaligned(narrow);
        }
    }
}

impl Simd for F64x2 {
    type Real = f64;
    type Half = Self;
    const LANES: usize = 2;
    const REGISTERS: usize = 32;

    #[target_feature(enable = "neon")]
    #[inline(never)]
    unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline(always)]
    unsafe fn splat(value: f64) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self(vdupq_n_f64(value)) }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(vfmaq_f64(addend.0, self.0, factor.0)) }
    }

    #[inline(always)]
    fn abs(self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(vabsq_f64(self.0)) }
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(vsqrtq_f64(self.0)) }
    }

    #[inline(always)]
    fn if_below(self, limit: Self, then: Self, otherwise: Self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(vbslq_f64(vcltq_f64(self.0, limit.0), then.0, otherwise.0)) }
    }

    #[inline(always)]
    fn mantissa_as_exponent(self) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(vreinterpretq_f64_u64(vshlq_n_u64::<52>(vreinterpretq_u64_f64(self.0)))) }
    }

    #[inline(always)]
    fn sum(self) -> f64 {
        // SAFETY: `self` proves the instruction set.
        unsafe { vaddvq_f64(self.0) }
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        // SAFETY: `self` proves the instruction set.
        unsafe { [Self(vzip1q_f64(self.0, other.0)), Self(vzip2q_f64(self.0, other.0))] }
    }
}
