//! 10,000 Kalman filters, each tracking a point in the plane, with no read between steps.

use orthant::{Cholesky, Gemm, Matrix};

const FILTERS: usize = 10_000;

/// Where target `filter` is at `time`, and its velocity.
fn truth(filter: usize, time: usize) -> [f32; 4] {
    let (vx, vy) = (filter as f32 * 0.001).sin_cos();
    [vx * time as f32, vy * time as f32, vx, vy]
}

fn main() -> orthant::Result<()> {
    const STEPS: usize = 20;
    let device = orthant::device("auto")?;
    let zeros = |rows, cols| Matrix::<f32>::zeros(&device, [FILTERS, rows, cols]);
    // Matrices with no batch are shared by all the filters.
    let shared = |rows, cols, value: &dyn Fn(usize, usize) -> f32| {
        Matrix::from_slice(
            &device,
            [rows, cols],
            &(0..rows * cols).map(|at| value(at / cols, at % cols)).collect::<Vec<_>>(),
        )
    };
    let diagonal =
        |rows, cols, value: f32| shared(rows, cols, &|row, col| if row == col { value } else { 0.0 });
    let motion = shared(4, 4, &|row, col| f32::from(col == row || col == row + 2))?;
    let (sensor, motion_noise, sensor_noise) =
        (diagonal(2, 4, 1.0)?, diagonal(4, 4, 1e-5)?, diagonal(2, 2, 1.0 / 12.0)?);

    let (mut x, mut x_ahead, mut z, mut surprise) = (zeros(4, 1)?, zeros(4, 1)?, zeros(2, 1)?, zeros(2, 1)?);
    let (mut p, mut moved_p, mut sensed_p, mut s, mut gain_t) =
        (zeros(4, 4)?, zeros(4, 4)?, zeros(2, 4)?, zeros(2, 2)?, zeros(2, 4)?);
    p.copy_from(&diagonal(4, 4, 10.0)?)?;
    let mut cholesky = Cholesky::deferred(&s)?;
    let mut random = fastrand::Rng::with_seed(1);
    for time in 1..=STEPS {
        let positions = (0..FILTERS).flat_map(|filter| truth(filter, time).into_iter().take(2));
        z.write(&positions.map(|position| position + random.f32() - 0.5).collect::<Vec<_>>())?;
        // Predict: x = F·x, and P = F·P·Fᵀ + Q.
        Gemm::new(&motion, &x).run(&mut x_ahead)?;
        Gemm::new(&motion, &p).run(&mut moved_p)?;
        Gemm::new(&moved_p, motion.t()).residual(&motion_noise).run(&mut p)?;
        // The gain K, from S·Kᵀ = H·P, where S = H·P·Hᵀ + R.
        Gemm::new(&sensor, &p).run(&mut sensed_p)?;
        Gemm::new(&sensed_p, sensor.t()).residual(&sensor_noise).run(&mut s)?;
        cholesky.refactor(&s)?;
        cholesky.solve_into(&sensed_p, &mut gain_t)?;
        // Correct: x += K·(z − H·x), and P −= K·H·P.
        Gemm::new(&sensor, &x_ahead).alpha(-1.0).residual(&z).run(&mut surprise)?;
        Gemm::new(gain_t.t(), &surprise).residual(&x_ahead).run(&mut x)?;
        Gemm::new(gain_t.t(), &sensed_p).alpha(-1.0).beta(1.0).run(&mut p)?;
    }

    // A filter whose S had ever failed would now be NaN.
    let errors = x
        .to_vec()?
        .into_iter()
        .zip((0..FILTERS).flat_map(|filter| truth(filter, STEPS)))
        .map(|(got, truth)| (got - truth).powi(2));
    let error = (errors.sum::<f32>() / (4 * FILTERS) as f32).sqrt();
    println!("RMS error after {STEPS} steps: {error:.3}");
    assert!(error < 0.1);
    Ok(())
}
