//! A sweep on threads, as a graph of tasks.
//!
//! The columns are in *blocks*: one for each step, and some more in a wide matrix. The calling thread takes the critical
//! path, on which each step's block gets its last update and is factored. Every other update of a *strip* of blocks is
//! a task, which is ready once its step is factored and the strip has had the steps before.
//!
//! The strips, and the threads that each call may use, depend only on the shape and the number of workers. So the bits
//! don't depend on the order in which tasks happen to run.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use smallvec::SmallVec;

use super::Steps;
use crate::backend::{Backend, HelpUntil, ThreadPool};
use crate::{Error, Result};

/// The most columns in a strip. Wider ones make the products no faster.
const WIDEST_STRIP: usize = 512;

/// Factors m×n matrices in steps of `width` columns.
pub fn run(
    on: &dyn Backend,
    threads: &dyn ThreadPool,
    workers: usize,
    steps: &dyn Steps,
    [m, n]: [usize; 2],
    width: usize,
) -> Result<()> {
    let blocks = Blocks::new([m, n], width, workers);
    let graph = Graph {
        steps,
        serial: threads.serial(),
        progress: (0..blocks.count()).map(|_| AtomicUsize::new(0)).collect(),
        blocks,
        factored: AtomicUsize::new(0),
        failure: OnceLock::new(),
    };
    threads.lead(workers, &|| graph.run_task(), &|help_until| graph.lead(on, help_until))?;
    graph.failure.into_inner().map_or(Ok(()), Err)?;
    threads.run(workers, blocks.steps - 1, &|block| {
        let cols = blocks.columns(block..block + 1);
        steps.update_left(threads.serial(), cols.end..blocks.diagonal, cols)
    })
}

/// How the columns are cut up.
#[derive(Clone, Copy)]
struct Blocks {
    cols: usize,
    /// The columns that are factored.
    diagonal: usize,
    width: usize,
    steps: usize,
    /// That of the blocks past the diagonal's end.
    later_width: usize,
    workers: usize,
    is_tall: bool,
}

impl Blocks {
    fn new([m, n]: [usize; 2], width: usize, workers: usize) -> Self {
        let diagonal = m.min(n);
        let later_width = (n - diagonal).div_ceil(4 * workers).max(1).next_multiple_of(width);
        Self {
            cols: n,
            diagonal,
            width,
            steps: diagonal.div_ceil(width),
            later_width,
            workers,
            is_tall: m >= 4 * n,
        }
    }

    fn count(&self) -> usize {
        self.steps + (self.cols - self.diagonal).div_ceil(self.later_width)
    }

    fn columns(&self, blocks: Range<usize>) -> Range<usize> {
        let start = |block: usize| match block.checked_sub(self.steps) {
            None => block * self.width,
            Some(later) => self.cols.min(self.diagonal + later * self.later_width),
        };
        start(blocks.start)..start(blocks.end)
    }

    /// The blocks that `step` updates in one task from `block` on, if it has a task that starts there.
    ///
    /// Strips are as wide as still gives each worker some, and start at multiples of a power of two, so that each lies
    /// within one of the step before. The two blocks that the critical path needs next go alone.
    fn strip(&self, step: usize, block: usize) -> Option<Range<usize>> {
        if block >= self.steps {
            return (step < self.steps).then_some(block..block + 1);
        }
        let share = (self.steps - step) / (2 * self.workers);
        let size = 1 << share.min(WIDEST_STRIP / self.width).max(1).ilog2();
        match block - step {
            0 | 1 => None,
            2 => Some(block..block + 1),
            ahead => (ahead == 3 || block.is_multiple_of(size))
                .then(|| block..self.steps.min((block + 1).next_multiple_of(size))),
        }
    }
}

struct Graph<'a> {
    steps: &'a dyn Steps,
    serial: &'a dyn Backend,
    blocks: Blocks,
    /// Twice the steps that each block has had, and one more while it is the first of a running task's.
    progress: SmallVec<[AtomicUsize; 128]>,
    factored: AtomicUsize,
    failure: OnceLock<Error>,
}

