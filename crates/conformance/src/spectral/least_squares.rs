//! Ranks, pseudoinverses, least squares at any rank, and QR with column pivoting.

use orthant::{PivotedQr, Status, Svd};

use super::ratios::{assert_orthonormal, assert_small};
use crate::factor::host::Host;
use crate::factor::{Real, in_each_real};
use crate::placed::{matrix, values};
use crate::suite::{On, Scope, checks};

checks! {
    Scope::Roomy => [the_shortest_solution_at_any_rank, pivoted_qr_shows_the_rank],
    Scope::Defaults => [one_to_nine_has_rank_two, units_and_weights_are_no_loss_of_rank, heavy_rows_that_repeat_hide_the_rest, pivoted_qr_refuses_what_it_cannot_show],
}

/// A batch with ranks of 0, 1, about a half, and the most.
fn of_each_rank([m, n]: [usize; 2], random: &mut fastrand::Rng) -> (Vec<Host>, Vec<usize>) {
    let ranks = vec![0, 1, m.min(n).div_ceil(2), m.min(n)];
    let mut factor = |rows, rank| {
        Host::random(rows, rank, random)
            .map(|row, col, value| (value * 2.0).round() + 16.0 * f64::from(row == col))
    };
    (ranks.iter().map(|&rank| &factor(m, rank) * &factor(n, rank).t()).collect(), ranks)
}

fn sizes(on: &On) -> Vec<[usize; 2]> {
    let all: &[_] = if on.is_brief() {
        &[[7, 4], [5, 9]]
    } else {
        &[[1, 1], [7, 4], [5, 9], [30, 30], [90, 55], [50, 70], [1500, 6]]
    };
    on.thinned(2, all.iter().copied()).collect()
}

fn the_shortest_solution_at_any_rank(on: &On) {
    fn check<T: Real>(on: &On, [m, n]: [usize; 2]) {
        let mut random = fastrand::Rng::with_seed(1);
        let (all, ranks) = of_each_rank([m, n], &mut random);
        let (a, b) = (
            Host::upload::<T>(&on.device, &all),
            Host::upload::<T>(&on.device, &[Host::random(m, 3, &mut random)]),
        );
        assert_eq!(orthant::rank(&a).unwrap(), ranks);
        let (inverses, x, b) = (
            Host::read(&orthant::pinv(&a).unwrap()),
            Host::read(&orthant::lstsq(&a, &b).unwrap()),
            Host::read(&b),
        );
        for ((a, inverse), x) in all.iter().zip(inverses).zip(x) {
            // Penrose's four conditions.
            let (left, order, condition) = (&inverse * a, m.max(n).min(200), a.norm() * inverse.norm());
            assert_small::<T>(&(a * &left - a), order, a.norm() * condition, "A·A⁺·A");
            assert_small::<T>(&(&left * &inverse - &inverse), order, inverse.norm() * condition, "A⁺·A·A⁺");
            for product in [Some(left), (m < 200).then(|| a * &inverse)].into_iter().flatten() {
                assert_small::<T>(&(product.t() - &product), order, condition, "a projection's symmetry");
            }
            assert_small::<T>(
                &(&inverse * &b[0] - &x),
                order,
                inverse.norm() * b[0].norm() * condition,
                "lstsq",
            );
        }
    }
    sizes(on).into_iter().for_each(|size| in_each_real!(on, check(on, size)));
}

fn pivoted_qr_shows_the_rank(on: &On) {
    fn check<T: Real>(on: &On, [m, n]: [usize; 2]) {
        let mut random = fastrand::Rng::with_seed(2);
        let (all, ranks) = of_each_rank([m, n], &mut random);
        let qr = PivotedQr::new(&Host::upload::<T>(&on.device, &all)).unwrap();
        assert_eq!(qr.rank().wait().unwrap(), ranks);
        let b = Host::upload::<T>(&on.device, &[Host::random(m, 2, &mut random)]);
        let [q, r, x] = [qr.thin_q(), qr.r(), qr.solve(&b)].map(|result| Host::read(&result.unwrap()));
        for (at, (a, order)) in all.iter().zip(qr.permutation().wait().unwrap().chunks(n)).enumerate() {
            assert!((0..n).all(|col| order.contains(&col)), "{order:?}");
            assert_small::<T>(
                &(&q[at] * &r[at] - &a.map(|row, col, _| a[[row, order[col]]])),
                m.min(200),
                a.norm(),
                "A·P − Q·R",
            );
            assert_orthonormal::<T>(&q[at], "QᵀQ");
            assert!((1..ranks[at]).all(|i| r[at][[i, i]].abs() <= 1.001 * r[at][[i - 1, i - 1]].abs()));
            assert!(order[ranks[at]..].iter().all(|&unused| x[at][[unused, 0]] == 0.0));
            let (gradient, size) = (
                &a.t() * &(a * &x[at] - &Host::read(&b)[0]),
                a.norm() * (a.norm() * x[at].norm() + m as f64),
            );
            assert_small::<T>(&gradient, n, size, "the normal equations");
        }
    }
    sizes(on).into_iter().for_each(|size| in_each_real!(on, check(on, size)));
}

