//! How devices keep quantised weights. Every decoder takes its parameters from the table here.

use crate::backend::Format;

/// The weights that kernels decode together. A block is 1 or 8 groups.
pub const GROUP: usize = 32;

/// The layout on a device of one or more [`QuantFormat`](crate::QuantFormat)s.
///
/// A device keeps a block's codes as words, and its scales apart as 16-bit halves.
///
/// - **Codes.** Each group has [`low_bits`](Spec::low_bits) words. Bytes are in order. The low nibbles of four words are
///   the first 16 codes, and their high nibbles are the rest. With fewer bits, byte `b` of the words holds codes `b`,
///   `4 + b`, `8 + b` and so on, from its lowest bit up. Any [`high_bits`](Spec::high_bits) are packed in that last way.
///   They follow all the low bits of a block of eight groups, and the scales of a block of one.
/// - **Scales.** First comes `d`, then `dmin` if there is a minimum, and then the [`Factors`] `s` and `m`.
///
/// A weight is `d·s·(code − offset) − dmin·m`, with `s` = `m` = 1 where there are no factors. Only its last operation can round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs)]
pub enum Quant {
    Q8_0,
    Q4_0,
    Q4_1,
    Q5_0,
    Q5_1,
    Q2K,
    Q3K,
    Q4K,
    Q5K,
    Q6K,
    Iq4Nl,
    Iq4Xs,
    Mxfp4,
    Ternary,
    Iq1,
    Iq2,
    Iq3Xxs,
    Iq3S,
    E4m3,
}

/// How `d` is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// As an `f16`.
    F16,
    /// As an `f16` that is eight times as large.
    Eighths,
    /// As a `bf16`.
    Bf16,
    /// As an `f32`, in two halves.
    F32,
}

/// The small integers by which each group of a block multiplies its scales.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Factors {
    /// There are none.
    Ones,
    /// A signed byte `s`.
    Signed,
    /// The bytes `s` and `m`.
    Bytes,
    /// A signed byte `s` for each half of the group.
    SignedHalves,
    /// A byte for each half of the group: `s` in its low nibble, and `m` in its high one.
    NibbleHalves,
}

/// What a decoder needs to know.
#[derive(Clone, Copy, Debug)]
pub struct Spec {
    /// A block's weights.
    pub block_len: usize,
    /// The bits of a code's first part: 2, 4 or 8.
    pub low_bits: usize,
    /// The bits above those, which lie apart.
    pub high_bits: usize,
    /// The code that stands for zero.
    pub offset: usize,
    /// The code that each stored one stands for, if that is not itself.
    pub table: Option<[i8; 16]>,
    /// Whether there is a `dmin`.
    pub has_min: bool,
    /// See [`Unit`].
    pub unit: Unit,
    /// Whether codes are finite e4m3 floats, and not integers.
    pub is_e4m3: bool,
    /// See [`Factors`].
    pub factors: Factors,
}

/// The levels of IQ4_NL and IQ4_XS, which are closer together near zero.
const NONLINEAR: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
/// Twice each E2M1 float, plus 12.
const E2M1: [i8; 16] = [12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0];
/// Eight times −1, 0 and 1, shifted up by an eighth, and then down.
const TERNARY_SHIFTED: [i8; 16] = [-7, 1, 9, 0, -9, -1, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0];
/// The sizes in IQ2's code books, and then their negatives. Those of IQ3_XXS are doubled, to share its unit.
const IQ2: [i8; 16] = [8, 25, 43, 0, -8, -25, -43, 0, 0, 0, 0, 0, 0, 0, 0, 0];
const IQ3_XXS: [i8; 16] = [8, 24, 40, 56, 72, 88, 104, 124, -8, -24, -40, -56, -72, -88, -104, -124];
const IQ3_S: [i8; 16] = [1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15];

impl Quant {
    /// Every layout, in the order of their numbers.
    pub const ALL: [Self; 19] = {
        use Quant::*;
        [
            Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2K, Q3K, Q4K, Q5K, Q6K, Iq4Nl, Iq4Xs, Mxfp4, Ternary, Iq1, Iq2,
            Iq3Xxs, Iq3S, E4m3,
        ]
    };

