//! The kernels under eigenvalues and singular values. Matrices are `f32` or `f64`, and no view is empty. Those of
//! a reduction may be complex too, and are not conjugated.

use crate::Result;
use crate::backend::{Format, Real, View};

/// [`SpectralOps::try_jacobi`] takes every square matrix of up to this order.
pub const LEAF_ORDER: usize = 16;
/// The sweeps after which Jacobi's method gives up. It seldom needs more than ten.
pub const MOST_SWEEPS: usize = 40;
/// The most rows of a [`ReflectOp::border`]. A complex one has one more.
pub const MOST_BORDER_ROWS: usize = 66;

/// A backend's share of eigenvalues and singular values.
pub trait SpectralOps {
    /// Runs all of `op`, if a kernel suits it. The matrices are real.
    fn try_jacobi(&self, op: &JacobiOp<'_>) -> Option<Result<()>>;

    /// The most elements of one matrix of a [`ReflectOp`] or a [`SecularOp`].
    fn most_step_elements(&self, _format: Format) -> usize {
        usize::MAX
    }

    /// Runs `op`.
    fn reflect(&self, op: &ReflectOp<'_>) -> Result<()>;

    /// The largest order of a [`CondenseOp`]. It is 0 for a backend that has no such kernel.
    fn most_condensed_order(&self, _format: Format, _is_symmetric: bool) -> usize {
        0
    }

    /// Runs `op`.
    fn condense(&self, op: &CondenseOp<'_>) -> Result<()> {
        unreachable!("this backend condenses no matrix of order {}", op.matrix.rows())
    }

    /// Runs `op`.
    fn solve_secular(&self, op: &SecularOp<'_>) -> Result<()>;
}

/// Jacobi's method for whole m×n matrices, with m ≥ n.
///
/// It keeps V, and `W = A·V` scaled by a power of two, and rotates a pair of columns in both at a time. For singular
/// values that zeroes an element of `WᵀW`, and for eigenvalues one of `VᵀW`. A pair is left alone if that element,
/// over the longer column's norm in the first case, is under `ε·‖A‖/2` in the Frobenius norm. A matrix is done after a
/// sweep in which none was over four times that.
#[derive(Clone, Copy, Debug)]
pub struct JacobiOp<'a> {
    /// Whether it finds eigenvalues, from the lower triangle.
    pub is_symmetric: bool,
    /// The matrices.
    pub source: View<'a>,
    /// One row: eigenvalues ascending, or singular values descending.
    pub values: View<'a>,
    /// V, with its columns in that order.
    pub vectors: Option<View<'a>>,
    /// W, likewise.
    pub images: Option<View<'a>>,
    /// A matrix that has failed already is taken as zeros. One that doesn't converge, or whose values overflow, gets
    /// its status. All of them give NaN, with or without these.
    pub info: Option<View<'a>>,
}

impl<'a> JacobiOp<'a> {
    /// About how many multiply-adds it is worth.
    pub fn work(&self) -> f64 {
        let [batch, m, n] = self.source.shape.map(|len| len as f64);
        batch * (100.0 * m * n * n + 1e3)
    }
}

/// One step of a blocked reduction to tridiagonal or bidiagonal form, apart from its product with the matrix, as in
/// LAPACK's `latrd` and `labrd`.
///
/// The matrix stands for `A − Pᵀ·Q`, whose update is put off. Q is `border`, and a step that acts on columns sees it all
/// transposed. With `r = pending`, v for the last reflector and τ for its scalar, a step does this:
///
/// 1. `y = τ·(A·v − Qᵀ·P·v)`, from `products`. If the matrix is symmetric, `y −= (τ/2)·(y·v)·v`.
/// 2. It adds v and y as row r of P and of Q. If the matrix is symmetric, it adds y and v as the next rows too.
/// 3. It makes the reflector that zeroes row `at` of `A − Pᵀ·Q` past column `first`, with a 1 there and zeros before it.
///
/// | It writes | Symmetric: `border`, `stacked` | Otherwise: both |
/// |---|---|---|
/// | y, to row | r, r + 1 | r |
/// | The reflector, to row | r + 3, r + 2 | r + 1 |
/// | The first step's reflector, to row | 1, 0 | 0 |
///
/// A's elements are at most about 1. A row whose squares sum to less than [`least_squares`] is taken as zeros, and gets
/// the reflector of a unit vector.
///
/// A complex reflector is that of LAPACK's `larfg` for the row, so it leaves a real number. For a bidiagonal form, step 1
/// takes the conjugates of v and τ. For a Hermitian matrix it takes those of A and P instead, and `y·v` is `Re(τ̄·vᴴ·y)/τ`.
/// P is then the conjugate of the swapped Q, and `stacked` holds the swapped Q. The next row of `border` gets i times the
/// reflector, or −i times it for a Hermitian matrix, so that one real product with the two gives `products`.
#[derive(Clone, Copy, Debug)]
pub struct ReflectOp<'a> {
    /// Whether the form is tridiagonal.
    pub is_symmetric: bool,
    /// The rows of P and Q so far. The first step has no v, and none.
    pub pending: Option<usize>,
    /// The row to reduce. v is 1 there.
    pub at: usize,
    /// It may be just past the end, which leaves nothing to reflect.
    pub first: usize,
    /// That row of A.
    pub row: View<'a>,
    /// One row: `A·v`, and then `P·v`.
    pub products: View<'a>,
    /// Column `at` of P, as a row. A symmetric matrix has none, since its P is Q with each pair of rows swapped.
    pub weights: Option<View<'a>>,
    /// Q, with contiguous rows.
    pub border: View<'a>,
    /// What the next product multiplies the new reflector by, beside A.
    pub stacked: View<'a>,
    /// 3×2. The first column is the last step's, and it writes the second: the element at `first`; the element at
    /// `at`, if the matrix is symmetric; and τ.
    pub scalars: View<'a>,
}

impl ReflectOp<'_> {
    /// The first column that counts.
    pub fn start(&self) -> usize {
        if self.is_symmetric { self.at } else { self.first }
    }

