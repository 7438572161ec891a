//! Products with quantised weights, against the oracle.

use orthant::{DType, Device, Gemm, Matrix, Precision, QuantFormat, QuantMatrix};
use proptest::prelude::*;
use proptest::sample::select;

use super::blocks::{self, FORMATS, formats};
use crate::gemm::oracle::{Product, Quantised};
use crate::gemm::sweeps::any_product;
use crate::placed::{Arrangement, epsilon, for_all, matrix, values, with_type};
use crate::suite::{On, Scope, checks};
use crate::target::{Backend, Role};

checks! {
    Scope::All => [tail_rows, random_products_match_the_oracle],
    Scope::Roomy => [fast_is_within_a_hundredth_at_any_scale, the_largest_codes_and_inputs_overflow_no_sum, inputs_that_are_not_finite_reach_only_their_sums, sizes_past_the_blocks, full_keeps_small_inputs_and_small_weights, one_row_of_any_length_and_layout, one_long_row_on_signed_codes],
    Scope::Large => [weights_and_inputs_past_their_workspace, index_past_2_to_the_32],
}

const ROWS: Arrangement = Arrangement::ROWS;
const PRECISIONS: [Precision; 2] = [Precision::Full, Precision::Fast];

pub fn product(format: QuantFormat, dtype: DType, size: [usize; 3], precision: Precision) -> Product {
    Product {
        quantised: Some(Quantised { format, is_left: false }),
        precision,
        ..Product::plain(dtype, size, [ROWS; 3])
    }
}

/// Each format, on a GEMV for each number of rows and through panels of each type.
pub fn reach_every_kernel(device: &Device, formats: &[QuantFormat], roundings: &[Precision]) {
    for (format, &precision) in
        formats.iter().flat_map(|&format| roundings.iter().map(move |precision| (format, precision)))
    {
        for (m, dtype) in
            [(1, DType::F32), (2, DType::Bf16), (3, DType::F16), (13, DType::F32), (17, DType::F16)]
        {
            product(format, dtype, [m, 768 + format.block_len(), 37], precision).fused().check(device);
        }
    }
}

/// Each format in each 16-bit type, on ragged tiles of both heights: several to a block, and with split-K slices.
#[cfg(feature = "cuda")]
pub fn reach_every_prompt_kernel(device: &Device) {
    for (format, dtype) in FORMATS.into_iter().flat_map(|format| [(format, DType::F16), (format, DType::F32)])
    {
        let k = 512 + format.block_len();
        let fast = |size| product(format, dtype, size, Precision::Fast);
        // Batches are the same work in every format.
        if FORMATS[..5].contains(&format) {
            Product { batch: 2, ..fast([500, k, 260]) }.check(device);
            Product { batch: 3, beta: 0.0, ..fast([100, k, 200]).fused() }.check(device);
        }
        fast([241, k, 389]).fused().check(device);
        fast([33, 8 * k, 37]).fused().check(device);
        let half = if dtype == DType::F32 { DType::Bf16 } else { dtype };
        product(format, half, [270, 4 * k, 133], Precision::Full).fused().check(device);
    }
}

fn tail_rows(on: &On) {
    for format in formats(on, if on.target.role == Role::Default && !on.is_crawling() { 1 } else { 5 }) {
        // A software adapter is slow to compile, so it rounds the inputs of only a sample.
        let precisions = &PRECISIONS[..1 + usize::from(formats(on, 5).contains(&format))];
        for (n, &precision) in [4, 33].into_iter().flat_map(|n| precisions.iter().map(move |own| (n, own))) {
            product(format, DType::F32, [1, 4096, n], precision).check(&on.device);
        }
    }
    if on.target.backend == Backend::Cpu {
        reach_every_kernel(&on.device, &formats(on, 5), &PRECISIONS);
    }
}

fn random_products_match_the_oracle(on: &On) {
    let cases =
        if on.target.backend == Backend::Cpu { 300 } else { 60 } / if on.is_crawling() { 4 } else { 1 };
    let floats =
        any_product(on).prop_filter("weights are not f64", |product| product.out.dtype != DType::F64);
    let longest = if on.target.role == Role::Tiny { 2 } else { 5usize };
    for_all(
        cases,
        (floats, select(formats(on, 5)), 0..longest, any::<[bool; 2]>()),
        |(mut product, format, blocks, [is_left, is_fast])| {
            product.size[1] = if product.size[1] == 0 {
                0
            } else {
                (1 + blocks * if format.block_len() == 32 { 5 } else { 1 }) * format.block_len()
            };
            Product {
                quantised: Some(Quantised { format, is_left }),
                precision: PRECISIONS[usize::from(is_fast)],
                ..product
            }
            .check(&on.device);
        },
    );
}

