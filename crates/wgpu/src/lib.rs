//! Orthant's WebGPU backend, for Vulkan, Metal, Direct3D 12 and browsers.
//!
//! It re-exports the whole of Orthant's API, so it works as a program's only dependency.
//!
//! ```no_run
//! use orthant_wgpu::{Matrix, matmul};
//!
//! let device = orthant_wgpu::device()?;
//! let a = Matrix::from_slice(&device, [2, 2], &[1.0f32, 2.0, 3.0, 4.0])?;
//! assert_eq!(matmul(&a, &a)?.to_vec()?, [7.0, 10.0, 15.0, 22.0]);
//! # Ok::<(), orthant_wgpu::Error>(())
//! ```

mod backend;
mod builder;
mod complex;
mod copy;
mod driver;
mod elementwise;
mod gemm;
pub mod interop;
mod layers;
mod panels;
mod pieces;
mod recorder;
mod recording;
mod spectral;
mod storage;
mod transfer;

pub use builder::Builder;
pub use orthant_core::api::*;

/// The best adapter, or a software one if there is no other. It is the same device each time, as
/// long as that is alive and not lost.
///
/// # Errors
/// There is no adapter, or it can't be opened. In a browser, opening one would block: use [`device_async`].
pub fn device() -> Result<Device> {
    orthant_core::runtime::block_on(device_async())
}

/// Like [`device`], without blocking.
///
/// # Errors
/// Those of [`device`].
pub async fn device_async() -> Result<Device> {
    builder::shared(0, true).await
}

/// Internal: how the facade opens devices by name.
#[doc(hidden)]
pub mod by_name {
    pub use crate::builder::shared;
    pub use crate::driver::list;
}

/// Internal: switches for the test suite.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::builder::internals::*;
}
