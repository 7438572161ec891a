//! One suite, with `f64` oracles, that every backend must pass.
//!
//! Each check runs on each target, as a test named `target::module::check`. A target that this machine
//! lacks shows as ignored. Two variables change that:
//!
//! - `ORTHANT_TEST_REQUIRE=wgpu,cuda` makes a missing backend a failure.
//! - `ORTHANT_TEST_LARGE=1` runs the checks that need a real GPU's speed or several GiB of memory.

mod devices;
mod factor;
mod gemm;
mod kernel_log;
mod memory;
mod placed;
mod suite;
mod target;

pub use suite::trials;
pub use target::is_required;
