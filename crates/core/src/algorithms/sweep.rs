//! The right-looking loop that LU, Cholesky and QR share.
//!
//! It factors one step's columns, and updates all those to their right. With look-ahead, the next step's
//! columns are updated first, and are factored while the rest of the update runs beside them.

use std::ops::Range;

use crate::Result;
use crate::backend::{Backend, Parallelism, ThreadPool};

/// A factorization, as [`sweep`] needs it. Work on different columns is independent.
pub trait Steps: Sync {
    /// Factors one step's columns, from the diagonal down.
    fn factor(&self, on: &dyn Backend, step: Range<usize>) -> Result<()>;

    /// Applies the factored columns `done` to the later columns `cols`, of which there are some.
    fn update(&self, on: &dyn Backend, done: Range<usize>, cols: Range<usize>) -> Result<()>;

    /// What a step does to the columns on its left, once nothing else is running.
    fn update_left(&self, _on: &dyn Backend, _step: Range<usize>) -> Result<()> {
        Ok(())
    }
}

/// Factors matrices of `shape` in steps of `width` columns.
pub fn sweep(on: &dyn Backend, steps: &dyn Steps, [batch, m, n]: [usize; 3], width: usize) -> Result<()> {
    let mut done = 0..width.min(m).min(n);
    steps.factor(on, done.clone())?;
    while !done.is_empty() && done.end < n {
        let next = done.end..(done.end + width).min(m).min(n);
        let work = batch as f64 * (m - done.start) as f64 * done.len() as f64 * (n - next.end) as f64;
        Advance { steps, done, next: next.clone(), rest: next.end..n }.run(on, work)?;
        if !next.is_empty() {
            steps.update_left(on, next.clone())?;
        }
        done = next;
    }
    Ok(())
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
            Parallelism::Threads(threads) if threads.workers(work) > 1 => {
                self.on_threads(on, threads, threads.workers(work))
            }
            Parallelism::Stream(stream) if !self.next.is_empty() && stream.is_worth(work) => {
                // The next step's columns go first, while they have the whole device.
                self.update(on, self.next.clone())?;
                let outcome =
                    self.update(stream.fork()?, self.rest.clone()).and_then(|()| self.factor_next(on));
                // Even after an error, since memory is freed in the first stream's order.
                stream.join().and(outcome)
            }
            Parallelism::None | Parallelism::Threads(_) | Parallelism::Stream(_) => {
                self.update(on, self.next.start..self.rest.end)?;
                self.factor_next(on)
            }
        }
    }

    fn on_threads(&self, on: &dyn Backend, threads: &dyn ThreadPool, workers: usize) -> Result<()> {
        let Self { next, rest, .. } = self;
        // Strips get narrower, so that the threads end together.
        let strips = std::iter::successors(Some(rest.start..rest.start), |strip| {
            let width = ((rest.end - strip.end) / (workers + 1)).next_multiple_of(64).clamp(64, 512);
            (strip.end < rest.end).then(|| strip.end..rest.end.min(strip.end + width))
        });
        // With few columns left for each thread, all would be waiting for the next step.
        let ahead = if rest.len() >= 2 * (workers - 1) * next.len() { threads.serial() } else { on };
        threads.run(workers, strips.clone().count(), &|task| match task {
            0 => self.update(ahead, next.clone()).and_then(|()| self.factor_next(ahead)),
            _ => strips.clone().nth(task).map_or(Ok(()), |strip| self.update(threads.serial(), strip)),
        })
    }
}
