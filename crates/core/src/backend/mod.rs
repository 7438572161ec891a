//! Internal: the primitives that a backend implements, and their descriptions. They change between releases.
//!
//! A backend implements [`Backend`]. What it receives has been checked: views are in bounds and on
//! its device, shapes and formats fit together, outputs are not empty, and no element of an output
//! is also an element of an input. It is exhaustive on purpose: backends match these structs and
//! enums without `..` or `_`, so that a new field can't be ignored.

pub mod activation;
mod format;
mod gemm;
mod memory;
pub mod panels;
pub mod quant;
mod view;

use std::any::Any;

pub use activation::Activation;
pub use format::{Format, Real, Stored};
pub use gemm::{Band, Epilogue, GemmOp, GemmOps, Input};
pub(crate) use memory::checked_len;
pub use memory::{Allocation, Contents, HostPointer, Memory, MemoryOps, Storage, copy_grouped};
pub use panels::FactorOps;
use quant::QuantOps;
pub use view::{Part, View, chunks};

use crate::{Pending, Result};

/// Everything that a [`Device`](crate::Device) can do. Calls take effect in order, whichever thread makes them.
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

/// Whether a batch of `input` matrices can feed `output` matrices.
#[inline]
pub(crate) fn broadcasts(input: usize, output: usize) -> bool {
    input == output || input == 1 || output.is_multiple_of(input)
}

/// The batch of a result whose two inputs have these batches.
pub(crate) fn joint_batch(a: usize, b: usize) -> usize {
    if a == 0 || b == 0 { 0 } else { a.max(b) }
}
