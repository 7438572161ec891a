//! 10,000 Kalman filters, each tracking a point in the plane, with no read between steps.

use orthant::{Along, Cholesky, Gemm, Layout, Matrix};

const FILTERS: usize = 10_000;

fn main() -> orthant::Result<()> {
    const STEPS: usize = 20;
    let device = orthant::device("auto")?;
    let zeros = |rows, cols| Matrix::<f32>::zeros(&device, [FILTERS, rows, cols]);
    // Matrices with no batch are shared by all the filters.
    let diagonal = |rows, cols, value: f32| {
        Matrix::from_fn(&device, [rows, cols], |_, row, col| if row == col { value } else { 0.0 })
    };
    let motion = Matrix::from_fn(&device, [4, 4], |_, row, col| f32::from(col == row || col == row + 2))?;
    let (sensor, motion_noise, sensor_noise) =
        (diagonal(2, 4, 1.0)?, diagonal(4, 4, 1e-5)?, diagonal(2, 2, 1.0 / 12.0)?);

    // Each target's true position, and then its velocity. They start together, and fan out.
    let headings = Matrix::from_fn(&device, [FILTERS, 1, 1], |filter, _, _| filter as f32 * 0.001)?;
    let mut truth = zeros(4, 1)?;
    truth.block_mut(2..3, ..)?.assign(headings.expr().sin())?;
    truth.block_mut(3.., ..)?.assign(headings.expr().cos())?;

    let (mut x, mut x_ahead, mut z, mut surprise) = (zeros(4, 1)?, zeros(4, 1)?, zeros(2, 1)?, zeros(2, 1)?);
    let (mut p, mut moved_p, mut sensed_p, mut s, mut gain_t) =
        (zeros(4, 4)?, zeros(4, 4)?, zeros(2, 4)?, zeros(2, 2)?, zeros(2, 4)?);
    p.diagonal_mut().assign(10.0)?;
    let mut cholesky = Cholesky::deferred(&s)?;
    let (mut noise, mut random) = (zeros(2, 1)?, fastrand::Rng::with_seed(1));
    for _ in 1..=STEPS {
        // The targets move, and the sensor sees them with some noise.
        let [mut position, _, velocity, _] = truth.split_at(2, 1)?;
        position.update(|position| position + &velocity)?;
        noise.write(&std::iter::repeat_with(|| random.f32() - 0.5).take(2 * FILTERS).collect::<Vec<_>>())?;
        z.assign(position.expr() + &noise)?;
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
    let as_one_row = Layout::row_major([1, 4 * FILTERS]);
    let errors = x.view_as(as_one_row)? - truth.view_as(as_one_row)?;
    let error = (&errors * &errors).mean(Along::Both).sqrt().to_matrix::<f32>()?.to_vec()?[0];
    println!("RMS error after {STEPS} steps: {error:.3}");
    assert!(error < 0.1);
    Ok(())
}
