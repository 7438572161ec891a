//! Vectors as short arrays, for the compiler to vectorise where it can.

use std::array::from_fn;

use super::{Float, Simd};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Lanes<T, const N: usize>(pub [T; N]);

macro_rules! lanewise {
    ($($operator:ident $method:ident),+) => {$(
        impl<T: Float, const N: usize> std::ops::$operator for Lanes<T, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(from_fn(|i| self.0[i].$method(other.0[i])))
            }
        }
    )+};
}
lanewise!(Add add, Sub sub, Mul mul, Div div);

impl<T: Float, const N: usize> Simd for Lanes<T, N> {
    type Real = T;
    type Half = Self;
    const LANES: usize = N;
    const REGISTERS: usize = 16;

    #[inline(never)]
    unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline(always)]
    unsafe fn splat(value: T) -> Self {
        Self([value; N])
    }

    /// Not fused: without the instruction, that would be a library call.
    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        self * factor + addend
    }

    #[inline(always)]
    fn abs(self) -> Self {
        Self(self.0.map(T::abs))
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        Self(self.0.map(T::sqrt))
    }

    #[inline(always)]
    fn if_below(self, limit: Self, then: Self, otherwise: Self) -> Self {
        Self(from_fn(|i| if self.0[i] < limit.0[i] { then.0[i] } else { otherwise.0[i] }))
    }

    #[inline(always)]
    fn mantissa_as_exponent(self) -> Self {
        Self(self.0.map(T::mantissa_as_exponent))
    }

    #[inline(always)]
    fn sum(self) -> T {
        self.0.into_iter().fold(T::ZERO, |sum, lane| sum + lane)
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        [0, N / 2].map(|half| Self(from_fn(|i| [self, other][i % 2].0[half + i / 2])))
    }
}
