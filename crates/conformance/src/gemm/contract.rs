//! What the contract promises of accuracy, of values that are not finite, and of edge cases.

use orthant::{Activation, DType, Gemm, Matrix, Precision, matmul};

use super::oracle::{ACTIVATIONS, activate};
use crate::placed::{Number, epsilon, matrix, values};
use crate::suite::{On, Scope, checks};

checks! {
    Scope::Roomy => [
        activations_are_accurate_everywhere,
        sums_are_as_accurate_as_a_plain_loop,
        values_that_are_not_finite_reach_only_their_sums,
        bits_repeat,
    ],
    Scope::All => [alpha_zero_reads_neither_operand, blocks_of_one_matrix_are_operands_and_output],
}

/// A GEMV, a small GEMM and a larger one, as m, k and n.
const SIZES: [[usize; 3]; 4] = [[1, 700, 130], [7, 301, 33], [20, 50, 24], [130, 270, 140]];

fn random(seed: u64, len: usize) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(seed).fork();
    (0..len).map(|_| f64::from(random.f32() * 2.0 - 1.0)).collect()
}

fn activations_are_accurate_everywhere(on: &On) {
    fn check<T: Number>(on: &On, largest: f64) {
        let powers =
            (-300..300).map(|power| 1.37f64.powi(power)).filter(|size| (1e-30..largest).contains(size));
        let sizes =
            (0..4000).map(|i| f64::from(i) * 0.01003).chain(powers).chain([largest, f64::INFINITY, f64::NAN]);
        let inputs: Vec<_> = sizes.flat_map(|size| [size, -size]).map(|x| T::of(x).get()).collect();
        let (x, one) = (
            matrix::<T>(&on.device, [1, inputs.len()], inputs.clone()),
            matrix::<T>(&on.device, [1, 1], [1.0]),
        );
        let mut out = Matrix::<T>::zeros(&on.device, x.shape()).unwrap();
        for activation in ACTIVATIONS {
            Gemm::new(&one, &x).activation(activation).run(&mut out).unwrap();
            for (&x, got) in inputs.iter().zip(values(&out)) {
                let expected = activate(activation, x.clamp(-1e100, f64::INFINITY));
                // Tanh is also accurate relative to a small result.
                let scale =
                    if activation == Activation::Tanh { expected.abs() } else { expected.abs().max(1.0) };
                let is_right = got == expected || (got - expected).abs() <= 32.0 * epsilon(T::DTYPE) * scale;
                assert!(
                    if x.is_nan() { got.is_nan() } else { is_right },
                    "{activation:?}({x:e}) in {} is {got:e}, not {expected:e}",
                    T::DTYPE
                );
            }
        }
    }
    check::<f32>(on, f32::MAX.into());
    if on.device.supports(DType::F64) {
        check::<f64>(on, f64::MAX);
    }
}

fn sums_are_as_accurate_as_a_plain_loop(on: &On) {
    for [m, k, n] in [[1, 8192, 300], [9, 4096, 64], [140, 4096, 130]] {
        let (a, b) = (random(1, m * k), random(2, n * k));
        let (left, right) =
            (matrix::<f32>(&on.device, [m, k], a.clone()), matrix::<f32>(&on.device, [n, k], b.clone()));
        let run = |precision| {
            let mut out = Matrix::<f32>::zeros(&on.device, [m, n]).unwrap();
            Gemm::new(&left, right.t()).precision(precision).run(&mut out).unwrap();
            values(&out)
        };
        let terms = |i: usize| a[i / n * k..][..k].iter().zip(&b[i % n * k..][..k]);
        let exact: Vec<f64> = (0..m * n).map(|i| terms(i).map(|(a, b)| a * b).sum()).collect();
        let plain = (0..m * n)
            .map(|i| f64::from(terms(i).fold(0f32, |sum, (&a, &b)| sum + a as f32 * b as f32)))
            .collect();
        let distance = |got: Vec<f64>| {
            got.iter().zip(&exact).map(|(got, exact)| (got - exact).powi(2)).sum::<f64>().sqrt()
        };
        assert!(distance(run(Precision::Full)) <= 3.0 * distance(plain));
        assert!(distance(run(Precision::Fast)) < 1e-2 * distance(vec![0.0; m * n]));
    }
}

fn values_that_are_not_finite_reach_only_their_sums(on: &On) {
    for [m, k, n] in SIZES {
        for (bad_a, bad_b) in [(f64::NAN, f64::INFINITY), (f64::NEG_INFINITY, f64::NAN)] {
            // The last element of each is the one that an edge's padding is likeliest to repeat.
            let with_last = |mut values: Vec<f64>, bad| {
                *values.last_mut().unwrap() = bad;
                values
            };
            let bad_row = if m > 1 { bad_a } else { 0.0 };
            let a = matrix::<f32>(&on.device, [m, k], with_last(random(1, m * k), bad_row));
            let b = matrix::<f32>(&on.device, [k, n], with_last(random(2, k * n), bad_b));
            for (i, got) in values(&matmul(&a, &b).unwrap()).into_iter().enumerate() {
                let is_fed = (m > 1 && i / n == m - 1) || i % n == n - 1;
                assert_eq!(!got.is_finite(), is_fed, "element {i} of {m}×{k}×{n} is {got}");
            }
        }
    }
}

fn bits_repeat(on: &On) {
    for [m, k, n] in SIZES.into_iter().chain([[24, 50_000, 24], [400, 400, 400]]) {
        let (a, b) = (
            matrix::<f32>(&on.device, [m, k], random(1, m * k)),
            matrix::<f32>(&on.device, [k, n], random(2, k * n)),
        );
        let first = matmul(&a, &b).unwrap().to_vec().unwrap();
        assert!((0..3).all(|_| matmul(&a, &b).unwrap().to_vec().unwrap() == first));
    }
}

fn alpha_zero_reads_neither_operand(on: &On) {
    for [m, k, n] in SIZES {
        let nans = |rows, cols| matrix::<f32>(&on.device, [rows, cols], vec![f64::NAN; rows * cols]);
        let mut out = matrix::<f32>(&on.device, [m, n], vec![2.0; m * n]);
        Gemm::new(&nans(m, k), &nans(k, n)).alpha(0.0).beta(3.0).run(&mut out).unwrap();
        assert_eq!(values(&out), vec![6.0; m * n]);
    }
}

/// The update of a blocked factorization. On WebGPU, all of it is in one buffer.
fn blocks_of_one_matrix_are_operands_and_output(on: &On) {
    for (len, at) in [(9, 4), (60, 50), (70, 21), (70, 24)] {
        let entry = |row: usize, col: usize| ((row * 7 + col * 3) % 11) as f64 - 5.0;
        let mut whole =
            matrix::<f32>(&on.device, [len, len], (0..len * len).map(|i| entry(i / len, i % len)));
        let [_, top_right, bottom_left, bottom_right] = whole.split_at(at, at).unwrap();
        let bias = top_right.view().block(..1, ..).unwrap();
        Gemm::new(&bottom_left, &top_right).alpha(-1.0).beta(1.0).bias(bias).run(bottom_right).unwrap();
        let expected = (0..len * len).map(|i| (i / len, i % len)).map(|(row, col)| {
            let update = entry(0, col) - (0..at).map(|k| entry(row, k) * entry(k, col)).sum::<f64>();
            entry(row, col) + if row >= at && col >= at { update } else { 0.0 }
        });
        assert_eq!(values(&whole), expected.collect::<Vec<_>>());
    }
}
