use std::fmt;

use super::factorization::Factorization;
use super::rank::Tolerance;
use super::subspace;
use super::triplets::{Extent, Triplets};
use crate::algorithms::evaluate::assign;
use crate::algorithms::{fill, gemm};
use crate::backend::panels::Method;
use crate::backend::{Backend, GemmOp, Input, View};
use crate::error::{call, require};
use crate::{Expr, Field, MatMut, MatRef, Matrix, Pending, Result, Status};

/// `A = U·Σ·Vᵀ`, for each m×n matrix of a batch, with orthonormal columns in U and V and the singular values Σ
/// descending. Below, r is min(m, n). For complex matrices, Vᵀ stands for Vᴴ, as in LAPACK, and Σ is real.
///
/// Small matrices go by one-sided Jacobi. A larger one is made square by a QR, reduced to bidiagonal form, and solved by
/// divide and conquer. No route forms `AᵀA`, so each value is within a small multiple of `ε·‖A‖`. The signs of the
/// vectors are not specified. A matrix fails with [`Status::NotFinite`] or [`Status::NoConvergence`].
///
/// ```
/// # use orthant::{Matrix, Svd, matmul};
/// # let device = orthant::device("auto")?;
/// let a = Matrix::from_slice(&device, [3, 2], &[3.0f32, 6.0, 0.0, 0.0, 4.0, 8.0])?;
/// let svd = Svd::new(&a)?;
/// let near = |got: Vec<f32>, wanted: &[f32]| got.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-4);
/// assert!(near(svd.values()?.to_vec()?, &[125f32.sqrt(), 0.0]));
/// assert_eq!(svd.rank().wait()?, [1]);
///
/// let scaled: Matrix<f32> = (svd.u()? * svd.values()?).to_matrix()?;
/// assert!(near(matmul(&scaled, svd.vt()?)?.to_vec()?, &a.to_vec()?));
/// // Of all the solutions, this is the shortest.
/// assert!(near(svd.solve(a.block(.., ..1)?)?.to_vec()?, &[0.2, 0.4]));
/// # Ok::<(), orthant::Error>(())
/// ```
pub struct Svd<T> {
    common: Factorization<T, Triplets>,
    tolerance: Tolerance,
}

