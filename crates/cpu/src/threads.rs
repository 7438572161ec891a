//! Spreading tasks over threads.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Where a device's work runs.
#[derive(Debug)]
pub enum Threads {
    /// The calling thread alone.
    One,
    /// The rayon pool that the caller is in, or the global one.
    Callers,
    Own(rayon::ThreadPool),
}

impl Threads {
    /// How many threads to use for work that is worth waking `deserved` of them.
    #[inline]
    pub fn up_to(&self, deserved: usize) -> usize {
        match self {
            // Small work doesn't ask, since asking starts the global pool.
            _ if deserved < 2 => 1,
            Self::One => 1,
            Self::Callers => deserved.min(rayon::current_num_threads()),
            Self::Own(pool) => deserved.min(pool.current_num_threads()),
        }
    }

    /// Calls `run(worker, task)` once for each task, in about their order. No two calls that run
    /// at once have the same `worker`, and no task waits for another, so it is safe to nest.
    pub fn for_each(&self, workers: usize, tasks: usize, run: &(dyn Fn(usize, usize) + Sync)) {
        let workers = workers.min(tasks);
        if workers <= 1 {
            return (0..tasks).for_each(|task| run(0, task));
        }
        let next = AtomicUsize::new(0);
        let work = |worker: usize| {
            let claim = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&task| task < tasks);
            std::iter::from_fn(claim).for_each(|task| run(worker, task));
        };
        match self {
            Self::One | Self::Callers => fork(0..workers, &work),
            Self::Own(pool) => pool.install(|| fork(0..workers, &work)),
        }
    }
}

/// `join` keeps its jobs on the stack, where `scope` would allocate.
fn fork(workers: Range<usize>, work: &(dyn Fn(usize) + Sync)) {
    if workers.len() == 1 {
        return work(workers.start);
    }
    let middle = workers.start + workers.len() / 2;
    rayon::join(|| fork(workers.start..middle, work), || fork(middle..workers.end, work));
}