    /// Its row of the table.
    #[inline]
    pub const fn spec(self) -> Spec {
        let (block_len, [low_bits, high_bits], offset, has_min, factors, table) = match self {
            Self::Q8_0 => (32, [8, 0], 0, false, Factors::Ones, None),
            Self::Q4_0 => (32, [4, 0], 8, false, Factors::Ones, None),
            Self::Q4_1 => (32, [4, 0], 0, true, Factors::Ones, None),
            Self::Q5_0 => (32, [4, 1], 16, false, Factors::Ones, None),
            Self::Q5_1 => (32, [4, 1], 0, true, Factors::Ones, None),
            Self::Q2K => (256, [2, 0], 0, true, Factors::NibbleHalves, None),
            Self::Q3K => (256, [2, 1], 4, false, Factors::SignedHalves, None),
            Self::Q4K => (256, [4, 0], 0, true, Factors::Bytes, None),
            Self::Q5K => (256, [4, 1], 0, true, Factors::Bytes, None),
            Self::Q6K => (256, [4, 2], 32, false, Factors::SignedHalves, None),
            Self::Iq4Nl => (32, [4, 0], 0, false, Factors::Ones, Some(NONLINEAR)),
            Self::Iq4Xs => (256, [4, 0], 0, false, Factors::Signed, Some(NONLINEAR)),
            Self::Mxfp4 => (32, [4, 0], 12, false, Factors::Ones, Some(E2M1)),
            Self::Ternary => (256, [2, 0], 1, false, Factors::Ones, None),
            Self::Iq1 => (256, [2, 1], 0, false, Factors::SignedHalves, Some(TERNARY_SHIFTED)),
            Self::Iq2 => (256, [2, 1], 0, false, Factors::SignedHalves, Some(IQ2)),
            Self::Iq3Xxs => (256, [4, 0], 0, false, Factors::Signed, Some(IQ3_XXS)),
            Self::Iq3S => (256, [4, 0], 0, false, Factors::Signed, Some(IQ3_S)),
            Self::E4m3 => (32, [8, 0], 0, false, Factors::Ones, None),
        };
        let unit = match self {
            Self::Iq1 | Self::Iq2 | Self::Iq3Xxs => Unit::Eighths,
            Self::Mxfp4 => Unit::Bf16,
            Self::E4m3 => Unit::F32,
            _ => Unit::F16,
        };
        Spec {
            block_len,
            low_bits,
            high_bits,
            offset,
            table,
            has_min,
            unit,
            is_e4m3: matches!(self, Self::E4m3),
            factors,
        }
    }
}

impl Spec {
    /// The most of [`code_words`](Self::code_words), in 256 weights.
    pub const MOST_WORDS: usize = 64;
    /// The most of [`scale_halves`](Self::scale_halves), in 256 weights.
    pub const MOST_HALVES: usize = 32;

    /// A block's groups.
    #[inline]
    pub const fn groups(&self) -> usize {
        self.block_len / GROUP
    }

    /// The halves that `d` and `dmin` take.
    #[inline]
    pub const fn units(&self) -> usize {
        1 + (self.has_min || matches!(self.unit, Unit::F32)) as usize
    }

    /// Whether the high bits follow the scales, which keeps each block's codes aligned.
    #[inline]
    pub const fn has_high_scales(&self) -> bool {
        self.groups() == 1 && self.high_bits > 0
    }

    /// The size of a block's codes.
    #[inline]
    pub const fn code_words(&self) -> usize {
        self.groups() * (self.low_bits + if self.has_high_scales() { 0 } else { self.high_bits })
    }

    /// The size of a block's scales.
    #[inline]
    pub const fn scale_halves(&self) -> usize {
        self.units()
            + match self.factors {
                Factors::Ones => 2 * self.has_high_scales() as usize,
                Factors::Signed => self.groups() / 2,
                Factors::Bytes | Factors::SignedHalves | Factors::NibbleHalves => self.groups(),
            }
    }

    /// Whether codes are signed bytes. Others are from 0 to 63.
    #[inline]
    pub const fn is_signed(&self) -> bool {
        self.low_bits == 8 || (self.table.is_some() && self.offset == 0)
    }

    /// Whether weights can be split into two parts of `format`, with none of them subnormal.
    pub const fn can_split(&self, format: Format) -> bool {
        !matches!((format, self.unit), (Format::F16, Unit::Eighths | Unit::F32))
    }

    /// Whether each half of a group has its own factors.
    #[inline]
    pub const fn has_halves(&self) -> bool {
        matches!(self.factors, Factors::SignedHalves | Factors::NibbleHalves)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_layout_is_aligned_and_within_the_bounds() {
        for (number, quant) in Quant::ALL.into_iter().enumerate() {
            let (spec, blocks) = (quant.spec(), 8 / quant.spec().groups());
            assert!(
                quant as usize == number
                    && spec.code_words() % 4 == 0
                    && spec.scale_halves() % spec.units() == 0
            );
            assert!(
                blocks * spec.code_words() <= Spec::MOST_WORDS
                    && blocks * spec.scale_halves() <= Spec::MOST_HALVES
            );
        }
    }
}
