//! LAPACK's ratios for Hermitian eigenproblems, complex SVDs and pivoted QRs, and the least squares that are built on them.

use fastrand::Rng;
use orthant::{Device, Matrix, PivotedQr, Qr, Status, Svd, SymmetricEigen, c32, c64, cpu};

use super::host::{Host, Laid};
use super::{Complex, in_each_complex, z};
use crate::placed::Arrangement;
use crate::suite::{On, Scope, checks};

checks! {
    Scope::Defaults => [hermitian_eigenproblems, generalized_eigenproblems, singular_values, the_largest_singular_values, least_squares_at_any_rank],
}

/// Random orthonormal columns.
fn unitary(shape: [usize; 3], random: &mut Rng) -> Host {
    let q =
        Qr::new(&Host::random(shape, random).on::<c64>(&cpu::device().unwrap())).unwrap().thin_q().unwrap();
    Host::read(&q)
}

/// Descending values for six matrices: spread out, repeated, geometric, of low rank and huge, tiny, and zeros.
fn spectra<T: Complex>(n: usize) -> Host {
    Host::from_fn([6, 1, n], |[kind, _, at]| {
        let (share, repeated) = ((n - at) as f64 / n as f64, if 2 * at < n { 1.0 } else { 0.5 });
        [share, repeated, T::epsilon().powf(1.0 - share), (repeated - 0.5) * T::FAR, share / T::FAR, 0.0]
            [kind]
            .into()
    })
}

fn scaled_columns(vectors: &Host, values: &Host) -> Host {
    vectors.zip(values, |element, value| element * value)
}

fn check_eigen<T: Complex>(device: &Device, n: usize) {
    let (q, wanted) = (unitary([6, n, n], &mut Rng::with_seed(7)), spectra::<T>(n).map(|value| -value));
    let a = scaled_columns(&q, &wanted).times(&q.adjoint()).hermitian().rounded::<T>();
    let lower = Host::from_fn(a.shape, |at @ [_, row, col]| if row < col { c64::ZERO } else { a.at(at) });
    let given = Laid::<T>::new(
        device,
        if n.is_multiple_of(2) { &a } else { &lower },
        Arrangement::COLUMNS,
        n.is_multiple_of(3),
    );
    let eigen = SymmetricEigen::new(given.view()).unwrap();
    let (values, vectors) =
        (Host::read_real::<T>(eigen.values().unwrap()), Host::read(eigen.vectors().unwrap()));
    vectors.assert_orthonormal::<T>("the eigenvectors");
    a.times(&vectors).assert_near::<T>(&scaled_columns(&vectors, &values), n, &[&a], "A·V");
    let alone = Host::read_real::<T>(SymmetricEigen::values_only(given.view()).unwrap().values().unwrap());
    [values, alone]
        .iter()
        .for_each(|values| values.assert_near::<T>(&wanted, n, &[&wanted], "the eigenvalues"));
}

fn hermitian_eigenproblems(on: &On) {
    for n in on.thinned(2, [3, 1, 18, 2, if on.is_brief() { 17 } else { 71 }]) {
        in_each_complex!(on, check_eigen(&on.device, n));
    }
}

fn generalized_eigenproblems(on: &On) {
    fn check<T: Complex>(device: &Device) {
        let (random, n) = (&mut Rng::with_seed(8), 9);
        let a = Host::random([2, n, n], random).hermitian().rounded::<T>();
        let b = Host::random([1, n, n], random)
            .hermitian()
            .zip(&Host::identity(n), |b, one| b + one * 3.0)
            .rounded::<T>();
        let eigen = SymmetricEigen::generalized(&a.on::<T>(device), &b.on::<T>(device)).unwrap();
        let (values, v) =
            (Host::read_real::<T>(eigen.values().unwrap()), Host::read(eigen.vectors().unwrap()));
        a.times(&v).assert_near::<T>(&scaled_columns(&b.times(&v), &values), n, &[&a, &v], "A·V");
        v.adjoint().times(&b).times(&v).assert_near::<T>(&Host::identity(n), n, &[], "Vᴴ·B·V");
    }
    in_each_complex!(on, check(&on.device));
}

fn with_values(values: &Host, [m, n]: [usize; 2]) -> Host {
    let ([batch, _, r], random) = (values.shape, &mut Rng::with_seed(9));
    scaled_columns(&unitary([batch, m, r], random), values).times(&unitary([batch, n, r], random).adjoint())
}

fn check_svd<T: Complex>(device: &Device, [m, n]: [usize; 2]) {
    let (r, wanted) = (m.min(n), spectra::<T>(m.min(n)));
    let a = with_values(&wanted, [m, n]).rounded::<T>();
    let given = Laid::<T>::new(device, &a, Arrangement::ROWS.misaligned(), m % 2 == 0);
    let svd = if m % 3 == 0 { Svd::full(given.view()) } else { Svd::new(given.view()) }.unwrap();
    let (u, v) = (Host::read(svd.u().unwrap()), Host::read(svd.vt().unwrap().adjoint()));
    u.assert_orthonormal::<T>("U");
    v.assert_orthonormal::<T>("V");
    let values = Host::read_real::<T>(svd.values().unwrap());
    scaled_columns(&u.columns(r), &values).times(&v.columns(r).adjoint()).assert_near::<T>(
        &a,
        m.max(n),
        &[&a],
        "U·Σ·Vᴴ",
    );
    let alone = Host::read_real::<T>(Svd::values_only(given.view()).unwrap().values().unwrap());
    [values, alone]
        .iter()
        .for_each(|values| values.assert_near::<T>(&wanted, m.max(n), &[&wanted], "the values"));
}

