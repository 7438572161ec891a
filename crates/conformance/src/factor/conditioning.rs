//! Matrices whose solutions would have no right digit are refused, and mere units are not.

use orthant::{Cholesky, Device, Error, Lu, Matrix, Qr, Result, Status};

use super::host::Host;
use super::residuals::{FACTORIZATIONS, Method};
use super::{Real, in_each_real};
use crate::placed::{epsilon, matrix, values};
use crate::suite::{On, Scope, checks};
use crate::target::Role;

checks! {
    Scope::All => [
        rank_deficiency_that_rounding_hides_is_refused,
        units_and_moderate_conditions_are_solved,
        swamped_equations_are_right_or_refused,
    ],
    Scope::Defaults => [a_refusal_spares_the_factors_and_names_the_way_out, solve_mends_units_and_growth],
    Scope::Large => [large_matrices_are_told_apart],
}

fn square(n: usize, values: &[f64]) -> Host {
    Host { rows: n, cols: n, values: values.to_vec() }
}

/// What a solve gives after `new`, and the statuses and the solutions after `deferred`.
fn solve<T: Real>(
    method: Method,
    a: &Matrix<T>,
    b: &Matrix<T>,
) -> (Result<Matrix<T>>, Vec<Status>, Vec<Host>) {
    macro_rules! both_ways {
        ($type:ident) => {{
            let deferred = $type::deferred(a).unwrap();
            let x = Host::read(&deferred.solve(b).unwrap());
            ($type::new(a).and_then(|factors| factors.solve(b)), deferred.status().wait().unwrap(), x)
        }};
    }
    match method {
        Method::Lu => both_ways!(Lu),
        Method::Cholesky => both_ways!(Cholesky),
        _ => both_ways!(Qr),
    }
}

/// Each of `singular` is refused, beside a sound matrix that is not.
#[track_caller]
fn assert_refused<T: Real>(device: &Device, method: Method, singular: &[Host]) {
    let (rows, cols) = (singular[0].rows, singular[0].cols);
    let all = [&[Host::from_fn(rows, cols, |row, col| f64::from(row == col))], singular].concat();
    let (waited, statuses, x) =
        solve::<T>(method, &Host::upload(device, &all), &matrix(device, [rows, 1], vec![1.0; rows]));
    let context = format!("{method:?} of {rows}×{cols} in {}: {statuses:?}", T::DTYPE);
    assert!(matches!(waited, Err(Error::Numerical { index: 1.., .. })), "{context}");
    assert!(statuses[0].is_ok() && !statuses[1..].iter().any(Status::is_ok), "{context}");
    assert!(
        x[0].norm().is_finite() && x[1..].iter().flat_map(|x| &x.values).all(|x| x.is_nan()),
        "{context}"
    );
}

/// Whether each way of solving `A·x = b` refuses. If not, each unknown must be within `tolerance` of itself.
#[track_caller]
fn refusals<T: Real>(device: &Device, method: Method, a: &Host, x: &Host, tolerance: f64) -> [bool; 2] {
    let a = a.map(|_, _, value| T::of(value).get());
    let (waited, statuses, deferred) =
        solve::<T>(method, &Host::upload(device, std::slice::from_ref(&a)), &Host::upload(device, &[&a * x]));
    [waited.ok().map(|got| values(&got)), statuses[0].is_ok().then(|| deferred[0].values.clone())]
        .map(|got| got.inspect(|got| assert_near(got, x, tolerance, method)).is_none())
}

#[track_caller]
fn assert_near(got: &[f64], x: &Host, tolerance: f64, method: Method) {
    let is_near = got.iter().zip(&x.values).all(|(got, x)| (got / x - 1.0).abs() <= tolerance);
    assert!(is_near, "{method:?} gave {got:?}, and not {:?}", x.values);
}

fn integers(rows: usize, cols: usize, random: &mut fastrand::Rng) -> Host {
    Host::from_fn(rows, cols, |_, _| random.i32(-9..=9).into())
}

