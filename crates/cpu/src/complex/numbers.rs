//! Complex arithmetic on scalars and on vectors alike, with the two parts apart.

use std::ops::{Add, Mul, Sub};

use crate::simd::{Arithmetic, Float, Simd};

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Complex<T> {
    pub re: T,
    pub im: T,
}

impl<T: Arithmetic> Add for Complex<T> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl<T: Arithmetic> Sub for Complex<T> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl<T: Arithmetic> Mul for Complex<T> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self { re: self.re * other.re - self.im * other.im, im: self.re * other.im + self.im * other.re }
    }
}

impl<T: Arithmetic> Complex<T> {
    #[inline(always)]
    pub fn times(self, real: T) -> Self {
        Self { re: self.re * real, im: self.im * real }
    }

    /// That of the modulus.
    #[inline(always)]
    pub fn square(self) -> T {
        self.re * self.re + self.im * self.im
    }

    #[inline(always)]
    pub fn over(self, real: T) -> Self {
        Self { re: self.re / real, im: self.im / real }
    }
}

impl<T: Float> Complex<T> {
    pub const ZERO: Self = Self::real(T::ZERO);
    pub const ONE: Self = Self::real(T::ONE);

    #[inline(always)]
    pub const fn real(re: T) -> Self {
        Self { re, im: T::ZERO }
    }

    #[inline(always)]
    pub fn conj(self) -> Self {
        Self { im: -self.im, ..self }
    }
}

/// Each `unsafe` function needs that `V` can run.
impl<V: Simd> Complex<V> {
    #[inline(always)]
    pub unsafe fn splat(value: Complex<V::Real>) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self { re: V::splat(value.re), im: V::splat(value.im) } }
    }

    /// `self + a·b`.
    #[inline(always)]
    pub unsafe fn plus_product(self, a: Self, b: Complex<V::Real>) -> Self {
        // SAFETY: the caller's promise.
        let (re, im, negated_im) = unsafe { (V::splat(b.re), V::splat(b.im), V::splat(-b.im)) };
        Self {
            re: a.im.mul_add(negated_im, a.re.mul_add(re, self.re)),
            im: a.re.mul_add(im, a.im.mul_add(re, self.im)),
        }
    }

    /// `self − a·b`.
    #[inline(always)]
    pub unsafe fn minus_product(self, a: Self, b: Complex<V::Real>) -> Self {
        // SAFETY: the caller's promise.
        unsafe { self.plus_product(a, Complex { re: -b.re, im: -b.im }) }
    }

    #[inline(always)]
    pub unsafe fn divided(self, by: &Divisor<V::Real>) -> Self {
        // SAFETY: the caller's promise.
        unsafe { self.times(V::splat(by.scale)).over(V::splat(by.size)) * Self::splat(by.turn) }
    }
}

/// Smith's division: a quotient is the dividend times `scale`, over `size`, times `turn`.
pub struct Divisor<T> {
    /// It keeps `size` finite.
    scale: T,
    size: T,
    /// One of its parts is ±1, and the other is no larger.
    turn: Complex<T>,
}

impl<T: Float> Divisor<T> {
    #[inline(always)]
    pub fn new(Complex { re, im }: Complex<T>) -> Self {
        let is_steep = im.abs() > re.abs();
        let (larger, smaller) = if is_steep { (im, re) } else { (re, im) };
        let (ratio, scale) = (smaller / larger, if larger.abs() > T::ONE { T::nearest(0.5) } else { T::ONE });
        let turn =
            if is_steep { Complex { re: ratio, im: -T::ONE } } else { Complex { re: T::ONE, im: -ratio } };
        Self { scale, size: larger * scale + smaller * scale * ratio, turn }
    }
}
