//! Every WGSL kernel that the adapter can run.

use orthant::{DType, Device, Gemm, Matrix, Precision, QuantFormat, wgpu};

use super::{
    COLUMNS, ELEMENTWISE_KERNELS, LAYER_KERNELS, ROWS, SPECTRAL_KERNELS, assert_launches, complex_kernels,
    factor_kernels, named, reach_every_elementwise_kernel, reach_every_gemv, reach_every_layer_kernel,
    reach_every_ordinary_kernel,
};
use crate::complex::factors::check_shape;
use crate::complex::spectral::check_order;
use crate::factor::sweeps::{check_in, each_method};
use crate::gemm::oracle::Product;
use crate::layers::attention::{Case, scores_that_keep_rising};
use crate::placed::{Number, matrix, values};
use crate::quant::blocks::FORMATS;
use crate::quant::products::reach_every_kernel;
use crate::spectral::matrices::Kind;
use crate::spectral::sweeps::check_reductions;
use crate::suite::{On, Scope, checks};
use crate::target::Backend;

checks! {
    Scope::Only(Backend::Wgpu) => [every_product_kernel, every_layer_kernel, every_quantised_kernel_of_one_format, every_factor_kernel, every_spectral_kernel, every_elementwise_kernel, every_complex_kernel],
    // lavapipe takes minutes to compile each cooperative kernel, and as long for all the quantised ones.
    Scope::LargeOnly(Backend::Wgpu) => [every_cooperative_kernel, every_cooperative_attention, every_small_matrices_kernel, every_quantised_kernel],
}

fn open(builder: wgpu::Builder, sms: usize) -> Device {
    wgpu::internals::with_sms(builder, sms).build().unwrap()
}

fn plain() -> wgpu::Builder {
    wgpu::internals::without_subgroups(wgpu::Builder::new())
}

fn listed(builder: wgpu::Builder, kinds: &[&str]) -> impl Iterator<Item = String> {
    named(wgpu::internals::kernels(builder).unwrap(), kinds)
}

fn with_cooperative_matrices(on: &On) -> wgpu::Builder {
    let builder = wgpu::Builder::new();
    if on.device.name().contains("llvmpipe") {
        wgpu::internals::trusting_unlisted_matrices(builder)
    } else {
        builder
    }
}

/// With and without slices. It fails on an adapter that has no cooperative matrices.
fn every_cooperative_attention(on: &On) {
    assert_launches(listed(with_cooperative_matrices(on), &["Layer(Cooperative"]), || {
        let on = On { device: open(with_cooperative_matrices(on), 2), target: on.target };
        for size in [[90, 333, 40], [500, 400, 64], [20, 700, 128]] {
            Case::causal(DType::F16, [3, 1], size).check(&on.device);
        }
        scores_that_keep_rising(&on);
    });
}

/// Each tile, whole and ragged, with and without split-K. It fails likewise.
fn every_cooperative_kernel(on: &On) {
    let builder = with_cooperative_matrices(on);
    let (device, aligned) = (open(builder.clone(), 8), [ROWS.aligned(), COLUMNS.aligned()]);
    assert_launches(listed(builder, &["Cooperative"]), || {
        for [a, b] in aligned.into_iter().flat_map(|a| aligned.map(|b| [a, b])) {
            for (batch, size) in
                [(2, [130, 67, 257]), (3, [61, 131, 70]), (1, [5, 2101, 35]), (1, [19, 4299, 35])]
            {
                Product { batch, ..Product::plain(DType::F16, size, [a, b, ROWS]) }.fused().check(&device);
                // With only alpha, aligned rows are stored in another way.
                for out in [ROWS, ROWS.aligned()] {
                    Product { batch, alpha: -0.75, ..Product::plain(DType::F16, size, [a, b, out]) }
                        .check(&device);
                }
            }
        }
    });
}

/// Whole and ragged tiles, with and without split-K. An adapter with no such matrices must get the same products right.
fn every_small_matrices_kernel(on: &On) {
    let builder = with_cooperative_matrices(on).untested_cooperative_matrices();
    let builder = wgpu::internals::without_f16(builder);
    let (device, aligned) = (open(builder.clone(), 8), [ROWS.aligned(), COLUMNS.aligned()]);
    let run = || {
        for [a, b] in aligned.into_iter().flat_map(|a| aligned.map(|b| [a, b])) {
            for dtype in [DType::F32, DType::F16, DType::Bf16] {
                for (batch, size) in [(2, [130, 67, 257]), (1, [64, 16, 64]), (1, [35, 2101, 61])] {
                    Product { batch, ..Product::plain(dtype, size, [a, b, ROWS]) }.fused().check(&device);
                }
            }
        }
    };
    let kernels: Vec<_> = listed(builder, &["SmallMatrices"]).collect();
    if kernels.is_empty() && !device.name().contains("llvmpipe") {
        run()
    } else {
        assert_launches(kernels.into_iter(), run)
    }
}

