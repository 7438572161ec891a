//! Regression with a Gaussian process: its log-likelihood, and its prediction at a new point.

use std::f32::consts::TAU;

use orthant::{Along, Cholesky, Expr, Matrix};

const NOISE: f32 = 0.1;

/// The covariances of points that lie `apart`.
fn covariance(apart: Expr<'_>) -> Expr<'_> {
    (&apart * &apart * -0.5).exp()
}

fn main() -> orthant::Result<()> {
    const N: usize = 500;
    let device = orthant::device("auto")?;
    let mut random = fastrand::Rng::with_seed(1);
    let x = Matrix::from_fn(&device, [N, 1], |_, row, _| 10.0 * row as f32 / N as f32)?;
    let errors = Matrix::from_fn(&device, [N, 1], |_, _, _| NOISE * 12f32.sqrt() * (random.f32() - 0.5))?;

    // A column minus a row broadcasts to every pair of points.
    let mut kernel: Matrix<f32> = covariance(&x - x.t()).to_matrix()?;
    kernel.diagonal_mut().update(|own| own + NOISE * NOISE)?;
    let cholesky = Cholesky::new(&kernel)?;

    // Solving with L whitens the observations y, and the new point's covariances k.
    let new_x = 2.5f32;
    let mut sides = Matrix::<f32>::zeros(&device, [N, 2])?;
    sides.block_mut(.., ..1)?.assign(x.expr().sin() + &errors)?;
    sides.block_mut(.., 1..)?.assign(covariance(&x - new_x))?;
    cholesky.lower().solve_in_place(&mut sides)?;
    let (y, k, log_det) = (sides.block(.., ..1)?, sides.block(.., 1..)?, cholesky.log_det()?);

    let read = |value: Expr<'_>| Ok::<_, orthant::Error>(value.to_matrix::<f32>()?.to_vec()?[0]);
    let log_likelihood = read(((y * y).sum(Along::Both) + &log_det + N as f32 * TAU.ln()) * -0.5)?;
    let mean = read((y * k).sum(Along::Both))?;
    let spread = read((Expr::from(1.0) - (k * k).sum(Along::Both)).sqrt())?;

    println!("log-likelihood: {log_likelihood:.1}; at {new_x}: {mean:.3} ± {spread:.3}");
    assert!((mean - new_x.sin()).abs() < 4.0 * spread && (350.0..450.0).contains(&log_likelihood));
    Ok(())
}
