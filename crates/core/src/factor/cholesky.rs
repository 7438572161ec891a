use std::fmt;

use super::factorization::{Factorization, is_failure};
use super::packed::Packed;
use crate::algorithms::evaluate::assign;
use crate::algorithms::{Factor, determinant, gemm, spectral, triangles, write_solution};
use crate::backend::panels::{Method, System};
use crate::backend::{Backend, Band, GemmOp, View};
use crate::error::{call, require};
use crate::{Field, MatMut, MatRef, Matrix, Pending, Result, Shape, Status, Triangular};

/// `A = L·Lᵀ`, for each symmetric positive definite matrix of a batch. For complex ones, read Hermitian and Lᴴ.
///
/// L is made from A's lower triangle. The upper one must be all zeros, or its mirror image: a pair that differs by
/// over `0.1·√(aᵢᵢ·aⱼⱼ)` is [`Status::NotSymmetric`], and so is a matrix with values only above its diagonal.
/// [`from_lower`](Self::from_lower) never reads it. A complex diagonal must be real by the same rule, and `from_lower`
/// ignores its imaginary parts.
///
/// A pivot that is not positive is [`Status::NotPositiveDefinite`], and L holds NaN from that column on. A matrix
/// that is singular to working precision is [`Status::IllConditioned`], and its solves and its inverse are refused.
///
/// ```
/// # use orthant::{Cholesky, Matrix};
/// # let device = orthant::device("auto")?;
/// let a = Matrix::from_slice(&device, [2, 2], &[4.0f32, 2.0, 2.0, 17.0])?;
/// let cholesky = Cholesky::new(&a)?;
/// let near = |got: Vec<f32>, wanted: &[f32]| got.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-5);
/// assert!(near(cholesky.l()?.to_vec()?, &[2.0, 0.0, 1.0, 4.0]));
/// assert!(near(cholesky.log_det()?.to_vec()?, &[64f32.ln()]));
/// assert!(near(cholesky.inverse()?.to_vec()?, &[17.0, -2.0, -2.0, 4.0].map(|value| value / 64.0)));
///
/// let mut b = Matrix::from_slice(&device, [2, 1], &[6.0f32, 19.0])?;
/// assert!(near(cholesky.solve(&b)?.to_vec()?, &[1.0, 1.0]));
/// cholesky.lower().solve_in_place(&mut b)?;
/// assert!(near(b.to_vec()?, &[3.0, 4.0]));
/// # Ok::<(), orthant::Error>(())
/// ```
pub struct Cholesky<T> {
    pub(super) common: Factorization<T, Packed>,
}