fn powers_of_ten(len: usize, most: i32, random: &mut fastrand::Rng) -> Vec<f64> {
    (0..len).map(|_| 10f64.powi(random.i32(-most..=most))).collect()
}

fn unknowns(n: usize, random: &mut fastrand::Rng) -> Host {
    Host::from_fn(n, 1, |_, _| (1.0 + random.f64()) * if random.bool() { 1.0 } else { -1.0 })
}

fn sizes(on: &On) -> Vec<usize> {
    let all: &[_] = if on.target.role == Role::Tiny { &[3, 8, 37] } else { &[3, 8, 32, 60, 100, 150] };
    on.thinned(2, all.iter().copied()).collect()
}

/// Some singular matrices of order `n` for `method`, of each kind in turn.
fn singular(method: Method, n: usize, count: usize, random: &mut fastrand::Rng) -> Vec<Host> {
    let mut one = |kind: usize| {
        let (rows, [first, second]) =
            (if method == Method::Qr { 2 * n } else { n }, [random.usize(..n - 1), n - 1]);
        let a = match (method, kind % 4) {
            // An intercept, and a dummy column for every group.
            (Method::Cholesky, 0) => {
                let groups = Vec::from_iter((1..n).chain((0..3 * n).map(|_| random.usize(1..n))));
                let x = Host::from_fn(groups.len(), n, |row, col| f64::from(col == 0 || col == groups[row]));
                &x.t() * &x
            }
            (Method::Cholesky, _) => {
                let x = integers(n - 1, n, random);
                &x.t() * &x
            }
            (Method::Lu, 0) => {
                let a = Host::random(n, n, random);
                a.map(|row, col, _| a[[if row == second { first } else { row }, col]])
            }
            // The last column is the small difference of two large ones.
            (_, 0 | 1) => {
                let a = integers(rows, n, random);
                a.map(|row, col, value| match col {
                    0 => 1000.0 * value,
                    1 => 1000.0 * a[[row, 0]] + a[[row, n - 1]],
                    _ => value,
                })
            }
            _ => &integers(rows, n - 1, random) * &integers(n - 1, n, random),
        };
        let scales = Vec::from_iter(
            (0..2 * n).map(|_| if kind % 4 == 3 { 2f64.powi(random.i32(-20..=20)) } else { 1.0 }),
        );
        a.map(|row, col, value| {
            value
                * scales[col]
                * match method {
                    Method::Lu => scales[n + row],
                    Method::Cholesky => scales[row],
                    _ => 1.0,
                }
        })
    };
    (0..count).map(&mut one).collect()
}

fn rank_deficiency_that_rounding_hides_is_refused(on: &On) {
    fn check<T: Real>(on: &On) {
        let (device, mut random) = (&on.device, fastrand::Rng::with_seed(1));
        let tenths = Host::from_fn(3, 3, |row, col| (3 * row + col + 1) as f64 / 10.0);
        let summed = square(3, &[3.0, 1.0, 4.0, 1.0, 7.0, 8.0, 5.0, 2.0, 7.0]);
        assert!(orthant::inverse(&Host::upload::<T>(device, std::slice::from_ref(&summed))).is_err());
        assert_refused::<T>(device, Method::Lu, &[tenths, summed]);
        assert_refused::<T>(device, Method::Cholesky, &[square(2, &[2.0; 4])]);
        for (n, method) in sizes(on).into_iter().flat_map(|n| FACTORIZATIONS.map(|method| (n, method))) {
            let all =
                singular(method, n, if on.is_brief() { 4 } else { (4000 / n).clamp(8, 400) }, &mut random);
            assert_refused::<T>(device, method, &all);
            if method == Method::Qr {
                assert_refused::<T>(device, method, &[all[0].t()]);
            }
        }
        // One that is factored as a tree.
        let a = integers(if on.target.role == Role::Tiny { 1200 } else { 9000 }, 3, &mut random);
        let a = a.map(
            |row, col, value| if col < 2 { 1e4 * a[[row, 0]] + col as f64 * a[[row, 2]] } else { value },
        );
        assert_refused::<T>(device, Method::Qr, &[a]);
    }
    in_each_real!(on, check(on));
}

