//! What the language models share: their files, their weights, and the loop that writes text.

mod files;
mod hub;
mod sampler;
mod table;
mod tensors;
mod writer;

use anyhow::{Result, ensure};
pub use files::{Files, read_json};
use orthant::{Layout, Matrix};
pub use table::Storage;
pub(crate) use table::{Linear, Table};
pub use tensors::Tensors;
pub use writer::{Options, Prompt};

/// One text in progress: a model, and the keys and values of the tokens that it has seen.
pub trait Model {
    /// Appends a column of `tokens` that are on the device.
    fn step(&mut self, tokens: &Matrix<u32>) -> Result<()>;

    /// Those of the next token, as one row on the device.
    fn logits(&self) -> &Matrix<f32>;

    /// Appends `tokens` from the host, and gives the logits after them.
    fn feed(&mut self, tokens: &[u32]) -> Result<&Matrix<f32>> {
        let vocabulary = self.logits().shape().cols();
        ensure!(
            !tokens.is_empty() && tokens.iter().all(|&token| (token as usize) < vocabulary),
            "there is no token, or one is past the model's {vocabulary}"
        );
        self.step(&Matrix::from_slice(self.logits().device(), [tokens.len(), 1], tokens)?)?;
        Ok(self.logits())
    }
}

/// A head is a band of columns, so some `rows` of a matrix of `count` heads are a batch of views of it.
pub(crate) fn heads(count: usize, width: usize, rows: std::ops::Range<usize>) -> Layout {
    Layout::strided(
        [count, rows.len(), width],
        [width as isize, (count * width) as isize, 1],
        rows.start * count * width,
    )
}
