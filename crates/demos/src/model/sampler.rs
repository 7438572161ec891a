//! Chooses the next token on the device, so that it is all that comes back.

use anyhow::{Result, ensure};
use orthant::{Along, Matrix};

/// It takes the likeliest token at a temperature of 0.
pub struct Sampler {
    temperature: f32,
    random: fastrand::Rng,
    token: Matrix<u32>,
}

impl Sampler {
    pub fn new(device: &orthant::Device, temperature: f32, seed: Option<u64>) -> Result<Self> {
        let random = seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
        Ok(Self { temperature, random, token: Matrix::zeros(device, [1, 1])? })
    }

    /// Queues the choice, and gives a function that waits for it.
    pub fn choose(&mut self, logits: &Matrix<f32>) -> Result<impl FnOnce() -> Result<u32> + use<>> {
        let mut uniform = None;
        if self.temperature > 0.0 {
            let values =
                Vec::from_iter((0..logits.shape().cols()).map(|_| self.random.f32().max(f32::MIN_POSITIVE)));
            uniform = Some(Matrix::from_slice(logits.device(), logits.shape(), &values)?);
        }
        // With Gumbel noise, the largest logit is a sample from the softmax.
        let scores = uniform
            .iter()
            .fold(logits.expr(), |logits, uniform| logits - (-uniform.expr().ln()).ln() * self.temperature);
        let is_finite = logits.expr().max(Along::Rows).abs().le(f32::MAX);
        self.token.assign(is_finite.select(scores.argmax(Along::Rows), f32::NAN))?;
        let pending = self.token.read();
        Ok(|| {
            let token = pending.wait()?[0];
            ensure!(token != u32::MAX, "the logits are not finite; the weights may be damaged");
            Ok(token)
        })
    }

    /// The last choice, on the device.
    pub fn token(&self) -> &Matrix<u32> {
        &self.token
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_come_as_often_as_the_softmax_says() {
        let device = orthant::device("cpu").unwrap();
        let logits =
            Matrix::from_slice(&device, [1, 3], &[1f32, 2.0, 7.0].map(|odds| 0.5 * odds.ln())).unwrap();
        let (mut sampler, mut counts) = (Sampler::new(&device, 0.5, Some(1)).unwrap(), [0i32; 3]);
        (0..10_000).for_each(|_| counts[sampler.choose(&logits).unwrap()().unwrap() as usize] += 1);
        assert!(
            counts.iter().zip([1000, 2000, 7000]).all(|(got, expected)| (got - expected).abs() < 150),
            "{counts:?}"
        );
        assert!(
            sampler.choose(&Matrix::from_slice(&device, [1, 2], &[1.0, f32::NAN]).unwrap()).unwrap()()
                .is_err()
        );
    }
}
