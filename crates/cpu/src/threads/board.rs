//! Lets a thread outside a rayon pool work beside the pool's threads, with no wait for them to wake.
//!
//! The caller posts seats at its job, and starts on the job itself. Helpers are ordinary jobs of the
//! pool that take seats, and linger a moment for the next call. When the caller runs out of work it
//! withdraws the free seats, so it waits only for helpers that are already running.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use orthant_core::runtime::lock;

/// How long a helper keeps its thread after its last seat: a few times what waking one costs.
const LINGER: Duration = Duration::from_micros(200);
/// However many calls come, a helper then gives its thread back, so that the pool's other jobs get a turn.
const TENURE: Duration = Duration::from_millis(20);
/// A caller that has waited this long for its helpers sleeps between looks.
const PATIENCE: Duration = Duration::from_millis(2);

pub type Job<'a> = &'a (dyn Fn(usize) + Sync);

#[derive(Debug, Default)]
pub struct Board {
    is_taken: AtomicBool,
    /// Points to the caller's [`Job`] for as long as any seat is free or in use.
    job: AtomicPtr<()>,
    free_seats: AtomicUsize,
    finished_seats: AtomicUsize,
    /// Those that are queued, working or lingering.
    helpers: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Board {
    /// Calls `job(0)`, and on helpers from `pool` some of `job(1)` to `job(seats)`. It gives false, and does
    /// nothing, if another call has the board.
    pub fn run(self: &Arc<Self>, pool: Option<&rayon::ThreadPool>, seats: usize, job: Job<'_>) -> bool {
        if self.is_taken.swap(true, Acquire) {
            return false;
        }
        self.job.store((&raw const job).cast_mut().cast(), Relaxed);
        self.finished_seats.store(0, Relaxed);
        self.free_seats.store(seats, SeqCst);
        let own = catch_unwind(AssertUnwindSafe(|| {
            for _ in self.helpers.fetch_max(seats, SeqCst)..seats {
                let board = self.clone();
                match pool {
                    Some(pool) => pool.spawn(move || board.help()),
                    None => rayon::spawn(move || board.help()),
                }
            }
            job(0);
        }));
        self.wait_for(seats - self.free_seats.swap(0, SeqCst));
        let panic = lock(&self.panic).take().or(own.err());
        self.is_taken.store(false, Release);
        panic.is_none_or(|panic| resume_unwind(panic))
    }

    fn wait_for(&self, seats: usize) {
        let mut since = None;
        while !spin_until(|| self.finished_seats.load(Acquire) == seats) {
            if since.get_or_insert_with(Instant::now).elapsed() < PATIENCE {
                std::thread::yield_now();
            } else {
                std::thread::sleep(PATIENCE / 40);
            }
        }
    }

    fn help(&self) {
        let started = Instant::now();
        let mut until = started + LINGER;
        loop {
            if spin_until(|| self.free_seats.load(Relaxed) > 0) && self.take_seat() {
                until = Instant::now() + LINGER;
                if until > started + TENURE && self.leave() {
                    return;
                }
            } else if Instant::now() < until {
                // With more threads than cores, the caller may need this one.
                std::thread::yield_now();
            } else if self.leave() {
                return;
            }
        }
    }

    /// Either a caller sees that this helper has gone, or the helper sees the caller's seats and stays.
    fn leave(&self) -> bool {
        self.helpers.fetch_sub(1, SeqCst);
        let is_wanted = self.free_seats.load(SeqCst) > 0;
        self.helpers.fetch_add(is_wanted.into(), SeqCst);
        !is_wanted
    }

    fn take_seat(&self) -> bool {
        let Ok(seat) = self.free_seats.fetch_update(SeqCst, SeqCst, |free| free.checked_sub(1)) else {
            return false;
        };
        // SAFETY: the job was posted before this seat, and its caller doesn't return until the seat is finished.
        let job = unsafe { *self.job.load(Relaxed).cast::<Job<'_>>() };
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| job(seat))) {
            *lock(&self.panic) = Some(panic);
        }
        self.finished_seats.fetch_add(1, Release);
        true
    }
}

/// Gives up after some microseconds.
fn spin_until(condition: impl Fn() -> bool) -> bool {
    (0..256).any(|_| {
        std::hint::spin_loop();
        condition()
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn every_seat_is_taken_whether_the_helpers_linger_or_have_gone() {
        let (board, pool) =
            (Arc::<Board>::default(), rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap());
        for round in 0..300 {
            std::thread::sleep(LINGER * (round % 30) / 20);
            let (together, seats) = (Barrier::new(4), AtomicUsize::new(0));
            assert!(board.run(Some(&pool), 3, &|seat| {
                together.wait();
                seats.fetch_add(1 << seat, Relaxed);
            }));
            assert_eq!(seats.into_inner(), 0b1111);
        }
    }

    #[test]
    fn a_helpers_panic_reaches_the_caller_and_frees_the_board() {
        let (board, together) = (Arc::<Board>::default(), Barrier::new(2));
        let job = |seat| {
            together.wait();
            assert!(seat == 0 && !board.run(None, 1, &|_| {}));
        };
        assert!(catch_unwind(AssertUnwindSafe(|| board.run(None, 1, &job))).is_err());
        assert!(board.run(None, 1, &|_| {}));
    }
}
