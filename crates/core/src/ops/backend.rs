use std::any::Any;
use std::sync::{Arc, Mutex, Weak};

use super::quant::QuantOps;
use super::{FactorOps, Format, GemmOps, MemoryOps, lock};
use crate::{Device, Pending, Result};

/// Everything that a [`Device`] can do. Calls take effect in order, whichever thread makes them.
pub trait Backend: MemoryOps + GemmOps + QuantOps + FactorOps + Any + Send + Sync {
    /// The backend and the hardware, for people to read.
    fn name(&self) -> &str;

    /// Whether matrices of `format` can be allocated.
    fn supports(&self, format: Format) -> bool;

    /// Whether its matrices are in ordinary memory, which every other such backend can use too.
    fn is_host(&self) -> bool;

    /// Whether it has failed for good.
    fn is_lost(&self) -> bool;

    /// Completes when all the work queued so far is done.
    fn finish(&self) -> Result<Pending<()>>;
}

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
