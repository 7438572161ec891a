//! Each of Hopper's tiles in each layout, forced in turn. Other cards must get the same products right.

use orthant::cuda::internals::{self, Engine, Inputs, Kernel, PipelinedKernel};
use orthant::{Activation, DType, Device, Precision, cuda};
use orthant_core::gpu::tiling::Major;

use super::pipelined::{capability, with_an_epilogue};
use super::{COLUMNS, ROWS, assert_launches};
use crate::gemm::oracle::{Product, Stored};
use crate::logging::logged_by;
use crate::suite::{On, Scope, checks};
use crate::target::Backend;

checks! {
    Scope::Only(Backend::Cuda) => [
        every_f16_tile, every_bf16_tile, every_tf32_tile, every_fused_f16_tile, every_fused_bf16_tile, every_tile_that_reduces_in_a_cluster,
    ],
}

/// Too short for split-K, and not a whole number of stages.
const SHORT_K: usize = 200;

fn kernels(inputs: Inputs, fuses_halves: bool) -> Vec<PipelinedKernel> {
    let wanted = |kernel| match kernel {
        Kernel::Pipelined(kernel @ PipelinedKernel { engine: Engine::Hopper, .. }) => {
            Some(kernel).filter(|_| kernel.inputs == inputs && kernel.fuses_halves == fuses_halves)
        }
        _ => None,
    };
    let kernels: Vec<_> = Kernel::all().into_iter().filter_map(wanted).collect();
    assert!(!kernels.is_empty());
    kernels
}

fn device_for(kernel: &PipelinedKernel, sms: usize) -> Device {
    let builder = internals::with_sms(cuda::Builder::new(), sms);
    internals::with_tile(builder, kernel.tile).build().unwrap()
}

/// One whose operands `kernel` reads as they lie.
pub(super) fn product_for(kernel: &PipelinedKernel, batch: usize, size: [usize; 3]) -> Product {
    let dtype = match kernel.inputs {
        Inputs::F16 | Inputs::NarrowF16 => DType::F16,
        Inputs::Bf16 => DType::Bf16,
        _ => DType::F32,
    };
    let [a, b] = kernel.majors.map(|major| major == Major::K);
    let arrangements = [if a { ROWS } else { COLUMNS }, if b { COLUMNS } else { ROWS }, ROWS];
    let plain = Product::plain(dtype, size, arrangements.map(|arrangement| arrangement.aligned()));
    Product { batch, precision: Precision::Fast, ..plain }
}

/// Checks `products` on two SMs, so that each block has several tiles.
fn check_on(kernel: PipelinedKernel, products: &[Product]) {
    let device = device_for(&kernel, 2);
    let run = || products.iter().for_each(|product| product.check(&device));
    if capability() == 90 { assert_launches(variants(kernel), run) } else { run() }
}

/// The names of `kernel`, and of its unfused variant if it has one.
pub(super) fn variants(kernel: PipelinedKernel) -> impl Iterator<Item = String> {
    let whole = format!("{:?}", Kernel::Pipelined(kernel));
    (!kernel.fuses_halves).then(|| format!("Unfused({whole})")).into_iter().chain([whole])
}

/// The last tiles end near their start in one product, and near their end in the other.
fn every_tile(inputs: Inputs) {
    for (index, kernel) in kernels(inputs, false).into_iter().enumerate() {
        let (height, width) = (kernel.tile.height * kernel.tile.cluster, kernel.tile.width);
        let plain = product_for(&kernel, 1, [height + 37, SHORT_K, 3 * width + 24]);
        let other = product_for(&kernel, 2, [height - 3, SHORT_K, 2 * width - 7]);
        check_on(kernel, &[plain, with_an_epilogue(other, 2), with_an_epilogue(other, 1 + index % 2 * 2)]);
    }
}

fn every_f16_tile(_: &On) {
    every_tile(Inputs::F16);
}

fn every_bf16_tile(_: &On) {
    every_tile(Inputs::Bf16);
}

fn every_tf32_tile(_: &On) {
    every_tile(Inputs::Tf32);
}

/// Each mix of steps that is finished in 16 bits, and one that must not be.
fn every_fused_tile(inputs: Inputs) {
    for kernel in kernels(inputs, true) {
        let (height, width) = (kernel.tile.height * kernel.tile.cluster, kernel.tile.width);
        let single = product_for(&kernel, 1, [height + 37, SHORT_K, 2 * width + 24]);
        let batched = product_for(&kernel, 4, [height - 3, 70, 2 * width - 8]);
        let fused = Product { beta: 0.0, ..single.fused() };
        let [bias, gate, residual] = batched.fused().terms;
        let shared = gate.map(|gate| Stored { group: 2, ..gate });
        let products = [
            fused,
            Product { terms: [fused.terms[0], None, None], activation: Some(Activation::Gelu), ..fused },
            Product { terms: [None, shared, None], ..batched },
            Product { terms: [None, None, residual], ..batched },
            Product { terms: [bias, None, None], beta: -1.5, ..batched },
        ];
        products.iter().for_each(|&product| check_on(kernel, &[product]));
        Product { terms: [gate, bias, None], ..batched }.check(&device_for(&kernel, 2));
    }
}

fn every_fused_f16_tile(_: &On) {
    every_fused_tile(Inputs::F16);
}

fn every_fused_bf16_tile(_: &On) {
    every_fused_tile(Inputs::Bf16);
}

fn every_tile_that_reduces_in_a_cluster(_: &On) {
    let reducing = kernels(Inputs::Bf16, false).into_iter().filter(|kernel| kernel.can_reduce_in_cluster());
    for (index, kernel) in reducing.enumerate() {
        let device = device_for(&kernel, 16);
        let product = product_for(&kernel, 1, [kernel.tile.height - 5, 3000, 2 * kernel.tile.width - 7]);
        let lines = logged_by(|| with_an_epilogue(product, index).check(&device));
        assert!(capability() != 90 || lines.iter().any(|line| line.contains("InClusters")), "{lines:#?}");
    }
}
