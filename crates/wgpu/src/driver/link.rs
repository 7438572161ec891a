//! A device's health, which outlives any one call.

use std::sync::{Arc, OnceLock};

use orthant_core::ops::error;

use super::platform::Waits;
use crate::{Error, Result};

/// The faults of one piece of work, as they become known.
pub(super) type Verdict = std::pin::Pin<Box<dyn Future<Output = Option<wgpu::Error>>>>;

#[derive(Clone, Debug)]
pub struct Link {
    pub(super) device: wgpu::Device,
    pub(super) waits: Waits,
    /// The first fault. After one, nothing on the device can be trusted.
    fault: Arc<OnceLock<Error>>,
    loss: Arc<OnceLock<Error>>,
}

pub(super) fn translate(fault: &wgpu::Error) -> Error {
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
        Self { device, waits: Waits::default(), fault, loss }
    }

    /// What ended the device, if anything has.
    pub fn check(&self) -> Result<()> {
        if self.fault.get().is_some() && self.loss.get().is_none() {
            // The fault may be a symptom of a loss.
            self.look_for_loss();
        }
        self.loss.get().or(self.fault.get()).cloned().map_or(Ok(()), Err)
    }

    /// Ends the device, and gives the first thing that went wrong with it.
    pub(super) fn end(&self, cause: Error) -> Error {
        let fault = self.fault.get_or_init(|| cause);
        self.check().err().unwrap_or_else(|| fault.clone())
    }

    pub(super) fn fail(&self, cause: impl std::fmt::Display) -> Error {
        self.end(error::device_lost(cause))
    }

    /// Runs `work` with its faults kept from the device's handler. Lack of memory is named before the rest.
    pub(super) fn scoped<T>(&self, work: impl FnOnce(&wgpu::Device) -> T) -> (T, Verdict) {
        let filters =
            [wgpu::ErrorFilter::OutOfMemory, wgpu::ErrorFilter::Validation, wgpu::ErrorFilter::Internal];
        let [memory, validation, internal] = filters.map(|filter| self.device.push_error_scope(filter));
        let outcome = work(&self.device);
        let (internal, validation, memory) = (internal.pop(), validation.pop(), memory.pop());
        (outcome, Box::pin(async { memory.await.or(validation.await).or(internal.await) }))
    }

    /// Copies the start of a mapped buffer.
    pub(super) fn copy_mapped(&self, buffer: &wgpu::Buffer, into: &mut [u8]) -> Result<()> {
        let bytes = buffer.get_mapped_range(..).map_err(|cause| self.fail(cause))?;
        into.copy_from_slice(&bytes[..into.len()]);
        self.check()
    }

    #[cfg(feature = "internals")]
    pub fn destroy(&self) {
        self.device.destroy();
    }
}
