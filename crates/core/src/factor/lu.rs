use std::fmt;

use super::factorization::{Factorization, listed};
use super::packed::Packed;
use crate::algorithms::{determinant, triangles, write_solution};
use crate::backend::panels::{Method, System};
use crate::backend::{Backend, View};
use crate::error::call;
use crate::matrix::transfer;
use crate::{Element, Expr, Field, MatMut, MatRef, Matrix, Pending, Result, Status};

/// `P·A = L·U` with partial pivoting, for each m×n matrix of a batch. Below, r is min(m, n).
///
/// A pivot that is exactly zero is [`Status::Singular`], and the factors are still complete. There is
/// no threshold, so a matrix that is singular only to within rounding is `Ok`, and solves badly.
///
/// Only a square matrix has solves, an inverse and a determinant.
///
/// ```
/// # use orthant::{Lu, Matrix};
/// # let device = orthant::device("auto")?;
/// let a = Matrix::from_slice(&device, [2, 2], &[1.0f32, 4.0, 2.0, 0.0])?;
/// let lu = Lu::new(&a)?;
/// let b = Matrix::from_slice(&device, [2, 1], &[9.0f32, 2.0])?;
/// assert_eq!(lu.solve(&b)?.to_vec()?, [1.0, 2.0]);
/// assert_eq!(lu.inverse()?.to_vec()?, [0.0, 0.5, 0.25, -0.125]);
///
/// assert_eq!(lu.permutation().wait()?, [1, 0]);
/// assert_eq!([lu.l()?.to_vec()?, lu.u()?.to_vec()?], [[1.0, 0.0, 0.5, 1.0], [2.0, 0.0, 0.0, 4.0]]);
/// let determinant = lu.det_sign()?.to_vec()?[0] * lu.log_abs_det()?.to_vec()?[0].exp();
/// assert!((determinant + 8.0).abs() < 1e-5);
/// # Ok::<(), orthant::Error>(())
/// ```
pub struct Lu<T> {
    common: Factorization<T>,
    packed: Packed,
}

