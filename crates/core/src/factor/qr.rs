use std::fmt;

use super::factorization::{Factorization, Factors};
use super::tree::Tree;
use crate::algorithms::{self, Factor, check, fill, triangles};
use crate::backend::panels::{CheckOp, EstimateOp, Method, System};
use crate::backend::{Backend, Band, View};
use crate::error::{call, require};
use crate::runtime::Pool;
use crate::{Field, MatMut, MatRef, Matrix, Pending, Result, Shape, Status};

/// `A = Q·R` by Householder reflections, for each m×n matrix of a batch. Below, r is min(m, n).
///
/// Q is kept as its reflectors, and is formed only by [`thin_q`](Self::thin_q). A very tall matrix is
/// factored as a tree of smaller ones.
///
/// Column j is [`Status::RankDeficient`] when `|rⱼⱼ| ≤ 4·√m·ε·‖aⱼ‖`, which doesn't depend on how the
/// columns are scaled. A dependence that rounding hides from that test is [`Status::IllConditioned`], and so
/// are rows of such unequal sizes that the large ones drown the small. Solves refuse both statuses. For m < n,
/// the tests and the solves use a second QR, of Aᵀ, and the status counts rows.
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
    common: Factorization<T, Trees>,
}

struct Trees {
    tree: Tree,
    /// Of Aᴴ, where m < n.
    transposed: Option<Tree>,
}

impl Factors for Trees {
    fn factor(&self, on: &dyn Backend, a: View<'_>, info: View<'_>, pool: &Pool) -> Result<()> {
        self.tree.factor(on, a, info, pool)?;
        let Some(transposed) = &self.transposed else { return Ok(()) };
        // This replaces the info, and only the first R's overflows are added back.
        transposed.factor(on, a.adjoint(), info, pool)?;
        check(on, &CheckOp::finite(self.tree.top(), Band::UPPER, info))
    }

    fn estimate(
        &self,
        on: &dyn Backend,
        [info, out]: [View<'_>; 2],
        pool: &Pool,
        may_wait: bool,
    ) -> Result<()> {
        let Some(transposed) = &self.transposed else {
            return self.tree.estimate(on, [info, out], pool, may_wait);
        };
        // The shortest solution meets Q last, where it can only lose what is small beside its norm.
        let of_r =
            EstimateOp { method: Method::Qr, factors: transposed.r(), t_factors: None, info, out, pool };
        algorithms::estimate(on, &of_r, may_wait)
    }
}

impl<T: Field> Qr<T> {
    /// Factors a copy of `a` on its device, and waits for the statuses.
    ///
    /// Rank deficiency and ill conditioning are no errors here, since Q and R are still right, but they are in a solve.
    ///
    /// # Errors
    /// [`Numerical`](crate::Error::Numerical) for the first matrix that is not finite, or those of
    /// [`deferred`](Self::deferred). In a browser, the wait for a GPU would block.
    pub fn new<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        call("Qr::new", || {
            Ok(Self { common: Self::deferred(a)?.common.waited(|status| *status == Status::NotFinite)? })
        })
    }

    /// Queues the factorization. A matrix that fails, or is ill-conditioned, shows in
    /// [`status`](Self::status), and solves to NaN.
    ///
    /// # Errors
    /// No memory, or a failed device.
    pub fn deferred<'a>(a: impl Into<MatRef<'a, T>>) -> Result<Self> {
        let a = a.into();
        call("Qr::deferred", || {
            let tree = |a: View<'_>, on: &dyn Backend| Tree::new(on, a.format, a.shape);
            let trees = Trees {
                tree: tree(a.raw, &*a.device.0)?,
                transposed: (a.raw.rows() < a.raw.cols())
                    .then(|| tree(a.raw.t(), &*a.device.0))
                    .transpose()?,
            };
            Ok(Self { common: Factorization::deferred(Method::Qr, a, trees)? })
        })
    }

    /// Like [`deferred`](Self::deferred), into this factorization's storage.
    ///
    /// # Errors
    /// Those of [`Lu::refactor`](crate::Lu::refactor).
    pub fn refactor<'a>(&mut self, a: impl Into<MatRef<'a, T>>) -> Result<()> {
        call("Qr::refactor", || self.common.refactor(a.into()))
    }

    /// Lets every later solve go ahead at any condition, after `refactor` too, and saves the estimate's time.
    ///
    /// It is for inverse iteration and other deliberate uses. [`Status::RankDeficient`] is still refused.
    pub fn allow_ill_conditioned(&mut self) -> &mut Self {
        self.common.allow_ill_conditioned();
        self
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
    /// [`Numerical`](crate::Error::Numerical) if [`new`](Self::new) found a rank-deficient or ill-conditioned matrix;
    /// shapes or devices that don't fit together; no memory for workspace; a failed device.
    pub fn solve_into<'b, 'x>(&self, b: impl Into<MatRef<'b, T>>, x: impl Into<MatMut<'x, T>>) -> Result<()> {
        let (b, x) = (b.into(), x.into().inner);
        call("Qr::solve_into", || {
            self.common.check_solve(b, x.device, x.raw.shape)?;
            let (tree, system) = match &self.common.factors.transposed {
                _ if x.raw.is_empty() => return Ok(()),
                _ if b.raw.is_empty() => return fill(&*x.device.0, 0.0, x.raw),
                Some(transposed) => (transposed, System::MinimumNorm),
                None => (&self.common.factors.tree, System::LeastSquares),
            };
            let in_place = tree.solve_op(system, x.raw, &self.common.pool);
            self.common.solve_from(b.raw, in_place, |op| tree.solve(&*x.device.0, op))
        })
    }

    /// Like [`Lu::rcond`](crate::Lu::rcond), for the square R of A, or of Aᵀ where m < n. It is within a factor of
    /// r of A's own in the 2-norm.
    ///
    /// # Errors
    /// No memory, or a failed device.
    pub fn rcond(&self) -> Result<Matrix<T::Real>> {
        let Trees { tree, transposed } = &self.common.factors;
        call("Qr::rcond", || self.common.rcond(&[Factor::upper(transposed.as_ref().unwrap_or(tree).r())]))
    }

    /// R, which is r×n, with a real diagonal. The signs of its rows are not specified.
    ///
    /// # Errors
    /// No memory, or a failed device.
    pub fn r(&self) -> Result<Matrix<T>> {
        let [_, m, n] = self.common.shape;
        let factors = self.common.factors.tree.top().row_range(0..m.min(n));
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

    /// Like [`apply_q`](Self::apply_q), with `Qᵀ·X`. For a complex Q it is `Qᴴ·X`, which undoes `apply_q`.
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
        self.common
            .factors
            .tree
            .solve(&*x.device.0, &self.common.factors.tree.solve_op(system, x.raw, &self.common.pool))
    }
}

impl<T: Field> fmt::Debug for Qr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.common.fmt(f)
    }
}
