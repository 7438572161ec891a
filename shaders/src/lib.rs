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
mod sizes;
mod template;

pub use compose::{Composer, Origin, Shader, TemplateError};
pub use kernel::{Bindings, Kernel};
pub use layer::LayerKernel;
pub use product::{CooperativeTile, Shortcut};
pub use room::Room;
pub use sizes::*;
