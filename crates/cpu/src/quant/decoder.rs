//! Decodes one group of several rows, a row to each lane. `Quant` describes the layout.

use orthant_core::backend::quant::{Factors, Quant, Spec, Unit};

use super::tiles::{SuperBlock, TILE_ROWS};
use super::words::Words;
use crate::simd::Simd;
use crate::{bf16, f16};

/// The format is `Quant::ALL[QUANT]`.
#[derive(Clone, Copy)]
pub struct Group<W: Words, const QUANT: usize> {
    low: *const u32,
    high: *const u32,
    /// The high bits, if they lie with the scales.
    high_scales: W,
    /// For each half of the group.
    pub scales: [W::Floats; 2],
    pub mins: [W::Floats; 2],
}

impl<W: Words, const QUANT: usize> Group<W, QUANT> {
    pub const SPEC: Spec = Quant::ALL[QUANT].spec();

    /// Group `index` of `super_block`, from row `lane` of the tile on.
    ///
    /// # Safety
    /// `W` can run, the super-block has this format and this group, and it outlives the result.
    #[inline(always)]
    pub unsafe fn new(super_block: SuperBlock, lane: usize, index: usize) -> Self {
        let (groups, units) = const { (Self::SPEC.groups(), Self::SPEC.units()) };
        let (words, halves) = const { (Self::SPEC.code_words(), Self::SPEC.scale_halves()) };
        let (block, group) = (index / groups, index % groups);
        let word = |at: usize| super_block.codes.wrapping_add((block * words + at) * TILE_ROWS + lane);
        let half = |at: usize| super_block.scales.wrapping_add((block * halves + at) * TILE_ROWS + lane);
        let (low, high) = (
            word(Self::SPEC.low_bits * group),
            word(Self::SPEC.low_bits * groups + Self::SPEC.high_bits * group),
        );
        // SAFETY: the caller's promise.
        unsafe {
            let unit = match const { Self::SPEC.unit } {
                Unit::F16 => W::Floats::load_half(half(0).cast::<f16>()),
                Unit::Eighths => W::Floats::load_half(half(0).cast::<f16>()) * W::Floats::splat(0.125),
                Unit::Bf16 => W::Floats::load_half(half(0).cast::<bf16>()),
                Unit::F32 => W::load_halves(half(0)).or(W::load_halves(half(1)).shift_left(16)).as_floats(),
            };
            let min = if const { Self::SPEC.has_min } {
                W::Floats::load_half(half(1).cast::<f16>())
            } else {
                unit.constant(0.0)
            };
            let (scales, mins) = match const { Self::SPEC.factors } {
                Factors::Ones => ([unit; 2], [min; 2]),
                Factors::Signed => {
                    ([unit * W::load_halves(half(units + group / 2)).byte(group as u32 % 2); 2], [min; 2])
                }
                Factors::Bytes => {
                    let factors = W::load_halves(half(units + group));
                    ([unit * factors.and(0xff).to_floats(); 2], [min * factors.shift_right(8).to_floats(); 2])
                }
                Factors::SignedHalves => {
                    let factors = W::load_halves(half(units + group));
                    ([unit * factors.byte(0), unit * factors.byte(1)], [min; 2])
                }
                Factors::NibbleHalves => {
                    let factors = W::load_halves(half(units + group));
                    (
                        [unit * factors.nibble(0), unit * factors.nibble(2)],
                        [min * factors.nibble(1), min * factors.nibble(3)],
                    )
                }
            };
            let high_scales = match const { Self::SPEC.has_high_scales() } {
                true => W::load_halves(half(units)).or(W::load_halves(half(units + 1)).shift_left(16)),
                false => W::splat(0),
            };
            Self { low, high, high_scales, scales, mins }
        }
    }

