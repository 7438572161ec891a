//! Uploads the weights, by the names that either kind of file has for them.

use anyhow::Result;
use orthant::{Device, Matrix};

use super::{Checkpoint, Config};
use crate::model::{Linear, Storage, Table};

#[derive(Debug)]
pub(super) struct Layer {
    pub attention_norm: Matrix<f32>,
    pub query: Linear,
    pub key: Linear,
    pub value: Linear,
    pub attention_out: Linear,
    pub mlp_norm: Matrix<f32>,
    pub gate: Linear,
    pub up: Linear,
    pub down: Linear,
}

/// A model's weights, on a device.
#[derive(Debug)]
pub struct Weights {
    pub(super) config: Config,
    pub(super) device: Device,
    pub(super) tokens: Table,
    /// The output layer, unless it is `tokens` again.
    pub(super) head: Option<Table>,
    pub(super) layers: Vec<Layer>,
    pub(super) final_norm: Matrix<f32>,
}

impl Checkpoint {
    /// The weights on `device`, in `storage` or else as they are stored.
    pub fn upload(&self, device: &Device, storage: Option<Storage>) -> Result<Weights> {
        let Self { config, tensors, .. } = self;
        let Config { width, hidden_width, vocabulary, .. } = *config;
        let (queries, keys) = (config.heads * config.head_width, config.key_heads * config.head_width);
        let named = |transformers: &'static str, gguf| if self.is_gguf { gguf } else { transformers };
        let table = |name: &str, shape: [usize; 2]| {
            tensors.table(
                device,
                &format!("{name}.weight"),
                shape,
                storage.map(|storage| storage.fitting(shape[1])),
            )
        };
        let norm = |name: &str| tensors.row(device, &format!("{name}.weight"), width);
        let linear = |name: String, shape: [usize; 2]| {
            let bias = format!("{name}.bias");
            let bias = tensors.has(&bias).then(|| tensors.row(device, &bias, shape[0])).transpose()?;
            anyhow::Ok(Linear { weight: table(&name, shape)?, bias })
        };
        let layer = |index: usize| {
            let own = |transformers, gguf| {
                format!("{}.{index}.{}", named("model.layers", "blk"), named(transformers, gguf))
            };
            Ok(Layer {
                attention_norm: norm(&own("input_layernorm", "attn_norm"))?,
                query: linear(own("self_attn.q_proj", "attn_q"), [queries, width])?,
                key: linear(own("self_attn.k_proj", "attn_k"), [keys, width])?,
                value: linear(own("self_attn.v_proj", "attn_v"), [keys, width])?,
                attention_out: linear(own("self_attn.o_proj", "attn_output"), [width, queries])?,
                mlp_norm: norm(&own("post_attention_layernorm", "ffn_norm"))?,
                gate: linear(own("mlp.gate_proj", "ffn_gate"), [hidden_width, width])?,
                up: linear(own("mlp.up_proj", "ffn_up"), [hidden_width, width])?,
                down: linear(own("mlp.down_proj", "ffn_down"), [width, hidden_width])?,
            })
        };
        let head = named("lm_head", "output");
        Ok(Weights {
            config: config.clone(),
            device: device.clone(),
            tokens: table(named("model.embed_tokens", "token_embd"), [vocabulary, width])?,
            head: tensors
                .has(&format!("{head}.weight"))
                .then(|| table(head, [vocabulary, width]))
                .transpose()?,
            layers: (0..config.layers).map(layer).collect::<Result<_>>()?,
            final_norm: norm(named("model.norm", "output_norm"))?,
        })
    }
}
