//! Lets a thread outside a rayon pool work beside the pool's threads, with no wait for them to wake.
//!
//! The caller posts slots at its job, and starts on the job itself. Workers are ordinary jobs of the
//! pool that take slots, and linger a moment for the next call. When the caller runs out of work it
//! withdraws the free slots, so it waits only for workers that are already running.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::slots::{Job, Slots};

/// How long a worker keeps its thread after its last slot: a few times what waking one costs.
const LINGER: Duration = Duration::from_micros(200);
/// However many calls come, a worker then gives its thread back, so that the pool's other jobs get a turn.
const TENURE: Duration = Duration::from_millis(20);
/// A caller that has waited this long for its workers sleeps between looks.
const PATIENCE: Duration = Duration::from_millis(2);
/// The looks at a flag that take some microseconds.
const SPINS: usize = 256;

#[derive(Debug, Default)]
pub struct WorkerPool(Arc<Slots>);

impl WorkerPool {
    /// Calls `job(0)`, and on workers from `threads` some of `job(1)` to `job(slots)`. It gives false, and does
    /// nothing, if another call has the pool.
    pub fn run(&self, threads: Option<&rayon::ThreadPool>, slots: usize, job: Job<'_>) -> bool {
        let spawn = || {
            let slots = self.0.clone();
            match threads {
                Some(threads) => threads.spawn(move || work(&slots)),
                None => rayon::spawn(move || work(&slots)),
            }
        };
        let (mut looks, mut since) = (0usize, None);
        let pause = || {
            looks = (looks + 1) % SPINS;
            if looks > 0 {
                std::hint::spin_loop();
            } else if since.get_or_insert_with(Instant::now).elapsed() < PATIENCE {
                std::thread::yield_now();
            } else {
                std::thread::sleep(PATIENCE / 40);
            }
        };
        self.0.run(slots, job, spawn, pause)
    }
}

fn work(slots: &Slots) {
    let started = Instant::now();
    let mut until = started + LINGER;
    let look = |_| {
        std::hint::spin_loop();
        slots.seem_free()
    };
    loop {
        if (0..SPINS).any(look) && slots.take() {
            until = Instant::now() + LINGER;
            if until > started + TENURE && slots.leave() {
                return;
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
    use std::sync::atomic::Ordering::Relaxed;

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
