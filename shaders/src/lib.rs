//! Internal to Orthant: its WGSL kernels, and the composer that turns their templates into shaders.
//!
//! [`Kernel::all`] lists every variant, and a shader can only be composed from a [`Kernel`], so
//! checking that list checks all that ever runs. This crate changes freely between releases.

mod compose;
mod kernel;
mod layer;
pub mod params;
mod product;
mod room;

pub use compose::{Composer, Origin, Shader, TemplateError};
pub use kernel::{
    Bindings, DECODING_THREADS, ELEMENTWISE_THREADS, JACOBI_BYTES, JACOBI_THREADS, Kernel, PREPARING_THREADS,
    SECULAR_THREADS, TALL_QUADS, TALL_THREADS, TINY_QR, condensed_order, jacobi_quads, pack_len,
    program_threads, row_widths,
};
pub use layer::LayerKernel;
pub use product::{CooperativeTile, Shortcut};
pub use room::Room;
