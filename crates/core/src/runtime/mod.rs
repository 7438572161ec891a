//! Internal: what a device needs beside arithmetic, such as waiting, workspace and host memory.

mod capacity;
mod devices;
pub mod error;
mod faults;
mod host;
pub mod interop;
mod interruption;
mod pool;
mod wait;

pub use capacity::exceeds_host;
pub(crate) use capacity::zeroed;
pub use devices::{OpenDevices, device};
pub use faults::Fault;
pub use host::{HostValues, view_host, view_host_mut};
pub use interruption::INTERRUPTION;
pub(crate) use interruption::interruptibly;
pub use pool::{Loan, Pool, padded_row};
pub use wait::{SUSPENSION, Wait, Waiter, block_on, ready, waiting};

/// Locks a mutex whose data stays valid even if a holder panicked.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
