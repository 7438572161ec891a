//! `rcond`, against the norms of the explicit inverse.

use orthant::{Cholesky, Lu, Matrix, Qr, Result, Triangular};

use super::host::{Host, Kind};
use super::{Real, in_each_real};
use crate::placed::{matrix, values};
use crate::suite::{On, Scope, checks};

checks! {
    Scope::Defaults => [each_estimate_is_near_the_truth, singular_is_zero_and_not_finite_is_nan],
}

#[track_caller]
fn assert_estimates<T: Real>(got: Result<Matrix<T>>, a: &Matrix<T>, what: &str) {
    let (device, shape) = (orthant::cpu::device().unwrap(), a.shape());
    let exact = matrix::<f64>(&device, [shape.batch(), shape.rows(), shape.cols()], values(a));
    let inverses = Host::read(&Lu::deferred(&exact).unwrap().allow_ill_conditioned().inverse().unwrap());
    for ((got, a), inverse) in values(&got.unwrap()).into_iter().zip(Host::read(a)).zip(inverses) {
        let ratio = got * a.norm() * inverse.norm();
        assert!((0.95..3.0).contains(&ratio), "{what} of {shape} in {} is {ratio} times the truth", T::DTYPE);
    }
}

fn each_estimate_is_near_the_truth(on: &On) {
    fn check<T: Real>(on: &On, n: usize, kinds: &[Kind]) {
        let mut random = fastrand::Rng::with_seed(n as u64);
        let [general, definite] = [false, true].map(|is_definite| {
            let all = kinds
                .iter()
                .flat_map(|kind| kind.generate(T::DTYPE, [n, n], is_definite, &mut random).values);
            matrix::<T>(&on.device, [kinds.len(), n, n], Vec::from_iter(all))
        });
        let (lu, cholesky, qr) =
            (Lu::new(&general).unwrap(), Cholesky::new(&definite).unwrap(), Qr::new(&general).unwrap());
        assert_estimates(lu.rcond(), &general, "LU");
        assert_estimates(cholesky.rcond(), &definite, "Cholesky");
        assert_estimates(qr.rcond(), &qr.r().unwrap(), "QR");
        assert_estimates(cholesky.lower().t().rcond(), &cholesky.l().unwrap().t().to_matrix().unwrap(), "Lᵀ");
        let l = lu.l().unwrap();
        let overwritten = (l.expr() * l.expr().lt(1.0)).to_matrix::<T>().unwrap();
        assert_estimates(Triangular::lower(&overwritten).unit_diagonal().rcond(), &l, "a unit L");
    }
    for n in on.thinned(2, [1, 5, 40]) {
        in_each_real!(on, check(on, n, &[Kind::Random, Kind::IllConditioned, Kind::Huge, Kind::Tiny]));
    }
    if !on.is_crawling() {
        check::<f32>(on, 260, &[Kind::IllConditioned]);
    }
}

fn singular_is_zero_and_not_finite_is_nan(on: &On) {
    let a = matrix::<f32>(
        &on.device,
        [3, 2, 2],
        [1.0, 0.0, 0.0, 0.0, f64::NAN, 0.0, 0.0, 1.0, 4.0, 0.0, 0.0, 1.0],
    );
    let (lu, qr) = (Lu::deferred(&a).unwrap(), Qr::deferred(&a).unwrap());
    for got in [lu.rcond(), qr.rcond(), Triangular::upper(&a).rcond()].map(|got| values(&got.unwrap())) {
        assert!(got[0] == 0.0 && got[1].is_nan() && (got[2] - 0.25).abs() < 1e-6, "{got:?}");
    }
    assert!(values(&Cholesky::deferred(&a).unwrap().rcond().unwrap())[..2].iter().all(|got| got.is_nan()));
    assert_eq!(
        values(&Lu::new(&Matrix::<f32>::zeros(&on.device, [0, 0]).unwrap()).unwrap().rcond().unwrap()),
        [1.0]
    );
    let wide = matrix::<f32>(&on.device, [2, 3], [0.0, 0.0, 1.0, 0.0, 4.0, 0.0]);
    assert!((values(&Qr::new(&wide).unwrap().rcond().unwrap())[0] - 0.25).abs() < 1e-6);
}