/// Products whose three matrices are blocks of one, in each layout and on each tile.
fn reach_every_shared_buffer_kernel<T: Number>(device: &Device) {
    for len in [64, 256] {
        let entry = |at: usize| (at * 7 % 13) as f64 - 6.0;
        for transposed in [[false, false], [false, true], [true, false], [true, true]] {
            let mut whole: Matrix<T> = matrix(device, [3, len, len], (0..3 * len * len).map(entry));
            let [operands, out] = whole.split_batches(2).unwrap();
            let [a, b] = [0, 1].map(|side| {
                let operand = operands.view().batches(side..=side).unwrap();
                if transposed[side] { operand.t() } else { operand }
            });
            let (left, right) = (values(a), values(b));
            Gemm::new(a, b).beta(1.0).run(out).unwrap();
            let sum = |at: usize| {
                (0..len).map(|k| left[at / len * len + k] * right[k * len + at % len]).sum::<f64>()
            };
            let expected = (0..len * len).map(|at| sum(at) + entry(2 * len * len + at));
            assert!(values(whole.batches(2..).unwrap()).into_iter().eq(expected), "{len}, {transposed:?}");
        }
    }
}

fn every_product_kernel(on: &On) {
    let device = open(wgpu::internals::without_cooperative_matrices(wgpu::Builder::new()), 1);
    assert_launches(listed(wgpu::Builder::new(), &["Product", "Finish"]), || {
        reach_every_ordinary_kernel(on, |sms| open(plain(), sms));
        reach_every_gemv(on, &device);
        reach_every_shared_buffer_kernel::<f32>(&device);
        if device.supports(DType::F64) {
            reach_every_shared_buffer_kernel::<f64>(&device);
        }
    });
}

fn every_complex_kernel(on: &On) {
    assert_launches(complex_kernels(wgpu::internals::kernels(wgpu::Builder::new()).unwrap()), || {
        [5, 12, 20, 24, 33, 40, 50, 70].into_iter().for_each(|n| check_shape(on, [1, n, n]));
        check_shape(on, [1, 40, 3]);
        check_order(on, 50);
    });
}

fn every_layer_kernel(on: &On) {
    let has_matrices = listed(wgpu::Builder::new(), &["Cooperative"]).next().is_some();
    let widths: &[_] = if has_matrices { &[36, 64, 80] } else { &[36] };
    assert_launches(listed(wgpu::Builder::new(), LAYER_KERNELS), || reach_every_layer_kernel(on, widths));
}

fn every_quantised_kernel(_: &On) {
    assert_launches_quantised(&FORMATS, "");
}

fn every_quantised_kernel_of_one_format(_: &On) {
    assert_launches_quantised(&[QuantFormat::Q4K], "Q4K");
}

/// For the kernels with `word` in their names.
fn assert_launches_quantised(formats: &[QuantFormat], word: &str) {
    let mut kernels: Vec<_> =
        listed(wgpu::Builder::new(), &["Quant"]).filter(|kernel| kernel.contains(word)).collect();
    // Only cooperative matrices make 16-bit panels worth while.
    if listed(wgpu::Builder::new(), &["Cooperative"]).next().is_none() {
        kernels.retain(|kernel| !kernel.contains("is_narrow: true"));
    }
    assert_launches(kernels.into_iter(), || {
        reach_every_kernel(&open(plain(), 1), formats, &[Precision::Full, Precision::Fast]);
        reach_every_kernel(&open(wgpu::Builder::new(), 1), formats, &[Precision::Fast]);
    });
}

fn every_elementwise_kernel(on: &On) {
    assert_launches(listed(wgpu::Builder::new(), ELEMENTWISE_KERNELS), || reach_every_elementwise_kernel(on));
}

fn every_factor_kernel(on: &On) {
    let (device, kernels) = (&on.device, wgpu::internals::kernels(wgpu::Builder::new()).unwrap());
    assert_launches(factor_kernels(kernels), || {
        for (wants_f64, sizes) in
            [(false, [5, 12, 30, 40, 70, 100, 129]), (true, [5, 12, 24, 33, 50, 70, 129])]
        {
            each_method(sizes.map(|n| [1, n, n]).into_iter().chain([
                [1, 40, 3],
                [70, 8, 8],
                [65, 7, 5],
                [64, 3, 6],
                [1, 200, 24],
                [1, 300, 30],
                [1, 540, 132],
            ]))
            .for_each(|problem| check_in(device, wants_f64, problem));
        }
        // A tree's tiles, and then each length of strip. A batch has no tree.
        each_method([[1, 1030, 20], [3, 1200, 9], [9, 4100, 9]])
            .for_each(|problem| check_in(device, false, problem));
    });
}

fn every_spectral_kernel(on: &On) {
    assert_launches(listed(wgpu::Builder::new(), SPECTRAL_KERNELS), || {
        check_reductions(on, &[24, 40, 63], &[Kind::Random], false)
    });
}
