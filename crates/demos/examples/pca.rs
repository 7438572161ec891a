//! The principal components of a model's table of token embeddings, with a plot of their spectrum.
//!
//! `cargo run --release --example pca [MODEL]` takes a GPT-2 by its folder or its Hugging Face name. The default is
//! distilbert/distilgpt2, which is a download of 350 MB.

use anyhow::{Context, Result, ensure};
use orthant::{Along, Matrix, Svd};
use orthant_demos::model::Files;
use safetensors::{Dtype, SafeTensors};

/// The plot's longest bar, in characters.
const WIDTH: f32 = 50.0;

fn main() -> Result<()> {
    let model = std::env::args().nth(1).unwrap_or("distilbert/distilgpt2".into());
    let bytes = std::fs::read(Files::find(&model)?.get("model.safetensors")?)?;
    let tensors = SafeTensors::deserialize(&bytes)?;
    let (_, table) =
        tensors.iter().find(|(name, _)| name.ends_with("wte.weight")).context("it has no wte.weight")?;
    ensure!(table.dtype() == Dtype::F32 && table.shape().len() == 2, "its embeddings are no matrix of f32");
    let (device, [tokens, width]) = (orthant::device("auto")?, [table.shape()[0], table.shape()[1]]);
    let mut embeddings =
        Matrix::<f32>::from_slice(&device, [tokens, width], &bytemuck::pod_collect_to_vec(table.data()))?;

    // The components are the right singular vectors of the centred rows, and their variances go as the values' squares.
    let start = std::time::Instant::now();
    embeddings.update(|rows| &rows - rows.clone().mean(Along::Cols))?;
    let svd = Svd::values_only(&embeddings)?;
    let squares = svd.values()? * svd.values()?;
    let shares = (&squares / squares.clone().sum(Along::Both)).to_matrix::<f32>()?.to_vec()?;
    println!("{tokens} tokens of width {width}, in {:.0?} on {}\n", start.elapsed(), device.name());

    println!("component  variance  so far  (the bar is the standard deviation)");
    let (mut so_far, mut next) = (0.0, 1);
    for (count, share) in (1..).zip(&shares) {
        so_far += share;
        if count == next || count == shares.len() {
            let bar = "█".repeat((WIDTH * (share / shares[0]).sqrt()).round() as usize);
            println!("{count:9}  {:7.3}%  {:5.1}%  {bar}", 100.0 * share, 100.0 * so_far);
            next += next.div_ceil(2);
        }
    }
    Ok(())
}
