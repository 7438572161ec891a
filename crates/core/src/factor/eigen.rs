use std::fmt;

use super::factorization::{Factorization, Factors};
use crate::algorithms::evaluate::assign;
use crate::algorithms::spectral::{self, SpectralOp};
use crate::algorithms::{solve, statuses};
use crate::backend::panels::{Method, SolveOp, System};
use crate::backend::{Backend, Contents, Input, Storage, View};
use crate::error::{call, require};
use crate::runtime::{Pool, error};
use crate::{Cholesky, Field, MatRef, Pending, Result, Status};

/// `A = V·Λ·Vᵀ`, for each symmetric matrix of a batch, with V orthogonal and the eigenvalues Λ ascending.
///
/// Small matrices go by Jacobi's method. Larger ones are reduced to tridiagonal form, and solved by divide and conquer
/// as in LAPACK's `syevd`. Each eigenvalue is within a small multiple of `ε·‖A‖`. The signs of the vectors are not
/// specified.
///
/// A complex A is Hermitian. Then `A = V·Λ·Vᴴ`, with V unitary and Λ real.
///
/// A is taken from its lower triangle, and the upper one must be zeros or mirror it, as for [`Cholesky`]. A matrix fails
/// with [`Status::NotFinite`], [`Status::NotSymmetric`] or [`Status::NoConvergence`].
///
/// ```
/// # use orthant::{Matrix, SymmetricEigen, matmul};
/// # let device = orthant::device("auto")?;
/// let a = Matrix::from_slice(&device, [2, 2], &[2.0f32, 1.0, 1.0, 2.0])?;
/// let eigen = SymmetricEigen::new(&a)?;
/// let near = |got: Vec<f32>, wanted: &[f32]| got.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-5);
/// assert!(near(eigen.values()?.to_vec()?, &[1.0, 3.0]));
///
/// // Each column times its eigenvalue, and then times Vᵀ.
/// let scaled: Matrix<f32> = (eigen.vectors()? * eigen.values()?).to_matrix()?;
/// assert!(near(matmul(&scaled, eigen.vectors()?.t())?.to_vec()?, &a.to_vec()?));
/// # Ok::<(), orthant::Error>(())
/// ```
pub struct SymmetricEigen<T> {
    common: Factorization<T, Eigenpairs<T>>,
}

struct Eigenpairs<T> {
    values: Storage,
    vectors: Option<Storage>,
    /// Of a generalized problem's B.
    cholesky: Option<Cholesky<T>>,
}

impl<T: Field> Factors for Eigenpairs<T> {
    fn factor(&self, on: &dyn Backend, a: View<'_>, info: View<'_>, pool: &Pool) -> Result<()> {
        spectral::check_source(on, a, true, info, pool)?;
        let right = self.vectors.as_ref().map(Storage::view);
        let op = SpectralOp { source: a, values: self.values.view(), right, left: None, info, pool };
        let Some(Cholesky { common: b }) = &self.cholesky else { return spectral::eigen(on, &op) };
        b.check_whole()?;
        // With `B = L·Lᵀ`, it is the ordinary problem for `L⁻¹·A·L⁻ᵀ`.
        let (l, reduced) = (Input::new(b.factors.factors(), a.batch()), pool.lend(on, a.format, a.shape)?);
        assign(on, &spectral::mirrored(a), reduced.view())?;
        for (l, side) in [(l, reduced.view()), (l.map(View::conj), reduced.view().t())] {
            solve(on, &SolveOp::in_place(System::Lower { unit: false }, l, side, pool))?;
        }
        b.with_solve_info(false, |of_b| assign(on, &statuses(of_b).max(statuses(info)), info.columns(0..1)))?;
        spectral::check_reduced(on, reduced.view(), info)?;
        spectral::eigen(on, &SpectralOp { source: reduced.view(), ..op })?;
        let vectors = right.expect("a generalized problem has vectors");
        solve(on, &SolveOp::in_place(System::Upper { unit: false }, l.map(View::adjoint), vectors, pool))
    }
}

