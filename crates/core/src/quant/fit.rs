//! Chooses the scales and codes of a block, for the least squared error.
//!
//! Each stretch of weights tries a few spacings of its codes, and takes the line that fits the best of
//! them. The scales are then rounded as the format demands, and the codes chosen again for those.

use std::ops::RangeInclusive;

use half::{bf16, f16};

use super::blocks::{Block, power_of_two};
use crate::backend::quant::{Factors, GROUP, Quant, Spec, Unit};

/// No `f16` scale reaches more, and below it no sum of squares overflows.
const LARGEST: f32 = 3e8;

/// The weight for a code is `scale·code − min`.
#[derive(Clone, Copy, Default)]
struct Line {
    scale: f32,
    min: f32,
}

/// The values that codes stand for.
trait Codes {
    /// The lowest and the highest.
    fn ends(&self) -> [f32; 2];

    fn nearest(&self, value: f32) -> f32;

    /// What a block holds for one of them.
    fn stored(&self, code: f32) -> u8;

    /// How far apart the spacings that are tried put the lowest code.
    fn stretch(&self) -> f32;
}

/// Every integer of a range, stored with an offset.
struct Even(RangeInclusive<i8>, usize);

impl Codes for Even {
    #[inline]
    fn ends(&self) -> [f32; 2] {
        [*self.0.start(), *self.0.end()].map(f32::from)
    }

    /// Adding and taking away a large number rounds, in a way that vectorises everywhere.
    #[inline]
    fn nearest(&self, value: f32) -> f32 {
        const SHIFTER: f32 = (3 << 22) as f32;
        value.max(self.ends()[0]).min(self.ends()[1]) + SHIFTER - SHIFTER
    }

    fn stored(&self, code: f32) -> u8 {
        (code as i8 + self.1 as i8) as u8
    }

    fn stretch(&self) -> f32 {
        0.3
    }
}

/// A table, stored by place.
impl Codes for [f32; 16] {
    fn ends(&self) -> [f32; 2] {
        [f32::min, f32::max].map(|end| self.iter().copied().fold(0.0, end))
    }

    #[inline]
    fn nearest(&self, value: f32) -> f32 {
        self.iter().fold(
            self[0],
            |best, &code| if (code - value).abs() < (best - value).abs() { code } else { best },
        )
    }

    fn stored(&self, code: f32) -> u8 {
        self.iter().position(|&own| own == code).unwrap_or(0) as u8
    }

    fn stretch(&self) -> f32 {
        4.0
    }
}

impl Line {
    #[inline]
    fn coder(self, codes: &impl Codes) -> impl Fn(f32) -> f32 {
        let inverse = if self.scale.abs() < f32::MIN_POSITIVE { 0.0 } else { self.scale.recip() };
        move |weight| codes.nearest((weight + self.min) * inverse)
    }