impl Graph<'_> {
    /// Whether the first `steps` have no task left on these blocks.
    fn have_had(&self, steps: usize, mut blocks: Range<usize>) -> bool {
        blocks.all(|block| self.progress[block].load(Acquire) >= 2 * steps)
    }

    /// The critical path. It stops early if a task fails.
    fn lead(&self, on: &dyn Backend, help_until: HelpUntil<'_>) -> Result<()> {
        let (Blocks { steps, workers, .. }, count) = (self.blocks, self.blocks.count());
        let help_until = |condition: &dyn Fn() -> bool| {
            help_until(&|| self.failure.get().is_some() || condition());
            self.failure.get().is_none()
        };
        for step in 0..steps {
            let retired = (step + 1).saturating_sub(self.steps.most_live());
            let before = step.saturating_sub(1);
            if !help_until(&|| self.have_had(before, step..step + 1) && self.have_had(retired, step..count)) {
                return Ok(());
            }
            // Sharing a step scatters its rows over other cores' caches, which pays only if those would be idle.
            let is_shared = step == 0 || (self.blocks.is_tall && count - step <= workers);
            let on = if is_shared { on } else { self.serial };
            let cols = self.blocks.columns(step..step + 1);
            if step > 0 {
                self.steps.update(on, self.blocks.columns(before..step), cols.clone())?;
            }
            self.steps.factor(on, cols)?;
            self.factored.store(step + 1, Release);
        }
        help_until(&|| self.have_had(steps, steps..count));
        Ok(())
    }

    /// Runs the most urgent task that is ready, if there is one.
    fn run_task(&self) -> bool {
        let Some((step, strip)) = self.claim() else { return false };
        let [done, cols] = [step..step + 1, strip.clone()].map(|blocks| self.blocks.columns(blocks));
        match self.steps.update(self.serial, done, cols) {
            Ok(()) => strip.for_each(|block| self.progress[block].store(2 * step + 2, Release)),
            Err(error) => _ = self.failure.set(error),
        }
        true
    }

    /// What the critical path needs next comes first, and then the oldest step.
    fn claim(&self) -> Option<(usize, Range<usize>)> {
        while self.failure.get().is_none() {
            let factored = self.factored.load(Acquire);
            let ready = (factored..self.progress.len()).filter_map(|block| {
                let progress = self.progress[block].load(Relaxed);
                let step =
                    Some(progress / 2).filter(|&step| progress.is_multiple_of(2) && step < factored)?;
                let strip = self.blocks.strip(step, block)?;
                self.have_had(step, strip.clone()).then_some((step, strip))
            });
            let urgency = |(step, strip): &(usize, Range<usize>)| (strip.start.min(factored + 2), *step);
            let (step, strip) = ready.min_by_key(urgency)?;
            if self.progress[strip.start].compare_exchange(2 * step, 2 * step + 1, Relaxed, Relaxed).is_ok() {
                return Some((step, strip));
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::Blocks;

    #[test]
    fn a_steps_strips_and_the_critical_path_cover_the_columns_on_its_right() {
        for size in [[4096; 2], [1000, 1001], [5000, 777], [100, 100_000], [130, 190]] {
            for (width, workers) in [(32, 2), (64, 3), (128, 16), (256, 128)] {
                let blocks = Blocks::new(size, width, workers);
                for step in 0..blocks.steps {
                    let mut end = blocks.columns(step..blocks.steps.min(step + 2)).end;
                    for strip in (step..blocks.count()).filter_map(|block| blocks.strip(step, block)) {
                        let cols = blocks.columns(strip);
                        assert!(cols.start == end && !cols.is_empty(), "{size:?} {width} {workers} {step}");
                        end = cols.end;
                    }
                    assert_eq!(end, size[1]);
                }
            }
        }
    }
}
