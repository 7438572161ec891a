//! The only code that calls the CUDA driver. Each handle is owned by a type that frees it.

mod api;
mod card;
mod context;
mod memory;
mod module;
mod tensor_map;

pub use api::Driver;
pub use card::{Card, Gpu};
pub use context::{Context, Event};
pub use memory::{DeviceBuffer, PinnedBuffer};
pub use module::{Function, Grid, Start};
pub use tensor_map::TensorMap;

/// Calls a driver function with `$context` current, and turns its result into ours.
macro_rules! call {
    ($context:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $context.call(stringify!($function), |api| (api.$function)($($argument),*))
    };
}
use call;
