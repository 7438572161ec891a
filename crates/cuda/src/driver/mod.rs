//! The only code that calls the CUDA driver. Each handle is owned by a type that frees it.

mod context;
mod memory;
mod module;
mod tensor_map;

pub use context::{Card, Context, Event};
pub use memory::{DeviceBuffer, PinnedBuffer};
pub use module::{Function, Grid, Start};
pub use tensor_map::TensorMap;

/// The first of `symbols` that `library` lacks.
pub fn missing_symbol(library: &libloading::Library, symbols: &[&'static str]) -> Option<&'static str> {
    // SAFETY: the address is only looked up, never called.
    symbols.iter().copied().find(|&symbol| unsafe { library.get::<*const ()>(symbol) }.is_err())
}

/// Calls a driver function with `$context` current, and turns its result into ours.
macro_rules! call {
    ($context:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $context.call(stringify!($function), || cudarc::driver::sys::$function($($argument),*))
    };
}
use call;
