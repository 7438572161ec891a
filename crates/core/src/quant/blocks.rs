//! Blocks as they stand in a GGUF file. All numbers there are little-endian.
//!
//! | Format | Bytes, in order |
//! |---|---|
//! | Q8_0 | scale, 32 signed codes |
//! | Q4_0, IQ4_NL; MXFP4 | scale, or one byte of its exponent; 16 of nibbles |
//! | Q4_1 | scale, minimum, 16 of nibbles |
//! | Q5_0, Q5_1 | as Q4_0 and Q4_1, with 4 of fifth bits before the nibbles |
//! | Q2_K | 16 of four-bit factors, 64 of bit pairs, scale, minimum |
//! | Q3_K | 32 of third bits, 64 of bit pairs, 12 of six-bit factors, scale |
//! | Q4_K | scale, minimum, 12 of six-bit factors, 128 of nibbles |
//! | Q5_K | the same, with 32 of fifth bits before the nibbles |
//! | Q6_K | 128 of nibbles, 64 of top bit pairs, 16 signed factors, scale |
//! | IQ4_XS | scale, 6 of six-bit factors, 128 of nibbles |
//! | TQ1_0; TQ2_0 | 52 of digits in base 3, or 64 of bit pairs; scale |
//! | E4M3 | `f32` scale, 32 codes |

use super::code_books;
use crate::QuantFormat::{self, *};
use crate::backend::quant::GROUP;

/// A block with a byte for each code, and its scales as a device keeps them: see [`Quant`](crate::backend::quant::Quant).
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub codes: [u8; 8 * GROUP],
    pub units: [u16; 2],
    pub factors: [u8; 16],
}

impl Block {
    pub const ZEROS: Self = Self { codes: [0; _], units: [0; _], factors: [0; _] };
}

/// Some bits of each of a run of bytes, which are some bits of each of a run of numbers. Low bits come first.
#[derive(Clone, Copy)]
struct Field {
    byte: usize,
    from_bit: usize,
    bits: usize,
    len: usize,
    number: usize,
    to_bit: usize,
}

impl Field {
    /// Of `len` numbers from `number`, in part `part` of the bytes from `byte`.
    #[inline(always)]
    fn new(bits: usize, [byte, part]: [usize; 2], number: usize, len: usize) -> Self {
        Self { byte, from_bit: bits * part, bits, len, number, to_bit: 0 }
    }

    #[inline(always)]
    fn above(self, to_bit: usize) -> Self {
        Self { to_bit, ..self }
    }

    #[inline(always)]
    fn read(self, bytes: &[u8], numbers: &mut [u8]) {
        let (mask, kept) = (u8::MAX >> (8 - self.bits), (1 << self.to_bit) - 1);
        for (number, byte) in
            numbers[self.number..][..self.len].iter_mut().zip(&bytes[self.byte..][..self.len])
        {
            *number = *number & kept | (byte >> self.from_bit & mask) << self.to_bit;
        }
    }

    fn write(self, numbers: &[u8], bytes: &mut [u8]) {
        for (byte, number) in bytes[self.byte..][..self.len].iter_mut().zip(&numbers[self.number..]) {
            *byte |= (number >> self.to_bit & u8::MAX >> (8 - self.bits)) << self.from_bit;
        }
    }
}

#[inline(always)]
fn code_fields(format: QuantFormat, mut visit: impl FnMut(Field)) {
    let end = format.block_bytes();
    for (group, first) in (0..format.block_len()).step_by(GROUP).enumerate() {
        let pairs = |byte| Field::new(2, [byte + group / 4 * 32, group % 4], first, GROUP);
        let top_bits = |byte| Field::new(1, [byte, group], first, GROUP);
        match format {
            Q8_0 => visit(Field::new(8, [2, 0], 0, GROUP)),
            Q4_0 | Q4_1 | Q5_0 | Q5_1 | Iq4Nl | Iq4Xs | Mxfp4 => {
                let byte = end - (format.block_len() - first) / 2;
                (0..2).for_each(|half| visit(Field::new(4, [byte, half], first + 16 * half, 16)));
            }
            Q4K | Q5K => visit(Field::new(4, [end - 128 + group / 2 * 32, group % 2], first, GROUP)),
            Q6K => visit(Field::new(4, [group / 4 * 64 + group % 2 * 32, group % 4 / 2], first, GROUP)),
            Q2K => visit(pairs(16)),
            Q3K => visit(pairs(32)),
            Tq2_0 => visit(pairs(0)),
            E4m3 => visit(Field::new(8, [4, 0], 0, GROUP)),
            Tq1_0 | Iq1S | Iq1M | Iq2Xxs | Iq2Xs | Iq2S | Iq3Xxs | Iq3S => {}
        }
        match format {
            Q5_0 | Q5_1 => {
                (0..GROUP).for_each(|at| visit(Field::new(1, [end - 20 + at / 8, at % 8], at, 1).above(4)))
            }
            Q3K => visit(top_bits(0).above(2)),
            Q5K => visit(top_bits(16).above(4)),
            Q6K => visit(pairs(128).above(4)),
            _ => {}
        }
    }
}

