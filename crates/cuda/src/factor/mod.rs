//! Factorizations and solves: one launch where a team can hold the matrix, and the blocked code elsewhere.

mod chain;
pub mod columns;
mod cyclic;
mod elementwise;
mod exchange;
pub mod params;
mod rows;
mod solve;
mod tile;

use orthant_core::algorithms;
use orthant_core::backend::panels::{
    Blocks, Check, DeterminantOp, FactorOp, Fill, Method, PanelOp, SolveOp, Step, SwapOp,
};
use orthant_core::backend::{Band, FactorOps, Input, Real, View};
use orthant_core::gpu::panels::Limits;

pub use self::cyclic::CyclicKernel;
pub use self::exchange::Exchange;
pub use self::rows::RowKernel;
use self::rows::Rows;
use crate::Result;
use crate::backend::Cuda;

/// With fewer multiply-adds in the rest of an update, two streams cost more than they hide.
const WORK_TO_LOOK_AHEAD: f64 = 6e7;

impl Cuda {
    fn limits(&self, real: Real) -> Limits {
        tile::limits(&self.card, real)
    }
}

impl FactorOps for Cuda {
    fn blocks(&self, method: Method, real: Real, shape: [usize; 3]) -> Blocks {
        let blocks = self.limits(real).blocks(method, shape);
        match method {
            Method::Cholesky => {
                let fits =
                    |cols: &usize| Rows::plan(&self.card, method, real, [shape[0], 1 << 20, *cols]).is_some();
                // A batch that fills the card gains more from having room for more blocks than from fewer launches.
                let is_wide = fits(&64) && (real == Real::F32 || shape[0] < 2 * self.card.sms);
                Blocks { panel: if is_wide { 64 } else { 32 }, has_tall_panels: true, ..blocks }
            }
            Method::Lu | Method::Qr => blocks,
        }
    }

    fn tree_tile_rows(&self, real: Real, cols: usize) -> usize {
        self.limits(real).tree_tile_rows(cols)
    }

    fn triangle_rows(&self, real: Real, shape: [usize; 3]) -> usize {
        if chain::suits(shape) { chain::CHAINED_ROWS } else { self.limits(real).triangle_rows(shape) }
    }

    fn factor(&self, op: &FactorOp<'_>) -> Result<()> {
        let (real, shape) = (op.factors.format.real(), op.matrices().shape);
        if let Some(rows) = Rows::plan(&self.card, op.method, real, shape).filter(Rows::is_alone) {
            return self.launcher()?.factor_whole_rows(op, rows);
        }
        if let Some(kernel) = CyclicKernel::plan(op, &self.card) {
            return self.launcher()?.factor_cyclic(op, kernel);
        }
        if columns::takes(op) {
            return self.launcher()?.factor_columns(op);
        }
        let takes_tile = match op.method {
            Method::Lu => shape[1].min(shape[2]) <= 64,
            Method::Cholesky => false,
            Method::Qr => true,
        };
        match self.limits(real).whole(shape).filter(|_| takes_tile) {
            Some(tile) => self.launcher()?.factor_whole(op, tile),
            None => algorithms::factor(self, op),
        }
    }

    fn solve(&self, op: &SolveOp<'_>) -> Result<()> {
        if chain::takes(op) {
            return self.launcher()?.solve_chained(op);
        }
        match self.limits(op.x.format.real()).solvers(op) {
            Some(solvers) => self.launcher()?.solve(op, solvers),
            None => algorithms::solve(self, op),
        }
    }

    fn advance(&self, step: &Step<'_>) -> Result<()> {
        let Step { update, factor, next, rest, work_a_column } = step;
        if next.is_empty() || work_a_column * (rest.len() as f64) < WORK_TO_LOOK_AHEAD {
            return step.in_order(self);
        }
        // The next step's columns go first, while they have the whole card.
        let background = self.background()?;
        update(self, next.clone())?;
        background.follow(self)?;
        let outcome = update(background, rest.clone()).and_then(|()| factor(self, ()));
        // Even after an error, since memory is freed in this stream's order.
        self.follow(background).and(outcome)
    }

    fn factor_panel(&self, op: &PanelOp<'_>) -> Result<()> {
        let real = op.panel.format.real();
        match Rows::plan(&self.card, op.method, real, op.panel.shape) {
            Some(rows) => self.launcher()?.factor_panel_rows(op, rows),
            None => self.launcher()?.factor_panel(op, &self.limits(real)),
        }
    }

    fn swap_rows(&self, op: &SwapOp<'_>) -> Result<()> {
        self.launcher()?.swap_rows(op)
    }

    fn gather_rows(&self, from: Input<'_>, order: Input<'_>, to: View<'_>) -> Result<()> {
        self.launcher()?.gather_rows(from, order, to)
    }

    fn fill(&self, with: &Fill<'_>, to: View<'_>) -> Result<()> {
        self.launcher()?.fill(with, to)
    }

    fn check(&self, check: &Check<'_>, matrices: View<'_>, records: View<'_>) -> Result<()> {
        self.launcher()?.check(check, matrices, records)
    }

    fn copy_checked(&self, from: View<'_>, band: Band, to: View<'_>, records: View<'_>) -> Result<()> {
        self.launcher()?.copy_checked(from, band, to, records)
    }

    fn determinant(&self, op: &DeterminantOp<'_>) -> Result<()> {
        self.launcher()?.determinant(op)
    }
}
