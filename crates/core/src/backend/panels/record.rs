//! How kernels keep integers among reals. The CUDA and WGSL kernels have the same encodings.
//!
//! A matrix's *record* is a row of two words, stored as the bits of `f32`s: its status, and the
//! parity of LU's swaps. A status of 0 is success. Failures combine by taking the largest, so the
//! earliest column wins and [`NOT_FINITE`] beats all. Odd words are overflows and NaNs.

use super::Method;
use crate::Status;
use crate::backend::{Format, Stored};

/// The columns of a record.
pub const RECORD_WORDS: usize = 2;
/// The status of a matrix that holds a NaN or an infinity.
pub const NOT_FINITE: u32 = u32::MAX;
/// No matrix that fits in memory has this many steps.
const LAST_COLUMN: u32 = (1 << 31) - 2;

/// The status for a failure at `column`. Add 1 if the pivot there was not finite.
#[inline]
pub fn failure_at(column: usize) -> u32 {
    (LAST_COLUMN - column as u32) << 1
}

/// What a status means.
pub fn status(method: Method, word: u32) -> Status {
    let column = LAST_COLUMN.wrapping_sub(word >> 1) as usize;
    match method {
        _ if word == 0 => Status::Ok,
        _ if word & 1 == 1 => Status::NotFinite,
        Method::Lu => Status::Singular { column },
        Method::Cholesky => Status::NotPositiveDefinite { column },
        Method::Qr => Status::RankDeficient { column },
    }
}

/// A row's number as a real. An `f32` holds its bits in a normal number, which no GPU flushes.
#[inline]
pub fn encode_row<T: Stored>(row: usize) -> T {
    match T::FORMAT {
        Format::F32 => bytemuck::cast((row as u32).rotate_right(1) + (1 << 23)),
        Format::F16 | Format::Bf16 | Format::F64 => T::nearest(row as f64),
    }
}

/// Undoes [`encode_row`].
#[inline]
pub fn decode_row<T: Stored>(encoded: T) -> usize {
    match T::FORMAT {
        Format::F32 => (bytemuck::cast::<T, u32>(encoded) - (1 << 23)).rotate_left(1) as usize,
        Format::F16 | Format::Bf16 | Format::F64 => encoded.widen() as usize,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_survives_as_a_normal_number() {
        for row in [0, 1, 2, (1 << 24) + 1, (1 << 31) - 1] {
            assert!(encode_row::<f32>(row).is_normal());
            assert_eq!([decode_row(encode_row::<f32>(row)), decode_row(encode_row::<f64>(row))], [row; 2]);
        }
    }

    #[test]
    fn the_largest_word_is_the_first_failure() {
        let words = [failure_at(9) + 1, failure_at(0), failure_at(3), 0];
        assert_eq!(status(Method::Lu, words.into_iter().max().unwrap()), Status::Singular { column: 0 });
        assert_eq!(status(Method::Qr, NOT_FINITE), Status::NotFinite);
        assert!(words.iter().all(|&word| word < NOT_FINITE));
    }
}
