//! The factorizations and solves of any size, written once over GEMM and a backend's panels.
//!
//! Each factorization goes right-looking in steps, so that a backend can look ahead, and halves a
//! step recursively down to its panels, so that nearly all the arithmetic is in products. Every
//! call covers the whole batch.

mod cholesky;
mod lu;
mod qr;
pub(crate) mod quant_gemm;
mod solve;

use std::ops::Range;

pub(crate) use qr::check_r;
pub use solve::solve;
pub(crate) use solve::solve_reflecting;

use crate::Result;
use crate::backend::panels::{FactorOp, Fill, Method, Step};
use crate::backend::{Backend, GemmOp, Input, View};

/// Runs `op` on `on`.
pub fn factor(on: &dyn Backend, op: &FactorOp<'_>) -> Result<()> {
    let blocks = on.blocks(op.method, op.factors.format.real(), op.matrices().shape);
    op.records.map_or(Ok(()), |records| on.fill(&Fill::ZEROS, records))?;
    match op.method {
        Method::Lu => lu::factor(on, op, blocks),
        Method::Cholesky => cholesky::factor(on, op, blocks),
        Method::Qr => qr::factor(on, op, blocks),
    }
}

/// A factorization, as [`sweep`] needs it.
trait Steps: Sync {
    /// Factors one step's columns, from the diagonal down.
    fn factor(&self, on: &dyn Backend, step: Range<usize>) -> Result<()>;

    /// Applies the factored columns `done` to the later columns `cols`, of which there are some.
    fn update(&self, on: &dyn Backend, done: Range<usize>, cols: Range<usize>) -> Result<()>;

    /// What must follow a step, once nothing else is running.
    fn settle(&self, _on: &dyn Backend, _step: Range<usize>) -> Result<()> {
        Ok(())
    }
}

fn sweep(on: &dyn Backend, steps: &impl Steps, [batch, m, n]: [usize; 3], width: usize) -> Result<()> {
    let mut done = 0..width.min(m).min(n);
    steps.factor(on, done.clone())?;
    steps.settle(on, done.clone())?;
    while !done.is_empty() && done.end < n {
        let next = done.end..(done.end + width).min(m).min(n);
        on.advance(&Step {
            update: &|on, cols| if cols.is_empty() { Ok(()) } else { steps.update(on, done.clone(), cols) },
            factor: &|on, ()| if next.is_empty() { Ok(()) } else { steps.factor(on, next.clone()) },
            next: next.clone(),
            rest: next.end..n,
            work_a_column: batch as f64 * (m - done.start) as f64 * done.len() as f64,
        })?;
        if !next.is_empty() {
            steps.settle(on, next.clone())?;
        }
        done = next;
    }
    Ok(())
}

/// `range` in two, with a multiple of `unit` in the first, unless it is no longer than that.
fn halves(range: &Range<usize>, unit: usize) -> Option<[Range<usize>; 2]> {
    let middle = range.start + range.len().div_ceil(2 * unit) * unit;
    (middle < range.end).then_some([range.start..middle, middle..range.end])
}

/// `out −= a·b`.
fn subtraction<'a>(a: impl Into<Input<'a>>, b: View<'a>, out: View<'a>) -> GemmOp<'a> {
    GemmOp::scaled(-1.0, a, b, 1.0, out)
}
