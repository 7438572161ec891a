//! Launches the kernel that solves with one small triangle and many right-hand sides.

use orthant_core::backend::panels::{SolveOp, System};
use orthant_core::backend::{Format, Input, View};

use super::params::TriangleParams;
use crate::Result;
use crate::driver::{Card, Grid, Start};
use crate::kernel::{ELEMENTWISE_THREADS, Kernel};
use crate::launcher::Launcher;

pub const MOST_ROWS: usize = 128;

/// From one staged row to the next. With 16 more bytes, neighbouring rows start in different banks.
fn pitch(format: Format, rows: usize) -> usize {
    rows.next_multiple_of(8) + 16 / format.bytes()
}

/// The triangle, and the rows past it that `panels/substitution.cuh` reads, where the divisors lie.
fn shared_bytes(format: Format, rows: usize) -> usize {
    format.bytes_of([1, rows.next_multiple_of(4) + 12, pitch(format, rows)])
}

/// The most rows of its triangle, if an X of `shape` is for this kernel.
pub fn most_rows(card: &Card, format: Format, [batch, _, cols]: [usize; 3]) -> Option<usize> {
    // Once the card is full, products are quicker than substitution.
    let wanted = if batch.saturating_mul(cols) <= 128 * card.sms { MOST_ROWS } else { 64 };
    [wanted, 64].into_iter().find(|&rows| cols >= 16 && shared_bytes(format, rows) <= card.shared_bytes)
}

pub fn takes(op: &SolveOp<'_>, card: &Card) -> bool {
    op.is_lone_triangle()
        && most_rows(card, op.x.format, op.x.shape).is_some_and(|most| (17..=most).contains(&op.x.rows()))
}

/// A lone triangle and its X, reversed if need be so that it is a lower one, and whether its diagonal is ones.
pub fn as_lower<'a>(op: &SolveOp<'a>) -> (Input<'a>, View<'a>, bool) {
    match op.system {
        System::Upper { unit } => {
            (op.factors.map(|view| view.reversed(1).reversed(2)), op.x.reversed(1), unit)
        }
        system => (op.factors, op.x, system == System::Lower { unit: true }),
    }
}

impl Launcher {
    pub fn solve_triangle(&mut self, op: &SolveOp<'_>) -> Result<()> {
        let ((triangle, x, is_unit), [batch, n, cols]) = (as_lower(op), op.x.shape);
        // With one warp for each of an SM's schedulers, a block ends soonest.
        let width = if batch * cols.div_ceil(32) <= self.card.sms { 32 } else { ELEMENTWISE_THREADS / 4 };
        let params = TriangleParams {
            triangle: triangle.into(),
            x: x.into(),
            n: n as u32,
            cols: cols as u32,
            pitch: pitch(x.format, n) as u32,
            width: width as u32,
            is_unit: is_unit.into(),
        };
        let grid = Grid {
            blocks: batch * cols.div_ceil(width),
            threads: ELEMENTWISE_THREADS,
            shared_bytes: shared_bytes(x.format, n),
            start: Start::ProgrammaticDependent,
        };
        // SAFETY: these are the kernel's parameters, and the triangle fits its shared memory.
        unsafe { self.launch_grid(Kernel::Triangle(x.format), &grid, &params) }
    }
}
