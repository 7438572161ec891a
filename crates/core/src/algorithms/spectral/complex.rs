//! Hermitian eigenproblems and complex SVDs, as real ones.
//!
//! The reflectors of LAPACK's `larfg` leave a real number behind, so they reduce a complex matrix to a tridiagonal or
//! bidiagonal one that is real, as in `hetd2` and `gebd2`. Its vectors are real and orthonormal, whatever its values are, and
//! the reflectors transform them back.

use super::divide::{Condensed, decompose};
use super::{SpectralOp, mirrored, orthonormalise};
use crate::algorithms::evaluate::assign;
use crate::algorithms::qr::Reflectors;
use crate::algorithms::{factor_panel, gemm, statuses, triangles};
use crate::backend::panels::{Method, PanelOp};
use crate::backend::spectral::LEAF_ORDER;
use crate::backend::{Backend, GemmOp, View, chunks};
use crate::runtime::{Loan, Pool};
use crate::{Along, Expr, Result};

/// The reflectors that transform vectors back together.
const BLOCK: usize = 64;

pub fn eigen(on: &dyn Backend, op: &SpectralOp<'_>) -> Result<()> {
    let (scaled, n) = (Scaled::new(on, op, mirrored(op.source))?, op.source.rows());
    let a = scaled.matrix();
    let q = Side::new(on, a.block(1..n, 0..n - 1), op.pool)?;
    for step in 0..n - 1 {
        let rest = a.block(step + 1..n, step + 1..n);
        q.reflect(step, rest, Some(rest))?;
    }
    let [diagonal, beside] = [a, q.packed].map(|square| square.diagonal().parts()[0]);
    let vectors = op.right.map(|_| scaled.lend_real()).transpose()?;
    let vectors = vectors.as_ref().map(Loan::view);
    if n <= LEAF_ORDER {
        let dense = scaled.lend_real()?;
        assign(on, &within_band(a, [-1.0, 0.0]), dense.view())?;
        super::eigen(on, &SpectralOp { source: dense.view(), right: vectors, ..*op })?;
    } else {
        decompose(on, &Condensed { is_symmetric: true, diagonal, beside }, op.values, vectors, op.pool)?;
    }
    if let (Some(real), Some(out)) = (vectors, op.right) {
        assign(on, &Expr::of(real), out)?;
        q.transform_back(out.row_range(1..n))?;
    }
    scaled.conclude()
}

/// The matrices are square.
pub fn svd(on: &dyn Backend, op: &SpectralOp<'_>) -> Result<()> {
    let (scaled, n) = (Scaled::new(on, op, Expr::of(op.source))?, op.source.rows());
    let a = scaled.matrix();
    // Rows are reflected as the columns of the transpose, which makes `A = P·B·Qᵀ`.
    let (p, q) = (Side::new(on, a, op.pool)?, Side::new(on, a.t().block(1..n, 0..n - 1), op.pool)?);
    for step in 0..n {
        p.reflect(step, a.block(step..n, step + 1..n), None)?;
        if step + 1 < n {
            q.reflect(step, a.t().block(step + 1..n, step + 1..n), None)?;
        }
    }
    let dense = scaled.lend_real()?;
    assign(on, &within_band(a, [0.0, 1.0]), dense.view())?;
    let [left, right] = [op.left, op.right].map(|out| out.map(|_| scaled.lend_real()).transpose());
    let (left, right) = (left?, right?);
    let [left, right] = [&left, &right].map(|loan| loan.as_ref().map(Loan::view));
    if n <= LEAF_ORDER {
        super::square_svd(on, &SpectralOp { source: dense.view(), left, right, ..*op })?;
    } else {
        let [diagonal, beside] = [a, q.packed].map(|square| square.diagonal().parts()[0]);
        decompose(on, &Condensed { is_symmetric: false, diagonal, beside }, op.values, right, op.pool)?;
        if let (Some(left), Some(right)) = (left, right) {
            on.gemm(&GemmOp::scaled(1.0, dense.view(), right, 0.0, left))?;
            orthonormalise(on, left, op.pool)?;
        }
    }
    if let (Some(real), Some(u)) = (left, op.left) {
        assign(on, &Expr::of(real), u)?;
        p.transform_back(u)?;
    }
    if let (Some(real), Some(v)) = (right, op.right) {
        assign(on, &Expr::of(real), v)?;
        q.transform_back(v.row_range(1..n))?;
        assign(on, &Expr::of(v).conj(), v)?;
    }
    scaled.conclude()
}

/// The real parts of the diagonals from `lowest` to `highest`, and zeros elsewhere.
fn within_band(a: View<'_>, [lowest, highest]: [f64; 2]) -> Expr<'_> {
    let past = || triangles::past_diagonal([a.rows(); 2], 0);
    past().ge(lowest).min(past().le(highest)).select(Expr::of(a.parts()[0]), 0.0)
}

/// A copy of the matrix over its largest part. One that had failed is taken as zeros.
struct Scaled<'a> {
    on: &'a dyn Backend,
    op: &'a SpectralOp<'a>,
    scale: Loan<'a>,
    transpose: Loan<'a>,
}

