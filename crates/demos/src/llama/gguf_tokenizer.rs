//! Describes the tokenizer of a GGUF file as a `tokenizer.json` would.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail};
use gguf_rs_lib::format::{Metadata, MetadataValue};
use serde_json::{Value, json};

use super::Text;

/// The types of the tokens that are matched whole.
const CONTROL: i64 = 3;
const USER_DEFINED: i64 = 4;

fn list<'a, T>(
    metadata: &'a Metadata,
    key: &str,
    read: fn(&'a MetadataValue) -> Option<T>,
) -> Result<Vec<T>> {
    let values = match metadata.get(&format!("tokenizer.ggml.{key}")) {
        Some(MetadataValue::Array(values)) => values.iter().map(read).collect(),
        _ => None,
    };
    values.with_context(|| format!("it has no list tokenizer.ggml.{key}"))
}

/// How byte-level BPE cuts text into words.
fn words(name: &str) -> Result<Value> {
    let bytes = |has_regex| json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": has_regex});
    let split = |digits: &str| {
        let pattern = format!(
            r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
        );
        json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false})
    };
    let steps = match name {
        "gpt-2" => vec![bytes(true)],
        "smollm" => vec![json!({"type": "Digits", "individual_digits": true}), bytes(true)],
        "llama-bpe" | "llama3" | "llama-v3" => vec![split("{1,3}"), bytes(false)],
        "qwen2" => vec![split(""), bytes(false)],
        other => bail!("the pre-tokenizer {other:?} is not supported"),
    };
    Ok(json!({"type": "Sequence", "pretokenizers": steps}))
}

/// SentencePiece joins the two neighbours that make the token with the highest score.
fn merges_by_score<'a>(
    tokens: &[&'a str],
    scores: &[f64],
    ids: &HashMap<&str, usize>,
) -> Vec<(&'a str, &'a str)> {
    let mut ranked = Vec::from_iter(tokens.iter().zip(scores));
    ranked.sort_by(|a, b| b.1.total_cmp(a.1));
    let cuts = ranked
        .into_iter()
        .flat_map(|(&token, _)| token.char_indices().skip(1).map(|(at, _)| token.split_at(at)));
    cuts.filter(|(left, right)| ids.contains_key(left) && ids.contains_key(right)).collect()
}

/// The tokenizer with its conventions, and the number of tokens.
pub fn read(metadata: &Metadata) -> Result<(Text, usize)> {
    let (tokens, types) = (
        list(metadata, "tokens", MetadataValue::as_str)?,
        list(metadata, "token_type", MetadataValue::as_i64)?,
    );
    let ids = HashMap::from_iter(tokens.iter().copied().zip(0..));
    let (name, flag) = (metadata.get_string("tokenizer.ggml.pre").unwrap_or("gpt-2"), |key| {
        metadata.get_bool(&format!("tokenizer.ggml.{key}"))
    });
    let (mut described, adds_first) = match metadata.get_string("tokenizer.ggml.model").unwrap_or_default() {
        "gpt2" => {
            let (merges, is_llama) =
                (list(metadata, "merges", MetadataValue::as_str)?, name.starts_with("llama"));
            let model = json!({"type": "BPE", "vocab": ids, "merges": merges, "ignore_merges": is_llama});
            let decoder = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false});
            (json!({"model": model, "pre_tokenizer": words(name)?, "decoder": decoder}), is_llama)
        }
        "llama" => {
            let merges = merges_by_score(&tokens, &list(metadata, "scores", MetadataValue::as_f64)?, &ids);
            let replace = |from, to| json!({"type": "Replace", "pattern": {"String": from}, "content": to});
            let prefix =
                flag("add_space_prefix").unwrap_or(true).then(|| json!({"type": "Prepend", "prepend": "▁"}));
            let strip =
                json!({"type": "Strip", "content": " ", "start": usize::from(prefix.is_some()), "stop": 0});
            let described = json!({
                "model": {"type": "BPE", "vocab": ids, "merges": merges, "byte_fallback": true},
                "normalizer": {"type": "Sequence", "normalizers": Vec::from_iter(prefix.into_iter().chain([replace(" ", "▁")]))},
                "decoder": {"type": "Sequence", "decoders": [replace("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}, strip]},
            });
            (described, true)
        }
        other => bail!("the tokenizer {other:?} is not supported"),
    };
    let whole =
        tokens.iter().zip(types).enumerate().filter(|(_, (_, kind))| [CONTROL, USER_DEFINED].contains(kind));
    described["added_tokens"] = Value::from_iter(whole.map(|(id, (text, kind))| {
        json!({"id": id, "content": text, "special": kind == CONTROL, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false})
    }));
    let id = |name| metadata.get_u64(&format!("tokenizer.ggml.{name}_token_id")).map(|id| id as u32);
    // A chat model's file often lists only the end of a text, and not the end of a turn.
    let turn_ends = ["<|eot_id|>", "<|im_end|>"].map(|text| ids.get(text).map(|&id| id as u32));
    let text = Text {
        tokenizer: described
            .to_string()
            .parse()
            .map_err(|cause| anyhow!("its tokenizer is damaged ({cause})"))?,
        stops: ["eos", "eot", "eom"].map(id).into_iter().chain(turn_ends).flatten().collect(),
        chat_template: metadata.get_string("tokenizer.chat_template").map(Into::into),
        marks: ["bos", "eos"]
            .map(|name| id(name).and_then(|id| tokens.get(id as usize).copied()).unwrap_or_default().into()),
        first: id("bos").filter(|_| flag("add_bos_token").unwrap_or(adds_first)),
    };
    Ok((text, tokens.len()))
}
