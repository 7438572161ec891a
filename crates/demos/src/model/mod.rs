//! What the language models share: their files, their weights, and the loop that writes text.

mod files;
mod hub;
mod sampler;
mod table;
mod tensors;
mod writer;

use anyhow::Result;
pub use files::{Files, read_json};
use orthant::{Layout, Matrix};
pub use table::Storage;
pub(crate) use table::{Linear, Table};
pub use tensors::Tensors;
pub use writer::{Options, Prompt};

/// One text in progress: a model, and the keys and values of the tokens that it has seen.
pub trait Model {
    /// Appends `tokens`, and gives the logits of the token after them, as one row on the device.
    fn feed(&mut self, tokens: &[u32]) -> Result<&Matrix<f32>>;
}

/// A head is a band of columns, so some `rows` of a matrix of `count` heads are a batch of views of it.
pub(crate) fn heads(count: usize, width: usize, rows: std::ops::Range<usize>) -> Layout {
    Layout::strided(
        [count, rows.len(), width],
        [width as isize, (count * width) as isize, 1],
        rows.start * count * width,
    )
}
