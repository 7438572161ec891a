//! The worker pool's lock-free protocol, under the interleavings and weak memory orders that loom explores.

#![cfg(not(target_family = "wasm"))]

#[path = "../src/threads/slots.rs"]
mod slots;

use std::sync::Arc;

use loom::cell::Cell;
use loom::sync::atomic;
use loom::thread;

use self::slots::Slots;

/// Plain memory for each slot. loom fails the test at any two accesses that nothing orders.
#[derive(Default)]
struct Counts([Cell<usize>; 3]);

// SAFETY: loom runs one thread at a time, and reports what would be a race.
unsafe impl Sync for Counts {}

fn model(test: fn()) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(3);
    model.check(test);
}

/// One call, which writes its job's memory before and after, as a caller's stack frame would.
fn call(slots: &Slots, count: usize) -> bool {
    let counts = Counts::default();
    let (shared, swap) = (&counts, |value| counts.0.each_ref().map(|count| count.replace(value)));
    swap(0);
    let job = move |slot: usize| {
        let Counts(counts) = shared;
        counts[slot].set(counts[slot].get() + 1);
    };
    let has_run = slots.run(count, &job, || {}, thread::yield_now);
    let [own, lent @ ..] = swap(usize::MAX);
    assert!(own == usize::from(has_run) && lent.iter().all(|&runs| runs <= own));
    has_run
}

fn worker(slots: &Arc<Slots>, tries: usize) -> thread::JoinHandle<()> {
    let slots = slots.clone();
    thread::spawn(move || (0..tries).for_each(|_| _ = slots.seem_free() && slots.take()))
}

#[test]
fn a_worker_runs_only_the_job_of_a_call_that_has_not_returned() {
    model(|| {
        let slots = Arc::default();
        let worker = worker(&slots, 2);
        assert!(call(&slots, 1) && call(&slots, 2));
        worker.join().unwrap();
    });
}

#[test]
fn two_workers_never_share_a_slot() {
    model(|| {
        let slots = Arc::default();
        let workers = [worker(&slots, 1), worker(&slots, 1)];
        assert!(call(&slots, 2));
        workers.into_iter().for_each(|worker| worker.join().unwrap());
    });
}

#[test]
fn two_callers_take_turns_or_one_is_refused() {
    model(|| {
        let slots = Arc::default();
        let (worker, theirs) = (worker(&slots, 1), slots.clone());
        let other = thread::spawn(move || call(&theirs, 1));
        assert!(call(&slots, 1) | other.join().unwrap());
        worker.join().unwrap();
    });
}

#[test]
fn a_worker_that_leaves_as_a_call_begins_stays_or_is_replaced() {
    model(|| {
        let slots = Arc::<Slots>::default();
        // The first call counts one worker in.
        assert!(call(&slots, 1));
        let theirs = slots.clone();
        let worker = std::sync::Mutex::new(Some(thread::spawn(move || theirs.leave())));
        let is_replaced = atomic::AtomicBool::new(false);
        let job = |_| {
            let has_left = worker.lock().unwrap().take().unwrap().join().unwrap();
            assert!(!has_left || is_replaced.load(atomic::Ordering::Relaxed));
        };
        slots.run(1, &job, || is_replaced.store(true, atomic::Ordering::Relaxed), thread::yield_now);
    });
}
