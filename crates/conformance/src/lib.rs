//! One suite, with `f64` oracles, that every backend must pass.
//!
//! Each check runs on each target, as a test named `target::module::check`. A target that this machine
//! lacks shows as ignored. Two variables change that:
//!
//! - `ORTHANT_TEST_REQUIRE=wgpu,cuda` makes a missing backend a failure.
//! - `ORTHANT_TEST_LARGE=1` runs the checks that need a real GPU's speed or several GiB of memory.
//!
//! `ORTHANT_TEST_BRIEF=1` gives every target the shortest lists, for an emulator.

#[cfg(target_family = "wasm")]
mod browser;
mod devices;
mod factor;
mod gemm;
#[cfg(not(target_family = "wasm"))]
mod harness;
#[cfg(all(any(feature = "cuda", feature = "wgpu"), not(target_family = "wasm")))]
mod kernels;
mod memory;
mod placed;
mod quant;
mod suite;
mod target;
#[cfg(feature = "wgpu")]
mod webgpu;

#[cfg(not(target_family = "wasm"))]
pub use {harness::trials, target::is_required};
