//! The ways in which a backend can do independent work side by side. Core's algorithms decide what that work is.

use crate::Result;
use crate::backend::Backend;

/// The threads of a host backend.
pub trait ThreadPool: Sync {
    /// How many threads repay waking for this many multiply-adds.
    fn workers(&self, work: f64) -> usize;

    /// The same backend with one thread, for a task that is one of many.
    fn serial(&self) -> &dyn Backend;

    /// Calls `run` on each task, in about their order, on up to `workers` threads. It gives the first error.
    fn run(&self, workers: usize, tasks: usize, run: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()>;

    /// Runs `lead` on this thread. Meanwhile, up to `workers − 1` others call `backlog` whenever they are free.
    ///
    /// `backlog` runs one task on the serial backend, or gives false at once if none is ready. So no task waits for
    /// another: a thread that finds none goes back to its pool, and is called again when a task ends.
    fn lead(
        &self,
        workers: usize,
        backlog: &(dyn Fn() -> bool + Sync),
        lead: &dyn Fn(HelpUntil<'_>) -> Result<()>,
    ) -> Result<()>;
}

/// Tells the other threads that tasks may be ready, and runs tasks until a condition holds. That must come about by
/// the tasks that are ready or running, and those that they make ready.
pub type HelpUntil<'a> = &'a dyn Fn(&dyn Fn() -> bool);

/// A GPU's second stream.
pub trait SecondStream {
    /// Whether it repays its waits for this many multiply-adds.
    fn is_worth(&self, work: f64) -> bool;

    /// The same device on that stream, after all that the first has queued.
    fn fork(&self) -> Result<&dyn Backend>;

    /// Makes the first stream wait for all that the second has queued.
    fn join(&self) -> Result<()>;
}

/// What a backend has besides its one queue.
#[derive(Clone, Copy)]
#[expect(missing_debug_implementations, reason = "it only borrows the backend")]
pub enum Parallelism<'a> {
    /// Nothing.
    None,
    /// Threads.
    Threads(&'a dyn ThreadPool),
    /// Another stream.
    Stream(&'a dyn SecondStream),
}
