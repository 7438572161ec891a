//! Factorizations, solves, and the small steps that [`blocked`](super::blocked) builds them from.
//!
//! Everything here is in `f32` or `f64`, and no view is empty.

mod record;
mod solve;

use std::ops::Range;

pub use record::{NOT_FINITE, RECORD_WORDS, decode_row, encode_row, failure_at, status};
pub use solve::{SolveOp, Stages, System, Triangle};

use crate::Result;
use crate::backend::{Backend, Band, Input, Part, Real, View};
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
    /// The most columns of a [`PanelOp`].
    pub panel: usize,
    /// The columns that are factored before the rest of the matrix is updated. A multiple of `panel`.
    pub step: usize,
    /// Whether Cholesky's panels include the rows below their top square, which else need a solve.
    pub has_tall_panels: bool,
}

/// The work of a backend's factorizations.
pub trait FactorOps {
    /// For matrices of `shape`. It must always give the same answer, since QR's storage follows it.
    fn blocks(&self, method: Method, real: Real, shape: [usize; 3]) -> Blocks;

    /// The rows of a tile in a tree of QRs with `cols` columns: at least twice that many.
    fn tree_tile_rows(&self, real: Real, cols: usize) -> usize;

    /// The most rows of a triangle that [`solve`](Self::solve) takes without `blocked`, for an X of `shape`.
    fn triangle_rows(&self, real: Real, shape: [usize; 3]) -> usize;

