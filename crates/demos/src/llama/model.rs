//! The model. Every step is queued on the device, and nothing comes back from it here.

use anyhow::Result;
use orthant::{Activation, Attention, Matrix, Norm, Rope};

use super::Weights;
use crate::model::{Model, heads};

/// One text in progress.
#[derive(Debug)]
pub struct Llama {
    weights: Weights,
    /// For each layer, keys and values with a row for each position.
    cache: Vec<[Matrix<f32>; 2]>,
    /// The cosines and the sines of each position's angles.
    angles: [Matrix<f32>; 2],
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
    /// Before and after they are turned.
    queries: [Matrix<f32>; 2],
    keys: Matrix<f32>,
    attended: Matrix<f32>,
    /// Before and after the gate.
    hidden: [Matrix<f32>; 2],
}

impl Activations {
    fn new(Weights { config, device, .. }: &Weights, count: usize) -> Result<Self> {
        let (rows, all_heads) =
            (|width| Matrix::zeros(device, [count, width]), config.heads * config.head_width);
        Ok(Self {
            stream: [rows(config.width)?, rows(config.width)?],
            normed: rows(config.width)?,
            queries: [rows(all_heads)?, rows(all_heads)?],
            keys: rows(config.key_heads * config.head_width)?,
            attended: rows(all_heads)?,
            hidden: [rows(config.hidden_width)?, rows(config.hidden_width)?],
        })
    }
}

impl Llama {
    /// An empty text with room for `capacity` tokens.
    pub fn new(weights: Weights, capacity: usize) -> Result<Self> {
        let Weights { config, device, layers, .. } = &weights;
        let zeros = || Matrix::zeros(device, [capacity, config.key_heads * config.head_width]);
        let cache = layers.iter().map(|_| Ok([zeros()?, zeros()?])).collect::<Result<_>>()?;
        let table = |function: fn(f64) -> f64| {
            let shape = [capacity, config.frequencies.len()];
            Matrix::from_fn(device, shape, |_, position, pair| {
                function(position as f64 * config.frequencies[pair]) as f32
            })
        };
        let angles = [table(f64::cos)?, table(f64::sin)?];
        let (work, logits) = (Activations::new(&weights, 1)?, Matrix::zeros(device, [1, config.vocabulary])?);
        Ok(Self { weights, cache, angles, seen: 0, work, logits })
    }

    fn attention(&mut self, index: usize, count: usize) -> Result<()> {
        let (config, layer, [keys, values]) =
            (&self.weights.config, &self.weights.layers[index], &mut self.cache[index]);
        let Activations {
            stream: [before, after],
            normed,
            queries: [queries, turned],
            keys: new_keys,
            attended,
            ..
        } = &mut self.work;
        let new = self.seen..self.seen + count;
        let query_heads = heads(config.heads, config.head_width, 0..count);
        let key_heads = |rows| heads(config.key_heads, config.head_width, rows);

        Norm::rms(&*before, config.eps).weight(&layer.attention_norm).run(&mut *normed)?;
        layer.query.of(normed).run(&mut *queries)?;
        layer.key.of(normed).run(&mut *new_keys)?;
        layer.value.of(normed).run(values.block_mut(new.clone(), ..)?)?;

        let (cos, sin) = (self.angles[0].block(new.clone(), ..)?, self.angles[1].block(new.clone(), ..)?);
        for (from, to) in [
            (queries.view_as(query_heads)?, turned.view_as_mut(query_heads)?),
            (new_keys.view_as(key_heads(0..count))?, keys.view_as_mut(key_heads(new.clone()))?),
        ] {
            let rope = Rope::new(from, cos, sin);
            if config.is_interleaved { rope.interleaved() } else { rope }.run(to)?;
        }

        let so_far = key_heads(0..new.end);
        Attention::new(turned.view_as(query_heads)?, keys.view_as(so_far)?, values.view_as(so_far)?)
            .window(config.window)
            .run(attended.view_as_mut(query_heads)?)?;
        Ok(layer.attention_out.of(attended).residual(&*before).run(after)?)
    }

    fn mlp(&mut self, index: usize) -> Result<()> {
        let Activations { stream: [after, before], normed, hidden: [up, gated], .. } = &mut self.work;
        let layer = &self.weights.layers[index];
        Norm::rms(&*before, self.weights.config.eps).weight(&layer.mlp_norm).run(&mut *normed)?;
        layer.up.of(normed).run(&mut *up)?;
        layer.gate.of(normed).activation(Activation::Silu).gate(&*up).run(&mut *gated)?;
        Ok(layer.down.of(gated).residual(&*before).run(after)?)
    }
}

impl Model for Llama {
    fn logits(&self) -> &Matrix<f32> {
        &self.logits
    }

    fn step(&mut self, tokens: &Matrix<u32>) -> Result<()> {
        let count = tokens.shape().rows();
        if self.work.normed.shape().rows() != count {
            self.work = Activations::new(&self.weights, count)?;
        }
        self.work.stream[0].gather_rows(self.weights.tokens.rows(), tokens)?;
        for index in 0..self.weights.layers.len() {
            self.attention(index, count)?;
            self.mlp(index)?;
        }
        self.seen += count;

        let (Weights { config, final_norm, head, tokens, .. }, work) = (&self.weights, &mut self.work);
        Norm::rms(work.stream[0].block(count - 1.., ..)?, config.eps)
            .weight(final_norm)
            .run(work.normed.block_mut(..1, ..)?)?;
        head.as_ref().unwrap_or(tokens).times(work.normed.block(..1, ..)?).run(&mut self.logits)?;
        Ok(())
    }
}
