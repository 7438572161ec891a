//! The panels of factorizations, and the small factorizations and solves that take one launch.

mod chain;
mod check;
pub mod columns;
mod cyclic;
mod exchange;
pub mod graph;
pub mod params;
pub mod qr;
mod rows;
mod solve;
mod swap;
mod tile;
pub mod triangle;

use orthant_core::backend::panels::{
    Blocks, CheckOp, EstimateOp, FactorOp, Method, PanelOp, SolveOp, SwapOp,
};
use orthant_core::backend::{Format, PanelOps, View};
use orthant_core::gpu::panels::Limits;

pub use self::cyclic::CyclicKernel;
pub use self::exchange::Exchange;
pub use self::rows::RowKernel;
use self::rows::Rows;
use crate::Result;
use crate::backend::Cuda;

impl Cuda {
    fn limits(&self, format: Format) -> Limits {
        tile::limits(&self.card, format)
    }
}

impl PanelOps for Cuda {
    fn blocks(&self, method: Method, format: Format, shape: [usize; 3]) -> Blocks {
        let blocks = self.limits(format).blocks(method, shape);
        let fits_card = |cols| shape[1] <= self.card.sms * self.limits(format).tile_rows(cols);
        let fits_registers = qr::plan(&self.card, format, [shape[0], shape[1], blocks.panel]).is_some();
        match method {
            Method::Cholesky if graph::takes(&self.card, format, shape[0]) => {
                graph::blocks(&self.card, format, shape)
            }
            Method::Cholesky => {
                let fits = |cols: &usize| {
                    Rows::plan(&self.card, method, format, [shape[0], 1 << 20, *cols]).is_some()
                };
                // A batch that fills the card gains more from having room for more blocks than from fewer launches.
                let is_wide = fits(&64) && (format == Format::F32 || shape[0] < 2 * self.card.sms);
                Blocks { panel: if is_wide { 64 } else { 32 }, has_tall_panels: true, ..blocks }
            }
            // A narrower panel that fits the card's shared memory beats one that is spilled.
            Method::Qr if !fits_registers && !fits_card(blocks.panel) && fits_card(16) => {
                Blocks { panel: 16, ..blocks }
            }
            Method::Lu | Method::Qr => blocks,
        }
    }

    fn tree_tile_rows(&self, format: Format, cols: usize) -> Option<usize> {
        self.limits(format).tree_tile_rows(cols)
    }

    fn triangle_rows(&self, format: Format, shape: [usize; 3]) -> usize {
        chain::most_rows(&self.card, format, shape)
            .or_else(|| triangle::most_rows(&self.card, format, shape))
            .unwrap_or_else(|| self.limits(format).triangle_rows(shape))
    }

    fn try_factor(&self, op: &FactorOp<'_>) -> Option<Result<()>> {
        let (format, shape) = (op.factors.format, op.factors.shape);
        if let Some(rows) = Rows::plan(&self.card, op.method, format, shape).filter(Rows::is_alone) {
            return Some(self.launcher().and_then(|mut launcher| launcher.factor_whole_rows(op, rows)));
        }
        if let Some(kernel) = CyclicKernel::plan(op, &self.card) {
            return Some(self.launcher().and_then(|mut launcher| {
                launcher.factor_cyclic(op, kernel)?;
                if op.checks_symmetry { launcher.check(&op.check()) } else { Ok(()) }
            }));
        }
        if columns::takes(op) {
            return Some(self.launcher().and_then(|mut launcher| launcher.factor_columns(op)));
        }
        let takes_tile = match op.method {
            Method::Lu => shape[1].min(shape[2]) <= 64,
            Method::Cholesky => false,
            Method::Qr => true,
        };
        self.limits(format)
            .whole(shape)
            .filter(|_| takes_tile)
            .map(|tile| self.launcher()?.factor_whole(op, tile))
    }

    fn try_solve(&self, op: &SolveOp<'_>) -> Option<Result<()>> {
        if chain::takes(op, &self.card) {
            return Some(self.launcher().and_then(|mut launcher| launcher.solve_chained(op)));
        }
        if triangle::takes(op, &self.card) {
            return Some(self.launcher().and_then(|mut launcher| launcher.solve_triangle(op)));
        }
        self.limits(op.x.format).solvers(op).map(|solvers| self.launcher()?.solve(op, solvers))
    }

    fn try_estimate(&self, op: &EstimateOp<'_>) -> Option<Result<()>> {
        self.limits(op.factors.format).estimators(op).map(|solvers| self.launcher()?.estimate(op, solvers))
    }

    fn try_check(&self, op: &CheckOp<'_>) -> Option<Result<()>> {
        Some(self.launcher().and_then(|mut launcher| launcher.check(op)))
    }

    fn factor_panel(&self, op: &PanelOp<'_>) -> Result<()> {
        let format = op.panel.format;
        if op.method == Method::Cholesky && graph::takes(&self.card, format, op.panel.batch()) {
            return self.launcher()?.factor_graph(op);
        }
        if op.method == Method::Qr
            && let Some(blocks) = qr::plan(&self.card, format, op.panel.shape)
        {
            return self.launcher()?.factor_qr_panel(op, blocks);
        }
        match Rows::plan(&self.card, op.method, format, op.panel.shape) {
            Some(rows) => self.launcher()?.factor_panel_rows(op, rows),
            None => self.launcher()?.factor_panel(op, &self.limits(format)),
        }
    }

    fn swap_rows(&self, op: &SwapOp<'_>) -> Result<()> {
        self.launcher()?.swap_rows(op)
    }

    fn permutation(&self, pivots: View<'_>, permutation: View<'_>) -> Result<()> {
        self.launcher()?.permutation(pivots, permutation)
    }
}
