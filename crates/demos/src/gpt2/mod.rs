//! GPT-2, on an Orthant device.

mod config;
mod model;
mod weights;

pub use config::Config;
pub use model::Gpt2;
pub use weights::Weights;
