//! LAPACK's ratios for complex `Lu`, `Cholesky`, `Qr` and `Triangular`, and their statuses.

use fastrand::Rng;
use orthant::{Cholesky, Device, Error, Lu, Matrix, Qr, Status, SymmetricEigen, Triangular, c32, c64};

use super::host::{Host, Laid};
use super::{Complex, in_each_complex, z};
use crate::placed::Arrangement;
use crate::suite::{On, Scope, checks};
use crate::target::Role;

checks! {
    Scope::All => [small_factors_pass_lapacks_ratios, each_triangle_solves],
    Scope::Defaults => [large_factors_pass_lapacks_ratios, scale_changes_nothing, imaginary_pivots_and_short_reflectors, failures_get_their_statuses, one_flaw_makes_a_matrix_not_hermitian, the_estimate_sees_rank_but_not_units],
}

/// The matrices in a layout that follows from their size.
fn laid<T: Complex>(device: &Device, host: &Host) -> Laid<T> {
    let [batch, rows, cols] = host.shape;
    let arrangement =
        [Arrangement::ROWS, Arrangement::COLUMNS, Arrangement::ROWS.misaligned()][(rows + batch) % 3];
    Laid::new(device, host, arrangement, cols % 2 == 1)
}

#[track_caller]
fn assert_solves<T: Complex>(a: &Host, x: orthant::Result<Matrix<T>>, b: &Host, what: &str) {
    let x = Host::read(&x.unwrap());
    a.times(&x).assert_near::<T>(b, a.shape[1].max(a.shape[2]), &[a, &x], what);
}

#[track_caller]
fn assert_triangular(host: &Host, is_lower: bool, diagonal: impl Fn(c64) -> bool) {
    Host::from_fn(host.shape, |at @ [_, row, col]| {
        let value = host.at(at);
        assert!(
            if row == col { diagonal(value) } else { (row > col) == is_lower || value == c64::ZERO },
            "{value} at {at:?}"
        );
        value
    });
}

#[track_caller]
fn assert_rcond<T: Complex>(estimate: Matrix<T::Real>, a: &Host, inverse: &Host) {
    for ((estimate, norm), of_inverse) in
        Host::read_real::<T>(&estimate).values.iter().zip(a.norms()).zip(inverse.norms())
    {
        let ratio = estimate.re * (norm * of_inverse);
        assert!((0.95..3.0).contains(&ratio), "rcond is {ratio} times the truth, for {:?}", a.shape);
    }
}

fn check_lu<T: Complex>(device: &Device, a: &Host, b: &Host) {
    let ([batch, m, n], lu) = (a.shape, Lu::new(laid::<T>(device, a).view()).unwrap());
    let (l, u, order) =
        (Host::read(&lu.l().unwrap()), Host::read(&lu.u().unwrap()), lu.permutation().wait().unwrap());
    let permuted = Host::from_fn(a.shape, |[matrix, row, col]| a.at([matrix, order[matrix * m + row], col]));
    l.times(&u).assert_near::<T>(&permuted, n, &[a], "L·U");
    assert!(l.values.iter().all(|value| value.norm() <= 2f64.sqrt() + 1e-5));
    if m != n {
        return;
    }
    let given = laid::<T>(device, b);
    assert_solves(a, lu.solve(given.view()), b, "LU's solve");
    assert_solves(&a.t(), lu.solve_transposed(given.view()), b, "the transpose's solve");
    assert_solves(&a.adjoint(), lu.solve_adjoint(given.view()), b, "the adjoint's solve");
    assert_solves(a, orthant::solve(laid::<T>(device, a).view(), given.view()), b, "solve");
    assert_solves(a, lu.inverse(), &Host::identity(n), "the inverse");
    assert_rcond::<T>(lu.rcond().unwrap(), a, &Host::read(&lu.inverse().unwrap()));
    let (signs, logs) =
        (Host::read(&lu.det_sign().unwrap()), Host::read_real::<T>(&lu.log_abs_det().unwrap()));
    for matrix in 0..batch {
        let (order, pivots) = (&order[matrix * n..][..n], (0..n).map(|at| u.at([matrix, at, at])));
        let inversions: usize =
            (0..n).map(|at| order[..at].iter().filter(|&&row| row > order[at]).count()).sum();
        let sign =
            pivots.clone().map(|pivot| pivot / pivot.norm()).product::<c64>() * [1.0, -1.0][inversions % 2];
        let log: f64 = pivots.map(|pivot| pivot.norm().ln()).sum();
        let bound = 8.0 * n as f64 * T::epsilon();
        assert!(
            (signs.values[matrix] - sign).norm() <= bound
                && (logs.values[matrix].re - log).abs() <= bound * log.abs().max(1.0)
        );
    }
}

