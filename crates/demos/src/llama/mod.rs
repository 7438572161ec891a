//! The Llama family, on an Orthant device. `model.rs` is the model, and the rest reads its files.

mod gguf;
mod gguf_tokenizer;
mod model;
mod text;
mod transformers;
mod weights;

use std::path::Path;

use anyhow::{Context, Result, ensure};
pub use model::Llama;
pub use text::Text;
pub use weights::Weights;

use crate::model::{Files, Tensors};

/// A model's sizes, whichever kind of file they came from.
#[derive(Clone, Debug)]
pub struct Config {
    /// The most tokens that the model can attend to.
    pub context: usize,
    layers: usize,
    width: usize,
    hidden_width: usize,
    heads: usize,
    key_heads: usize,
    head_width: usize,
    vocabulary: usize,
    eps: f64,
    /// The keys that a query sees.
    window: usize,
    /// The angle by which each pair of a head turns from one position to the next.
    frequencies: Vec<f64>,
    /// Whether a pair is two neighbours.
    is_interleaved: bool,
}

/// The frequencies of `width` rotated elements, before any scaling.
fn frequencies(base: f64, width: usize) -> Result<Vec<f64>> {
    ensure!(width <= 1 << 16, "heads of width {width} are not supported");
    Ok((0..width / 2).map(|pair| base.powf(-2.0 * pair as f64 / width as f64)).collect())
}

/// A model's files, opened and checked.
#[derive(Debug)]
pub struct Checkpoint {
    /// Its sizes.
    pub config: Config,
    /// Its tokenizer and chat template.
    pub text: Text,
    tensors: Tensors,
    is_gguf: bool,
}

impl Checkpoint {
    /// From a GGUF file, a folder, or a Hugging Face name.
    pub fn open(model: &str) -> Result<Self> {
        let checkpoint = if model.ends_with(".gguf") || Path::new(model).is_file() {
            gguf::open(model.as_ref()).with_context(|| format!("can't use {model}"))?
        } else {
            transformers::open(&Files::find(model)?)?
        };
        let Config { heads, key_heads, head_width, context, .. } = checkpoint.config;
        ensure!(
            (1..1 << 16).contains(&heads)
                && heads.is_multiple_of(key_heads)
                && (1..=1 << 16).contains(&head_width)
                && context < 1 << 31,
            "{model} has {heads} heads of width {head_width} on {key_heads} of keys, and a context of {context}, which can't be"
        );
        Ok(checkpoint)
    }
}
