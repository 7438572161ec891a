use std::fmt;

use super::{blocks, fit};
use crate::Result;
use crate::backend::quant::Quant;
use crate::error::{call, require};
use crate::runtime::{error, zeroed};

/// One of GGUF's block layouts. A block holds neighbouring weights of one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum QuantFormat {
    /// 32 weights in 34 bytes: 8 bits each, and a scale.
    Q8_0,
    /// 32 weights in 18 bytes: 4 bits each, and a scale.
    Q4_0,
    /// 256 weights in 144 bytes: 4 bits each, and a scale and a minimum for every 32.
    Q4K,
    /// 256 weights in 176 bytes: 5 bits each, and a scale and a minimum for every 32.
    Q5K,
    /// 256 weights in 210 bytes: 6 bits each, and a scale for every 16.
    Q6K,
}

impl QuantFormat {
    /// The blocks that come nearest to `weights`, as they would stand in a GGUF file.
    ///
    /// Blocks are independent, so any stretches of whole blocks can be quantised apart, on several threads.
    ///
    /// ```
    /// # use orthant_core::QuantFormat;
    /// assert_eq!(QuantFormat::Q4_0.quantize(&[0.5; 64])?.len(), 2 * 18);
    /// # Ok::<(), orthant_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// The weights are not whole blocks, or one is not finite, or is too large for a block's `f16` scale.
    pub fn quantize(self, weights: &[f32]) -> Result<Vec<u8>> {
        call("QuantFormat::quantize", || {
            let quant = Quant::from(self);
            let (len, size) = (quant.spec().block_len, quant.spec().file_bytes);
            require!(
                weights.len().is_multiple_of(len),
                "{} weights are not whole {self} blocks of {len}",
                weights.len()
            );
            let mut bytes = zeroed(weights.len() / len * size)?;
            for (index, (weights, bytes)) in weights.chunks(len).zip(bytes.chunks_mut(size)).enumerate() {
                let Some(block) = fit::nearest_block(quant, weights) else {
                    let worst =
                        (0..len).max_by(|&a, &b| weights[a].abs().total_cmp(&weights[b].abs())).unwrap_or(0);
                    let (at, value) = (index * len + worst, weights[worst]);
                    return Err(error::invalid(format_args!(
                        "weight {at} is {value:e}, which {self} can't hold"
                    )));
                };
                blocks::write(quant, &block, bytes);
            }
            Ok(bytes)
        })
    }
}

impl fmt::Display for QuantFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Quant::from(*self).spec().name)
    }
}
