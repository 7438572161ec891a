//! Eigenvalues and singular values.
//!
//! A backend takes small matrices whole, by Jacobi's method. A larger one is reduced to tridiagonal or bidiagonal form,
//! whose eigenvectors come from divide and conquer and are then transformed back. That form is real even for a complex
//! matrix, which is reduced at any size.
//!
//! For singular values that gives V alone. U comes from a QR of `A·V = U·Σ`, which keeps the columns that are accurate and
//! completes the rest.

mod divide;
mod reduction;

use std::ops::Range;

use self::reduction::Reduction;
use super::evaluate::assign;
use super::{Task, check, clear_info, gemm, share, solve, statuses, triangles};
use crate::backend::panels::{
    CheckOp, FactorOp, INFO_WORDS, Method, NO_CONVERGENCE, NOT_FINITE, SolveOp, System,
};
use crate::backend::spectral::JacobiOp;
use crate::backend::{Backend, Band, Format, GemmOp, Parallelism, View, chunks};
use crate::runtime::{Loan, Pool};
use crate::{Along, Expr, Result};

/// A CPU thread takes matrices of about this many elements together, which stay in its cache and share each call's cost.
const ELEMENTS_TOGETHER: usize = 1 << 15;

/// The decomposition of m×n matrices, with m ≥ n ≥ 1. A matrix that fails gives NaN.
#[derive(Clone, Copy, Debug)]
pub struct SpectralOp<'a> {
    pub source: View<'a>,
    /// One row: eigenvalues ascending, or singular values descending.
    pub values: View<'a>,
    /// n×n: the eigenvectors, or V.
    pub right: Option<View<'a>>,
    /// m×n: U, which needs V.
    pub left: Option<View<'a>>,
    /// It holds the failures that were found so far.
    pub info: View<'a>,
    pub pool: &'a Pool,
}

impl<'a> SpectralOp<'a> {
    fn batches(&self, batches: Range<usize>) -> Self {
        let part = |view: View<'a>| view.batches(batches.clone());
        let (right, left) = (self.right.map(part), self.left.map(part));
        Self {
            source: part(self.source),
            values: part(self.values),
            right,
            left,
            info: part(self.info),
            ..*self
        }
    }

    fn try_jacobi(&self, on: &dyn Backend, is_symmetric: bool) -> Option<Result<()>> {
        let Self { source, values, right, left, info, pool: _ } = *self;
        let op = JacobiOp { is_symmetric, source, values, vectors: right, images: left, info: Some(info) };
        if source.format.is_complex() { None } else { on.try_jacobi(&op) }
    }

    /// Writes the values and the right vectors, by way of a reduction.
    fn reduce_and_decompose(&self, on: &dyn Backend, is_symmetric: bool) -> Result<()> {
        let reduction = Reduction::new(on, self, is_symmetric)?;
        let complex = self.right.filter(|right| right.format.is_complex());
        let real = complex.map(|right| self.pool.lend(on, right.format.part(), right.shape)).transpose()?;
        let real = real.as_ref().map(Loan::view);
        divide::decompose(on, &reduction.condensed(), self.values, real.or(self.right), self.pool)?;
        real.zip(complex).map_or(Ok(()), |(real, right)| assign(on, &Expr::of(real), right))?;
        self.right.map_or(Ok(()), |vectors| reduction.transform_back(on, vectors, self.pool))?;
        assign(on, &(Expr::of(self.values) * reduction.scale() + 0.0), self.values)
    }

    /// Gives a status to each matrix whose results are not finite, and NaN to all that failed.
    fn conclude(&self, on: &dyn Backend) -> Result<()> {
        let values = || Expr::of(self.values);
        let failure = values().ne(values()).select(f64::from(NO_CONVERGENCE), f64::from(NOT_FINITE));
        let own = values().abs().lt(f64::INFINITY).select(0.0, failure).max(Along::Both);
        // A NaN in a vector has reached all its elements by now.
        let own = self.right.map_or(own.clone(), |vectors| {
            let first = || Expr::of(vectors.row_range(0..1));
            own.max((first().ne(first()) * f64::from(NO_CONVERGENCE)).max(Along::Both))
        });
        assign(on, &statuses(self.info).select(statuses(self.info), own), self.info.columns(0..1))?;
        [Some(self.values), self.right, self.left]
            .into_iter()
            .flatten()
            .try_for_each(|out| poison(on, self.info, out))
    }
}

/// Makes `out` NaN for the matrices that failed.
pub fn poison(on: &dyn Backend, info: View<'_>, out: View<'_>) -> Result<()> {
    assign(on, &statuses(info).select(f64::NAN, Expr::of(out)), out)
}

