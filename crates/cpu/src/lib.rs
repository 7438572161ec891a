//! Orthant's CPU backend: SIMD kernels chosen at run time, on rayon's threads.
//!
//! It re-exports the whole of Orthant's API, so it works as a program's only dependency.
//!
//! ```
//! use orthant_cpu::{Gemm, Layout, view, view_mut};
//!
//! let (a, b, mut c) = ([1.0f32, 2.0, 3.0, 4.0], [1.0f32, 1.0], [0.0f32; 2]);
//! Gemm::new(view(&a, Layout::row_major([2, 2]))?, view(&b, Layout::row_major([2, 1]))?)
//!     .run(view_mut(&mut c, Layout::row_major([2, 1]))?)?;
//! assert_eq!(c, [3.0, 7.0]);
//! # Ok::<(), orthant_cpu::Error>(())
//! ```

mod backend;
mod builder;
mod complex;
mod copy;
mod elementwise;
mod gemm;
mod hardware;
pub mod interop;
mod layers;
mod memory;
mod panels;
mod quant;
mod rows;
mod select;
mod simd;
mod spectral;
mod threads;

use std::sync::LazyLock;

pub use builder::Builder;
pub use hardware::InstructionSet;
pub use orthant_core::api::*;
use orthant_core::runtime;

static DEFAULT: LazyLock<Device> = LazyLock::new(|| runtime::device(backend::Cpu::default()));

/// The default CPU device: the best instruction set, in the caller's rayon pool.
///
/// # Errors
/// None today.
pub fn device() -> Result<Device> {
    Ok(DEFAULT.clone())
}

/// A view of the caller's memory on the default CPU device, with no copy.
///
/// # Errors
/// The layout reaches outside `data`.
#[inline(always)]
pub fn view<T: Element>(data: &[T], layout: Layout) -> Result<MatRef<'_, T>> {
    view_on(&DEFAULT, data, layout)
}

/// A mutable view of the caller's memory on the default CPU device, with no copy.
///
/// # Errors
/// The layout reaches outside `data`, or overlaps itself.
#[inline(always)]
pub fn view_mut<T: Element>(data: &mut [T], layout: Layout) -> Result<MatMut<'_, T>> {
    view_mut_on(&DEFAULT, data, layout)
}

/// Like [`view`], on a CPU device from a [`Builder`].
///
/// # Errors
/// Those of [`view`], or `device` is no CPU device.
#[inline(always)]
pub fn view_on<'a, T: Element>(device: &'a Device, data: &'a [T], layout: Layout) -> Result<MatRef<'a, T>> {
    runtime::view_host(device, data, layout)
}

/// Like [`view_mut`], on a CPU device from a [`Builder`].
///
/// # Errors
/// Those of [`view_mut`], or `device` is no CPU device.
#[inline(always)]
pub fn view_mut_on<'a, T: Element>(
    device: &'a Device,
    data: &'a mut [T],
    layout: Layout,
) -> Result<MatMut<'a, T>> {
    runtime::view_host_mut(device, data, layout)
}
