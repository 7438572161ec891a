//! Constructors for [`Error`]'s variants. The public call that fails puts in its own name.

use std::fmt::Display;

use crate::Error;

/// The operation of an error until a public call claims it: only opening a device has no such call.
const OPENING: &str = "device";

macro_rules! constructor {
    ($name:ident, $variant:ident) => {
        #[doc = concat!("An [`Error::", stringify!($variant), "`].")]
        #[cold]
        pub fn $name(reason: impl Display) -> Error {
            Error::$variant { operation: OPENING, reason: reason.to_string() }
        }
    };
}
constructor!(invalid, InvalidArgument);
constructor!(unsupported, Unsupported);
constructor!(out_of_memory, OutOfMemory);
constructor!(device_lost, DeviceLost);
constructor!(backend, Backend);

/// An [`Error::Unavailable`].
#[cold]
pub fn unavailable(device: impl Display, reason: impl Display) -> Error {
    Error::Unavailable { device: device.to_string(), reason: reason.to_string() }
}
