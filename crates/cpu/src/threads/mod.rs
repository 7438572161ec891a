//! Spreading tasks over threads.

mod backlog;
mod slots;
mod worker_pool;

use std::ops::Range;
use std::sync::atomic::{self, AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};

use orthant_core::backend::{HelpUntil, Part, View, chunks};

use self::backlog::Tasks;
use self::worker_pool::WorkerPool;
use crate::Result;

/// The least memory traffic that repays waking a thread.
const BYTES_A_THREAD: usize = 128 << 10;

/// The workers from rayon's global pool.
static GLOBAL: LazyLock<WorkerPool> = LazyLock::new(WorkerPool::default);

/// Where a device's work runs.
#[derive(Debug)]
pub enum Threads {
    /// The calling thread alone.
    One,
    /// The rayon pool that the caller is in, or the global one.
    Callers,
    /// The calling thread, and a pool with one thread fewer than are wanted.
    Own(rayon::ThreadPool, WorkerPool),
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
            Self::Own(pool, _) => deserved.min(pool.current_num_threads() + 1),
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
            Self::One | Self::Callers => {
                // A thread of a pool can fork cheaply, and its neighbours may have other work.
                if rayon::current_thread_index().is_some() || !GLOBAL.run(None, workers - 1, &work) {
                    fork(0..workers, &work);
                }
            }
            Self::Own(pool, worker_pool) => {
                if !worker_pool.run(Some(pool), workers - 1, &work) {
                    pool.install(|| fork(0..workers, &work));
                }
            }
        }
    }

    /// Like [`for_each`](Self::for_each), and gives the first error.
    pub fn try_for_each(
        &self,
        workers: usize,
        tasks: usize,
        run: &(dyn Fn(usize) -> Result<()> + Sync),
    ) -> Result<()> {
        let failure = OnceLock::new();
        self.for_each(workers, tasks, &|_, task| {
            if failure.get().is_none()
                && let Err(error) = run(task)
            {
                failure.get_or_init(|| error);
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// See `ThreadPool::lead`.
    pub fn lead(&self, workers: usize, tasks: Tasks<'_>, lead: &mut dyn FnMut(HelpUntil<'_>)) {
        // The workers that `for_each` calls on serve the backlog too, unless another caller has them.
        let (threads, usual) = match self {
            Self::One | Self::Callers => (None, rayon::current_thread_index().is_none().then(|| &*GLOBAL)),
            Self::Own(pool, worker_pool) => (Some(pool), Some(worker_pool)),
        };
        if !usual.is_some_and(|usual| usual.lead(threads, workers - 1, tasks, lead)) {
            WorkerPool::default().lead(threads, workers - 1, tasks, lead);
        }
    }

    /// Calls `run` on parts that cover `view`, for work that is bound by memory.
    pub fn for_each_part(&self, view: &View<'_>, run: &(dyn Fn(Part) + Sync)) {
        let whole = view.shape.map(|len| 0..len);
        let workers = self.up_to(view.format.bytes_of(view.shape) / BYTES_A_THREAD);
        if workers == 1 {
            return self.for_each(1, 1, &|_, _| run(whole.clone()));
        }
        let axes = view.axes_by_stride();
        let axis = axes.into_iter().find(|&axis| view.shape[axis] >= 64).unwrap_or(axes[2]);
        let share = view.shape[axis].div_ceil(8 * workers).next_multiple_of(16);
        self.for_each(workers, chunks(view.shape[axis], share).count(), &|_, task| {
            let mut part = whole.clone();
            part[axis] = task * share..view.shape[axis].min((task + 1) * share);
            run(part);
        });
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