#[inline(always)]
fn factor_fields(format: QuantFormat, mut visit: impl FnMut(Field)) {
    match format {
        Q2K => visit(Field::new(8, [0, 0], 0, 16)),
        Q6K => visit(Field::new(8, [192, 0], 0, 16)),
        Q3K => {
            (0..2).for_each(|part| visit(Field::new(4, [96, part], 8 * part, 8)));
            (0..4).for_each(|part| visit(Field::new(2, [104, part], 4 * part, 4).above(4)));
        }
        Q4K | Q5K => (0..8).for_each(|at| {
            let (group, is_min) = (at / 2, at % 2);
            visit(Field::new(6, [4 + 4 * is_min + group, 0], at, 1));
            visit(Field::new(4, [12 + group, is_min], 8 + at, 1));
            visit(Field::new(2, [4 + 4 * is_min + group, 3], 8 + at, 1).above(4));
        }),
        Iq4Xs => (0..8).for_each(|group| {
            visit(Field::new(4, [4 + group / 2, group % 2], group, 1));
            visit(Field::new(2, [2 + group / 4, group % 4], group, 1).above(4));
        }),
        _ => {}
    }
}

/// What a file adds to each factor.
fn factor_bias(format: QuantFormat) -> u8 {
    if matches!(format, Q3K | Iq4Xs) { 32 } else { 0 }
}

/// Where each `f16` scale lies, and the bits by which it differs from a device's: some files add their minimum.
fn units(format: QuantFormat) -> &'static [(usize, u16)] {
    match format {
        Q8_0 | Q4_0 | Q5_0 | Iq4Nl | Iq4Xs => &[(0, 0)],
        Q4_1 | Q5_1 => &[(0, 0), (2, 0x8000)],
        Q4K | Q5K | E4m3 => &[(0, 0), (2, 0)],
        Q2K => &[(80, 0), (82, 0)],
        Q3K => &[(108, 0)],
        Q6K => &[(208, 0)],
        Tq1_0 => &[(52, 0)],
        Tq2_0 => &[(64, 0)],
        Mxfp4 | Iq1S | Iq1M | Iq2Xxs | Iq2Xs | Iq2S | Iq3Xxs | Iq3S => &[],
    }
}

/// The `bf16` that is `2^(exponent − 128)`: half of MXFP4's scale, since its codes are doubled.
pub fn power_of_two(exponent: u8) -> u16 {
    if exponent < 2 { 0x20 << exponent } else { u16::from(exponent - 1) << 7 }
}

/// The byte that holds code `at` of TQ1_0, and which digit of it that is. A byte is a fraction in base 3.
fn digit_of(at: usize) -> (usize, u32) {
    let (first, byte, len) = match at {
        ..160 => (0, 0, 32),
        160..240 => (160, 32, 16),
        _ => (240, 48, 4),
    };
    (byte + (at - first) % len, ((at - first) / len) as u32)
}

/// Replaces `block` with the one in `bytes`.
#[inline]
pub fn read(format: QuantFormat, bytes: &[u8], block: &mut Block) {
    code_fields(
        format,
        #[inline(always)]
        |field| field.read(bytes, &mut block.codes),
    );
    factor_fields(
        format,
        #[inline(always)]
        |field| {
            field.read(bytes, &mut block.factors);
        },
    );
    block.factors = block.factors.map(|factor| factor.wrapping_sub(factor_bias(format)));
    for (unit, &(at, flipped)) in block.units.iter_mut().zip(units(format)) {
        *unit = u16::from_le_bytes([bytes[at], bytes[at + 1]]) ^ flipped;
    }
    match format {
        Mxfp4 => block.units[0] = power_of_two(bytes[0]),
        Iq1S | Iq1M | Iq2Xxs | Iq2Xs | Iq2S | Iq3Xxs | Iq3S => code_books::read(format, bytes, block),
        // Decoders take no code for a NaN, so the scale stands in.
        E4m3 if block.codes[..GROUP].iter().any(|code| code & 0x7f == 0x7f) => block.units[1] = 0x7fc0,
        Tq1_0 => {
            for (code, (byte, digit)) in block.codes.iter_mut().zip((0..).map(digit_of)) {
                *code = ((u16::from(bytes[byte].wrapping_mul(3u8.pow(digit))) * 3) >> 8) as u8;
            }
        }
        _ => {}
    }
}

/// Writes `block` over `bytes`, which are zeros.
pub fn write(format: QuantFormat, block: &Block, bytes: &mut [u8]) {
    let factors = block.factors.map(|factor| factor.wrapping_add(factor_bias(format)));
    code_fields(format, |field| field.write(&block.codes, bytes));
    factor_fields(format, |field| field.write(&factors, bytes));
    for (unit, &(at, flipped)) in block.units.iter().zip(units(format)) {
        bytes[at..at + 2].copy_from_slice(&(unit ^ flipped).to_le_bytes());
    }
    match format {
        Mxfp4 => bytes[0] = (block.units[0] >> 7) as u8 + u8::from(block.units[0] > power_of_two(0)),
        Tq1_0 => {
            for (code, (byte, digit)) in block.codes.iter().zip((0..).map(digit_of)) {
                bytes[byte] += code * 3u8.pow(4 - digit);
            }
            bytes[..52].iter_mut().for_each(|byte| *byte = (u16::from(*byte) << 8).div_ceil(243) as u8);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_are_written_back_as_they_were_read() {
        for (&format, seed) in QuantFormat::ALL
            .iter()
            .filter(|format| format.can_quantize())
            .flat_map(|format| (1..99).map(move |seed| (format, seed)))
        {
            let bytes: Vec<_> =
                (0..format.block_bytes()).map(|at| ((at + 3) * (at + seed) * seed % 257) as u8).collect();
            let (mut again, [mut block, mut same]) = (vec![0; bytes.len()], [Block::ZEROS; 2]);
            read(format, &bytes, &mut block);
            write(format, &block, &mut again);
            read(format, &again, &mut same);
            // Several bytes stand for the same five digits in base 3.
            assert!(same == block && (again == bytes || format == Tq1_0), "{format}");
        }
    }
}
