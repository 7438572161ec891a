//! A small Llama with seeded random weights, as safetensors and as GGUF, and a plain `f64` evaluation of it.

use std::collections::BTreeMap;
use std::fs;

use gguf_rs_lib::format::{GGUFValueType, MetadataArray};
use gguf_rs_lib::prelude::{GGUFBuilder, MetadataValue};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::json;
use tempfile::TempDir;

const WIDTH: usize = 64;
const HIDDEN: usize = 96;
const HEADS: usize = 6;
const KEY_HEADS: usize = 2;
const HEAD: usize = 16;
const LAYERS: usize = 2;
const WINDOW: usize = 20;
/// Its tokens are these, and then `<end>`.
pub const LETTERS: &str = "abcdefghijklmnopqrstuvwxyz:;";
const TEMPLATE: &str = "{% for turn in messages %}{{ turn.role[0] }}:{{ turn.content.strip() }};{% endfor %}";

/// Each layer's tensors: their names in both kinds of file, and their shapes.
const PARTS: [(&str, &str, &[usize]); 9] = [
    ("input_layernorm", "attn_norm", &[WIDTH]),
    ("self_attn.q_proj", "attn_q", &[HEADS * HEAD, WIDTH]),
    ("self_attn.k_proj", "attn_k", &[KEY_HEADS * HEAD, WIDTH]),
    ("self_attn.v_proj", "attn_v", &[KEY_HEADS * HEAD, WIDTH]),
    ("self_attn.o_proj", "attn_output", &[WIDTH, HEADS * HEAD]),
    ("post_attention_layernorm", "ffn_norm", &[WIDTH]),
    ("mlp.gate_proj", "ffn_gate", &[HIDDEN, WIDTH]),
    ("mlp.up_proj", "ffn_up", &[HIDDEN, WIDTH]),
    ("mlp.down_proj", "ffn_down", &[WIDTH, HIDDEN]),
];

struct Tensor {
    names: [String; 2],
    shape: Vec<usize>,
    values: Vec<f32>,
}

pub struct RandomLlama {
    /// It holds two shards of safetensors, and `model.gguf`.
    pub folder: TempDir,
    tensors: Vec<Tensor>,
}

impl RandomLlama {
    pub fn new() -> Self {
        let mut random = fastrand::Rng::with_seed(3);
        let mut tensor = |names: [String; 2], shape: &[usize]| {
            let size = if shape.len() == 1 { 3.0 } else { 0.6 };
            let values = (0..shape.iter().product()).map(|_| (random.f32() - 0.5) * size).collect();
            Tensor { names: names.map(|name| name + ".weight"), shape: shape.into(), values }
        };
        let mut tensors = vec![
            tensor(["model.embed_tokens", "token_embd"].map(Into::into), &[LETTERS.len() + 1, WIDTH]),
            tensor(["model.norm", "output_norm"].map(Into::into), &[WIDTH]),
        ];
        for (layer, (name, gguf, shape)) in (0..LAYERS).flat_map(|layer| PARTS.map(|part| (layer, part))) {
            tensors
                .push(tensor([format!("model.layers.{layer}.{name}"), format!("blk.{layer}.{gguf}")], shape));
        }
        let model = Self { folder: tempfile::tempdir().unwrap(), tensors };
        model.write_safetensors();
        model.write_gguf();
        model
    }

    fn tokens() -> impl Iterator<Item = String> {
        LETTERS.chars().map(String::from).chain(["<end>".into()])
    }

    fn write_safetensors(&self) {
        let write = |name: &str, contents: &[u8]| fs::write(self.folder.path().join(name), contents).unwrap();
        let mut shards = BTreeMap::new();
        for (shard, tensors) in ["a.safetensors", "b.safetensors"].into_iter().zip(self.tensors.chunks(11)) {
            let views = tensors.iter().map(|own| {
                (
                    &own.names[0],
                    TensorView::new(Dtype::F32, own.shape.clone(), bytemuck::cast_slice(&own.values))
                        .unwrap(),
                )
            });
            write(shard, &safetensors::serialize(views, None).unwrap());
            shards.extend(tensors.iter().map(|own| (&own.names[0], shard)));
        }
        let config = json!({
            "model_type": "mistral", "hidden_size": WIDTH, "intermediate_size": HIDDEN, "num_hidden_layers": LAYERS,
            "num_attention_heads": HEADS, "num_key_value_heads": KEY_HEADS, "head_dim": HEAD, "vocab_size": LETTERS.len() + 1,
            "max_position_embeddings": 64, "rms_norm_eps": 1e-5, "rope_theta": 100.0, "sliding_window": WINDOW, "eos_token_id": [LETTERS.len()],
        });
        let model =
            json!({"type": "BPE", "vocab": BTreeMap::from_iter(Self::tokens().zip(0..)), "merges": []});
        for (name, contents) in [
            ("model.safetensors.index.json", json!({"weight_map": shards})),
            ("config.json", config),
            ("tokenizer.json", json!({"model": model, "decoder": {"type": "Fuse"}})),
            ("tokenizer_config.json", json!({"chat_template": TEMPLATE})),
        ] {
            write(name, contents.to_string().as_bytes());
        }
    }

