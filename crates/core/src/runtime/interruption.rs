//! Waits that the caller can give up, as Python does at Ctrl-C.

use std::cell::Cell;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::Result;
use crate::runtime::Wait;

/// Until then a wait spins, since waking from sleep would be a large part of it.
const SPINNING: Duration = Duration::from_millis(2);
const BETWEEN_CHECKS: Duration = Duration::from_millis(20);

type Check = fn() -> Result<()>;

thread_local! {
    /// Called now and then while this thread waits for a device. Its error ends the wait, and the work goes on.
    pub static INTERRUPTION: Cell<Option<Check>> = const { Cell::new(None) };
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Blocks for `work`, or until [`INTERRUPTION`] fails.
pub fn interruptibly<T>(mut work: Box<dyn Wait<T>>) -> Result<T> {
    let Some(check) = INTERRUPTION.get() else { return work.wait() };
    let (waker, started) = (Waker::from(Arc::new(Unpark(thread::current()))), Instant::now());
    loop {
        match work.poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(result) => return result,
            Poll::Pending if started.elapsed() < SPINNING => thread::yield_now(),
            Poll::Pending => check().map(|()| thread::park_timeout(BETWEEN_CHECKS))?,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::{Waiter, error};

    #[test]
    fn an_interrupted_wait_leaves_the_next_one_whole() {
        let (waiter, (release, released)) = (Waiter::default(), std::sync::mpsc::channel());
        INTERRUPTION.set(Some(|| Err(error::backend("enough"))));
        assert_eq!(waiter.defer(move || Ok(released.recv())).wait(), Err(error::backend("enough")));
        release.send(()).unwrap();
        INTERRUPTION.set(Some(|| Ok(())));
        assert_eq!(waiter.defer(|| Ok(7)).wait(), Ok(7));
    }
}
