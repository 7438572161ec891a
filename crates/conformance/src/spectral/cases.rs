//! Inputs that have broken other libraries' eigenvalues and singular values, and the rest of the contract.

use orthant::{Error, Matrix, Status, Svd, SymmetricEigen};

use super::matrices::{Kind, rotated};
use super::ratios::{assert_orthonormal, assert_small, check_eigen, product};
use crate::factor::host::Host;
use crate::factor::{Real, in_each_real};
use crate::placed::{epsilon, matrix, values};
use crate::suite::{On, Scope, checks};

checks! {
    Scope::Roomy => [one_bad_matrix_leaves_the_others_right],
    Scope::Defaults => [
        order_and_signs_of_zero,
        close_values_and_a_cluster,
        no_route_squares_the_condition,
        generalized_problems,
        truncation_finds_the_largest,
        refactor_forgets_the_last_matrix_and_repeats_its_bits,
        bad_arguments_name_their_fault,
    ],
}

fn diagonal(rows: usize, values: &[f64]) -> Host {
    Host::from_fn(rows, values.len(), |row, col| if row == col { values[col] } else { 0.0 })
}

fn one_bad_matrix_leaves_the_others_right(on: &On) {
    for n in on.thinned(2, [3, 50]) {
        let ones = Host::from_fn(n, n, |_, _| 1.0);
        let with =
            |at: [usize; 2], bad: f64| ones.map(|row, col, one| if [row, col] == at { bad } else { one });
        let all = [
            with([2, 1], f64::NAN),
            ones.clone(),
            with([0, 0], f64::INFINITY),
            ones.map(|_, _, _| 3e38),
            with([0, 2], 5.0),
        ];
        let a = Host::upload::<f32>(&on.device, &all);
        let (eigen, svd, tall) = (
            SymmetricEigen::deferred(&a).unwrap(),
            Svd::deferred(&a).unwrap(),
            Svd::deferred_full(a.block(.., ..n - 1).unwrap()).unwrap(),
        );
        let faults = [Status::NotFinite, Status::Ok, Status::NotFinite, Status::NotFinite];
        assert_eq!(eigen.status().wait().unwrap(), [&faults[..], &[Status::NotSymmetric]].concat());
        for svd in [&svd, &tall] {
            assert_eq!(svd.status().wait().unwrap(), [&faults[..], &[Status::Ok]].concat());
        }
        for result in [eigen.values(), eigen.vectors(), svd.values(), svd.u(), svd.vt(), tall.u()]
            .map(|view| Host::read(view.unwrap()))
        {
            assert!(
                [0, 2, 3].iter().flat_map(|&bad| &result[bad].values).all(|value| value.is_nan())
                    && result[1].norm().is_finite()
            );
        }
        let largest = [
            Host::read(eigen.values().unwrap())[1].values[n - 1],
            Host::read(svd.values().unwrap())[1].values[0],
        ];
        assert!(largest.iter().all(|value| (value / n as f64 - 1.0).abs() < 1e-5), "{largest:?}");
        for error in
            [SymmetricEigen::new(&a).unwrap_err(), Svd::new(&a).unwrap_err(), orthant::rank(&a).unwrap_err()]
        {
            assert!(matches!(error, Error::Numerical { index: 0, status: Status::NotFinite, .. }), "{error}");
        }
    }
}

fn order_and_signs_of_zero(on: &On) {
    let a = Host::upload::<f32>(&on.device, &[diagonal(3, &[-3.0, -0.0, 2.0])]);
    assert_eq!(values(SymmetricEigen::new(&a).unwrap().values().unwrap()), [-3.0, 0.0, 2.0]);
    let singular = values(Svd::values_only(&a).unwrap().values().unwrap());
    // They are square roots, which WGSL doesn't round exactly.
    let is_near = |(got, exact): (&f64, f64)| (got - exact).abs() <= exact * f64::from(f32::EPSILON);
    assert!(
        singular.iter().zip([3.0, 2.0, 0.0]).all(is_near) && singular[2].is_sign_positive(),
        "{singular:?}"
    );
    // Zeros above the diagonal stand for its mirror image.
    let lower = matrix::<f32>(&on.device, [2, 2], [2.0, 0.0, 1.0, 2.0]);
    assert!((values(SymmetricEigen::values_only(&lower).unwrap().values().unwrap())[1] - 3.0).abs() < 1e-6);
}

