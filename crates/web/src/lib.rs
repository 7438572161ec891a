//! The arithmetic behind `page/`. Every result is awaited, as a browser demands.

mod picture;

use orthant::{Activation, Device, Gemm, Lu, Matrix};
use wasm_bindgen::prelude::*;

/// An open device.
#[wasm_bindgen]
#[derive(Debug)]
pub struct Backend(Device);

/// A product whose matrices stay on their device between runs.
#[wasm_bindgen]
#[derive(Debug)]
pub struct Product([Matrix<f32>; 3]);

fn random(seed: u64, [rows, cols]: [usize; 2]) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed).fork();
    (0..rows * cols).map(|_| random.f32() * 2.0 - 1.0).collect()
}

#[wasm_bindgen]
impl Backend {
    /// Opens `"cpu"` or `"wgpu"`.
    pub async fn open(name: &str) -> Result<Backend, JsError> {
        Ok(Self(orthant::device_async(name).await?))
    }

    /// The device's name.
    pub fn name(&self) -> String {
        self.0.name().into()
    }

    fn random(&self, seed: u64, shape: [usize; 2]) -> orthant::Result<Matrix<f32>> {
        Matrix::from_slice(&self.0, shape, &random(seed, shape))
    }

    /// `gelu(x·Wᵀ + bias)` for the same random 100×300 `x` and 200×300 `W` on every device.
    pub async fn layer(&self) -> Result<Vec<f32>, JsError> {
        let [x, weights, bias] =
            [self.random(1, [100, 300])?, self.random(2, [200, 300])?, self.random(3, [1, 200])?];
        let mut y = Matrix::<f32>::zeros(&self.0, [100, 200])?;
        Gemm::new(&x, weights.t()).bias(&bias).activation(Activation::Gelu).run(&mut y)?;
        Ok(y.read().await?)
    }

    /// The solution, by LU, of the same well-conditioned system of 200 equations on every device.
    pub async fn solution(&self) -> Result<Vec<f32>, JsError> {
        let mut a = random(4, [200, 200]);
        // Large elements away from the diagonal, so that rows must be swapped.
        (0..200).for_each(|row| a[row * 200 + (row + 7) % 200] += 30.0);
        let lu = Lu::deferred(&Matrix::from_slice(&self.0, [200, 200], &a)?)?;
        let x = lu.solve(&self.random(5, [200, 1])?)?;
        match lu.status().await?[0] {
            status if status.is_ok() => Ok(x.read().await?),
            status => Err(JsError::new(&format!("the matrix is {status}"))),
        }
    }

    /// A product of two random n×n matrices.
    pub fn product(&self, n: usize) -> Result<Product, JsError> {
        Ok(Product([self.random(6, [n, n])?, self.random(7, [n, n])?, Matrix::zeros(&self.0, [n, n])?]))
    }
}

#[wasm_bindgen]
impl Product {
    /// Multiplies this many times, and resolves when the device is done.
    pub async fn run(&mut self, times: usize) -> Result<(), JsError> {
        let [a, b, out] = &mut self.0;
        (0..times).try_for_each(|_| Gemm::new(&*a, &*b).run(&mut *out))?;
        Ok(out.device().finish().await?)
    }
}
