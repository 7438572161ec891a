//! A layer's weights, in whichever format was asked for.

use std::str::FromStr;

use anyhow::Result;
use orthant::{
    Device, Element, Gemm, MatRef, Matrix, Operand, Precision, QuantFormat, QuantMatrix, bf16, f16,
};
use rayon::prelude::*;

/// How weights are kept on the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Storage {
    F32,
    F16,
    Bf16,
    Quantised(QuantFormat),
}

impl FromStr for Storage {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let floats = [("f32", Self::F32), ("f16", Self::F16), ("bf16", Self::Bf16)]
            .map(|(name, own)| (name.into(), own));
        let formats = QuantFormat::ALL.iter().filter(|format| format.can_quantize());
        let all = Vec::from_iter(
            floats
                .into_iter()
                .chain(formats.map(|&own| (own.to_string().to_lowercase(), Self::Quantised(own)))),
        );
        let found = all.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|&(_, storage)| storage);
        found.ok_or_else(|| {
            format!("it is none of {}", Vec::from_iter(all.iter().map(|(name, _)| &**name)).join(", "))
        })
    }
}

impl Storage {
    /// Itself, unless rows of `cols` are not whole blocks of 256. Then it is the format of 32 that llama.cpp would take.
    pub(crate) fn fitting(self, cols: usize) -> Self {
        match self {
            Self::Quantised(format)
                if format.block_len() > 32 && !cols.is_multiple_of(format.block_len()) =>
            {
                Self::Quantised(match format {
                    QuantFormat::Q6K => QuantFormat::Q8_0,
                    QuantFormat::Q5K => QuantFormat::Q5_1,
                    QuantFormat::Q4K => QuantFormat::Q5_0,
                    _ => QuantFormat::Iq4Nl,
                })
            }
            _ => self,
        }
    }
}

/// A row of weights for each output.
#[derive(Debug)]
pub(crate) enum Table {
    F32(Matrix<f32>),
    F16(Matrix<f16>),
    Bf16(Matrix<bf16>),
    Quantised(QuantMatrix),
}

/// Whole blocks of every format.
const WEIGHTS_A_TASK: usize = 1 << 16;

fn converted<T: Element>(device: &Device, from: MatRef<'_, f32>) -> Result<Matrix<T>> {
    let mut matrix = Matrix::zeros(device, from.shape())?;
    matrix.copy_from(from)?;
    Ok(matrix)
}

impl Table {
    pub fn new(device: &Device, storage: Storage, weights: MatRef<'_, f32>) -> Result<Self> {
        let format = match storage {
            Storage::F32 => return converted(device, weights).map(Self::F32),
            Storage::F16 => return converted(device, weights).map(Self::F16),
            Storage::Bf16 => return converted(device, weights).map(Self::Bf16),
            Storage::Quantised(format) => format,
        };
        let values = weights.to_vec()?;
        let blocks: Vec<_> =
            values.par_chunks(WEIGHTS_A_TASK).map(|part| format.quantize(part)).collect::<Result<_, _>>()?;
        Ok(Self::Quantised(QuantMatrix::from_bytes(device, format, weights.shape(), &blocks.concat())?))
    }

    /// For `gather_rows`.
    pub fn rows(&self) -> Operand<'_> {
        match self {
            Self::F32(matrix) => matrix.into(),
            Self::F16(matrix) => matrix.into(),
            Self::Bf16(matrix) => matrix.into(),
            Self::Quantised(matrix) => matrix.into(),
        }
    }

    /// `x·Wᵀ`. Quantised weights are so coarse that rounding `x` adds little.
    pub fn times<'a>(&'a self, x: impl Into<Operand<'a>>) -> Gemm<'a> {
        match self {
            Self::F32(matrix) => Gemm::new(x, matrix.t()),
            Self::F16(matrix) => Gemm::new(x, matrix.t()),
            Self::Bf16(matrix) => Gemm::new(x, matrix.t()),
            Self::Quantised(matrix) => Gemm::new(x, matrix.t()).precision(Precision::Fast),
        }
    }
}

/// `x·weightᵀ + bias`.
#[derive(Debug)]
pub(crate) struct Linear {
    pub weight: Table,
    pub bias: Option<Matrix<f32>>,
}

impl Linear {
    pub fn of<'a>(&'a self, x: &'a Matrix<f32>) -> Gemm<'a> {
        self.bias.iter().fold(self.weight.times(x), Gemm::bias)
    }
}