/// Replaces `info` with the faults of `a`'s elements.
pub fn check_source(
    on: &dyn Backend,
    a: View<'_>,
    is_symmetric: bool,
    info: View<'_>,
    pool: &Pool,
) -> Result<()> {
    // A matrix that is too large to copy is refused before it is read. The reduction takes this memory next.
    drop(pool.lend(on, a.format, [1, a.rows(), a.cols()])?);
    let finite = CheckOp::finite(a, if is_symmetric { Band::LOWER } else { Band::ALL }, info);
    clear_info(on, info).and_then(|()| check(on, &CheckOp { checks_symmetry: is_symmetric, ..finite }))
}

/// Adds an overflow in `a` to `info`, unless that holds the failure that caused it.
pub fn check_reduced(on: &dyn Backend, a: View<'_>, info: View<'_>) -> Result<()> {
    let own =
        Expr::of(a).largest_part().lt(f64::INFINITY).select(0.0, f64::from(NOT_FINITE)).max(Along::Both);
    assign(on, &statuses(info).select(statuses(info), own), info.columns(0..1))
}

/// A symmetric or Hermitian matrix, from its lower triangle.
pub fn mirrored(a: View<'_>) -> Expr<'_> {
    let past = || triangles::past_diagonal([a.rows(); 2], 0);
    let whole = past().le(0.0).select(Expr::of(a), Expr::of(a.adjoint()));
    if a.format.is_complex() {
        Expr::complex(whole.clone().re(), past().select(whole.im(), 0.0))
    } else {
        whole
    }
}

fn in_groups(on: &dyn Backend, [batch, m, n]: [usize; 3], run: Task<'_>) -> Result<()> {
    let Parallelism::Threads(threads) = on.parallelism() else { return run(on, 0..batch) };
    let workers = threads.workers(batch as f64 * 20.0 * m as f64 * (n as f64).powi(2));
    let together = (ELEMENTS_TOGETHER / (m * n)).clamp(1, batch.div_ceil(workers));
    match workers == 1 || batch < workers {
        true => chunks(batch, together).try_for_each(|matrices| run(on, matrices)),
        false => share(threads, workers, batch, together, run),
    }
}

/// The eigenvalues of symmetric matrices, from their lower triangles.
pub fn eigen(on: &dyn Backend, op: &SpectralOp<'_>) -> Result<()> {
    op.try_jacobi(on, true).unwrap_or_else(|| {
        in_groups(on, op.source.shape, &|on, matrices| {
            let op = op.batches(matrices);
            op.reduce_and_decompose(on, true)?;
            op.conclude(on)
        })
    })
}

/// The singular values, if the backend takes such matrices whole.
pub fn try_small_svd(on: &dyn Backend, op: &SpectralOp<'_>) -> Option<Result<()>> {
    let outcome = op.try_jacobi(on, false)?;
    let Some(left) = op.left else { return Some(outcome) };
    Some(outcome.and_then(|()| orthonormalise(on, left, op.pool)).and_then(|()| poison(on, op.info, left)))
}

/// The singular values of square matrices.
pub fn square_svd(on: &dyn Backend, op: &SpectralOp<'_>) -> Result<()> {
    try_small_svd(on, op).unwrap_or_else(|| {
        in_groups(on, op.source.shape, &|on, matrices| {
            let op = op.batches(matrices);
            op.reduce_and_decompose(on, false)?;
            if let (Some(right), Some(left)) = (op.right, op.left) {
                gemm(on, &GemmOp::scaled(1.0, op.source, right, 0.0, left))?;
                orthonormalise(on, left, op.pool)?;
            }
            op.conclude(on)
        })
    })
}

/// Replaces each column of `x` with the unit vector along its part that is orthogonal to the columns before it.
fn orthonormalise(on: &dyn Backend, x: View<'_>, pool: &Pool) -> Result<()> {
    let [batch, m, n] = x.shape;
    let width = on.blocks(Method::Qr, x.format, x.shape).step.min(n);
    let (factors, t_factors) =
        (pool.lend(on, x.format, x.shape)?, pool.lend(on, x.format, [batch, n, width])?);
    // The kernels for small matrices all write one.
    let unread = pool.lend(on, Format::U32, [batch, 1, INFO_WORDS])?;
    let (factors, t_factors, info) = (factors.view(), Some(t_factors.view()), Some(unread.view()));
    let (method, permutation) = (Method::Qr, None);
    super::factor(
        on,
        &FactorOp { method, source: x, factors, permutation, t_factors, info, checks_symmetry: false, pool },
    )?;
    let signs = Expr::of(factors.diagonal().re()).lt(0.0).select(-1.0, 1.0);
    assign(on, &(triangles::identity([m, n], 0) * signs), x)?;
    solve(
        on,
        &SolveOp { t_factors: t_factors.map(Into::into), ..SolveOp::in_place(System::Q, factors, x, pool) },
    )
}
