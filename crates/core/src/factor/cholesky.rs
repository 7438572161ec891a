use std::fmt;

use super::factorization::Factorization;
use super::packed::Packed;
use crate::algorithms::evaluate::assign;
use crate::algorithms::{determinant, triangles, write_solution};
use crate::backend::panels::{Method, System};
use crate::backend::{Backend, View};
use crate::error::{call, require};
use crate::{Field, MatMut, MatRef, Matrix, Pending, Result, Shape, Status, Triangular};

/// `A = L·Lᵀ`, for each symmetric positive definite matrix of a batch. Only A's lower triangle is read.
///
/// A pivot that is not positive is [`Status::NotPositiveDefinite`], and L holds NaN from that column on.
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
    common: Factorization<T>,
    packed: Packed,
}

impl<T: Field> Cholesky<T> {
    /// Factors a copy of `a` on its device, and waits to see that every matrix succeeded.
    ///
    /// # Errors
    /// [`Numerical`](crate::Error::Numerical) for the first matrix that failed, or those of
    /// [`deferred`](Self::deferred). In a browser, the wait for a GPU would block.
    pub fn new<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        call("Cholesky::new", || {
            Self::deferred(a).and_then(|factors| factors.common.check_all_ok().map(|()| factors))
        })
    }

    /// Queues the factorization. A matrix that fails shows in [`status`](Self::status), and solves to NaN.
    ///
    /// # Errors
    /// `a` is not square; no memory; a failed device.
    pub fn deferred<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        let a = a.into();
        call("Cholesky::deferred", || {
            require!(a.raw.rows() == a.raw.cols(), "A is {}, but must be square", a.shape());
            let packed = Packed::new(&*a.device.0, Method::Cholesky, a.raw.format, a.raw.shape)?;
            let mut factors = Self { common: Factorization::new(Method::Cholesky, a)?, packed };
            factors.refactor(a).map(|()| factors)
        })
    }

    /// Like [`deferred`](Self::deferred), into this factorization's storage.
    ///
    /// # Errors
    /// Those of [`Lu::refactor`](crate::Lu::refactor).
    pub fn refactor<'a>(&mut self, a: impl Into<MatRef<'a, T>>) -> Result<()> {
        let a = a.into();
        call("Cholesky::refactor", || {
            self.common.refactor(a, |common| {
                self.packed.factor(common.backend(), a.raw, common.info(), &common.pool)
            })
        })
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
    /// Shapes or devices don't fit together; no memory for workspace; a failed device.
    pub fn solve_into<'b, 'x>(&self, b: impl Into<MatRef<'b, T>>, x: impl Into<MatMut<'x, T>>) -> Result<()> {
        let (b, x) = (b.into(), x.into().inner);
        call("Cholesky::solve_into", || {
            self.common.check_solve(b, x.device, x.raw.shape)?;
            if x.raw.is_empty() { Ok(()) } else { self.solve_checked(&*x.device.0, b.raw, x.raw) }
        })
    }

    fn solve_checked(&self, on: &dyn Backend, b: View<'_>, x: View<'_>) -> Result<()> {
        write_solution(
            on,
            &self.common.solving(b, self.packed.solve_op(System::Cholesky, x, &self.common.pool)),
        )
    }

    /// `A⁻¹`, with both triangles, which agree to within rounding.
    ///
    /// # Errors
    /// No memory, or a failed device.
    pub fn inverse(&self) -> Result<Matrix<T>> {
        call("Cholesky::inverse", || {
            self.common.inverse(|b, x| self.solve_checked(self.common.backend(), b, x))
        })
    }

    /// A copy of L, with zeros above its diagonal.
    ///
    /// # Errors
    /// No memory, or a failed device.
    pub fn l(&self) -> Result<Matrix<T>> {
        let n = self.common.shape[1];
        call("Cholesky::l", || self.common.evaluated([n, n], &triangles::lower(self.packed.factors())))
    }

    /// L with no copy, to solve with it or with its transpose.
    pub fn lower(&self) -> Triangular<'_, T> {
        Triangular::lower(MatRef::new(&self.common.device, self.packed.factors())).of(&self.common)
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
        assign(on, &determinant::log_of_square(self.packed.factors(), self.common.info()), out)
    }
}

impl<T: Field> fmt::Debug for Cholesky<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.common.fmt(f)
    }
}
