//! A real in each lane of a vector, or a complex number in each lane of two.

use std::ops::{Add, Mul, Sub};

use crate::complex::Complex;
use crate::simd::{Float, Simd};

/// In memory it is [`PARTS`](Self::PARTS) vectors, with the real parts first.
pub trait Number: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    type V: Simd;
    /// One lane, as a matrix stores it.
    type Element;
    /// It divides many numbers by one.
    type Divisor: Copy;
    const PARTS: usize;

    fn from_real(re: Self::V) -> Self;
    /// A real ignores the second part.
    fn from_parts(parts: [Self::V; 2]) -> Self;
    /// From the vectors that hold a run of elements as a matrix stores them. A real ignores the second.
    fn from_run(run: [Self::V; 2]) -> Self;
    fn re(self) -> Self::V;
    fn im(self) -> Option<Self::V>;
    fn conjugate_if(self, condition: bool) -> Self;
    fn scaled(self, by: Self::V) -> Self;
    /// `self + a·b`.
    fn add_product(self, a: Self, b: Self) -> Self;
    /// `sum + |self|²`.
    fn add_square_to(self, sum: Self::V) -> Self::V;
    /// `self` in the lanes where `low < high`, and `otherwise` in the rest.
    fn where_below(self, low: Self::V, high: Self::V, otherwise: Self) -> Self;
    /// The larger of `|re|` and `|im|`.
    fn largest_part(self) -> Self::V;
    /// What pivots are compared by.
    fn size(self) -> Self::V;
    /// Near enough for an estimate.
    fn about_modulus(self) -> Self::V;
    /// Its square must neither overflow nor vanish.
    fn inverse(self) -> Self;
    fn divisor(self) -> Self::Divisor;
    fn divide(self, by: Self::Divisor) -> Self;

    /// `self − a·b`.
    #[inline(always)]
    fn subtract_product(self, a: Self, b: Self) -> Self {
        self.add_product(a.scaled(a.re().constant(-1.0)), b)
    }

    /// The element at `from`, in every lane. The vectors must be able to run.
    #[inline(always)]
    unsafe fn splat_from(from: *const Lane<Self>) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::from_parts([Self::V::splat(*from), Self::V::splat(*from.add(Self::PARTS - 1))]) }
    }

    /// Vector `index` of a run of `count` elements, up to one for each lane, with zeros past its end.
    #[inline(always)]
    unsafe fn vector_of_run(from: *const Lane<Self>, count: usize, index: usize) -> Self::V {
        let (skipped, lanes) = (index * Self::V::LANES, Self::V::LANES);
        // SAFETY: the caller's promise that the vectors can run, and that the run is valid.
        unsafe {
            match (Self::PARTS * count).saturating_sub(skipped) {
                0 => Self::V::splat(Float::ZERO),
                left => Self::V::load_from(from.add(skipped), left.min(lanes)),
            }
        }
    }

    /// A run of `count` elements, up to one for each lane, and then zeros.
    #[inline(always)]
    unsafe fn load_run(from: *const Lane<Self>, count: usize) -> Self {
        // SAFETY: as in `vector_of_run`.
        unsafe {
            Self::from_run([
                Self::vector_of_run(from, count, 0),
                Self::vector_of_run(from, count, Self::PARTS - 1),
            ])
        }
    }
}

/// The type of one lane of a part.
pub type Lane<N> = <<N as Number>::V as Simd>::Real;

