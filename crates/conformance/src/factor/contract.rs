//! What factorizations promise besides their residuals.

use orthant::{Cholesky, Lu, Matrix, Qr, Triangular};

use super::host::{Host, Kind};
use crate::placed::{matrix, values};
use crate::suite::{On, Scope, checks};

checks! {
    Scope::All => [refactor_forgets_the_last_matrix_and_repeats_its_bits, a_triangle_and_its_right_hand_sides_share_a_matrix],
    Scope::Defaults => [choleskys_factor_solves_from_either_side],
    Scope::Threads => [threads_share_one_factorization],
}

fn definite(on: &On, n: usize, kind: Kind) -> Matrix<f32> {
    matrix(
        &on.device,
        [n, n],
        kind.generate(orthant::DType::F32, [n, n], true, &mut fastrand::Rng::with_seed(3)).values,
    )
}

fn refactor_forgets_the_last_matrix_and_repeats_its_bits(on: &On) {
    macro_rules! check {
        ($($type:ident),+) => {$(for n in [6, 130] {
            let (good, bad) = (definite(on, n, Kind::Random), definite(on, n, Kind::Singular));
            let b = good.block(.., ..2).unwrap();
            let mut factors = $type::deferred(&bad).unwrap();
            let failed = factors.status();
            factors.refactor(&good).unwrap();
            assert!(factors.status().wait().unwrap()[0].is_ok() && !failed.wait().unwrap()[0].is_ok());
            assert_eq!(values(&factors.solve(b).unwrap()), values(&$type::new(&good).unwrap().solve(b).unwrap()));
        })+};
    }
    check!(Lu, Cholesky, Qr);
}

fn a_triangle_and_its_right_hand_sides_share_a_matrix(on: &On) {
    let mut whole = matrix::<f32>(&on.device, [2, 4], [2.0, f64::NAN, 2.0, 4.0, 1.0, 4.0, 13.0, 18.0]);
    let [left, right, _, _] = whole.split_at(2, 2).unwrap();
    Triangular::lower(&left).solve_in_place(right).unwrap();
    assert_eq!(values(whole.block(.., 2..).unwrap()), [1.0, 2.0, 3.0, 4.0]);
}

fn threads_share_one_factorization(on: &On) {
    let a = definite(on, 140, Kind::Random);
    let qr = Qr::new(&a).unwrap();
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let (a, qr) = (&a, &qr);
            scope.spawn(move || {
                for col in (0..20).skip(thread).step_by(4) {
                    let x = values(&qr.solve(a.block(.., col..=col).unwrap()).unwrap());
                    assert!(
                        x.iter().enumerate().all(|(row, value)| (value - f64::from(row == col)).abs() < 1e-4)
                    );
                }
            });
        }
    });
}

fn choleskys_factor_solves_from_either_side(on: &On) {
    let cholesky = Cholesky::new(&definite(on, 70, Kind::Random)).unwrap();
    let mut log_det = Matrix::<f32>::zeros(&on.device, [1, 1]).unwrap();
    cholesky.log_det_into(&mut log_det).unwrap();
    assert_eq!(values(&log_det), values(&cholesky.log_det().unwrap()));
    // L⁻¹·L, and then L·L⁻¹ as a solve with the transposes.
    let (mut left, mut right) = (cholesky.l().unwrap(), cholesky.l().unwrap());
    cholesky.lower().solve_in_place(&mut left).unwrap();
    cholesky.lower().t().solve_in_place(right.t_mut()).unwrap();
    for product in [&left, &right] {
        assert!((Host::identity(70) - &Host::read(product)[0]).norm() < 1e-4);
    }
}
