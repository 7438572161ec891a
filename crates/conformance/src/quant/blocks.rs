//! Random blocks, and a plain decoder of GGUF's bytes that takes one weight at a time.

use orthant::{QuantFormat, f16};

pub const FORMATS: [QuantFormat; 5] =
    [QuantFormat::Q8_0, QuantFormat::Q4_0, QuantFormat::Q4K, QuantFormat::Q5K, QuantFormat::Q6K];

/// A block's weights and bytes, where its `f16` scales lie, and the largest weight over the first of those.
fn facts(format: QuantFormat) -> (usize, usize, &'static [usize], f32) {
    match format {
        QuantFormat::Q8_0 => (32, 34, &[0], 128.0),
        QuantFormat::Q4_0 => (32, 18, &[0], 8.0),
        QuantFormat::Q4K => (256, 144, &[0, 2], 945.0),
        QuantFormat::Q5K => (256, 176, &[0, 2], 1953.0),
        QuantFormat::Q6K => (256, 210, &[208], 4096.0),
        other => unreachable!("the suite doesn't know {other}"),
    }
}

pub fn block_len(format: QuantFormat) -> usize {
    facts(format).0
}

pub fn bytes_for(format: QuantFormat, weights: usize) -> usize {
    weights / block_len(format) * facts(format).1
}

/// Blocks whose weights are up to about 1 in size.
pub fn random(format: QuantFormat, weights: usize, random: &mut fastrand::Rng) -> Vec<u8> {
    let (_, size, scales, reach) = facts(format);
    let mut bytes = vec![0; bytes_for(format, weights)];
    random.fill(&mut bytes);
    for block in bytes.chunks_mut(size) {
        for &at in scales {
            let scale = (0.5 + 0.5 * random.f32()) / if at == 2 { 126.0 } else { reach };
            block[at..at + 2]
                .copy_from_slice(&f16::from_f32(if random.bool() { scale } else { -scale }).to_le_bytes());
        }
    }
    bytes
}

fn weight(format: QuantFormat, block: &[u8], i: usize) -> f32 {
    let half = |at: usize| f16::from_le_bytes([block[at], block[at + 1]]).to_f32();
    let bits = |at: usize, from: usize, count: usize| block[at] >> from & ((1 << count) - 1);
    let group = i / 32;
    match format {
        QuantFormat::Q8_0 => half(0) * f32::from(block[2 + i] as i8),
        QuantFormat::Q4_0 => half(0) * (f32::from(bits(2 + i % 16, i / 16 * 4, 4)) - 8.0),
        QuantFormat::Q6K => {
            let low = bits(i / 128 * 64 + i % 64, i % 128 / 64 * 4, 4);
            let high = bits(128 + i / 128 * 32 + i % 32, group % 4 * 2, 2);
            half(208) * f32::from(block[192 + i / 16] as i8) * (f32::from(low + 16 * high) - 32.0)
        }
        _ => {
            let [scale, min] = [0, 1].map(|which| match group {
                ..4 => bits(4 + 4 * which + group, 0, 6),
                _ => bits(8 + group, 4 * which, 4) + 16 * bits(4 * which + group, 6, 2),
            });
            let nibble = bits(block.len() - 128 + i / 64 * 32 + i % 32, group % 2 * 4, 4);
            let fifth = if format == QuantFormat::Q5K { bits(16 + i % 32, group, 1) } else { 0 };
            half(0) * f32::from(scale) * f32::from(nibble + 16 * fifth) - half(2) * f32::from(min)
        }
    }
}

pub fn decode(format: QuantFormat, bytes: &[u8]) -> Vec<f64> {
    let (len, size, ..) = facts(format);
    bytes.chunks(size).flat_map(|block| (0..len).map(move |i| weight(format, block, i).into())).collect()
}
