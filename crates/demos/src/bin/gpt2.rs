//! Continues a text with GPT-2.

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::Parser;
use orthant_demos::gpt2::{Config, Gpt2, Weights};
use orthant_demos::model::{Files, Options, Prompt, Storage};

/// Continues a text with GPT-2, on one Orthant device. The weights are f32 unless you say otherwise
#[derive(Parser)]
#[command(name = "gpt2", version)]
struct Arguments {
    /// A Hugging Face name, or a folder with config.json, tokenizer.json and model.safetensors
    #[arg(long, default_value = "distilbert/distilgpt2")]
    model: String,
    /// The most tokens to write
    #[arg(long, default_value_t = 24)]
    tokens: usize,
    #[command(flatten)]
    options: Options,
}

fn run(Arguments { model, tokens: most, options }: Arguments) -> Result<()> {
    let (device, files) = (orthant::device(&options.device)?, Files::find(&model)?);
    let (config, tokenizer) = (Config::load(&files.get("config.json")?)?, files.tokenizer()?);
    let tokens =
        tokenizer.encode(options.prompt.as_str(), false).map_err(|cause| anyhow!(cause))?.get_ids().to_vec();
    let prompt = Prompt {
        tokenizer: &tokenizer,
        tokens,
        echo: &options.prompt,
        stops: config.eos_token_id.as_slice(),
        most,
    };
    let capacity = prompt.capacity(config.context)?;
    prompt.write(&device, &options, |storage| {
        Gpt2::new(Weights::load(&files, config.clone(), &device, storage.unwrap_or(Storage::F32))?, capacity)
    })
}

fn main() -> ExitCode {
    orthant_demos::conclude(run(Arguments::parse()))
}
