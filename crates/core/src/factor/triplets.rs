//! The storage of an SVD, and the route that fills it.

use super::factorization::Factors;
use super::tree::Tree;
use crate::Result;
use crate::algorithms::evaluate::assign;
use crate::algorithms::spectral::{self, SpectralOp};
use crate::algorithms::triangles;
use crate::backend::panels::System;
use crate::backend::{Backend, Contents, Storage, View};
use crate::runtime::Pool;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Values,
    /// The largest so many, with their vectors.
    Largest(usize),
    Full,
}

/// Those of A, or of Aᴴ if that is taller.
pub struct Triplets {
    pub values: Storage,
    /// U and V, both in columns.
    vectors: Option<[Storage; 2]>,
    /// For a matrix that is not square.
    tree: Option<Tree>,
    is_transposed: bool,
}

impl Triplets {
    pub fn new(on: &dyn Backend, a: View<'_>, extent: Extent) -> Result<Self> {
        let (batch, m, n) = (a.batch(), a.rows().max(a.cols()), a.rows().min(a.cols()));
        let storage = |rows, cols| Storage::new(on, a.format, [batch, rows, cols], Contents::Any);
        let [left, right] = match extent {
            Extent::Values => [n; 2],
            Extent::Largest(count) => [count; 2],
            Extent::Full => [m, n],
        };
        let vectors = (extent != Extent::Values)
            .then(|| Ok::<_, crate::Error>([storage(m, left)?, storage(n, right)?]))
            .transpose()?;
        if let Some([u, _]) = vectors.as_ref().filter(|_| n == 0) {
            assign(on, &triangles::identity([m, left], 0), u.view())?;
        }
        let tree = (m > n).then(|| Tree::new(on, a.format, [batch, m, n])).transpose()?;
        let values = Storage::new(on, a.format.part(), [batch, 1, right], Contents::Any)?;
        Ok(Self { values, vectors, tree, is_transposed: a.rows() < a.cols() })
    }

    /// U and V of A itself.
    pub fn vectors(&self) -> Option<[View<'_>; 2]> {
        let [u, v] = self.vectors.as_ref()?.each_ref().map(Storage::view);
        Some(if self.is_transposed { [v, u] } else { [u, v] })
    }

    /// `op` is for the whole SVD of a tall matrix, but its `left` may have any number of columns.
    fn through_qr(&self, on: &dyn Backend, tree: &Tree, op: &SpectralOp<'_>) -> Result<()> {
        let ([batch, m, n], pool) = (op.source.shape, op.pool);
        tree.factor(on, op.source, op.info, pool)?;
        let lend = || pool.lend(on, op.source.format, [batch, n, n]);
        let (r, of_r) = (lend()?, op.left.map(|_| lend()).transpose()?);
        assign(on, &triangles::upper(tree.r()), r.view())?;
        spectral::check_source(on, r.view(), false, op.info, pool)?;
        spectral::square_svd(
            on,
            &SpectralOp { source: r.view(), left: of_r.as_ref().map(|loan| loan.view()), ..*op },
        )?;
        let (Some(left), Some(of_r)) = (op.left, of_r) else { return Ok(()) };
        let kept = 0..left.cols().min(n);
        assign(on, &triangles::identity([m, left.cols()], 0), left)?;
        on.copy(of_r.view().columns(kept.clone()), left.block(0..n, kept))?;
        tree.solve(on, &tree.solve_op(System::Q, left, pool))?;
        // A NaN in the first columns reaches all their rows.
        spectral::poison(on, op.info, left.columns(left.cols().min(n)..left.cols()))
    }
}

impl Factors for Triplets {
    fn factor(&self, on: &dyn Backend, a: View<'_>, info: View<'_>, pool: &Pool) -> Result<()> {
        let source = if self.is_transposed { a.adjoint() } else { a };
        let ([batch, m, n], values) = (source.shape, self.values.view());
        let [left, right] = [0, 1].map(|side| self.vectors.as_ref().map(|both| both[side].view()));
        let all = SpectralOp { source, values, right, left, info, pool };
        let run = |op: &SpectralOp<'_>| {
            // A QR finds any fault of a large matrix, which saves a pass.
            if m == n || (m * n <= 1 << 14 && op.left.is_none_or(|left| left.cols() == n)) {
                spectral::check_source(on, source, false, info, pool)?;
                if let Some(outcome) =
                    if m == n { Some(spectral::square_svd(on, op)) } else { spectral::try_small_svd(on, op) }
                {
                    return outcome;
                }
            }
            self.through_qr(on, self.tree.as_ref().expect("it is not square"), op)
        };
        let (Some(left), Some(right), true) = (left, right, values.cols() < n) else { return run(&all) };
        let lend = |rows| pool.lend(on, a.format, [batch, rows, n]);
        let all_values = pool.lend(on, values.format, [batch, 1, n])?;
        let (all_right, all_left) = (lend(n)?, (m == n).then(|| lend(n)).transpose()?);
        let whole_left = all_left.as_ref().map(|loan| loan.view());
        run(&SpectralOp {
            values: all_values.view(),
            right: Some(all_right.view()),
            left: whole_left.or(Some(left)),
            ..all
        })?;
        let cut = [(Some(all_values.view()), values), (Some(all_right.view()), right), (whole_left, left)];
        cut.into_iter()
            .try_for_each(|(from, to)| from.map_or(Ok(()), |from| on.copy(from.columns(0..to.cols()), to)))
    }
}