    /// Runs `op` with a kernel of its own, or else with [`blocked::factor`](super::blocked::factor).
    fn factor(&self, op: &FactorOp<'_>) -> Result<()>;

    /// Runs `op` with a kernel of its own, or else with [`blocked::solve`](super::blocked::solve).
    fn solve(&self, op: &SolveOp<'_>) -> Result<()>;

    /// Runs `step`, with [`Step::in_order`] or looking ahead.
    fn advance(&self, step: &Step<'_>) -> Result<()>;

    /// Factors a panel in place.
    fn factor_panel(&self, op: &PanelOp<'_>) -> Result<()>;

    /// Swaps rows as LU's pivots say.
    fn swap_rows(&self, op: &SwapOp<'_>) -> Result<()>;

    /// Makes row `i` of `to` the row of `from` that row `i` of `order`, one column, names.
    fn gather_rows(&self, from: Input<'_>, order: Input<'_>, to: View<'_>) -> Result<()>;

    /// Writes `to`.
    fn fill(&self, with: &Fill<'_>, to: View<'_>) -> Result<()>;

    /// Notes the matrices that fail `check` in their records.
    fn check(&self, check: &Check<'_>, matrices: View<'_>, records: View<'_>) -> Result<()>;

    /// Fills `to` with the `band` of `from`, and checks that it is finite. A backend may do so in one pass,
    /// and need not clear the rest.
    fn copy_checked(&self, from: View<'_>, band: Band, to: View<'_>, records: View<'_>) -> Result<()> {
        self.fill(&Fill::band(from, band), to)?;
        self.check(&Check::Finite(band), to, records)
    }

    /// Writes one number for each matrix.
    fn determinant(&self, op: &DeterminantOp<'_>) -> Result<()>;
}

/// A whole factorization of m×n matrices, with r = min(m, n).
#[derive(Clone, Copy, Debug)]
pub struct FactorOp<'a> {
    /// Which one.
    pub method: Method,
    /// The matrices, unless `factors` holds them already.
    pub source: Option<View<'a>>,
    /// The factors, packed as in LAPACK, with contiguous rows. Above Cholesky's diagonal it holds anything.
    ///
    /// LU has one more column, the *order*: the row of A that each row came from, by [`encode_row`].
    pub factors: View<'a>,
    /// QR's compact WY form, r×min(r, step). Each step's rows hold a lower triangle C with
    /// `C[j][i] = vⱼ·vᵢ` and `C[j][j] = 1/τⱼ`, so that its `Qᵀ = I − V·C⁻¹·Vᵀ`. No τ is zero.
    pub couplings: Option<View<'a>>,
    /// One record for each matrix, which this replaces. Only QR may have none.
    pub records: Option<View<'a>>,
    /// Workspace.
    pub pool: &'a Pool,
}

impl<'a> FactorOp<'a> {
    /// The factors without LU's order.
    #[inline]
    pub fn matrices(&self) -> View<'a> {
        self.factors.columns(0..self.factors.cols() - usize::from(self.method == Method::Lu))
    }

    /// The work for some of the matrices.
    #[must_use]
    pub fn batches(&self, batches: Range<usize>) -> Self {
        let part = |view: View<'a>| view.batches(batches.clone());
        Self {
            source: self.source.map(part),
            factors: part(self.factors),
            couplings: self.couplings.map(part),
            records: self.records.map(part),
            ..*self
        }
    }

    /// The size of `rⱼⱼ` against its column's norm, up to which QR calls the column dependent.
    pub fn rank_tolerance(&self) -> f64 {
        rank_tolerance(self.factors.format.real(), self.factors.rows())
    }
}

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
    /// For QR, the panel's square of the couplings. For LU, one row of pivots: the row of the whole
    /// matrix that each step swapped its own with, by [`encode_row`].
    pub extra: Option<View<'a>>,
    /// LU and Cholesky add their failures, and LU its swaps, to these.
    pub records: Option<View<'a>>,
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

/// Work that is given the backend to do it on.
pub type Job<'a, T> = &'a (dyn Fn(&dyn Backend, T) -> Result<()> + Sync);

/// One step of a blocked factorization. Work on different columns is independent.
pub struct Step<'a> {
    /// Brings some columns up to date with the last step.
    pub update: Job<'a, Range<usize>>,
    /// Factors `next`, once those columns are up to date.
    pub factor: Job<'a, ()>,
    /// The columns that this step factors. There may be none.
    pub next: Range<usize>,
    /// The columns after those.
    pub rest: Range<usize>,
    /// About how many multiply-adds it takes to update one column of the batch.
    pub work_a_column: f64,
}

impl Step<'_> {
    /// Runs it with no look-ahead.
    pub fn in_order(&self, on: &dyn Backend) -> Result<()> {
        (self.update)(on, self.next.start..self.rest.end)?;
        (self.factor)(on, ())
    }
}

impl std::fmt::Debug for Step<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Step({:?}, then {:?})", self.next, self.rest)
    }
}

/// What [`FactorOps::fill`] writes.
#[derive(Clone, Copy, Debug)]
pub enum Fill<'a> {
    /// Zeros, but for these.
    Band {
        /// The elements in `band` are copied from here, and no others are read.
        from: Option<View<'a>>,
        /// See `from`.
        band: Band,
        /// The diagonal, as column minus row, that holds ones.
        ones: Option<i64>,
    },
    /// Each element's row, by [`encode_row`].
    RowNumbers {
        /// The number of the top row.
        first: usize,
    },
    /// NaN in the matrices whose records show a failure. The others are left alone.
    NanIfFailed(Input<'a>),
}

impl<'a> Fill<'a> {
    /// Zeros.
    pub const ZEROS: Self = Self::Band { from: None, band: Band::ALL, ones: None };

    /// The same, for a part of what it writes.
    #[must_use]
    pub fn part(&self, part: &Part) -> Self {
        let (row, col) = (part[1].start, part[2].start);
        match *self {
            Self::Band { from, band, ones } => Self::Band {
                from: from.map(|from| from.part(part)),
                band: band.from_corner(row, col),
                ones: ones.map(|ones| ones + row as i64 - col as i64),
            },
            Self::RowNumbers { first } => Self::RowNumbers { first: first + row },
            Self::NanIfFailed(records) => Self::NanIfFailed(records.serving(&part[0])),
        }
    }

    /// The identity, without its first `skipped` columns.
    pub fn identity(skipped: usize) -> Self {
        Self::Band { from: None, band: Band::ALL, ones: Some(-(skipped as i64)) }
    }

    /// The `band` of `from`.
    pub fn band(from: View<'a>, band: Band) -> Self {
        Self::Band { from: Some(from), band, ones: None }
    }

    /// What lies below a diagonal of `from` that starts at `row`, with ones on that diagonal.
    pub fn unit_lower(from: View<'a>, row: usize) -> Self {
        let ones = -(row as i64);
        Self::Band { from: Some(from), band: Band { highest: ones - 1, ..Band::ALL }, ones: Some(ones) }
    }
}

/// What [`FactorOps::check`] tests.
#[derive(Clone, Copy, Debug)]
pub enum Check<'a> {
    /// The elements in a band are finite.
    Finite(Band),
    /// In an upper triangle, each diagonal element is more than `tolerance` times its column's norm.
    Rank {
        /// See above.
        tolerance: f64,
        /// Two rows for each matrix: its diagonal, and workspace.
        diagonals: View<'a>,
    },
}

/// A number that follows from a factor's diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Determinant {
    /// LU's `Σ ln|d|`: −∞ if it is singular, and NaN if it is not finite.
    LogAbs = 1,
    /// LU's sign, with its swaps counted: 0 if it is singular, and NaN if it is not finite.
    Sign = 2,
    /// Cholesky's `2·Σ ln d`, or NaN if it failed.
    LogOfSquare = 3,
}

/// Writes `what` for each matrix.
#[derive(Clone, Copy, Debug)]
pub struct DeterminantOp<'a> {
    /// Which number.
    pub what: Determinant,
    /// Each matrix's diagonal, as a row.
    pub diagonals: View<'a>,
    /// Each matrix's record.
    pub records: View<'a>,
    /// 1×1 matrices.
    pub out: View<'a>,
}