fn sizes_past_the_blocks(on: &On) {
    for (size, format) in on.thinned(
        2,
        [[1, 512, 2100], [70, 4352, 70], [16, 17_408, 19], [130, 256, 1100], [2, 70_144, 3]]
            .into_iter()
            .zip(FORMATS),
    ) {
        PRECISIONS
            .into_iter()
            .for_each(|precision| product(format, DType::F32, size, precision).fused().check(&on.device));
    }
}

fn one_row_of_any_length_and_layout(on: &On) {
    let cases =
        [(DType::F32, 8192, 9), (DType::F16, 8448, 70), (DType::Bf16, 256, 20_001), (DType::F32, 160_000, 2)];
    for ((dtype, k, n), a) in
        on.thinned(2, cases.into_iter().zip([ROWS.aligned(), ROWS.misaligned()].into_iter().cycle()))
    {
        for (precision, batch) in PRECISIONS.into_iter().zip([2, 1]) {
            let plain = Product::plain(dtype, [1, k, n], [a, ROWS, ROWS]);
            Product { batch, a: plain.a, ..product(QuantFormat::Q4K, dtype, plain.size, precision) }
                .check(&on.device);
        }
    }
}

/// AVX2 splits it into shorter digits. The largest inputs and codes would saturate longer ones.
fn one_long_row_on_signed_codes(on: &On) {
    let formats = [QuantFormat::Q8_0, QuantFormat::Iq4Xs];
    for format in formats.into_iter().filter(|_| on.target.backend == Backend::Cpu || !on.is_brief()) {
        product(format, DType::F32, [1, 2048, 70], Precision::Full).check(&on.device);
        for (weight, input) in [(1.0, 1.999_999_9), (1.0, -1.999_999), (-1.0, 1.999_999)] {
            let bytes = format.quantize(&[weight; 2048]).unwrap();
            let weights = QuantMatrix::from_bytes(&on.device, format, [1, 2048], &bytes).unwrap();
            let (x, mut out) = (
                matrix::<f32>(&on.device, [1, 2048], [input; 2048]),
                Matrix::<f32>::zeros(&on.device, [1, 1]).unwrap(),
            );
            Gemm::new(&x, weights.t()).run(&mut out).unwrap();
            let exact = input * blocks::decode(format, &bytes).iter().sum::<f64>();
            assert!((values(&out)[0] / exact - 1.0).abs() < 1e-5, "{format}: {out} for {exact}");
        }
    }
}

/// One input is huge wherever some column's weight is nearest zero, so that the sum is all in what is small.
fn full_keeps_small_inputs_and_small_weights(on: &On) {
    let ([k, n], mut random) = ([256, 16], fastrand::Rng::with_seed(8));
    for format in formats(on, 5) {
        let bytes = blocks::random(format, n * k, &mut random);
        let weights = QuantMatrix::from_bytes(&on.device, format, [n, k], &bytes).unwrap();
        let decoded = blocks::decode(format, &bytes);
        let check = |inputs: Vec<f64>, got: Vec<f64>, rounding: f64| {
            for (at, got) in got.into_iter().enumerate() {
                let terms = || (0..k).map(|step| inputs[at / n * k + step] * decoded[at % n * k + step]);
                let (exact, sizes) = (terms().sum::<f64>(), terms().map(f64::abs).sum::<f64>());
                let bound = (k + 2) as f64 * f64::from(f32::EPSILON) * sizes + rounding * exact.abs();
                assert!((got - exact).abs() <= bound, "{format}: {got:e} for {exact:e}");
            }
        };
        for (row, others) in decoded.chunks(k).zip([0.0, 1e-9, 1e-5, 1e-3]) {
            let least = (0..k).min_by(|&a, &b| row[a].abs().total_cmp(&row[b].abs())).unwrap();
            let inputs = (0..k).map(|at| if at == least { 1.0 } else { others * random.f64() });
            let (x, mut out) = (
                matrix::<f32>(&on.device, [1, k], inputs),
                Matrix::<f32>::zeros(&on.device, [1, n]).unwrap(),
            );
            Gemm::new(&x, weights.t()).run(&mut out).unwrap();
            check(values(&x), values(&out), 0.0);
        }
        // Weights that were rounded to 16 bits would miss this on any sum that nearly cancels.
        for dtype in [DType::F16, DType::Bf16] {
            with_type!(dtype, T => {
                let x = matrix::<T>(&on.device, [20, k], (0..20 * k).map(|at| if at % 50 == 0 { 100.0 } else { 0.0 }));
                let mut out = Matrix::<T>::zeros(&on.device, [20, n]).unwrap();
                Gemm::new(&x, weights.t()).run(&mut out).unwrap();
                check(values(&x), values(&out), epsilon(dtype) / 2.0);
            });
        }
    }
}

