use anyhow::Result;
use orthant::{Attention, Matrix, Norm};

use super::Weights;
use crate::model::{Model, heads};

/// One text in progress.
#[derive(Debug)]
pub struct Gpt2 {
    weights: Weights,
    /// For each layer, keys and values with a row for each position.
    cache: Vec<[Matrix<f32>; 2]>,
    seen: usize,
    work: Activations,
    logits: Matrix<f32>,
}

/// What one call of `step` works in, with a row for each new token.
#[derive(Debug)]
struct Activations {
    /// The residual stream, before and after a layer's attention.
    stream: [Matrix<f32>; 2],
    normed: Matrix<f32>,
    queries: Matrix<f32>,
    attended: Matrix<f32>,
    hidden: Matrix<f32>,
}

impl Activations {
    fn new(Weights { config, device, .. }: &Weights, count: usize) -> Result<Self> {
        let rows = || Matrix::zeros(device, [count, config.width]);
        Ok(Self {
            stream: [rows()?, rows()?],
            normed: rows()?,
            queries: rows()?,
            attended: rows()?,
            hidden: Matrix::zeros(device, [count, config.hidden_width()])?,
        })
    }
}

impl Gpt2 {
    /// An empty text with room for `capacity` tokens.
    pub fn new(weights: Weights, capacity: usize) -> Result<Self> {
        let Weights { config, device, layers, .. } = &weights;
        let zeros = || Matrix::zeros(device, [capacity, config.width]);
        let cache = layers.iter().map(|_| Ok([zeros()?, zeros()?])).collect::<Result<_>>()?;
        let (work, logits) = (Activations::new(&weights, 1)?, Matrix::zeros(device, [1, config.vocab_size])?);
        Ok(Self { weights, cache, seen: 0, work, logits })
    }
}

impl Model for Gpt2 {
    fn logits(&self) -> &Matrix<f32> {
        &self.logits
    }

    fn step(&mut self, tokens: &Matrix<u32>) -> Result<()> {
        let (weights @ Weights { config, .. }, count) = (&self.weights, tokens.shape().rows());
        if self.work.normed.shape().rows() != count {
            self.work = Activations::new(weights, count)?;
        }
        let Activations { stream: [before, after], normed, queries, attended, hidden } = &mut self.work;
        let (new, eps) = (self.seen..self.seen + count, config.layer_norm_epsilon);
        let as_heads = |rows| heads(config.heads, config.width / config.heads, 0..rows);

        after.gather_rows(weights.tokens.rows(), tokens)?;
        before.assign(after.expr() + weights.positions.block(new.clone(), ..)?)?;
        for (index, (layer, [keys, values])) in weights.layers.iter().zip(&mut self.cache).enumerate() {
            let ([scale, shift], [query, key, value]) = (&layer.attention_norm, &layer.attention_in);
            Norm::layer(&*before, eps).weight(scale).bias(shift).run(&mut *normed)?;
            query.of(normed).run(&mut *queries)?;
            key.of(normed).run(keys.block_mut(new.clone(), ..)?)?;
            value.of(normed).run(values.block_mut(new.clone(), ..)?)?;
            Attention::new(
                queries.view_as(as_heads(count))?,
                keys.view_as(as_heads(new.end))?,
                values.view_as(as_heads(new.end))?,
            )
            .scale(config.attention_scale(index))
            .causal()
            .run(attended.view_as_mut(as_heads(count))?)?;
            layer.attention_out.of(attended).residual(&*before).run(&mut *after)?;

            let [scale, shift] = &layer.mlp_norm;
            Norm::layer(&*after, eps).weight(scale).bias(shift).run(&mut *normed)?;
            layer.mlp_in.of(normed).activation(config.activation()?).run(&mut *hidden)?;
            layer.mlp_out.of(hidden).residual(&*after).run(&mut *before)?;
        }
        let [scale, shift] = &weights.final_norm;
        Norm::layer(before.block(count - 1.., ..)?, eps)
            .weight(scale)
            .bias(shift)
            .run(normed.block_mut(..1, ..)?)?;
        weights
            .head
            .as_ref()
            .unwrap_or(&weights.tokens)
            .times(normed.block(..1, ..)?)
            .run(&mut self.logits)?;
        self.seen = new.end;
        Ok(())
    }
}
