//! Products of a triangular factor and one vector, and the norms of its rows, straight from the packed factors.

use std::ops::Range;

use super::evaluate::assign;
use super::triangles::past_diagonal;
use crate::backend::{Backend, View, chunks};
use crate::{Along, Expr, Result};

/// A CPU takes this many rows at a time, so that only their square on the diagonal needs a mask.
const STRIP_ROWS: usize = 64;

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

    pub fn adjoint(self) -> Self {
        Self { square: self.square.adjoint(), is_lower: !self.is_lower, ..self }
    }

    /// The triangle, with zeros around it.
    pub fn elements(&self) -> Expr<'a> {
        let (past, stored) = (|| past_diagonal([self.square.rows(); 2], 0), Expr::of(self.square));
        match (self.is_lower, self.unit) {
            (true, false) => past().le(0.0).select(stored, 0.0),
            (false, false) => past().ge(0.0).select(stored, 0.0),
            (true, true) => past().lt(0.0).select(stored, past().eq(0.0)),
            (false, true) => past().gt(0.0).select(stored, past().eq(0.0)),
        }
    }

    /// Writes the product with the column `x` to the column `out`.
    pub fn write_product(&self, on: &dyn Backend, x: View<'a>, out: View<'_>) -> Result<()> {
        self.reduce_rows(on, Some(x), |terms, along| terms.sum(along), out)
    }

    /// Writes the norm of each row to the column `out`, after multiplying the factor's columns by the column `weights`.
    pub fn write_row_norms(&self, on: &dyn Backend, weights: Option<View<'a>>, out: View<'_>) -> Result<()> {
        self.reduce_rows(on, weights, |terms, along| terms.norm(along), out)
    }

    fn reduce_rows(
        &self,
        on: &dyn Backend,
        weights: Option<View<'a>>,
        reduce: for<'e> fn(Expr<'e>, Along) -> Expr<'e>,
        out: View<'_>,
    ) -> Result<()> {
        let [batch, n, _] = self.square.shape;
        let write = |terms: Expr<'a>, cols: Range<usize>, to: View<'_>| {
            let terms = match weights {
                Some(weights) => terms * Expr::of(weights.row_range(cols).t()),
                None => terms,
            };
            assign(on, &reduce(terms, Along::Rows), to)
        };
        if !on.is_host() || n <= STRIP_ROWS {
            return write(self.elements(), 0..n, out);
        }
        let halves = on.workspace().lend(on, out.format, [batch, 2, n])?;
        for rows in chunks(n, STRIP_ROWS) {
            let [within, beside] = [0, 1].map(|half| halves.view().block(half..half + 1, rows.clone()).t());
            let cols = if self.is_lower { 0..rows.start } else { rows.end..n };
            write(Expr::of(self.square.block(rows.clone(), cols.clone())), cols, beside)?;
            write(
                Self { square: self.square.block(rows.clone(), rows.clone()), ..*self }.elements(),
                rows,
                within,
            )?;
        }
        assign(on, &reduce(Expr::of(halves.view()), Along::Cols), out.t())
    }
}
