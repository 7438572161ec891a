use std::fmt;

use super::factorization::Factorization;
use super::tree::Tree;
use crate::algorithms::{check_finite, fill, triangles};
use crate::backend::panels::{FiniteOp, Method, System};
use crate::backend::{Backend, Band, View};
use crate::error::{call, require};
use crate::{Field, MatMut, MatRef, Matrix, Pending, Result, Shape, Status};

/// `A = Q·R` by Householder reflections, for each m×n matrix of a batch. Below, r is min(m, n).
///
/// Q is kept as its reflectors, and is formed only by [`thin_q`](Self::thin_q). A very tall matrix is
/// factored as a tree of smaller ones.
///
/// Column j is [`Status::RankDeficient`] when `|rⱼⱼ| ≤ 4·√m·ε·‖aⱼ‖`, which doesn't depend on how the
/// columns are scaled. There is no pivoting, so **some dependent columns pass this test**: those that
/// are a small difference of large earlier ones. For m < n, the test and the solves use a second QR,
/// of Aᵀ, and the status counts rows.
///
/// ```
/// # use orthant::{Matrix, Qr, matmul};
/// # let device = orthant::device("auto")?;
/// // The line nearest to (0, 1), (1, 2) and (2, 6).
/// let a = Matrix::from_slice(&device, [3, 2], &[1.0f32, 0.0, 1.0, 1.0, 1.0, 2.0])?;
/// let b = Matrix::from_slice(&device, [3, 1], &[1.0f32, 2.0, 6.0])?;
/// let qr = Qr::new(&a)?;
/// let near = |got: Vec<f32>, wanted: &[f32]| got.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-5);
/// assert!(near(qr.solve(&b)?.to_vec()?, &[0.5, 2.5]));
/// assert!(near(matmul(&qr.thin_q()?, &qr.r()?)?.to_vec()?, &a.to_vec()?));
/// # Ok::<(), orthant::Error>(())
/// ```
pub struct Qr<T> {
    common: Factorization<T>,
    tree: Tree,
    /// Of Aᵀ, where m < n.
    transposed: Option<Tree>,
    /// What `new` found that rules out a solve.
    solvable: Result<()>,
}

