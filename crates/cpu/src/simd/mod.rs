//! One vector interface, so that each kernel is written once for every instruction set.

#[cfg(target_arch = "x86_64")]
pub mod avx2;
#[cfg(target_arch = "x86_64")]
pub mod avx512;
pub mod functions;
pub mod math;
#[cfg(target_arch = "aarch64")]
pub mod neon;
pub mod portable;
pub mod streaming;
#[cfg(target_arch = "wasm32")]
pub mod wasm;

use std::ops::{Add, Div, Mul, Neg, Sub};

use orthant_core::backend::Stored;

/// The most lanes of any vector.
pub const MOST_LANES: usize = 16;

/// The four arithmetic operators.
pub trait Arithmetic:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
}
impl<T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T> + Div<Output = T>> Arithmetic for T {}

/// `f32` or `f64`.
pub trait Float: Stored + Arithmetic + Neg<Output = Self> + PartialOrd {
    const ZERO: Self;
    const ONE: Self;
    const NAN: Self;
    /// The smallest normal number. Its inverse is normal too.
    const TINY: Self;
    const MANTISSA_BITS: u32;
    const EXPONENT_BIAS: u32;

    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn is_finite(self) -> bool;
    /// See [`Simd::mantissa_as_exponent`].
    fn mantissa_as_exponent(self) -> Self;
    /// See [`Simd::exponent`].
    fn exponent(self) -> Self;
    fn from_i32(value: i32) -> Self;
    /// A value whose bits are `index`, for a lane that is only moved and blended.
    fn holding(index: usize) -> Self;
    /// Undoes [`holding`](Self::holding).
    fn held(self) -> usize;
}

macro_rules! float {
    ($type:ty) => {
        impl Float for $type {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const NAN: Self = Self::NAN;
            const TINY: Self = Self::MIN_POSITIVE;
            const MANTISSA_BITS: u32 = Self::MANTISSA_DIGITS - 1;
            const EXPONENT_BIAS: u32 = Self::MAX_EXP as u32 - 1;

            #[inline(always)]
            fn abs(self) -> Self {
                self.abs()
            }

            #[inline(always)]
            fn sqrt(self) -> Self {
                self.sqrt()
            }

            #[inline(always)]
            fn is_finite(self) -> bool {
                self.is_finite()
            }

            #[inline(always)]
            fn mantissa_as_exponent(self) -> Self {
                Self::from_bits(self.to_bits() << Self::MANTISSA_BITS)
            }

            #[inline(always)]
            fn exponent(self) -> Self {
                Self::from_i32((self.to_bits() >> Self::MANTISSA_BITS) as i32 - Self::EXPONENT_BIAS as i32)
            }

            #[inline(always)]
            fn from_i32(value: i32) -> Self {
                value as Self
            }

            #[inline(always)]
            fn holding(index: usize) -> Self {
                Self::from_bits(index as _)
            }

            #[inline(always)]
            fn held(self) -> usize {
                self.to_bits() as usize
            }
        }
    };
}
float!(f32);
float!(f64);

