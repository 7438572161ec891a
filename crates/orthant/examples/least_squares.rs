//! Fits a parabola to noisy points.

use orthant::{Matrix, Qr};

fn main() -> orthant::Result<()> {
    const POINTS: usize = 100_000;
    let device = orthant::device("auto")?;
    let mut random = fastrand::Rng::with_seed(1);
    let xs: Vec<f32> = (0..POINTS).map(|_| 4.0 * random.f32() - 2.0).collect();
    let ys: Vec<f32> = xs.iter().map(|x| 1.0 - 2.0 * x + 0.5 * x * x + random.f32() - 0.5).collect();

    let powers: Vec<f32> = xs.iter().flat_map(|&x| [1.0, x, x * x]).collect();
    let design = Matrix::from_slice(&device, [POINTS, 3], &powers)?;
    let observations = Matrix::from_slice(&device, [POINTS, 1], &ys)?;
    let coefficients = Qr::new(&design)?.solve(&observations)?.to_vec()?;

    println!("coefficients: {coefficients:.3?}");
    assert!(coefficients.iter().zip([1.0, -2.0, 0.5]).all(|(found, truth)| (found - truth).abs() < 0.01));
    Ok(())
}
