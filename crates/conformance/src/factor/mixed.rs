//! `solve` on large matrices in double precision, which it first factors in single.

use orthant::{DType, Device, Error, Matrix, c64};

use crate::logging::logged_by;
use crate::placed::{matrix, values};
use crate::suite::{On, Scope, checks};
use crate::target::Backend;

checks! {
    Scope::Defaults => [single_factors_reach_double_precision, what_single_precision_cannot_solve_is_factored_again],
}

/// A device so small that it turns to single precision at this order, unless it has no `f64` or is too slow.
fn small_device(on: &On) -> Option<(Device, usize)> {
    (on.device.supports(DType::F64) && !on.is_crawling()).then(|| match on.target.backend {
        Backend::Cpu => (orthant::cpu::Builder::new().threads(1).build().unwrap(), 1024),
        #[cfg(feature = "cuda")]
        Backend::Cuda => (crate::target::cuda_as(75, 4).unwrap(), 256),
        #[cfg(feature = "wgpu")]
        Backend::Wgpu => (Backend::Wgpu.open_with_sms(4), 256),
    })
}

fn random(seed: u64, len: usize) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(seed);
    Vec::from_iter((0..len).map(|_| random.f64() - 0.5))
}

fn well_conditioned(n: usize) -> Vec<f64> {
    let mut a = random(1, n * n);
    a.iter_mut().step_by(n + 1).for_each(|diagonal| *diagonal += (n as f64).sqrt());
    a
}

/// What `work` gives, and whether refinement took it to double precision.
fn with_route<R>(work: impl FnOnce() -> R) -> (R, bool) {
    let mut outcome = None;
    let lines = logged_by(|| outcome = Some(work()));
    (outcome.unwrap(), lines.iter().any(|line| line.starts_with("refined")))
}

/// Each equation holds to within the rounding of its own terms.
fn assert_solves<T: Copy + Into<c64>>(a: &[T], x: &[T], b: &[T]) {
    let n = a.len().isqrt();
    for (at, wanted) in b.iter().map(|&b| b.into()).enumerate() {
        let (cols, row) = (b.len() / n, &a[at / (b.len() / n) * n..][..n]);
        let terms = row.iter().zip(x[at % cols..].iter().step_by(cols)).map(|(&a, &x)| a.into() * x.into());
        let bound = terms.clone().map(c64::norm).sum::<f64>() + wanted.norm();
        assert!((terms.sum::<c64>() - wanted).norm() <= 8.0 * f64::EPSILON * bound, "equation {at}");
    }
}

fn single_factors_reach_double_precision(on: &On) {
    let Some((device, n)) = small_device(on) else { return };
    // No `f32` holds the first two right-hand sides.
    let (a, mut b) = (well_conditioned(n), random(2, 3 * n));
    b.iter_mut().zip([1e200, 1e-200, 0.0].iter().cycle()).for_each(|(b, scale)| *b *= scale);
    let (left, right) =
        (matrix::<f64>(&device, [n, n], a.clone()), matrix::<f64>(&device, [n, 3], b.clone()));
    let (x, is_refined) = with_route(|| values(&orthant::solve(&left, &right).unwrap()));
    assert!(is_refined);
    assert_solves(&a, &x, &b);

    if on.target.backend == Backend::Cpu || !on.is_brief() {
        let turned =
            |re: &[f64]| Vec::from_iter(re.iter().zip(random(3, re.len())).map(|(&re, im)| c64::new(re, im)));
        let (a, b) = (turned(&a), turned(&random(4, n)));
        let [left, right] = [&a, &b].map(|all| Matrix::from_slice(&device, [n, all.len() / n], all).unwrap());
        let (x, is_refined) = with_route(|| orthant::solve(&left, &right).unwrap().to_vec().unwrap());
        assert!(is_refined);
        assert_solves(&a, &x, &b);
    }
}

fn what_single_precision_cannot_solve_is_factored_again(on: &On) {
    let Some((device, n)) = small_device(on) else { return };
    let (plain, b) = (well_conditioned(n), random(2, n));
    let solve = |a: &[f64], b: &[f64]| {
        let (a, b) = (matrix::<f64>(&device, [n, n], a.to_vec()), matrix::<f64>(&device, [n, 1], b.to_vec()));
        with_route(|| orthant::solve(&a, &b).map(|x| values(&x)))
    };
    let with_second_row = |apart: f64| {
        let second = plain[..n].iter().zip(&plain[n..]).map(|(first, own)| first + apart * own);
        [&plain[..n], &Vec::from_iter(second), &plain[2 * n..]].concat()
    };
    let scaled = |scale: f64| Vec::from_iter(plain.iter().map(|value| value * scale));
    for a in [with_second_row(1e-10), scaled(1e60), scaled(1e-60)] {
        let (x, is_refined) = solve(&a, &b);
        assert!(!is_refined);
        assert_solves(&a, &x.unwrap(), &b);
    }
    // This singular system has solutions.
    let singular = with_second_row(0.0);
    let sums = Vec::from_iter(singular.chunks(n).map(|row| row.iter().sum::<f64>()));
    assert!(matches!(solve(&singular, &sums).0, Err(Error::Numerical { .. })));
}
