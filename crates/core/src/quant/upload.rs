//! Rearranges a file's blocks into a device's layout, a few rows at a time.

use half::f16;

use super::blocks::{self, Block};
use crate::Result;
use crate::backend::quant::{GROUP, Quant, Weights};
use crate::backend::{Backend, chunks};
use crate::runtime::zeroed;

/// About how much of the file is on the host at once.
const PIECE_BYTES: usize = 2 << 20;

/// The words of a block's codes, as [`Quant`] lays them out.
#[inline]
fn pack(quant: Quant, block: &Block, words: &mut [u32]) {
    let (groups, high_bits) = (quant.spec().block_len / GROUP, quant.spec().high_bits);
    for (group, codes) in block.codes[..groups].iter().enumerate() {
        let fours: [u32; 8] = std::array::from_fn(|i| u32::from_le_bytes(codes.as_chunks().0[i]));
        if quant == Quant::Q8_0 {
            return words[..8].copy_from_slice(&fours);
        }
        for i in 0..4 {
            words[4 * group + i] = fours[i] & 0x0f0f_0f0f | (fours[4 + i] & 0x0f0f_0f0f) << 4;
        }
        for (word, fours) in fours.chunks(8 / high_bits.max(1)).enumerate().take(high_bits) {
            let high = fours.iter().enumerate().map(|(i, four)| (four >> 4 & 0x0f0f_0f0f) << (i * high_bits));
            words[4 * groups + high_bits * group + word] = high.fold(0, |word, bits| word | bits);
        }
    }
}

/// No weight of the block is larger in size. It is NaN if a scale is.
#[inline]
fn bound(quant: Quant, block: &Block) -> f32 {
    let size = |index: usize| f16::from_bits(block.scales[index]).to_f32().abs();
    match quant {
        Quant::Q8_0 => size(0) * 128.0,
        Quant::Q4_0 => size(0) * 8.0,
        Quant::Q4K | Quant::Q5K => 63.0 * (size(0) * 31.0 + size(1)),
        Quant::Q6K => size(0) * 128.0 * 32.0,
    }
}

/// Fills `weights`, which are not empty, with the bytes that `read` gives in turn. It says whether all fit an `f16`.
pub fn upload(
    on: &dyn Backend,
    weights: &Weights<'_>,
    read: &mut dyn FnMut(&mut [u8]) -> Result<()>,
) -> Result<bool> {
    let (quant, [batch, rows, cols], tile_rows) = (weights.quant, weights.shape, on.tile_rows());
    let (spec, mut fit_f16) = (quant.spec(), true);
    let row_blocks = cols / spec.block_len;
    // Pieces are whole tiles, so of several matrices only if those are whole too.
    let (spans, span) = if rows.is_multiple_of(tile_rows) { (1, batch * rows) } else { (batch, rows) };
    let piece_rows =
        (PIECE_BYTES / spec.file_bytes / row_blocks).max(1).next_multiple_of(tile_rows).min(span);
    let mut file = zeroed::<u8>(piece_rows * row_blocks * spec.file_bytes)?;
    let mut codes = zeroed::<u32>(piece_rows * row_blocks * spec.code_words)?;
    let mut scales = zeroed::<u16>(piece_rows * row_blocks * spec.scale_halves)?;
    let (mut block, mut words) = (Block::ZEROS, [0; 48]);
    for (first, piece) in
        (0..spans).flat_map(|index| chunks(span, piece_rows).map(move |piece| (index * span, piece)))
    {
        let count = piece.len() * row_blocks;
        let file = &mut file[..count * spec.file_bytes];
        read(file)?;
        for (row, bytes) in file.chunks(row_blocks * spec.file_bytes).enumerate() {
            let (top, lane) = (row - row % tile_rows, row % tile_rows);
            let height = tile_rows.min(piece.len() - top);
            for (index, bytes) in bytes.chunks(spec.file_bytes).enumerate() {
                blocks::read(quant, bytes, &mut block);
                pack(quant, &block, &mut words);
                fit_f16 &= bound(quant, &block) <= f16::MAX.to_f32();
                let before = top * row_blocks + index * height;
                scatter(&words[..spec.code_words], &mut codes[before * spec.code_words + lane..], height);
                scatter(
                    &block.scales[..spec.scale_halves],
                    &mut scales[before * spec.scale_halves + lane..],
                    height,
                );
            }
        }
        let weight_rows = first + piece.start..first + piece.end;
        on.write(
            bytemuck::cast_slice(&codes[..count * spec.code_words]),
            weights.codes.batches(weight_rows.clone()),
        )?;
        on.write(
            bytemuck::cast_slice(&scales[..count * spec.scale_halves]),
            weights.scales.batches(weight_rows),
        )?;
    }
    Ok(fit_f16)
}

#[inline]
fn scatter<T: Copy>(from: &[T], to: &mut [T], step: usize) {
    from.iter().enumerate().for_each(|(index, &value)| to[index * step] = value);
}