fn close_values_and_a_cluster(on: &On) {
    let (mut random, n) = (fastrand::Rng::with_seed(1), if on.is_brief() { 60 } else { 300 });
    let u = Host::random(n, 1, &mut random);
    let close = rotated(diagonal(3, &[1.0, 1.0 + 1e-6, 2.0]), true, &mut random);
    for a in [close, (&u * &u.t()).map(|row, col, value| value + f64::from(row == col))] {
        let a = a.map(|row, col, _| a[[row.max(col), row.min(col)]]);
        check_eigen(Host::upload::<f32>(&on.device, &[a]).view(), &["a cluster".into()]);
    }
}

fn no_route_squares_the_condition(on: &On) {
    let mut random = fastrand::Rng::with_seed(2);
    for [m, n] in on.thinned(2, [[8, 8], [60, 60], [5000, 40]]) {
        let exact = Vec::from_iter((0..n).map(|at| 1e-6f64.powf(at as f64 / (n - 1) as f64)));
        let a = Host::upload::<f32>(&on.device, &[rotated(diagonal(m, &exact), false, &mut random)]);
        let got = values(Svd::values_only(&a).unwrap().values().unwrap());
        assert!((got[n - 1] - exact[n - 1]).abs() < 3.0 * f64::from(f32::EPSILON), "{m}×{n}: {}", got[n - 1]);
    }
}