fn check_cholesky<T: Complex>(device: &Device, a: &Host, b: &Host) {
    let (n, cholesky) = (a.shape[1], Cholesky::new(laid::<T>(device, a).view()).unwrap());
    let l = Host::read(&cholesky.l().unwrap());
    assert_triangular(&l, true, |value| value.re > 0.0 && value.im == 0.0);
    l.times(&l.adjoint()).assert_near::<T>(a, n, &[a], "L·Lᴴ");
    assert_solves(a, cholesky.solve(laid::<T>(device, b).view()), b, "Cholesky's solve");
    let inverse = Host::read(&cholesky.inverse().unwrap());
    assert_eq!(inverse, inverse.adjoint());
    a.times(&inverse).assert_near::<T>(&Host::identity(n), n, &[a, &inverse], "the inverse");
    assert_rcond::<T>(cholesky.rcond().unwrap(), a, &inverse);
    let log: f64 = (0..n).map(|at| 2.0 * l.at([0, at, at]).re.ln()).sum();
    let got = Host::read_real::<T>(&cholesky.log_det().unwrap()).values[0].re;
    assert!((got - log).abs() <= 8.0 * n as f64 * T::epsilon() * log.abs().max(1.0));
}

fn check_qr<T: Complex>(device: &Device, a: &Host, b: &Host) {
    let ([_, m, n], qr) = (a.shape, Qr::new(laid::<T>(device, a).view()).unwrap());
    let (q, r) = (Host::read(&qr.thin_q().unwrap()), Host::read(&qr.r().unwrap()));
    assert_triangular(&r, false, |value| value.im == 0.0);
    q.assert_orthonormal::<T>("Q");
    q.times(&r).assert_near::<T>(a, m, &[a], "Q·R");
    let mut there_and_back = b.on::<T>(device);
    qr.apply_qt(&mut there_and_back).and_then(|()| qr.apply_q(&mut there_and_back)).unwrap();
    Host::read(&there_and_back).assert_near::<T>(b, m, &[b], "Q·Qᴴ");
    let x = qr.solve(laid::<T>(device, b).view());
    if m <= n {
        return assert_solves(a, x, b, "QR's solve");
    }
    // The residual is orthogonal to A's columns, which Q's span.
    let x = Host::read(&x.unwrap());
    q.adjoint().times(&a.times(&x)).assert_near::<T>(&q.adjoint().times(b), m, &[a, &x], "least squares");
}

/// Each factorization that `shape` has, of a random matrix times `scale`.
fn check_all<T: Complex>(device: &Device, shape @ [batch, m, n]: [usize; 3], scale: f64) {
    let random = &mut Rng::with_seed((m * n) as u64);
    let (unscaled, b) =
        (Host::random(shape, random), Host::random([batch, m, 3], random).map(|value| value * scale));
    // A heavy diagonal of shifted rows bounds the condition, and still needs pivots.
    let shifted = |[_, row, col]: [usize; 3]| f64::from((row + 1) % m == col) * (m as f64).sqrt();
    let a = Host::from_fn(shape, |at| (unscaled.at(at) + z(0.0, shifted(at))) * scale).rounded::<T>();
    check_lu::<T>(device, &a, &b);
    check_qr::<T>(device, &a, &b);
    if m == n {
        let definite =
            unscaled.hermitian().zip(&Host::identity(n), |a, one| (a + one * (n as f64).sqrt()) * scale);
        check_cholesky::<T>(device, &definite.rounded::<T>(), &b);
    }
}

