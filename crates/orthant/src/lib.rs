//! Dense linear algebra on the CPU, CUDA and WebGPU, through one API and with its own kernels.
//!
//! ```
//! use orthant::{Activation, Gemm, Matrix};
//!
//! let device = orthant::device("auto")?;
//! let x = Matrix::from_slice(&device, [1, 2], &[1.0f32, -2.0])?;
//! let weights = Matrix::from_slice(&device, [3, 2], &[1.0f32, 0.0, 0.0, 1.0, 1.0, 1.0])?;
//! let bias = Matrix::from_slice(&device, [1, 3], &[0.5f32, 0.5, 4.0])?;
//! let mut y = Matrix::<f32>::zeros(&device, [1, 3])?;
//! Gemm::new(&x, weights.t()).bias(&bias).activation(Activation::Relu).run(&mut y)?;
//! assert_eq!(y.to_vec()?, [1.5, 0.0, 3.0]);
//! # Ok::<(), orthant::Error>(())
//! ```
//!
//! Each backend is a feature: `cpu`, which is the default, `cuda` and `wgpu`. Each backend's `interop` module takes
//! the caller's own arrays, device or stream, with the features `ndarray_0_17`, `nalgebra_0_35`, `faer_0_24`,
//! `cudarc_0_19` and `wgpu_31`. At debug level, the `log` crate names the kernel that each call chose.

#![forbid(unsafe_code)]

mod choice;
mod listing;

pub use choice::{device, device_async};
pub use listing::{DeviceInfo, devices, devices_async};
pub use orthant_core::api::*;
#[cfg(feature = "cpu")]
pub use orthant_cpu as cpu;
#[cfg(feature = "cuda")]
pub use orthant_cuda as cuda;
#[cfg(feature = "wgpu")]
pub use orthant_wgpu as wgpu;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct ReadmeExample;
