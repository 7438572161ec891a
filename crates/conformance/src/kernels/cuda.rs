//! Every CUDA kernel but the pipelined ones.

use orthant::{Precision, cuda};

use super::{
    ELEMENTWISE_KERNELS, LAYER_KERNELS, SPECTRAL_KERNELS, assert_launches, complex_kernels, factor_kernels,
    named, reach_every_elementwise_kernel, reach_every_layer_kernel, reach_every_ordinary_kernel,
};
use crate::complex::factors::check_shape;
use crate::complex::spectral::check_order;
use crate::factor::sweeps::{check_all, each_method};
use crate::quant::blocks::FORMATS;
use crate::quant::products::{reach_every_kernel, reach_every_prompt_kernel};
use crate::spectral::matrices::Kind;
use crate::spectral::sweeps::check_reductions;
use crate::suite::{On, Scope, checks};
use crate::target::{Backend, cuda_as};

checks! {
    Scope::Only(Backend::Cuda) => [every_ordinary_product_kernel, every_quant_kernel, every_factor_kernel, every_spectral_kernel, every_elementwise_kernel, every_layer_kernel, every_complex_kernel],
}

fn every_quant_kernel(on: &On) {
    let (mut kernels, capability) = (cuda::internals::Kernel::all(), cuda::internals::capability().unwrap());
    kernels.retain(|kernel| kernel.runs_on(capability));
    assert_launches(named(kernels, &["Quant"]), || {
        reach_every_kernel(&on.device, &FORMATS, &[Precision::Full, Precision::Fast]);
        for capability in [capability.min(80), capability] {
            reach_every_prompt_kernel(&cuda_as(capability, 4).unwrap());
        }
    });
}

fn every_ordinary_product_kernel(on: &On) {
    let (mut kernels, capability) = (cuda::internals::Kernel::all(), cuda::internals::capability().unwrap());
    kernels.retain(|kernel| kernel.runs_on(capability));
    assert_launches(named(kernels, &["Product", "Finish"]), || {
        // No tensor cores are planned for so old a card.
        reach_every_ordinary_kernel(on, |sms| cuda_as(70, sms).unwrap());
    });
}

fn every_elementwise_kernel(on: &On) {
    assert_launches(named(cuda::internals::Kernel::all(), ELEMENTWISE_KERNELS), || {
        reach_every_elementwise_kernel(on)
    });
}

fn every_complex_kernel(on: &On) {
    // Tall panels and large reductions outgrow so little shared memory.
    let small = On { device: cuda_as(75, 3).unwrap(), target: on.target };
    assert_launches(complex_kernels(cuda::internals::Kernel::all()), || {
        let squares = [3, 7, 9, 30, 50, 70, 100].map(|n| [3, n, n]).into_iter().chain([[1, 261, 261]]);
        squares.chain([[1, 700, 130]]).for_each(|shape| check_shape(on, shape));
        [180, 400, 1300].into_iter().for_each(|m| check_shape(&small, [1, m, 129]));
        check_order(on, 150);
        check_order(&small, 171);
    });
}

fn every_layer_kernel(on: &On) {
    let (mut kernels, capability) = (cuda::internals::Kernel::all(), cuda::internals::capability().unwrap());
    kernels.retain(|kernel| kernel.runs_on(capability));
    assert_launches(named(kernels, LAYER_KERNELS), || reach_every_layer_kernel(on, &[36, 64, 80, 128, 256]));
}

fn every_factor_kernel(on: &On) {
    // With so few SMs, a panel's tiles outgrow shared memory.
    let on = On { device: on.target.backend.open_with_sms(2), target: on.target };
    let problems = each_method([3, 7, 9, 30, 50, 70, 100, 140].map(|n| [3, n, n]).into_iter().chain([
        [1, 1025, 70],
        [1, 1100, 20],
        [1, 1000, 130],
        [1, 5000, 130],
        [1, 7500, 130],
        [2, 4100, 130],
    ]));
    assert_launches(factor_kernels(cuda::internals::Kernel::all()), || check_all(&on, problems));
}

fn every_spectral_kernel(on: &On) {
    assert_launches(named(cuda::internals::Kernel::all(), SPECTRAL_KERNELS), || {
        check_reductions(on, &[211, 333], &[Kind::Random, Kind::Geometric], true);
        // So little shared memory holds only the last rows of the larger ones.
        let small = On { device: cuda_as(75, 3).unwrap(), target: on.target };
        check_reductions(&small, &[90, 131, 230], &Kind::ALL, true);
    });
}