fn one_to_nine_has_rank_two(on: &On) {
    let a = matrix::<f32>(&on.device, [3, 3], (1..=9).map(f64::from));
    let expected = [5.0, 2.0, -1.0, 2.0, 2.0, 2.0, -1.0, 2.0, 5.0].map(|sixths| sixths / 6.0);
    let got = values(&orthant::lstsq(&a, &a).unwrap());
    assert!(got.iter().zip(expected).all(|(got, expected)| (got - expected).abs() < 1e-5), "{got:?}");
    let (mut svd, mut qr) = (Svd::new(&a).unwrap(), PivotedQr::new(&a).unwrap());
    assert_eq!([svd.rank().wait().unwrap(), qr.rank().wait().unwrap()], [[2]; 2]);
    let cut = [svd.set_tolerance(0.5).unwrap().rank(), qr.set_tolerance(0.5).unwrap().rank()];
    assert_eq!(cut.map(|ranks| ranks.wait().unwrap()), [[1]; 2]);
}

fn units_and_weights_are_no_loss_of_rank(on: &On) {
    let mut random = fastrand::Rng::with_seed(3);
    let square = |values: [f64; 4]| Host { rows: 2, cols: 2, values: values.into() };
    let growing =
        Host::from_fn(26, 26, |row, col| if row == col || col == 25 { 1.0 } else { -f64::from(row > col) });
    let weighted =
        [([20, 4], true), ([20, 4], false), ([300, 9], true), ([9000, 3], true)].map(|([m, n], is_whole)| {
            let weight = |row, col| {
                if row == 7 || row == m - 1 { 1e8 * f64::from(is_whole || col == row % n) } else { 1.0 }
            };
            Host::random(m, n, &mut random)
                .map(|row, col, value| f64::from((value * weight(row, col)) as f32))
        });
    for a in on.thinned(
        3,
        [square([2.0, 2e8, 1.0, 1.0]), square([0.0, 1.0, 1e8, 0.0]), growing].into_iter().chain(weighted),
    ) {
        let x = Host::from_fn(a.cols, 1, |_, _| 1.0 + random.f64());
        let [on_device, b] = [a.clone(), &a * &x].map(|host| Host::upload::<f32>(&on.device, &[host]));
        let got = values(&orthant::lstsq(&on_device, &b).unwrap());
        assert!(
            got.iter().zip(&x.values).all(|(got, x)| (got - x).abs() < 1e-3),
            "{}×{}: {got:?} for {:?}",
            a.rows,
            a.cols,
            x.values
        );
    }
}

fn heavy_rows_that_repeat_hide_the_rest(on: &On) {
    let light = Host::random(20, 4, &mut fastrand::Rng::with_seed(4));
    let a =
        light.map(|row, col, value| if row < 3 { [3e8, 7e8, 11e8][row] * light.values[col] } else { value });
    let [a, b] = [a.clone(), &a * &Host::from_fn(4, 1, |_, _| 1.0)]
        .map(|host| Host::upload::<f32>(&on.device, &[host]));
    assert_eq!(values(&orthant::lstsq(&a, &b).unwrap()), values(&Svd::new(&a).unwrap().solve(&b).unwrap()));
}

fn pivoted_qr_refuses_what_it_cannot_show(on: &On) {
    let (n, sine) = (60, 0.95f64);
    let kahan = Host::from_fn(n, n, |row, col| {
        let above = if row == col { 1.0 } else { -f64::from(row < col) * (1.0 - sine * sine).sqrt() };
        above * sine.powi(row as i32) * (1.0 - 1e-4 * col as f64)
    });
    let a = Host::upload::<f32>(&on.device, &[kahan]);
    let qr = PivotedQr::new(&a).unwrap();
    assert!(matches!(qr.status().wait().unwrap()[0], Status::IllConditioned { .. }) && qr.solve(&a).is_err());
    assert_eq!(orthant::rank(&a).unwrap(), [n - 1]);
}