/// A vector register.
///
/// # Safety
/// Every way to make a vector is `unsafe`, and requires that the processor has its instruction set.
/// So a value is proof of that, and arithmetic on values is safe. Pointers must be valid for the
/// elements that a method names, and need only their type's alignment.
pub trait Simd: Arithmetic + Send + Sync + 'static {
    type Real: Float;
    /// A vector with half the lanes that can run wherever this can, or else this.
    type Half: Simd<Real = Self::Real>;
    const LANES: usize;
    const REGISTERS: usize;

    /// Runs `kernel`, which must be inlined, with this instruction set's code generation on.
    unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R;

    unsafe fn splat(value: Self::Real) -> Self;

    /// `self·factor + addend`.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    /// `then` in the lanes where `self < limit`, which a NaN is not, and `otherwise` in the rest.
    fn if_below(self, limit: Self, then: Self, otherwise: Self) -> Self;
    /// Shifts the low bits of each mantissa into the exponent field.
    fn mantissa_as_exponent(self) -> Self;
    /// The sum of the lanes.
    fn sum(self) -> Self::Real;
    /// Lanes of `self` and `other` in turn: those from their low halves, then from their high halves.
    fn interleave(self, other: Self) -> [Self; 2];

    #[inline(always)]
    unsafe fn load(from: *const Self::Real) -> Self {
        // SAFETY: the caller's promise; a vector is its lanes in order.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut Self::Real) {
        // SAFETY: as in `load`.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    /// Loads `count ≤ LANES` elements, and zeroes the other lanes.
    #[inline(always)]
    unsafe fn load_first(from: *const Self::Real, count: usize) -> Self {
        let mut lanes = [Self::Real::ZERO; MOST_LANES];
        // SAFETY: the caller's promise, and the array is long enough.
        unsafe {
            for (i, lane) in lanes.iter_mut().enumerate().take(Self::LANES) {
                if i < count {
                    *lane = *from.add(i);
                }
            }
            Self::load(lanes.as_ptr())
        }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut Self::Real, count: usize) {
        for (i, lane) in self.lanes().into_iter().enumerate().take(Self::LANES) {
            if i < count {
                // SAFETY: the caller's promise.
                unsafe { *to.add(i) = lane }
            }
        }
    }

    /// Loads and widens `LANES` 16-bit elements.
    #[inline(always)]
    unsafe fn load_half<T: Stored>(from: *const T) -> Self {
        let mut lanes = [Self::Real::ZERO; MOST_LANES];
        for (i, lane) in lanes.iter_mut().enumerate().take(Self::LANES) {
            // SAFETY: the caller's promise.
            *lane = Stored::nearest(unsafe { *from.add(i) }.widen());
        }
        // SAFETY: the array is long enough.
        unsafe { Self::load(lanes.as_ptr()) }
    }

    /// Rounds and stores `LANES` 16-bit elements.
    #[inline(always)]
    unsafe fn store_half<T: Stored>(self, to: *mut T) {
        for (i, lane) in self.lanes().into_iter().enumerate().take(Self::LANES) {
            // SAFETY: the caller's promise.
            unsafe { *to.add(i) = T::nearest(lane.widen()) };
        }
    }

    /// Loads and widens `count ≤ LANES` elements of `Real` or a 16-bit type, and zeroes the other lanes.
    #[inline(always)]
    unsafe fn load_from<T: Stored>(from: *const T, count: usize) -> Self {
        // SAFETY: each arm reads `count` elements of `from`.
        unsafe {
            match (T::FORMAT.is_half(), count == Self::LANES) {
                (false, true) => Self::load(from.cast()),
                (false, false) => Self::load_first(from.cast(), count),
                (true, true) => Self::load_half(from),
                (true, false) => {
                    let mut padded = [T::zeroed(); MOST_LANES];
                    from.copy_to_nonoverlapping(padded.as_mut_ptr(), count);
                    Self::load_half(padded.as_ptr())
                }
            }
        }
    }

    /// Rounds and stores `count ≤ LANES` elements of `Real` or a 16-bit type.
    #[inline(always)]
    unsafe fn store_to<T: Stored>(self, to: *mut T, count: usize) {
        // SAFETY: each arm writes `count` elements of `to`.
        unsafe {
            match (T::FORMAT.is_half(), count == Self::LANES) {
                (false, true) => self.store(to.cast()),
                (false, false) => self.store_first(to.cast(), count),
                (true, true) => self.store_half(to),
                (true, false) => {
                    let mut padded = [T::zeroed(); MOST_LANES];
                    self.store_half(padded.as_mut_ptr());
                    to.copy_from_nonoverlapping(padded.as_ptr(), count);
                }
            }
        }
    }

    /// Transposes the square in the first `LANES` vectors, by log₂(`LANES`) perfect shuffles.
    #[inline(always)]
    fn transpose(square: &mut [Self; MOST_LANES]) {
        for _ in 0..Self::LANES.ilog2() {
            let before = *square;
            for i in 0..Self::LANES / 2 {
                [square[2 * i], square[2 * i + 1]] = before[i].interleave(before[i + Self::LANES / 2]);
            }
        }
    }

    /// The larger in each lane, or `self` if either is a NaN.
    #[inline(always)]
    fn max(self, other: Self) -> Self {
        self.if_below(other, other, self)
    }

    /// The exponent of each lane, which is a positive normal number. The compiler makes shifts of this loop.
    #[inline(always)]
    fn exponent(self) -> Self {
        let mut lanes = self.lanes();
        for lane in &mut lanes[..Self::LANES] {
            *lane = lane.exponent();
        }
        // SAFETY: `self` proves the instruction set, and the array is long enough.
        unsafe { Self::load(lanes.as_ptr()) }
    }

    /// The lanes, followed by zeros.
    #[inline(always)]
    fn lanes(self) -> [Self::Real; MOST_LANES] {
        let mut lanes = [Self::Real::ZERO; MOST_LANES];
        // SAFETY: the array is long enough.
        unsafe { self.store(lanes.as_mut_ptr()) };
        lanes
    }

    /// A vector of this type with `value` in each lane.
    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self::splat(Stored::nearest(value)) }
    }
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// Like [`prefetch`], as far as the second-level cache, which can have more lines on their way.
#[inline(always)]
pub fn prefetch_far<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as in `prefetch`.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    prefetch(address);
}

