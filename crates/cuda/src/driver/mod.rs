//! The only code that calls the CUDA driver, through cudarc. Each handle is owned by a type that frees it.
//!
//! cudarc's safe layer has no memory pools, TMA or launch attributes, so this uses its `sys` layer.

mod api;
mod card;
mod context;
mod memory;
mod module;
mod tensor_map;

pub use api::Driver;
#[cfg(feature = "cudarc_0_19")]
pub use api::name as result_name;
pub use card::{Card, Gpu, Limits};
pub use context::{Callers, Context, Event};
pub use memory::{DeviceBuffer, PinnedBuffer};
pub use module::{Function, Grid, Start};
pub use tensor_map::TensorMap;

/// Calls a driver function with `$context` current, and turns its result into ours.
macro_rules! call {
    ($context:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $context.call(stringify!($function), || $crate::driver::api::$function($($argument),*))
    };
}
use call;
