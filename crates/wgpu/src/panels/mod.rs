//! The panels of factorizations, and the small factorizations and solves that take one dispatch.

mod chain;
mod check;
mod cyclic;
mod registers;
mod solve;
mod strips;
mod swap;
mod tile;

use orthant_core::backend::panels::{
    Blocks, CheckOp, EstimateOp, FactorOp, Method, PanelOp, SolveOp, SwapOp,
};
use orthant_core::backend::{Format, PanelOps, View};

pub use self::tile::limits;
use crate::Result;
use crate::backend::WebGpu;

impl PanelOps for WebGpu {
    fn blocks(&self, method: Method, format: Format, shape: [usize; 3]) -> Blocks {
        let (limits, blocks) = (self.limits(format), self.limits(format).blocks(method, shape));
        cyclic::panel_cols(method, format, limits).map_or(blocks, |panel| Blocks {
            panel,
            has_tall_panels: true,
            ..blocks
        })
    }

    fn tree_tile_rows(&self, format: Format, cols: usize) -> Option<usize> {
        let limits = self.limits(format);
        cyclic::tile_rows(format, cols, limits).or_else(|| limits.tree_tile_rows(cols))
    }

    fn triangle_rows(&self, format: Format, shape: [usize; 3]) -> usize {
        let limits = self.limits(format);
        chain::most_rows(format, shape, limits).unwrap_or_else(|| limits.triangle_rows(shape))
    }

    fn try_factor(&self, op: &FactorOp<'_>) -> Option<Result<()>> {
        let limits = self.limits(op.factors.format);
        if let Some(kernel) = registers::kernel(op, limits) {
            return Some(self.record(|recorder| recorder.factor_in_registers(op, kernel)));
        }
        let tile = if cyclic::takes(op, limits) { None } else { Some(limits.whole(op.factors.shape)?) };
        Some(self.recorder().and_then(|mut recorder| {
            match tile {
                Some(tile) => recorder.factor_whole(op, tile)?,
                None => recorder.factor_cyclic(op)?,
            }
            if op.checks_symmetry { recorder.check(&op.check()) } else { Ok(()) }
        }))
    }

    fn try_solve(&self, op: &SolveOp<'_>) -> Option<Result<()>> {
        let limits = self.limits(op.x.format);
        match limits.solvers(op) {
            Some(solvers) => Some(self.record(|recorder| recorder.solve(op, solvers))),
            None => chain::takes(op, limits).then(|| self.record(|recorder| recorder.solve_chained(op))),
        }
    }

    fn try_estimate(&self, op: &EstimateOp<'_>) -> Option<Result<()>> {
        self.limits(op.factors.format).estimators(op).map(|solvers| self.recorder()?.estimate(op, solvers))
    }

    fn try_check(&self, op: &CheckOp<'_>) -> Option<Result<()>> {
        check::takes(op, self.workspace_bytes).then(|| self.recorder()?.check(op))
    }

    fn try_factor_panel(&self, op: &PanelOp<'_>) -> Option<Result<()>> {
        strips::plan(op, self.limits(op.panel.format)).map(|strip| self.recorder()?.factor_strips(op, strip))
    }

    fn factor_panel(&self, op: &PanelOp<'_>) -> Result<()> {
        let (mut recorder, limits) = (self.recorder()?, self.limits(op.panel.format));
        match cyclic::panel_cols(op.method, op.panel.format, limits) {
            Some(_) => recorder.factor_cholesky_panel(op),
            None => recorder.factor_panel(op, limits),
        }
    }

    fn swap_rows(&self, op: &SwapOp<'_>) -> Result<()> {
        self.recorder()?.swap_rows(op)
    }

    fn permutation(&self, pivots: View<'_>, permutation: View<'_>) -> Result<()> {
        self.recorder()?.permutation(pivots, permutation)
    }
}
