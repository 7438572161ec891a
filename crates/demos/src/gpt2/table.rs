//! A layer's weights, in whichever format was asked for.

use anyhow::Result;
use orthant::{
    Device, Element, Gemm, MatMut, MatRef, Matrix, Operand, Precision, QuantFormat, QuantMatrix, bf16, f16,
};
use rayon::prelude::*;

/// How weights are kept on the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
#[expect(missing_docs)]
pub enum Storage {
    F32,
    F16,
    Bf16,
    #[value(name = "q8_0")]
    Q8_0,
    #[value(name = "q4_0")]
    Q4_0,
    #[value(name = "q4_k")]
    Q4K,
    #[value(name = "q5_k")]
    Q5K,
    #[value(name = "q6_k")]
    Q6K,
}

/// A row of weights for each output.
#[derive(Debug)]
pub(super) enum Table {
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

fn copy_rows<T: Element>(from: &Matrix<T>, rows: &[usize], mut to: MatMut<'_, f32>) -> orthant::Result<()> {
    rows.iter().enumerate().try_for_each(|(at, &row)| {
        to.view_mut().block_mut(at..=at, ..)?.copy_from(from.block(row..=row, ..)?)
    })
}

impl Table {
    pub fn new(device: &Device, storage: Storage, weights: MatRef<'_, f32>) -> Result<Self> {
        let format = match storage {
            Storage::F32 => return converted(device, weights).map(Self::F32),
            Storage::F16 => return converted(device, weights).map(Self::F16),
            Storage::Bf16 => return converted(device, weights).map(Self::Bf16),
            Storage::Q8_0 => QuantFormat::Q8_0,
            Storage::Q4_0 => QuantFormat::Q4_0,
            Storage::Q4K => QuantFormat::Q4K,
            Storage::Q5K => QuantFormat::Q5K,
            Storage::Q6K => QuantFormat::Q6K,
        };
        let values = weights.to_vec()?;
        let blocks: Vec<_> =
            values.par_chunks(WEIGHTS_A_TASK).map(|part| format.quantize(part)).collect::<Result<_, _>>()?;
        Ok(Self::Quantised(QuantMatrix::from_bytes(device, format, weights.shape(), &blocks.concat())?))
    }

    /// `x·Wᵀ`. Quantised weights are so coarse that rounding `x` adds little.
    pub fn times<'a>(&'a self, x: MatRef<'a, f32>) -> Gemm<'a> {
        let (transposed, precision): (Operand<'a>, _) = match self {
            Self::F32(matrix) => (matrix.t().into(), Precision::Full),
            Self::F16(matrix) => (matrix.t().into(), Precision::Full),
            Self::Bf16(matrix) => (matrix.t().into(), Precision::Full),
            Self::Quantised(matrix) => (matrix.t(), Precision::Fast),
        };
        Gemm::new(x, transposed).precision(precision)
    }

    /// Makes row `i` of `to` the weights of `rows[i]`.
    pub fn look_up(&self, rows: &[usize], to: MatMut<'_, f32>) -> orthant::Result<()> {
        match self {
            Self::F32(matrix) => copy_rows(matrix, rows, to),
            Self::F16(matrix) => copy_rows(matrix, rows, to),
            Self::Bf16(matrix) => copy_rows(matrix, rows, to),
            Self::Quantised(matrix) => matrix.decode_rows(rows, to),
        }
    }
}