fn fast_is_within_a_hundredth_at_any_scale(on: &On) {
    let ([k, n], mut random) = ([512, 64], fastrand::Rng::with_seed(4).fork());
    for (format, scale) in formats(on, 5).into_iter().zip([1.0, 1e30, 1e-28, 1e6, 1e-8].into_iter().cycle()) {
        let bytes = blocks::random(format, n * k, &mut random);
        let (weights, decoded) = (
            QuantMatrix::from_bytes(&on.device, format, [n, k], &bytes).unwrap(),
            blocks::decode(format, &bytes),
        );
        for m in [4, 40] {
            let x = matrix::<f32>(&on.device, [m, k], (0..m * k).map(|_| (random.f64() * 2.0 - 1.0) * scale));
            let (inputs, mut out) = (values(&x), Matrix::<f32>::zeros(&on.device, [m, n]).unwrap());
            Gemm::new(&x, weights.t()).precision(Precision::Fast).run(&mut out).unwrap();
            let (mut errors, mut sizes) = (0.0, 0.0);
            for (at, got) in values(&out).into_iter().enumerate() {
                let exact: f64 =
                    (0..k).map(|step| inputs[at / n * k + step] * decoded[at % n * k + step]).sum();
                (errors, sizes) = (errors + (got - exact).powi(2), sizes + exact * exact);
            }
            assert!(errors < 1e-4 * sizes, "{format}, {m} rows of {scale:e}: {}", (errors / sizes).sqrt());
        }
    }
}

/// Equal inputs round to bytes exactly, and to the largest.
fn the_largest_codes_and_inputs_overflow_no_sum(on: &On) {
    let ([k, n], mut random) = ([256, 3], fastrand::Rng::with_seed(6));
    let x = matrix::<f32>(&on.device, [2, k], (0..2 * k).map(|at| if at < k { 1.0 } else { -1.0 }));
    for format in formats(on, 5) {
        let filled = [0xff, 0x77, 0x88].map(|byte| vec![byte; blocks::bytes_for(format, k)]);
        let bytes = blocks::with_random_scales(format, filled.concat(), &mut random);
        let weights = QuantMatrix::from_bytes(&on.device, format, [n, k], &bytes).unwrap();
        let mut out = Matrix::<f32>::zeros(&on.device, [2, n]).unwrap();
        Gemm::new(&x, weights.t()).precision(Precision::Fast).run(&mut out).unwrap();
        let out = values(&out);
        for (col, row) in blocks::decode(format, &bytes).chunks(k).enumerate() {
            let (exact, got) = (row.iter().sum::<f64>(), [out[col], -out[n + col]]);
            assert!(
                got.iter().all(|got| (got - exact).abs() < 1e-5 * k as f64),
                "{format}: {got:?} for {exact}"
            );
        }
    }
}

fn inputs_that_are_not_finite_reach_only_their_sums(on: &On) {
    let ([k, n], bad) = ([512, 21], [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].into_iter().cycle());
    for (format, bad) in formats(on, 5).into_iter().zip(bad) {
        let bytes = blocks::random(format, n * k, &mut fastrand::Rng::with_seed(5));
        let weights = QuantMatrix::from_bytes(&on.device, format, [n, k], &bytes).unwrap();
        for (m, precision) in [3, 19].into_iter().flat_map(|m| PRECISIONS.map(|precision| (m, precision))) {
            // The other rows are zeros, which have no scale.
            let x = matrix::<f32>(
                &on.device,
                [m, k],
                (0..m * k).map(|at| if at == m * k - 7 { bad } else { 0.0 }),
            );
            let mut out = Matrix::<f32>::zeros(&on.device, [m, n]).unwrap();
            Gemm::new(&x, weights.t()).precision(precision).run(&mut out).unwrap();
            let is_right =
                |(at, got): (usize, f64)| if at / n == m - 1 { !got.is_finite() } else { got == 0.0 };
            assert!(values(&out).into_iter().enumerate().all(is_right), "{format}, {m} rows, {precision:?}");
        }
    }
}

fn weights_and_inputs_past_their_workspace(on: &On) {
    for precision in PRECISIONS {
        product(QuantFormat::Q4K, DType::Bf16, [17, 2048, 17_001], precision).fused().check(&on.device);
        product(QuantFormat::Q8_0, DType::F16, [4500, 2048, 5], precision).fused().check(&on.device);
    }
}

/// Q4_0 weights that are all 1, but for the last block's 3s.
fn index_past_2_to_the_32(on: &On) {
    let [n, k] = [32_769, 131_072];
    let mut bytes = [[0x00, 0x3c].as_slice(), &[0x99; 16]].concat().repeat(n * (k / 32));
    bytes.iter_mut().rev().take(16).for_each(|byte| *byte = 0xbb);
    let weights = QuantMatrix::from_bytes(&on.device, QuantFormat::Q4_0, [n, k], &bytes).unwrap();
    for m in [1, 17] {
        let (x, mut out) = (
            matrix::<f32>(&on.device, [m, k], vec![1.0; m * k]),
            Matrix::<f32>::zeros(&on.device, [m, n]).unwrap(),
        );
        Gemm::new(&x, weights.t()).run(&mut out).unwrap();
        assert!(values(&out) == [vec![131_072.0; n - 1], vec![131_136.0]].concat().repeat(m));
    }
}