fn generalized_problems(on: &On) {
    fn check<T: Real>(on: &On, n: usize) {
        let mut random = fastrand::Rng::with_seed(3);
        let a = Host::upload::<T>(
            &on.device,
            &[Kind::Random, Kind::Geometric].map(|kind| kind.generate(T::DTYPE, [n, n], true, &mut random)),
        );
        let [first, second] = [(); 2].map(|()| {
            Host::upload::<T>(
                &on.device,
                &[crate::factor::host::Kind::Random.generate(T::DTYPE, [n, n], true, &mut random)],
            )
        });
        let mut eigen = SymmetricEigen::generalized(&a, &first).unwrap();
        for b in [&first, &second] {
            let (b, values) = (&Host::read(b)[0], Host::read(eigen.values().unwrap()));
            for ((a, v), values) in
                Host::read(&a).iter().zip(Host::read(eigen.vectors().unwrap())).zip(values)
            {
                let images = b * &v;
                assert_small::<T>(&(product(&images, &values, &images) - a), n, a.norm(), "A − B·V·Λ·Vᵀ·B");
                assert_small::<T>(&(&v.t() * &images - &Host::identity(n)), n, 1.0, "Vᵀ·B·V");
            }
            eigen.refactor_generalized(&a, &second).unwrap();
        }
    }
    for n in on.thinned(2, [5, 50]) {
        in_each_real!(on, check(on, n));
    }
    let a = matrix::<f32>(&on.device, [2, 2], [1.0, 0.0, 0.0, 2.0]);
    for (b, words) in
        [([1.0, 2.0, 2.0, 1.0], "not positive definite"), ([1.0, 1.0, 1.0, 1.0 + 3e-7], "working precision")]
    {
        let error = SymmetricEigen::generalized(&a, &matrix::<f32>(&on.device, [2, 2], b)).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

fn truncation_finds_the_largest(on: &On) {
    fn check<T: Real>(on: &On, [m, n, k]: [usize; 3], decay: f64) {
        let exact = Vec::from_iter((0..m.min(n)).map(|at| decay.powi(at as i32)));
        let a = rotated(diagonal(m.max(n), &exact), false, &mut fastrand::Rng::with_seed(4));
        let a = Host::upload::<T>(&on.device, &[if m < n { a.t() } else { a }]);
        let mut svd = Svd::truncated(&a, k).unwrap();
        for _ in 0..2 {
            let [got, u, v] = [svd.values(), svd.u(), svd.vt().map(|vt| vt.t())]
                .map(|view| Host::read(view.unwrap()).remove(0));
            assert_eq!([got.cols, u.rows, u.cols, v.rows, v.cols], [k, m, k, n, k]);
            assert!(
                got.values
                    .iter()
                    .zip(&exact)
                    .all(|(got, exact)| (got - exact).abs() < 100.0 * epsilon(T::DTYPE)),
                "{got:?}"
            );
            assert_small::<T>(
                &(&Host::read(&a)[0] * &v - &u.map(|_, col, value| value * got.values[col])),
                m.max(n),
                1.0,
                "A·V − U·Σ",
            );
            [u, v].iter().for_each(|columns| assert_orthonormal::<T>(columns, "truncated vectors"));
            if on.is_brief() {
                return;
            }
            svd.refactor(&a).unwrap();
        }
    }
    // Values that decay are found by iteration, and the others by the whole SVD.
    for (size, decay) in
        on.thinned(9, [([9, 6, 2], 0.5), ([7, 7, 3], 0.5), ([150, 130, 4], 0.7), ([130, 200, 1], 0.8)])
    {
        check::<f32>(on, size, decay);
    }
    if !on.is_brief() {
        in_each_real!(on, check(on, [400, 300, 10], 0.8));
        check::<f32>(on, [140, 140, 5], 0.9999);
    }
}

fn refactor_forgets_the_last_matrix_and_repeats_its_bits(on: &On) {
    for n in on.thinned(2, [6, 50]) {
        let good = Host::upload::<f32>(
            &on.device,
            &[Kind::Random.generate(orthant::DType::F32, [n, n], true, &mut fastrand::Rng::with_seed(5))],
        );
        let bad = matrix::<f32>(&on.device, [n, n], vec![f64::NAN; n * n]);
        let (mut eigen, mut svd) = (SymmetricEigen::deferred(&bad).unwrap(), Svd::deferred(&bad).unwrap());
        eigen.refactor(&good).and_then(|()| svd.refactor(&good)).unwrap();
        assert_eq!([eigen.status().wait().unwrap(), svd.status().wait().unwrap()], [[Status::Ok]; 2]);
        assert_eq!(
            values(eigen.vectors().unwrap()),
            values(SymmetricEigen::new(&good).unwrap().vectors().unwrap())
        );
        assert_eq!(values(svd.u().unwrap()), values(Svd::new(&good).unwrap().u().unwrap()));
    }
}

fn bad_arguments_name_their_fault(on: &On) {
    let (square, tall) =
        (Matrix::<f32>::identity(&on.device, 2).unwrap(), Matrix::<f32>::zeros(&on.device, [3, 2]).unwrap());
    let (mut eigen, mut svd) =
        (SymmetricEigen::values_only(&square).unwrap(), Svd::values_only(&tall).unwrap());
    for (error, words) in [
        (SymmetricEigen::new(&tall).unwrap_err(), "SymmetricEigen::new: A is [3, 2], but must be square"),
        (SymmetricEigen::generalized(&square, &tall).unwrap_err(), "B is [3, 2]"),
        (eigen.vectors().unwrap_err(), "only the values"),
        (eigen.refactor(&tall).unwrap_err(), "but the factors are of [2, 2]"),
        (eigen.refactor_generalized(&square, &square).unwrap_err(), "has no B"),
        (svd.pinv().unwrap_err(), "only the values"),
        (svd.set_tolerance(f64::NAN).unwrap_err(), "from 0 to 1"),
        (Svd::truncated(&tall, 3).unwrap_err(), "k is 3"),
        (Svd::truncated(&tall, 0).unwrap_err(), "from 1 to 2"),
        (orthant::lstsq(&tall, &square).unwrap_err(), "lstsq: A is [3, 2], B is [2, 2]"),
    ] {
        assert!(
            matches!(error, Error::InvalidArgument { .. }) && error.to_string().contains(words),
            "{error}"
        );
    }
    let vast = square.view_as(orthant::Layout::strided([1, 1 << 22, 1 << 22], [0; 3], 0)).unwrap();
    for error in [SymmetricEigen::values_only(vast).unwrap_err(), Svd::new(vast).unwrap_err()] {
        assert!(matches!(error, Error::OutOfMemory { .. } | Error::Unsupported { .. }), "{error}");
    }
}
