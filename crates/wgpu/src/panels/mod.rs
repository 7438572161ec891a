//! The panels of factorizations, and the small factorizations and solves that take one dispatch.

mod check;
mod registers;
mod solve;
mod swap;
mod tall;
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
        let panel_len = tall::panel_len(method, format, self.workgroup_bytes);
        Blocks { panel_len, ..self.limits(format).blocks(method, shape) }
    }

    fn tree_tile_rows(&self, format: Format, cols: usize) -> Option<usize> {
        self.limits(format).tree_tile_rows(cols)
    }

    fn triangle_rows(&self, format: Format, shape: [usize; 3]) -> usize {
        self.limits(format).triangle_rows(shape)
    }

    fn try_factor(&self, op: &FactorOp<'_>) -> Option<Result<()>> {
        let limits = self.limits(op.factors.format);
        match registers::kernel(op, limits) {
            Some(kernel) => Some(self.record(|recorder| recorder.factor_in_registers(op, kernel))),
            None => limits.whole(op.factors.shape).map(|tile| {
                let mut recorder = self.recorder()?;
                recorder.factor_whole(op, tile)?;
                if op.checks_symmetry { recorder.check(&op.check()) } else { Ok(()) }
            }),
        }
    }

    fn try_solve(&self, op: &SolveOp<'_>) -> Option<Result<()>> {
        let solvers = self.limits(op.x.format).solvers(op)?;
        Some(self.record(|recorder| recorder.solve(op, solvers)))
    }

    fn try_estimate(&self, op: &EstimateOp<'_>) -> Option<Result<()>> {
        self.limits(op.factors.format).estimators(op).map(|solvers| self.recorder()?.estimate(op, solvers))
    }

    fn try_check(&self, op: &CheckOp<'_>) -> Option<Result<()>> {
        check::takes(op, self.workspace_bytes).then(|| self.recorder()?.check(op))
    }

    fn factor_panel(&self, op: &PanelOp<'_>) -> Result<()> {
        let (mut recorder, limits) = (self.recorder()?, self.limits(op.panel.format));
        recorder.try_factor_tall(op, limits).unwrap_or_else(|| recorder.factor_panel(op, limits))
    }

    fn swap_rows(&self, op: &SwapOp<'_>) -> Result<()> {
        self.recorder()?.swap_rows(op)
    }

    fn permutation(&self, pivots: View<'_>, permutation: View<'_>) -> Result<()> {
        self.recorder()?.permutation(pivots, permutation)
    }
}
