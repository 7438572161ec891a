//! Linear systems and least squares from Matrix Market files.

mod dense;
mod lines;
mod output;
mod read;
mod system;

pub use dense::Dense;
pub use output::Output;
pub use read::Reader;
pub use system::{Method, Options, Solution, solve};
