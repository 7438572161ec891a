//! Every CUDA kernel.

use orthant::{Activation, DType, Device, Precision, cuda};

use super::{COLUMNS, ROWS, assert_launches, factor_kernels, named, reach_every_ordinary_kernel};
use crate::factor::sweeps::{check_all, each_method};
use crate::gemm::oracle::{Product, Stored};
use crate::quant::products::{reach_every_kernel, reach_every_prompt_kernel};
use crate::suite::{On, Scope, checks};
use crate::target::{Backend, cuda_as};

checks! {
    Scope::Only(Backend::Cuda) => [every_ordinary_product_kernel, every_pipelined_kernel, every_way_to_add_slices, every_quant_kernel, every_factor_kernel],
}

/// Each tile, with several to a block, on a device of four processors.
fn reach_every_pipelined_kernel(device: &Device) {
    let aligned = [ROWS.aligned(), COLUMNS.aligned()];
    let layouts: Vec<_> = aligned
        .into_iter()
        .flat_map(|a| aligned.map(|b| [a, b]))
        .chain([[COLUMNS.misaligned(), ROWS.misaligned()]])
        .collect();
    let sizes = [
        (1, [509, 333, 500]),
        (3, [125, 900, 120]),
        (4, [125, 333, 190]),
        (5, [31, 70, 61]),
        (4, [61, 70, 125]),
        (1, [20, 3000, 40]),
    ];
    let plain = [DType::F16, DType::Bf16, DType::F32, DType::F64]
        .into_iter()
        .flat_map(|dtype| sizes.map(|size| (dtype, Precision::Fast, size)));
    let whole = [
        (2, [700, 530, 690]),
        (1, [3, 4100, 1000]),
        (2, [15, 2001, 1001]),
        (1, [30, 4100, 1000]),
        (1, [61, 4100, 1000]),
    ];
    let cases: Vec<_> = plain.chain(whole.map(|size| (DType::F32, Precision::Full, size))).collect();
    for (index, (dtype, precision, (batch, size))) in cases.into_iter().enumerate() {
        for (turn, &[a, b]) in layouts.iter().enumerate() {
            let product = Product { batch, precision, ..Product::plain(dtype, size, [a, b, ROWS.aligned()]) };
            with_an_ending(product, index + turn).check(device);
        }
    }
    // Factors that must be copied anyway are split by that pass.
    let misaligned = [ROWS.misaligned(), COLUMNS.misaligned()];
    for (turn, [a, b]) in misaligned.into_iter().flat_map(|a| misaligned.map(|b| [a, b])).enumerate() {
        let product =
            Product { batch: 2, ..Product::plain(DType::F32, [700, 530, 690], [a, b, ROWS.aligned()]) };
        with_an_ending(product, turn).check(device);
    }
}

/// With or without an epilogue and an aligned output, in turns of four.
fn with_an_ending(product: Product, turn: usize) -> Product {
    let out = Stored::new(product.out.dtype, ROWS.misaligned());
    match turn % 4 {
        0 => product,
        1 => product.fused(),
        2 => Product { out, alpha: -2.0, ..product },
        _ => Product { out, ..product }.fused(),
    }
}

/// Few tiles on many processors: their slices of k are added by clusters of several sizes, or by teams of threads.
fn every_way_to_add_slices(_: &On) {
    let sizes = [
        (1, [3, 4100, 1001]),
        (1, [15, 2100, 2001]),
        (3, [61, 1500, 1001]),
        (1, [250, 2100, 251]),
        (1, [61, 40_000, 59]),
    ];
    let kinds =
        [(DType::Bf16, Precision::Full), (DType::F32, Precision::Fast), (DType::F32, Precision::Full)];
    for processors in [48, 132] {
        let device = cuda_as(cuda::internals::capability().unwrap(), processors).unwrap();
        for ((dtype, precision), (batch, size)) in
            kinds.into_iter().flat_map(|kind| sizes.map(|size| (kind, size)))
        {
            let product = Product::plain(dtype, size, [ROWS.aligned(), COLUMNS.aligned(), ROWS.aligned()]);
            (0..4).for_each(|turn| {
                with_an_ending(Product { batch, precision, ..product }, turn).check(&device)
            });
        }
    }
}

