//! Compares each element below the diagonal with the conjugate of its mirror image, a square at a time.

use std::sync::atomic::Ordering;

use orthant_core::backend::panels::{ASYMMETRY, CheckOp, DRIFT, findings};
use orthant_core::backend::{Part, chunks};

use super::Complex;
use crate::memory::address;
use crate::panels::info::words;
use crate::simd::Float;

/// The rows of a mirror image stay in the first-level cache, even if they are a power of two apart.
const EDGE: usize = 8;

/// Adds the findings of `part` to the second word of each info.
///
/// # Safety
/// `T` fits the format, and `part` is within the matrices.
pub unsafe fn add_findings<T: Float>(op: &CheckOp<'_>, [matrices, rows, cols]: &Part) {
    for matrix in matrices.clone() {
        // SAFETY: the caller's promise; the matrices are square.
        let at = |row, col| unsafe { *address::<Complex<T>>(&op.matrices, [matrix, row, col]) };
        let (root, mut all) = (|place| at(place, place).re.abs().sqrt(), 0);
        for some in chunks(rows.len(), EDGE).map(|some| rows.start + some.start..rows.start + some.end) {
            for col in cols.start..cols.end.min(some.end) {
                for row in some.start.max(col)..some.end {
                    let (lower, upper) = (at(row, col), at(col, row).conj());
                    let gap = lower - upper;
                    let is_different = gap != Complex::ZERO && {
                        let size =
                            if lower.re.abs() > lower.im.abs() { lower.re.abs() } else { lower.im.abs() };
                        let tolerance =
                            root(row) * T::nearest(ASYMMETRY) * root(col) + size * T::nearest(DRIFT);
                        !(gap.re.abs() <= tolerance && gap.im.abs() <= tolerance)
                    };
                    // An element of the diagonal counts only if it is not real.
                    let counts = row > col || is_different;
                    all |= (u32::from(counts && upper != Complex::ZERO) * findings::UPPER)
                        | (u32::from(counts && lower != Complex::ZERO) * findings::LOWER)
                        | (u32::from(is_different) * findings::DIFFERENT);
                }
            }
        }
        // SAFETY: it has that matrix.
        unsafe { words(&op.info, matrix)[1].fetch_or(all, Ordering::Relaxed) };
    }
}
