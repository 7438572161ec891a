//! How a factorization went, as LAPACK's `info` says it. The CUDA and WGSL kernels have the same encoding.
//!
//! A matrix's *info* is a row of two `u32`: its status, and the parity of LU's row swaps. A status of 0 is
//! success. Failures combine by taking the largest, so the earliest column wins and [`NOT_FINITE`] beats all.
//! The smallest statuses hold a condition estimate, and of the rest the odd ones are overflows and NaNs. Each is
//! under 2²⁴, and so exact in an expression.

use super::Method;
use crate::Status;

/// The columns of an info.
pub const INFO_WORDS: usize = 2;
/// The status of a matrix that holds a NaN or an infinity.
pub const NOT_FINITE: u32 = (1 << 24) - 1;
/// The status of a matrix that Cholesky found not to be symmetric.
pub const NOT_SYMMETRIC: u32 = NOT_FINITE - 1;
/// The largest status that is a condition estimate.
pub const MOST_ILL_CONDITIONED: u32 = 2048;
/// The status of an iteration that gave up.
pub const NO_CONVERGENCE: u32 = MOST_ILL_CONDITIONED + 1;
/// An estimate's status grows by this much when it doubles.
pub const STEPS_AN_OCTAVE: f64 = 16.0;
/// A matrix with this many steps would have 2⁴⁶ elements.
const LAST_COLUMN: u32 = (1 << 23) - 2;

/// The status for a failure at `column`. Add 1 if the pivot there was not finite.
#[inline]
pub const fn failure_at(column: usize) -> u32 {
    (LAST_COLUMN - column as u32) << 1
}

/// The status for a condition estimate that is too large, or is NaN.
pub fn ill_conditioned(condition: f64) -> u32 {
    (STEPS_AN_OCTAVE * condition.log2()).min(MOST_ILL_CONDITIONED.into()) as u32
}

/// What a status means.
pub fn status(method: Method, word: u32) -> Status {
    let column = LAST_COLUMN.wrapping_sub(word >> 1) as usize;
    match method {
        _ if word == 0 => Status::Ok,
        _ if word <= MOST_ILL_CONDITIONED => {
            Status::IllConditioned { rcond: (-f64::from(word) / STEPS_AN_OCTAVE).exp2() }
        }
        _ if word == NO_CONVERGENCE => Status::NoConvergence,
        _ if word == NOT_SYMMETRIC => Status::NotSymmetric,
        _ if word & 1 == 1 => Status::NotFinite,
        Method::Lu => Status::Singular { column },
        Method::Cholesky => Status::NotPositiveDefinite { column },
        Method::Qr => Status::RankDeficient { column },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_word_is_the_first_failure() {
        let words = [failure_at(9) + 1, failure_at(0), failure_at(3), 0];
        assert_eq!(status(Method::Lu, words.into_iter().max().unwrap()), Status::Singular { column: 0 });
        assert_eq!(status(Method::Qr, NOT_FINITE), Status::NotFinite);
        assert!(words.iter().all(|&word| word < NOT_SYMMETRIC && word as f32 as u32 == word));
    }

    #[test]
    fn an_estimate_survives_as_a_status() {
        for (condition, rcond) in [(2f64.powi(30), 2f64.powi(-30)), (f64::NAN, 2f64.powi(-128))] {
            assert_eq!(status(Method::Lu, ill_conditioned(condition)), Status::IllConditioned { rcond });
        }
    }
}
