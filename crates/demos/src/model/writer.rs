//! The loop that writes text, and its reports.

use std::io::Write;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use orthant::{Along, Device, Matrix};
use tokenizers::Tokenizer;

use super::sampler::Sampler;
use super::{Model, Storage};

/// A long prompt is fed in pieces of this many tokens, which bounds the memory of the activations.
const TOKENS_AT_ONCE: usize = 512;

/// The flags of every model's program.
#[derive(Debug, clap::Args)]
pub struct Options {
    /// auto, cpu, cuda, cuda:N, wgpu or wgpu:N
    #[arg(long, default_value = "auto")]
    pub device: String,
    /// How the weights are kept, such as f32, bf16, q8_0 or q4_k. They are converted or quantised as they load
    #[arg(long)]
    pub weights: Option<Storage>,
    /// Samples at this temperature. At 0 it takes the likeliest token
    #[arg(long, default_value_t = 0.0, value_parser = temperature)]
    pub temperature: f32,
    /// Makes the sampling repeat
    #[arg(long)]
    pub seed: Option<u64>,
    /// Afterwards, reports how far the logits are from those of f32 weights
    #[arg(long)]
    pub drift: bool,
    /// The text to continue, or to answer
    pub prompt: String,
}

fn temperature(text: &str) -> Result<f32> {
    let value = text.parse()?;
    ensure!((0.0..=1e6).contains(&value), "it must be from 0 to a million");
    Ok(value)
}

/// What a model is to continue.
#[derive(Debug)]
pub struct Prompt<'a> {
    /// For the new tokens.
    pub tokenizer: &'a Tokenizer,
    /// The prompt.
    pub tokens: Vec<u32>,
    /// What is printed first.
    pub echo: &'a str,
    /// The tokens that end the text.
    pub stops: &'a [u32],
    /// The most tokens to write.
    pub most: usize,
}

/// The tokens that were fed, and the logits that followed.
type Step = (Vec<u32>, Matrix<f32>);

fn feed<'m>(model: &'m mut dyn Model, tokens: &[u32]) -> Result<&'m Matrix<f32>> {
    let (earlier, last) = tokens.split_at((tokens.len() - 1) / TOKENS_AT_ONCE * TOKENS_AT_ONCE);
    earlier.chunks(TOKENS_AT_ONCE).try_for_each(|piece| model.feed(piece).map(drop))?;
    model.feed(last)
}

impl Prompt<'_> {
    /// The positions that the text needs, if a model with this `context` has them.
    pub fn capacity(&self, context: usize) -> Result<usize> {
        ensure!(!self.tokens.is_empty(), "the prompt is empty");
        // The last token is written but never fed back.
        let capacity = self.tokens.len().saturating_add(self.most.saturating_sub(1));
        ensure!(
            capacity <= context,
            "the prompt is too long: its {} tokens and {} more don't fit the model's context of {context}",
            self.tokens.len(),
            self.most
        );
        Ok(capacity)
    }

    /// Prints the text as it comes, and the reports on stderr. `load` gives a new model with its weights in some storage.
    pub fn write<M: Model>(
        &self,
        device: &Device,
        options: &Options,
        load: impl Fn(Option<Storage>) -> Result<M>,
    ) -> Result<()> {
        let (mut model, mut sampler) =
            (load(options.weights)?, Sampler::new(device, options.temperature, options.seed)?);
        eprintln!("device: {}", device.name());
        let (mut out, mut text) = (std::io::stdout().lock(), self.tokenizer.decode_stream(false));
        let mut decode =
            |token| text.step(token).map(Option::unwrap_or_default).map_err(|cause| anyhow!(cause));
        write!(out, "{}", self.echo)?;
        // A decoder drops the space before a text's first word, so it must know that this is not the first.
        if self.echo.ends_with(|last: char| !last.is_whitespace()) {
            self.tokens.iter().try_for_each(|&token| decode(token).map(drop))?;
        }
        let (mut next, mut times, mut steps) = (self.tokens.clone(), vec![Instant::now()], Vec::new());
        out.flush()?;
        feed(&mut model, &self.tokens)?;
        for count in 1..=self.most {
            let chosen = sampler.choose(model.logits())?;
            if options.drift {
                steps.push((next, model.logits().to_matrix()?));
            }
            // A GPU is given the next step before the host waits for this one, so that it is never idle.
            let is_early = (2..self.most).contains(&count) && !device.name().starts_with("cpu");
            if is_early {
                model.step(sampler.token())?;
            }
            let token = chosen()?;
            times.push(Instant::now());
            if self.stops.contains(&token) {
                break;
            }
            write!(out, "{}", decode(token)?)?;
            out.flush()?;
            if !is_early && count < self.most {
                model.step(sampler.token())?;
            }
            next = vec![token];
        }
        writeln!(out)?;
        report(self.tokens.len(), &times);
        if steps.is_empty() { Ok(()) } else { report_drift(&mut load(Some(Storage::F32))?, &steps) }
    }
}

/// Only differences between logits mean anything, so each step's mean is taken out.
fn report_drift(exact: &mut dyn Model, steps: &[Step]) -> Result<()> {
    let (mut variance, mut agreed) = (0.0, 0.0);
    let number = |value: orthant::Expr<'_>| anyhow::Ok(value.to_matrix::<f32>()?.to_vec()?[0]);
    for (tokens, logits) in steps {
        let expected = feed(exact, tokens)?;
        let moves = logits.expr() - expected - (logits.expr() - expected).mean(Along::Rows);
        variance += number((&moves * &moves).mean(Along::Rows))? / steps.len() as f32;
        agreed += number(logits.expr().argmax(Along::Rows).eq(expected.expr().argmax(Along::Rows)))?;
    }
    eprintln!(
        "logits move by {:.4} RMS from f32's; {agreed} of {} likeliest tokens agree",
        variance.sqrt(),
        steps.len()
    );
    Ok(())
}

/// `times` holds the start, and then the time of each token. The first token pays for the prompt, and on a GPU the
/// second compiles the kernels for one row.
fn report(prompt_len: usize, times: &[Instant]) {
    let seconds: Vec<_> = times.windows(2).map(|pair| (pair[1] - pair[0]).as_secs_f64()).collect();
    let Some((first, rest)) = seconds.split_first() else { return };
    let steady = &seconds[rest.len().min(2)..];
    let speed = steady.len() as f64 / steady.iter().sum::<f64>();
    eprintln!(
        "{prompt_len} prompt tokens in {first:.3} s; {} new tokens at {speed:.1} tokens/s",
        seconds.len()
    );
}
