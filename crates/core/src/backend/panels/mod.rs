//! The panels that factorizations are built from, and the small factorizations and solves that a backend takes whole.
//!
//! A backend gets matrices in one of [`Format::SCALARS`], `u32` pivots and permutations, and no empty view. For complex ones:
//!
//! - Each transpose stands for an adjoint. A source, and any view of a solve, may be conjugated.
//! - LU's pivot has the largest `|re| + |im|`, as in LAPACK.
//! - Cholesky ignores the imaginary parts of the diagonal, and makes them zero.
//! - QR's reflectors are those of LAPACK's `larfg`, so R's diagonal is real. `T[j][j]` is the conjugate of `1/τⱼ`.
//! - Division is by Smith's method (1962), so no magnitude is squared.

mod check;
mod estimate;
mod info;
mod solve;

use std::ops::Range;

pub use check::{ASYMMETRY, CheckOp, DRIFT, findings};
pub use estimate::{EstimateOp, INSTABILITY, PROBES, condition_limit, least_unknown, normwise_limit};
pub use info::{
    INFO_WORDS, MOST_ILL_CONDITIONED, NO_CONVERGENCE, NOT_FINITE, NOT_SYMMETRIC, STEPS_AN_OCTAVE, failure_at,
    ill_conditioned, status,
};
pub use solve::{SolveOp, Stages, System, Triangle};

use crate::Result;
use crate::backend::{Band, Format, Real, View};
use crate::runtime::Pool;

/// A factorization.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs)]
pub enum Method {
    Lu,
    Cholesky,
    Qr,
}

impl Method {
    /// Every method.
    pub const ALL: [Self; 3] = [Self::Lu, Self::Cholesky, Self::Qr];
}

/// How a backend likes one factorization to be cut up.
#[derive(Clone, Copy, Debug)]
pub struct Blocks {
    /// The most columns that [`PanelOps::factor_panel`] is given.
    pub panel: usize,
    /// The columns that are factored before the rest of the matrix is updated. A multiple of `panel`.
    pub step: usize,
    /// Whether Cholesky's panels include the rows below their top square, which else need a solve.
    pub has_tall_panels: bool,
}

/// A backend's share of the factorizations. A method that starts with `try` declines by returning nothing.
pub trait PanelOps {
    /// For matrices of `shape`. It must always give the same answer, since QR's storage follows it.
    fn blocks(&self, method: Method, format: Format, shape: [usize; 3]) -> Blocks;

    /// The rows of a tile in a tree of QRs with `cols` columns: at least twice that many. With too many columns, a
    /// blocked QR is faster, and there is no tree.
    fn tree_tile_rows(&self, format: Format, cols: usize) -> Option<usize>;

    /// [`try_solve`](Self::try_solve) takes every triangle of up to this many rows, for an X of `shape`.
    fn triangle_rows(&self, format: Format, shape: [usize; 3]) -> usize;

