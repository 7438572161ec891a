//! The few primitives that take complex matrices. Products, maps and reductions get real views of their parts instead.

use crate::Result;
use crate::backend::panels::PanelOp;
use crate::backend::{Input, Real, View};

/// The most columns of a complex panel, and the most rows of a [`SubstituteOp`].
pub const MOST_COLUMNS: usize = 32;

/// A backend's share of complex arithmetic. The views of a call have one complex format, and none is empty.
pub trait ComplexOps {
    /// Like [`copy`](crate::backend::MemoryOps::copy), with each element times i.
    fn copy_times_i(&self, from: View<'_>, to: View<'_>) -> Result<()>;

    /// The most columns of a panel of `rows`: a power of two, or 0 if it is too tall.
    fn complex_panel_columns(&self, _real: Real, _rows: usize) -> usize {
        MOST_COLUMNS
    }

    /// Factors a panel in place. It has any strides and is not conjugated, and Cholesky's is square.
    ///
    /// - LU's pivot has the largest `|re| + |im|`, as in LAPACK.
    /// - Cholesky ignores the imaginary parts of the diagonal, and makes them zero.
    /// - QR's reflectors are those of LAPACK's `larfg`, so R's diagonal is real. `T[j][i] = vⱼᴴ·vᵢ`, and `T[j][j]` is the
    ///   conjugate of `1/τⱼ`.
    fn factor_complex_panel(&self, op: &PanelOp<'_>) -> Result<()>;

    /// Runs `op`.
    fn substitute_complex(&self, op: &SubstituteOp<'_>) -> Result<()>;
}

/// Replaces X with `L⁻¹·X`, by forward substitution. An upper triangle is a lower one with both its axes reversed.
///
/// It divides by Smith's method (1962), so no magnitude is squared.
#[derive(Clone, Copy, Debug)]
pub struct SubstituteOp<'a> {
    /// It has any strides, and may be conjugated. It has no more rows than a panel of [`MOST_COLUMNS`] rows has columns.
    pub lower: Input<'a>,
    /// Whether the diagonal is taken as ones, and not read.
    pub unit: bool,
    /// It has any strides, and is not conjugated.
    pub x: View<'a>,
}

/// What a copy does to the two parts of each element. Conjugates and products with i only move them and change their signs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shuffle {
    /// Whether they change places first.
    pub swaps: bool,
    /// Whether each is then negated.
    pub negates: [bool; 2],
}

impl Shuffle {
    /// That of a plain copy.
    pub const NONE: Self = Self { swaps: false, negates: [false; 2] };

    /// For a copy between two views, which may also multiply by i.
    pub fn new(from: &View<'_>, to: &View<'_>, times_i: bool) -> Self {
        let (from, to) = (from.is_conjugated, to.is_conjugated);
        Self { swaps: times_i, negates: if times_i { [!from, to] } else { [false, from != to] } }
    }
}
