//! Internal: the planners that both GPU backends share. Each depends only on its arguments.

pub mod panels;
pub mod quant;
pub mod tiling;
