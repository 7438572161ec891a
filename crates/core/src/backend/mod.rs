//! Internal: the primitives that a backend implements, and their descriptions. They change between releases.
//!
//! A backend implements [`Backend`]. What it receives has been checked: views are in bounds and on
//! its device, shapes and formats fit together, outputs are not empty, and no element of an output
//! is also an element of an input. It is exhaustive on purpose: backends match these structs and
//! enums without `..` or `_`, so that a new field can't be ignored.
//!
//! Only [`MemoryOps`] and [`ComplexOps`] are given complex views.

pub mod activation;
pub mod complex;
mod elementwise;
mod format;
pub mod functions;
mod gemm;
pub mod layers;
mod memory;
pub mod panels;
pub mod program;
pub mod quant;
mod schedule;
pub mod select;
pub mod spectral;
mod view;

use std::any::Any;

pub use activation::Activation;
pub use complex::ComplexOps;
pub use elementwise::{ElementwiseOps, ReduceOp, Reduction};
pub use format::{Format, Real, Stored};
pub use gemm::{Band, Epilogue, GemmOp, GemmOps, Input};
use layers::LayerOps;
pub(crate) use memory::checked_len;
pub use memory::{Allocation, Contents, HostPointer, Memory, MemoryOps, Storage};
pub use panels::PanelOps;
pub use program::Program;
use quant::QuantOps;
pub use schedule::{HelpUntil, Parallelism, SecondStream, ThreadPool};
use select::SelectOps;
pub use spectral::SpectralOps;
pub use view::{Part, View, chunks};

use crate::runtime::Pool;
use crate::{Pending, Result};

/// Everything that a [`Device`](crate::Device) can do. Calls take effect in order, whichever thread makes them.
pub trait Backend:
    MemoryOps
    + GemmOps
    + QuantOps
    + SelectOps
    + LayerOps
    + ElementwiseOps
    + PanelOps
    + SpectralOps
    + ComplexOps
    + Any
    + Send
    + Sync
{
    /// The backend and the hardware, for people to read.
    fn name(&self) -> &str;

    /// Whether matrices of `format` can be allocated.
    fn supports(&self, format: Format) -> bool;

    /// Whether its matrices are in ordinary memory, which every other such backend can use too.
    fn is_host(&self) -> bool;

    /// Whether it has failed for good.
    fn is_lost(&self) -> bool;

    /// Whether the caller may capture its work and run it again, with no call that the host would see.
    fn may_replay(&self) -> bool {
        false
    }

    /// Completes when all the work queued so far is done.
    fn finish(&self) -> Result<Pending<()>>;

    /// The workspace of calls that have no factorization to keep it in.
    fn workspace(&self) -> &Pool;

    /// The least order at which LU in single precision saves more time than refining its solutions takes.
    fn least_mixed_order(&self) -> usize;

    /// How it can do independent work side by side.
    fn parallelism(&self) -> Parallelism<'_>;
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
