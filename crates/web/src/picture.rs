//! A picture's best approximation of each rank.

use orthant::{Layout, Matrix, Svd, matmul};
use wasm_bindgen::prelude::*;

use crate::Backend;

/// The SVDs of a picture's red, green and blue, which stay on their device.
#[wasm_bindgen]
#[derive(Debug)]
pub struct Picture(Svd<f32>);

#[wasm_bindgen]
impl Backend {
    /// Decomposes a picture, given as a canvas has it: four bytes for each pixel, row after row.
    pub async fn picture(&self, pixels: Vec<u8>, height: usize, width: usize) -> Result<Picture, JsError> {
        let values: Vec<_> = pixels.into_iter().map(f32::from).collect();
        let interleaved = Matrix::from_slice(&self.0, [height, 4 * width], &values)?;
        let colours = Layout::strided([3, height, width], [1, 4 * width as isize, 4], 0);
        let svd = Svd::deferred(interleaved.view_as(colours)?)?;
        match svd.status().await?.into_iter().find(|status| !status.is_ok()) {
            None => Ok(Picture(svd)),
            Some(status) => Err(JsError::new(&format!("the picture is {status}"))),
        }
    }
}

#[wasm_bindgen]
impl Picture {
    /// The pixels, as they were given, from the `rank` largest singular values of each colour.
    pub async fn of_rank(&self, rank: usize) -> Result<Vec<u8>, JsError> {
        let weighted: Matrix<f32> =
            (self.0.u()?.block(.., ..rank)? * self.0.values()?.block(.., ..rank)?).to_matrix()?;
        let colours = matmul(&weighted, self.0.vt()?.block(..rank, ..)?)?.read().await?;
        let area = colours.len() / 3;
        let pixel = |at: usize| {
            [0, 1, 2, 3]
                .map(|colour| colours.get(colour * area + at).map_or(255, |value| value.round() as u8))
        };
        Ok((0..area).flat_map(pixel).collect())
    }
}
