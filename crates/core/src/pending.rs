use std::fmt;
use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::Result;
use crate::runtime::{Wait, error, interruptibly};

/// A result that a device may still be working on. Await it, or [`wait`](Self::wait) for it.
///
/// It borrows nothing, holds the values as they were at its call, and may be dropped.
///
/// ```
/// # use orthant::Matrix;
/// # let device = orthant::device("auto")?;
/// let mut m = Matrix::from_slice(&device, [1, 1], &[1.0f32])?;
/// let before = m.read();
/// m.write(&[2.0])?;
/// assert_eq!(before.wait()?, [1.0]);
/// # Ok::<(), orthant::Error>(())
/// ```
#[must_use = "await it, or call `wait`"]
pub struct Pending<T>(State<T>);

enum State<T> {
    Ready(Result<T>),
    Waiting(Box<dyn Wait<T>>),
    Taken,
}

impl<T> Pending<T> {
    /// Blocks until the result is there.
    ///
    /// # Errors
    /// Any failure of the work; in a browser, [`WouldBlock`](crate::Error::WouldBlock) for a GPU's.
    pub fn wait(self) -> Result<T> {
        match self.0 {
            State::Ready(result) => result,
            State::Waiting(work) => interruptibly(work),
            State::Taken => Err(taken()),
        }
    }

    pub(crate) fn ready(result: Result<T>) -> Self {
        Self(State::Ready(result))
    }

    pub(crate) fn waiting(work: impl Wait<T> + 'static) -> Self {
        Self(State::Waiting(Box::new(work)))
    }
}

impl<T: 'static> Pending<T> {
    /// The outcome of the public call `name`, which may have failed before it queued anything.
    pub(crate) fn of_call(name: &'static str, queued: Result<Self>) -> Self {
        queued
            .unwrap_or_else(|error| Self::ready(Err(error)))
            .then(move |result| result.map_err(|error| error.during(name)))
    }

    pub(crate) fn then<U>(self, convert: impl Fn(Result<T>) -> Result<U> + Send + 'static) -> Pending<U> {
        match self.0 {
            State::Waiting(work) => Pending::waiting(Then { work, convert }),
            State::Ready(_) | State::Taken => Pending::ready(convert(self.wait())),
        }
    }
}

struct Then<T, F> {
    work: Box<dyn Wait<T>>,
    convert: F,
}

impl<T, U, F: Fn(Result<T>) -> Result<U> + Send> Wait<U> for Then<T, F> {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<U>> {
        self.work.poll(context).map(&self.convert)
    }

    fn wait(self: Box<Self>) -> Result<U> {
        (self.convert)(self.work.wait())
    }
}

fn taken() -> crate::Error {
    error::invalid("its result was already taken").during("Pending")
}

// The result is never pinned.
impl<T> Unpin for Pending<T> {}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        if let State::Waiting(work) = &mut self.0 {
            self.0 = State::Ready(std::task::ready!(work.poll(context)));
        }
        Poll::Ready(Self(std::mem::replace(&mut self.0, State::Taken)).wait())
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            State::Ready(_) => "Pending(ready)",
            State::Waiting(_) => "Pending(waiting)",
            State::Taken => "Pending(taken)",
        })
    }
}
