//! Random inputs.

use orthant::{Element, bf16, c32, c64, f16};
use rayon::prelude::*;

/// A real or complex element, with its conversions.
pub trait Value: Element + bytemuck::Pod {
    /// The distance from 1 to the next value.
    const EPSILON: f64;

    /// The nearest value. A real type never asks for the imaginary part.
    fn of_parts(re: f32, im: impl FnOnce() -> f32) -> Self;

    /// The exact value.
    fn wide(self) -> c64;

    /// The nearest value.
    fn of(value: f32) -> Self {
        Self::of_parts(value, || 0.0)
    }

    /// The conjugate of a value whose parts are exact in `f32`.
    fn conjugate(self) -> Self {
        Self::of_parts(self.wide().re as f32, || -self.wide().im as f32)
    }
}

/// A real element.
pub trait Number: Value + Into<f64> {}
impl<T: Value + Into<f64>> Number for T {}

macro_rules! number {
    ($($type:ty: $digits:literal, $of:expr);+) => {$(
        impl Value for $type {
            const EPSILON: f64 = 2.0 / (1u64 << $digits) as f64;

            fn of_parts(re: f32, _: impl FnOnce() -> f32) -> Self {
                $of(re)
            }

            fn wide(self) -> c64 {
                f64::from(self).into()
            }
        }
    )+};
}
number!(f16: 11, f16::from_f32; bf16: 8, bf16::from_f32; f32: 24, f32::from; f64: 53, f64::from);

macro_rules! complex {
    ($($type:ty: $real:ty),+) => {$(
        impl Value for $type {
            const EPSILON: f64 = <$real as Value>::EPSILON;

            fn of_parts(re: f32, im: impl FnOnce() -> f32) -> Self {
                Self::new(re.into(), im().into())
            }

            fn wide(self) -> c64 {
                c64::new(self.re.into(), self.im.into())
            }
        }
    )+};
}
complex!(c32: f32, c64: f64);

/// Like the macro `$otherwise`, but for a kind that may be complex too.
#[macro_export]
macro_rules! with_complex_or {
    ($otherwise:ident, $kind:expr, $type:ident => $body:expr) => {
        match $kind {
            orthant_peers::Kind::C32 => {
                type $type = orthant::c32;
                $body
            }
            orthant_peers::Kind::C64 => {
                type $type = orthant::c64;
                $body
            }
            real => $crate::$otherwise!(real, $type => $body),
        }
    };
}

/// Evaluates `$body` with `$type` naming the Rust type of a peer's `Kind`, which is real.
#[macro_export]
macro_rules! with_kind {
    ($kind:expr, $type:ident => $body:expr) => {
        match $kind {
            orthant_peers::Kind::F16 => {
                type $type = orthant::f16;
                $body
            }
            orthant_peers::Kind::Bf16 => {
                type $type = orthant::bf16;
                $body
            }
            orthant_peers::Kind::F32 => {
                type $type = f32;
                $body
            }
            orthant_peers::Kind::F64 => {
                type $type = f64;
                $body
            }
            orthant_peers::Kind::C32 | orthant_peers::Kind::C64 => unreachable!("this work is real"),
        }
    };
}

/// Like [`with_kind`], for a kind that is `f32` or `f64`.
#[macro_export]
macro_rules! with_real {
    ($kind:expr, $type:ident => $body:expr) => {
        if $kind == orthant_peers::Kind::F64 {
            type $type = f64;
            $body
        } else {
            type $type = f32;
            $body
        }
    };
}

/// Values spread evenly from −1 to 1, the same ones for the same seed.
pub fn random<T: Value>(seed: u64, len: usize) -> Vec<T> {
    let mut values = bytemuck::zeroed_vec(len);
    values.par_chunks_mut(1 << 20).enumerate().for_each(|(index, chunk)| {
        // Streams from similar seeds are correlated, and their forks are not.
        let mut random = fastrand::Rng::with_seed(seed << 32 | index as u64).fork();
        chunk.fill_with(|| T::of_parts(random.f32() * 2.0 - 1.0, || random.f32() * 2.0 - 1.0));
    });
    values
}
