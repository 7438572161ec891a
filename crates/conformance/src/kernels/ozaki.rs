//! `f64` products from 8-bit residues: small ones under a GeForce card's plans, and large ones under the card's own.

use orthant::{DType, Device, Gemm, Matrix, Precision, matmul};

use super::pipelined::{capability, cards_kernels, check_each};
use super::{COLUMNS, ROWS, assert_launches, named};
use crate::factor::sweeps::{check_in, each_method};
use crate::suite::{On, Scope, checks};
use crate::target::{Backend, cuda_as};

checks! {
    Scope::Only(Backend::Cuda) => [
        any_layout_and_epilogue, sums_of_integers_are_rounded_once, random_sums_are_as_accurate_as_a_plain_loop,
        uneven_rows_keep_the_bound_of_a_plain_loop, the_updates_of_factorizations,
    ],
    Scope::LargeOnly(Backend::Cuda) => [no_piece_of_the_plain_product_runs_as_well],
}

/// Each with an order and a depth at which it uses residues. The depths have two blocks.
fn devices() -> [(Device, [usize; 2]); 2] {
    let size = |capability| [if [80, 90].contains(&capability) { 1700 } else { 150 }, 4500];
    [capability().min(89), capability()]
        .map(|capability| (cuda_as(capability, 132).unwrap(), size(capability)))
}

/// Calls `check` on some elements of `A·Bᵀ`, with the row and the column of each: all of row 7 and of the diagonal, and others.
fn sample(
    device: &Device,
    [n, k]: [usize; 2],
    [a, b]: [&[f64]; 2],
    mut check: impl FnMut(f64, &[f64], &[f64]),
) {
    let [left, right] = [a, b].map(|values| Matrix::from_slice(device, [n, k], values).unwrap());
    let got = matmul(&left, right.t()).unwrap().to_vec().unwrap();
    let places = (7 * n..8 * n).chain((0..n * n).step_by(n + 1)).chain((0..n * n).step_by(n * n / 997));
    places.for_each(|at| check(got[at], &a[at / n * k..][..k], &b[at % n * k..][..k]));
}

/// A sum in twice the precision, a plain loop's, and the sum of the terms' magnitudes.
fn sums(a: &[f64], b: &[f64]) -> [f64; 3] {
    let [mut sum, mut lost, mut plain, mut size] = [0.0; 4];
    for (&a, &b) in a.iter().zip(b) {
        let (term, next) = (a * b, sum + a * b);
        lost += a.mul_add(b, -term) + (sum - (next - (next - sum))) + (term - (next - sum));
        (sum, plain, size) = (next, a.mul_add(b, plain), size + term.abs());
    }
    [sum + lost, plain, size]
}

fn any_layout_and_epilogue(_: &On) {
    let sizes = [(2, [301, 333, 311]), (1, [4400, 130, 129]), (1, [130, 129, 4481]), (1, [129, 4360, 131])];
    let device = cuda_as(89, 4).unwrap();
    check_each(&device, DType::F64, Precision::Full, &sizes, [ROWS.aligned(), COLUMNS.aligned()]);
}

/// On Hopper, the plain product is cut until its last row is left for a GEMV.
fn no_piece_of_the_plain_product_runs_as_well(on: &On) {
    let [m, k, n] = [1281, 65_441, 4096];
    let [a, b, mut out] = [[m, k], [k, n], [m, n]].map(|shape| {
        let mut ones = Matrix::<f64>::zeros(&on.device, shape).unwrap();
        ones.assign(1.0).unwrap();
        ones
    });
    Gemm::new(&a, &b).beta(1.0).run(&mut out).unwrap();
    assert_eq!(out.to_vec().unwrap().into_iter().position(|sum| sum != (k + 1) as f64), None);
}

/// They subtract in place, on a second stream, and Cholesky's need only a triangle.
fn the_updates_of_factorizations(_: &On) {
    let device = cuda_as(89, 4).unwrap();
    each_method([[1, 900, 900]]).for_each(|problem| check_in(&device, true, problem));
}

/// A plain loop would round each step. The diagonal has the largest sums that the residues must hold.
fn sums_of_integers_are_rounded_once(_: &On) {
    let mut random = fastrand::Rng::with_seed(3);
    let run = || {
        // An `sm_100` uses residues only under another card's plans.
        for (device, size @ [n, k]) in devices().iter().take(if capability() == 100 { 1 } else { 2 }) {
            let a: Vec<_> =
                (0..n * k).map(|at| f64::from(random.i32(..) / (1 + (at / k % 50) as i32))).collect();
            let b: Vec<_> = (0..n * k).map(|at| a[at] * [1.0, -1.0, 0.0][at / k % 3]).collect();
            sample(device, *size, [&a, &b], |got, a, b| {
                let exact: i128 = a.iter().zip(b).map(|(&a, &b)| a as i128 * b as i128).sum();
                assert_eq!(got, exact as f64, "on {}, with {size:?}", device.name());
            });
        }
    };
    let wanted = named(cards_kernels(), &["Ozaki", "Pipelined"])
        .filter(|name| name.contains("Residues") || name.starts_with("Ozaki"));
    assert_launches(wanted, run);
}

fn random_sums_are_as_accurate_as_a_plain_loop(_: &On) {
    let mut random = fastrand::Rng::with_seed(4);
    for (device, size @ [n, k]) in devices() {
        // The rows' norms lie everywhere between two powers of two.
        let mut value =
            |at: usize| (random.f64() + random.f64() - 1.0) * 1.37f64.powi((at / k % 1000) as i32 - 500);
        let [a, b] = [(); 2].map(|()| Vec::from_iter((0..n * k).map(&mut value)));
        let (mut ours, mut theirs) = (0.0, 0.0);
        sample(&device, size, [&a, &b], |got, a, b| {
            let [exact, plain, size] = sums(a, b);
            (ours, theirs) =
                (ours + ((got - exact) / size).powi(2), theirs + ((plain - exact) / size).powi(2));
        });
        assert!(ours <= theirs, "{size:?}: {} times a plain loop's error", (ours / theirs).sqrt());
    }
}

/// B has zeros where row 7 of A has its odd value, so that a finite one adds nothing to the bound.
fn uneven_rows_keep_the_bound_of_a_plain_loop(_: &On) {
    let mut random = fastrand::Rng::with_seed(5);
    for (device, size @ [n, k]) in devices() {
        let [even, mut b] = [(); 2].map(|()| Vec::from_iter((0..n * k).map(|_| random.f64() - 0.5)));
        b.iter_mut().skip(11).step_by(k).for_each(|value| *value = 0.0);
        let changes =
            [[1.0, 9.0], [1.0, 1e9], [1e-170, 0.0], [1e170, 0.0], [1.0, f64::INFINITY], [1.0, f64::NAN]];
        for [scale, odd] in changes {
            let mut a = even.clone();
            a[7 * k..8 * k].iter_mut().for_each(|value| *value *= scale);
            a[7 * k + 11] = odd;
            sample(&device, size, [&a, &b], |got, a, b| {
                let [exact, _, terms] = sums(a, b);
                let is_right = (got - exact).abs() <= (k + 2) as f64 * f64::EPSILON * terms;
                assert!(
                    is_right || (got.is_nan() && exact.is_nan()),
                    "{got} for {exact} with {scale} and {odd}"
                );
            });
        }
    }
}
