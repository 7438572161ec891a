//! The only code that calls wgpu: adapters, buffers, pipelines and the queue.

mod adapter;
mod bind_groups;
mod buffer;
mod link;
mod open;
mod pipelines;
#[cfg_attr(target_family = "wasm", path = "browser.rs")]
#[cfg_attr(not(target_family = "wasm"), path = "native.rs")]
mod platform;
mod queue;
#[cfg(feature = "wgpu_31")]
mod shared;
mod stamp;

pub use adapter::{BUFFER_UNIT, Class, Features};
pub use buffer::Buffer;
pub use link::Link;
pub use open::{Request, list, open};
pub use platform::Reading;
pub use queue::{Dispatch, Queue};
