//! Tasks that a caller leaves to free workers while it does other work.
//!
//! Nothing depends on a worker's coming: the caller runs whatever is ready when it needs it done.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, PoisonError, RwLock};

use orthant_core::runtime::lock;

/// Runs one task, or gives false if none is ready.
pub type Tasks<'a> = &'a (dyn Fn() -> bool + Sync);

#[derive(Default)]
pub struct Backlog {
    is_taken: AtomicBool,
    /// Workers hold the lock while they run a task, so the caller takes its tasks back by writing.
    tasks: RwLock<Option<Tasks<'static>>>,
    /// The workers that the caller wants.
    pub wanted: AtomicUsize,
    /// Changes whenever a task may have become ready.
    news: AtomicUsize,
    has_panicked: AtomicBool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Backlog {
    /// Offers `tasks` to workers while `lead` runs. It gives false, and does nothing, if another call is running.
    pub fn lend(&self, workers: usize, tasks: Tasks<'_>, lead: impl FnOnce()) -> bool {
        if self.is_taken.swap(true, Acquire) {
            return false;
        }
        let set = |tasks| *self.tasks.write().unwrap_or_else(PoisonError::into_inner) = tasks;
        // SAFETY: workers use it only under the lock, and it is taken back below, even after a panic.
        set(Some(unsafe { std::mem::transmute::<Tasks<'_>, Tasks<'static>>(tasks) }));
        self.wanted.store(workers, Relaxed);
        let own = catch_unwind(AssertUnwindSafe(lead));
        self.wanted.store(0, Relaxed);
        set(None);
        self.has_panicked.store(false, Relaxed);
        let panic = lock(&self.panic).take().or(own.err());
        self.is_taken.store(false, Release);
        panic.is_none_or(|panic| resume_unwind(panic))
    }

    pub fn news(&self) -> usize {
        self.news.load(Acquire)
    }

    pub fn announce(&self) {
        self.news.fetch_add(1, Release);
    }

    /// For a worker: runs a task, if one is ready.
    pub fn take(&self) -> bool {
        let Ok(tasks) = self.tasks.try_read() else { return false };
        tasks.is_some_and(|tasks| {
            catch_unwind(AssertUnwindSafe(tasks)).unwrap_or_else(|panic| {
                *lock(&self.panic) = Some(panic);
                self.has_panicked.store(true, Release);
                false
            })
        })
    }

    /// For the caller, which would wait for ever for a task that has panicked.
    pub fn pass_on_panic(&self) {
        let panic = self.has_panicked.load(Acquire).then(|| lock(&self.panic).take());
        if let Some(panic) = panic.flatten() {
            resume_unwind(panic);
        }
    }
}
