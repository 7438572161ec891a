//! The activations, on vectors. A NaN passes through each, and an infinity gives the limit.

use orthant_core::backend::Stored;
use orthant_core::backend::activation::{Approximations, GELU_TANH, LN_2, TANH_SERIES, approximations};

use super::{Float, Simd};

#[inline(always)]
fn constants<V: Simd>() -> Approximations {
    const { approximations(V::Real::FORMAT.real()) }
}

#[inline(always)]
pub fn polynomial<V: Simd>(x: V, coefficients: &[f64]) -> V {
    let mut value = x.constant(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        value = value.mul_add(x, x.constant(coefficient));
    }
    value
}

/// `eˣ` for `x ≤ 0`.
#[inline(always)]
pub fn exp<V: Simd>(x: V) -> V {
    // Adding this rounds to an integer, and leaves it, biased, in the low bits of the mantissa.
    let shifter =
        x.constant((3u64 << (V::Real::MANTISSA_BITS - 1)) as f64 + f64::from(V::Real::EXPONENT_BIAS));
    let shifted = x.mul_add(x.constant(std::f64::consts::LOG2_E), shifter);
    let power = shifted - shifter;
    let rest = power.mul_add(x.constant(-LN_2[1]), power.mul_add(x.constant(-LN_2[0]), x));
    let value = polynomial(rest, constants::<V>().exp_series) * shifted.mantissa_as_exponent();
    x.if_below(x.constant(constants::<V>().exp_floor), x.constant(0.0), value)
}

/// `x·share`, where a share of 0 gives 0 even if `x` is infinite.
#[inline(always)]
fn gated<V: Simd>(x: V, share: V) -> V {
    let zero = x.constant(0.0);
    x.if_below(x.constant(constants::<V>().exp_floor), zero, x * share)
}

#[inline(always)]
pub fn relu<V: Simd>(x: V) -> V {
    x.if_below(x.constant(0.0), x.constant(0.0), x)
}

#[inline(always)]
pub fn sigmoid<V: Simd>(x: V) -> V {
    let (zero, one) = (x.constant(0.0), x.constant(1.0));
    let decay = exp(zero - x.abs());
    x.if_below(zero, decay, one) / (one + decay)
}

#[inline(always)]
pub fn silu<V: Simd>(x: V) -> V {
    gated(x, sigmoid(x))
}

#[inline(always)]
pub fn gelu_tanh<V: Simd>(x: V) -> V {
    gated(x, sigmoid(x * (x * x).mul_add(x.constant(GELU_TANH[1]), x.constant(GELU_TANH[0]))))
}

#[inline(always)]
pub fn gelu<V: Simd>(x: V) -> V {
    let one = x.constant(1.0);
    let t = one / x.abs().mul_add(x.constant(0.25), one);
    let tail = exp(x * x * x.constant(-0.5)) * t * polynomial(t + t - one, constants::<V>().normal_tail);
    gated(x, x.if_below(x.constant(0.0), tail, one - tail))
}

#[inline(always)]
pub fn tanh<V: Simd>(x: V) -> V {
    let one = x.constant(1.0);
    let decay = exp(x.abs() * x.constant(-2.0));
    let far = x.if_below(x.constant(0.0), decay - one, one - decay) / (one + decay);
    x.abs().if_below(x.constant(constants::<V>().tanh_series_limit), x * polynomial(x * x, &TANH_SERIES), far)
}
