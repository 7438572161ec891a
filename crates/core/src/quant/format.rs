use std::fmt;

use super::{blocks, fit};
use crate::Result;
use crate::backend::quant::Quant;
use crate::error::{call, require};
use crate::runtime::{error, zeroed};

/// Each row has a format's variant, GGUF's name and number for it, the bytes of a block, and its layout on a device.
macro_rules! formats {
    ($($(#[$doc:meta])+ $variant:ident: $name:literal, $id:expr, $bytes:literal, $quant:ident;)+) => {
        /// A layout of weights in blocks, as GGUF has them. A block holds neighbouring weights of one row.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum QuantFormat {
            $($(#[$doc])+ $variant,)+
        }

        impl QuantFormat {
            /// Every format. A later release may add more.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            #[inline]
            const fn row(self) -> (&'static str, Option<u32>, usize, Quant) {
                match self {
                    $(Self::$variant => ($name, $id, $bytes, Quant::$quant),)+
                }
            }
        }
    };
}

formats! {
    /// 32 weights in 34 bytes: 8 bits each, and a scale.
    Q8_0: "Q8_0", Some(8), 34, Q8_0;
    /// 32 weights in 18 bytes: 4 bits each, and a scale.
    Q4_0: "Q4_0", Some(2), 18, Q4_0;
    /// 256 weights in 144 bytes: 4 bits each, and a scale and a minimum for every 32.
    Q4K: "Q4_K", Some(12), 144, Q4K;
    /// 256 weights in 176 bytes: 5 bits each, and a scale and a minimum for every 32.
    Q5K: "Q5_K", Some(13), 176, Q5K;
    /// 256 weights in 210 bytes: 6 bits each, and a scale for every 16.
    Q6K: "Q6_K", Some(14), 210, Q6K;
    /// 32 weights in 20 bytes: 4 bits each, a scale and a minimum.
    Q4_1: "Q4_1", Some(3), 20, Q4_1;
    /// 32 weights in 22 bytes: 5 bits each, and a scale.
    Q5_0: "Q5_0", Some(6), 22, Q5_0;
    /// 32 weights in 24 bytes: 5 bits each, a scale and a minimum.
    Q5_1: "Q5_1", Some(7), 24, Q5_1;
    /// 256 weights in 84 bytes: 2 bits each, and a scale and a minimum for every 16.
    Q2K: "Q2_K", Some(10), 84, Q2K;
    /// 256 weights in 110 bytes: 3 bits each, and a scale for every 16.
    Q3K: "Q3_K", Some(11), 110, Q3K;
    /// 32 weights in 18 bytes: one of 16 uneven levels each, and a scale.
    Iq4Nl: "IQ4_NL", Some(20), 18, Iq4Nl;
    /// 256 weights in 136 bytes: the same levels, and a scale for every 32.
    Iq4Xs: "IQ4_XS", Some(23), 136, Iq4Xs;
    /// 32 weights in 17 bytes: a 4-bit float each, and a power of two.
    Mxfp4: "MXFP4", Some(39), 17, Mxfp4;
    /// 256 weights in 54 bytes: −1, 0 or 1 each, five to a byte, and a scale. A device keeps it as TQ2_0.
    Tq1_0: "TQ1_0", Some(34), 54, Ternary;
    /// 256 weights in 66 bytes: −1, 0 or 1 each, four to a byte, and a scale.
    Tq2_0: "TQ2_0", Some(35), 66, Ternary;
    /// 256 weights in 50 bytes, from a code book. A device keeps them in 114.
    Iq1S: "IQ1_S", Some(19), 50, Iq1;
    /// 256 weights in 56 bytes, likewise.
    Iq1M: "IQ1_M", Some(29), 56, Iq1;
    /// 256 weights in 66 bytes, likewise.
    Iq2Xxs: "IQ2_XXS", Some(16), 66, Iq2;
    /// 256 weights in 74 bytes, likewise.
    Iq2Xs: "IQ2_XS", Some(17), 74, Iq2;
    /// 256 weights in 82 bytes, likewise.
    Iq2S: "IQ2_S", Some(22), 82, Iq2;
    /// 256 weights in 98 bytes, from a code book. A device keeps them in 138.
    Iq3Xxs: "IQ3_XXS", Some(18), 98, Iq3Xxs;
    /// 256 weights in 110 bytes, likewise.
    Iq3S: "IQ3_S", Some(21), 110, Iq3S;
    /// 32 weights in 36 bytes: an `f32` scale, and an 8-bit float each. GGUF has no such type: see
    /// [`QuantMatrix::from_e4m3`](crate::QuantMatrix::from_e4m3).
    E4m3: "E4M3", None, 36, E4m3;
}

/// GGUF's other quantised types.
const UNSUPPORTED: [(u32, &str); 5] = [(9, "Q8_1"), (15, "Q8_K"), (40, "NVFP4"), (41, "Q1_0"), (42, "Q2_0")];
/// GGUF's types of plain numbers.
const PLAIN: [(u32, &str); 8] =
    [(0, "F32"), (1, "F16"), (24, "I8"), (25, "I16"), (26, "I32"), (27, "I64"), (28, "F64"), (30, "BF16")];

impl QuantFormat {
    /// The format of a tensor whose type has this number in a GGUF file.
    ///
    /// ```
    /// # use orthant_core::QuantFormat;
    /// assert_eq!(QuantFormat::from_ggml(12)?, QuantFormat::Q4K);
    /// assert!(QuantFormat::from_ggml(15).unwrap_err().to_string().contains("Q8_K"));
    /// # Ok::<(), orthant_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Unsupported`](crate::Error::Unsupported) for any other type, with its name.
    pub fn from_ggml(type_id: u32) -> Result<Self> {
        call("QuantFormat::from_ggml", || {
            let name =
                |types: &[(u32, &'static str)]| types.iter().find(|own| own.0 == type_id).map(|own| own.1);
            Self::ALL.iter().copied().find(|format| format.to_ggml() == Some(type_id)).ok_or_else(|| {
                match (name(&UNSUPPORTED), name(&PLAIN)) {
                    (Some(name), _) => {
                        error::unsupported(format_args!("this release can't read {name} weights"))
                    }
                    (_, Some(name)) => error::unsupported(format_args!("{name} is not a quantised type")),
                    _ => error::unsupported(format_args!("this release knows no GGUF type {type_id}")),
                }
            })
        })
    }

    /// Its number in a GGUF file, if it has one.
    pub const fn to_ggml(self) -> Option<u32> {
        self.row().1
    }

    /// The weights of a block.
    pub const fn block_len(self) -> usize {
        self.quant().spec().block_len
    }

    /// The bytes of a block, in a file.
    pub const fn block_bytes(self) -> usize {
        self.row().2
    }

    /// Whether [`quantize`](Self::quantize) can make it. IQ1 to IQ3 and E4M3 are only read.
    pub const fn can_quantize(self) -> bool {
        !matches!(self.quant(), Quant::Iq1 | Quant::Iq2 | Quant::Iq3Xxs | Quant::Iq3S | Quant::E4m3)
    }

    pub(crate) const fn quant(self) -> Quant {
        self.row().3
    }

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
    /// The weights are not whole blocks, or one is not finite, or is too large for a block's `f16` scale; a format that
    /// is [only read](Self::can_quantize).
    pub fn quantize(self, weights: &[f32]) -> Result<Vec<u8>> {
        call("QuantFormat::quantize", || {
            if !self.can_quantize() {
                return Err(error::unsupported(format_args!("this release reads {self}, but can't make it")));
            }
            let (len, size) = (self.block_len(), self.block_bytes());
            require!(
                weights.len().is_multiple_of(len),
                "{} weights are not whole {self} blocks of {len}",
                weights.len()
            );
            let mut bytes = zeroed(weights.len() / len * size)?;
            for (index, (weights, bytes)) in weights.chunks(len).zip(bytes.chunks_mut(size)).enumerate() {
                let Some(block) = fit::nearest_block(self.quant(), weights) else {
                    let worst =
                        (0..len).max_by(|&a, &b| weights[a].abs().total_cmp(&weights[b].abs())).unwrap_or(0);
                    let (at, value) = (index * len + worst, weights[worst]);
                    return Err(error::invalid(format_args!(
                        "weight {at} is {value:e}, which {self} can't hold"
                    )));
                };
                blocks::write(self, &block, bytes);
            }
            Ok(bytes)
        })
    }
}

impl fmt::Display for QuantFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.row().0)
    }
}
