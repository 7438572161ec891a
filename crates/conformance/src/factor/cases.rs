//! Inputs that have broken other libraries' factorizations.

use orthant::{Cholesky, Device, Error, Lu, Matrix, Qr, Status};

use super::host::Host;
use super::{Real, in_each_real};
use crate::placed::{matrix, values};
use crate::suite::{On, Scope, checks};
use crate::target::Backend;

checks! {
    Scope::All => [
        q_is_not_transposed,
        no_threshold_is_absolute,
        norms_neither_overflow_nor_underflow,
        a_value_that_is_not_finite_is_a_status,
        an_overflow_in_the_factors_is_a_status,
        one_bad_matrix_leaves_the_others_right,
        rank_deficient_least_squares_is_an_error,
        equal_rows_give_an_exact_zero_pivot,
    ],
    Scope::Only(Backend::Cpu) => [lu_finds_a_value_that_is_not_finite_in_any_place],
}

fn from_fn<T: Real>(device: &Device, n: usize, value: impl FnMut(usize, usize) -> f64) -> Matrix<T> {
    matrix(device, [n, n], Host::from_fn(n, n, value).values)
}

/// What LU, Cholesky and QR say of one matrix.
fn statuses<T: Real>(a: &Matrix<T>) -> [Status; 3] {
    let pending = [
        Lu::deferred(a).unwrap().status(),
        Cholesky::deferred(a).unwrap().status(),
        Qr::deferred(a).unwrap().status(),
    ];
    pending.map(|statuses| statuses.wait().unwrap()[0])
}

#[track_caller]
fn assert_near(got: &[f64], expected: &[f64]) {
    let is_near =
        got.iter().zip(expected).all(|(got, expected)| (got - expected).abs() <= 1e-5 * expected.abs());
    assert!(got.len() == expected.len() && is_near, "{got:?} is not {expected:?}");
}

fn q_is_not_transposed(on: &On) {
    let a = [12.0, -51.0, 4.0, 6.0, 167.0, -68.0, -4.0, 24.0, -41.0];
    let qr = Qr::new(&matrix::<f32>(&on.device, [3, 3], a)).unwrap();
    assert_near(&values(&orthant::matmul(&qr.thin_q().unwrap(), &qr.r().unwrap()).unwrap()), &a);
    assert_near(
        &values(&qr.r().unwrap()).iter().map(|value| value.abs()).collect::<Vec<_>>(),
        &[14.0, 21.0, 14.0, 0.0, 175.0, 70.0, 0.0, 0.0, 35.0],
    );
}

fn no_threshold_is_absolute(on: &On) {
    for (n, scale) in [(4, 1e-11), (4, 1e-37), (4, 3e38), (40, 1e-11)] {
        let a = from_fn::<f32>(&on.device, n, |row, col| if row == col { scale } else { 0.0 });
        assert_eq!(statuses(&a), [Status::Ok; 3], "{scale}");
        let b = matrix::<f32>(&on.device, [n, 1], vec![scale / 4.0; n]);
        for x in [
            Lu::new(&a).unwrap().solve(&b),
            Cholesky::new(&a).unwrap().solve(&b),
            Qr::new(&a).unwrap().solve(&b),
        ] {
            assert_near(&values(&x.unwrap()), &vec![0.25; n]);
        }
    }
}

fn norms_neither_overflow_nor_underflow(on: &On) {
    fn check<T: Real>(device: &Device) {
        let far = if size_of::<T>() == 4 { 1e30 } else { 1e300 };
        for (scale, rows) in
            [far, 1.0 / far].into_iter().flat_map(|scale| [2, 50, 3000].map(|rows| (scale, rows)))
        {
            let column = (0..rows).map(|row| {
                [3.0, 4.0, 0.0][[0, rows - 1].iter().position(|&end| end == row).unwrap_or(2)] * scale
            });
            let r = Qr::new(&matrix::<T>(device, [rows, 1], column)).unwrap().r().unwrap();
            assert_near(&[values(&r)[0].abs()], &[5.0 * scale]);
        }
    }
    in_each_real!(on, check(&on.device));
}

fn a_value_that_is_not_finite_is_a_status(on: &On) {
    fn check<T: Real>(device: &Device) {
        let all_nan = from_fn::<T>(device, 8, |_, _| f64::NAN);
        assert_eq!(statuses(&all_nan), [Status::NotFinite; 3]);
        for error in [
            Lu::new(&all_nan).unwrap_err(),
            Cholesky::new(&all_nan).unwrap_err(),
            Qr::new(&all_nan).unwrap_err(),
        ] {
            assert!(matches!(error, Error::Numerical { index: 0, status: Status::NotFinite, .. }), "{error}");
        }
        assert!(values(&Lu::deferred(&all_nan).unwrap().log_abs_det().unwrap())[0].is_nan());
        for (n, at, bad) in [
            (3, [1, 1], f64::NAN),
            (3, [2, 0], f64::INFINITY),
            (20, [19, 19], f64::NEG_INFINITY),
            (100, [99, 17], f64::INFINITY),
            (130, [129, 70], f64::NAN),
        ] {
            // The zero pivot comes first, and still doesn't hide it.
            let a = from_fn::<T>(device, n, |row, col| {
                if [row, col] == at { bad } else { f64::from(row == col && (n == 3 || row > 0)) }
            });
            assert_eq!(statuses(&a), [Status::NotFinite; 3], "{n} {bad}");
        }
    }
    in_each_real!(on, check(&on.device));
}

