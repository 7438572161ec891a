//! A's groups as the streaming kernel takes them, and their products with a group of weights.

use orthant_core::backend::quant::{GROUP, Spec};

use super::decoder::{Group, for_each_four};
use super::words::Words;
use crate::simd::Simd;

/// 32 steps of k of one row of A.
pub trait Inputs: Copy + 'static {
    /// The most rows of a pass. Each number is compiled for each format, so it is no more than pays.
    const MOST_ROWS: usize;

    /// A group of a row of `k`. It is inlined into `Words::enable`, where it vectorises.
    fn of(values: &[f32; GROUP], k: usize) -> Self;

    /// Adds the products of `group` with each of `rows` to that row's sums.
    fn multiply<W: Words, const QUANT: usize, const ROWS: usize>(
        rows: [&Self; ROWS],
        group: &Group<W, QUANT>,
        sums: &mut [W::Floats; ROWS],
    );
}

/// As they are. Each weight is decoded exactly as it would be into a matrix.
#[derive(Clone, Copy)]
pub struct Exact([f32; GROUP]);

impl Inputs for Exact {
    const MOST_ROWS: usize = 4;

    #[inline(always)]
    fn of(values: &[f32; GROUP], _k: usize) -> Self {
        Self(*values)
    }

    #[inline(always)]
    fn multiply<W: Words, const QUANT: usize, const ROWS: usize>(
        rows: [&Self; ROWS],
        group: &Group<W, QUANT>,
        sums: &mut [W::Floats; ROWS],
    ) {
        // Sums of their own, in four chains or more, so that few multiply-adds wait for the last.
        let (mut own, chains) = ([[group.scales[0].constant(0.0); 4]; ROWS], 4usize.div_ceil(ROWS));
        for_each_four!(four => {
            for (index, weights) in group.weights_for_sums(four).into_iter().enumerate() {
                for row in 0..ROWS {
                    let sum = &mut own[row][index % chains];
                    *sum = weights.mul_add(splat::<W>(weights, rows[row].0[4 * four + index]), *sum);
                }
            }
        });
        for row in 0..ROWS {
            for chain in &own[row][..chains] {
                sums[row] = sums[row] + *chain;
            }
        }
    }
}

/// Rounded to signed bytes.
#[derive(Clone, Copy)]
pub struct Rounded {
    codes: [[i8; 4]; 8],
    /// Not finite if any value isn't.
    scale: f32,
    /// Minus the sums of the rounded values: of each half, and of all.
    negated_sums: [f32; 3],
}

#[inline(always)]
pub fn splat<W: Words>(_proof: W::Floats, value: f32) -> W::Floats {
    // SAFETY: a vector proves the instruction set.
    unsafe { W::Floats::splat(value) }
}

/// How many pairs of products of an unsigned code and an input fit 16 bits. MXFP4's table gives 5 bits.
pub const fn narrow_fours(spec: Spec) -> usize {
    let bits = if spec.table.is_some() { 5 } else { spec.low_bits + spec.high_bits };
    (128usize >> bits).next_power_of_two()
}

impl Inputs for Rounded {
    const MOST_ROWS: usize = 8;

    #[inline(always)]
    fn of(values: &[f32; GROUP], _k: usize) -> Self {
        // Adding this leaves the nearest integer in the low bits.
        const SHIFTER: f32 = (3 << 22) as f32;
        // As bits, sizes keep their order, with NaN on top. The floor keeps the inverse finite.
        let mut largest = 2f32.powi(-119).to_bits();
        for value in values {
            largest = largest.max(value.abs().to_bits());
        }
        let (scale, inverse) = (f32::from_bits(largest) / 127.0, 127.0 / f32::from_bits(largest));
        let (mut codes, mut sums) = ([[0; 4]; 8], [0; 2]);
        for (code, value) in codes.as_flattened_mut().iter_mut().zip(values) {
            *code = (value * inverse + SHIFTER).to_bits() as i8;
        }
        for (sum, codes) in sums.iter_mut().zip(codes.as_flattened().as_chunks::<16>().0) {
            *sum = codes.iter().map(|&code| i32::from(code)).sum();
        }
        Self {
            codes,
            scale,
            negated_sums: [sums[0], sums[1], sums[0] + sums[1]].map(|sum| -scale * sum as f32),
        }
    }

    #[inline(always)]
    fn multiply<W: Words, const QUANT: usize, const ROWS: usize>(
        rows: [&Self; ROWS],
        group: &Group<W, QUANT>,
        sums: &mut [W::Floats; ROWS],
    ) {
        let (is_signed, has_halves) =
            const { (Group::<W, QUANT>::SPEC.is_signed(), Group::<W, QUANT>::SPEC.has_halves()) };
        let offset = if is_signed { W::SIGNED_BIAS } else { Group::<W, QUANT>::SPEC.offset as f32 };
        // SAFETY: the group proves the instruction set.
        let words = |bytes: [i8; 4]| unsafe { W::splat(u32::from_le_bytes(bytes.map(i8::cast_unsigned))) };
        let (mut dots, narrow_fours) =
            ([[words([0; 4]); 2]; ROWS], const { narrow_fours(Group::<W, QUANT>::SPEC) });
        for_each_four!(four => {
            let (codes, is_last) = (group.codes(four), four == 7 || (four == 3 && has_halves));
            for row in 0..ROWS {
                let inputs = words(rows[row].codes[four]);
                if is_signed {
                    dots[row][0] = dots[row][0].signed_dot(codes, inputs);
                } else {
                    dots[row] = W::narrow_dot(dots[row], codes, inputs, is_last || (four + 1).is_multiple_of(narrow_fours));
                }
            }
            if is_last {
                let (scale, part) = (group.scales[four / 4], if has_halves { four / 4 } else { 2 });
                let min = if Group::<W, QUANT>::SPEC.has_min { group.mins[four / 4] } else { scale * splat::<W>(scale, offset) };
                for row in 0..ROWS {
                    sums[row] = (dots[row][0].to_floats() * scale).mul_add(splat::<W>(scale, rows[row].scale), sums[row]);
                    if Group::<W, QUANT>::SPEC.has_min || offset != 0.0 {
                        sums[row] = min.mul_add(splat::<W>(scale, rows[row].negated_sums[part]), sums[row]);
                    }
                    dots[row][0] = words([0; 4]);
                }
            }
        });
    }
}
