//! Rearranges a file's blocks into a device's layout, a few rows at a time.

use half::{bf16, f16};

use super::blocks::{self, Block};
use crate::backend::quant::{Factors, GROUP, Spec, Unit, Weights};
use crate::backend::{Backend, chunks};
use crate::runtime::zeroed;
use crate::{QuantFormat, Result};

/// About how much of the file is on the host at once.
const PIECE_BYTES: usize = 2 << 20;

/// Writes a block's codes and its scales, as [`Quant`](crate::backend::quant::Quant) lays them out.
#[inline]
fn pack(spec: &Spec, block: &Block, words: &mut [u32], halves: &mut [u16]) {
    let Spec { low_bits, high_bits, .. } = *spec;
    for (group, codes) in block.codes.as_chunks::<GROUP>().0[..spec.groups()].iter().enumerate() {
        let fours: [u32; 8] = std::array::from_fn(|i| u32::from_le_bytes(codes.as_chunks().0[i]));
        let part =
            |four: usize, from: usize, bits: usize| fours[four] >> from & (((1 << bits) - 1) * 0x0101_0101);
        let interleaved = |word: usize, from: usize, bits: usize| {
            (0..8 / bits).fold(0, |all, i| all | part(word * 8 / bits + i, from, bits) << (i * bits))
        };
        for (word, own) in words[low_bits * group..][..low_bits].iter_mut().enumerate() {
            *own = match low_bits {
                8 => fours[word],
                4 => part(word, 0, 4) | part(4 + word, 0, 4) << 4,
                _ => interleaved(word, 0, 2),
            };
        }
        for (word, own) in
            words[low_bits * spec.groups() + high_bits * group..][..high_bits].iter_mut().enumerate()
        {
            *own =
                if high_bits == 1 { interleaved(word, low_bits, 1) } else { interleaved(word, low_bits, 2) };
        }
    }
    halves[..2].copy_from_slice(&block.units);
    let rest = &mut halves[spec.units()..];
    match spec.has_high_scales() {
        true => rest[..2].copy_from_slice(&[words[low_bits] as u16, (words[low_bits] >> 16) as u16]),
        false => rest
            .iter_mut()
            .zip(block.factors.as_chunks().0)
            .for_each(|(half, &pair)| *half = u16::from_le_bytes(pair)),
    }
}

/// The block's [`Weights::f16_bound`].
#[inline]
fn f16_bound(spec: &Spec, block: &Block) -> f32 {
    let [mut scale, min] = block.units.map(|bits| f16::from_bits(bits).to_f32().abs());
    if spec.unit == Unit::F32 {
        let largest =
            448.0 * f32::from_bits(u32::from(block.units[0]) | u32::from(block.units[1]) << 16).abs();
        return if largest == 0.0 || largest >= 1e-3 { largest } else { f32::INFINITY };
    }
    if spec.unit == Unit::Bf16 {
        scale = bf16::from_bits(block.units[0]).to_f32();
        if scale < f16::MIN_POSITIVE_SUBNORMAL.to_f32() {
            return if block.codes[..GROUP].iter().all(|code| code % 8 == 0) { 0.0 } else { f32::INFINITY };
        }
    }
    let codes = (1 << (spec.low_bits + spec.high_bits)) - 1;
    let code = if spec.is_signed() { 128 } else { spec.offset.max(codes - spec.offset) };
    let factor = match spec.factors {
        Factors::Ones => 1.0,
        Factors::NibbleHalves => 15.0,
        Factors::Bytes | Factors::Signed => 63.0,
        Factors::SignedHalves => 128.0,
    };
    let bound = factor * (scale * code as f32 + if spec.has_min { min } else { 0.0 });
    if bound.is_nan() { f32::INFINITY } else { bound }
}

/// Fills `weights`, which are not empty, with the bytes that `read` gives in turn. It gives their `f16_bound`.
pub fn upload(
    on: &dyn Backend,
    format: QuantFormat,
    weights: &Weights<'_>,
    read: &mut dyn FnMut(&mut [u8]) -> Result<()>,
) -> Result<f32> {
    let (quant, [batch, rows, cols], tile_rows) = (weights.quant, weights.shape, on.tile_rows());
    let (spec, mut bound) = (quant.spec(), 0f32);
    let row_blocks = cols / spec.block_len;
    // Pieces are whole tiles, so of several matrices only if those are whole too.
    let (spans, span) = if rows.is_multiple_of(tile_rows) { (1, batch * rows) } else { (batch, rows) };
    let piece_rows =
        (PIECE_BYTES / format.block_bytes() / row_blocks).max(1).next_multiple_of(tile_rows).min(span);
    let mut file = zeroed::<u8>(piece_rows * row_blocks * format.block_bytes())?;
    let mut codes = zeroed::<u32>(piece_rows * row_blocks * spec.code_words())?;
    let mut scales = zeroed::<u16>(piece_rows * row_blocks * spec.scale_halves())?;
    let (mut block, mut words, mut halves) = (Block::ZEROS, [0; Spec::MOST_WORDS], [0; Spec::MOST_HALVES]);
    for (first, piece) in
        (0..spans).flat_map(|index| chunks(span, piece_rows).map(move |piece| (index * span, piece)))
    {
        let count = piece.len() * row_blocks;
        let file = &mut file[..count * format.block_bytes()];
        read(file)?;
        for (row, bytes) in file.chunks(row_blocks * format.block_bytes()).enumerate() {
            let (top, lane) = (row - row % tile_rows, row % tile_rows);
            let height = tile_rows.min(piece.len() - top);
            for (index, bytes) in bytes.chunks(format.block_bytes()).enumerate() {
                blocks::read(format, bytes, &mut block);
                pack(&spec, &block, &mut words, &mut halves);
                bound = bound.max(f16_bound(&spec, &block));
                let before = top * row_blocks + index * height;
                scatter(&words[..spec.code_words()], &mut codes[before * spec.code_words() + lane..], height);
                scatter(
                    &halves[..spec.scale_halves()],
                    &mut scales[before * spec.scale_halves() + lane..],
                    height,
                );
            }
        }
        let weight_rows = first + piece.start..first + piece.end;
        on.write(
            bytemuck::cast_slice(&codes[..count * spec.code_words()]),
            weights.codes.batches(weight_rows.clone()),
        )?;
        on.write(
            bytemuck::cast_slice(&scales[..count * spec.scale_halves()]),
            weights.scales.batches(weight_rows),
        )?;
    }
    Ok(bound)
}

#[inline]
fn scatter<T: Copy>(from: &[T], to: &mut [T], step: usize) {
    from.iter().enumerate().for_each(|(index, &value)| to[index * step] = value);
}
