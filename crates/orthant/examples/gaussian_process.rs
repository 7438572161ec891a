//! Regression with a Gaussian process: its log-likelihood, and its prediction at a new point.

use orthant::{Cholesky, Matrix, matmul};

const NOISE: f32 = 0.1;

fn covariance(a: f32, b: f32) -> f32 {
    (-0.5 * (a - b).powi(2)).exp()
}

fn main() -> orthant::Result<()> {
    const N: usize = 500;
    let device = orthant::device("auto")?;
    let mut random = fastrand::Rng::with_seed(1);
    let xs: Vec<f32> = (0..N).map(|i| 10.0 * i as f32 / N as f32).collect();
    let ys: Vec<f32> = xs.iter().map(|x| x.sin() + NOISE * 12f32.sqrt() * (random.f32() - 0.5)).collect();

    let entry =
        |at: usize| covariance(xs[at / N], xs[at % N]) + if at / N == at % N { NOISE * NOISE } else { 0.0 };
    let kernel = Matrix::from_slice(&device, [N, N], &(0..N * N).map(entry).collect::<Vec<_>>())?;
    let cholesky = Cholesky::new(&kernel)?;

    // With L·V = [y, k], where k is the new point's covariances, VᵀV holds every product that is needed.
    let new_x = 2.5;
    let sides: Vec<f32> = xs.iter().zip(&ys).flat_map(|(&x, &y)| [y, covariance(x, new_x)]).collect();
    let mut whitened = Matrix::from_slice(&device, [N, 2], &sides)?;
    cholesky.lower().solve_in_place(&mut whitened)?;
    let products = matmul(whitened.t(), &whitened)?.to_vec()?;
    let (fit, mean, variance) = (products[0], products[1], covariance(new_x, new_x) - products[3]);
    let log_likelihood =
        -0.5 * (fit + cholesky.log_det()?.to_vec()?[0] + N as f32 * std::f32::consts::TAU.ln());

    println!("log-likelihood: {log_likelihood:.1}; at {new_x}: {mean:.3} ± {:.3}", variance.sqrt());
    assert!((mean - new_x.sin()).abs() < 4.0 * variance.sqrt() && (350.0..450.0).contains(&log_likelihood));
    Ok(())
}
