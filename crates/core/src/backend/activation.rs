//! The activations, and the constants of the approximations that the CPU and WGSL kernels share.
//!
//! Polynomials list their coefficients from the highest power down.

use crate::backend::Real;

/// [`crate::Activation`], but exhaustive. GPU kernels switch on these numbers; 0 is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Activation {
    Relu = 1,
    Gelu = 2,
    GeluTanh = 3,
    Silu = 4,
    Sigmoid = 5,
    Tanh = 6,
}

impl From<crate::Activation> for Activation {
    fn from(activation: crate::Activation) -> Self {
        match activation {
            crate::Activation::Relu => Self::Relu,
            crate::Activation::Gelu => Self::Gelu,
            crate::Activation::GeluTanh => Self::GeluTanh,
            crate::Activation::Silu => Self::Silu,
            crate::Activation::Sigmoid => Self::Sigmoid,
            crate::Activation::Tanh => Self::Tanh,
        }
    }
}

/// `GeluTanh` is `x·sigmoid(x·(c₀ + c₁·x²))`.
pub const GELU_TANH: [f64; 2] = [1.5957691216057308, 0.07135481627260025];

/// ln 2 in two parts; the first has so few bits that its multiples are exact, in `f32` too.
pub const LN_2: [f64; 2] = [0.693359375, -0.00021219444005469057];

/// `tanh(x)/x` near zero, in `x²`.
pub const TANH_SERIES: [f64; 5] = [62.0 / 2835.0, -17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0, 1.0];

/// What depends on the precision.
#[derive(Clone, Copy, Debug)]
pub struct Approximations {
    /// `eˣ` for `|x| ≤ ln(2)/2`.
    pub exp_series: &'static [f64],
    /// `eˣ` is taken as zero below this, where it is about to be subnormal.
    pub exp_floor: f64,
    /// [`TANH_SERIES`] is used below this magnitude, where the formula in `eˣ` cancels.
    pub tanh_series_limit: f64,
    /// `P` in `Φ(−a) = exp(−a²/2)·t·P(2t − 1)`, with `t = 1/(1 + a/4)`. It is a Chebyshev
    /// interpolant over the `a` for which the exponential is above its floor.
    pub normal_tail: &'static [f64],
}

const fn exp_series<const TERMS: usize>() -> [f64; TERMS] {
    let mut series = [1.0; TERMS];
    let mut power = 1;
    while power < TERMS {
        series[TERMS - 1 - power] = series[TERMS - power] / power as f64;
        power += 1;
    }
    series
}

/// The approximations that are accurate to `real`.
pub const fn approximations(real: Real) -> Approximations {
    match real {
        Real::F32 => Approximations {
            exp_series: &const { exp_series::<8>() },
            exp_floor: -84.0,
            tanh_series_limit: 0.25,
            normal_tail: &[
                0.0001164350016715547,
                -0.00041819656631435144,
                -0.0009126702886027954,
                0.0019015460688543953,
                0.015105922929313677,
                0.04662738776559695,
                0.09678399233938388,
                0.1519742906571495,
                0.1888212862087743,
            ],
        },
        Real::F64 => Approximations {
            exp_series: &const { exp_series::<14>() },
            exp_floor: -700.0,
            tanh_series_limit: 0.04,
            normal_tail: &[
                -5.648206162439588e-10,
                2.9838215882974787e-09,
                -1.8015994737010048e-09,
                -1.8985023020464437e-08,
                3.590392817469881e-08,
                6.649724656526802e-08,
                -2.5279920830167843e-07,
                -1.57026083859172e-07,
                1.4786552372424198e-06,
                1.791884380887574e-07,
                -8.785709728557394e-06,
                -4.771121524115225e-07,
                5.7773638160572316e-05,
                3.333609183605451e-05,
                -0.00040770460250461277,
                -0.000869923093660389,
                0.001885047240866252,
                0.015099143722844781,
                0.04663046448994012,
                0.09678435018555114,
                0.15197416049297277,
                0.18882128260393788,
            ],
        },
    }
}
