//! The part of a device that outlives a call: its health, and waits for submitted work.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::{Arc, OnceLock, mpsc};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use orthant_core::ops::error;

use crate::{Error, Result};

/// A point in the queue.
#[derive(Clone, Debug)]
pub struct Submission(pub(super) wgpu::SubmissionIndex);

#[derive(Clone, Debug)]
pub struct Link {
    pub(super) device: wgpu::Device,
    /// The first fault. After one, nothing on the device can be trusted.
    fault: Arc<OnceLock<Error>>,
    loss: Arc<OnceLock<Error>>,
}

/// A buffer that is being filled and mapped.
#[derive(Debug)]
pub struct Readback {
    pub(super) buffer: wgpu::Buffer,
    pub(super) filled_by: Submission,
    pub(super) mapped: mpsc::Receiver<Result<(), wgpu::BufferAsyncError>>,
}

fn translate(fault: &wgpu::Error) -> Error {
    match fault {
        wgpu::Error::OutOfMemory { .. } => error::device_lost("it ran out of memory for queued work"),
        wgpu::Error::Validation { description, .. } | wgpu::Error::Internal { description, .. } => {
            error::backend(description)
        }
    }
}

impl Link {
    pub(super) fn new(device: wgpu::Device) -> Self {
        let (fault, loss) = (Arc::new(OnceLock::new()), Arc::new(OnceLock::new()));
        let (on_fault, on_loss) = (fault.clone(), loss.clone());
        device.on_uncaptured_error(Arc::new(move |fault| drop(on_fault.set(translate(&fault)))));
        device.set_device_lost_callback(move |reason, message| {
            drop(on_loss.set(error::device_lost(format!("{reason:?} {message}").trim_end())));
        });
        Self { device, fault, loss }
    }

    /// What ended the device, if anything has.
    pub fn check(&self) -> Result<()> {
        if self.fault.get().is_some() && self.loss.get().is_none() {
            // The fault may be a symptom of a loss, which only a poll reports.
            self.poll(wgpu::PollType::Wait { submission_index: None, timeout: Some(Duration::from_secs(1)) });
        }
        self.loss.get().or(self.fault.get()).cloned().map_or(Ok(()), Err)
    }

    pub(super) fn fail(&self, cause: impl std::fmt::Display) -> Error {
        let fault = self.fault.get_or_init(|| error::device_lost(cause));
        self.check().err().unwrap_or_else(|| fault.clone())
    }

    /// Runs `create`, and gives what went wrong in it without harm to the device.
    pub(super) fn attempt<T>(&self, create: impl FnOnce(&wgpu::Device) -> T) -> Result<T, wgpu::Error> {
        let filters =
            [wgpu::ErrorFilter::OutOfMemory, wgpu::ErrorFilter::Validation, wgpu::ErrorFilter::Internal];
        let scopes = filters.map(|filter| self.device.push_error_scope(filter));
        let created = create(&self.device);
        let mut outcome = Ok(created);
        for scope in scopes.into_iter().rev() {
            // Natively the answer is ready at once.
            if let Poll::Ready(Some(fault)) = pin!(scope.pop()).poll(&mut Context::from_waker(Waker::noop()))
            {
                outcome = Err(fault);
            }
        }
        outcome
    }

    /// wgpu panics if the driver loses the device during a poll.
    fn poll(&self, how: wgpu::PollType) -> bool {
        catch_unwind(AssertUnwindSafe(|| self.device.poll(how))).is_ok_and(|status| status.is_ok())
    }

    /// Blocks until everything up to `submission` is done.
    pub fn wait(&self, submission: &Submission) -> Result<()> {
        self.check()?;
        if !self.poll(wgpu::PollType::Wait { submission_index: Some(submission.0.clone()), timeout: None }) {
            return Err(self.fail("the driver failed during a wait"));
        }
        self.check()
    }

    /// Blocks for `readback`, and copies its first bytes.
    pub fn collect(&self, readback: Readback, into: &mut [u8]) -> Result<()> {
        self.wait(&readback.filled_by)?;
        // Another thread's poll may be the one that delivers the answer.
        let mapped = loop {
            match readback.mapped.recv_timeout(Duration::from_millis(5)) {
                Ok(mapped) => break mapped,
                Err(mpsc::RecvTimeoutError::Timeout) => self.wait(&readback.filled_by)?,
                Err(mpsc::RecvTimeoutError::Disconnected) => break Err(wgpu::BufferAsyncError),
            }
        };
        mapped.map_err(|cause| self.fail(cause))?;
        let bytes = readback.buffer.get_mapped_range(..).map_err(|cause| self.fail(cause))?;
        into.copy_from_slice(&bytes[..into.len()]);
        self.check()
    }

    #[cfg(feature = "internals")]
    pub fn destroy(&self) {
        self.device.destroy();
    }
}
