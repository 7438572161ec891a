use std::fmt;
use std::sync::Arc;

use crate::backend::Backend;
use crate::{DType, Pending, Result, runtime};

/// A processor and its memory. Clones are cheap, and are the same device.
///
/// Calls on one device take effect in order, and may return before the work is done.
#[derive(Clone)]
pub struct Device(pub(crate) Arc<dyn Backend>, IsHost);

/// Kept beside the backend, since asking it would cost a tiny product a tenth of its time.
type IsHost = bool;

impl Device {
    pub(crate) fn new(backend: Arc<dyn Backend>) -> Self {
        let is_host = backend.is_host();
        Self(backend, is_host)
    }

    #[inline]
    pub(crate) fn is_host(&self) -> bool {
        self.1
    }

    /// The backend and the hardware, for people to read.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// Whether this device can store `dtype`. Only `f64` and `c64` on WebGPU may be missing.
    pub fn supports(&self, dtype: DType) -> bool {
        self.0.supports(dtype.into())
    }

    /// Completes when all the work queued so far is done.
    ///
    /// # Errors
    /// Any failure of that work.
    pub fn finish(&self) -> Pending<()> {
        Pending::of_call("Device::finish", self.0.finish())
    }

    #[inline]
    pub(crate) fn shares_memory_with(&self, other: &Self) -> bool {
        (self.is_host() && other.is_host()) || self == other
    }

    /// Checks that this device, which runs a call, can reach the operand called `name`.
    #[inline]
    pub(crate) fn check_reaches(&self, name: &str, operand: &Self) -> Result<()> {
        if self.shares_memory_with(operand) {
            return Ok(());
        }
        let other = if self.name() == operand.name() { "a separately opened " } else { "" };
        Err(runtime::error::invalid(format_args!(
            "{name} is on {other}{operand:?}, but the call runs on {self:?}; move it with copy_from"
        )))
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({:?})", self.name())
    }
}
