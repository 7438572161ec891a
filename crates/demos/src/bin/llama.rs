//! Answers a message, or continues a text, with a model of the Llama family.

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use orthant_demos::llama::{Checkpoint, Llama};
use orthant_demos::model::{Options, Prompt};

/// Answers a message with a Llama, Mistral, Qwen2 or SmolLM model, on one Orthant device. The weights are kept as they
/// are stored unless you say otherwise
#[derive(Parser)]
#[command(name = "llama", version)]
struct Arguments {
    /// A Hugging Face name, a folder with config.json, tokenizer.json and safetensors files, or a .gguf file
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// The most tokens to write [default: 256, or what the context has left]
    #[arg(long)]
    tokens: Option<usize>,
    /// Continues the text as it is, with no chat template
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    options: Options,
}

fn run(Arguments { model, tokens: most, raw, options }: Arguments) -> Result<()> {
    let (device, checkpoint) = (orthant::device(&options.device)?, Checkpoint::open(&model)?);
    let (text, context) = (&checkpoint.text, checkpoint.config.context);
    let (tokens, echo) = match text.chat(&options.prompt).filter(|_| !raw) {
        Some(tokens) => (tokens?, ""),
        None => (text.raw(&options.prompt)?, &*options.prompt),
    };
    let most = most.unwrap_or((context + 1).saturating_sub(tokens.len()).clamp(1, 256));
    let prompt = Prompt { tokenizer: &text.tokenizer, tokens, echo, stops: &text.stops, most };
    let capacity = prompt.capacity(context)?;
    prompt.write(&device, &options, |storage| Llama::new(checkpoint.upload(&device, storage)?, capacity))
}

fn main() -> ExitCode {
    orthant_demos::conclude(run(Arguments::parse()))
}
