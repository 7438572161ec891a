//! Launches the kernel that solves with one large triangle and a few right-hand sides.

use orthant_core::backend::Format;
use orthant_core::backend::panels::SolveOp;

use super::params::ChainParams;
use super::triangle::as_lower;
use crate::Result;
use crate::driver::{Card, Grid, Start};
use crate::kernel::{ELEMENTWISE_THREADS, Kernel};
use crate::launcher::Launcher;

/// The room for its messages. Each row has four, of twice an element's size.
pub const CHAIN_MESSAGE_BYTES: usize = 1 << 20;
const MOST_ROWS: usize = 16384;
/// The rows of a block.
const EDGE: usize = 64;

/// A block's square of the diagonal.
fn square_bytes(format: Format) -> usize {
    format.bytes_of([1, EDGE, EDGE + 1])
}

/// The most rows of its triangle, if an X of `shape` is for this kernel.
pub fn most_rows(card: &Card, format: Format, [batch, rows, cols]: [usize; 3]) -> Option<usize> {
    // The kernel declares up to four quads for each row.
    let fits = square_bytes(format) + format.bytes_of([4, EDGE, 4]) <= card.shared_bytes;
    (fits && batch == 1 && cols <= 4 && rows > 2 * EDGE)
        .then(|| MOST_ROWS.min(CHAIN_MESSAGE_BYTES / (8 * format.bytes())))
}

pub fn takes(op: &SolveOp<'_>, card: &Card) -> bool {
    op.is_lone_triangle() && most_rows(card, op.x.format, op.x.shape).is_some_and(|most| op.x.rows() <= most)
}

impl Launcher {
    pub fn solve_chained(&mut self, op: &SolveOp<'_>) -> Result<()> {
        let (triangle, x, is_unit) = as_lower(op);
        let (mailbox, tag) = self.mailbox_for(1)?;
        let params = ChainParams {
            triangle: triangle.into(),
            x: x.into(),
            mailbox: mailbox.into(),
            n: x.rows() as u32,
            cols: x.cols() as u32,
            tag,
            is_unit: is_unit.into(),
        };
        let blocks = x.rows().div_ceil(EDGE).min(self.card.sms);
        let grid = Grid {
            blocks,
            threads: ELEMENTWISE_THREADS,
            shared_bytes: square_bytes(x.format),
            start: Start::Cooperative,
        };
        // SAFETY: these are the kernel's parameters, and the messages have room for every row.
        unsafe { self.launch_grid(Kernel::Chain(x.format), &grid, &params) }
    }
}
