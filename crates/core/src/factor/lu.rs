use std::fmt;

use super::factorization::{Factorization, is_failure, listed};
use super::packed::Packed;
use crate::algorithms::{Factor, determinant, gather_rows, pivoting, triangles, write_solution};
use crate::backend::panels::{Method, System};
use crate::backend::{Backend, Format, Input, View};
use crate::error::call;
use crate::matrix::transfer;
use crate::{Element, Expr, Field, MatMut, MatRef, Matrix, Pending, Result, Status};

/// `P·A = L·U` with partial pivoting, for each m×n matrix of a batch. Below, r is min(m, n).
///
/// A pivot that is exactly zero is [`Status::Singular`], and the factors are still complete. A matrix whose
/// solutions would have no right digit is [`Status::IllConditioned`]. It has factors and a determinant, but
/// its solves and its inverse are refused.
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
    common: Factorization<T, Packed>,
}

impl<T: Field> Lu<T> {
    /// Factors a copy of `a` on its device, and waits to see that every matrix succeeded.
    ///
    /// # Errors
    /// [`Numerical`](crate::Error::Numerical) for the first matrix that failed, or those of
    /// [`deferred`](Self::deferred). In a browser, the wait for a GPU would block.
    pub fn new<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        call("Lu::new", || Ok(Self { common: Self::deferred(a)?.common.waited(is_failure)? }))
    }

    /// Queues the factorization. A matrix that fails, or is ill-conditioned, shows in
    /// [`status`](Self::status), and solves to NaN.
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
            Ok(Self { common: Factorization::deferred(Method::Lu, a, packed)? })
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
        call("Lu::refactor", || self.common.refactor(a.into()))
    }

    /// Lets every later solve go ahead at any condition, after `refactor` too, and saves the estimate's time.
    ///
    /// It is for inverse iteration and other deliberate uses. A pivot that is exactly zero still fails.
    ///
    /// ```
    /// # use orthant::{Lu, Matrix};
    /// # let device = orthant::device("auto")?;
    /// let a = Matrix::from_slice(&device, [2, 2], &[1.0f32, 1.0, 1.0, 1.0 + f32::EPSILON])?;
    /// let b = Matrix::from_slice(&device, [2, 1], &[1.0f32, 1.0])?;
    /// let mut lu = Lu::new(&a)?;
    /// assert!(lu.solve(&b).is_err());
    /// assert_eq!(lu.allow_ill_conditioned().solve(&b)?.to_vec()?, [1.0, 0.0]);
    /// # Ok::<(), orthant::Error>(())
    /// ```
    pub fn allow_ill_conditioned(&mut self) -> &mut Self {
        self.common.allow_ill_conditioned();
        self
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
    /// [`Numerical`](crate::Error::Numerical) if [`new`](Self::new) found an ill-conditioned matrix; A is not
    /// square; shapes or devices don't fit together; no memory for workspace; a failed device.
    pub fn solve_into<'b, 'x>(&self, b: impl Into<MatRef<'b, T>>, x: impl Into<MatMut<'x, T>>) -> Result<()> {
        let (b, x) = (b.into(), x.into().inner);
        call("Lu::solve_into", || {
            self.common.check_square()?;
            self.common.check_solve(b, x.device, x.raw.shape)?;
            if x.raw.is_empty() { Ok(()) } else { self.solve_checked(&*x.device.0, b.raw, x.raw) }
        })
    }

    fn solve_checked(&self, on: &dyn Backend, b: View<'_>, x: View<'_>) -> Result<()> {
        let in_place = self.common.factors.solve_op(System::Lu, x, &self.common.pool);
        self.common.solve_from(b, in_place, |op| write_solution(on, op))
    }

    /// The X of `Aᵀ·X = B`, with the larger of the two batches. It never conjugates.
    ///
    /// # Errors
    /// Those of [`solve`](Self::solve).
    pub fn solve_transposed<'b>(&self, b: impl Into<MatRef<'b, T>>) -> Result<Matrix<T>> {
        let b = b.into();
        call("Lu::solve_transposed", || {
            self.common
                .check_square()
                .and_then(|()| self.common.solve(b, |x| self.solve_transposed_into(b, x)))
        })
    }

    /// Writes the X of `Aᵀ·X = B`.
    ///
    /// # Errors
    /// Those of [`solve_into`](Self::solve_into).
    pub fn solve_transposed_into<'b, 'x>(
        &self,
        b: impl Into<MatRef<'b, T>>,
        x: impl Into<MatMut<'x, T>>,
    ) -> Result<()> {
        call("Lu::solve_transposed_into", || self.solve_flipped(false, b.into(), x.into().inner))
    }

    /// The X of `Aᴴ·X = B`, with the larger of the two batches.
    ///
    /// # Errors
    /// Those of [`solve`](Self::solve).
    pub fn solve_adjoint<'b>(&self, b: impl Into<MatRef<'b, T>>) -> Result<Matrix<T>> {
        let b = b.into();
        call("Lu::solve_adjoint", || {
            self.common.check_square().and_then(|()| self.common.solve(b, |x| self.solve_adjoint_into(b, x)))
        })
    }

    /// Writes the X of `Aᴴ·X = B`.
    ///
    /// # Errors
    /// Those of [`solve_into`](Self::solve_into).
    pub fn solve_adjoint_into<'b, 'x>(
        &self,
        b: impl Into<MatRef<'b, T>>,
        x: impl Into<MatMut<'x, T>>,
    ) -> Result<()> {
        call("Lu::solve_adjoint_into", || self.solve_flipped(true, b.into(), x.into().inner))
    }

    /// Solves with the adjoint if it `conjugates`, and else with the transpose, which is the conjugate's adjoint.
    fn solve_flipped(&self, conjugates: bool, b: MatRef<'_, T>, x: MatRef<'_, T>) -> Result<()> {
        self.common.check_square()?;
        self.common.check_solve(b, x.device, x.raw.shape)?;
        if x.raw.is_empty() {
            return Ok(());
        }
        let (on, pool, sources) =
            (&*x.device.0, &self.common.pool, self.common.factors.permutation().expect("LU has one"));
        let (shuffled, places) =
            (pool.lend(on, x.raw.format, x.raw.shape)?, pool.lend(on, Format::U32, sources.shape)?);
        let mut in_place = self.common.factors.solve_op(System::LuTransposed, shuffled.view(), pool);
        if !conjugates {
            in_place.factors = in_place.factors.map(View::conj);
        }
        self.common.solve_from(b.raw, in_place, |op| write_solution(on, op))?;
        pivoting::invert(on, sources, places.view())?;
        gather_rows(on, shuffled.view().into(), Input::new(places.view(), x.raw.batch()), x.raw)
    }

    /// An estimate of `1 / (‖A‖·‖A⁻¹‖)` in the 1-norm, as `[batch, 1, 1]`, by the method of LAPACK's `gecon`.
    ///
    /// It is seldom more than three times too large. It is 0 for a singular matrix, and NaN for one that is not
    /// finite. A is taken as it is, so unlike [`Status::IllConditioned`] this depends on its units.
    ///
    /// ```
    /// # use orthant::{Lu, Matrix};
    /// # let device = orthant::device("auto")?;
    /// let a = Matrix::from_slice(&device, [2, 2], &[1.0f32, 0.0, 0.0, 1024.0])?;
    /// assert_eq!(Lu::new(&a)?.rcond()?.to_vec()?, [1.0 / 1024.0]);
    /// # Ok::<(), orthant::Error>(())
    /// ```
    ///
    /// # Errors
    /// A is not square; no memory; a failed device.
    pub fn rcond(&self) -> Result<Matrix<T::Real>> {
        let factors = [Factor::unit_lower, Factor::upper].map(|factor| factor(self.common.factors.factors()));
        call("Lu::rcond", || self.common.check_square().and_then(|()| self.common.rcond(&factors)))
    }

    /// `A⁻¹`. A solve is faster and more accurate than multiplying by it.
    ///
    /// # Errors
    /// Those of [`solve`](Self::solve).
    pub fn inverse(&self) -> Result<Matrix<T>> {
        call("Lu::inverse", || self.common.inverse(|b, x| self.solve_checked(self.common.backend(), b, x)))
    }

    /// L, which is m×r, with ones on its diagonal.
    ///
    /// # Errors
    /// No memory, or a failed device.
    pub fn l(&self) -> Result<Matrix<T>> {
        let [_, m, n] = self.common.shape;
        let factors = self.common.factors.factors().columns(0..m.min(n));
        call("Lu::l", || self.common.evaluated([m, m.min(n)], &triangles::unit_lower(factors, 0)))
    }

    /// U, which is r×n.
    ///
    /// # Errors
    /// No memory, or a failed device.
    pub fn u(&self) -> Result<Matrix<T>> {
        let [_, m, n] = self.common.shape;
        let factors = self.common.factors.factors().row_range(0..m.min(n));
        call("Lu::u", || self.common.evaluated([m.min(n), n], &triangles::upper(factors)))
    }

    /// P as m numbers for each matrix, batch after batch: row `i` of `L·U` is row `p[i]` of A.
    pub fn permutation(&self) -> Pending<Vec<usize>> {
        let ([_, m, n], permutation) =
            (self.common.shape, self.common.factors.permutation().expect("LU has one"));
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

    /// The sign of `det A`, as `[batch, 1, 1]`: `det A / |det A|`. It is 0 for a singular matrix, and NaN for one that is
    /// not finite.
    ///
    /// # Errors
    /// A is not square; no memory; a failed device.
    pub fn det_sign(&self) -> Result<Matrix<T>> {
        call("Lu::det_sign", || self.determinant(determinant::sign))
    }

    fn determinant<'a, U: Element>(&'a self, of: fn(View<'a>, View<'a>) -> Expr<'a>) -> Result<Matrix<U>> {
        self.common.check_square()?;
        self.common.evaluated([1, 1], &of(self.common.factors.factors(), self.common.info()))
    }
}

impl<T: Field> fmt::Debug for Lu<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.common.fmt(f)
    }
}