/// Each factorization that `shape` has, in each type.
pub fn check_shape(on: &On, shape: [usize; 3]) {
    in_each_complex!(on, check_all(&on.device, shape, 1.0));
}

fn small_factors_pass_lapacks_ratios(on: &On) {
    if on.target.role == Role::Tiny {
        return check_all::<c32>(&on.device, [1, 37, 37], 1.0);
    }
    for shape in on.thinned(2, [[3, 8, 8], [1, 1, 1], [2, 37, 37], [2, 5, 19], [1, 41, 6]]) {
        check_shape(on, shape);
    }
}

/// Several steps, many small matrices, and a tree of QRs.
fn large_factors_pass_lapacks_ratios(on: &On) {
    let shapes: &[_] = match on.is_brief() {
        true => &[[1, 133, 133], [1, 1100, 3]],
        false => &[[1, 133, 133], [300, 4, 4], [40, 32, 32], [1, 70, 150], [1, 8200, 18]],
    };
    for &shape in on.thinned(2, shapes) {
        check_shape(on, shape);
    }
    if !on.is_brief() {
        // Its updates take several strips. A solve checks the factor in far less time than `L·Lᴴ` would.
        let (n, random) = (900, &mut Rng::with_seed(4));
        let a = Host::random([1, n, n], random).hermitian().zip(&Host::identity(n), |a, one| a + one * 30.0);
        let (a, b) = (a.rounded::<c32>(), Host::random([1, n, 1], random));
        let x =
            Host::read(&Cholesky::new(&a.on::<c32>(&on.device)).unwrap().solve(&b.on(&on.device)).unwrap());
        a.times(&x).assert_near::<c32>(&b, 1, &[&a, &x], "a large solve");
    }
}

fn scale_changes_nothing(on: &On) {
    fn check<T: Complex>(on: &On) {
        for scale in [T::FAR, 1.0 / T::FAR] {
            check_all::<T>(&on.device, [2, 7, 7], scale);
            let [a, b] =
                [z(scale, scale), z(scale, 0.0)].map(|value| Host::of_rows(&[[value]]).on::<T>(&on.device));
            assert_eq!(Host::read(&Lu::new(&a).unwrap().solve(&b).unwrap()).values, [z(0.5, -0.5)]);
        }
    }
    in_each_complex!(on, check(on));
}

fn each_triangle_solves(on: &On) {
    fn check<T: Complex>(on: &On, case: usize) {
        let (random, n, [is_lower, unit]) =
            (&mut Rng::with_seed(5), [3, 45][case % 2], [case & 2 == 0, case.is_multiple_of(3)]);
        let (values, b) = (Host::random([1, n, n], random), Host::random([2, n, 1 + 3 * case], random));
        let triangle = |unread: c64, diagonal: Option<c64>| {
            Host::from_fn(values.shape, |at @ [_, row, col]| match row == col {
                true => diagonal.unwrap_or(values.at(at) * 4.0),
                false if (row > col) == is_lower => values.at(at) / 4.0,
                false => unread,
            })
        };
        let unread = z(f64::NAN, f64::NAN);
        let (stored, a) =
            (triangle(unread, unit.then_some(unread)), triangle(c64::ZERO, unit.then_some(c64::ONE)));
        let stored = laid::<T>(&on.device, &stored);
        let own = if is_lower { Triangular::lower(stored.view()) } else { Triangular::upper(stored.view()) };
        let own = if unit { own.unit_diagonal() } else { own };
        for (own, a) in [(own.t(), a.t()), (own.adjoint(), a.adjoint()), (own, a)] {
            let mut x = Laid::<T>::new(&on.device, &b, Arrangement::COLUMNS.aligned(), false);
            own.solve_in_place(x.view_mut()).unwrap();
            let x = x.read_checking_guards();
            a.times(&x).assert_near::<T>(&b, n, &[&a, &x], "a triangle's solve");
        }
    }
    on.thinned(3, 0..7).for_each(|case| in_each_complex!(on, check(on, case)));
}

