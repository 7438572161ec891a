use crate::Status;

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. A call that is refused for its arguments has written nothing.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The arguments don't fit together, or are out of range.
    #[error("{operation}: {reason}")]
    #[non_exhaustive]
    InvalidArgument {
        /// The call that failed.
        operation: &'static str,
        /// The values at fault.
        reason: String,
    },
    /// The call makes sense, but this device or this release can't do it.
    #[error("{operation}: {reason}")]
    #[non_exhaustive]
    Unsupported {
        /// The call that failed.
        operation: &'static str,
        /// What is missing.
        reason: String,
    },
    /// The device can't be opened on this machine.
    #[error("device \"{device}\" is unavailable: {reason}")]
    #[non_exhaustive]
    Unavailable {
        /// The name that was asked for.
        device: String,
        /// What is missing, and what to install.
        reason: String,
    },
    /// An allocation failed. The device still works, and the output is as it was, or else is all NaN.
    #[error("{operation}: out of memory: {reason}")]
    #[non_exhaustive]
    OutOfMemory {
        /// The call that failed.
        operation: &'static str,
        /// What could not be allocated.
        reason: String,
    },
    /// The device stopped working, and its matrices are gone. Open it again.
    #[error("{operation}: the device was lost: {reason}")]
    #[non_exhaustive]
    DeviceLost {
        /// The call that noticed.
        operation: &'static str,
        /// What the driver said.
        reason: String,
    },
    /// The driver or the kernel compiler reported a fault.
    #[error("{operation}: {reason}")]
    #[non_exhaustive]
    Backend {
        /// The call that noticed.
        operation: &'static str,
        /// What the driver or compiler said.
        reason: String,
    },
    /// The call would have to wait for the GPU, which a browser doesn't allow. Await instead.
    #[error("this call would block on the GPU; await `read`, `status` or `finish` instead")]
    WouldBlock,
    /// A matrix could not be factored, or its factors can't solve.
    #[error("matrix {index} of the batch is {status}")]
    #[non_exhaustive]
    Numerical {
        /// The first failed matrix of the batch.
        index: usize,
        /// How it failed.
        status: Status,
    },
}

impl Error {
    /// Names the public call. The layers below it, which make most errors, don't know it.
    #[cold]
    pub(crate) fn during(mut self, call: &'static str) -> Self {
        match &mut self {
            Self::InvalidArgument { operation, .. }
            | Self::Unsupported { operation, .. }
            | Self::OutOfMemory { operation, .. }
            | Self::DeviceLost { operation, .. }
            | Self::Backend { operation, .. } => *operation = call,
            Self::Unavailable { .. } | Self::WouldBlock | Self::Numerical { .. } => {}
        }
        self
    }
}

/// Runs the body of the public call `name`, which any error then carries.
#[inline(always)]
pub(crate) fn call<T>(name: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    body().map_err(|error| error.during(name))
}

/// Returns `Error::InvalidArgument`, with a formatted reason, unless the condition holds.
macro_rules! require {
    ($condition:expr, $($reason:tt)+) => {
        if !$condition {
            return Err($crate::runtime::error::invalid(format_args!($($reason)+)));
        }
    };
}
pub(crate) use require;
