//! Orthant's CUDA backend, for compute capability 7.5 and later.
//!
//! It builds with no toolkit. At run time it needs NVIDIA's driver and NVRTC, which compiles each
//! kernel when it is first used. Compiled kernels are kept in the user's cache folder, or in
//! `ORTHANT_CACHE_DIR`; deleting them is always safe.
//!
//! It calls both through cudarc, and works with any CUDA version from 12.0 on that a program chooses for that
//! crate. If yours chooses none, build with `CUDARC_CUDA_VERSION=13000`, or cudarc will ask `nvcc`.
//!
//! It re-exports the whole of Orthant's API, so it works as a program's only dependency.
//!
//! ```no_run
//! use orthant_cuda::{Matrix, matmul};
//!
//! let device = orthant_cuda::device()?;
//! let a = Matrix::from_slice(&device, [2, 2], &[1.0f32, 2.0, 3.0, 4.0])?;
//! assert_eq!(matmul(&a, &a)?.to_vec()?, [7.0, 10.0, 15.0, 22.0]);
//! # Ok::<(), orthant_cuda::Error>(())
//! ```

mod backend;
mod builder;
mod compiler;
mod complex;
mod copy;
mod driver;
mod elementwise;
mod gemm;
pub mod interop;
mod kernel;
mod launcher;
mod layers;
mod library;
mod panels;
mod params;
mod recording;
mod spectral;
mod transfer;

pub use builder::Builder;
pub use orthant_core::api::*;

/// The first GPU. It is the same device each time, as long as that is alive and not lost.
///
/// # Errors
/// The driver, NVRTC or a suitable GPU is missing. The error says what to install.
pub fn device() -> Result<Device> {
    builder::shared(0)
}

/// Internal: how the facade opens devices by name.
#[doc(hidden)]
pub mod by_name {
    pub use crate::builder::{list, shared};
}

/// Internal: the kernel list and the compiler, for `check-kernels`, and switches for the test suite.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::builder::{
        capability, precompiler, reserved_bytes, with_capability, with_ptx, with_sms, with_tile,
    };
    pub use crate::compiler::{Compiled, Nvrtc, Target};
    pub use crate::driver::Limits;
    pub use crate::gemm::variants::{Engine, Inputs, PipelinedKernel};
    pub use crate::kernel::Kernel;
    pub use crate::layers::LayerKernel;
}
