//! Makes devices of backends, and keeps those that are open.

use std::sync::{Arc, Mutex, Weak};

use super::lock;
use crate::Device;
use crate::backend::Backend;

/// A new device around `backend`.
pub fn device(backend: impl Backend + 'static) -> Device {
    Device::new(Arc::new(backend))
}

/// The devices that a backend opened by index, so that asking again gives the same one.
#[derive(Debug, Default)]
pub struct OpenDevices(Mutex<Vec<(usize, Weak<dyn Backend>)>>);

impl OpenDevices {
    /// An empty list.
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// Device `index`, if it is alive and not lost.
    pub fn get(&self, index: usize) -> Option<Device> {
        Self::find(&lock(&self.0), index)
    }

    /// Remembers `opened` as device `index`, unless another thread got there first.
    pub fn share(&self, index: usize, opened: Device) -> Device {
        let mut open = lock(&self.0);
        Self::find(&open, index).unwrap_or_else(|| {
            open.retain(|(other, _)| *other != index);
            open.push((index, Arc::downgrade(&opened.0)));
            opened
        })
    }

    fn find(open: &[(usize, Weak<dyn Backend>)], index: usize) -> Option<Device> {
        let (_, backend) = open.iter().find(|(other, _)| *other == index)?;
        backend.upgrade().filter(|backend| !backend.is_lost()).map(Device::new)
    }
}
