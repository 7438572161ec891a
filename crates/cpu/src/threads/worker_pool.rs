//! Lets a thread outside a rayon pool work beside the pool's threads, with no wait for them to wake.
//!
//! The caller posts slots at its job, and starts on the job itself. Workers are ordinary jobs of the
//! pool that take slots, and linger a moment for the next call. When the caller runs out of work it
//! withdraws the free slots, so it waits only for workers that are already running.
//!
//! Workers that find no slot take tasks from the caller's backlog, if it has one. Whoever ends such a task calls back
//! the workers that have left, for its successors.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use orthant_core::backend::HelpUntil;

use super::backlog::{Backlog, Tasks};
use super::slots::{Job, Slots};

/// How long a worker keeps its thread after its last slot: a few times what waking one costs.
const LINGER: Duration = Duration::from_micros(200);
/// However many calls come, a worker then gives its thread back, so that the pool's other jobs get a turn.
const TENURE: Duration = Duration::from_millis(20);
/// A caller that has waited this long for its workers sleeps between looks.
const PATIENCE: Duration = Duration::from_millis(2);
/// The looks at a flag that take some microseconds.
const SPINS: usize = 256;

#[derive(Default)]
pub struct WorkerPool(Arc<Shared>);

impl std::fmt::Debug for WorkerPool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.slots.fmt(f)
    }
}

#[derive(Default)]
struct Shared {
    slots: Slots,
    backlog: Backlog,
}

impl WorkerPool {
    /// Calls `job(0)`, and on workers from `threads` some of `job(1)` to `job(slots)`. It gives false, and does
    /// nothing, if another call has the pool.
    pub fn run(&self, threads: Option<&rayon::ThreadPool>, slots: usize, job: Job<'_>) -> bool {
        let mut patience = Patience::default();
        self.0.slots.run(slots, job, || spawn(&self.0, threads), || patience.pause())
    }

    /// Calls `lead`, while `workers` from `threads` run `tasks`. It gives false, and does nothing, if another call has
    /// a backlog here.
    pub fn lead(
        &self,
        threads: Option<&rayon::ThreadPool>,
        workers: usize,
        tasks: Tasks<'_>,
        lead: &mut dyn FnMut(HelpUntil<'_>),
    ) -> bool {
        let help_until = |condition: &dyn Fn() -> bool| {
            let mut patience = Patience::default();
            announce(&self.0, threads);
            loop {
                let news = self.0.backlog.news();
                if condition() {
                    return;
                }
                if tasks() {
                    announce(&self.0, threads);
                    patience = Patience::default();
                }
                while self.0.backlog.news() == news {
                    self.0.backlog.pass_on_panic();
                    patience.pause();
                }
            }
        };
        self.0.backlog.lend(workers, tasks, || lead(&help_until))
    }
}

/// A caller's wait for workers that are running.
#[derive(Default)]
struct Patience {
    looks: usize,
    since: Option<Instant>,
}

impl Patience {
    fn pause(&mut self) {
        self.looks = (self.looks + 1) % SPINS;
        if self.looks > 0 {
            std::hint::spin_loop();
        } else if self.since.get_or_insert_with(Instant::now).elapsed() < PATIENCE {
            std::thread::yield_now();
        } else {
            std::thread::sleep(PATIENCE / 40);
        }
    }
}

/// With no `threads`, the worker goes to this thread's own pool, or else to the global one.
fn spawn(shared: &Arc<Shared>, threads: Option<&rayon::ThreadPool>) {
    let shared = shared.clone();
    match threads {
        Some(threads) => threads.spawn(move || work(&shared)),
        None => rayon::spawn(move || work(&shared)),
    }
}

/// Tasks of the backlog may have become ready.
fn announce(shared: &Arc<Shared>, threads: Option<&rayon::ThreadPool>) {
    shared.backlog.announce();
    shared.slots.call_workers(shared.backlog.wanted.load(Relaxed), || spawn(shared, threads));
}

fn work(shared: &Arc<Shared>) {
    let Shared { slots, backlog } = &**shared;
    let started = Instant::now();
    // The news at which the backlog had nothing ready.
    let (mut until, mut stale) = (started + LINGER, None);
    loop {
        let has_work = (0..SPINS).any(|_| {
            std::hint::spin_loop();
            slots.seem_free() || stale != Some(backlog.news())
        });
        let news = backlog.news();
        if has_work && slots.take() {
            until = Instant::now() + LINGER;
            if until > started + TENURE && backlog.wanted.load(Relaxed) == 0 && slots.leave() {
                return;
            }
        } else if stale != Some(news) {
            if backlog.take() {
                announce(shared, None);
                until = Instant::now() + LINGER;
            } else {
                stale = Some(news);
            }
        } else if Instant::now() < until {
            // With more threads than cores, the caller may need this one.
            std::thread::yield_now();
        } else if slots.leave() {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::Barrier;
    use std::sync::atomic::AtomicUsize;

    use super::*;

    #[test]
    fn every_slot_is_taken_whether_the_workers_linger_or_have_gone() {
        let (workers, pool) =
            (WorkerPool::default(), rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap());
        for round in 0..300 {
            std::thread::sleep(LINGER * (round % 30) / 20);
            let (together, slots) = (Barrier::new(4), AtomicUsize::new(0));
            assert!(workers.run(Some(&pool), 3, &|slot| {
                together.wait();
                slots.fetch_add(1 << slot, Relaxed);
            }));
            assert_eq!(slots.into_inner(), 0b1111);
        }
    }

    #[test]
    fn a_backlog_is_finished_even_if_no_worker_comes() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        let (release, held) = std::sync::mpsc::channel::<()>();
        pool.spawn(move || _ = held.recv());
        let left = AtomicUsize::new(100);
        let tasks = || left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok();
        assert!(
            WorkerPool::default().lead(Some(&pool), 1, &tasks, &mut |help| help(&|| left.load(Relaxed) == 0))
        );
        drop(release);
    }

    #[test]
    fn a_panic_in_the_backlog_reaches_a_caller_that_waits_for_the_task() {
        let (workers, caller) = (WorkerPool::default(), std::thread::current().id());
        let tasks = || std::thread::current().id() != caller && panic!("the task failed");
        let wait = || workers.lead(None, 1, &tasks, &mut |help| help(&|| false));
        assert!(catch_unwind(AssertUnwindSafe(wait)).is_err());
        assert!(workers.lead(None, 1, &|| false, &mut |help| help(&|| true)));
    }

    #[test]
    fn a_workers_panic_reaches_the_caller_and_frees_the_pool() {
        let (workers, together) = (WorkerPool::default(), Barrier::new(2));
        let job = |slot| {
            together.wait();
            assert!(slot == 0 && !workers.run(None, 1, &|_| {}));
        };
        assert!(catch_unwind(AssertUnwindSafe(|| workers.run(None, 1, &job))).is_err());
        assert!(workers.run(None, 1, &|_| {}));
    }
}
