use std::fmt;
use std::io::{ErrorKind, Read};

use super::upload::upload;
use crate::algorithms::quant_gemm;
use crate::backend::quant::Weights;
use crate::backend::{Contents, Format, Real, Storage};
use crate::error::{call, require};
use crate::runtime::error;
use crate::{Device, Element, MatMut, Operand, QuantFormat, Result, Shape};

/// A batch of quantised matrices on a device: a layer's weights, as [outputs, inputs]. It never changes.
///
/// Blocks run along each row, and a [`Gemm`](crate::Gemm) must sum along the rows too: `x·Wᵀ` or `W·x`,
/// where `x` is `f16`, `bf16` or `f32`. It takes at most 6% more memory than its blocks do in a file, unless
/// its [`QuantFormat`] says otherwise.
///
/// ```
/// # use orthant::{Gemm, Matrix, Precision, QuantFormat, QuantMatrix};
/// # let device = orthant::device("auto")?;
/// let tensor = QuantFormat::Q4K.quantize(&[0.5; 3 * 256])?;
/// let weights = QuantMatrix::from_bytes(&device, QuantFormat::Q4K, [3, 256], &tensor)?;
/// let x = Matrix::from_slice(&device, [1, 256], &[1.0f32; 256])?;
/// let mut y = Matrix::<f32>::zeros(&device, [1, 3])?;
/// Gemm::new(&x, weights.t()).precision(Precision::Fast).run(&mut y)?;
/// assert!(y.to_vec()?.iter().all(|sum| (sum - 128.0).abs() < 1.0));
/// # Ok::<(), orthant::Error>(())
/// ```
pub struct QuantMatrix {
    codes: Storage,
    scales: Storage,
    format: QuantFormat,
    shape: Shape,
    f16_bound: f32,
    device: Device,
}

/// The size of `shape` in a file.
fn file_bytes(format: QuantFormat, shape: Shape) -> Result<u128> {
    shape.check()?;
    let spec = format.quant().spec();
    require!(
        shape.cols().is_multiple_of(spec.block_len),
        "rows of {} weights are not whole {format} blocks of {}",
        shape.cols(),
        spec.block_len
    );
    Ok([shape.batch(), shape.rows(), shape.cols() / spec.block_len, format.block_bytes()]
        .iter()
        .map(|&len| len as u128)
        .product())
}

impl QuantMatrix {
    /// A copy of `bytes`, which are blocks as they stand in a GGUF file. Any bytes are valid blocks.
    ///
    /// GGUF lists a tensor's dimensions from the innermost, so its `[4096, 14336]` is `[14336, 4096]` here.
    ///
    /// # Errors
    /// Rows that are not whole blocks, the wrong number of bytes, a dimension of 2³¹ or more, or no memory.
    pub fn from_bytes(
        on: &Device,
        format: QuantFormat,
        shape: impl Into<Shape>,
        bytes: &[u8],
    ) -> Result<Self> {
        let shape = shape.into();
        call("QuantMatrix::from_bytes", || {
            let needed = file_bytes(format, shape)?;
            require!(
                needed == bytes.len() as u128,
                "{shape} of {format} takes {needed} bytes, but there are {}",
                bytes.len()
            );
            Self::from_reader(on, format, shape, bytes)
        })
    }

    /// Like [`from_bytes`](Self::from_bytes), with only a few MiB on the host at a time. It reads the
    /// matrix's bytes and no more, so `&mut file` can go on to the next tensor.
    ///
    /// # Errors
    /// Those of `from_bytes`. A reader that fails or ends early is an [`InvalidArgument`](crate::Error::InvalidArgument).
    pub fn from_reader(
        on: &Device,
        format: QuantFormat,
        shape: impl Into<Shape>,
        mut reader: impl Read,
    ) -> Result<Self> {
        call("QuantMatrix::from_reader", || Self::read(on, format, shape.into(), &mut reader))
    }