fn imaginary_pivots_and_short_reflectors(on: &On) {
    fn check<T: Complex>(device: &Device) {
        let (i, zero) = (c64::I, c64::ZERO);
        let (swap, b) = (Host::of_rows(&[[zero, i], [i, zero]]), Host::of_rows(&[[i], [z(2.0, 0.0)]]));
        let lu = Lu::new(&swap.on::<T>(device)).unwrap();
        assert_eq!(Host::read(&lu.solve(&b.on::<T>(device)).unwrap()).values, [z(0.0, -2.0), c64::ONE]);
        assert_eq!(Host::read(&lu.det_sign().unwrap()).values, [c64::ONE]);
        assert_eq!(Host::read_real::<T>(&lu.log_abs_det().unwrap()).values, [zero]);
        check_qr::<T>(device, &Host::of_rows(&[[i]]), &Host::of_rows(&[[i]]));
        check_qr::<T>(device, &Host::of_rows(&[[i, zero], [zero, -i]]), &b);
        let of_zeros = Qr::new(&Matrix::<T>::zeros(device, [3, 2]).unwrap()).unwrap();
        Host::read(&of_zeros.thin_q().unwrap()).assert_orthonormal::<T>("the Q of zeros");
        let empty = Matrix::<T>::zeros(device, [0, 0]).unwrap();
        assert_eq!(Host::read(&Lu::new(&empty).unwrap().det_sign().unwrap()).values, [c64::ONE]);
    }
    in_each_complex!(on, check(&on.device));
}

fn failures_get_their_statuses(on: &On) {
    fn check<T: Complex>(device: &Device) {
        let (i, one, two, nan) = (c64::I, c64::ONE, z(2.0, 0.0), z(0.0, f64::NAN));
        let near = one + T::epsilon();
        let all = [
            [[two, i], [-i, two]],
            [[two, i], [i, two]],
            [[two + i, c64::ZERO], [i, two]],
            [[one, i], [-i, one]],
            [[one, i], [-i, near]],
            [[two, i], [nan, two]],
        ];
        let a = Host { shape: [6, 2, 2], values: all.concat().concat() }.on::<T>(device);
        let names = |statuses: Vec<Status>| {
            let name = |status: &Status| match status {
                Status::IllConditioned { .. } => "Ill".into(),
                _ => format!("{status:?}").replace(" { column: ", " ").replace(" }", ""),
            };
            statuses.iter().map(name).collect::<Vec<_>>().join(", ")
        };
        let (lu, cholesky) = (Lu::deferred(&a).unwrap(), Cholesky::deferred(&a).unwrap());
        assert_eq!(names(lu.status().wait().unwrap()), "Ok, Ok, Ok, Singular 1, Ill, NotFinite");
        assert_eq!(
            names(cholesky.status().wait().unwrap()),
            "Ok, NotSymmetric, NotSymmetric, NotPositiveDefinite 1, Ill, NotFinite"
        );
        assert_eq!(
            names(Qr::deferred(&a).unwrap().status().wait().unwrap()),
            "Ok, Ok, Ok, RankDeficient 1, RankDeficient 1, NotFinite"
        );
        assert_eq!(
            names(SymmetricEigen::deferred(&a).unwrap().status().wait().unwrap()),
            "Ok, NotSymmetric, NotSymmetric, Ok, Ok, NotFinite"
        );
        let x = Host::read(&lu.solve(a.batches(..1).unwrap()).unwrap()).values;
        assert!(
            x[..12].iter().all(|value| value.is_finite())
                && x[12..].iter().all(|value| value.re.is_nan() && value.im.is_nan())
        );

        let unread = Host::of_rows(&[[z(4.0, 9.0), nan], [two * i, two]]).on::<T>(device);
        assert_eq!(
            Host::read(&Cholesky::from_lower(&unread).unwrap().l().unwrap()).values,
            [two, c64::ZERO, i, one]
        );

        // Rounding hides this one's rank, so only the estimate can refuse it.
        let random = &mut Rng::with_seed(6);
        let thin =
            Host::random([1, 40, 39], random).times(&Host::random([1, 39, 40], random)).on::<T>(device);
        assert!(matches!(
            orthant::inverse(&thin),
            Err(Error::Numerical { status: Status::IllConditioned { .. }, .. })
        ));
    }
    in_each_complex!(on, check(&on.device));
}

