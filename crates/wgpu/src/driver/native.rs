//! Waiting for a device outside a browser, where a thread may block and faults are known at once.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use orthant_core::runtime::{HostValues, Waiter};

use super::link::{Link, translate};
use super::stamp::Staged;
use crate::{Pending, Result};

const SUBMISSIONS_IN_FLIGHT: usize = 64;
const UPLOAD_BYTES_IN_FLIGHT: usize = 96 << 20;
/// A read of more pieces than this collects the first ones before it returns.
const PIECES_IN_FLIGHT: usize = 4;

pub(super) type Waits = Waiter;

pub(super) async fn adapters(instance: &wgpu::Instance) -> Vec<wgpu::Adapter> {
    instance.enumerate_adapters(wgpu::Backends::PRIMARY).await
}

pub(super) const NO_ADAPTER: &str = if cfg!(windows) {
    "no adapter was found; install a Vulkan driver, or for Direct3D 12 put DXC's dxcompiler.dll beside the program"
} else {
    "no adapter was found; install a Vulkan or Metal driver, or Mesa's lavapipe"
};

/// What a shader that uses subgroups starts with. naga refuses the standard's directive.
pub(super) const ENABLE_SUBGROUPS: &str = "";

/// Whether shaders have `subgroup_id` and `num_subgroups`.
pub(super) fn numbers_subgroups() -> bool {
    true
}

/// A point in the queue.
#[derive(Clone, Debug)]
pub struct Submission(wgpu::SubmissionIndex);

/// The submissions that may not be done, each with the bytes that it uploads.
#[derive(Debug, Default)]
pub(super) struct InFlight(VecDeque<(Submission, usize)>);

impl InFlight {
    /// Notes a submission. It blocks only while too much is in flight.
    pub fn push(
        &mut self,
        link: &Link,
        index: Option<wgpu::SubmissionIndex>,
        upload_bytes: usize,
    ) -> Result<Submission> {
        let submission = Submission(index.ok_or_else(|| link.fail("the queue refused a submission"))?);
        self.0.push_back((submission.clone(), upload_bytes));
        while self.0.len() > SUBMISSIONS_IN_FLIGHT
            || self.0.iter().map(|(_, bytes)| bytes).sum::<usize>() > UPLOAD_BYTES_IN_FLIGHT
        {
            self.0.pop_front().map_or(Ok(()), |(oldest, _)| link.wait(&oldest))?;
        }
        Ok(submission)
    }
}

impl Link {
    /// Runs `create`, and gives what went wrong in it without harm to the device.
    pub(super) fn attempt<T>(&self, create: impl FnOnce(&wgpu::Device) -> T) -> Result<T, wgpu::Error> {
        let (created, mut verdict) = self.scoped(create);
        match verdict.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Some(fault)) => Err(fault),
            Poll::Ready(None) | Poll::Pending => Ok(created),
        }
    }

    /// Runs `work`, any fault in which ends the device.
    pub(super) fn commit<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        self.attempt(|_| work()).map_err(|fault| self.end(translate(&fault)))
    }

    /// wgpu panics if the driver loses the device during a poll.
    fn poll(&self, how: wgpu::PollType) -> bool {
        catch_unwind(AssertUnwindSafe(|| self.device.poll(how))).is_ok_and(|status| status.is_ok())
    }

    /// Only a poll reports one.
    pub(super) fn look_for_loss(&self) {
        self.poll(wgpu::PollType::Wait { submission_index: None, timeout: Some(Duration::from_secs(1)) });
    }

    /// A lost device reports no faults. That is the only sign of a loss where its callback is the caller's.
    pub(super) fn is_silent(&self) -> bool {
        let usage = wgpu::BufferUsages::empty();
        let invalid = wgpu::BufferDescriptor { label: None, size: 4, usage, mapped_at_creation: false };
        self.attempt(|device| device.create_buffer(&invalid)).is_ok()
    }

    /// Blocks until everything up to `submission` is done.
    pub(super) fn wait(&self, submission: &Submission) -> Result<()> {
        self.check()?;
        if !self.poll(wgpu::PollType::Wait { submission_index: Some(submission.0.clone()), timeout: None }) {
            return Err(self.fail("the driver failed during a wait"));
        }
        self.check()
    }
}

/// A piece that is being filled and mapped.
#[derive(Debug)]
struct Readback {
    staged: Staged,
    filled_by: Submission,
    mapped: mpsc::Receiver<Result<(), wgpu::BufferAsyncError>>,
}

/// A read whose last pieces are still on their way.
#[derive(Debug)]
pub struct Reading {
    link: Link,
    values: HostValues,
    pieces: VecDeque<Readback>,
}

impl Reading {
    pub fn new(link: Link, into: HostValues) -> Self {
        Self { link, values: into, pieces: VecDeque::new() }
    }

    /// Takes some of the values from `staged`, once that is filled.
    pub(super) fn add(&mut self, staged: Staged, filled_by: Submission) -> Result<()> {
        let (sender, mapped) = mpsc::channel();
        self.link.commit(|| {
            staged.buffer.map_async(wgpu::MapMode::Read, .., move |outcome| drop(sender.send(outcome)))
        })?;
        self.pieces.push_back(Readback { staged, filled_by, mapped });
        self.collect_down_to(PIECES_IN_FLIGHT)
    }

    fn collect_down_to(&mut self, pieces: usize) -> Result<()> {
        while self.pieces.len() > pieces
            && let Some(Readback { staged, filled_by, mapped }) = self.pieces.pop_front()
        {
            // Another thread's poll may be the one that delivers the answer.
            let outcome = loop {
                self.link.wait(&filled_by)?;
                match mapped.recv_timeout(Duration::from_millis(5)) {
                    Ok(outcome) => break outcome,
                    Err(mpsc::RecvTimeoutError::Timeout) => {}
                    Err(mpsc::RecvTimeoutError::Disconnected) => break Err(wgpu::BufferAsyncError),
                }
            };
            outcome.map_err(|cause| self.link.fail(cause))?;
            staged.copy_into(&self.link, self.values.bytes_mut())?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Pending<HostValues> {
        self.link.waits.clone().defer(move || self.collect_down_to(0).map(|()| self.values))
    }
}
