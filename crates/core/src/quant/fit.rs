//! Chooses the scales and codes of a block, for the least squared error.
//!
//! Each stretch of weights tries a few spacings of its codes, and takes the line that fits the best of
//! them. The scales are then rounded as the format demands, and the codes chosen again for those.

use std::ops::RangeInclusive;

use half::f16;

use super::blocks::Block;
use crate::backend::quant::{GROUP, Quant};

/// No format holds more, and below it no sum of squares overflows.
const LARGEST: f32 = 3e8;

/// The weight for a code is `scale·code − min`.
#[derive(Clone, Copy, Default)]
struct Line {
    scale: f32,
    min: f32,
}

type Codes = RangeInclusive<i8>;

/// The nearest of `codes`. Adding and taking away a large number rounds, in a way that vectorises everywhere.
#[inline]
fn nearest(value: f32, codes: &Codes) -> f32 {
    const SHIFTER: f32 = (3 << 22) as f32;
    value.max((*codes.start()).into()).min((*codes.end()).into()) + SHIFTER - SHIFTER
}

impl Line {
    #[inline]
    fn coder(self, codes: &Codes) -> impl Fn(f32) -> f32 {
        let inverse = if self.scale.abs() < f32::MIN_POSITIVE { 0.0 } else { self.scale.recip() };
        move |weight| nearest((weight + self.min) * inverse, codes)
    }

    /// The sums of the nearest codes, of their squares, and of their products with the weights.
    #[inline]
    fn moments(self, weights: &[f32], codes: &Codes) -> [f32; 3] {
        let (code_for, mut sums) = (self.coder(codes), [[0.0; 8]; 3]);
        for weights in weights.as_chunks::<8>().0 {
            for (lane, &weight) in weights.iter().enumerate() {
                let code = code_for(weight);
                sums[0][lane] += code;
                sums[1][lane] += code * code;
                sums[2][lane] += code * weight;
            }
        }
        sums.map(|lanes| lanes.iter().sum())
    }

    /// The sum of the squared errors of the nearest codes.
    #[inline]
    fn error(self, weights: &[f32], codes: &Codes) -> f32 {
        let (code_for, mut sums) = (self.coder(codes), [0.0; 8]);
        for weights in weights.as_chunks::<8>().0 {
            for (sum, &weight) in sums.iter_mut().zip(weights) {
                *sum += (self.scale * code_for(weight) - self.min - weight).powi(2);
            }
        }
        sums.iter().sum()
    }

    /// Stores each weight's nearest code, counted from `origin`.
    fn encode(self, weights: &[f32], codes: &Codes, origin: i8, into: &mut [u8]) {
        let code_for = self.coder(codes);
        into.iter_mut()
            .zip(weights)
            .for_each(|(code, &weight)| *code = (code_for(weight) as i8 - origin) as u8);
    }
}

fn extreme(values: impl IntoIterator<Item = f32>) -> f32 {
    values.into_iter().fold(0.0, |extreme, value| if value.abs() > extreme.abs() { value } else { extreme })
}

/// The candidate with the highest score.
fn best<T: Default>(candidates: impl Iterator<Item = (T, f32)>) -> T {
    candidates.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default().0
}

/// The best line through zero. The weight that is largest in size gets about the lowest code.
fn proportional(weights: &[f32], codes: &Codes) -> Line {
    let extreme = extreme(weights.iter().copied());
    best((-3..=3).map(|stretch| {
        let tried = Line { scale: extreme / (f32::from(*codes.start()) + 0.3 * stretch as f32), min: 0.0 };
        let [_, squares, products] = tried.moments(weights, codes);
        let scale = products / squares.max(1.0);
        (Line { scale, min: 0.0 }, scale * products)
    }))
}

/// The best line whose scale and `min` are not negative, for codes from 0.
fn affine(weights: &[f32], codes: &Codes) -> Line {
    let (low, high) =
        weights.iter().fold((0f32, f32::MIN), |(low, high), &weight| (low.min(weight), high.max(weight)));
    let (count, total) = (weights.len() as f32, weights.iter().sum::<f32>());
    best((-2..=4).map(|stretch| {
        let spare = 0.25 * stretch as f32;
        let scale = (high - low) / (f32::from(*codes.end()) + spare);
        let [sum, squares, products] =
            Line { scale, min: -low - spare / 2.0 * scale }.moments(weights, codes);
        let scale = ((count * products - sum * total) / (count * squares - sum * sum).max(1.0)).max(0.0);
        let mut line = Line { scale, min: (scale * sum - total) / count };
        if line.min < 0.0 {
            line = Line { scale: (products / squares.max(1.0)).max(0.0), min: 0.0 };
        }
        // How much of the weights' squares the line explains.
        (line, line.scale * products - line.min * total)
    }))
}