/// The kernel for small matrices looks only where such a value must have spread.
fn lu_finds_a_value_that_is_not_finite_in_any_place(on: &On) {
    for ([m, n], bad) in [([6, 6], f64::INFINITY), ([9, 5], f64::NAN), ([5, 9], f64::NAN)] {
        let value = |at: usize| match at % (m * n) {
            place if place == at / (m * n) => bad,
            place => f64::from(place / n == place % n && place > 0),
        };
        let a = matrix::<f32>(&on.device, [m * n, m, n], (0..m * n * m * n).map(value));
        assert_eq!(Lu::deferred(&a).unwrap().status().wait().unwrap(), vec![Status::NotFinite; m * n]);
    }
}

fn an_overflow_in_the_factors_is_a_status(on: &On) {
    for n in [2, 70, 130] {
        let corner = |values: [f64; 4]| {
            from_fn::<f32>(&on.device, n, |row, col| {
                if row.max(col) < 2 { values[2 * row + col] } else { f64::from(row == col) }
            })
        };
        let [lu, _, qr] = statuses(&corner([3e38, 3e38, -3e38, 3e38]));
        assert_eq!([lu, statuses(&corner([1e-30, 1e30, 1e30, 1.0]))[1], qr], [Status::NotFinite; 3]);
    }
}

fn one_bad_matrix_leaves_the_others_right(on: &On) {
    let a = matrix::<f32>(&on.device, [3, 3, 3], (0..27).map(|at| f64::from(at % 9 % 4 == 0 && at != 8)));
    let error = Lu::new(&a).unwrap_err();
    assert!(
        matches!(error, Error::Numerical { index: 0, status: Status::Singular { column: 2, .. }, .. }),
        "{error}"
    );
    let error = Cholesky::new(&a).unwrap_err();
    assert_eq!(error.to_string(), "matrix 0 of the batch is not positive definite at column 2");

    let lu = Lu::deferred(&a).unwrap();
    assert_eq!(
        lu.status().wait().unwrap().iter().map(Status::column).collect::<Vec<_>>(),
        [Some(2), None, None]
    );
    let x = values(&lu.solve(&matrix::<f32>(&on.device, [3, 1], [1.0, 2.0, 3.0])).unwrap());
    assert!(x[..3].iter().all(|value| value.is_nan()) && x[3..] == [1.0, 2.0, 3.0, 1.0, 2.0, 3.0], "{x:?}");
    assert_eq!(values(&lu.log_abs_det().unwrap()), [f64::NEG_INFINITY, 0.0, 0.0]);
    assert_eq!(values(&lu.det_sign().unwrap()), [0.0, 1.0, 1.0]);
}

fn rank_deficient_least_squares_is_an_error(on: &On) {
    fn check<T: Real>(device: &Device) {
        let (a, b) = (
            matrix::<T>(device, [3, 3], (1..=9).map(f64::from)),
            matrix::<T>(device, [3, 1], [1.0, 0.0, 0.0]),
        );
        let mut qr = Qr::new(&a).unwrap();
        let error = qr.solve(&b).unwrap_err();
        assert!(
            matches!(
                error,
                Error::Numerical { index: 0, status: Status::RankDeficient { column: 2, .. }, .. }
            ),
            "{error}"
        );
        qr.refactor(&a).unwrap();
        assert!(values(&qr.solve(&b).unwrap()).iter().all(|value| value.is_nan()));
        // A repeated column, in a matrix that is factored as a tree, and as rows of a wide one.
        let mut random = fastrand::Rng::with_seed(1);
        let tall = Host::random(9000, 4, &mut random);
        let tall = matrix::<T>(device, [9000, 4], tall.map(|row, col, _| tall[[row, col % 3]]).values);
        for view in [tall.view(), tall.t()] {
            assert_eq!(Qr::new(view).unwrap().status().wait().unwrap()[0].column(), Some(3));
        }
    }
    in_each_real!(on, check(&on.device));
}

fn equal_rows_give_an_exact_zero_pivot(on: &On) {
    for first in [3.0, 41.0, 47.0, 49.0, 0.7] {
        let a = matrix::<f32>(&on.device, [2, 2], [first, 5.0, first, 5.0]);
        assert_eq!(statuses(&a)[0].column(), Some(1), "{first}");
    }
}
