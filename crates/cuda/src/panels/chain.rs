//! Launches the kernel that solves with one large triangle and a few right-hand sides.

use orthant_core::backend::View;
use orthant_core::backend::panels::{SolveOp, System};

use super::params::ChainParams;
use crate::Result;
use crate::driver::{Grid, Start};
use crate::kernel::{ELEMENTWISE_THREADS, Kernel};
use crate::launcher::Launcher;

/// The most rows of its triangle, which each have four messages.
pub const CHAINED_ROWS: usize = 16384;
/// The rows of a block.
const EDGE: usize = 64;

/// Whether an X of `shape` is for this kernel, if its triangle is not too large.
pub fn suits([batch, rows, cols]: [usize; 3]) -> bool {
    batch == 1 && cols <= 4 && rows > 2 * EDGE
}

pub fn takes(op: &SolveOp<'_>) -> bool {
    op.is_lone_triangle() && suits(op.x.shape) && op.x.rows() <= CHAINED_ROWS
}

fn upside_down(view: View<'_>) -> View<'_> {
    let [batch_stride, row_stride, col_stride] = view.strides;
    View {
        offset: view.place([0, view.rows() - 1, 0]),
        strides: [batch_stride, -row_stride, col_stride],
        ..view
    }
}

impl Launcher {
    pub fn solve_chained(&mut self, op: &SolveOp<'_>) -> Result<()> {
        let (triangle, x, is_unit) = match op.system {
            System::Upper { unit } => {
                (upside_down(upside_down(op.factors.view).t()).t(), upside_down(op.x), unit)
            }
            system => (op.factors.view, op.x, system == System::Lower { unit: true }),
        };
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
        let grid = Grid { blocks, threads: ELEMENTWISE_THREADS, shared_bytes: 0, start: Start::Cooperative };
        // SAFETY: these are the kernel's parameters, and the messages have room for every row.
        unsafe { self.launch_grid(Kernel::Chain(x.format.real()), &grid, &params) }
    }
}
