//! A device's health, which outlives any one call.

use std::sync::{Arc, OnceLock};

use orthant_core::runtime::error;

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
    /// The device is the caller's, and so are its handlers.
    is_borrowed: bool,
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
        Self { device, waits: Waits::default(), fault, loss, is_borrowed: false }
    }

    #[cfg(feature = "wgpu_31")]
    pub(super) fn borrow(device: wgpu::Device) -> Self {
        Self {
            device,
            waits: Waits::default(),
            fault: Arc::default(),
            loss: Arc::default(),
            is_borrowed: true,
        }
    }

    #[cfg(feature = "wgpu_31")]
    pub fn is_borrowed(&self) -> bool {
        self.is_borrowed
    }

    /// Runs `work`, any fault in which ends the device. On our own device the handler sees to that, at no cost.
    pub(super) fn handled<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        if self.is_borrowed { self.commit(work) } else { Ok(work()) }
    }

    /// What ended the device, if anything has.
    pub fn check(&self) -> Result<()> {
        if self.fault.get().is_some() && self.loss.get().is_none() && !self.is_borrowed {
            // The fault may be a symptom of a loss.
            self.look_for_loss();
        }
        self.loss.get().or(self.fault.get()).cloned().map_or(Ok(()), Err)
    }

    /// Ends the device, and gives the first thing that went wrong with it.
    pub(super) fn end(&self, cause: Error) -> Error {
        let is_lost = self.is_borrowed && self.fault.get().is_none() && self.is_silent();
        let fault = self
            .fault
            .get_or_init(|| if is_lost { error::device_lost("it no longer answers") } else { cause });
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

    #[cfg(feature = "internals")]
    pub fn destroy(&self) {
        self.device.destroy();
    }

    /// What wgpu's allocator has taken from the device, where it says.
    #[cfg(feature = "internals")]
    pub fn reserved_bytes(&self) -> Option<u64> {
        Some(self.device.generate_allocator_report()?.total_reserved_bytes)
    }
}
