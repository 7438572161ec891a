//! Reads a model as llama.cpp saves it.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::{Checkpoint, Config, frequencies, gguf_tokenizer};
use crate::model::Tensors;

pub fn open(path: &Path) -> Result<Checkpoint> {
    let (tensors, metadata) = Tensors::of_gguf(path)?;
    let kind = metadata.get_string("general.architecture").unwrap_or_default();
    ensure!(
        ["llama", "qwen2"].contains(&kind),
        "the architecture {kind:?} is not supported, as llama and qwen2 are"
    );
    ensure!(
        metadata.get_u64("split.count").unwrap_or(1) <= 1,
        "it is one of several parts; join them with llama-gguf-split --merge"
    );
    let optional = |key: &str| metadata.get_u64(&format!("{kind}.{key}")).map(|size| size as usize);
    let size = |key: &str| optional(key).with_context(|| format!("it has no {kind}.{key}"));
    let number = |key: &str| metadata.get_f64(&format!("{kind}.{key}"));
    ensure!(optional("expert_count").unwrap_or(0) == 0, "mixtures of experts are not supported");

    let (width, heads) = (size("embedding_length")?, size("attention.head_count")?);
    let head_width = optional("attention.key_length").unwrap_or(width / heads.max(1));
    let mut frequencies = frequencies(
        number("rope.freq_base").unwrap_or(10_000.0),
        optional("rope.dimension_count").unwrap_or(head_width),
    )?;
    let factor = match metadata.get_string(&format!("{kind}.rope.scaling.type")).unwrap_or("linear") {
        "none" => None,
        "linear" => number("rope.scaling.factor").or(number("rope.scale_linear")),
        other => bail!("the rope scaling {other:?} is not supported"),
    };
    frequencies.iter_mut().for_each(|frequency| *frequency /= factor.unwrap_or(1.0));
    if tensors.has("rope_freqs.weight") {
        let factors = tensors.values("rope_freqs.weight", &[frequencies.len()])?;
        frequencies.iter_mut().zip(factors).for_each(|(frequency, factor)| *frequency /= f64::from(factor));
    }
    let (text, vocabulary) = gguf_tokenizer::read(&metadata)?;
    let config = Config {
        context: size("context_length")?,
        layers: size("block_count")?,
        width,
        hidden_width: size("feed_forward_length")?,
        heads,
        key_heads: optional("attention.head_count_kv").unwrap_or(heads),
        head_width,
        vocabulary,
        eps: number("attention.layer_norm_rms_epsilon").context("it has no epsilon for its norms")?,
        window: optional("attention.sliding_window").filter(|&keys| keys > 0).unwrap_or(usize::MAX),
        frequencies,
        // The converter permutes the rows of a Llama's Q and K to that end.
        is_interleaved: kind == "llama",
    };
    Ok(Checkpoint { config, text, tensors, is_gguf: true })
}
