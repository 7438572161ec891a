//! Internal: what both GPU backends share: planners, which depend only on their arguments, and kernel parameters.

pub mod elementwise;
pub mod layers;
pub mod panels;
pub mod params;
pub mod quant;
pub mod spectral;
pub mod tiling;
