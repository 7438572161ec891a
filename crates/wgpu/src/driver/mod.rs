//! The only code that calls wgpu: adapters, buffers, pipelines and the queue.

mod link;
mod open;
mod pipelines;
mod queue;

pub use link::{Link, Readback, Submission};
pub use open::{Class, Request, open};
pub use queue::{Buffer, Queue};
