//! Random blocks, and a plain decoder of GGUF's bytes that takes one weight at a time.

use orthant::QuantFormat::{self, *};
use orthant::{Matrix, QuantMatrix, f16};

use crate::suite::On;

pub const FORMATS: [QuantFormat; 23] = *QuantFormat::ALL.as_array().unwrap();

/// Every format; or every `n`th, from one that varies with the target, where each kernel takes long to compile or to run.
pub fn formats(on: &On, n: usize) -> Vec<QuantFormat> {
    let step = if on.is_crawling() || on.device.name().contains("llvmpipe") { n } else { 1 };
    FORMATS.into_iter().skip(on.target.name.len() % step).step_by(step).collect()
}

fn has_code_book(format: QuantFormat) -> bool {
    matches!(format, Iq1S | Iq1M | Iq2Xxs | Iq2Xs | Iq2S | Iq3Xxs | Iq3S)
}

const NONLINEAR: [f32; 16] =
    [-127., -104., -83., -65., -49., -35., -22., -10., 1., 13., 25., 38., 53., 69., 89., 113.];
const E2M1: [f32; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];

/// Where a block's `f16` scales lie, each with the largest weight over it.
fn scales(format: QuantFormat) -> &'static [(usize, f32)] {
    match format {
        Q8_0 | Iq4Nl => &[(0, 128.0)],
        Q4_0 => &[(0, 8.0)],
        Q4_1 => &[(0, 15.0), (2, 2.0)],
        Q5_0 => &[(0, 16.0)],
        Q5_1 => &[(0, 31.0), (2, 2.0)],
        Q2K => &[(80, 45.0), (82, 30.0)],
        Q3K => &[(108, 128.0)],
        Q4K => &[(0, 945.0), (2, 126.0)],
        Q5K => &[(0, 1953.0), (2, 126.0)],
        Q6K => &[(208, 4096.0)],
        Iq4Xs => &[(0, 4096.0)],
        Mxfp4 | Iq1M | E4m3 => &[],
        Iq1S => &[(0, 17.0)],
        Iq2Xxs | Iq2Xs | Iq2S => &[(0, 167.0)],
        Iq3Xxs | Iq3S => &[(0, 480.0)],
        Tq1_0 => &[(52, 1.0)],
        Tq2_0 => &[(64, 2.0)],
        other => unreachable!("the suite doesn't know {other}"),
    }
}

pub fn bytes_for(format: QuantFormat, weights: usize) -> usize {
    weights / format.block_len() * format.block_bytes()
}

/// Blocks whose weights are up to about 1 in size.
pub fn random(format: QuantFormat, weights: usize, random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = vec![0; bytes_for(format, weights)];
    random.fill(&mut bytes);
    with_random_scales(format, bytes, random)
}

/// The same, with the codes and the factors that `bytes` has.
pub fn with_random_scales(format: QuantFormat, mut bytes: Vec<u8>, random: &mut fastrand::Rng) -> Vec<u8> {
    for block in bytes.chunks_mut(format.block_bytes()) {
        match format {
            Mxfp4 => block[0] = random.u8(122..125),
            // The top two nibbles of its scale.
            Iq1M => (block[53], block[55]) = (block[53] & 0x0f | 0x80, block[55] & 0x8f | 0x20),
            E4m3 => {
                block.iter_mut().for_each(|code| *code -= u8::from(*code & 0x7f == 0x7f));
                block[..4].copy_from_slice(&((0.5 + 0.5 * random.f32()) / 448.0).to_le_bytes());
            }
            _ => {}
        }
        for &(at, reach) in scales(format) {
            let scale = (0.5 + 0.5 * random.f32()) / reach;
            block[at..at + 2]
                .copy_from_slice(&f16::from_f32(if random.bool() { scale } else { -scale }).to_le_bytes());
        }
    }
    bytes
}

