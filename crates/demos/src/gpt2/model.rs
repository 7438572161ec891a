use anyhow::{Result, bail, ensure};
use orthant::{Gemm, Layout, Matrix};

use super::Weights;
use super::weights::{Layer, Norm};

/// One text in progress: a model, and the keys and values of the tokens that it has seen.
#[derive(Debug)]
pub struct Model<'w> {
    weights: &'w Weights,
    /// For each layer, keys and values as [position, width].
    cache: Vec<[Matrix<f32>; 2]>,
    capacity: usize,
    seen: usize,
}

/// What one call of `feed` works in, with a row for each new token.
struct Activations {
    /// The residual stream, before and after a layer's attention.
    stream: [Matrix<f32>; 2],
    normed: Matrix<f32>,
    queries: Matrix<f32>,
    /// [head, new token, position].
    scores: Matrix<f32>,
    attended: Matrix<f32>,
    hidden: Matrix<f32>,
}

impl<'w> Model<'w> {
    /// An empty text with room for `capacity` tokens.
    pub fn new(weights: &'w Weights, capacity: usize) -> Result<Self> {
        ensure!(
            capacity <= weights.config.context,
            "{capacity} tokens are more than the model's {}",
            weights.config.context
        );
        let zeros = || Matrix::zeros(&weights.device, [capacity, weights.config.width]);
        let cache = weights.layers.iter().map(|_| Ok([zeros()?, zeros()?])).collect::<Result<_>>()?;
        Ok(Self { weights, cache, capacity, seen: 0 })
    }

    /// Appends `tokens`, and gives the logits of the token after them.
    pub fn feed(&mut self, tokens: &[u32]) -> Result<Vec<f32>> {
        let (weights, count) = (self.weights, tokens.len());
        let (config, device) = (&weights.config, &weights.device);
        ensure!(
            count > 0 && count <= self.capacity - self.seen,
            "{count} more tokens don't fit after {}",
            self.seen
        );
        let rows = |width: usize| Matrix::zeros(device, [count, width]);
        let mut work = Activations {
            stream: [
                Matrix::from_slice(device, [count, config.width], &self.embed(tokens)?)?,
                rows(config.width)?,
            ],
            normed: rows(config.width)?,
            queries: rows(config.width)?,
            scores: Matrix::zeros(device, [config.heads, count, self.seen + count])?,
            attended: rows(config.width)?,
            hidden: rows(config.hidden_width())?,
        };
        for (index, layer) in weights.layers.iter().enumerate() {
            self.attention(index, layer, &mut work)?;
            self.mlp(layer, &mut work)?;
        }
        self.seen += count;

        work.normed.write(&self.normalised(&weights.final_norm, &work.stream[0])?)?;
        let head = weights.head.as_ref().unwrap_or(&weights.tokens);
        let mut logits = Matrix::zeros(device, [1, config.vocab_size])?;
        head.times(work.normed.block(count - 1.., ..)?).run(&mut logits)?;
        Ok(logits.to_vec()?)
    }

    fn embed(&self, tokens: &[u32]) -> Result<Vec<f32>> {
        let Weights { config, device, tokens: table, positions, .. } = self.weights;
        let rows: Vec<_> = tokens.iter().map(|&token| token as usize).collect();
        if let Some(token) = rows.iter().find(|&&token| token >= config.vocab_size) {
            bail!("token {token} is past the model's {}", config.vocab_size);
        }
        let mut embedded = Matrix::zeros(device, [rows.len(), config.width])?;
        table.look_up(&rows, embedded.view_mut())?;
        let mut embedded = embedded.to_vec()?;
        embedded
            .iter_mut()
            .zip(&positions[self.seen * config.width..])
            .for_each(|(value, position)| *value += position);
        Ok(embedded)
    }

    fn attention(&mut self, index: usize, layer: &Layer, work: &mut Activations) -> Result<()> {
        let config = &self.weights.config;
        let (width, count) = (config.width, work.normed.shape().rows());
        let total = self.seen + count;
        work.normed.write(&self.normalised(&layer.attention_norm, &work.stream[0])?)?;

        let [keys, values] = &mut self.cache[index];
        let outputs = [
            work.queries.view_mut(),
            keys.block_mut(self.seen..total, ..)?,
            values.block_mut(self.seen..total, ..)?,
        ];
        for (linear, out) in layer.attention_in.iter().zip(outputs) {
            linear.of(work.normed.view()).run(out)?;
        }

        // A head is a band of columns, so the heads of a matrix are a batch of views of it.
        let head_width = width / config.heads;
        let heads = |rows: usize| {
            Layout::strided([config.heads, rows, head_width], [head_width as isize, width as isize, 1], 0)
        };
        Gemm::new(work.queries.view_as(heads(count))?, keys.view_as(heads(total))?.t())
            .alpha(config.attention_scale(index))
            .run(&mut work.scores)?;
        let mut scores = work.scores.to_vec()?;
        for (row, scores) in scores.chunks_mut(total).enumerate() {
            let (past, future) = scores.split_at_mut(self.seen + row % count + 1);
            softmax(past);
            future.fill(0.0);
        }
        work.scores.write(&scores)?;
        Gemm::new(&work.scores, values.view_as(heads(total))?)
            .run(work.attended.view_as_mut(heads(count))?)?;

        let [before, after] = &mut work.stream;
        Ok(layer.attention_out.of(work.attended.view()).residual(&*before).run(after)?)
    }

    fn mlp(&self, layer: &Layer, work: &mut Activations) -> Result<()> {
        let [after, before] = &mut work.stream;
        work.normed.write(&self.normalised(&layer.mlp_norm, before)?)?;
        layer
            .mlp_in
            .of(work.normed.view())
            .activation(self.weights.config.activation()?)
            .run(&mut work.hidden)?;
        Ok(layer.mlp_out.of(work.hidden.view()).residual(&*before).run(after)?)
    }

    fn normalised(&self, norm: &Norm, stream: &Matrix<f32>) -> Result<Vec<f32>> {
        let (mut values, width) = (stream.to_vec()?, norm.scale.len());
        for row in values.chunks_mut(width) {
            let mean = row.iter().sum::<f32>() / width as f32;
            let variance = row.iter().map(|value| (value - mean).powi(2)).sum::<f32>() / width as f32;
            let spread = (variance + self.weights.config.layer_norm_epsilon).sqrt();
            for ((value, scale), shift) in row.iter_mut().zip(&norm.scale).zip(&norm.shift) {
                *value = (*value - mean) / spread * scale + shift;
            }
        }
        Ok(values)
    }
}

fn softmax(scores: &mut [f32]) {
    let largest = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    scores.iter_mut().for_each(|score| *score = (*score - largest).exp());
    let sum: f32 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= sum);
}