impl<T: Field> Svd<T> {
    /// The thin SVD of `a`, on its device: U is m×r, and Vᵀ is r×n. It waits to see that every matrix succeeded.
    ///
    /// # Errors
    /// [`Numerical`](crate::Error::Numerical) for the first matrix that failed, or those of
    /// [`deferred`](Self::deferred). In a browser, the wait for a GPU would block.
    pub fn new<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        call("Svd::new", || Self::deferred(a)?.waited())
    }

    /// Like [`new`](Self::new), with no vectors.
    ///
    /// # Errors
    /// Those of [`new`](Self::new).
    pub fn values_only<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        call("Svd::values_only", || Self::deferred_values_only(a)?.waited())
    }

    /// Like [`new`](Self::new), with U and V square.
    ///
    /// # Errors
    /// Those of [`new`](Self::new).
    pub fn full<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        call("Svd::full", || Self::deferred_full(a)?.waited())
    }

    /// Like [`new`](Self::new), for the `k` largest values and their vectors.
    ///
    /// Where k is small beside r, it iterates on a subspace from a fixed start (Halko, Martinsson and Tropp, 2011) until
    /// each `‖A·v − σ·u‖` is under `4·√max(m, n)·ε·‖A‖`. That is fast if the values decay. If they don't, it soon turns
    /// to the whole SVD.
    ///
    /// # Errors
    /// Those of [`new`](Self::new), or k is not from 1 to r.
    pub fn truncated<'a>(a: impl Into<MatRef<'a, T>>, k: usize) -> Result<Self> {
        let a = a.into();
        call("Svd::truncated", || {
            let Some((found, basis)) = subspace::dominant(a, Self::checked_count(a, k)?)? else {
                return Self::deferred_truncated(a, k)?.waited();
            };
            let (on, triplets) = (&*a.device.0, Triplets::new(&*a.device.0, a.raw, Extent::Largest(k))?);
            let ([u, v], [of_v, of_u]) = (
                triplets.vectors().expect("it has some"),
                found.common.factors.vectors().expect("it is thin"),
            );
            gemm(on, &GemmOp::scaled(1.0, basis.view().raw, of_u.columns(0..k), 0.0, u))?;
            on.copy(of_v.columns(0..k), v)?;
            on.copy(found.common.factors.values.view().columns(0..k), triplets.values.view())?;
            Ok(Self {
                common: Factorization::holding(Method::Qr, a, triplets)?,
                tolerance: Tolerance::of(a.raw),
            })
        })
    }

    /// Queues the thin SVD. A matrix that fails shows in [`status`](Self::status), and its results are NaN.
    ///
    /// # Errors
    /// No memory, or a failed device.
    pub fn deferred<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        let a = a.into();
        call("Svd::deferred", || Self::queued(a, Extent::Largest(a.raw.rows().min(a.raw.cols()))))
    }

    /// Like [`values_only`](Self::values_only), with no wait.
    ///
    /// # Errors
    /// Those of [`deferred`](Self::deferred).
    pub fn deferred_values_only<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        call("Svd::deferred_values_only", || Self::queued(a.into(), Extent::Values))
    }

    /// Like [`full`](Self::full), with no wait.
    ///
    /// # Errors
    /// Those of [`deferred`](Self::deferred).
    pub fn deferred_full<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        call("Svd::deferred_full", || Self::queued(a.into(), Extent::Full))
    }

    /// Like [`truncated`](Self::truncated), with no wait. An iteration needs waits, so this and a later `refactor` always
    /// cut down the whole SVD.
    ///
    /// # Errors
    /// Those of [`deferred`](Self::deferred), or k is not from 1 to r.
    pub fn deferred_truncated<'a>(a: impl Into<MatRef<'a, T>>, k: usize) -> Result<Self> {
        let a = a.into();
        call("Svd::deferred_truncated", || Self::queued(a, Extent::Largest(Self::checked_count(a, k)?)))
    }

    fn checked_count(a: MatRef<'_, T>, k: usize) -> Result<usize> {
        let most = a.raw.rows().min(a.raw.cols());
        require!((1..=most).contains(&k), "k is {k}, but A is {}, so it must be from 1 to {most}", a.shape());
        Ok(k)
    }

    fn queued(a: MatRef<'_, T>, extent: Extent) -> Result<Self> {
        let triplets = Triplets::new(&*a.device.0, a.raw, extent)?;
        Ok(Self {
            common: Factorization::deferred(Method::Qr, a, triplets)?,
            tolerance: Tolerance::of(a.raw),
        })
    }

    fn waited(self) -> Result<Self> {
        Ok(Self { common: self.common.waited(|status| !status.is_ok())?, ..self })
    }

    /// Like [`deferred`](Self::deferred), into this decomposition's storage, and with its extent.
    ///
    /// # Errors
    /// Those of [`Lu::refactor`](crate::Lu::refactor).
    pub fn refactor<'a>(&mut self, a: impl Into<MatRef<'a, T>>) -> Result<()> {
        call("Svd::refactor", || self.common.refactor(a.into()))
    }

    /// How each matrix of the batch fared.
    pub fn status(&self) -> Pending<Vec<Status>> {
        Pending::of_call("Svd::status", self.common.status())
    }

    /// The singular values in descending order, as `[batch, 1, r]`, or with k in place of r. This is no copy.
    ///
    /// # Errors
    /// The last `refactor` failed.
    pub fn values(&self) -> Result<MatRef<'_, T::Real>> {
        call("Svd::values", || self.common.shown(Some(self.common.factors.values.view())))
    }

    /// U, whose columns are the left singular vectors, with no copy.
    ///
    /// # Errors
    /// Only the values were asked for, or the last `refactor` failed.
    pub fn u(&self) -> Result<MatRef<'_, T>> {
        call("Svd::u", || self.common.shown(self.common.factors.vectors().map(|[u, _]| u)))
    }

    /// Vᵀ, whose rows are the right singular vectors, with no copy. For a complex matrix it is Vᴴ, so that `A = U·Σ·vt`.
    ///
    /// # Errors
    /// Those of [`u`](Self::u).
    pub fn vt(&self) -> Result<MatRef<'_, T>> {
        call("Svd::vt", || self.common.shown(self.common.factors.vectors().map(|[_, v]| v.adjoint())))
    }

    /// Makes [`rank`](Self::rank), [`solve`](Self::solve) and [`pinv`](Self::pinv) take as zero any value that is at most
    /// this share of the largest. At first it is `max(m, n)·ε`.
    ///
    /// # Errors
    /// It is not from 0 to 1.
    pub fn set_tolerance(&mut self, share: f64) -> Result<&mut Self> {
        self.tolerance = call("Svd::set_tolerance", || Tolerance::new(share))?;
        Ok(self)
    }

    /// For each matrix, how many of its values are over the [tolerance](Self::set_tolerance). It is 0 for one that failed.
    pub fn rank(&self) -> Pending<Vec<usize>> {
        Pending::of_call("Svd::rank", self.tolerance.ranks(&self.common, self.common.factors.values.view()))
    }

    /// The shortest X that minimises `‖A·X − B‖`, column by column, as in LAPACK's `gelsd`. It has the larger of the two
    /// batches.
    ///
    /// # Errors
    /// Those of [`solve_into`](Self::solve_into), or no memory for X.
    pub fn solve<'b>(&self, b: impl Into<MatRef<'b, T>>) -> Result<Matrix<T>> {
        let b = b.into();
        call("Svd::solve", || self.common.solve(b, |x| self.solve_into(b, x)))
    }

    /// Writes the X of [`solve`](Self::solve). The batches of A and B broadcast to X's, as in a [`Gemm`](crate::Gemm).
    ///
    /// # Errors
    /// Those of [`u`](Self::u); shapes or devices that don't fit together; no memory for workspace; a failed device.
    pub fn solve_into<'b, 'x>(&self, b: impl Into<MatRef<'b, T>>, x: impl Into<MatMut<'x, T>>) -> Result<()> {
        let (b, x) = (b.into(), x.into().inner);
        call("Svd::solve_into", || {
            self.common.check_solve(b, x.device, x.raw.shape)?;
            let (on, [batch, _, cols], ut) = (&*x.device.0, x.raw.shape, self.thin_ut()?);
            if x.raw.is_empty() || ut.is_empty() {
                return fill(on, 0.0, x.raw);
            }
            let shares = self.common.pool.lend(on, x.raw.format, [batch, ut.rows(), cols])?;
            gemm(
                on,
                &GemmOp::scaled(1.0, Input::new(ut, batch), Input::new(b.raw, batch), 0.0, shares.view()),
            )?;
            self.write_solution(on, Expr::of(shares.view()), shares.view(), x.raw)
        })
    }

    /// The pseudoinverse, which is n×m.
    ///
    /// # Errors
    /// Those of [`u`](Self::u); no memory; a failed device.
    pub fn pinv(&self) -> Result<Matrix<T>> {
        call("Svd::pinv", || {
            let (on, [_, m, n], ut) = (self.common.backend(), self.common.shape, self.thin_ut()?);
            self.common.result([n, m], |out| {
                self.write_solution(
                    on,
                    Expr::of(ut),
                    self.common.pool.lend(on, ut.format, ut.shape)?.view(),
                    out,
                )
            })
        })
    }

    fn thin_ut(&self) -> Result<View<'_>> {
        Ok(self.u()?.raw.columns(0..self.common.factors.values.view().cols()).adjoint())
    }

    /// Writes `V·Σ⁺·shares`, by way of `scaled`.
    fn write_solution(
        &self,
        on: &dyn Backend,
        shares: Expr<'_>,
        scaled: View<'_>,
        out: View<'_>,
    ) -> Result<()> {
        let values = self.common.factors.values.view().t();
        assign(on, &self.tolerance.counts(values).select(shares / Expr::of(values), 0.0), scaled)?;
        let v = self.vt()?.raw.row_range(0..values.rows()).adjoint();
        gemm(on, &GemmOp::scaled(1.0, Input::new(v, out.batch()), scaled, 0.0, out))
    }
}

impl<T: Field> fmt::Debug for Svd<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.common.describe("Svd", f)
    }
}
