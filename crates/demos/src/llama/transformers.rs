//! Reads a model as transformers saves it.

use std::f64::consts::TAU;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{Checkpoint, Config, Text, frequencies};
use crate::model::{Files, Tensors, read_json};

/// The keys of `config.json` that matter here.
#[derive(Deserialize)]
struct Saved {
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    vocab_size: usize,
    max_position_embeddings: Option<usize>,
    rms_norm_eps: Option<f64>,
    sliding_window: Option<usize>,
    rope_theta: Option<f64>,
}

fn config(json: &Value) -> Result<Config> {
    let kind = json["model_type"].as_str().unwrap_or("llama");
    ensure!(
        ["llama", "mistral", "qwen2"].contains(&kind),
        "the model type {kind:?} is not supported, as llama, mistral and qwen2 are"
    );
    let activation = json["hidden_act"].as_str().unwrap_or("silu");
    ensure!(activation == "silu", "the activation {activation:?} is not supported");
    ensure!(json["use_sliding_window"] != true, "use_sliding_window is not supported");
    let method = json["quantization_config"]["quant_method"].as_str();
    if let Some(method) =
        method.filter(|method| !["fp8", "fbgemm_fp8", "compressed-tensors"].contains(method))
    {
        bail!("the quantisation method {method:?} is not supported");
    }
    let saved = Saved::deserialize(json)?;
    let head_width = saved.head_dim.unwrap_or(saved.hidden_size / saved.num_attention_heads.max(1));
    let rope =
        if json["rope_parameters"].is_object() { &json["rope_parameters"] } else { &json["rope_scaling"] };
    let base = rope["rope_theta"].as_f64().or(saved.rope_theta).unwrap_or(10_000.0);
    Ok(Config {
        context: saved.max_position_embeddings.unwrap_or(2048),
        layers: saved.num_hidden_layers,
        width: saved.hidden_size,
        hidden_width: saved.intermediate_size,
        heads: saved.num_attention_heads,
        key_heads: saved.num_key_value_heads.unwrap_or(saved.num_attention_heads),
        head_width,
        vocabulary: saved.vocab_size,
        eps: saved.rms_norm_eps.unwrap_or(1e-6),
        window: saved.sliding_window.filter(|_| kind == "mistral").unwrap_or(usize::MAX),
        frequencies: frequencies(base, head_width)?
            .into_iter()
            .map(|plain| scaled(plain, rope))
            .collect::<Result<_>>()?,
        is_interleaved: false,
    })
}

fn scaled(frequency: f64, rope: &Value) -> Result<f64> {
    let number = |key: &str| rope[key].as_f64().with_context(|| format!("the rope scaling has no {key}"));
    Ok(match rope["rope_type"].as_str().or(rope["type"].as_str()).unwrap_or("default") {
        "default" => frequency,
        "linear" => frequency / number("factor")?,
        // Pairs that turned few times within the first context are slowed, and those that turned often are kept.
        "llama3" => {
            let turns = number("original_max_position_embeddings")? * frequency / TAU;
            let (low, high) = (number("low_freq_factor")?, number("high_freq_factor")?);
            let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
            frequency * (kept + (1.0 - kept) / number("factor")?)
        }
        other => bail!("the rope scaling {other:?} is not supported"),
    })
}

pub fn open(files: &Files) -> Result<Checkpoint> {
    let path = files.get("config.json")?;
    let json: Value = read_json(&path)?;
    let config = config(&json).with_context(|| format!("can't use {}", path.display()))?;
    let optional = |file| files.optional(file)?.map_or(Ok(Value::Null), |path| read_json(&path));
    let (tokenizer, settings, generation) =
        (files.tokenizer()?, optional("tokenizer_config.json")?, optional("generation_config.json")?);
    let marks = ["bos_token", "eos_token"].map(|key| {
        settings[key].as_str().or(settings[key]["content"].as_str()).unwrap_or_default().to_owned()
    });
    let listed = [&json, &generation].map(|own| &own["eos_token_id"]);
    let listed =
        listed.into_iter().flat_map(|ids| ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice));
    let stops =
        listed.filter_map(|id| Some(id.as_u64()? as u32)).chain(tokenizer.token_to_id(&marks[1])).collect();
    let chat_template = match (files.optional("chat_template.jinja")?, &settings["chat_template"]) {
        (Some(path), _) => {
            Some(std::fs::read_to_string(&path).with_context(|| format!("can't use {}", path.display()))?)
        }
        (None, Value::Array(named)) => named
            .iter()
            .find(|own| own["name"] == "default")
            .and_then(|own| own["template"].as_str())
            .map(Into::into),
        (None, template) => template.as_str().map(Into::into),
    };
    let text = Text { tokenizer, stops, chat_template, marks, first: None };
    Ok(Checkpoint { config, text, tensors: Tensors::of_safetensors(files)?, is_gguf: false })
}