    /// The sums of the nearest codes, of their squares, and of their products with the weights.
    #[inline]
    fn moments(self, weights: &[f32], codes: &impl Codes) -> [f32; 3] {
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
    fn error(self, weights: &[f32], codes: &impl Codes) -> f32 {
        let (code_for, mut sums) = (self.coder(codes), [0.0; 8]);
        for weights in weights.as_chunks::<8>().0 {
            for (sum, &weight) in sums.iter_mut().zip(weights) {
                *sum += (self.scale * code_for(weight) - self.min - weight).powi(2);
            }
        }
        sums.iter().sum()
    }

    /// Stores each weight's nearest code.
    fn encode(self, weights: &[f32], codes: &impl Codes, into: &mut [u8]) {
        let code_for = self.coder(codes);
        into.iter_mut().zip(weights).for_each(|(code, &weight)| *code = codes.stored(code_for(weight)));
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
fn proportional(weights: &[f32], codes: &impl Codes) -> Line {
    let extreme = extreme(weights.iter().copied());
    best((-3..=3).map(|stretch| {
        let tried = Line { scale: extreme / (codes.ends()[0] + codes.stretch() * stretch as f32), min: 0.0 };
        let [_, squares, products] = tried.moments(weights, codes);
        let scale = products / squares.max(1.0);
        (Line { scale, min: 0.0 }, scale * products)
    }))
}

/// The best line for codes from 0. Its scale is not negative, and nor is its `min` unless that `is_signed`.
fn affine(weights: &[f32], codes: &impl Codes, is_signed: bool) -> Line {
    let (low, high) =
        weights.iter().fold((if is_signed { f32::MAX } else { 0.0 }, f32::MIN), |(low, high), &weight| {
            (low.min(weight), high.max(weight))
        });
    let (count, total) = (weights.len() as f32, weights.iter().sum::<f32>());
    best((-2..=4).map(|stretch| {
        let spare = 0.25 * stretch as f32;
        let scale = (high - low) / (codes.ends()[1] + spare);
        let [sum, squares, products] =
            Line { scale, min: -low - spare / 2.0 * scale }.moments(weights, codes);
        let scale = ((count * products - sum * total) / (count * squares - sum * sum).max(1.0)).max(0.0);
        let mut line = Line { scale, min: (scale * sum - total) / count };
        if line.min < 0.0 && !is_signed {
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
fn factor(value: f32, unit: f32, factors: RangeInclusive<i8>) -> i8 {
    Line { scale: unit, min: 0.0 }.coder(&Even(factors, 0))(value) as i8
}

/// Encodes `weights` by the best of some stored scales, each with its line, and gives that one. Callers list zeros
/// too, so that no stretch is further off than zeros would be.
fn encode_best<T: Default>(
    candidates: impl IntoIterator<Item = (T, Line)>,
    weights: &[f32],
    codes: &impl Codes,
    into: &mut [u8],
) -> T {
    let (scales, line) =
        best(candidates.into_iter().map(|(scales, line)| ((scales, line), -line.error(weights, codes))));
    line.encode(weights, codes, into);
    scales
}

/// The block for `weights`, unless the format can't hold them.
pub fn nearest_block(quant: Quant, weights: &[f32]) -> Option<Block> {
    let spec = quant.spec();
    weights
        .iter()
        .all(|weight| weight.abs() < if spec.unit == Unit::Bf16 { f32::MAX / 4.0 } else { LARGEST })
        .then_some(())?;
    let (offset, levels) = (spec.offset as i8, 1 << (spec.low_bits + spec.high_bits).min(6));
    match (quant, spec.table.map(|table| table.map(|code| f32::from(code - offset)))) {
        (Quant::Mxfp4, Some(table)) => Some(with_power_of_two(weights, &table)),
        (_, Some(table)) => fitted(&spec, weights, &table),
        (Quant::Q8_0, _) => {
            let (bits, scale) = half(extreme(weights.iter().copied()).abs() / 127.0)?;
            let mut block = Block { units: [bits, 0], ..Block::ZEROS };
            Line { scale, min: 0.0 }.encode(weights, &Even(-127..=127, 0), &mut block.codes);
            Some(block)
        }
        (Quant::Ternary, _) => fitted(&spec, weights, &Even(-1..=1, 1)),
        _ => fitted(&spec, weights, &Even(-offset..=levels - 1 - offset, spec.offset)),
    }
}

fn fitted(spec: &Spec, weights: &[f32], codes: &impl Codes) -> Option<Block> {
    let (mut block, len) = (Block::ZEROS, if spec.has_halves() { GROUP / 2 } else { GROUP });
    let line_for = |weights| match spec.has_min {
        true => affine(weights, codes, spec.factors == Factors::Ones),
        false => proportional(weights, codes),
    };
    if spec.factors == Factors::Ones {
        let line = line_for(weights);
        let [(scale_bits, scale), (min_bits, min)] = [half(line.scale)?, half(line.min)?];
        let candidates = [([scale_bits, min_bits], Line { scale, min }), Default::default()];
        block.units = encode_best(candidates, weights, codes, &mut block.codes);
        return Some(block);
    }
    let mut lines = [Line::default(); 16];
    lines.iter_mut().zip(weights.chunks(len)).for_each(|(line, weights)| *line = line_for(weights));
    // The largest scale gets the factor that is largest in size.
    let (factors, largest) = match spec.factors {
        Factors::NibbleHalves => (0..=15, 15.0),
        Factors::Bytes => (0..=63, 63.0),
        _ if spec.high_bits == 2 => (-128..=127, -128.0),
        _ => (-32..=31, -32.0),
    };
    let (scale_bits, scale_unit) = half(extreme(lines.map(|line| line.scale)) / largest)?;
    let (min_bits, min_unit) = half(extreme(lines.map(|line| line.min)) / largest)?;
    block.units = [scale_bits, min_bits];
    for (at, (weights, into)) in weights.chunks(len).zip(block.codes.chunks_mut(len)).enumerate() {
        // Rounding one factor down can make up for rounding the other up.
        let around = |value: f32, unit: f32| {
            [-0.5, 0.5].map(|nudge| factor(value + nudge * unit, unit, factors.clone()))
        };
        let mins = &around(lines[at].min, min_unit)[..spec.units()];
        let pairs = around(lines[at].scale, scale_unit)
            .into_iter()
            .flat_map(|scale| mins.iter().map(move |&min| [scale, min]));
        let candidates = pairs.chain([[0, 0]]).map(|[scale, min]| {
            let line = Line { scale: scale_unit * f32::from(scale), min: min_unit * f32::from(min) };
            ([scale, min].map(i8::cast_unsigned), line)
        });
        let [scale, min] = encode_best(candidates, weights, codes, into);
        match spec.factors {
            Factors::Bytes => block.factors[2 * at..][..2].copy_from_slice(&[scale, min]),
            Factors::NibbleHalves => block.factors[at] = scale | min << 4,
            _ => block.factors[at] = scale,
        }
    }
    Some(block)
}

/// It tries the two scales that put the largest weight on either side of the largest code.
fn with_power_of_two(weights: &[f32], codes: &[f32; 16]) -> Block {
    let (mut block, largest) = (Block::ZEROS, extreme(weights.iter().copied()).abs() / codes.ends()[1]);
    let exponent = (largest.to_bits() >> 23) as u8 + u8::from(largest >= f32::MIN_POSITIVE);
    // In this unit, no square overflows.
    let unit = bf16::from_bits(power_of_two(exponent)).to_f32();
    let scaled: [f32; GROUP] = std::array::from_fn(|at| weights[at] / unit);
    let candidates =
        [1, 0].map(|more| (power_of_two(exponent + more), Line { scale: f32::from(1 + more), min: 0.0 }));
    block.units[0] = encode_best(candidates, &scaled, codes, &mut block.codes);
    block
}