/// The sizes reach each kernel that compares the triangles.
fn one_flaw_makes_a_matrix_not_hermitian(on: &On) {
    fn check<T: Complex>(device: &Device, n: usize) {
        let sound = Host::random([1, n, n], &mut Rng::with_seed(12)).hermitian();
        let sound = sound.zip(&Host::identity(n), |a, one| a + one * 20.0);
        // Mirror images may differ by about 2.
        let flaws = [
            ([1, n - 2], z(1.0, 1.0)),
            ([1, n - 2], z(0.0, 3.0)),
            ([n - 3, n - 1], z(3.0, 0.0)),
            ([n - 2, n - 2], z(0.0, 1.5)),
        ];
        let a = Host::from_fn([4, n, n], |at @ [matrix, row, col]| {
            sound.at(at) + flaws[matrix].1 * f64::from(flaws[matrix].0 == [row, col])
        });
        for is_conjugated in [false, true] {
            let given = Laid::<T>::new(device, &a, Arrangement::ROWS, is_conjugated);
            let statuses = Cholesky::deferred(given.view()).unwrap().status().wait().unwrap();
            assert_eq!(
                statuses,
                [Status::Ok, Status::NotSymmetric, Status::NotSymmetric, Status::NotSymmetric],
                "{n}"
            );
        }
    }
    on.thinned(2, [133, 21, 70]).for_each(|n| in_each_complex!(on, check(&on.device, n)));
}

/// Columns of very different sizes fail the normwise estimate, so these reach all its rounds.
fn the_estimate_sees_rank_but_not_units(on: &On) {
    fn check<T: Complex>(device: &Device, [batch, n]: [usize; 2]) {
        let (random, unit) =
            (&mut Rng::with_seed(11), |at: usize| T::epsilon().powf(at as f64 / (n - 1) as f64));
        let sound =
            Host::random([batch, n, n], random).zip(&Host::identity(n), |a, one| a + one * z(0.0, 3.0));
        let thin = Host::random([batch, n, n - 1], random).times(&Host::random([batch, n - 1, n], random));
        for (unscaled, is_sound) in [(sound, true), (thin, false)] {
            let a = Host::from_fn(unscaled.shape, |at| unscaled.at(at) * unit(at[2]));
            let (gram, a) = (a.adjoint().times(&a).hermitian().on::<T>(device), a.on::<T>(device));
            let all = [
                Lu::deferred(&a).unwrap().status().wait(),
                Qr::deferred(&a).unwrap().status().wait(),
                Cholesky::deferred(&gram).unwrap().status().wait(),
            ];
            for statuses in all.map(Result::unwrap) {
                assert!(statuses.iter().all(|&status| (status == Status::Ok) == is_sound), "{statuses:?}");
            }
        }
    }
    on.thinned(2, [[50, 6], [5, 29]]).for_each(|size| in_each_complex!(on, check(&on.device, size)));
}