impl<T: Field> SymmetricEigen<T> {
    /// Decomposes `a` on its device, and waits to see that every matrix succeeded.
    ///
    /// # Errors
    /// [`Numerical`](crate::Error::Numerical) for the first matrix that failed, or those of
    /// [`deferred`](Self::deferred). In a browser, the wait for a GPU would block.
    pub fn new<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        call("SymmetricEigen::new", || Self::queued(a.into(), true, None)?.waited())
    }

    /// Like [`new`](Self::new), with no vectors, which saves up to half the time.
    ///
    /// # Errors
    /// Those of [`new`](Self::new).
    pub fn values_only<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        call("SymmetricEigen::values_only", || Self::queued(a.into(), false, None)?.waited())
    }

    /// Like [`new`](Self::new), for `A·V = B·V·Λ` with B symmetric and positive definite, as in LAPACK's `sygvd`.
    /// Then `Vᵀ·B·V = I`. B's batch broadcasts to A's.
    ///
    /// # Errors
    /// Those of [`new`](Self::new), and B doesn't fit A. A matrix also fails with any status that [`Cholesky`] gives B.
    pub fn generalized<'a, 'b>(a: impl Into<MatRef<'a, T>>, b: impl Into<MatRef<'b, T>>) -> Result<Self> {
        call("SymmetricEigen::generalized", || Self::queued(a.into(), true, Some(b.into()))?.waited())
    }

    /// Queues the decomposition. A matrix that fails shows in [`status`](Self::status), and its results are NaN.
    ///
    /// # Errors
    /// `a` is not square; no memory; a failed device.
    pub fn deferred<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        call("SymmetricEigen::deferred", || Self::queued(a.into(), true, None))
    }

    /// Like [`values_only`](Self::values_only), with no wait.
    ///
    /// # Errors
    /// Those of [`deferred`](Self::deferred).
    pub fn deferred_values_only<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        call("SymmetricEigen::deferred_values_only", || Self::queued(a.into(), false, None))
    }

    /// Like [`generalized`](Self::generalized), with no wait.
    ///
    /// # Errors
    /// Those of [`deferred`](Self::deferred), and B doesn't fit A.
    pub fn deferred_generalized<'a, 'b>(
        a: impl Into<MatRef<'a, T>>,
        b: impl Into<MatRef<'b, T>>,
    ) -> Result<Self> {
        call("SymmetricEigen::deferred_generalized", || Self::queued(a.into(), true, Some(b.into())))
    }

    fn queued(a: MatRef<'_, T>, has_vectors: bool, b: Option<MatRef<'_, T>>) -> Result<Self> {
        let (on, shape @ [batch, n, _]) = (&*a.device.0, a.raw.shape);
        require!(a.raw.rows() == a.raw.cols(), "A is {}, but must be square", a.shape());
        if let Some(b) = b {
            a.device.check_reaches("B", b.device)?;
            require!(
                b.raw.shape[1..] == shape[1..] && crate::backend::broadcasts(b.raw.batch(), batch),
                "A is {} and B is {}, but they must have one order, and B's batch must divide A's",
                a.shape(),
                b.shape()
            );
        }
        let eigenpairs = Eigenpairs {
            vectors: has_vectors.then(|| Storage::new(on, a.raw.format, shape, Contents::Any)).transpose()?,
            values: Storage::new(on, a.raw.format.part(), [batch, 1, n], Contents::Any)?,
            cholesky: b.map(Cholesky::deferred).transpose()?,
        };
        Ok(Self { common: Factorization::deferred(Method::Cholesky, a, eigenpairs)? })
    }

    fn waited(self) -> Result<Self> {
        Ok(Self { common: self.common.waited(|status| !status.is_ok())? })
    }

    /// Like [`deferred`](Self::deferred), into this decomposition's storage. A generalized problem keeps its B.
    ///
    /// # Errors
    /// Those of [`Lu::refactor`](crate::Lu::refactor).
    pub fn refactor<'a>(&mut self, a: impl Into<MatRef<'a, T>>) -> Result<()> {
        call("SymmetricEigen::refactor", || self.common.refactor(a.into()))
    }

    /// Like [`refactor`](Self::refactor), with a new B too.
    ///
    /// # Errors
    /// Those of [`refactor`](Self::refactor), for either matrix; or the problem is not a generalized one.
    pub fn refactor_generalized<'a, 'b>(
        &mut self,
        a: impl Into<MatRef<'a, T>>,
        b: impl Into<MatRef<'b, T>>,
    ) -> Result<()> {
        let a = a.into();
        call("SymmetricEigen::refactor_generalized", || {
            self.common.check_replaces(a)?;
            let cholesky = self.common.factors.cholesky.as_mut();
            let of_b = cholesky.ok_or_else(|| error::invalid("this problem has no B"))?.refactor(b);
            // If B's factors are left half made, this keeps the error for every later use.
            if matches!(of_b, Err(crate::Error::InvalidArgument { .. })) {
                of_b
            } else {
                self.common.refactor(a)
            }
        })
    }

    /// How each matrix of the batch fared.
    pub fn status(&self) -> Pending<Vec<Status>> {
        Pending::of_call("SymmetricEigen::status", self.common.status())
    }

    /// The eigenvalues in ascending order, as `[batch, 1, n]`, with no copy.
    ///
    /// # Errors
    /// The last `refactor` failed.
    pub fn values(&self) -> Result<MatRef<'_, T::Real>> {
        call("SymmetricEigen::values", || self.common.shown(Some(self.common.factors.values.view())))
    }

    /// V, whose column j belongs to eigenvalue j, with no copy.
    ///
    /// # Errors
    /// Only the values were asked for, or the last `refactor` failed.
    pub fn vectors(&self) -> Result<MatRef<'_, T>> {
        call("SymmetricEigen::vectors", || {
            self.common.shown(self.common.factors.vectors.as_ref().map(Storage::view))
        })
    }
}

impl<T: Field> fmt::Debug for SymmetricEigen<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.common.describe("SymmetricEigen", f)
    }
}