/// Each mix of steps that Hopper finishes in 16 bits, on ragged tiles of each width, and one that it must not.
fn reach_every_epilogue_of_halves(device: &Device) {
    let rows = ROWS.aligned();
    let sizes = [(1, [509, 333, 440]), (4, [125, 333, 184]), (4, [125, 900, 120]), (2, [1000, 70, 1096])];
    for dtype in [DType::F16, DType::Bf16] {
        for (b, (batch, size)) in
            [rows, COLUMNS.aligned()].into_iter().flat_map(|b| sizes.map(|size| (b, size)))
        {
            let plain = Product { batch, ..Product::plain(dtype, size, [rows, b, rows]) };
            let fused = Product { beta: 0.0, ..plain.fused() };
            let [bias, gate, residual] = fused.terms;
            let shared = gate.map(|gate| Stored { group: batch.min(2), ..gate });
            let products = [
                fused,
                Product { terms: [bias, None, None], activation: Some(Activation::Gelu), ..fused },
                Product { terms: [None, shared, None], ..plain },
                Product { terms: [None, None, residual], ..plain },
                Product { terms: [bias, None, None], beta: -1.5, ..plain },
                Product { terms: [gate, bias, None], ..plain },
            ];
            products.iter().for_each(|product| product.check(device));
        }
    }
}

fn every_quant_kernel(on: &On) {
    let (mut kernels, capability) = (cuda::internals::Kernel::all(), cuda::internals::capability().unwrap());
    kernels.retain(|kernel| kernel.runs_on(capability));
    assert_launches(named(kernels, &["Quant"]), || {
        reach_every_kernel(&on.device, &[Precision::Full, Precision::Fast]);
        for capability in [capability.min(80), capability] {
            reach_every_prompt_kernel(&cuda_as(capability, 4).unwrap());
        }
    });
}

fn every_ordinary_product_kernel(on: &On) {
    let (mut kernels, capability) = (cuda::internals::Kernel::all(), cuda::internals::capability().unwrap());
    kernels.retain(|kernel| kernel.runs_on(capability));
    assert_launches(named(kernels, &["Product", "Finish"]), || {
        reach_every_ordinary_kernel(on, |processors| cuda_as(75, processors).unwrap());
    });
}

fn every_pipelined_kernel(_: &On) {
    let (mut kernels, capability) = (cuda::internals::Kernel::all(), cuda::internals::capability().unwrap());
    // Only some cards use their f64 tensor cores.
    kernels.retain(|kernel| {
        kernel.runs_on(capability)
            && ([80, 90].contains(&capability) || !format!("{kernel:?}").contains("F64, tile"))
    });
    assert_launches(named(kernels, &["Pipelined", "Split"]), || {
        [80, capability]
            .into_iter()
            .for_each(|capability| reach_every_pipelined_kernel(&cuda_as(capability, 4).unwrap()));
        reach_every_epilogue_of_halves(&cuda_as(capability, 4).unwrap());
    });
}

fn every_factor_kernel(on: &On) {
    // With so few processors, a panel's tiles outgrow shared memory.
    let on = On { device: on.target.backend.open_with_processors(2), target: on.target };
    let problems = each_method([3, 7, 9, 30, 50, 100, 140].map(|n| [3, n, n]).into_iter().chain([
        [1, 1025, 70],
        [1, 1100, 20],
        [1, 1000, 130],
        [1, 5000, 130],
        [2, 4100, 130],
    ]));
    assert_launches(factor_kernels(cuda::internals::Kernel::all()), || check_all(&on, problems));
}