    /// The codes of weights `4·four` to `4·four + 3`, a byte each.
    #[inline(always)]
    pub fn codes(&self, four: usize) -> W {
        let (low_bits, bits) = const { (Self::SPEC.low_bits as u32, Self::SPEC.high_bits) };
        // SAFETY: `new` was promised these words.
        let word = |start: *const u32, at: usize| unsafe { W::load(start.add(at * TILE_ROWS)) };
        let low = match const { Self::SPEC.low_bits } {
            8 => return word(self.low, four),
            4 => word(self.low, four % 4).shift_right(four as u32 / 4 * 4).and(0x0f0f_0f0f),
            _ => word(self.low, four / 4).shift_right(four as u32 % 4 * 2).and(0x0303_0303),
        };
        if const { Self::SPEC.high_bits == 0 } {
            return Self::looked_up(low);
        }
        let high = if const { Self::SPEC.has_high_scales() } {
            self.high_scales
        } else {
            word(self.high, four * bits / 8)
        };
        let from = (four * bits % 8) as u32;
        let moved = if from <= low_bits {
            high.shift_left(low_bits - from)
        } else {
            high.shift_right(from - low_bits)
        };
        Self::looked_up(low.or(moved.and((((1 << bits) - 1) << low_bits) * 0x0101_0101)))
    }

    #[inline(always)]
    fn looked_up(stored: W) -> W {
        if let Some(table) = const { Self::SPEC.table } { stored.look_up(table) } else { stored }
    }

    /// Those four weights.
    #[inline(always)]
    pub fn weights(&self, four: usize) -> [W::Floats; 4] {
        let (codes, scale, mut weights) = (self.codes(four), self.scales[four / 4], [self.scales[0]; 4]);
        for (index, weight) in (0..).zip(&mut weights) {
            let code = if const { Self::SPEC.is_e4m3 } {
                codes.e4m3(index)
            } else if const { Self::SPEC.is_signed() } {
                codes.byte(index)
            } else {
                codes.shift_right(8 * index).and(0xff).to_floats()
            };
            *weight = match const { Self::SPEC.has_min } {
                true => code.mul_add(scale, scale.constant(0.0) - self.mins[four / 4]),
                false => (code - code.constant(Self::SPEC.offset as f64)) * scale,
            };
        }
        weights
    }

    /// The same but for the signs of zeros, in half the instructions. A byte is converted where it lies, and one
    /// multiply-add undoes that and applies the scale and the offset. An `f16`'s scale has the range and the bits to spare.
    #[inline(always)]
    pub fn weights_for_sums(&self, four: usize) -> [W::Floats; 4] {
        if const { matches!(Self::SPEC.unit, Unit::Bf16 | Unit::F32) } {
            return self.weights(four);
        }
        let (codes, scale, mut weights) = (self.codes(four), self.scales[four / 4], [self.scales[0]; 4]);
        for (index, weight) in (0..).zip(&mut weights) {
            // The top byte has the lane's sign, and those below it are made positive.
            let is_raised = const { Self::SPEC.is_signed() } && index < 3;
            let code =
                if is_raised { codes.xor(0x0080_8080) } else { codes }.and(0xff << (8 * index)).to_floats();
            let zero = match const { Self::SPEC.has_min } {
                true => self.mins[four / 4] * scale.constant(-1.0),
                false => scale * scale.constant(if is_raised { -128.0 } else { -(Self::SPEC.offset as f64) }),
            };
            *weight = code.mul_add(scale * scale.constant(1.0 / f64::from(1 << (8 * index))), zero);
        }
        weights
    }
}

/// The function `$kernel::<$words, QUANT>`, where `QUANT` is the place of `$quant` in `Quant::ALL`.
macro_rules! for_quant {
    (@one $kernel:ident, $words:ident, $number:block, ($($inputs:ident)?)) => { $kernel::<$words, $number $(, $inputs)?> };
    ($quant:expr, $kernel:ident::<$words:ident $(, $inputs:ident)?>) => {
        for_quant!($quant, $kernel, $words, ($($inputs)?); Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2K Q3K Q4K Q5K Q6K Iq4Nl Iq4Xs Mxfp4 Ternary Iq1 Iq2 Iq3Xxs Iq3S E4m3)
    };
    ($quant:expr, $kernel:ident, $words:ident, $inputs:tt; $($each:ident)+) => {{
        use orthant_core::backend::quant::Quant;
        match $quant {
            $(Quant::$each => for_quant!(@one $kernel, $words, { Quant::$each as usize }, $inputs),)+
        }
    }};
}
pub(crate) use for_quant;

/// Evaluates `$body` for each `$four` of a group, as a constant. A loop would be too long for the compiler to unroll.
macro_rules! for_each_four {
    ($four:ident => $body:expr) => { for_each_four!($four => $body; 0 1 2 3 4 5 6 7) };
    ($four:ident => $body:expr; $($index:literal)+) => {{ $({ let $four: usize = $index; $body; })+ }};
}
pub(crate) use for_each_four;