/// An eigenproblem and an SVD of order `n`, in each type.
pub fn check_order(on: &On, n: usize) {
    in_each_complex!(on, check_eigen(&on.device, n));
    in_each_complex!(on, check_svd(&on.device, [n, n]));
}

fn singular_values(on: &On) {
    check_order(on, 2);
    for size in on.thinned(
        2,
        [[4, 4], [1, 1], [6, 11], [9, 2], [5, 1], if on.is_brief() { [19, 19] } else { [70, 67] }],
    ) {
        in_each_complex!(on, check_svd(&on.device, size));
    }
    let broken = Matrix::from_slice(&on.device, [2, 1, 1], &[c32::I, c32::new(0.0, f32::INFINITY)]).unwrap();
    let svd = Svd::deferred(&broken).unwrap();
    assert_eq!(svd.status().wait().unwrap(), [Status::Ok, Status::NotFinite]);
    assert!(svd.u().unwrap().to_vec().unwrap()[1].is_nan());
}

fn the_largest_singular_values(on: &On) {
    // Only the larger is worth a subspace iteration.
    for (size, k) in [([7, 12], 2), ([140, 130], 3)].into_iter().take(if on.is_brief() { 1 } else { 2 }) {
        let wanted = Host::from_fn([1, 1, size[0].min(size[1])], |[_, _, at]| 0.6f64.powi(at as i32).into());
        let a = with_values(&wanted, size).rounded::<c32>();
        let svd = Svd::truncated(&a.on::<c32>(&on.device), k).unwrap();
        let (u, v) = (Host::read(svd.u().unwrap()), Host::read(svd.vt().unwrap().adjoint()));
        u.assert_orthonormal::<c32>("U");
        a.times(&v).assert_near::<c32>(&scaled_columns(&u, &wanted), size[0], &[&a], "A·V");
    }
}

fn least_squares_at_any_rank(on: &On) {
    fn check<T: Complex>(device: &Device, size @ [m, n]: [usize; 2]) {
        let (r, order) = (m.min(n), m.max(n));
        let values = Host::from_fn([2, 1, r], |[matrix, _, at]| {
            z(f64::from(matrix == 0 || at < 3) / (1 + at) as f64, 0.0)
        });
        let inverses = values.map(|value| if value.re > 0.0 { value.inv() } else { value });
        let (a, inverse) =
            (with_values(&values, size).rounded::<T>(), with_values(&inverses, size).adjoint());
        let b = Host::random([2, m, 2], &mut Rng::with_seed(10));
        let (given, sides) = (a.on::<T>(device), b.on::<T>(device));
        assert_eq!(orthant::rank(&given).unwrap(), [r, 3]);
        Host::read(&orthant::pinv(&given).unwrap()).assert_near::<T>(&inverse, order, &[&inverse], "pinv");
        let shortest = inverse.times(&b);
        Host::read(&orthant::lstsq(&given, &sides).unwrap()).assert_near::<T>(
            &shortest,
            order,
            &[&inverse, &b],
            "lstsq",
        );

        let qr = PivotedQr::new(&given).unwrap();
        let (q, upper, columns) = (
            Host::read(&qr.thin_q().unwrap()),
            Host::read(&qr.r().unwrap()),
            qr.permutation().wait().unwrap(),
        );
        assert_eq!(qr.rank().wait().unwrap(), [r, 3]);
        q.assert_orthonormal::<T>("Q");
        let permuted =
            Host::from_fn(a.shape, |[matrix, row, col]| a.at([matrix, row, columns[matrix * n + col]]));
        q.times(&upper).assert_near::<T>(&permuted, order, &[&a], "Q·R");
        assert!(
            (1..r).all(|at| upper.at([0, at, at]).norm() <= upper.at([0, at - 1, at - 1]).norm() * 1.001)
        );
        let basic = Host::read(&qr.solve(&sides).unwrap());
        a.times(&basic).assert_near::<T>(&a.times(&shortest), order, &[&a, &basic], "the basic solution");
    }
    for size in on.thinned(2, [[12, 7], [6, 9]]) {
        in_each_complex!(on, check(&on.device, size));
    }
    // A heavily weighted row is no loss of rank.
    let (i, one, zero) = (c64::I, c64::ONE, c64::ZERO);
    let (a, x) = (
        Host::of_rows(&[[one, zero], [i * 1e12, one * 1e12], [zero, i]]),
        Host::of_rows(&[[z(1.0, 2.0)], [-i]]),
    );
    let found = orthant::lstsq(&a.on::<c32>(&on.device), &a.times(&x).on(&on.device)).unwrap();
    Host::read(&found).assert_near::<c32>(&x, 3, &[&x], "weighted least squares");
}
