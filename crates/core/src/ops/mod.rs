//! Internal: the contract between this workspace's crates. It changes between releases.
//!
//! A backend implements [`Backend`]. What it receives has been checked: views are in bounds and on
//! its device, shapes and formats fit together, outputs are not empty, and no element of an output
//! is also an element of an input. It is exhaustive on purpose: backends match these structs and
//! enums without `..` or `_`, so that a new field can't be ignored.

pub mod activation;
mod backend;
pub mod blocked;
mod capacity;
pub mod error;
pub mod factor;
mod faults;
mod format;
mod gemm;
mod host;
pub mod interop;
mod memory;
mod pool;
pub mod quant;
mod rehearsal;
pub mod teams;
pub mod tiling;
mod view;
mod wait;

pub use activation::Activation;
pub use backend::{Backend, OpenDevices, device};
pub use capacity::exceeds_host;
pub(crate) use capacity::zeroed;
pub use factor::FactorOps;
pub use faults::Fault;
pub use format::{Format, Real, Stored};
pub use gemm::{Band, Epilogue, GemmOp, GemmOps, Input};
pub use host::{HostValues, view_host, view_host_mut};
pub use memory::{Allocation, Contents, HostPointer, Memory, MemoryOps, Storage, copy_grouped};
pub use pool::{Loan, Pool, padded_row};
pub(crate) use rehearsal::solve_whole;
pub use rehearsal::{all_or_nothing, is_rehearsing};
pub use view::{Part, View, chunks};
pub use wait::{SUSPENSION, Wait, Waiter, block_on, ready, waiting};

/// Whether a batch of `input` matrices can feed `output` matrices.
#[inline]
pub(crate) fn broadcasts(input: usize, output: usize) -> bool {
    input == output || input == 1 || output.is_multiple_of(input)
}

/// The batch of a result whose two inputs have these batches.
pub(crate) fn joint_batch(a: usize, b: usize) -> usize {
    if a == 0 || b == 0 { 0 } else { a.max(b) }
}

/// Locks a mutex whose data stays valid even if a holder panicked.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
