use std::fmt;

use super::factorization::{Factorization, Factors, is_failure, listed};
use super::rank::Tolerance;
use super::tree::Tree;
use crate::algorithms::evaluate::assign;
use crate::algorithms::{self, fill, gather_rows, pivoting, statuses, triangles};
use crate::backend::panels::{EstimateOp, Method, NOT_FINITE, SolveOp, System};
use crate::backend::{Backend, Contents, Format, Input, Storage, View};
use crate::error::call;
use crate::matrix::transfer;
use crate::runtime::{Loan, Pool};
use crate::{Expr, Field, MatMut, MatRef, Matrix, Pending, Result, Status};

/// `A·P = Q·R` with column pivoting, for each m×n matrix of a batch, as in LAPACK's `geqp3`. Below, r is min(m, n).
///
/// Each step takes the column that is longest outside the span of those before it. So R's diagonal falls in size, which
/// shows the rank, and P picks independent columns. Finding P takes a pass over an n×r matrix for each column, so for a
/// large matrix this is many times slower than [`Qr`](crate::Qr).
///
/// ```
/// # use orthant::{Matrix, PivotedQr};
/// # let device = orthant::device("auto")?;
/// let a = Matrix::from_slice(&device, [3, 2], &[1.0f32, 2.0, 2.0, 4.0, 2.0, 4.0])?;
/// let qr = PivotedQr::new(&a)?;
/// assert_eq!((qr.permutation().wait()?, qr.rank().wait()?), (vec![1, 0], vec![1]));
/// let x = qr.solve(a.block(.., ..1)?)?.to_vec()?;
/// assert!(x[0] == 0.0 && (x[1] - 0.5).abs() < 1e-6);
/// # Ok::<(), orthant::Error>(())
/// ```
pub struct PivotedQr<T> {
    common: Factorization<T, Pivoted>,
}

struct Pivoted {
    tree: Tree,
    /// One column: the column of A that each column came from.
    order: Storage,
    tolerance: Tolerance,
}

impl Pivoted {
    fn square(&self) -> View<'_> {
        let top = self.tree.top();
        top.block(0..top.rows().min(top.cols()), 0..top.rows().min(top.cols()))
    }

    /// R's square, with the identity in the rows and columns past the rank.
    fn leading<'a>(&self, on: &dyn Backend, pool: &'a Pool) -> Result<Loan<'a>> {
        let (square, counts) = (self.square(), |values| self.tolerance.counts(values));
        let (leading, is_kept) = (
            pool.lend(on, square.format, square.shape)?,
            counts(square.diagonal()) * counts(square.diagonal().t()),
        );
        assign(
            on,
            &is_kept.select(triangles::upper(square), triangles::identity([square.rows(); 2], 0)),
            leading.view(),
        )?;
        Ok(leading)
    }
}

impl Factors for Pivoted {
    fn factor(&self, on: &dyn Backend, a: View<'_>, info: View<'_>, pool: &Pool) -> Result<()> {
        let ([batch, m, n], order) = (a.shape, self.order.view());
        let columns = pool.lend(on, a.format, [batch, n, m.min(n)])?;
        if m > n {
            // R's columns have the lengths and the angles of A's.
            self.tree.factor(on, a, info, pool)?;
            assign(on, &triangles::upper(self.tree.r()), columns.view().t())?;
        } else {
            on.copy(a.t(), columns.view())?;
        }
        pivoting::choose_pivots(on, columns.view(), order, pool)?;
        let permuted = pool.lend(on, a.format, a.shape)?;
        gather_rows(on, a.t().into(), order.into(), permuted.view().t())?;
        self.tree.factor(on, permuted.view(), info, pool)?;
        assign(on, &(statuses(info).eq(f64::from(NOT_FINITE)) * f64::from(NOT_FINITE)), info.columns(0..1))
    }

