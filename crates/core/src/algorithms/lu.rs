//! `P·A = L·U`. A step is halved recursively down to its panels, as in Toledo's LU.
//!
//! A panel's row swaps reach its own step at once, the columns to the right when they are updated, and the
//! columns to the left once no update reads those.

use std::ops::Range;

use super::sweep::{Steps, sweep};
use super::{check, complex, factor_or_halve, gemm, solve, subtraction};
use crate::Result;
use crate::backend::panels::{Blocks, CheckOp, FactorOp, Method, PanelOp, SolveOp, SwapOp, System};
use crate::backend::{Backend, Band, Format, View};

pub fn factor(on: &dyn Backend, op: &FactorOp<'_>, blocks: Blocks) -> Result<()> {
    let (a, [batch, m, n]) = (op.factors, op.factors.shape);
    on.copy(op.source, a)?;
    let pivots = op.pool.lend(on, Format::U32, [batch, 1, m.min(n)])?;
    sweep(on, &Lu { op, a, pivots: pivots.view(), blocks }, a.shape, blocks.step)?;
    on.permutation(pivots.view(), op.permutation.expect("LU has a permutation"))?;
    // A NaN or an infinity, once there, stays somewhere in the factors.
    let info = op.info.expect("only QR may have none");
    check(on, &CheckOp::finite(a, Band::ALL, info))
}

struct Lu<'a> {
    op: &'a FactorOp<'a>,
    a: View<'a>,
    pivots: View<'a>,
    blocks: Blocks,
}

impl Lu<'_> {
    /// Applies the swaps of the columns `done` to `cols`, but for those `skipped`.
    fn swap(
        &self,
        on: &dyn Backend,
        done: Range<usize>,
        cols: Range<usize>,
        skipped: Range<usize>,
    ) -> Result<()> {
        if skipped == cols {
            return Ok(());
        }
        let op = SwapOp {
            skipped: skipped.start - cols.start..skipped.end - cols.start,
            matrices: self.a.columns(cols),
            first: done.start,
            pivots: self.pivots.columns(done),
        };
        if self.a.format.is_complex() { complex::swap_rows(on, &op) } else { on.swap_rows(&op) }
    }

    fn factor_within(&self, on: &dyn Backend, cols: Range<usize>, step: &Range<usize>) -> Result<()> {
        let op = PanelOp {
            method: Method::Lu,
            panel: self.a.block(cols.start..self.a.rows(), cols.clone()),
            first: cols.start,
            extra: Some(self.pivots.columns(cols.clone())),
            info: self.op.info,
        };
        if let Some([left, right]) = factor_or_halve(on, &op, self.blocks)? {
            self.factor_within(on, left.clone(), step)?;
            self.eliminate(on, left, right.clone())?;
            return self.factor_within(on, right, step);
        }
        self.swap(on, cols.clone(), step.clone(), cols)
    }

    fn eliminate(&self, on: &dyn Backend, done: Range<usize>, cols: Range<usize>) -> Result<()> {
        let (a, below) = (self.a, done.end..self.a.rows());
        let (l, u) = (a.block(done.clone(), done.clone()), a.block(done.clone(), cols.clone()));
        solve(on, &SolveOp::in_place(System::Lower { unit: true }, l, u, self.op.pool))?;
        if below.is_empty() {
            return Ok(());
        }
        gemm(on, &subtraction(a.block(below.clone(), done), u, a.block(below, cols)))
    }
}

impl Steps for Lu<'_> {
    fn factor(&self, on: &dyn Backend, step: Range<usize>) -> Result<()> {
        self.factor_within(on, step.clone(), &step)
    }

    fn update(&self, on: &dyn Backend, done: Range<usize>, cols: Range<usize>) -> Result<()> {
        self.swap(on, done.clone(), cols.clone(), cols.start..cols.start)?;
        self.eliminate(on, done, cols)
    }

    fn update_left(&self, on: &dyn Backend, later: Range<usize>, cols: Range<usize>) -> Result<()> {
        self.swap(on, later, cols.clone(), cols.start..cols.start)
    }
}
