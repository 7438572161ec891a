//! The only code that calls wgpu: adapters, buffers, pipelines and the queue.

mod adapter;
mod link;
mod open;
mod pipelines;
#[cfg_attr(target_family = "wasm", path = "browser.rs")]
#[cfg_attr(not(target_family = "wasm"), path = "native.rs")]
mod platform;
mod queue;

pub use adapter::{Class, Features};
pub use link::Link;
pub use open::{Request, open};
pub use platform::Reading;
pub use queue::{Buffer, Queue};
