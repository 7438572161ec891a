//! Factorizations and solves: one dispatch where a team can hold the matrix, and the blocked code elsewhere.

mod elementwise;
mod reductions;
mod registers;
mod solve;
mod tile;

use orthant_core::algorithms;
use orthant_core::backend::panels::{
    Blocks, Check, DeterminantOp, FactorOp, Fill, Method, PanelOp, SolveOp, Step, SwapOp,
};
use orthant_core::backend::{FactorOps, Input, Real, View};

pub use self::tile::limits;
use crate::Result;
use crate::backend::WebGpu;

impl FactorOps for WebGpu {
    fn blocks(&self, method: Method, real: Real, shape: [usize; 3]) -> Blocks {
        self.limits(real).blocks(method, shape)
    }

    fn tree_tile_rows(&self, real: Real, cols: usize) -> usize {
        self.limits(real).tree_tile_rows(cols)
    }

    fn triangle_rows(&self, real: Real, shape: [usize; 3]) -> usize {
        self.limits(real).triangle_rows(shape)
    }

    fn factor(&self, op: &FactorOp<'_>) -> Result<()> {
        let limits = self.limits(op.factors.format.real());
        if let Some(kernel) = registers::kernel(op, limits) {
            return self.recorder()?.factor_in_registers(op, kernel);
        }
        match limits.whole(op.matrices().shape) {
            Some(tile) => self.recorder()?.factor_whole(op, tile),
            None => algorithms::factor(self, op),
        }
    }

    fn solve(&self, op: &SolveOp<'_>) -> Result<()> {
        match self.limits(op.x.format.real()).solvers(op) {
            Some(solvers) => self.recorder()?.solve(op, solvers),
            None => algorithms::solve(self, op),
        }
    }

    /// WebGPU has one queue, so there is nothing to look ahead on.
    fn advance(&self, step: &Step<'_>) -> Result<()> {
        step.in_order(self)
    }

    fn factor_panel(&self, op: &PanelOp<'_>) -> Result<()> {
        self.recorder()?.factor_panel(op, self.limits(op.panel.format.real()))
    }

    fn swap_rows(&self, op: &SwapOp<'_>) -> Result<()> {
        self.recorder()?.swap_rows(op)
    }

    fn gather_rows(&self, from: Input<'_>, order: Input<'_>, to: View<'_>) -> Result<()> {
        self.recorder()?.gather_rows(from, order, to)
    }

    fn fill(&self, with: &Fill<'_>, to: View<'_>) -> Result<()> {
        self.recorder()?.fill(with, to)
    }

    fn check(&self, check: &Check<'_>, matrices: View<'_>, records: View<'_>) -> Result<()> {
        match *check {
            Check::Finite(band) => self.recorder()?.check_finite(band, matrices, records),
            Check::Rank { tolerance, diagonals } => {
                self.recorder()?.check_rank(matrices, tolerance, diagonals, records)
            }
        }
    }

    fn determinant(&self, op: &DeterminantOp<'_>) -> Result<()> {
        self.recorder()?.determinant(op)
    }
}