impl<T: Field> Lu<T> {
    /// Factors a copy of `a` on its device, and waits to see that every matrix succeeded.
    ///
    /// # Errors
    /// [`Numerical`](crate::Error::Numerical) for the first matrix that failed, or those of
    /// [`deferred`](Self::deferred). In a browser, the wait for a GPU would block.
    pub fn new<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        call("Lu::new", || Self::deferred(a).and_then(|lu| lu.common.check_all_ok().map(|()| lu)))
    }

    /// Queues the factorization. A matrix that fails shows in [`status`](Self::status), and solves to NaN.
    ///
    /// ```
    /// # use orthant::{Lu, Matrix};
    /// # let device = orthant::device("auto")?;
    /// let batch = Matrix::from_slice(&device, [2, 1, 1], &[2.0f32, 0.0])?;
    /// let statuses = Lu::deferred(&batch)?.status().wait()?;
    /// assert!(statuses[0].is_ok() && statuses[1].column() == Some(0));
    /// # Ok::<(), orthant::Error>(())
    /// ```
    ///
    /// # Errors
    /// No memory, or a failed device.
    pub fn deferred<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        let a = a.into();
        call("Lu::deferred", || {
            let packed = Packed::new(&*a.device.0, Method::Lu, a.raw.format, a.raw.shape)?;
            let mut lu = Self { common: Factorization::new(Method::Lu, a)?, packed };
            lu.refactor(a).map(|()| lu)
        })
    }

    /// Like [`deferred`](Self::deferred), into this factorization's storage.
    ///
    /// ```
    /// # use orthant::{Lu, Matrix};
    /// # let device = orthant::device("auto")?;
    /// let mut a = Matrix::from_slice(&device, [1, 1], &[1.0f32])?;
    /// let b = Matrix::from_slice(&device, [1, 1], &[8.0f32])?;
    /// let (mut lu, mut x) = (Lu::new(&a)?, Matrix::zeros(&device, [1, 1])?);
    /// for value in [2.0, 4.0] {
    ///     // Nothing here allocates or waits.
    ///     a.write(&[value])?;
    ///     lu.refactor(&a)?;
    ///     lu.solve_into(&b, &mut x)?;
    /// }
    /// assert_eq!(x.to_vec()?, [2.0]);
    /// # Ok::<(), orthant::Error>(())
    /// ```
    ///
    /// # Errors
    /// `a` has another shape or device, which changes nothing. After any other error, every use of
    /// the factors repeats it until a `refactor` succeeds.
    pub fn refactor<'a>(&mut self, a: impl Into<MatRef<'a, T>>) -> Result<()> {
        let a = a.into();
        call("Lu::refactor", || {
            self.common.refactor(a, |common| {
                self.packed.factor(common.backend(), a.raw, common.info(), &common.pool)
            })
        })
    }

    /// How each matrix of the batch fared.
    pub fn status(&self) -> Pending<Vec<Status>> {
        Pending::of_call("Lu::status", self.common.status())
    }

    /// The X of `A·X = B`, with the larger of the two batches.
    ///
    /// # Errors
    /// Those of [`solve_into`](Self::solve_into), or no memory for X.
    pub fn solve<'b>(&self, b: impl Into<MatRef<'b, T>>) -> Result<Matrix<T>> {
        let b = b.into();
        call("Lu::solve", || {
            self.common.check_square().and_then(|()| self.common.solve(b, |x| self.solve_into(b, x)))
        })
    }

    /// Writes the X of `A·X = B`. The batches of A and B broadcast to X's, as in a [`Gemm`](crate::Gemm).
    ///
    /// # Errors
    /// A is not square; shapes or devices don't fit together; no memory for workspace; a failed device.
    pub fn solve_into<'b, 'x>(&self, b: impl Into<MatRef<'b, T>>, x: impl Into<MatMut<'x, T>>) -> Result<()> {
        let (b, x) = (b.into(), x.into().inner);
        call("Lu::solve_into", || {
            self.common.check_square()?;
            self.common.check_solve(b, x.device, x.raw.shape)?;
            if x.raw.is_empty() { Ok(()) } else { self.solve_checked(&*x.device.0, b.raw, x.raw) }
        })
    }

    fn solve_checked(&self, on: &dyn Backend, b: View<'_>, x: View<'_>) -> Result<()> {
        write_solution(on, &self.common.solving(b, self.packed.solve_op(System::Lu, x, &self.common.pool)))
    }

    /// `A⁻¹`. A solve is faster and more accurate than multiplying by it.
    ///
    /// # Errors
    /// A is not square; no memory; a failed device.
    pub fn inverse(&self) -> Result<Matrix<T>> {
        call("Lu::inverse", || self.common.inverse(|b, x| self.solve_checked(self.common.backend(), b, x)))
    }

    /// L, which is m×r, with ones on its diagonal.
    ///
    /// # Errors
    /// No memory, or a failed device.
    pub fn l(&self) -> Result<Matrix<T>> {
        let [_, m, n] = self.common.shape;
        let factors = self.packed.factors().columns(0..m.min(n));
        call("Lu::l", || self.common.evaluated([m, m.min(n)], &triangles::unit_lower(factors, 0)))
    }

    /// U, which is r×n.
    ///
    /// # Errors
    /// No memory, or a failed device.
    pub fn u(&self) -> Result<Matrix<T>> {
        let [_, m, n] = self.common.shape;
        let factors = self.packed.factors().row_range(0..m.min(n));
        call("Lu::u", || self.common.evaluated([m.min(n), n], &triangles::upper(factors)))
    }

    /// P as m numbers for each matrix, batch after batch: row `i` of `L·U` is row `p[i]` of A.
    pub fn permutation(&self) -> Pending<Vec<usize>> {
        let ([_, m, n], permutation) = (self.common.shape, self.packed.permutation().expect("LU has one"));
        let reading =
            self.common.check_whole().and_then(|()| transfer::read::<u32>(&self.common.device, permutation));
        Pending::of_call("Lu::permutation", reading).then(move |rows| {
            // A matrix with no columns is never factored, and keeps its order.
            listed(rows?.into_iter().enumerate().map(|(at, row)| if n == 0 { at % m } else { row as usize }))
        })
    }

    /// `ln|det A|`, as `[batch, 1, 1]`. It is −∞ for a singular matrix, and NaN for one that is not finite.
    ///
    /// # Errors
    /// A is not square; no memory; a failed device.
    pub fn log_abs_det(&self) -> Result<Matrix<T::Real>> {
        call("Lu::log_abs_det", || self.determinant(determinant::log_abs))
    }

    /// The sign of `det A`, as `[batch, 1, 1]`. It is 0 for a singular matrix, and NaN for one that is not finite.
    ///
    /// # Errors
    /// A is not square; no memory; a failed device.
    pub fn det_sign(&self) -> Result<Matrix<T>> {
        call("Lu::det_sign", || self.determinant(determinant::sign))
    }

    fn determinant<'a, U: Element>(&'a self, of: fn(View<'a>, View<'a>) -> Expr<'a>) -> Result<Matrix<U>> {
        self.common.check_square()?;
        self.common.evaluated([1, 1], &of(self.packed.factors(), self.common.info()))
    }
}

impl<T: Field> fmt::Debug for Lu<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.common.fmt(f)
    }
}
