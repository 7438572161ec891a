//! One suite, with `f64` oracles, that every backend must pass.
//!
//! Each check runs on each target, as a test named `target::module::check`. A target that this machine
//! lacks shows as ignored. Two variables change that:
//!
//! - `ORTHANT_TEST_REQUIRE=wgpu,cuda` makes a missing backend a failure.
//! - `ORTHANT_TEST_LARGE=1` runs the checks that need a real GPU's speed or several GiB of memory.
//!
//! On a software adapter, the tests that compile the most shaders are marked `[slow]`, and run with `--ignored`.
//!
//! `ORTHANT_TEST_BRIEF=1` gives every target the shortest lists, for an emulator. `ORTHANT_TEST_LAZY=1` doesn't
//! compile all of CUDA's kernels first, for a run of a few tests.

mod arguments;
#[cfg(target_family = "wasm")]
mod browser;
mod complex;
mod devices;
#[cfg(target_os = "linux")]
mod endurance;
mod expr;
mod factor;
mod faults;
mod gemm;
#[cfg(not(target_family = "wasm"))]
mod harness;
#[cfg(all(any(feature = "cuda", feature = "wgpu"), not(target_family = "wasm")))]
mod interop;
#[cfg(all(any(feature = "cuda", feature = "wgpu"), not(target_family = "wasm")))]
mod kernels;
mod layers;
mod logging;
mod memory;
mod placed;
mod printing;
mod quant;
mod spectral;
mod suite;
mod target;
#[cfg(feature = "wgpu")]
mod webgpu;

#[cfg(not(target_family = "wasm"))]
pub use {harness::trials, target::is_required};
