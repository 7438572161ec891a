//! Launches the Cholesky that takes a panel of any width as a graph of tasks.

use orthant_core::backend::panels::{Blocks, PanelOp};
use orthant_core::backend::{Format, Real};

use super::params::GraphParams;
use crate::Result;
use crate::driver::{Card, Grid, Start};
use crate::kernel::Kernel;
use crate::launcher::{Launcher, Slot};

/// The edge of a task's tile, in `panels/tile_product.cuh`.
const TILE: usize = 64;
pub const THREADS: usize = 256;

/// Two stages of two padded tiles, and a little more.
pub fn shared_bytes(format: Format) -> usize {
    4 * format.bytes_of([1, TILE, TILE + 4]) + 1024
}

/// Whether it takes these matrices. A large batch has no waits to hide, and is quicker with several blocks on each SM.
pub fn takes(card: &Card, format: Format, batch: usize) -> bool {
    // Slow `f64` is best left to products, which have residues.
    let is_fast = format.real() == Real::F32 || card.has_fast_f64();
    is_fast && shared_bytes(format) <= card.shared_bytes && batch <= card.sms.div_ceil(4)
}

/// One panel takes a whole matrix while its chain of tasks is longer than its arithmetic.
pub fn blocks(card: &Card, format: Format, [batch, n, _]: [usize; 3]) -> Blocks {
    let width = (6 * card.sms).next_power_of_two().max(256);
    let [panel, step] = match format {
        _ if batch as f64 * (n as f64).powi(3) <= 1e9 * card.sms as f64 => [n; 2],
        // These tasks have the tensor cores, and only deep updates are quicker than they are.
        Format::F64 => [4 * width; 2],
        _ => [width, 4 * width],
    };
    Blocks { panel, step, has_tall_panels: true }
}

impl Launcher {
    pub fn factor_graph(&mut self, op: &PanelOp<'_>) -> Result<()> {
        let ([batch, rows, cols], format) = (op.panel.shape, op.panel.format);
        let tiles_down = rows.div_ceil(TILE);
        let progress = self.workspace(Slot::Progress, 4 * (1 + batch * tiles_down))?;
        let params = GraphParams {
            panel: op.panel.into(),
            info: op.info.into(),
            progress: progress.address().into(),
            batch: batch as u32,
            rows: rows as u32,
            cols: cols as u32,
            tiles_down: tiles_down as u32,
            first: op.first as u32,
        };
        let grid = Grid {
            blocks: self.card.sms.min(batch * tiles_down * cols.div_ceil(TILE)),
            threads: THREADS,
            shared_bytes: shared_bytes(format),
            start: Start::Late,
        };
        self.clear(progress)?;
        // SAFETY: these are the kernel's parameters, and each row of tiles has a count of zero.
        unsafe { self.launch_grid(Kernel::FactorGraph(format), &grid, &params) }
    }
}
