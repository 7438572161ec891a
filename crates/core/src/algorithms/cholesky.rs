//! `A = L·Lᴴ`. A step is halved recursively down to its panels, and updates compute only the lower triangle.

use std::ops::Range;

use super::sweep::{Steps, sweep};
use super::{check, gemm, halves, solve, subtraction};
use crate::Result;
use crate::backend::panels::{Blocks, CheckOp, FactorOp, Method, PanelOp, SolveOp, System};
use crate::backend::{Backend, Band, GemmOp};

pub fn factor(on: &dyn Backend, op: &FactorOp<'_>, blocks: Blocks) -> Result<()> {
    // The check comes before the sweep, since a matrix that fails is filled with NaN from there on.
    check(on, &CheckOp { to: Some(op.factors), ..op.check() })?;
    sweep(on, &Cholesky { op, blocks }, op.factors.shape, blocks.step)
}

struct Cholesky<'a> {
    op: &'a FactorOp<'a>,
    blocks: Blocks,
}

impl Steps for Cholesky<'_> {
    fn factor(&self, on: &dyn Backend, cols: Range<usize>) -> Result<()> {
        if let Some([left, right]) = halves(&cols, self.blocks.panel) {
            self.factor(on, left.clone())?;
            self.update(on, left, right.clone())?;
            return self.factor(on, right);
        }
        let FactorOp { factors: a, info, pool, .. } = *self.op;
        let end = if self.blocks.has_tall_panels { a.rows() } else { cols.end };
        let [panel, below] = [cols.start..end, end..a.rows()].map(|rows| a.block(rows, cols.clone()));
        on.factor_panel(&PanelOp { method: Method::Cholesky, panel, first: cols.start, extra: None, info })?;
        if below.is_empty() {
            return Ok(());
        }
        solve(on, &SolveOp::in_place(System::Lower { unit: false }, panel.conj(), below.t(), pool))
    }

    fn update(&self, on: &dyn Backend, done: Range<usize>, cols: Range<usize>) -> Result<()> {
        let (a, rows) = (self.op.factors, cols.start..self.op.factors.rows());
        let (left, right) = (a.block(rows.clone(), done.clone()), a.block(cols.clone(), done).adjoint());
        gemm(on, &GemmOp { needed: Band::LOWER, ..subtraction(left, right, a.block(rows, cols)) })
    }
}
