//! Blocks as they stand in a GGUF file. All numbers there are little-endian.
//!
//! | Format | Bytes, in order |
//! |---|---|
//! | Q8_0 | scale, 32 signed codes |
//! | Q4_0 | scale, 16 of nibbles |
//! | Q4_K | scale, minimum, 12 of six-bit factors, 128 of nibbles |
//! | Q5_K | the same, with 32 of fifth bits before the nibbles |
//! | Q6_K | 128 of nibbles, 64 of top bit pairs, 16 signed factors, scale |

use crate::backend::quant::{GROUP, Quant};

/// A block with a byte for each code, and its scales as a device keeps them: see [`Quant`].
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub codes: [[u8; GROUP]; 8],
    pub scales: [u16; 10],
}

impl Block {
    pub const ZEROS: Self = Self { codes: [[0; GROUP]; 8], scales: [0; 10] };
}

/// Some bits of each of a run of bytes, which are some bits of each of a run of codes.
struct Field {
    byte: usize,
    from_bit: usize,
    bits: usize,
    len: usize,
    code: usize,
    to_bit: usize,
}

fn for_each_field(quant: Quant, mut visit: impl FnMut(Field)) {
    let nibbles =
        |byte, half: usize, len, code| Field { byte, from_bit: 4 * half, bits: 4, len, code, to_bit: 0 };
    match quant {
        Quant::Q8_0 => visit(Field { bits: 8, ..nibbles(2, 0, GROUP, 0) }),
        Quant::Q4_0 => (0..2).for_each(|half| visit(nibbles(2, half, 16, 16 * half))),
        Quant::Q4K => {
            (0..8).for_each(|group| visit(nibbles(16 + group / 2 * 32, group % 2, GROUP, GROUP * group)))
        }
        Quant::Q5K => (0..8).for_each(|group| {
            visit(nibbles(48 + group / 2 * 32, group % 2, GROUP, GROUP * group));
            visit(Field { byte: 16, from_bit: group, bits: 1, len: GROUP, code: GROUP * group, to_bit: 4 });
        }),
        Quant::Q6K => (0..8).for_each(|group| {
            let (half, code) = (group / 4, GROUP * group);
            visit(nibbles(half * 64 + group % 2 * 32, group % 4 / 2, GROUP, code));
            visit(Field {
                byte: 128 + half * 32,
                from_bit: group % 4 * 2,
                bits: 2,
                len: GROUP,
                code,
                to_bit: 4,
            });
        }),
    }
}

/// Replaces `block` with the one in `bytes`.
#[inline]
pub fn read(quant: Quant, bytes: &[u8], block: &mut Block) {
    let codes = block.codes.as_flattened_mut();
    for_each_field(quant, |Field { byte, from_bit, bits, len, code, to_bit }| {
        // A code's low bits come first.
        let (mask, kept) = (u8::MAX >> (8 - bits), (1 << to_bit) - 1);
        for (code, byte) in codes[code..][..len].iter_mut().zip(&bytes[byte..][..len]) {
            *code = *code & kept | (byte >> from_bit & mask) << to_bit;
        }
    });
    let half = |at: usize| u16::from_le_bytes([bytes[at], bytes[at + 1]]);
    match quant {
        Quant::Q8_0 | Quant::Q4_0 => block.scales[0] = half(0),
        Quant::Q4K | Quant::Q5K => {
            block.scales[..2].copy_from_slice(&[half(0), half(2)]);
            for i in 0..4 {
                let [scale, min, rest] = [4, 8, 12].map(|at| bytes[at + i]);
                block.scales[2 + i] = u16::from_le_bytes([scale & 63, min & 63]);
                block.scales[6 + i] =
                    u16::from_le_bytes([rest & 15 | scale >> 6 << 4, rest >> 4 | min >> 6 << 4]);
            }
        }
        Quant::Q6K => {
            block.scales[0] = half(208);
            (0..8).for_each(|group| block.scales[1 + group] = half(192 + 2 * group));
        }
    }
}

/// Writes `block` over `bytes`, which are zeros.
pub fn write(quant: Quant, block: &Block, bytes: &mut [u8]) {
    for_each_field(quant, |Field { byte, from_bit, bits, len, code, to_bit }| {
        for (byte, code) in bytes[byte..][..len].iter_mut().zip(&block.codes.as_flattened()[code..]) {
            *byte |= (code >> to_bit & u8::MAX >> (8 - bits)) << from_bit;
        }
    });
    let mut put = |at: usize, half: u16| bytes[at..at + 2].copy_from_slice(&half.to_le_bytes());
    match quant {
        Quant::Q8_0 | Quant::Q4_0 => put(0, block.scales[0]),
        Quant::Q4K | Quant::Q5K => {
            put(0, block.scales[0]);
            put(2, block.scales[1]);
            for i in 0..4 {
                let [[scale, min], [later_scale, later_min]] =
                    [2, 6].map(|at| block.scales[at + i].to_le_bytes());
                bytes[4 + i] = scale | later_scale >> 4 << 6;
                bytes[8 + i] = min | later_min >> 4 << 6;
                bytes[12 + i] = later_scale & 15 | later_min << 4;
            }
        }
        Quant::Q6K => {
            put(208, block.scales[0]);
            (0..8).for_each(|group| put(192 + 2 * group, block.scales[1 + group]));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_are_written_back_as_they_were_read() {
        let mut block = Block::ZEROS;
        for (quant, seed) in Quant::ALL.into_iter().flat_map(|quant| (1..50).map(move |seed| (quant, seed))) {
            let bytes: Vec<_> =
                (0..quant.spec().file_bytes).map(|at| ((at + 3) * (at + seed) * seed % 257) as u8).collect();
            let mut again = vec![0; bytes.len()];
            read(quant, &bytes, &mut block);
            write(quant, &block, &mut again);
            assert_eq!(again, bytes, "{quant:?}");
        }
    }
}