    /// Runs all of `op`, if a kernel suits it.
    fn try_factor(&self, op: &FactorOp<'_>) -> Option<Result<()>>;

    /// Runs all of `op`, if a kernel suits it. If it fails, it has written nothing.
    fn try_solve(&self, op: &SolveOp<'_>) -> Option<Result<()>>;

    /// Runs all of `op`, if a kernel suits it.
    fn try_estimate(&self, op: &EstimateOp<'_>) -> Option<Result<()>>;

    /// Runs all of `op`, if a kernel suits it. Expressions would take several passes, and a fifth of Cholesky's time.
    fn try_check(&self, op: &CheckOp<'_>) -> Option<Result<()>>;

    /// Factors a panel of LU or QR in place, if kernels suit it. It may be as wide as a step, and is halved if it is declined.
    fn try_factor_panel(&self, _op: &PanelOp<'_>) -> Option<Result<()>> {
        None
    }

    /// Factors a panel in place.
    fn factor_panel(&self, op: &PanelOp<'_>) -> Result<()>;

    /// Swaps rows as LU's pivots say, like LAPACK's `laswp`. The matrices are real.
    fn swap_rows(&self, op: &SwapOp<'_>) -> Result<()>;

    /// Writes the [`FactorOp::permutation`] that all of a matrix's pivots, one row, add up to.
    fn permutation(&self, pivots: View<'_>, permutation: View<'_>) -> Result<()>;
}

/// A whole factorization of m×n matrices, with r = min(m, n).
#[derive(Clone, Copy, Debug)]
pub struct FactorOp<'a> {
    /// Which one.
    pub method: Method,
    /// The matrices.
    pub source: View<'a>,
    /// The factors, packed as in LAPACK, with contiguous rows. Above Cholesky's diagonal it holds anything.
    pub factors: View<'a>,
    /// LU's, m×1: the row of A that each row came from.
    pub permutation: Option<View<'a>>,
    /// QR's, r×min(r, step). Each step's rows hold its T factor as the UT transform has it, which is the inverse
    /// transpose of LAPACK's: a lower triangle with `T[j][i] = vⱼ·vᵢ` and `T[j][j] = 1/τⱼ`, so that the step's
    /// `Qᵀ = I − V·T⁻¹·Vᵀ`. No τ is zero.
    pub t_factors: Option<View<'a>>,
    /// One info for each matrix, which this replaces. Only QR may have none.
    pub info: Option<View<'a>>,
    /// Whether Cholesky reads the upper triangle too, as a [`CheckOp`] does.
    pub checks_symmetry: bool,
    /// Workspace.
    pub pool: &'a Pool,
}

impl<'a> FactorOp<'a> {
    /// Whichever it has of the permutation and the T factors.
    #[inline]
    pub fn extra(&self) -> Option<View<'a>> {
        self.permutation.or(self.t_factors)
    }

    /// Cholesky's tests of its source.
    pub fn check(&self) -> CheckOp<'a> {
        let finite = CheckOp::finite(self.source, Band::LOWER, self.info.expect("only QR may have none"));
        CheckOp { checks_symmetry: self.checks_symmetry, ..finite }
    }

    /// The work for some of the matrices.
    #[must_use]
    pub fn batches(&self, batches: Range<usize>) -> Self {
        let part = |view: View<'a>| view.batches(batches.clone());
        Self {
            source: part(self.source),
            factors: part(self.factors),
            permutation: self.permutation.map(part),
            t_factors: self.t_factors.map(part),
            info: self.info.map(part),
            ..*self
        }
    }

    /// About how many multiply-adds it is worth.
    pub fn work(&self) -> f64 {
        let [batch, m, n] = self.factors.shape;
        // Cholesky does so little to each element that moving one matrix between cores repays late.
        let depth = m.min(n) as f64 / if self.method == Method::Cholesky && batch == 1 { 6.0 } else { 1.0 };
        batch as f64 * (m as f64 * n as f64 * depth * self.factors.format.multiply_adds() + WORK_A_MATRIX)
    }

    /// The size of `rⱼⱼ` against its column's norm, up to which QR calls the column dependent.
    pub fn rank_tolerance(&self) -> f64 {
        rank_tolerance(self.factors.format.real(), self.factors.rows())
    }
}

/// What a small matrix costs besides its arithmetic, in multiply-adds.
const WORK_A_MATRIX: f64 = 1e3;

/// The contract's `4·√m·ε`, and a little more, because the norm comes from R and is rounded.
pub fn rank_tolerance(real: Real, rows: usize) -> f64 {
    4.125 * (rows as f64).sqrt() * real.epsilon()
}

/// A few columns of a factorization, from the diagonal down.
#[derive(Clone, Copy, Debug)]
pub struct PanelOp<'a> {
    /// Which factorization.
    pub method: Method,
    /// With contiguous rows, and no more columns than rows.
    pub panel: View<'a>,
    /// The row, and the column, of the whole matrix at which the panel starts.
    pub first: usize,
    /// For QR, the panel's square of the T factor. For LU, one row of pivots: the row of the whole
    /// matrix that each step swapped its own with.
    pub extra: Option<View<'a>>,
    /// LU and Cholesky add their failures, and LU its swaps, to these.
    pub info: Option<View<'a>>,
}

/// Swaps row `first + i` with the row that pivot `i` names, for each `i` in turn.
#[derive(Clone, Debug)]
pub struct SwapOp<'a> {
    /// Some columns of whole matrices, with contiguous rows.
    pub matrices: View<'a>,
    /// Columns to leave alone.
    pub skipped: Range<usize>,
    /// One row for each matrix.
    pub pivots: View<'a>,
    /// The row of the first pivot.
    pub first: usize,
}
