//! Launches the QR that keeps a panel in registers.

use orthant_core::backend::Format;
use orthant_core::backend::panels::PanelOp;

use super::exchange::PanelBlocks;
use super::params::RowsParams;
use crate::Result;
use crate::driver::{Card, Grid};
use crate::kernel::{GROUP_THREADS, Kernel};
use crate::launcher::Launcher;

/// Up to this many rows, one block is quicker than a cluster.
const LONE_ROWS: usize = 256;

/// The most threads of a block, which has as many rows.
pub fn threads(format: Format) -> usize {
    if format == Format::C64 { GROUP_THREADS / 2 } else { GROUP_THREADS }
}

/// The blocks for panels of `shape`, if they fit the card.
pub fn plan(card: &Card, format: Format, [batch, rows, cols]: [usize; 3]) -> Option<PanelBlocks> {
    PanelBlocks::plan(card, [batch, rows], LONE_ROWS, threads(format)).filter(|_| cols <= 32)
}

impl Launcher {
    pub fn factor_qr_panel(&mut self, op: &PanelOp<'_>, blocks: PanelBlocks) -> Result<()> {
        let [batch, rows, cols] = op.panel.shape;
        // Each step may have to scale the columns again, and repeat its round.
        let (exchange, tag) = if blocks.uses_mailbox() { self.mailbox_for(3 * cols)? } else { (0, 0) };
        let params = RowsParams {
            factors: op.panel.into(),
            extra: op.extra.into(),
            exchange: exchange.into(),
            rows: rows as u32,
            cols: cols as u32,
            tiles: blocks.count as u32,
            tag,
            is_cluster: blocks.is_cluster.into(),
            ..RowsParams::default()
        };
        let grid = Grid {
            blocks: batch * blocks.count,
            threads: blocks.threads,
            shared_bytes: 0,
            start: blocks.start(),
        };
        // SAFETY: the blocks were planned for these views.
        unsafe { self.launch_grid(Kernel::QrPanel(op.panel.format), &grid, &params) }
    }
}
