//! Checks of `QuantMatrix`.

pub mod blocks;
pub mod encoding;
pub mod products;
