//! Other crates' arrays as views on the default CPU device, with no copy, and results as those arrays.
//!
//! Each module is behind the feature of its name: `ndarray_0_17`, `nalgebra_0_35` and `faer_0_24`. To use a
//! GPU, give a view to [`copy_from`](crate::Matrix::copy_from).

#[cfg(feature = "faer_0_24")]
pub mod faer_0_24;
#[cfg(feature = "nalgebra_0_35")]
pub mod nalgebra_0_35;
#[cfg(feature = "ndarray_0_17")]
pub mod ndarray_0_17;