    pub(super) fn read(
        on: &Device,
        format: QuantFormat,
        shape: Shape,
        reader: &mut dyn Read,
    ) -> Result<Self> {
        let (needed, spec) = (file_bytes(format, shape)?, format.quant().spec());
        if shape.len().is_none_or(|len| len > isize::MAX as usize) {
            return Err(error::out_of_memory(format_args!(
                "{shape} of {format} is more than can be addressed"
            )));
        }
        let all_rows = if shape.is_empty() { 0 } else { shape.batch() * shape.rows() };
        let storage = |format, len| {
            Storage::new(&*on.0, format, [all_rows, shape.cols() / spec.block_len, len], Contents::Any)
        };
        let (codes, scales) =
            (storage(Format::U32, spec.code_words())?, storage(Format::F16, spec.scale_halves())?);
        let mut matrix = Self { codes, scales, format, shape, f16_bound: 0.0, device: on.clone() };
        if all_rows > 0 {
            matrix.f16_bound = upload(&*on.0, format, &matrix.weights(), &mut |piece| {
                reader.read_exact(piece).map_err(|cause| match cause.kind() {
                    ErrorKind::UnexpectedEof => error::invalid(format_args!(
                        "{shape} of {format} takes {needed} bytes, but the reader ended sooner"
                    )),
                    _ => error::invalid(format_args!("the reader failed: {cause}")),
                })
            })?;
        }
        Ok(matrix)
    }

    pub(crate) fn weights(&self) -> Weights<'_> {
        let (codes, scales) = (self.codes.view(), self.scales.view());
        Weights { quant: self.format.quant(), shape: self.shape.0, codes, scales, f16_bound: self.f16_bound }
    }

    /// The number of matrices, rows and columns.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The device that holds the blocks.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The layout of the blocks.
    pub fn format(&self) -> QuantFormat {
        self.format
    }

    /// The transpose of each matrix, with no copy: the B of `x·Wᵀ`.
    pub fn t(&self) -> Operand<'_> {
        let whole = Operand::from(self);
        Operand { raw: whole.raw.t(), is_transposed: true, ..whole }
    }

    /// Makes row `i` of `out` the weights of row `rows[i]`, as for an embedding. Rows are counted through the batch.
    ///
    /// ```
    /// # use orthant::{Matrix, QuantFormat, QuantMatrix};
    /// # let device = orthant::device("auto")?;
    /// let tensor = QuantFormat::Q8_0.quantize(&[[1.0; 32], [2.0; 32]].concat())?;
    /// let table = QuantMatrix::from_bytes(&device, QuantFormat::Q8_0, [2, 32], &tensor)?;
    /// let mut embedded = Matrix::<f32>::zeros(&device, [1, 32])?;
    /// table.decode_rows(&[1], &mut embedded)?;
    /// assert!((embedded.to_vec()?[0] - 2.0).abs() < 0.01);
    /// # Ok::<(), orthant::Error>(())
    /// ```
    ///
    /// # Errors
    /// A row past the end; an `out` that is not `[rows.len(), cols]`, is `f64`, or is on another device; a failed device.
    pub fn decode_rows<'o, T: Element>(&self, rows: &[usize], out: impl Into<MatMut<'o, T>>) -> Result<()> {
        let out = out.into().inner;
        call("QuantMatrix::decode_rows", || {
            out.device.check_reaches("the quantised matrix", &self.device)?;
            let (wanted, all_rows) = (
                Shape::from([rows.len(), self.shape.cols()]),
                self.shape.batch().saturating_mul(self.shape.rows()),
            );
            require!(out.shape() == wanted, "the output is {}, but the rows are {wanted}", out.shape());
            require!(
                out.raw.format.is_float(),
                "the output is {}, but weights are real floats",
                out.raw.format.name()
            );
            require!(out.raw.format.real() == Real::F32, "the output is f64, but f64 goes with f64 only");
            if let Some(row) = rows.iter().find(|&&row| row >= all_rows) {
                return Err(error::invalid(format_args!("row {row} is not within 0..{all_rows}")));
            }
            if out.raw.is_empty() {
                Ok(())
            } else {
                quant_gemm::decode_rows(&*out.device.0, &self.weights(), rows, out.raw)
            }
        })
    }
}

impl<'a> From<&'a QuantMatrix> for Operand<'a> {
    fn from(matrix: &'a QuantMatrix) -> Self {
        Self {
            device: &matrix.device,
            raw: matrix.weights().as_if_decoded(),
            quantised: Some(matrix),
            is_transposed: false,
        }
    }
}

impl fmt::Debug for QuantMatrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("QuantMatrix");
        fields
            .field("format", &self.format)
            .field("shape", &self.shape)
            .field("device", &self.device.name())
            .finish()
    }
}