    fn write_gguf(&self) {
        let text = |text: &str| MetadataValue::String(text.into());
        let list =
            |kind, values: Vec<_>| MetadataValue::Array(Box::new(MetadataArray::new(kind, values).unwrap()));
        let sizes = [
            ("llama.context_length", 64),
            ("llama.block_count", LAYERS),
            ("llama.embedding_length", WIDTH),
            ("llama.feed_forward_length", HIDDEN),
            ("llama.attention.head_count", HEADS),
            ("llama.attention.head_count_kv", KEY_HEADS),
            ("llama.attention.key_length", HEAD),
            ("llama.attention.sliding_window", WINDOW),
            ("tokenizer.ggml.eos_token_id", LETTERS.len()),
        ];
        let others = [
            ("general.architecture", text("llama")),
            ("llama.rope.freq_base", MetadataValue::F32(100.0)),
            ("llama.attention.layer_norm_rms_epsilon", MetadataValue::F32(1e-5)),
            ("tokenizer.chat_template", text(TEMPLATE)),
            ("tokenizer.ggml.model", text("gpt2")),
            (
                "tokenizer.ggml.tokens",
                list(GGUFValueType::String, Self::tokens().map(MetadataValue::String).collect()),
            ),
            (
                "tokenizer.ggml.token_type",
                list(GGUFValueType::I32, vec![MetadataValue::I32(1); LETTERS.len() + 1]),
            ),
            ("tokenizer.ggml.merges", list(GGUFValueType::String, vec![])),
        ];
        let all = sizes.map(|(key, size)| (key, MetadataValue::U32(size as u32))).into_iter().chain(others);
        let mut file = all.fold(GGUFBuilder::new(), |file, (key, value)| file.add_metadata(key, value));
        for Tensor { names: [_, name], shape, values } in &self.tensors {
            // The rows of each head of Q and K come from its two halves in turn.
            let is_permuted = name.contains("attn_q") || name.contains("attn_k");
            let source = |row: usize| {
                if is_permuted { row / HEAD * HEAD + row % HEAD / 2 + row % 2 * HEAD / 2 } else { row }
            };
            let values =
                (0..values.len()).map(|at| values[source(at / WIDTH) * WIDTH + at % WIDTH]).collect();
            file = file
                .add_f32_tensor(name, shape.iter().rev().map(|&len| len as u64).collect(), values)
                .unwrap();
        }
        file.build_to_file(self.folder.path().join("model.gguf")).unwrap();
    }

    /// The logits after each token, with no cache and no matrices.
    pub fn logits(&self, tokens: &[u32]) -> Vec<Vec<f64>> {
        let weights = Vec::from_iter(
            self.tensors.iter().map(|own| Vec::from_iter(own.values.iter().map(|&value| f64::from(value)))),
        );
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let times =
            |weights: &[f64], x: &[f64]| Vec::from_iter(weights.chunks(x.len()).map(|row| dot(row, x)));
        let norm = |weights: &[f64], x: &[f64]| {
            Vec::from_iter(
                x.iter()
                    .zip(weights)
                    .map(|(own, weight)| own * weight / (dot(x, x) / WIDTH as f64 + 1e-5).sqrt()),
            )
        };
        let add = |x: &mut Vec<f64>, y: Vec<f64>| x.iter_mut().zip(y).for_each(|(x, y)| *x += y);
        let turn = |x: Vec<f64>, position: usize| {
            Vec::from_iter((0..x.len()).map(|at| {
                let (sin, cos) =
                    (position as f64 * 100f64.powf(-2.0 * (at % (HEAD / 2)) as f64 / HEAD as f64)).sin_cos();
                x[at] * cos + if at % HEAD < HEAD / 2 { -x[at + HEAD / 2] } else { x[at - HEAD / 2] } * sin
            }))
        };
        let mut stream = Vec::from_iter(
            tokens.iter().map(|&token| weights[0][token as usize * WIDTH..][..WIDTH].to_vec()),
        );
        for [first_norm, q, k, v, out, second_norm, gate, up, down] in weights[2..].as_chunks().0 {
            let mut seen = Vec::new();
            for (position, x) in stream.iter_mut().enumerate() {
                let normed = norm(first_norm, x);
                seen.push([turn(times(k, &normed), position), times(v, &normed)]);
                let (query, visible) =
                    (turn(times(q, &normed), position), &seen[seen.len().saturating_sub(WINDOW)..]);
                let attend = |at: usize| {
                    let shared = at / HEAD / (HEADS / KEY_HEADS) * HEAD;
                    let weight = |own: &[Vec<f64>; 2]| {
                        (dot(&query[at / HEAD * HEAD..][..HEAD], &own[0][shared..]) / (HEAD as f64).sqrt())
                            .exp()
                    };
                    visible.iter().map(|own| weight(own) * own[1][shared + at % HEAD]).sum::<f64>()
                        / visible.iter().map(weight).sum::<f64>()
                };
                add(x, times(out, &Vec::from_iter((0..HEADS * HEAD).map(attend))));
                let normed = norm(second_norm, x);
                let hidden = times(gate, &normed)
                    .into_iter()
                    .zip(times(up, &normed))
                    .map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up);
                add(x, times(down, &Vec::from_iter(hidden)));
            }
        }
        stream.iter().map(|x| times(&weights[0], &norm(&weights[1], x))).collect()
    }
}
