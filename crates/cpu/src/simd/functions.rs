//! Comparisons and elementary functions on vectors, for any values. Each is right to a few units in the last place.

use std::f64::consts::{FRAC_2_PI, LOG2_E, SQRT_2};

use orthant_core::backend::Stored;
use orthant_core::backend::activation::{LN_2, approximations};
use orthant_core::backend::functions::{Series, series};

use super::math::polynomial;
use super::{Float, Simd};

#[inline(always)]
pub fn constants<V: Simd>() -> Series {
    const { series(V::Real::FORMAT.real()) }
}

/// `then` in the lanes where `x` is not a NaN, and `otherwise` in the rest.
#[inline(always)]
fn if_number<V: Simd>(x: V, then: V, otherwise: V) -> V {
    x.constant(-1.0).if_below(x.abs(), then, otherwise)
}

/// The larger, or a NaN if either is one.
#[inline(always)]
pub fn max<V: Simd>(x: V, y: V) -> V {
    if_number(y, x.if_below(y, y, x), y)
}

/// The smaller, or a NaN if either is one.
#[inline(always)]
pub fn min<V: Simd>(x: V, y: V) -> V {
    if_number(y, y.if_below(x, y, x), y)
}

/// 1 or 0.
#[inline(always)]
pub fn is_at_most<V: Simd>(x: V, y: V) -> V {
    let (zero, one) = (x.constant(0.0), x.constant(1.0));
    y.if_below(x, zero, if_number(x.abs() + y.abs(), one, zero))
}

/// 1 or 0.
#[inline(always)]
pub fn is_equal<V: Simd>(x: V, y: V) -> V {
    x.if_below(y, x.constant(0.0), is_at_most(x, y))
}

/// `then` where `condition` is not zero.
#[inline(always)]
pub fn select<V: Simd>(condition: V, then: V, otherwise: V) -> V {
    condition.constant(0.0).if_below(condition.abs(), then, if_number(condition, otherwise, then))
}

/// Adding this leaves an integer in the low bits of the mantissa.
#[inline(always)]
fn shifter<V: Simd>() -> f64 {
    (3u64 << (V::Real::MANTISSA_BITS - 1)) as f64
}

/// The nearest integer, for a value that is far from filling the mantissa.
#[inline(always)]
fn round<V: Simd>(x: V) -> V {
    (x + x.constant(shifter::<V>())) - x.constant(shifter::<V>())
}

/// For an integer that is the exponent of a normal number.
#[inline(always)]
fn power_of_two<V: Simd>(exponent: V) -> V {
    (exponent + exponent.constant(shifter::<V>() + f64::from(V::Real::EXPONENT_BIAS))).mantissa_as_exponent()
}

#[inline(always)]
pub fn exp<V: Simd>(x: V) -> V {
    let (zero, limit) = (x.constant(0.0), x.constant(constants::<V>().exp_limit));
    // An underflow is slow on some processors, so those lanes don't get that far.
    let bounded = x.if_below(zero - limit, zero, limit.if_below(x, limit, x));
    let power = round(bounded * x.constant(LOG2_E));
    let rest = power.mul_add(x.constant(-LN_2[1]), power.mul_add(x.constant(-LN_2[0]), bounded));
    let half = round(power * x.constant(0.5));
    let near_one = polynomial(rest, const { approximations(V::Real::FORMAT.real()).exp_series });
    x.if_below(zero - limit, zero, near_one * power_of_two(half) * power_of_two(power - half))
}

#[inline(always)]
pub fn ln<V: Simd>(x: V) -> V {
    let (zero, one) = (x.constant(0.0), x.constant(1.0));
    // This makes a subnormal normal, and keeps the inverse of a large power normal.
    let shift = x.if_below(one, x.constant(60.0), x.constant(-60.0));
    let scaled = x * power_of_two(shift);
    let power = (scaled * x.constant(SQRT_2)).exponent();
    let (mantissa, power) = (scaled * power_of_two(zero - power), power - shift);
    let z = (mantissa - one) / (mantissa + one);
    let small = power.mul_add(x.constant(LN_2[1]), (z + z) * polynomial(z * z, constants::<V>().atanh));
    let finite = x.if_below(x.constant(f64::INFINITY), power.mul_add(x.constant(LN_2[0]), small), x);
    zero.if_below(x, finite, select(x, x.constant(f64::NAN), x.constant(f64::NEG_INFINITY)))
}

/// The sine, or the cosine, of angles within [`Series::angle_limit`].
#[inline(always)]
pub fn sine<V: Simd>(x: V, is_cosine: bool) -> V {
    let (quarters, mut rest) = (round(x * x.constant(FRAC_2_PI)), x);
    for part in constants::<V>().half_pi {
        rest = quarters.mul_add(x.constant(-part), rest);
    }
    let turns = (quarters + x.constant(is_cosine.into())) * x.constant(0.25);
    // The four quadrants are 0, 1/4, ±1/2 and −1/4.
    let (quadrant, eighth) = (turns - round(turns), x.constant(0.125));
    let sine = rest * polynomial(rest * rest, constants::<V>().sine);
    let cosine = polynomial(rest * rest, constants::<V>().cosine);
    let value = (quadrant.abs() - x.constant(0.25)).abs().if_below(eighth, cosine, sine);
    (quadrant - eighth).abs().if_below(x.constant(0.25), value, value * x.constant(-1.0))
}