impl<'a> Scaled<'a> {
    fn new(on: &'a dyn Backend, op: &'a SpectralOp<'a>, whole: Expr<'_>) -> Result<Self> {
        let View { format, shape, .. } = op.source;
        let (scale, transpose) =
            (op.pool.lend(on, format.part(), [shape[0], 1, 1])?, op.pool.lend(on, format, shape)?);
        let scaled = Self { on, op, scale, transpose };
        let (a, scale) = (scaled.matrix(), || Expr::of(scaled.scale.view()));
        assign(on, &statuses(op.info).select(0.0, whole), a)?;
        assign(on, &Expr::of(a).largest_part().max(Along::Both), scaled.scale.view())?;
        assign(on, &(Expr::of(a) / scale().select(scale(), 1.0)), a)?;
        Ok(scaled)
    }

    /// It has contiguous columns.
    fn matrix(&self) -> View<'_> {
        self.transpose.view().t()
    }

    fn lend_real(&self) -> Result<Loan<'a>> {
        self.op.pool.lend(self.on, self.op.source.format.part(), self.op.source.shape)
    }

    /// Scales the values back.
    fn conclude(&self) -> Result<()> {
        let values = self.op.values;
        assign(self.on, &(Expr::of(values) * Expr::of(self.scale.view()) + 0.0), values)?;
        self.op.conclude(self.on)
    }
}

/// The reflectors of one side.
struct Side<'a> {
    on: &'a dyn Backend,
    pool: &'a Pool,
    /// The square in which they are made and kept, as in a QR.
    packed: View<'a>,
    /// One row, with the diagonal of their T factor.
    scalars: Loan<'a>,
    /// One row each: the newest reflector written out, and its products with the matrix.
    vector: Loan<'a>,
    sums: Loan<'a>,
}

impl<'a> Side<'a> {
    fn new(on: &'a dyn Backend, packed: View<'a>, pool: &'a Pool) -> Result<Self> {
        let row = || pool.lend(on, packed.format, [packed.batch(), 1, packed.rows().max(1)]);
        Ok(Self { on, pool, packed, scalars: row()?, vector: row()?, sums: row()? })
    }

    /// Makes the H that zeroes column `step` below the diagonal. It multiplies `left` by Hᴴ, and `right` by H from the right.
    fn reflect(&self, step: usize, left: View<'_>, right: Option<View<'_>>) -> Result<()> {
        let (on, panel) = (self.on, self.packed.block(step..self.packed.rows(), step..step + 1));
        let scalar = self.scalars.view().columns(step..step + 1);
        factor_panel(
            on,
            &PanelOp { method: Method::Qr, panel, first: step, extra: Some(scalar), info: None },
        )?;
        if left.is_empty() {
            return Ok(());
        }
        let vector = self.vector.view().columns(0..panel.rows()).t();
        assign(on, &triangles::unit_lower(panel, 0), vector)?;
        let apply = |vector: View<'_>, scalar: View<'_>, x: View<'_>| {
            let reflector = Reflectors { vectors: vector.into(), t_factor: scalar.into() };
            reflector.apply(on, true, x, self.sums.view().columns(0..x.cols()), self.pool)
        };
        apply(vector, scalar, left)?;
        right.map_or(Ok(()), |x| apply(vector.conj(), scalar.conj(), x.t()))
    }

    /// Multiplies `x` by the product of all the reflectors.
    fn transform_back(&self, x: View<'_>) -> Result<()> {
        let (on, [batch, n, cols]) = (self.on, x.shape);
        if n == 0 {
            return Ok(());
        }
        let (width, lend) = (BLOCK.min(n), |rows, cols| self.pool.lend(on, x.format, [batch, rows, cols]));
        let (written_out, t_factors, sums) = (lend(n, width)?, lend(width, width)?, lend(width, cols)?);
        for block in (0..n.div_ceil(width)).rev().filter_map(|index| chunks(n, width).nth(index)) {
            let (rows, count) = (block.start..n, block.len());
            let (vectors, t_factor) = (
                written_out.view().block(rows.clone(), 0..count),
                t_factors.view().block(0..count, 0..count),
            );
            triangles::write_unit_lower(on, self.packed.block(rows.clone(), block.clone()), 0, vectors)?;
            gemm(on, &GemmOp::scaled(1.0, vectors.adjoint(), vectors, 0.0, t_factor))?;
            on.copy(self.scalars.view().columns(block), t_factor.diagonal())?;
            let reflectors = Reflectors { vectors: vectors.into(), t_factor: t_factor.into() };
            reflectors.apply(on, false, x.row_range(rows), sums.view().row_range(0..count), self.pool)?;
        }
        Ok(())
    }
}
