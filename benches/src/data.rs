//! Random inputs.

use orthant::{Element, bf16, f16};
use rayon::prelude::*;

/// An element that converts to and from `f64`.
pub trait Number: Element + bytemuck::Pod + Into<f64> {
    /// The distance from 1 to the next value.
    const EPSILON: f64;

    /// The nearest value.
    fn of(value: f32) -> Self;
}

macro_rules! number {
    ($($type:ty: $digits:literal, $of:expr);+) => {$(
        impl Number for $type {
            const EPSILON: f64 = 2.0 / (1u64 << $digits) as f64;

            fn of(value: f32) -> Self {
                $of(value)
            }
        }
    )+};
}
number!(f16: 11, f16::from_f32; bf16: 8, bf16::from_f32; f32: 24, f32::from; f64: 53, f64::from);

/// Evaluates `$body` with `$type` naming the Rust type of a peer's `Kind`.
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
pub fn random<T: Number>(seed: u64, len: usize) -> Vec<T> {
    let mut values = bytemuck::zeroed_vec(len);
    values.par_chunks_mut(1 << 20).enumerate().for_each(|(index, chunk)| {
        // Streams from similar seeds are correlated, and their forks are not.
        let mut random = fastrand::Rng::with_seed(seed << 32 | index as u64).fork();
        chunk.fill_with(|| T::of(random.f32() * 2.0 - 1.0));
    });
    values
}