fn weight(format: QuantFormat, block: &[u8], i: usize) -> f32 {
    let half = |at: usize| f16::from_le_bytes([block[at], block[at + 1]]).to_f32();
    let bits = |at: usize, from: usize, count: usize| f32::from(block[at] >> from & ((1 << count) - 1));
    let (group, stretch) = (i / 32, i / 16);
    let nibble = |at: usize| bits(at + 16 * group + i % 16, stretch % 2 * 4, 4);
    let pair = |at: usize| bits(at + i / 128 * 32 + i % 32, group % 4 * 2, 2);
    match format {
        Q8_0 => half(0) * f32::from(block[2 + i] as i8),
        Q4_0 => half(0) * (nibble(2) - 8.0),
        Q4_1 => half(0) * nibble(4) + half(2),
        Q5_0 => half(0) * (nibble(6) + 16.0 * bits(2 + i / 8, i % 8, 1) - 16.0),
        Q5_1 => half(0) * (nibble(8) + 16.0 * bits(4 + i / 8, i % 8, 1)) + half(2),
        Iq4Nl => half(0) * NONLINEAR[nibble(2) as usize],
        Iq4Xs => {
            let factor = bits(4 + group / 2, group % 2 * 4, 4) + 16.0 * bits(2 + group / 4, group % 4 * 2, 2);
            half(0) * (factor - 32.0) * NONLINEAR[nibble(8) as usize]
        }
        Mxfp4 => {
            let size = f64::from(E2M1[nibble(1) as usize % 8]) * 2f64.powi(i32::from(block[0]) - 127);
            (if nibble(1) < 8.0 { size } else { -size }) as f32
        }
        Tq1_0 => {
            let (at, digit) = match i {
                ..160 => (i % 32, group),
                160..240 => (32 + i % 16, stretch - 10),
                _ => (48 + i % 4, i / 4 - 60),
            };
            half(52) * ((u32::from(block[at]) * 3u32.pow(digit as u32 + 1) / 256 % 3) as f32 - 1.0)
        }
        E4m3 => {
            let (exponent, mantissa) = (bits(4 + i, 3, 4), bits(4 + i, 0, 3) / 8.0);
            let size =
                if exponent == 0.0 { mantissa / 64.0 } else { (1.0 + mantissa) * (exponent - 7.0).exp2() };
            // A NaN spreads to its block.
            let scale = if block[4..].iter().any(|code| code & 0x7f == 0x7f) {
                f32::NAN
            } else {
                f32::from_le_bytes(block.as_chunks().0[0])
            };
            size * (1.0 - 2.0 * bits(4 + i, 7, 1)) * scale
        }
        Tq2_0 => half(64) * (pair(0) - 1.0),
        Q2K => half(80) * bits(stretch, 0, 4) * pair(16) - half(82) * bits(stretch, 4, 4),
        Q3K => {
            let factor = bits(96 + stretch % 8, stretch / 8 * 4, 4)
                + 16.0 * bits(104 + stretch % 4, stretch / 4 * 2, 2);
            half(108) * (factor - 32.0) * (pair(32) + 4.0 * bits(i % 32, group, 1) - 4.0)
        }
        Q6K => {
            let low = bits(i / 128 * 64 + i % 64, i % 128 / 64 * 4, 4);
            half(208) * f32::from(block[192 + stretch] as i8) * (low + 16.0 * pair(128) - 32.0)
        }
        _ => {
            let [scale, min] = [0, 1].map(|which| match group {
                ..4 => bits(4 + 4 * which + group, 0, 6),
                _ => bits(8 + group, 4 * which, 4) + 16.0 * bits(4 * which + group, 6, 2),
            });
            let nibble = bits(block.len() - 128 + i / 64 * 32 + i % 32, group % 2 * 4, 4);
            let fifth = if format == Q5K { bits(16 + i % 32, group, 1) } else { 0.0 };
            half(0) * scale * (nibble + 16.0 * fifth) - half(2) * min
        }
    }
}

/// The suite has no code books, so those formats go through the CPU, which `encoding.rs` holds to `gguf`'s checksums.
pub fn decode(format: QuantFormat, bytes: &[u8]) -> Vec<f64> {
    if has_code_book(format) {
        let (cpu, shape) = (orthant::cpu::device().unwrap(), [bytes.len() / format.block_bytes(), 256]);
        let mut out = Matrix::<f32>::zeros(&cpu, shape).unwrap();
        QuantMatrix::from_bytes(&cpu, format, shape, bytes)
            .unwrap()
            .decode_rows(&Vec::from_iter(0..shape[0]), &mut out)
            .unwrap();
        return crate::placed::values(&out);
    }
    let blocks = bytes.chunks(format.block_bytes());
    blocks.flat_map(|block| (0..format.block_len()).map(move |i| weight(format, block, i).into())).collect()
}
