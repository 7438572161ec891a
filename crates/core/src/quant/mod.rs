//! Quantised weights: GGUF's blocks, and the matrix that holds them on a device.

mod blocks;
mod code_books;
mod e4m3;
mod fit;
mod format;
mod matrix;
mod upload;

pub use format::QuantFormat;
pub use matrix::QuantMatrix;