    /// The rows of `border` and of `stacked` that take the new reflector.
    pub fn reflector_rows(&self) -> [usize; 2] {
        let row = self.pending.map_or(0, |pending| pending + 1 + usize::from(self.is_symmetric));
        [row + usize::from(self.is_symmetric), row]
    }
}

/// A whole reduction to tridiagonal or upper bidiagonal form, for a matrix that fits fast memory. It takes the steps of
/// [`ReflectOp`], with no border.
#[derive(Clone, Copy, Debug)]
pub struct CondenseOp<'a> {
    /// Whether the form is tridiagonal.
    pub is_symmetric: bool,
    /// Square, with both triangles and contiguous rows. It may be overwritten.
    pub matrix: View<'a>,
    /// The rows of [`ReflectOp::scalars`], which are contiguous, with a column for each step. Only a complex τ is written.
    pub scalars: View<'a>,
    /// (n − 1)×n, with contiguous rows: the reflectors that act on the right.
    pub reflectors: Option<View<'a>>,
}

/// See [`ReflectOp`]. It is far below ε², and far above underflow.
pub fn least_squares(real: Real) -> f64 {
    real.epsilon().powi(4)
}

/// Finds the root of `1 + Σ wₖ/(pₖ − λ)` that lies next above each pole `pₖ = dₖ + k·spacing`, where `wₖ = zₖ²`, or
/// `least_weight` if that is more. The poles are in any order. Two values of d are the same, or differ by
/// more than all the spacings together.
///
/// Each iteration takes the poles on either side of the root as one pole and a constant, with the right value and
/// slope, and solves that: the middle way of Li (1993). A step that leaves the root's bracket bisects it instead.
#[derive(Clone, Copy, Debug)]
pub struct SecularOp<'a> {
    /// Two contiguous rows: d and z.
    pub poles: View<'a>,
    /// Three contiguous rows: the d of the nearer pole, its `k·spacing`, and the root's distance from it. That is NaN
    /// if it didn't converge in [`most_iterations`].
    pub roots: View<'a>,
    /// A power of two.
    pub spacing: f64,
    /// See above.
    pub least_weight: f64,
}

impl SecularOp<'_> {
    /// About how many multiply-adds it is worth.
    pub fn work(&self) -> f64 {
        200.0 * self.poles.batch() as f64 * (self.poles.cols() as f64).powi(2)
    }
}

/// A root takes about five. One beside a nearly double root halves its distance each time.
pub fn most_iterations(real: Real) -> usize {
    if real == Real::F32 { 120 } else { 240 }
}
