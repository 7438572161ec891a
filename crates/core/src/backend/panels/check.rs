//! The tests of a matrix's elements: that they are finite, and that they are symmetric.

use crate::backend::{Band, View};

/// Mirror images may differ by this much of `√|aᵢᵢ·aⱼⱼ|`. A covariance that drifted by rounding reaches 0.03. A complex
/// element is compared with its image's conjugate, part by part, and one on the diagonal is its own image.
pub const ASYMMETRY: f64 = 0.1;
/// They may also differ by this much of the lower one's largest part, so that a zero diagonal allows for rounding.
pub const DRIFT: f64 = 1e-4;

/// What some of a matrix's pairs of mirror images show. Findings combine by `|`, and kernels have the same bits.
pub mod findings {
    /// An element above the diagonal is not zero.
    pub const UPPER: u32 = 1;
    /// An element below it is not zero.
    pub const LOWER: u32 = 2;
    /// A pair differs by more than [`ASYMMETRY`](super::ASYMMETRY) and [`DRIFT`](super::DRIFT) allow, or by a NaN.
    pub const DIFFERENT: u32 = 4;

    /// A matrix passes with zeros above its diagonal, or with two triangles that agree.
    pub fn is_asymmetric(all: u32) -> bool {
        all & UPPER != 0 && all != UPPER | LOWER
    }
}

/// Gives [`NOT_FINITE`](super::NOT_FINITE) to the info of each matrix whose `band` is not finite.
#[derive(Clone, Copy, Debug)]
pub struct CheckOp<'a> {
    /// The matrices.
    pub matrices: View<'a>,
    /// The elements to check.
    pub band: Band,
    /// Where to copy them, with contiguous rows. Its other elements may become anything.
    pub to: Option<View<'a>>,
    /// Whether to give [`NOT_SYMMETRIC`](super::NOT_SYMMETRIC) too, by the [`findings`]. The band is then the lower
    /// triangle, and the info's second word is 0 before and after.
    pub checks_symmetry: bool,
    /// One for each matrix.
    pub info: View<'a>,
}

impl<'a> CheckOp<'a> {
    /// The test for NaNs and infinities alone.
    pub fn finite(matrices: View<'a>, band: Band, info: View<'a>) -> Self {
        Self { matrices, band, to: None, checks_symmetry: false, info }
    }
}