    fn estimate(
        &self,
        on: &dyn Backend,
        [info, out]: [View<'_>; 2],
        pool: &Pool,
        may_wait: bool,
    ) -> Result<()> {
        let leading = self.leading(on, pool)?;
        let op = EstimateOp { method: Method::Qr, factors: leading.view(), t_factors: None, info, out, pool };
        algorithms::estimate(on, &op, may_wait)
    }
}

impl<T: Field> PivotedQr<T> {
    /// Factors a copy of `a` on its device, and waits for the statuses. Any rank is fine.
    ///
    /// # Errors
    /// [`Numerical`](crate::Error::Numerical) for the first matrix that is not finite, or those of
    /// [`deferred`](Self::deferred). In a browser, the wait for a GPU would block.
    pub fn new<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        call("PivotedQr::new", || Ok(Self { common: Self::deferred(a)?.common.waited(is_failure)? }))
    }

    /// Queues the factorization. A matrix that fails shows in [`status`](Self::status), and solves to NaN.
    ///
    /// # Errors
    /// No memory, or a failed device.
    pub fn deferred<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        let a = a.into();
        call("PivotedQr::deferred", || {
            let (on, [batch, _, n]) = (&*a.device.0, a.raw.shape);
            let tree = Tree::new(on, a.raw.format, a.raw.shape)?;
            let order = Storage::new(on, Format::U32, [batch, n, 1], Contents::Any)?;
            if a.raw.is_empty() {
                assign(on, &Expr::iota([n, 1], 0, [1, 0]), order.view())?;
            }
            let factors = Pivoted { tree, order, tolerance: Tolerance::of(a.raw) };
            Ok(Self { common: Factorization::deferred(Method::Qr, a, factors)? })
        })
    }

    /// Like [`deferred`](Self::deferred), into this factorization's storage.
    ///
    /// # Errors
    /// Those of [`Lu::refactor`](crate::Lu::refactor).
    pub fn refactor<'a>(&mut self, a: impl Into<MatRef<'a, T>>) -> Result<()> {
        call("PivotedQr::refactor", || self.common.refactor(a.into()))
    }

    /// How each matrix of the batch fared. A few matrices, such as Kahan's, are nearly singular with no small element on
    /// R's diagonal. They are [`Status::IllConditioned`], and need an [`Svd`](crate::Svd).
    pub fn status(&self) -> Pending<Vec<Status>> {
        Pending::of_call("PivotedQr::status", self.common.status())
    }

    /// Like [`Lu::allow_ill_conditioned`](crate::Lu::allow_ill_conditioned).
    pub fn allow_ill_conditioned(&mut self) -> &mut Self {
        self.common.allow_ill_conditioned();
        self
    }

    /// Makes [`rank`](Self::rank) and [`solve`](Self::solve) take as zero any element of R's diagonal that is at most this
    /// share of the first. At first it is `max(m, n)·ε`. As after `refactor`, a matrix that is then
    /// ill-conditioned solves to NaN.
    ///
    /// # Errors
    /// It is not from 0 to 1.
    pub fn set_tolerance(&mut self, share: f64) -> Result<&mut Self> {
        let tolerance = call("PivotedQr::set_tolerance", || Tolerance::new(share))?;
        self.common.change(|factors| factors.tolerance = tolerance);
        Ok(self)
    }

    /// For each matrix, how many elements of R's diagonal are over the [tolerance](Self::set_tolerance).
    pub fn rank(&self) -> Pending<Vec<usize>> {
        let factors = &self.common.factors;
        Pending::of_call(
            "PivotedQr::rank",
            factors.tolerance.ranks(&self.common, factors.square().diagonal()),
        )
    }

    /// P as n numbers for each matrix, batch after batch: column `j` of `Q·R` is column `p[j]` of A.
    pub fn permutation(&self) -> Pending<Vec<usize>> {
        let reading = self
            .common
            .check_whole()
            .and_then(|()| transfer::read::<u32>(&self.common.device, self.common.factors.order.view()));
        Pending::of_call("PivotedQr::permutation", reading)
            .then(|order| listed(order?.into_iter().map(|col| col as usize)))
    }

    /// R, which is r×n. The signs of its rows are not specified.
    ///
    /// # Errors
    /// No memory, or a failed device.
    pub fn r(&self) -> Result<Matrix<T>> {
        let [_, m, n] = self.common.shape;
        let factors = self.common.factors.tree.top().row_range(0..m.min(n));
        call("PivotedQr::r", || self.common.evaluated([m.min(n), n], &triangles::upper(factors)))
    }

    /// The first r columns of Q.
    ///
    /// # Errors
    /// No memory, or a failed device.
    pub fn thin_q(&self) -> Result<Matrix<T>> {
        let (on, [_, m, n], tree) = (self.common.backend(), self.common.shape, &self.common.factors.tree);
        call("PivotedQr::thin_q", || {
            self.common.result([m, m.min(n)], |q| {
                assign(on, &triangles::identity([m, m.min(n)], 0), q)?;
                tree.solve(on, &tree.solve_op(System::Q, q, &self.common.pool))
            })
        })
    }

    /// The basic solution: an X that minimises `‖A·X − B‖` with the first [`rank`](Self::rank) pivot columns, and is zero
    /// for the others. For the shortest X, use [`lstsq`](crate::lstsq). It has the larger of the two batches.
    ///
    /// # Errors
    /// Those of [`solve_into`](Self::solve_into), or no memory for X.
    pub fn solve<'b>(&self, b: impl Into<MatRef<'b, T>>) -> Result<Matrix<T>> {
        let b = b.into();
        call("PivotedQr::solve", || self.common.solve(b, |x| self.solve_into(b, x)))
    }

    /// Writes the X of [`solve`](Self::solve). The batches of A and B broadcast to X's, as in a [`Gemm`](crate::Gemm).
    ///
    /// # Errors
    /// [`Numerical`](crate::Error::Numerical) if [`new`](Self::new) found an ill-conditioned matrix; shapes or devices
    /// that don't fit together; no memory for workspace; a failed device.
    pub fn solve_into<'b, 'x>(&self, b: impl Into<MatRef<'b, T>>, x: impl Into<MatMut<'x, T>>) -> Result<()> {
        let (b, x) = (b.into(), x.into().inner);
        call("PivotedQr::solve_into", || {
            self.common.check_solve(b, x.device, x.raw.shape)?;
            let (on, pool, factors) = (&*x.device.0, &self.common.pool, &self.common.factors);
            if x.raw.is_empty() || b.raw.is_empty() {
                return fill(on, 0.0, x.raw);
            }
            let ([batch, n, cols], m, diagonal) =
                (x.raw.shape, b.raw.rows(), factors.square().diagonal().t());
            let (work, places) = (
                pool.lend(on, x.raw.format, [batch, m.max(n), cols])?,
                pool.lend(on, Format::U32, factors.order.view().shape)?,
            );
            let (work, top) = (work.view(), work.view().row_range(0..m.min(n)));
            assign(on, &Expr::of(b.raw), work.row_range(0..m))?;
            factors.tree.solve(on, &factors.tree.solve_op(System::Qt, work.row_range(0..m), pool))?;
            assign(on, &factors.tolerance.counts(diagonal).select(Expr::of(top), 0.0), top)?;
            let leading = factors.leading(on, pool)?;
            algorithms::solve(
                on,
                &SolveOp::in_place(
                    System::Upper { unit: false },
                    Input::new(leading.view(), batch),
                    top,
                    pool,
                ),
            )?;
            fill(on, 0.0, work.row_range(m.min(n)..n))?;
            self.common.with_solve_info(false, |info| {
                algorithms::spectral::poison(on, info, work.row_range(0..n))
            })?;
            pivoting::invert(on, factors.order.view(), places.view())?;
            gather_rows(on, work.row_range(0..n).into(), Input::new(places.view(), batch), x.raw)
        })
    }
}

impl<T: Field> fmt::Debug for PivotedQr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.common.describe("PivotedQr", f)
    }
}