fn units_and_moderate_conditions_are_solved(on: &On) {
    fn check<T: Real>(on: &On) {
        let mut random = fastrand::Rng::with_seed(2);
        let solves = |methods: &[Method], a: &Host, x: &Host, tolerance: f64| {
            for &method in methods {
                let refused = refusals::<T>(&on.device, method, a, x, tolerance);
                assert_eq!(refused, [false; 2], "{method:?} of {}×{} in {}", a.rows, a.cols, T::DTYPE);
            }
        };
        let (near, order) = (2000.0 * epsilon(T::DTYPE), if size_of::<T>() == 4 { 4 } else { 10 });
        let hilbert = Host::from_fn(order, order, |row, col| 1.0 / (row + col + 1) as f64);
        solves(&FACTORIZATIONS, &hilbert, &unknowns(order, &mut random), 0.01);
        let diagonal = Host::identity(3).map(|row, _, one| one * [1e-15, 1.0, 1e15][row]);
        solves(&FACTORIZATIONS, &diagonal, &unknowns(3, &mut random), near);
        for n in sizes(on) {
            let noise = Host::random(n, n, &mut random);
            let dense = noise.map(|row, col, value| {
                value + noise[[col, row]] + f64::from(row == col) * 5.0 * (n as f64).sqrt()
            });
            let banded = Host::from_fn(n, n, |row, col| [4.0, 1.0, 0.0][row.abs_diff(col).min(2)]);
            let ([rows, cols], x) =
                ([(); 2].map(|()| powers_of_ten(n, 12, &mut random)), unknowns(n, &mut random));
            let in_units = x.map(|row, _, value| value / cols[row]);
            for a in [&dense, &banded] {
                solves(&[Method::Lu, Method::Qr], &a.map(|_, col, value| value * cols[col]), &in_units, near);
                solves(
                    &[Method::Cholesky],
                    &a.map(|row, col, value| value * cols[row] * cols[col]),
                    &in_units,
                    near,
                );
            }
            solves(&[Method::Lu], &dense.map(|row, _, value| value * rows[row]), &x, 50.0 * n as f64 * near);
        }
    }
    in_each_real!(on, check(on));
}

/// Its last column doubles at each step of LU.
fn growing(n: usize) -> Host {
    Host::from_fn(n, n, |row, col| if row == col || col == n - 1 { 1.0 } else { -f64::from(row > col) })
}

/// Systems that are well conditioned once their rows are scaled. Some sit in the corner of a larger one.
fn swamped(on: &On) -> Vec<Host> {
    let corners = [
        square(2, &[2.0, 2e8, 1.0, 1.0]),
        square(2, &[0.0, 1.0, 1e8, 0.0]),
        square(2, &[0.0, 1e9, 1.0, 0.0]),
        growing(26),
    ];
    let padded = corners.iter().filter(|_| on.target.role != Role::Tiny).map(|a| {
        Host::identity(140).map(|row, col, value| if row.max(col) < a.rows { a[[row, col]] } else { value })
    });
    corners.iter().cloned().chain([growing(60)]).chain(on.thinned(3, padded)).collect()
}

fn swamped_equations_are_right_or_refused(on: &On) {
    let mut random = fastrand::Rng::with_seed(3);
    for a in swamped(on) {
        let x = unknowns(a.cols, &mut random);
        for method in [Method::Lu, Method::Qr] {
            refusals::<f32>(&on.device, method, &a, &x, 1e-3);
        }
    }
    // Between no loss and a total one, an answer that is given has a digit.
    for n in on.thinned(4, 16..26) {
        refusals::<f32>(&on.device, Method::Lu, &growing(n), &unknowns(n, &mut random), 0.1);
    }
    // Least squares with a few rows weighted, which are whole or hold one unknown.
    for ([m, n], is_whole) in [([20, 4], true), ([20, 4], false), ([300, 9], false), ([1200, 3], false)] {
        let weighted = |row, col, value| match row == 7 || row == m - 1 {
            true => 1e8 * f64::from(is_whole || col == row % n) * value,
            false => value,
        };
        let a = Host::random(m, n, &mut random).map(weighted);
        refusals::<f32>(&on.device, Method::Qr, &a, &unknowns(n, &mut random), 0.02);
    }
}

