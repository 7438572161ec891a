//! A small GPT-2 with seeded random weights, and a plain `f64` evaluation of it.

use std::collections::BTreeMap;
use std::fs;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::json;
use tempfile::TempDir;

pub const CONTEXT: usize = 48;
const WIDTH: usize = 96;
const HEADS: usize = 4;
const LAYERS: usize = 2;
const VOCABULARY: usize = 501;

pub struct RandomModel {
    pub folder: TempDir,
    tensors: BTreeMap<String, Vec<f32>>,
}

impl RandomModel {
    /// Its tokens are the words `w0` to `w500`.
    pub fn new() -> Self {
        let mut shapes = vec![
            ("wte.weight".to_owned(), vec![VOCABULARY, WIDTH]),
            ("wpe.weight".to_owned(), vec![CONTEXT, WIDTH]),
        ];
        let mut add = |name: String, weight: &[usize]| {
            shapes.push((format!("{name}.weight"), weight.to_vec()));
            shapes.push((format!("{name}.bias"), vec![weight[weight.len() - 1]]));
        };
        add("ln_f".into(), &[WIDTH]);
        for layer in 0..LAYERS {
            add(format!("h.{layer}.ln_1"), &[WIDTH]);
            add(format!("h.{layer}.ln_2"), &[WIDTH]);
            add(format!("h.{layer}.attn.c_attn"), &[WIDTH, 3 * WIDTH]);
            add(format!("h.{layer}.attn.c_proj"), &[WIDTH, WIDTH]);
            add(format!("h.{layer}.mlp.c_fc"), &[WIDTH, 4 * WIDTH]);
            add(format!("h.{layer}.mlp.c_proj"), &[4 * WIDTH, WIDTH]);
        }
        let mut random = fastrand::Rng::with_seed(2);
        let mut fill = |shape: &[usize]| {
            let size = if shape.len() == 1 { 2.0 } else { 0.6 };
            (0..shape.iter().product()).map(|_| (random.f32() - 0.5) * size).collect()
        };
        let tensors: BTreeMap<_, Vec<f32>> =
            shapes.iter().map(|(name, shape)| (name.clone(), fill(shape))).collect();

        let folder = tempfile::tempdir().unwrap();
        let views = shapes.iter().map(|(name, shape)| {
            (name, TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(&tensors[name])).unwrap())
        });
        fs::write(folder.path().join("model.safetensors"), safetensors::serialize(views, None).unwrap())
            .unwrap();
        let config = json!({"n_embd": WIDTH, "n_head": HEADS, "n_layer": LAYERS, "n_positions": CONTEXT, "vocab_size": VOCABULARY});
        fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
        let words: BTreeMap<_, _> = (0..VOCABULARY).map(|token| (format!("w{token}"), token)).collect();
        let tokenizer = json!({"pre_tokenizer": {"type": "Whitespace"}, "model": {"type": "WordLevel", "vocab": words, "unk_token": "w0"}});
        fs::write(folder.path().join("tokenizer.json"), tokenizer.to_string()).unwrap();
        Self { folder, tensors }
    }

    fn get(&self, name: &str) -> Vec<f64> {
        self.tensors[name].iter().map(|&value| value.into()).collect()
    }

    fn linear(&self, name: &str, x: &[f64]) -> Vec<f64> {
        let (weight, bias) = (self.get(&format!("{name}.weight")), self.get(&format!("{name}.bias")));
        (0..bias.len())
            .map(|col| {
                bias[col]
                    + x.iter().enumerate().map(|(row, x)| x * weight[row * bias.len() + col]).sum::<f64>()
            })
            .collect()
    }

    fn norm(&self, name: &str, x: &[f64]) -> Vec<f64> {
        let (weight, bias) = (self.get(&format!("{name}.weight")), self.get(&format!("{name}.bias")));
        let mean = x.iter().sum::<f64>() / WIDTH as f64;
        let variance = x.iter().map(|x| x * x).sum::<f64>() / WIDTH as f64 - mean * mean;
        (0..WIDTH).map(|i| (x[i] - mean) / (variance + 1e-5).sqrt() * weight[i] + bias[i]).collect()
    }

    /// The logits after each token, with no cache and no matrices.
    pub fn logits(&self, tokens: &[u32]) -> Vec<Vec<f64>> {
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let add = |x: &mut Vec<f64>, y: Vec<f64>| x.iter_mut().zip(y).for_each(|(x, y)| *x += y);
        let (table, positions, size) = (self.get("wte.weight"), self.get("wpe.weight"), WIDTH / HEADS);
        let embed = |(at, &token): (usize, &u32)| {
            (0..WIDTH).map(|i| table[token as usize * WIDTH + i] + positions[at * WIDTH + i]).collect()
        };
        let mut stream: Vec<Vec<f64>> = tokens.iter().enumerate().map(embed).collect();
        for layer in 0..LAYERS {
            let name = |part: &str| format!("h.{layer}.{part}");
            let all: Vec<_> = stream
                .iter()
                .map(|x| self.linear(&name("attn.c_attn"), &self.norm(&name("ln_1"), x)))
                .collect();
            for (at, x) in stream.iter_mut().enumerate() {
                let attend = |i: usize| {
                    let head = i / size * size;
                    let weight = |other: &Vec<f64>| {
                        (dot(&all[at][head..][..size], &other[WIDTH + head..]) / (size as f64).sqrt()).exp()
                    };
                    all[..=at].iter().map(|other| weight(other) * other[2 * WIDTH + i]).sum::<f64>()
                        / all[..=at].iter().map(weight).sum::<f64>()
                };
                add(x, self.linear(&name("attn.c_proj"), &(0..WIDTH).map(attend).collect::<Vec<_>>()));
                let gelu =
                    |x: f64| x / 2.0 * (1.0 + (0.7978845608028654 * (x + 0.044715 * x * x * x)).tanh());
                let hidden: Vec<_> = self
                    .linear(&name("mlp.c_fc"), &self.norm(&name("ln_2"), x))
                    .into_iter()
                    .map(gelu)
                    .collect();
                add(x, self.linear(&name("mlp.c_proj"), &hidden));
            }
        }
        stream
            .iter()
            .map(|x| self.norm("ln_f", x))
            .map(|x| table.chunks(WIDTH).map(|row| dot(row, &x)).collect())
            .collect()
    }
}
