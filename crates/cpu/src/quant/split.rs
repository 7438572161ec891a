//! One row of A at full precision on the integer dot products: each group is integers of 23 or 21 bits, in three parts.

use orthant_core::backend::quant::GROUP;

use super::decoder::{Group, for_each_four};
use super::inputs::{Exact, Inputs, narrow_fours, splat};
use super::words::Words;
use crate::simd::Simd;

/// A shorter sum's own rounding would not hide that of the integers, with digits of 8 bits and of 7.
pub const SHORTEST: [usize; 2] = [256, 2048];
const PARTS: usize = 3;
/// Adding this leaves the nearest integer in the low bits, for sizes up to 2²².
const SHIFTER: f32 = (3 << 22) as f32;

/// A digit has 8 `BITS`, or 7 where [`Words::RAISES_SIGNED_CODES`].
#[derive(Clone, Copy)]
pub struct Split<const BITS: usize> {
    /// Signed digits, from the highest.
    parts: [[[i8; 4]; 8]; PARTS],
    /// Of each part's digits, and then of the integers: for each half, and for all.
    sums: [[f32; PARTS + 1]; 3],
    /// A power of two. It is 0 if the integers would lose too much of some value, and then `exact` is used.
    scale: f32,
    exact: Exact,
}

impl<const BITS: usize> Inputs for Split<BITS> {
    const MOST_ROWS: usize = 1;

    #[inline(always)]
    fn of(values: &[f32; GROUP], k: usize) -> Self {
        // As bits, sizes keep their order, with NaN on top.
        let mut largest = 2f32.powi(-60).to_bits();
        for value in values {
            largest = largest.max(value.abs().to_bits());
        }
        let scale = f32::from_bits(largest & 0x7f80_0000) / (1 << (PARTS * BITS - 2).min(21)) as f32;
        // A value may lose half of what the bound on a sum allows it.
        let (inverse, tolerance) = (1.0 / scale, (k / 2).min(4096) as f32 * f32::EPSILON);
        let (mut integers, mut is_close) = ([0; GROUP], largest < 2f32.powi(60).to_bits());
        for (integer, value) in integers.iter_mut().zip(values) {
            *integer = (value * inverse + SHIFTER).to_bits().wrapping_sub(SHIFTER.to_bits()).cast_signed();
            is_close &= (*integer as f32 * scale - value).abs() <= tolerance * value.abs();
        }
        let (mut parts, mut sums) = ([[[0; 4]; 8]; PARTS], [[0.0; PARTS + 1]; 3]);
        for (part, digits) in parts.iter_mut().enumerate() {
            // With half the base added to each, they are the digits of a positive number.
            let (half, shift) = (1 << (BITS - 1), BITS * (PARTS - 1 - part));
            // The highest may reach half the base itself.
            let mask = if part == 0 { -1 } else { 2 * half - 1 };
            for (digit, integer) in digits.as_flattened_mut().iter_mut().zip(integers) {
                *digit = ((integer.wrapping_add(half | half << BITS | half << (2 * BITS)) >> shift & mask)
                    - half) as i8;
            }
            for (half, digits) in digits.as_flattened().as_chunks::<16>().0.iter().enumerate() {
                sums[half][part] = digits.iter().map(|&digit| i32::from(digit)).sum::<i32>() as f32;
            }
            sums[2][part] = sums[0][part] + sums[1][part];
        }
        for sums in &mut sums {
            sums[PARTS] = (sums[0] * Self::BASE + sums[1]) * Self::BASE + sums[2];
        }
        Self { parts, sums, scale: if is_close { scale } else { 0.0 }, exact: Exact::of(values, k) }
    }

    #[inline(always)]
    fn multiply<W: Words, const QUANT: usize, const ROWS: usize>(
        rows: [&Self; ROWS],
        group: &Group<W, QUANT>,
        sums: &mut [W::Floats; ROWS],
    ) {
        let (row, spec) = (rows[0], const { Group::<W, QUANT>::SPEC });
        if const { (BITS < 8) != (W::RAISES_SIGNED_CODES && Group::<W, QUANT>::SPEC.is_signed()) } {
            unreachable!("the other digits take this format");
        }
        if row.scale == 0.0 {
            return Exact::multiply([&row.exact; ROWS], group, sums);
        }
        // SAFETY: the group proves the instruction set.
        let words = |bytes: [i8; 4]| unsafe { W::splat(u32::from_le_bytes(bytes.map(i8::cast_unsigned))) };
        let (mut dots, narrow_fours) =
            ([[words([0; 4]); 2]; PARTS], const { narrow_fours(Group::<W, QUANT>::SPEC) });
        for_each_four!(four => {
            let (codes, is_last) = (group.codes(four), four == 7 || (four == 3 && spec.has_halves()));
            for (dots, digits) in dots.iter_mut().zip(&row.parts) {
                if BITS < 8 {
                    dots[0] = dots[0].dot(codes.xor(0x8080_8080), words(digits[four]));
                } else if spec.is_signed() {
                    dots[0] = dots[0].signed_dot(codes, words(digits[four]));
                } else {
                    *dots = W::narrow_dot(*dots, codes, words(digits[four]), is_last || (four + 1).is_multiple_of(narrow_fours));
                }
            }
            if is_last {
                let own = &row.sums[if spec.has_halves() { four / 4 } else { 2 }];
                sums[0] = row.added(sums[0], group, four / 4, [dots[0][0], dots[1][0], dots[2][0]], own);
                dots.iter_mut().for_each(|dots| dots[0] = words([0; 4]));
            }
        });
    }
}

impl<const BITS: usize> Split<BITS> {
    const BASE: f32 = (1 << BITS) as f32;

    /// Codes are counted from the one whose weight is nearest zero, so nothing cancels that wouldn't in a plain sum.
    #[inline(always)]
    fn added<W: Words, const QUANT: usize>(
        &self,
        so_far: W::Floats,
        group: &Group<W, QUANT>,
        half: usize,
        dots: [W; PARTS],
        sums: &[f32; PARTS + 1],
    ) -> W::Floats {
        let (spec, scale, min) = (const { Group::<W, QUANT>::SPEC }, group.scales[half], group.mins[half]);
        let all = |value: f32| splat::<W>(scale, value);
        let bias = if BITS < 8 { 128.0 } else { W::SIGNED_BIAS };
        let offset = if spec.is_signed() { bias } else { spec.offset as f32 };
        let mut negated_centre = all(-offset);
        if spec.has_min {
            let (code, last) = (min / scale, all(((1 << (spec.low_bits + spec.high_bits)) - 1) as f32));
            negated_centre = all(SHIFTER)
                - (all(0.0).if_below(code, code.if_below(last, code, last), all(0.0)) + all(SHIFTER));
        }
        let centred = |part: usize| negated_centre.mul_add(all(sums[part]), dots[part].to_floats());
        let total = centred(0).mul_add(all(Self::BASE), centred(1)).mul_add(all(Self::BASE), centred(2));
        if !spec.has_min {
            return (total * all(self.scale)).mul_add(scale, so_far);
        }
        let negated_nearest = negated_centre.mul_add(scale, min);
        (total * scale - negated_nearest * all(sums[PARTS])).mul_add(all(self.scale), so_far)
    }
}
