//! Products of a triangular factor and one vector, and the norms of its rows, straight from the packed factors.

use super::evaluate::assign;
use super::triangles::past_diagonal;
use crate::backend::{Backend, View, chunks};
use crate::{Along, Expr, Result};

/// A CPU takes this many rows at a time, and so skips most of the other triangle.
const STRIP_ROWS: usize = 128;

/// One triangle of each square matrix.
#[derive(Clone, Copy, Debug)]
pub struct Factor<'a> {
    pub square: View<'a>,
    pub is_lower: bool,
    /// Whether the diagonal is taken as ones.
    pub unit: bool,
}

impl<'a> Factor<'a> {
    pub fn lower(square: View<'a>) -> Self {
        Self { square, is_lower: true, unit: false }
    }

    pub fn unit_lower(square: View<'a>) -> Self {
        Self { unit: true, ..Self::lower(square) }
    }

    pub fn upper(square: View<'a>) -> Self {
        Self { is_lower: false, ..Self::lower(square) }
    }

    pub fn t(self) -> Self {
        Self { square: self.square.t(), is_lower: !self.is_lower, ..self }
    }

    /// The elements of `block`, whose first row meets the diagonal at its column `diagonal`.
    fn elements_of(&self, block: View<'a>, diagonal: usize) -> Expr<'a> {
        let past = || past_diagonal([block.rows(), block.cols()], -(diagonal as isize));
        match (self.is_lower, self.unit) {
            (true, false) => past().le(0.0).select(Expr::of(block), 0.0),
            (false, false) => past().ge(0.0).select(Expr::of(block), 0.0),
            (true, true) => past().lt(0.0).select(Expr::of(block), past().eq(0.0)),
            (false, true) => past().gt(0.0).select(Expr::of(block), past().eq(0.0)),
        }
    }

    /// The triangle, with zeros around it.
    pub fn elements(&self) -> Expr<'a> {
        self.elements_of(self.square, 0)
    }

    /// Writes the product with the column `x` to the column `out`.
    pub fn write_product(&self, on: &dyn Backend, x: View<'a>, out: View<'_>) -> Result<()> {
        self.reduce_rows(on, Some(x), Expr::sum, out)
    }

    /// Writes the norm of each row to the column `out`, after multiplying the factor's columns by the column `weights`.
    pub fn write_row_norms(&self, on: &dyn Backend, weights: Option<View<'a>>, out: View<'_>) -> Result<()> {
        self.reduce_rows(on, weights, Expr::norm, out)
    }

    fn reduce_rows(
        &self,
        on: &dyn Backend,
        weights: Option<View<'a>>,
        reduce: fn(Expr<'a>, Along) -> Expr<'a>,
        out: View<'_>,
    ) -> Result<()> {
        let n = self.square.rows();
        chunks(n, if on.is_host() { STRIP_ROWS } else { n }).try_for_each(|rows| {
            let cols = if self.is_lower { 0..rows.end } else { rows.start..n };
            let mut terms =
                self.elements_of(self.square.block(rows.clone(), cols.clone()), rows.start - cols.start);
            if let Some(weights) = weights {
                terms = terms * Expr::of(weights.row_range(cols).t());
            }
            assign(on, &reduce(terms, Along::Rows), out.row_range(rows))
        })
    }
}