impl<T: Field> Qr<T> {
    /// Factors a copy of `a` on its device, and waits for the statuses.
    ///
    /// Rank deficiency is no error here, since Q and R are still right, but it is one in a solve.
    ///
    /// # Errors
    /// [`Numerical`](crate::Error::Numerical) for the first matrix that is not finite, or those of
    /// [`deferred`](Self::deferred). In a browser, the wait for a GPU would block.
    pub fn new<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        call("Qr::new", || {
            let qr = Self::deferred(a)?;
            let [finite, solvable] = qr
                .common
                .first_failures([|status| *status == Status::NotFinite, |status| !status.is_ok()])?;
            finite.map(|()| Self { solvable, ..qr })
        })
    }

    /// Queues the factorization. A matrix that fails shows in [`status`](Self::status), and solves to NaN.
    ///
    /// # Errors
    /// No memory, or a failed device.
    pub fn deferred<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        let a = a.into();
        call("Qr::deferred", || {
            let tree = |a: View<'_>, on: &dyn Backend| Tree::new(on, a.format, a.shape);
            let mut qr = Self {
                tree: tree(a.raw, &*a.device.0)?,
                transposed: (a.raw.rows() < a.raw.cols())
                    .then(|| tree(a.raw.t(), &*a.device.0))
                    .transpose()?,
                common: Factorization::new(Method::Qr, a)?,
                solvable: Ok(()),
            };
            qr.refactor(a).map(|()| qr)
        })
    }

    /// Like [`deferred`](Self::deferred), into this factorization's storage.
    ///
    /// # Errors
    /// Those of [`Lu::refactor`](crate::Lu::refactor).
    pub fn refactor<'a>(&mut self, a: impl Into<MatRef<'a, T>>) -> Result<()> {
        let a = a.into();
        call("Qr::refactor", || {
            self.common.refactor(a, |common| {
                self.solvable = Ok(());
                let (on, info, pool) = (common.backend(), common.info(), &common.pool);
                self.tree.factor(on, a.raw, info, pool)?;
                let Some(transposed) = self.transposed.as_ref().filter(|_| !a.raw.is_empty()) else {
                    return Ok(());
                };
                // This replaces the info, and only the first R's overflows are added back.
                transposed.factor(on, a.raw.t(), info, pool)?;
                check_finite(on, &FiniteOp { matrices: self.tree.top(), band: Band::UPPER, to: None, info })
            })
        })
    }

    /// How each matrix of the batch fared.
    pub fn status(&self) -> Pending<Vec<Status>> {
        Pending::of_call("Qr::status", self.common.status())
    }

    /// The X that minimises `‖A·X − B‖`, or for m < n the shortest X with `A·X = B`, column by column.
    /// It has the larger of the two batches.
    ///
    /// # Errors
    /// Those of [`solve_into`](Self::solve_into), or no memory for X.
    pub fn solve<'b>(&self, b: impl Into<MatRef<'b, T>>) -> Result<Matrix<T>> {
        let b = b.into();
        call("Qr::solve", || self.common.solve(b, |x| self.solve_into(b, x)))
    }

    /// Writes the X of [`solve`](Self::solve). The batches of A and B broadcast to X's, as in a
    /// [`Gemm`](crate::Gemm).
    ///
    /// # Errors
    /// [`Numerical`](crate::Error::Numerical) if [`new`](Self::new) found a rank-deficient matrix;
    /// shapes or devices that don't fit together; no memory for workspace; a failed device.
    pub fn solve_into<'b, 'x>(&self, b: impl Into<MatRef<'b, T>>, x: impl Into<MatMut<'x, T>>) -> Result<()> {
        let (b, x) = (b.into(), x.into().inner);
        call("Qr::solve_into", || {
            self.common.check_solve(b, x.device, x.raw.shape)?;
            self.solvable.clone()?;
            let (tree, system) = match &self.transposed {
                _ if x.raw.is_empty() => return Ok(()),
                _ if b.raw.is_empty() => return fill(&*x.device.0, 0.0, x.raw),
                Some(transposed) => (transposed, System::MinimumNorm),
                None => (&self.tree, System::LeastSquares),
            };
            let op = self.common.solving(b.raw, tree.solve_op(system, x.raw, &self.common.pool));
            tree.solve(&*x.device.0, &op)
        })
    }

    /// R, which is r×n. The signs of its rows are not specified.
    ///
    /// # Errors
    /// No memory, or a failed device.
    pub fn r(&self) -> Result<Matrix<T>> {
        let [_, m, n] = self.common.shape;
        let factors = self.tree.top().row_range(0..m.min(n));
        call("Qr::r", || self.common.evaluated([m.min(n), n], &triangles::upper(factors)))
    }

    /// The first r columns of Q.
    ///
    /// # Errors
    /// No memory, or a failed device.
    pub fn thin_q(&self) -> Result<Matrix<T>> {
        let [_, m, n] = self.common.shape;
        call("Qr::thin_q", || {
            let mut q = self.common.evaluated([m, m.min(n)], &triangles::identity([m, m.min(n)], 0))?;
            self.apply_q(&mut q).map(|()| q)
        })
    }

    /// Replaces X, which has m rows, with `Q·X`, for the m×m Q. A's batch broadcasts to X's.
    ///
    /// # Errors
    /// Shapes or devices that don't fit together; no memory for workspace; a failed device.
    pub fn apply_q<'x>(&self, x: impl Into<MatMut<'x, T>>) -> Result<()> {
        call("Qr::apply_q", || self.reflect(System::Q, x.into().inner))
    }

    /// Like [`apply_q`](Self::apply_q), with `Qᵀ·X`.
    ///
    /// ```
    /// # use orthant::{Matrix, Qr};
    /// # let device = orthant::device("auto")?;
    /// // Below its first n rows, Qᵀ·b is what least squares leaves over.
    /// let qr = Qr::new(&Matrix::from_slice(&device, [2, 1], &[3.0f32, 4.0])?)?;
    /// let mut b = Matrix::from_slice(&device, [2, 1], &[5.0f32, 0.0])?;
    /// qr.apply_qt(&mut b)?;
    /// assert!((b.to_vec()?[1].abs() - 4.0).abs() < 1e-5);
    /// # Ok::<(), orthant::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`apply_q`](Self::apply_q).
    pub fn apply_qt<'x>(&self, x: impl Into<MatMut<'x, T>>) -> Result<()> {
        call("Qr::apply_qt", || self.reflect(System::Qt, x.into().inner))
    }

    fn reflect(&self, system: System, x: MatRef<'_, T>) -> Result<()> {
        let shape = Shape::from(self.common.shape);
        require!(
            x.raw.rows() == shape.rows(),
            "A is {shape} and X is {}, but they must have the same rows",
            x.shape()
        );
        self.common.check_serves(x.device, x.raw.batch())?;
        if shape.is_empty() || x.raw.is_empty() {
            return Ok(());
        }
        self.tree.solve(&*x.device.0, &self.tree.solve_op(system, x.raw, &self.common.pool))
    }
}

impl<T: Field> fmt::Debug for Qr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.common.fmt(f)
    }
}