/// Implements the four operators of a vector type by intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! operators {
    ($vector:ty: $($operator:ident $method:ident $intrinsic:ident),+) => {$(
        impl std::ops::$operator for $vector {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                // SAFETY: the operands prove the instruction set.
                Self(unsafe { $intrinsic(self.0, other.0) })
            }
        }
    )+};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use operators;

/// Evaluates `$body` with `$vector` naming the vector of `$real` in the instruction set `$isa`.
macro_rules! with_simd {
    ($isa:expr, $real:expr, $vector:ident => $body:expr) => {
        $crate::simd::with_simd!(@each $isa, $real, $vector => $body;
            "x86_64" Avx512: avx512 F32x16 F64x8,
            "x86_64" Avx2: avx2 F32x8 F64x4,
            "aarch64" Neon: neon F32x4 F64x2,
            "wasm32" Simd128: wasm F32x4 F64x2)
    };
    (@each $isa:expr, $real:expr, $vector:ident => $body:expr; $($arch:literal $set:ident: $module:ident $f32:ident $f64:ident),+) => {{
        use orthant_core::backend::Real::{F32, F64};
        match ($isa.set(), $real) {
            $(
                #[cfg(target_arch = $arch)]
                ($crate::InstructionSet::$set, F32) => {
                    type $vector = $crate::simd::$module::$f32;
                    $body
                }
                #[cfg(target_arch = $arch)]
                ($crate::InstructionSet::$set, F64) => {
                    type $vector = $crate::simd::$module::$f64;
                    $body
                }
            )+
            (_, F32) => {
                type $vector = $crate::simd::portable::Lanes<f32, 4>;
                $body
            }
            (_, F64) => {
                type $vector = $crate::simd::portable::Lanes<f64, 2>;
                $body
            }
        }
    }};
}
pub(crate) use with_simd;

/// Calls `$kernel::<$vector, T>`, where `T` is the Rust type of `$format`: the vector's own, or a
/// 16-bit type if that is `f32`.
macro_rules! for_format {
    ($format:expr, $kernel:ident::<$vector:ident>($($argument:expr),* $(,)?)) => {
        if const { size_of::<$vector::Real>() == 8 } {
            $kernel::<$vector, $vector::Real>($($argument),*)
        } else {
            use orthant_core::backend::{Format};
            match $format {
                Format::F16 => $kernel::<$vector, $crate::f16>($($argument),*),
                Format::Bf16 => $kernel::<$vector, $crate::bf16>($($argument),*),
                Format::F32 | Format::F64 => $kernel::<$vector, $vector::Real>($($argument),*),
                Format::U32 | Format::C32 | Format::C64 => unreachable!("vectors hold real floats"),
            }
        }
    };
}
pub(crate) use for_format;