fn solve_mends_units_and_growth(on: &On) {
    let mut random = fastrand::Rng::with_seed(4);
    for a in swamped(on).into_iter().chain([growing(20), growing(140)]) {
        let x = unknowns(a.cols, &mut random);
        let [on_device, b] = [a.clone(), &a * &x].map(|host| Host::upload::<f32>(&on.device, &[host]));
        assert_near(&values(&orthant::solve(&on_device, &b).unwrap()), &x, 1e-3, Method::Lu);
    }
    let inverse = values(
        &orthant::inverse(&Host::upload::<f32>(&on.device, &[square(2, &[2.0, 2e8, 1.0, 1.0])])).unwrap(),
    );
    assert!((inverse[1] - 1.0).abs() < 1e-6 && (inverse[2] / 5e-9 - 1.0).abs() < 1e-6, "{inverse:?}");
}

fn a_refusal_spares_the_factors_and_names_the_way_out(on: &On) {
    let tiny = f64::from(f32::EPSILON) * 4.0;
    let a = matrix::<f32>(&on.device, [2, 2, 2], [1.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0, 1.0 + tiny]);
    let (b, mut x) =
        (matrix::<f32>(&on.device, [2, 1], [1.0; 2]), matrix::<f32>(&on.device, [2, 2, 1], [9.0; 4]));
    macro_rules! check {
        ($type:ident, $logarithm:ident) => {
            let mut factors = $type::new(&a).unwrap();
            assert!((values(&factors.$logarithm().unwrap())[1] - tiny.ln()).abs() < 1e-3);
            for error in [factors.solve_into(&b, &mut x).unwrap_err(), factors.inverse().unwrap_err()] {
                let Error::Numerical { index: 1, status: Status::IllConditioned { rcond, .. }, .. } = error
                else {
                    panic!("{error}")
                };
                assert!(
                    (0.05 * tiny..8.0 * tiny).contains(&rcond)
                        && error.to_string().contains("allow_ill_conditioned")
                );
            }
            assert_eq!(values(&x), [9.0; 4]);
            factors.allow_ill_conditioned();
            for _ in 0..2 {
                assert_eq!(values(&factors.solve(&b).unwrap()), [1.0, 1.0, 1.0, 0.0]);
                assert_eq!(factors.status().wait().unwrap(), [Status::Ok; 2]);
                factors.refactor(&a).unwrap();
            }
        };
    }
    check!(Lu, log_abs_det);
    check!(Cholesky, log_det);
    let mut qr = Qr::new(&matrix::<f32>(&on.device, [2, 2], [1.0, 1.0, 0.0, 4.0 * tiny])).unwrap();
    assert!(qr.solve(&b).is_err() && qr.allow_ill_conditioned().solve(&b).is_ok());
}

fn large_matrices_are_told_apart(on: &On) {
    let (n, mut random) = (2000, fastrand::Rng::with_seed(5));
    let graded = Host::identity(n).map(|row, _, one| one * 1e-3f64.powf(row as f64 / n as f64));
    let mut reflect_both_sides = |a: Host, _| {
        let mut same = random.fork();
        a.reflected(&mut same.clone()).t().reflected(&mut same)
    };
    let a = (0..12).fold(graded, &mut reflect_both_sides);
    let repeated = |at: usize| if at == n - 1 { 700 } else { at };
    let singular = [a.map(|row, col, _| a[[repeated(row), repeated(col)]])];
    for method in FACTORIZATIONS {
        assert_eq!(refusals::<f32>(&on.device, method, &a, &unknowns(n, &mut random), 0.01), [false; 2]);
        assert_refused::<f32>(&on.device, method, &singular);
    }
}
