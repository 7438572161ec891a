//! 8-bit floats whose scales lie apart from them, as in a safetensors file.

use std::io::{self, Read};

use crate::backend::quant::GROUP;
use crate::error::{call, require};
use crate::{Device, QuantFormat, QuantMatrix, Result, Shape};

impl QuantMatrix {
    /// Weights from e4m3 `codes`, in row-major order, each of which is multiplied by its tile's scale.
    ///
    /// `scales` has one for each `tile` of rows and columns, in row-major order, and the last tiles may be short. So a
    /// tile of `[rows, cols]` is one scale for each matrix, `[1, cols]` one for each row, and `[128, 128]` is DeepSeek's.
    ///
    /// ```
    /// # use orthant::{Matrix, QuantMatrix};
    /// # let device = orthant::device("auto")?;
    /// let ones = [0x38; 2 * 32];
    /// let weights = QuantMatrix::from_e4m3(&device, [2, 32], &ones, [1, 32], &[0.5, 3.0])?;
    /// let mut row = Matrix::<f32>::zeros(&device, [1, 32])?;
    /// weights.decode_rows(&[1], &mut row)?;
    /// assert_eq!(row.to_vec()?, [3.0; 32]);
    /// # Ok::<(), orthant::Error>(())
    /// ```
    ///
    /// # Errors
    /// Rows or tiles that are not whole multiples of 32 weights wide, the wrong number of codes or scales, or no memory.
    pub fn from_e4m3(
        on: &Device,
        shape: impl Into<Shape>,
        codes: &[u8],
        tile: [usize; 2],
        scales: &[f32],
    ) -> Result<Self> {
        let (shape @ Shape([batch, rows, cols]), [height, width]) = (shape.into(), tile);
        call("QuantMatrix::from_e4m3", || {
            require!(
                shape.len() == Some(codes.len()),
                "the weights are {shape}, but there are {} codes",
                codes.len()
            );
            require!(
                height > 0 && width > 0 && width.is_multiple_of(GROUP),
                "a tile is {height}×{width}, but must have some rows, and a multiple of {GROUP} columns"
            );
            let (down, across) = (rows.div_ceil(height), cols.div_ceil(width));
            require!(
                batch.saturating_mul(down).saturating_mul(across) == scales.len(),
                "{shape} has {down}×{across} tiles of {height}×{width} in each matrix, but there are {} scales",
                scales.len()
            );
            let bytes = (0..).step_by(GROUP).zip(codes.chunks(GROUP)).flat_map(|(at, codes): (usize, _)| {
                let scale = scales
                    [(at / cols / rows * down + at / cols % rows / height) * across + at % cols / width];
                scale.to_le_bytes().into_iter().chain(codes.iter().copied())
            });
            Self::read(on, QuantFormat::E4m3, shape, &mut Bytes(bytes))
        })
    }
}

struct Bytes<I>(I);

impl<I: Iterator<Item = u8>> Read for Bytes<I> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        Ok(into.iter_mut().zip(&mut self.0).map(|(place, byte)| *place = byte).count())
    }
}
