use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use orthant::Activation;
use serde::Deserialize;

/// A model's `config.json`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Config {
    model_type: String,
    activation_function: String,
    n_inner: Option<usize>,
    scale_attn_weights: bool,
    scale_attn_by_inverse_layer_idx: bool,
    pub(super) layer_norm_epsilon: f32,
    #[serde(rename = "n_embd")]
    pub(super) width: usize,
    #[serde(rename = "n_head")]
    pub(super) heads: usize,
    #[serde(rename = "n_layer")]
    pub(super) layers: usize,
    /// The most tokens that the model can attend to.
    #[serde(rename = "n_positions")]
    pub context: usize,
    /// The number of different tokens.
    pub vocab_size: usize,
    /// The token that ends a text.
    pub eos_token_id: Option<u32>,
}

/// A key that is left out has the smallest GPT-2's value.
impl Default for Config {
    fn default() -> Self {
        Self {
            model_type: "gpt2".into(),
            activation_function: "gelu_new".into(),
            n_inner: None,
            scale_attn_weights: true,
            scale_attn_by_inverse_layer_idx: false,
            layer_norm_epsilon: 1e-5,
            width: 768,
            heads: 12,
            layers: 12,
            context: 1024,
            vocab_size: 50257,
            eos_token_id: Some(50256),
        }
    }
}

impl Config {
    /// Reads and checks a `config.json`.
    pub fn load(path: &Path) -> Result<Self> {
        let load = || {
            let config: Self = serde_json::from_slice(&std::fs::read(path)?)?;
            ensure!(config.model_type == "gpt2", "the model type is {:?}, not \"gpt2\"", config.model_type);
            let Self { width, heads, .. } = config;
            ensure!(
                width > 0 && width.is_multiple_of(heads),
                "a width of {width} can't be split into {heads} heads"
            );
            config.activation().map(|_| config)
        };
        load().with_context(|| format!("can't use {}", path.display()))
    }

    pub(super) fn activation(&self) -> Result<Activation> {
        Ok(match self.activation_function.as_str() {
            "gelu_new" | "gelu_fast" | "gelu_pytorch_tanh" => Activation::GeluTanh,
            "gelu" => Activation::Gelu,
            "relu" => Activation::Relu,
            "silu" | "swish" => Activation::Silu,
            other => bail!("the activation {other:?} is not supported"),
        })
    }

    pub(super) fn hidden_width(&self) -> usize {
        self.n_inner.unwrap_or(self.width.saturating_mul(4))
    }

    pub(super) fn attention_scale(&self, layer: usize) -> f64 {
        let by_width = if self.scale_attn_weights { ((self.width / self.heads) as f64).sqrt() } else { 1.0 };
        let by_layer = if self.scale_attn_by_inverse_layer_idx { (layer + 1) as f64 } else { 1.0 };
        1.0 / (by_width * by_layer)
    }
}