impl<T: Field> Cholesky<T> {
    /// Factors a copy of `a` on its device, and waits to see that every matrix succeeded.
    ///
    /// # Errors
    /// [`Numerical`](crate::Error::Numerical) for the first matrix that failed, or those of
    /// [`deferred`](Self::deferred). In a browser, the wait for a GPU would block.
    pub fn new<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        call("Cholesky::new", || Self::queued(a.into(), true)?.waited())
    }

    /// Like [`new`](Self::new), but neither this nor a later `refactor` reads above the diagonal.
    ///
    /// # Errors
    /// Those of [`new`](Self::new).
    pub fn from_lower<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        call("Cholesky::from_lower", || Self::queued(a.into(), false)?.waited())
    }

    /// Queues the factorization. A matrix that fails, or is ill-conditioned, shows in
    /// [`status`](Self::status), and solves to NaN.
    ///
    /// # Errors
    /// `a` is not square; no memory; a failed device.
    pub fn deferred<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        call("Cholesky::deferred", || Self::queued(a.into(), true))
    }

    /// Like [`deferred`](Self::deferred), but neither this nor a later `refactor` reads above the diagonal.
    ///
    /// # Errors
    /// Those of [`deferred`](Self::deferred).
    pub fn deferred_from_lower<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        call("Cholesky::deferred_from_lower", || Self::queued(a.into(), false))
    }

    fn queued(a: MatRef<'_, T>, checks_symmetry: bool) -> Result<Self> {
        require!(a.raw.rows() == a.raw.cols(), "A is {}, but must be square", a.shape());
        let packed = Packed::new(&*a.device.0, Method::Cholesky, a.raw.format, a.raw.shape)?;
        Ok(Self {
            common: Factorization::deferred(Method::Cholesky, a, packed.checking_symmetry(checks_symmetry))?,
        })
    }

    fn waited(self) -> Result<Self> {
        Ok(Self { common: self.common.waited(is_failure)? })
    }

    /// Like [`deferred`](Self::deferred), into this factorization's storage.
    ///
    /// # Errors
    /// Those of [`Lu::refactor`](crate::Lu::refactor).
    pub fn refactor<'a>(&mut self, a: impl Into<MatRef<'a, T>>) -> Result<()> {
        call("Cholesky::refactor", || self.common.refactor(a.into()))
    }

    /// Lets every later solve go ahead at any condition, after `refactor` too, and saves the estimate's time.
    ///
    /// It is for inverse iteration and other deliberate uses. A pivot that is not positive still fails.
    pub fn allow_ill_conditioned(&mut self) -> &mut Self {
        self.common.allow_ill_conditioned();
        self
    }

    /// How each matrix of the batch fared.
    pub fn status(&self) -> Pending<Vec<Status>> {
        Pending::of_call("Cholesky::status", self.common.status())
    }

    /// The X of `A·X = B`, with the larger of the two batches.
    ///
    /// # Errors
    /// Those of [`solve_into`](Self::solve_into), or no memory for X.
    pub fn solve<'b>(&self, b: impl Into<MatRef<'b, T>>) -> Result<Matrix<T>> {
        let b = b.into();
        call("Cholesky::solve", || self.common.solve(b, |x| self.solve_into(b, x)))
    }

    /// Writes the X of `A·X = B`. The batches of A and B broadcast to X's, as in a [`Gemm`](crate::Gemm).
    ///
    /// # Errors
    /// [`Numerical`](crate::Error::Numerical) if [`new`](Self::new) found an ill-conditioned matrix; shapes or
    /// devices don't fit together; no memory for workspace; a failed device.
    pub fn solve_into<'b, 'x>(&self, b: impl Into<MatRef<'b, T>>, x: impl Into<MatMut<'x, T>>) -> Result<()> {
        let (b, x) = (b.into(), x.into().inner);
        call("Cholesky::solve_into", || {
            self.common.check_solve(b, x.device, x.raw.shape)?;
            if x.raw.is_empty() {
                Ok(())
            } else {
                self.solve_checked(&*x.device.0, System::Cholesky, b.raw, x.raw)
            }
        })
    }

    fn solve_checked(&self, on: &dyn Backend, system: System, b: View<'_>, x: View<'_>) -> Result<()> {
        let in_place = self.common.factors.solve_op(system, x, &self.common.pool);
        self.common.solve_from(b, in_place, |op| write_solution(on, op))
    }

    /// `A⁻¹ = L⁻ᵀ·L⁻¹`, whose two triangles agree bit for bit.
    ///
    /// # Errors
    /// Those of [`solve`](Self::solve).
    pub fn inverse(&self) -> Result<Matrix<T>> {
        call("Cholesky::inverse", || {
            let (on, n) = (self.common.backend(), self.common.shape[1]);
            let inverse =
                self.common.inverse(|b, x| self.solve_checked(on, System::Lower { unit: false }, b, x))?;
            let of_l = inverse.view().raw;
            let product: Matrix<T> = self.common.result([n, n], |to| {
                gemm(
                    on,
                    &GemmOp { needed: Band::LOWER, ..GemmOp::scaled(1.0, of_l.adjoint(), of_l, 0.0, to) },
                )
            })?;
            assign(on, &spectral::mirrored(product.view().raw), of_l)?;
            Ok(inverse)
        })
    }

    /// Like [`Lu::rcond`](crate::Lu::rcond), and LAPACK's `pocon`. It is NaN for a matrix that failed.
    ///
    /// # Errors
    /// No memory, or a failed device.
    pub fn rcond(&self) -> Result<Matrix<T::Real>> {
        let l = Factor::lower(self.common.factors.factors());
        call("Cholesky::rcond", || self.common.rcond(&[l, l.adjoint()]))
    }

    /// A copy of L, with zeros above its diagonal.
    ///
    /// # Errors
    /// No memory, or a failed device.
    pub fn l(&self) -> Result<Matrix<T>> {
        let n = self.common.shape[1];
        call("Cholesky::l", || {
            self.common.evaluated([n, n], &triangles::lower(self.common.factors.factors()))
        })
    }

    /// L with no copy, to solve with it or with its adjoint.
    pub fn lower(&self) -> Triangular<'_, T> {
        Triangular::lower(MatRef::new(&self.common.device, self.common.factors.factors())).of(&self.common)
    }

    /// `ln det A`, as `[batch, 1, 1]`. It is NaN for a matrix that failed.
    ///
    /// # Errors
    /// No memory, or a failed device.
    pub fn log_det(&self) -> Result<Matrix<T::Real>> {
        call("Cholesky::log_det", || {
            self.common.result([1, 1], |out| self.log_det_checked(self.common.backend(), out))
        })
    }

    /// Writes [`log_det`](Self::log_det).
    ///
    /// # Errors
    /// `out` is not `[batch, 1, 1]`, or is on another device; a failed device.
    pub fn log_det_into<'o>(&self, out: impl Into<MatMut<'o, T::Real>>) -> Result<()> {
        let (out, shape) = (out.into().inner, Shape::from([self.common.shape[0], 1, 1]));
        call("Cholesky::log_det_into", || {
            require!(out.shape() == shape, "the output is {}, but must be {shape}", out.shape());
            self.common.check_serves(out.device, shape.batch())?;
            self.log_det_checked(&*out.device.0, out.raw)
        })
    }

    fn log_det_checked(&self, on: &dyn Backend, out: View<'_>) -> Result<()> {
        assign(on, &determinant::log_of_square(self.common.factors.factors(), self.common.info()), out)
    }
}

impl<T: Field> fmt::Debug for Cholesky<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.common.fmt(f)
    }
}
