//! Vectors as short arrays.

use std::array::from_fn;

use super::{Words, by_intrinsics};
use crate::simd::portable::Lanes;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Portable([i32; 4]);

impl Words for Portable {
    type Floats = Lanes<f32, 4>;
    const MOST_ROWS: usize = 1;

    #[inline(never)]
    unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    by_intrinsics! {
        @unsafe fn splat(value: u32) -> Self = Self([value as i32; 4]);
        @unsafe fn load_halves(from: *const u16) -> Self = Self(from_fn(|i| (*from.add(i)).into()));
        fn and(self, mask: u32) -> Self = Self(self.0.map(|lane| lane & mask as i32));
        fn xor(self, mask: u32) -> Self = Self(self.0.map(|lane| lane ^ mask as i32));
        fn or(self, other: Self) -> Self = Self(from_fn(|i| self.0[i] | other.0[i]));
        fn shift_left(self, bits: u32) -> Self = Self(self.0.map(|lane| lane << bits));
        fn shift_right(self, bits: u32) -> Self = Self(self.0.map(|lane| lane >> bits));
        fn to_floats(self) -> Lanes<f32, 4> = Lanes(self.0.map(|lane| lane as f32));
        fn look_up(self, table: [i8; 16]) -> Self =
            Self(self.0.map(|lane| i32::from_le_bytes(lane.to_le_bytes().map(|byte| table[usize::from(byte & 15)] as u8))));
        fn dot(self, codes: Self, inputs: Self) -> Self = Self(from_fn(|i| {
            let byte = |words: Self, index: u32| i32::from((words.0[i] >> (8 * index)) as i8);
            (0..4).fold(self.0[i], |sum, index| sum + byte(codes, index) * byte(inputs, index))
        }));
    }
}
