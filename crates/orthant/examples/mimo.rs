//! MMSE detection on 10,000 MIMO channels at once, in each of which 8 antennas hear 4 streams of QPSK symbols.

use orthant::{Along, Cholesky, Expr, Gemm, Layout, Matrix, c32};

const CHANNELS: usize = 10_000;
const ANTENNAS: usize = 8;
const STREAMS: usize = 4;
/// What each stream sends while its channel stays the same.
const SYMBOLS: usize = 14;
/// The noise's variance at an antenna. A symbol's is 1.
const NOISE: f32 = 0.1;

fn main() -> orthant::Result<()> {
    let (device, mut random) = (orthant::device("auto")?, fastrand::Rng::with_seed(1));
    let mut gaussian = |rows, cols, variance: f32| {
        Matrix::from_fn(&device, [CHANNELS, rows, cols], |_, _, _| {
            c32::from_polar(
                (-variance * (1.0 - random.f32()).ln()).sqrt(),
                std::f32::consts::TAU * random.f32(),
            )
        })
    };
    // Rayleigh fading, and what the antennas receive: y = H·x + noise.
    let (h, mut y) = (gaussian(ANTENNAS, STREAMS, 1.0)?, gaussian(ANTENNAS, SYMBOLS, NOISE)?);
    let sent: Matrix<c32> = nearest_symbol(gaussian(STREAMS, SYMBOLS, 1.0)?.expr()).to_matrix()?;
    Gemm::new(&h, &sent).beta(1.0).run(&mut y)?;

    // The estimate solves (Hᴴ·H + σ²·I)·x = Hᴴ·y.
    let mut gram = Matrix::<c32>::zeros(&device, [CHANNELS, STREAMS, STREAMS])?;
    gram.diagonal_mut().assign(NOISE)?;
    Gemm::new(h.adjoint(), &h).beta(1.0).run(&mut gram)?;
    let estimate = Cholesky::new(&gram)?.solve(&orthant::matmul(h.adjoint(), &y)?)?;

    let as_one_row = Layout::row_major([1, CHANNELS * STREAMS * SYMBOLS]);
    let is_wrong = nearest_symbol(estimate.view_as(as_one_row)?.expr()).ne(sent.view_as(as_one_row)?);
    let rate = is_wrong.mean(Along::Both).to_matrix::<f32>()?.to_vec()?[0];
    println!("symbol error rate over {CHANNELS} channels: {rate:.1e}");
    assert!(rate < 1e-3);
    Ok(())
}

/// The nearest of (±1 ± i)/√2.
fn nearest_symbol<'a>(value: Expr<'a>) -> Expr<'a> {
    let level = std::f32::consts::FRAC_1_SQRT_2;
    let nearest = |part: Expr<'a>| part.lt(0.0).select(-level, level);
    Expr::complex(nearest(value.clone().re()), nearest(value.im()))
}
