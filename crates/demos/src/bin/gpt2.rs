//! Continues a text with GPT-2, decoding greedily.

use std::io::Write;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use orthant_demos::gpt2::{Config, Files, Model, Storage, Weights};
use tokenizers::Tokenizer;

/// Continues a text with GPT-2, with every matrix product on Orthant
#[derive(Parser)]
#[command(name = "gpt2", version)]
struct Arguments {
    /// auto, cpu, cuda, cuda:N, wgpu or wgpu:N
    #[arg(long, default_value = "auto")]
    device: String,
    /// A Hugging Face name, or a folder with config.json, tokenizer.json and model.safetensors
    #[arg(long, default_value = "distilbert/distilgpt2")]
    model: String,
    /// The most tokens to write
    #[arg(long, default_value_t = 24)]
    tokens: usize,
    /// How the weights are kept. They are converted or quantised as they load
    #[arg(long, value_enum, default_value = "f32")]
    weights: Storage,
    /// Afterwards, reports how far the logits are from those of f32 weights
    #[arg(long)]
    drift: bool,
    /// The text to continue
    prompt: String,
}

fn likeliest(logits: &[f32]) -> Result<u32> {
    ensure!(
        logits.iter().all(|logit| logit.is_finite()),
        "the logits are not finite; the weights may be damaged"
    );
    let (token, _) = logits
        .iter()
        .enumerate()
        .rev()
        .max_by(|a, b| a.1.total_cmp(b.1))
        .context("the model has no tokens")?;
    Ok(token as u32)
}

fn run(arguments: &Arguments) -> Result<()> {
    let device = orthant::device(&arguments.device)?;
    let files = Files::find(&arguments.model)?;
    let config = Config::load(&files.get("config.json")?)?;
    let path = files.get("tokenizer.json")?;
    let tokenizer =
        Tokenizer::from_file(&path).map_err(|cause| anyhow!("can't use {}: {cause}", path.display()))?;
    let mut next = tokenizer
        .encode(arguments.prompt.as_str(), false)
        .map_err(|cause| anyhow!(cause))?
        .get_ids()
        .to_vec();
    let (prompt_len, end_of_text) = (next.len(), config.eos_token_id);
    ensure!(prompt_len > 0, "the prompt is empty");
    // The last token is written but never fed back.
    let capacity = prompt_len.saturating_add(arguments.tokens.saturating_sub(1));
    ensure!(
        capacity <= config.context,
        "the prompt is too long: its {prompt_len} tokens and {} more don't fit the model's context of {}",
        arguments.tokens,
        config.context
    );
    let load = |storage| Weights::load(&files.get("model.safetensors")?, config.clone(), &device, storage);
    let weights = load(arguments.weights)?;
    let mut model = Model::new(&weights, capacity)?;
    eprintln!("device: {}", device.name());

    let (mut out, mut text) = (std::io::stdout().lock(), tokenizer.decode_stream(false));
    write!(out, "{}", arguments.prompt)?;
    let (mut times, mut steps) = (vec![Instant::now()], Vec::new());
    for _ in 0..arguments.tokens {
        out.flush()?;
        let logits = model.feed(&next)?;
        let token = likeliest(&logits)?;
        times.push(Instant::now());
        steps.extend(arguments.drift.then_some((next, logits)));
        if Some(token) == end_of_text {
            break;
        }
        write!(out, "{}", text.step(token).map_err(|cause| anyhow!(cause))?.unwrap_or_default())?;
        next = vec![token];
    }
    writeln!(out)?;
    report(prompt_len, &times);
    if !steps.is_empty() {
        report_drift(Model::new(&load(Storage::F32)?, capacity)?, &steps)?;
    }
    Ok(())
}

/// Each step is the tokens that were fed, and the logits that followed. Only differences between logits mean
/// anything, so each step's mean is taken out.
fn report_drift(mut exact: Model<'_>, steps: &[(Vec<u32>, Vec<f32>)]) -> Result<()> {
    let (mut variance, mut agreed) = (0.0, 0);
    for (tokens, logits) in steps {
        let expected = exact.feed(tokens)?;
        let moves = || logits.iter().zip(&expected).map(|(got, expected)| f64::from(got - expected));
        let mean = moves().sum::<f64>() / logits.len() as f64;
        variance +=
            moves().map(|moved| (moved - mean).powi(2)).sum::<f64>() / (logits.len() * steps.len()) as f64;
        agreed += usize::from(likeliest(logits)? == likeliest(&expected)?);
    }
    eprintln!(
        "logits move by {:.4} RMS from f32's; {agreed} of {} likeliest tokens agree",
        variance.sqrt(),
        steps.len()
    );
    Ok(())
}

/// `times` holds the start, and then the time of each token. The first token pays for the prompt.
fn report(prompt_len: usize, times: &[Instant]) {
    let seconds: Vec<_> = times.windows(2).map(|pair| (pair[1] - pair[0]).as_secs_f64()).collect();
    let Some((first, rest)) = seconds.split_first() else { return };
    let steady = if rest.is_empty() { &seconds } else { rest };
    let speed = steady.len() as f64 / steady.iter().sum::<f64>();
    eprintln!(
        "{prompt_len} prompt tokens in {first:.3} s; {} new tokens at {speed:.1} tokens/s",
        seconds.len()
    );
}

fn main() -> ExitCode {
    orthant_demos::conclude(run(&Arguments::parse()))
}
