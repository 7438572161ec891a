//! Softmax, norms and rotary embeddings, against plain loops.

use orthant::{DType, Error, Matrix, Norm, Rope, Softmax, bf16, f16};

use super::assert_near;
use crate::placed::{Arrangement, Placed, epsilon, matrix, values, with_type};
use crate::suite::{On, Scope, checks};

checks! {
    Scope::All => [every_layer_matches_its_formula],
    Scope::Defaults => [softmax_takes_any_scores, an_output_larger_than_the_caches, no_square_overflows_or_cancels, the_mean_of_a_long_row_keeps_its_digits, far_angles_keep_their_digits, misfits_are_refused],
}

const MASKED: f64 = f64::NEG_INFINITY;

fn softmax(row: &[f64]) -> Vec<f64> {
    let sum: f64 = row.iter().map(|score| score.exp()).sum();
    row.iter().map(|score| score.exp() / sum).collect()
}

fn normalised(row: &[f64], is_centred: bool, eps: f64) -> Vec<f64> {
    let mean = f64::from(is_centred) * row.iter().sum::<f64>() / row.len() as f64;
    let variance = row.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / row.len() as f64;
    row.iter().map(|value| (value - mean) / (variance + eps).sqrt()).collect()
}

pub fn every_layer_matches_its_formula(on: &On) {
    let (rows, columns) = (Arrangement::ROWS, Arrangement::COLUMNS.misaligned());
    let cases = [
        (DType::F32, [3, 5, 22], [columns, rows]),
        (DType::Bf16, [2, 1, 1026], [rows, rows]),
        (DType::F32, [3, 7, 576], [rows.aligned(), rows]),
        (DType::Bf16, [1, 2, 8192], [rows, rows.aligned()]),
        (DType::F16, [2, 300, 12], [rows, rows]),
        (DType::F64, [1, 33, 7], [rows, columns]),
        (DType::F16, [4, 2, 2], [rows, rows]),
        (DType::F32, [2, 0, 4], [rows, rows]),
    ];
    for (dtype, shape @ [_, m, n], [of_x, of_out]) in
        on.thinned(2, cases).filter(|case| on.device.supports(case.0))
    {
        let (mut random, pairs) = (fastrand::Rng::with_seed(5), (n / 2).min(10));
        let mut new = |shape, arrangement| {
            Placed::new(&on.device, dtype, shape, arrangement, -77.0, || 4.0 * random.f64() - 2.0)
        };
        let (x, mut out) = (new(shape, of_x), new(shape, of_out));
        let tables = [[1, 1, n], [1, 1, n], [1, m, pairs], [1, m, pairs]].map(|shape| new(shape, rows));
        let ([weights, biases, cosines, sines], inputs) =
            (tables.each_ref().map(Placed::read_checking_guards), x.read_checking_guards());
        let check = |what: &str, out: &Placed, formula: &dyn Fn(usize, &[f64]) -> Vec<f64>| {
            let expected =
                Vec::from_iter(inputs.chunks(n).enumerate().flat_map(|(at, row)| formula(at % m, row)));
            let size = expected.iter().fold(0.0, |most: f64, value| most.max(value.abs()));
            let rounding =
                epsilon(dtype) + 8.0 * epsilon(if dtype == DType::F64 { dtype } else { DType::F32 });
            assert_near(
                &out.read_checking_guards(),
                &expected,
                rounding * size,
                &format!("{what} in {dtype}"),
            );
        };
        with_type!(dtype, T => {
            let (x, [weight, bias, cos, sin]) = (x.view::<T>(), tables.each_ref().map(Placed::view::<T>));
            Softmax::new(x).run(out.view_mut::<T>()).unwrap();
            check("softmax", &out, &|_, row| softmax(row));
            Norm::rms(x, 0.1).run(out.view_mut::<T>()).unwrap();
            check("RMS norm", &out, &|_, row| normalised(row, false, 0.1));
            Norm::layer(x, 0.5).bias(bias).weight(weight).run(out.view_mut::<T>()).unwrap();
            check("layer norm", &out, &|_, row| {
                normalised(row, true, 0.5).iter().enumerate().map(|(col, value)| value * weights[col] + biases[col]).collect()
            });
            for (rope, apart, step) in [(Rope::new(x, cos, sin), pairs, 1), (Rope::new(x, cos, sin).interleaved(), 1, 2)] {
                rope.run(out.view_mut::<T>()).unwrap();
                check("rope", &out, &|position, row| {
                    let mut turned = row.to_vec();
                    for (first, angle) in (0..pairs).map(|pair| (step * pair, position * pairs + pair)) {
                        turned[first] = row[first] * cosines[angle] - row[first + apart] * sines[angle];
                        turned[first + apart] = row[first] * sines[angle] + row[first + apart] * cosines[angle];
                    }
                    turned
                });
            }
        });
    }
}

fn softmax_takes_any_scores(on: &On) {
    let rows = [
        ([1e4, 1e4, -1e4], [0.5, 0.5, 0.0]),
        ([-3e38, -3e38, MASKED], [0.5, 0.5, 0.0]),
        ([3e38, -3e38, 0.0], [1.0, 0.0, 0.0]),
        ([MASKED; 3], [0.0; 3]),
        ([1.0, f64::NAN, 2.0], [f64::NAN; 3]),
        ([1.0, f64::INFINITY, 2.0], [f64::NAN; 3]),
    ];
    // On a GPU, only rows of whole quads have a kernel.
    for cols in [3, 4] {
        let x = matrix::<f32>(
            &on.device,
            [6, cols],
            rows.iter().flat_map(|row| row.0.into_iter().chain([MASKED]).take(cols)),
        );
        let mut out = Matrix::<f32>::zeros(&on.device, [6, cols]).unwrap();
        Softmax::new(&x).run(&mut out).unwrap();
        let agree = |(got, expected): (&f64, f64)| {
            (got - expected).abs() < 1e-6 || (got.is_nan() && expected.is_nan())
        };
        assert!(
            values(out.block(.., ..3).unwrap()).iter().zip(rows.iter().flat_map(|row| row.1)).all(agree),
            "{out}"
        );
    }
}

