//! The lock-free protocol by which a caller lends its job to workers.
//!
//! It knows nothing of threads or time, and takes its atomics from its parent, so that `tests/slots.rs` can check
//! this very file with loom.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use orthant_core::runtime::lock;

use super::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

pub type Job<'a> = &'a (dyn Fn(usize) + Sync);

#[derive(Debug, Default)]
pub struct Slots {
    is_taken: AtomicBool,
    /// Points to the caller's [`Job`] for as long as any slot is free or in use.
    job: AtomicPtr<()>,
    free: AtomicUsize,
    finished: AtomicUsize,
    /// Those that were spawned and have not left.
    workers: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Slots {
    /// Calls `job(0)`, and meanwhile offers `job(1)` to `job(slots)` to workers. It gives false, and does nothing,
    /// if another call is running.
    ///
    /// `spawn` starts a worker. `pause` passes the time while workers finish, and must not unwind.
    pub fn run(&self, slots: usize, job: Job<'_>, mut spawn: impl FnMut(), mut pause: impl FnMut()) -> bool {
        if self.is_taken.swap(true, Acquire) {
            return false;
        }
        self.job.store((&raw const job).cast_mut().cast(), Relaxed);
        self.finished.store(0, Relaxed);
        self.free.store(slots, SeqCst);
        let own = catch_unwind(AssertUnwindSafe(|| {
            self.call_workers(slots, &mut spawn);
            job(0);
        }));
        let taken = slots - self.free.swap(0, SeqCst);
        while self.finished.load(Acquire) != taken {
            pause();
        }
        let panic = lock(&self.panic).take().or(own.err());
        self.is_taken.store(false, Release);
        panic.is_none_or(|panic| resume_unwind(panic))
    }

    /// Spawns workers until there are `count`.
    pub fn call_workers(&self, count: usize, mut spawn: impl FnMut()) {
        (self.workers.fetch_max(count, SeqCst)..count).for_each(|_| spawn());
    }

    /// A cheap hint for a worker that spins.
    pub fn seem_free(&self) -> bool {
        self.free.load(Relaxed) > 0
    }

    /// Runs the job in a free slot, if there is one.
    pub fn take(&self) -> bool {
        let Ok(slot) = self.free.fetch_update(SeqCst, SeqCst, |free| free.checked_sub(1)) else {
            return false;
        };
        // SAFETY: the job was posted before this slot, and its caller doesn't return until the slot is finished.
        let job = unsafe { *self.job.load(Relaxed).cast::<Job<'_>>() };
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| job(slot))) {
            *lock(&self.panic) = Some(panic);
        }
        self.finished.fetch_add(1, Release);
        true
    }

    /// Whether a worker may go. Either a caller sees that it has gone, or it sees the caller's slots and stays.
    pub fn leave(&self) -> bool {
        self.workers.fetch_sub(1, SeqCst);
        let is_wanted = self.free.load(SeqCst) > 0;
        self.workers.fetch_add(is_wanted.into(), SeqCst);
        !is_wanted
    }
}
