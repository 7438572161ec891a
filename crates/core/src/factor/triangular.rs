use super::factorization::Factorization;
use super::packed::Packed;
use crate::algorithms::{Factor, rcond, write_solution};
use crate::backend::panels::{SolveOp, System};
use crate::backend::{Contents, Input, broadcasts};
use crate::error::{call, require};
use crate::{Field, MatMut, MatRef, Matrix, Result};

/// One triangle of each square matrix of a batch. The other triangle is never read.
///
/// It keeps no status: a zero on its diagonal gives values that are not finite. Substitution is accurate element by
/// element, so nothing is refused; [`rcond`](Self::rcond) tells how much the triangle magnifies errors in B.
#[derive(Clone, Copy, Debug)]
pub struct Triangular<'a, T: Field> {
    matrices: MatRef<'a, T>,
    is_lower: bool,
    unit: bool,
    /// The factorization that it is part of.
    owner: Option<&'a Factorization<T, Packed>>,
}

impl<'a, T: Field> Triangular<'a, T> {
    /// The diagonal of `a` and what lies below it.
    pub fn lower(a: impl Into<MatRef<'a, T>>) -> Self {
        Self { matrices: a.into(), is_lower: true, unit: false, owner: None }
    }

    /// The diagonal of `a` and what lies above it.
    pub fn upper(a: impl Into<MatRef<'a, T>>) -> Self {
        Self { is_lower: false, ..Self::lower(a) }
    }

    pub(super) fn of(self, owner: &'a Factorization<T, Packed>) -> Self {
        Self { owner: Some(owner), ..self }
    }

    /// Takes the diagonal as ones, and never reads it.
    #[must_use]
    pub fn unit_diagonal(self) -> Self {
        Self { unit: true, ..self }
    }

    /// The conjugate transpose, with no copy.
    #[must_use]
    pub fn adjoint(self) -> Self {
        Self { matrices: self.matrices.conj(), ..self }.t()
    }

    /// The transpose, with no copy. It never conjugates.
    #[must_use]
    pub fn t(self) -> Self {
        Self { matrices: self.matrices.t(), is_lower: !self.is_lower, ..self }
    }

    /// Like [`Lu::rcond`](crate::Lu::rcond), and LAPACK's `trcon`.
    ///
    /// # Errors
    /// The matrices are not square; no memory; a failed device.
    pub fn rcond(&self) -> Result<Matrix<T::Real>> {
        let Self { matrices: a, is_lower, unit, owner } = *self;
        call("Triangular::rcond", || {
            require!(a.raw.rows() == a.raw.cols(), "A is {}, but must be square", a.shape());
            owner.map_or(Ok(()), Factorization::check_whole)?;
            let (on, out) =
                (&*a.device.0, Matrix::allocate(a.device, [a.raw.batch(), 1, 1].into(), Contents::Any)?);
            if a.raw.batch() > 0 {
                rcond(on, &[Factor { square: a.raw, is_lower, unit }], on.workspace(), out.view().raw)?;
            }
            Ok(out)
        })
    }

    /// Replaces B with the X of `A·X = B`. For `X·A = B`, use the transposes of both.
    ///
    /// A's batch broadcasts to B's, as in a [`Gemm`](crate::Gemm).
    ///
    /// ```
    /// # use orthant::{Matrix, Triangular};
    /// # let device = orthant::device("auto")?;
    /// let a = Matrix::from_slice(&device, [2, 2], &[2.0f32, f32::NAN, 1.0, 4.0])?;
    /// let mut b = Matrix::from_slice(&device, [2, 1], &[2.0f32, 9.0])?;
    /// Triangular::lower(&a).solve_in_place(&mut b)?;
    /// assert_eq!(b.to_vec()?, [1.0, 2.0]);
    /// # Ok::<(), orthant::Error>(())
    /// ```
    ///
    /// # Errors
    /// Shapes or devices don't fit together; no memory for workspace; a failed device.
    pub fn solve_in_place<'b>(&self, b: impl Into<MatMut<'b, T>>) -> Result<()> {
        let (Self { matrices: a, is_lower, unit, owner }, b) = (*self, b.into().inner);
        call("Triangular::solve_in_place", || {
            require!(
                a.raw.shape[1..] == [b.raw.rows(); 2],
                "A is {} and B is {}, but they must be n×n and n×k",
                a.shape(),
                b.shape()
            );
            require!(
                broadcasts(a.raw.batch(), b.raw.batch()),
                "A has a batch of {}, which doesn't divide B's {}",
                a.raw.batch(),
                b.raw.batch()
            );
            b.device.check_reaches("A", a.device)?;
            owner.map_or(Ok(()), Factorization::check_whole)?;
            if b.raw.is_empty() {
                return Ok(());
            }
            let (on, system) =
                (&*b.device.0, if is_lower { System::Lower { unit } } else { System::Upper { unit } });
            write_solution(
                on,
                &SolveOp::in_place(system, Input::new(a.raw, b.raw.batch()), b.raw, on.workspace()),
            )
        })
    }
}