/// The CPU stores it in another way.
fn an_output_larger_than_the_caches(on: &On) {
    let [m, n] = [if on.is_crawling() { 4 } else { 4100 }, 1028];
    let row = |shift: usize| Vec::from_iter((0..n).map(|col| ((col + shift) % 7) as f64));
    let x = matrix::<f32>(&on.device, [m, n], (0..m).flat_map(row));
    let mut out = Matrix::<f32>::zeros(&on.device, [m, n + 4]).unwrap();
    Norm::rms(&x, 0.0).run(out.block_mut(.., 4..).unwrap()).unwrap();
    let expected = (0..m).flat_map(|shift| [0.0; 4].into_iter().chain(normalised(&row(shift), false, 0.0)));
    assert_near(&values(&out), &Vec::from_iter(expected), 1e-6, "RMS norm");
}

fn no_square_overflows_or_cancels(on: &On) {
    let (mut random, mut out) =
        (fastrand::Rng::with_seed(6), Matrix::<f32>::zeros(&on.device, [1, 768]).unwrap());
    let noise = Vec::from_iter((0..768).map(|_| 2.0 * random.f64() - 1.0));
    let near_300 = matrix::<f16>(&on.device, [1, 768], noise.iter().map(|noise| 300.0 + noise));
    Norm::rms(&near_300, 1e-5).run(&mut out).unwrap();
    assert_near(&values(&out), &normalised(&values(&near_300), false, 1e-5), 1e-5, "f16 near 300");
    // An `f32` near 10,000 is known to a thousandth.
    for (centre, spread, tolerance) in
        [(1e4, 1.0, 3e-3), (1e37, 1e37, 1e-5), (0.0, 1e-30, 1e-32), (0.0, 0.0, 0.0)]
    {
        let x = matrix::<f32>(&on.device, [1, 768], noise.iter().map(|noise| centre + spread * noise));
        // An expression has no kernel.
        for input in [x.expr(), x.expr() * 1.0] {
            Norm::layer(input, 1e-5).run(&mut out).unwrap();
            assert_near(
                &values(&out),
                &normalised(&values(&x), true, 1e-5),
                tolerance,
                &format!("{centre} ± {spread}"),
            );
        }
    }
}

fn the_mean_of_a_long_row_keeps_its_digits(on: &On) {
    let (n, mut random) = (32_000, fastrand::Rng::with_seed(7));
    let x = matrix::<f32>(&on.device, [1, n], (0..n).map(|_| 1e4 + 2.0 * random.f64() - 1.0));
    let mut out = Matrix::<f32>::zeros(&on.device, [1, n]).unwrap();
    Norm::layer(&x, 1e-5).run(&mut out).unwrap();
    assert_near(&values(&out), &normalised(&values(&x), true, 1e-5), 3e-3, "10000 ± 1");
}

fn far_angles_keep_their_digits(on: &On) {
    let (x, angle) =
        (matrix::<bf16>(&on.device, [1, 2], [1.0, 0.0]), matrix::<f32>(&on.device, [1, 1], [100_001.0]));
    let mut out = Matrix::<bf16>::zeros(&on.device, [1, 2]).unwrap();
    Rope::new(&x, angle.expr().cos(), angle.expr().sin()).run(&mut out).unwrap();
    assert_near(
        &values(&out),
        &[100_001f64.cos(), 100_001f64.sin()],
        epsilon(DType::Bf16),
        "position 100,001",
    );
}

fn misfits_are_refused(on: &On) {
    let [x, row, wide] =
        [[2, 4], [1, 4], [2, 3]].map(|shape| Matrix::<f32>::zeros(&on.device, shape).unwrap());
    let mut out = matrix::<f32>(&on.device, [2, 4], [9.0; 8]);
    let outcomes = [
        (Softmax::new(&row).run(&mut out), "Softmax::run: the input is [1, 4], but the output is [2, 4]"),
        (
            Softmax::new(&x).run(&mut Matrix::<u32>::zeros(&on.device, [2, 4]).unwrap()),
            "must hold real floats",
        ),
        (Norm::rms(&x, -1.0).run(&mut out), "eps is -1"),
        (Norm::rms(&x, f64::NAN).run(&mut out), "eps is NaN"),
        (Norm::layer(&x, 0.1).bias(&wide).run(&mut out), "[2, 3]"),
        (Rope::new(&x, &wide, &wide).run(&mut out), "a column for each pair of x's 4"),
        (Rope::new(&x, x.block(.., ..2).unwrap(), x.block(.., ..1).unwrap()).run(&mut out), "sin is [2, 1]"),
    ];
    for (outcome, words) in outcomes {
        let error = outcome.unwrap_err();
        assert!(
            matches!(error, Error::InvalidArgument { .. }) && error.to_string().contains(words),
            "{error}"
        );
    }
    assert_eq!(values(&out), [9.0; 8]);
}
