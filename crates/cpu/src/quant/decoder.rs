//! Decodes one group of several rows, a row to each lane. `Quant` describes the layout.

use orthant_core::backend::quant::{GROUP, Quant};

use super::tiles::{SuperBlock, TILE_ROWS};
use super::words::Words;
use crate::f16;
use crate::simd::Simd;

/// The format is `Quant::ALL[QUANT]`.
#[derive(Clone, Copy)]
pub struct Group<W: Words, const QUANT: usize> {
    low: *const u32,
    high: *const u32,
    /// For each half of the group.
    pub scales: [W::Floats; 2],
    pub min: W::Floats,
}

impl<W: Words, const QUANT: usize> Group<W, QUANT> {
    pub const FORMAT: Quant = Quant::ALL[QUANT];
    pub const HAS_MIN: bool = matches!(Self::FORMAT, Quant::Q4K | Quant::Q5K);
    /// Whether the two scales differ.
    pub const HAS_HALVES: bool = matches!(Self::FORMAT, Quant::Q6K);
    pub const IS_SIGNED: bool = matches!(Self::FORMAT, Quant::Q8_0);

    /// Group `index` of `super_block`, from row `lane` of the tile on.
    ///
    /// # Safety
    /// `W` can run, the super-block has this format and this group, and it outlives the result.
    #[inline(always)]
    pub unsafe fn new(super_block: SuperBlock, lane: usize, index: usize) -> Self {
        let spec = Self::FORMAT.spec();
        let groups = spec.block_len / GROUP;
        let (block, group) = (index / groups, index % groups);
        let word =
            |at: usize| super_block.codes.wrapping_add((block * spec.code_words + at) * TILE_ROWS + lane);
        let half =
            |at: usize| super_block.scales.wrapping_add((block * spec.scale_halves + at) * TILE_ROWS + lane);
        // SAFETY: the caller's promise.
        let (scales, min) = unsafe {
            let (unit, zero) = (W::Floats::load_half(half(0).cast::<f16>()), W::Floats::splat(0.0));
            match Self::FORMAT {
                Quant::Q8_0 | Quant::Q4_0 => ([unit; 2], zero),
                Quant::Q4K | Quant::Q5K => {
                    let (factors, min_unit) =
                        (W::load_halves(half(2 + group)), W::Floats::load_half(half(1).cast::<f16>()));
                    ([unit * factors.and(0xff).to_floats(); 2], min_unit * factors.shift_right(8).to_floats())
                }
                Quant::Q6K => {
                    let factors = W::load_halves(half(1 + group));
                    ([unit * factors.byte(0), unit * factors.byte(1)], zero)
                }
            }
        };
        Self { low: word(4 * group), high: word(4 * groups + spec.high_bits * group), scales, min }
    }

    /// The codes of weights `4·four` to `4·four + 3`, a byte each.
    #[inline(always)]
    pub fn codes(&self, four: usize) -> W {
        // SAFETY: `new` was promised these words.
        let word = |start: *const u32, at: usize| unsafe { W::load(start.add(at * TILE_ROWS)) };
        if Self::IS_SIGNED {
            return word(self.low, four);
        }
        let low = word(self.low, four % 4).shift_right(four as u32 / 4 * 4).and(0x0f0f_0f0f);
        let bits = Self::FORMAT.spec().high_bits;
        if bits == 0 {
            return low;
        }
        let (high, from) = (word(self.high, four * bits / 8), (four * bits % 8) as u32);
        let moved = if from <= 4 { high.shift_left(4 - from) } else { high.shift_right(from - 4) };
        low.or(moved.and(((1 << bits) - 1) * 0x1010_1010))
    }

    /// Those four weights.
    #[inline(always)]
    pub fn weights(&self, four: usize) -> [W::Floats; 4] {
        let (codes, scale, mut weights) = (self.codes(four), self.scales[four / 4], [self.min; 4]);
        for (index, weight) in (0..).zip(&mut weights) {
            let code = if Self::IS_SIGNED {
                codes.byte(index)
            } else {
                codes.shift_right(8 * index).and(0xff).to_floats()
            };
            *weight = match Self::HAS_MIN {
                true => code.mul_add(scale, scale.constant(0.0) - self.min),
                false => (code - code.constant(Self::FORMAT.spec().offset as f64)) * scale,
            };
        }
        weights
    }
}

/// Calls `$kernel::<$words, QUANT>`, where `QUANT` is the place of `$quant` in `Quant::ALL`.
macro_rules! for_quant {
    ($quant:expr, $kernel:ident::<$words:ident>$arguments:tt) => {{
        use orthant_core::backend::quant::{Quant};
        match $quant {
            Quant::Q8_0 => $kernel::<$words, { Quant::Q8_0 as usize }>$arguments,
            Quant::Q4_0 => $kernel::<$words, { Quant::Q4_0 as usize }>$arguments,
            Quant::Q4K => $kernel::<$words, { Quant::Q4K as usize }>$arguments,
            Quant::Q5K => $kernel::<$words, { Quant::Q5K as usize }>$arguments,
            Quant::Q6K => $kernel::<$words, { Quant::Q6K as usize }>$arguments,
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
