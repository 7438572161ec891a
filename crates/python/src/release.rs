//! Lets go of shared CUDA memory once the other side's stream is done with it, with no wait in the caller.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use orthant_core::runtime::lock;
use pyo3::prelude::*;

use crate::fork::ProcessLocal;

/// With more than this waiting, a loop that runs ahead of the GPU would hold on to all its temporaries.
const MOST_WAITING: usize = 16;

type Job = Box<dyn FnOnce() + Send>;

#[derive(Debug)]
enum State {
    Unstarted,
    Running(mpsc::Sender<Job>, JoinHandle<()>),
    Finished,
}

static STATE: Mutex<State> = Mutex::new(State::Unstarted);
static WAITING: AtomicUsize = AtomicUsize::new(0);
/// Set by the process that has the thread.
static STARTED: std::sync::OnceLock<ProcessLocal<()>> = std::sync::OnceLock::new();

fn is_inherited() -> bool {
    STARTED.get().is_some_and(|started| started.get("cuda").is_err())
}

/// Runs `job`, which waits and then drops something, on another thread. While Python exits, it is leaked.
pub fn later(job: impl FnOnce() + Send + 'static) {
    if is_inherited() {
        return std::mem::forget(job);
    }
    STARTED.get_or_init(|| ProcessLocal::new(()));
    let mut state = lock(&STATE);
    if matches!(*state, State::Unstarted) {
        let (jobs, queue) = mpsc::channel::<Job>();
        let work = move || {
            for job in queue {
                job();
                WAITING.fetch_sub(1, SeqCst);
            }
        };
        if let Ok(thread) = thread::Builder::new().name("orthant-release".into()).spawn(work) {
            *state = State::Running(jobs, thread);
        }
    }
    let State::Running(jobs, _) = &*state else { return std::mem::forget(job) };
    WAITING.fetch_add(1, SeqCst);
    std::mem::forget(jobs.send(Box::new(job)));
}

/// Waits until few jobs are left.
pub fn catch_up(py: Python<'_>) -> PyResult<()> {
    while WAITING.load(SeqCst) > MOST_WAITING && !is_inherited() {
        py.detach(|| thread::sleep(Duration::from_micros(20)));
        py.check_signals()?;
    }
    Ok(())
}

/// Ends the thread before Python exits, since another library's deleter may need the interpreter.
#[pyfunction]
pub fn finish_releases(py: Python<'_>) {
    if is_inherited() {
        return;
    }
    let state = std::mem::replace(&mut *lock(&STATE), State::Finished);
    if let State::Running(jobs, thread) = state {
        drop(jobs);
        _ = py.detach(|| thread.join());
    }
}