/// `value` as an `f16`'s bits, and as that `f16`'s value.
fn half(value: f32) -> Option<(u16, f32)> {
    // A subnormal with few digits is rounded up, or else the codes could not reach the weights.
    let step = f16::MIN_POSITIVE_SUBNORMAL.to_f32();
    let value =
        if value.abs() < 128.0 * step { ((value.abs() / step).ceil() * step).copysign(value) } else { value };
    Some(f16::from_f32(value)).filter(|half| half.is_finite()).map(|half| (half.to_bits(), half.to_f32()))
}

/// `value` as a multiple of `unit`.
fn factor(value: f32, unit: f32, factors: Codes) -> i8 {
    Line { scale: unit, min: 0.0 }.coder(&factors)(value) as i8
}

/// The block for `weights`, unless the format can't hold them.
pub fn nearest_block(quant: Quant, weights: &[f32]) -> Option<Block> {
    weights.iter().all(|weight| weight.abs() < LARGEST).then_some(())?;
    let mut block = Block::ZEROS;
    let groups = weights.as_chunks::<GROUP>().0;
    match quant {
        Quant::Q8_0 | Quant::Q4_0 => {
            let (codes, origin, ideal) = match quant {
                Quant::Q8_0 => (-127..=127, 0, extreme(weights.iter().copied()).abs() / 127.0),
                _ => (-8..=7, -8, proportional(weights, &(-8..=7)).scale),
            };
            let (bits, scale) = half(ideal)?;
            block.scales[0] = bits;
            Line { scale, min: 0.0 }.encode(weights, &codes, origin, &mut block.codes[0]);
        }
        Quant::Q4K | Quant::Q5K => {
            let codes = 0..=if quant == Quant::Q4K { 15 } else { 31 };
            let lines: [Line; 8] = std::array::from_fn(|group| affine(&groups[group], &codes));
            let (scale_bits, scale_unit) = half(extreme(lines.map(|line| line.scale)) / 63.0)?;
            let (min_bits, min_unit) = half(extreme(lines.map(|line| line.min)) / 63.0)?;
            block.scales[..2].copy_from_slice(&[scale_bits, min_bits]);
            for (group, line) in lines.into_iter().enumerate() {
                // Rounding one factor down can make up for rounding the other up.
                let around = |value: f32, unit: f32| {
                    [-0.5, 0.5].map(|nudge| factor(value + nudge * unit, unit, 0..=63))
                };
                let stored = |[scale, min]: [i8; 2]| Line {
                    scale: scale_unit * f32::from(scale),
                    min: min_unit * f32::from(min),
                };
                let pairs = around(line.scale, scale_unit)
                    .into_iter()
                    .flat_map(|scale| around(line.min, min_unit).map(|min| [scale, min]))
                    // So that no group is further off than zeros would be.
                    .chain([[0, 0]]);
                let factors =
                    best(pairs.map(|factors| (factors, -stored(factors).error(&groups[group], &codes))));
                block.scales[2 + group] = u16::from_le_bytes(factors.map(i8::cast_unsigned));
                stored(factors).encode(&groups[group], &codes, 0, &mut block.codes[group]);
            }
        }
        Quant::Q6K => {
            let (codes, stretches) = (-32..=31, weights.as_chunks::<16>().0);
            let scales: [f32; 16] =
                std::array::from_fn(|stretch| proportional(&stretches[stretch], &codes).scale);
            let (bits, unit) = half(extreme(scales) / -128.0)?;
            block.scales[0] = bits;
            for (stretch, into) in block.codes.as_flattened_mut().chunks_mut(16).enumerate() {
                // Codes can still be 0 with a factor of 1, so that is never worse than none.
                let least = unit.abs().copysign(scales[stretch]);
                let factor = factor(extreme([scales[stretch], least]), unit, -128..=127);
                block.scales[1 + stretch / 2] |= u16::from(factor as u8) << (stretch % 2 * 8);
                Line { scale: unit * f32::from(factor), min: 0.0 }.encode(
                    &stretches[stretch],
                    &codes,
                    -32,
                    into,
                );
            }
        }
    }
    Some(block)
}
