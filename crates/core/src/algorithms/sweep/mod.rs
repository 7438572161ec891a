//! The right-looking loop that LU, Cholesky and QR share.
//!
//! It factors one step's columns, and updates all those to their right. With look-ahead, the next step's
//! columns are updated first, and are factored while the rest of the update runs beside them. Threads follow
//! a [`graph`] of tasks instead, which has no pause between the steps.

mod graph;

use std::ops::Range;

use crate::Result;
use crate::backend::{Backend, Parallelism};

/// A factorization, as [`sweep`] needs it. Work on different columns is independent.
pub trait Steps: Sync {
    /// Factors one step's columns, from the diagonal down.
    fn factor(&self, on: &dyn Backend, step: Range<usize>) -> Result<()>;

    /// Applies the factored columns `done` to the later columns `cols`, of which there are some.
    fn update(&self, on: &dyn Backend, done: Range<usize>, cols: Range<usize>) -> Result<()>;

    /// What the `later` steps do to the columns `cols` on their left, once no update reads those.
    fn update_left(&self, _on: &dyn Backend, _later: Range<usize>, _cols: Range<usize>) -> Result<()> {
        Ok(())
    }

    /// How many steps may have begun and not finished all their updates. It is at least two.
    fn most_live(&self) -> usize {
        usize::MAX
    }
}

/// Factors matrices of `shape` in steps of `width` columns.
pub fn sweep(on: &dyn Backend, steps: &dyn Steps, [batch, m, n]: [usize; 3], width: usize) -> Result<()> {
    if let Parallelism::Threads(threads) = on.parallelism() {
        let workers =
            threads.workers(batch as f64 * m as f64 * width as f64 * n.saturating_sub(2 * width) as f64);
        if workers > 1 {
            return graph::run(on, threads, workers, steps, [m, n], width);
        }
    }
    let mut done = 0..width.min(m).min(n);
    steps.factor(on, done.clone())?;
    while !done.is_empty() && done.end < n {
        let next = done.end..(done.end + width).min(m).min(n);
        let work = batch as f64 * (m - done.start) as f64 * done.len() as f64 * (n - next.end) as f64;
        Advance { steps, done, next: next.clone(), rest: next.end..n }.run(on, work)?;
        done = next;
    }
    update_left(on, steps, &done)
}

fn update_left(on: &dyn Backend, steps: &dyn Steps, done: &Range<usize>) -> Result<()> {
    if done.is_empty() || done.start == 0 {
        Ok(())
    } else {
        steps.update_left(on, done.clone(), 0..done.start)
    }
}

/// The work between one factored step and the next.
struct Advance<'a> {
    steps: &'a dyn Steps,
    done: Range<usize>,
    /// There may be none, in a wide matrix.
    next: Range<usize>,
    rest: Range<usize>,
}

impl Advance<'_> {
    fn update(&self, on: &dyn Backend, cols: Range<usize>) -> Result<()> {
        if cols.is_empty() { Ok(()) } else { self.steps.update(on, self.done.clone(), cols) }
    }

    fn factor_next(&self, on: &dyn Backend) -> Result<()> {
        if self.next.is_empty() { Ok(()) } else { self.steps.factor(on, self.next.clone()) }
    }

    /// `work` is that of updating the rest, in multiply-adds.
    fn run(&self, on: &dyn Backend, work: f64) -> Result<()> {
        match on.parallelism() {
            Parallelism::Stream(stream) if !self.next.is_empty() && stream.is_worth(work) => {
                // The next step's columns go first, while they have the whole device.
                self.update(on, self.next.clone())?;
                let background = stream.fork()?;
                let outcome = self
                    .update(background, self.rest.clone())
                    .and_then(|()| update_left(background, self.steps, &self.done))
                    .and_then(|()| self.factor_next(on));
                // Even after an error, since memory is freed in the first stream's order.
                stream.join().and(outcome)
            }
            Parallelism::None | Parallelism::Threads(_) | Parallelism::Stream(_) => {
                update_left(on, self.steps, &self.done)?;
                self.update(on, self.next.start..self.rest.end)?;
                self.factor_next(on)
            }
        }
    }
}
