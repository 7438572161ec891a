//! Blocks of IQ1 to IQ3, in which each 8 or 4 weights are an entry of a code book. Devices keep a code for each weight.
//!
//! | Format | Bytes, in order |
//! |---|---|
//! | IQ2_XXS | scale; for each group, 4 entries and a word of 28 signs and a factor |
//! | IQ2_XS | scale, 32 halves of an entry and 7 signs, 8 of four-bit factors |
//! | IQ2_S | scale, 32 entries, 32 of signs, 8 of the entries' top bit pairs, 8 of four-bit factors |
//! | IQ3_XXS | scale, 64 entries; for each group, a word of 28 signs and a factor |
//! | IQ3_S | scale, 64 entries, 8 of their top bits, 32 of signs, 4 of four-bit factors |
//! | IQ1_S | scale, 32 entries; for each group, a half of their top bits, a factor and a shift's sign |
//! | IQ1_M | 32 entries, 16 of their top bits and shifts' signs, 4 halves of four factors and a nibble of the scale |

use super::blocks::Block;
use crate::QuantFormat::{self, *};

/// `code_books.py` makes it, and describes it.
static ENTRIES: &[u8; 2 * 4608] = include_bytes!("code_books.bin");

/// Seven signs, and an eighth that makes the number of negative ones even.
fn with_parity(seven: usize) -> usize {
    seven | (seven.count_ones() as usize % 2) << 7
}

/// Replaces `block` with the one in `bytes`. A code's top bit is its sign, or in IQ1 that of its shift.
pub fn read(format: QuantFormat, bytes: &[u8], block: &mut Block) {
    let bits = |byte: usize, from: usize, count: usize| {
        let at = byte + from / 8;
        (usize::from(bytes[at]) | usize::from(bytes[(at + 1).min(bytes.len() - 1)]) << 8) >> (from % 8)
            & ((1 << count) - 1)
    };
    let entry = |index: usize| u32::from(u16::from_le_bytes(ENTRIES.as_chunks().0[index]));
    block.units[0] = match format {
        Iq1M => (0..4).map(|nibble| bits(48, 16 * nibble + 12, 4) << (4 * nibble)).sum::<usize>(),
        _ => bits(0, 0, 16),
    } as u16;
    for (eight, codes) in block.codes.as_chunks_mut::<8>().0.iter_mut().enumerate() {
        let (group, half, own) = (eight / 4, eight / 2, eight % 4);
        let fours = |first: usize, top: &dyn Fn(usize) -> usize| {
            (0..2)
                .map(|side| {
                    entry(first + bits(2 + 2 * eight + side, 0, 8) + 256 * top(2 * eight + side))
                        << (16 * side)
                })
                .sum()
        };
        let (sizes, signs, factor) = match format {
            Iq2Xxs => {
                let word = 6 + 8 * group;
                (
                    entry(bits(2 + 8 * group + own, 0, 8)),
                    with_parity(bits(word, 7 * own, 7)),
                    bits(word, 28, 4),
                )
            }
            Iq2Xs => (
                entry(256 + bits(2, 16 * eight, 9)),
                with_parity(bits(2, 16 * eight + 9, 7)),
                bits(66, 4 * half, 4),
            ),
            Iq2S => (
                entry(768 + bits(2 + eight, 0, 8) + 256 * bits(66, 2 * eight, 2)),
                bits(34 + eight, 0, 8),
                bits(74, 4 * half, 4),
            ),
            Iq1S => {
                let high = 34 + 2 * group;
                (
                    entry(1792 + bits(2 + eight, 0, 8) + 256 * bits(high, 3 * own, 3)),
                    255 * bits(high, 15, 1),
                    bits(high, 12, 3),
                )
            }
            Iq1M => (
                entry(1792 + bits(eight, 0, 8) + 256 * bits(32, 4 * eight, 3)),
                255 * bits(32, 4 * eight + 3, 1),
                bits(48 + half / 4 * 2, half % 4 * 3, 3),
            ),
            Iq3Xxs => (
                fours(3840, &|_| 0),
                with_parity(bits(66 + 4 * group, 7 * own, 7)),
                bits(66 + 4 * group, 28, 4),
            ),
            _ => (fours(4096, &|four| bits(66, four, 1)), bits(74 + eight, 0, 8), bits(106, 4 * group, 4)),
        };
        let spec = format.quant().spec();
        for (at, code) in codes.iter_mut().enumerate() {
            let size = sizes >> (spec.low_bits * at) & ((1 << spec.low_bits) - 1);
            *code = size as u8 | (signs as u8 >> at & 1) << (spec.low_bits + spec.high_bits - 1);
        }
        block.factors[if spec.has_halves() { half } else { group }] = 2 * factor as u8 + 1;
    }
}
