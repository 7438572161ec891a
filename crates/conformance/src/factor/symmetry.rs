//! What Cholesky makes of the upper triangle.

use orthant::{Cholesky, Error, Matrix, Status, SymmetricEigen};

use super::host::{Host, Kind};
use super::{Real, in_each_real};
use crate::placed::{matrix, values};
use crate::suite::{On, Scope, checks};
use crate::target::Role;

checks! {
    Scope::All => [asymmetry_is_a_status_and_drift_is_not, the_inverse_is_symmetric_bit_for_bit],
    Scope::Defaults => [a_zero_diagonal_allows_for_rounding, from_lower_never_reads_the_upper_triangle],
}

fn asymmetry_is_a_status_and_drift_is_not(on: &On) {
    fn check<T: Real>(on: &On, n: usize) {
        let mut random = fastrand::Rng::with_seed(n as u64);
        let a = Kind::Uneven.generate(T::DTYPE, [n, n], true, &mut random);
        let scale = |row: usize, col: usize| (a[[row, row]] * a[[col, col]]).sqrt();
        let row = random.usize(1..n);
        let pairs = [[0, n - 1], [n - 2, n - 1], [random.usize(..row), row]];
        let changed = |at: [usize; 2], by: f64| {
            a.map(|row, col, value| if [row, col] == at { value + by * scale(row, col) } else { value })
        };
        let sound = [
            a.clone(),
            a.map(|row, col, value| if row >= col { value } else { 0.0 }),
            a.map(|row, col, value| if row == col { value } else { 0.0 }),
            a.map(|row, col, value| if row < col { value + 0.09 * scale(row, col) } else { value }),
        ];
        let unsound = [
            a.map(|row, col, value| if row <= col { value } else { 0.0 }),
            a.map(
                |row, col, value| if row == col { value } else { f64::from([row, col] == pairs[2]) * 1e-9 },
            ),
            changed(pairs[0], 0.11),
            changed(pairs[1], -0.11),
            changed(pairs[2], 0.11),
            changed(pairs[2], f64::NAN),
        ];
        let expected = [vec![Status::Ok; sound.len()], vec![Status::NotSymmetric; unsound.len()]].concat();
        let all = Vec::from_iter(sound.into_iter().chain(unsound));
        let upload = |all: &[Host]| {
            matrix::<T>(&on.device, [all.len(), n, n], all.iter().flat_map(|a| a.values.clone()))
        };
        let (by_rows, by_columns) = (upload(&all), upload(&Vec::from_iter(all.iter().map(Host::t))));
        for view in [by_rows.view(), by_columns.t()] {
            let cholesky = Cholesky::deferred(view).unwrap();
            assert_eq!(cholesky.status().wait().unwrap(), expected, "{n} in {}", T::DTYPE);
            let log_dets = values(&cholesky.log_det().unwrap());
            assert!(
                log_dets.iter().zip(&expected).all(|(log_det, status)| log_det.is_nan() != status.is_ok())
            );
        }
        assert!(Cholesky::new(by_rows.batches(8..9).unwrap()).is_err());
    }
    let sizes: &[_] = if on.target.role == Role::Tiny { &[2, 9, 37] } else { &[2, 9, 32, 37, 64, 101, 150] };
    for &n in on.thinned(2, sizes) {
        in_each_real!(on, check(on, n));
    }
}

/// As a graph's normalised adjacency matrix has.
fn a_zero_diagonal_allows_for_rounding(on: &On) {
    for n in [2, 50] {
        let with_drift = |drift: f64| {
            let sides = (0..n * n).map(|at| (at / n).cmp(&(at % n)));
            matrix::<f32>(
                &on.device,
                [n, n],
                sides.map(|side| [0.3 + drift, 0.0, 0.3][(side as i8 + 1) as usize]),
            )
        };
        let largest =
            values(SymmetricEigen::values_only(&with_drift(1e-7)).unwrap().values().unwrap())[n - 1];
        assert!((largest - 0.3 * (n - 1) as f64).abs() < 1e-4, "{largest}");
        let error = SymmetricEigen::values_only(&with_drift(1e-3)).unwrap_err();
        assert!(matches!(error, Error::Numerical { status: Status::NotSymmetric, .. }));
    }
}

fn from_lower_never_reads_the_upper_triangle(on: &On) {
    for values_given in [[4.0, 2.0, 0.0, 3.0], [4.0, -2.0, 2.0, 3.0]] {
        let a = matrix::<f32>(&on.device, [2, 2], values_given);
        let error = Cholesky::new(&a).unwrap_err();
        assert!(matches!(error, Error::Numerical { status: Status::NotSymmetric, .. }));
        assert!(error.to_string().contains("from_lower"), "{error}");
        let mut cholesky = Cholesky::from_lower(&a).unwrap();
        cholesky.refactor(&a).unwrap();
        assert_eq!(cholesky.status().wait().unwrap(), [Status::Ok]);
        assert_eq!(values(&cholesky.l().unwrap())[..3], [2.0, 0.0, values_given[2] / 2.0]);
    }
}

fn the_inverse_is_symmetric_bit_for_bit(on: &On) {
    let small = Host { rows: 3, cols: 3, values: vec![4.0, 1.0, 2.0, 1.0, 3.0, 1.0, 2.0, 1.0, 5.0] };
    for a in
        [small, Kind::Random.generate(orthant::DType::F32, [50, 50], true, &mut fastrand::Rng::with_seed(1))]
    {
        let a: Matrix<f32> = matrix(&on.device, [a.rows, a.cols], a.values);
        let inverse = Cholesky::new(&a).unwrap().inverse().unwrap();
        assert_eq!(values(&inverse), values(inverse.t()));
    }
}