/// Implements methods that must all be inlined.
macro_rules! inlined {
    ($($method:item)+) => { $(#[inline(always)] $method)+ };
}

impl<V: Simd> Number for V {
    type V = V;
    type Element = V::Real;
    type Divisor = V;
    const PARTS: usize = 1;

    inlined! {
        fn from_real(re: V) -> V { re }
        fn from_parts(parts: [V; 2]) -> V { parts[0] }
        fn from_run(run: [V; 2]) -> V { run[0] }
        fn re(self) -> V { self }
        fn im(self) -> Option<V> { None }
        fn conjugate_if(self, _: bool) -> V { self }
        fn scaled(self, by: V) -> V { self * by }
        fn add_product(self, a: V, b: V) -> V { a.mul_add(b, self) }
        fn add_square_to(self, sum: V) -> V { self.mul_add(self, sum) }
        fn where_below(self, low: V, high: V, otherwise: V) -> V { low.if_below(high, self, otherwise) }
        fn largest_part(self) -> V { self.abs() }
        fn size(self) -> V { self.abs() }
        fn about_modulus(self) -> V { self.abs() }
        fn inverse(self) -> V { self.constant(1.0) / self }
        fn divisor(self) -> V { self }
        fn divide(self, by: V) -> V { self / by }
    }
}

impl<V: Simd> Number for Complex<V> {
    type V = V;
    type Element = Complex<V::Real>;
    /// The scale, the size and the turn of Smith's division, as `complex/numbers.rs` has them.
    type Divisor = (V, V, Self);
    const PARTS: usize = 2;

    inlined! {
        fn from_real(re: V) -> Self { Self { re, im: re.constant(0.0) } }
        fn from_parts([re, im]: [V; 2]) -> Self { Self { re, im } }
        fn re(self) -> V { self.re }
        fn im(self) -> Option<V> { Some(self.im) }
        fn scaled(self, by: V) -> Self { self.times(by) }
        fn add_square_to(self, sum: V) -> V { self.re.mul_add(self.re, self.im.mul_add(self.im, sum)) }
        fn largest_part(self) -> V { self.re.abs().max(self.im.abs()) }
        fn inverse(self) -> Self { self.conjugate_if(true).over(self.add_square_to(self.re.constant(0.0))) }
        fn divide(self, (scale, size, turn): Self::Divisor) -> Self { self.times(scale).over(size) * turn }

        /// One more perfect shuffle than these would change nothing, so they undo one.
        fn from_run(mut run: [V; 2]) -> Self {
            for _ in 0..V::LANES.ilog2() {
                run = run[0].interleave(run[1]);
            }
            Self::from_parts(run)
        }

        fn conjugate_if(self, condition: bool) -> Self {
            Self { im: self.im * self.im.constant(if condition { -1.0 } else { 1.0 }), ..self }
        }

        fn add_product(self, a: Self, b: Self) -> Self {
            let negated = a.im * a.im.constant(-1.0);
            Self {
                re: negated.mul_add(b.im, a.re.mul_add(b.re, self.re)),
                im: a.re.mul_add(b.im, a.im.mul_add(b.re, self.im)),
            }
        }

        fn where_below(self, low: V, high: V, otherwise: Self) -> Self {
            Self { re: low.if_below(high, self.re, otherwise.re), im: low.if_below(high, self.im, otherwise.im) }
        }

        /// Half of LAPACK's `|re| + |im|`, which can't overflow. The halves of the least numbers would be zero.
        fn size(self) -> V {
            let (re, im, half) = (self.re.abs(), self.im.abs(), self.re.constant(0.5));
            let halves = re.mul_add(half, im * half);
            re.constant(0.0).if_below(halves, halves, re + im)
        }

        /// It is right on average over all angles, and squares nothing.
        fn about_modulus(self) -> V {
            let weight = self.re.constant(std::f64::consts::FRAC_PI_4);
            self.re.abs().mul_add(weight, self.im.abs() * weight)
        }

        fn divisor(self) -> Self::Divisor {
            let (Self { re, im }, one) = (self, self.re.constant(1.0));
            let Self { re: larger, im: smaller } = Self { re: im, im: re }.where_below(re.abs(), im.abs(), self);
            let (ratio, scale) = (smaller / larger, one.if_below(larger.abs(), one.constant(0.5), one));
            let turn = Self { re: ratio, im: one }.where_below(re.abs(), im.abs(), Self { re: one, im: ratio });
            (scale, (smaller * scale).mul_add(ratio, larger * scale), turn.conjugate_if(true))
        }
    }
}
