//! GPT-2, with every matrix product on an Orthant device.

mod config;
mod files;
mod hub;
mod model;
mod table;
mod weights;

pub use config::Config;
pub use files::Files;
pub use model::Model;
pub use table::Storage;
pub use weights::Weights;
