//! How a backend makes a [`Pending`].

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll, Waker};

use futures_channel::oneshot;

use crate::runtime::{error, lock};
use crate::{Pending, Result};

/// Work that can be awaited or waited for. It is not polled again once it is ready.
pub trait Wait<T>: Send {
    /// Like `Future::poll`.
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<T>>;

    /// Blocks for the result.
    fn wait(self: Box<Self>) -> Result<T>;
}

/// A result that is already there.
pub fn ready<T>(value: T) -> Pending<T> {
    Pending::ready(Ok(value))
}

/// The result of `work`.
pub fn waiting<T>(work: impl Wait<T> + 'static) -> Pending<T> {
    Pending::waiting(work)
}

/// Blocks for `future`. A browser can't, so there it is [`WouldBlock`](crate::Error::WouldBlock) unless it is ready.
pub fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    if cfg!(not(target_family = "wasm")) {
        return pollster::block_on(future);
    }
    let (mut future, suspension) = (std::pin::pin!(future), SUSPENSION.take());
    let waker = suspension.as_ref().map_or(Waker::noop(), |(waker, _)| waker);
    let result = loop {
        match (future.as_mut().poll(&mut Context::from_waker(waker)), &suspension) {
            (Poll::Ready(result), _) => break result,
            (Poll::Pending, Some((_, sleep))) => sleep(),
            (Poll::Pending, None) => break Err(crate::Error::WouldBlock),
        }
    };
    SUSPENSION.set(suspension);
    result
}

/// A waker, and a function that suspends the caller until it is used.
type Suspension = (Waker, fn());

thread_local! {
    /// Lets the suite block in a browser.
    pub static SUSPENSION: Cell<Option<Suspension>> = const { Cell::new(None) };
}

type Job<T> = Box<dyn FnOnce() -> T + Send>;

/// Turns a driver's blocking waits into futures.
///
/// `Pending::wait` runs the wait on the caller's thread. Only a poll hands it to this waiter's one
/// thread, which starts then and ends with the last clone. One thread is enough, because a device
/// finishes its work in order.
#[derive(Clone, Debug, Default)]
pub struct Waiter(Arc<Mutex<Option<mpsc::Sender<Job<()>>>>>);

impl Waiter {
    /// The result of `block`, which runs at most once.
    pub fn defer<T: Send + 'static>(&self, block: impl FnOnce() -> Result<T> + Send + 'static) -> Pending<T> {
        let (sender, outcome) = oneshot::channel();
        waiting(Deferred { waiter: self.clone(), unstarted: Some((Box::new(block), sender)), outcome })
    }

    fn start(&self, job: Job<()>) -> Result<()> {
        let mut sender = lock(&self.0);
        let sender = match &mut *sender {
            Some(sender) => sender,
            None => {
                let (jobs, queue) = mpsc::channel::<Job<()>>();
                std::thread::Builder::new()
                    .name("orthant-waiter".into())
                    .spawn(move || queue.into_iter().for_each(|job| job()))
                    .map_err(|cause| {
                        error::backend(format_args!("can't start a thread to wait on: {cause}"))
                    })?;
                sender.insert(jobs)
            }
        };
        sender.send(job).map_err(|_| error::backend("the thread that waits for the device has stopped"))
    }
}

/// A wait, and where its result goes.
type Unstarted<T> = (Job<T>, oneshot::Sender<T>);

struct Deferred<T> {
    waiter: Waiter,
    unstarted: Option<Unstarted<Result<T>>>,
    outcome: oneshot::Receiver<Result<T>>,
}

/// Only a panic drops the sender unused.
fn received<T>(outcome: Result<Result<T>, oneshot::Canceled>) -> Result<T> {
    outcome.unwrap_or_else(|_| Err(error::backend("the driver panicked while waiting")))
}

impl<T: Send + 'static> Wait<T> for Deferred<T> {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<T>> {
        if let Some((block, sender)) = self.unstarted.take() {
            // A panic must not end the thread that later waits need.
            self.waiter
                .start(Box::new(move || _ = catch_unwind(AssertUnwindSafe(|| sender.send(block())))))?;
        }
        Pin::new(&mut self.outcome).poll(context).map(received)
    }

    fn wait(self: Box<Self>) -> Result<T> {
        match self.unstarted {
            Some((block, _)) => block(),
            None => received(pollster::block_on(self.outcome)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_poll_does_not_block_and_a_wait_may_follow_it() {
        let (release, released) = mpsc::channel();
        let mut pending = Waiter::default().defer(move || Ok(released.recv().unwrap()));
        assert!(Pin::new(&mut pending).poll(&mut Context::from_waker(Waker::noop())).is_pending());
        release.send(7).unwrap();
        assert_eq!(pending.wait(), Ok(7));
    }

    #[test]
    fn awaiting_twice_is_an_error() {
        let mut pending = Waiter::default().defer(|| Ok(1));
        assert_eq!(pollster::block_on(&mut pending), Ok(1));
        assert!(pollster::block_on(&mut pending).is_err());
    }

    #[test]
    fn a_panic_while_waiting_is_an_error() {
        let pending = Waiter::default().defer::<()>(|| panic!("in the driver"));
        assert!(matches!(pollster::block_on(pending), Err(crate::Error::Backend { .. })));
    }
}
