//! Every CUDA kernel but the pipelined ones.

use orthant::Precision;
use rayon::prelude::*;

use super::pipelined::{capability, cards_kernels};
use super::{
    ELEMENTWISE_KERNELS, LAYER_KERNELS, SPECTRAL_KERNELS, assert_launches, complex_kernels, factor_kernels,
    named, reach_every_elementwise_kernel, reach_every_layer_kernel, reach_every_ordinary_kernel,
};
use crate::complex::factors::check_shape;
use crate::complex::spectral::check_order;
use crate::factor;
use crate::factor::residuals::{Method, Problem};
use crate::factor::sweeps::{check_all, each_method};
use crate::quant::blocks::FORMATS;
use crate::quant::products::{reach_every_kernel, reach_every_prompt_kernel};
use crate::spectral::matrices::Kind;
use crate::spectral::sweeps::check_reductions;
use crate::suite::{On, Scope, checks};
use crate::target::{Backend, cuda_as};

checks! {
    Scope::Only(Backend::Cuda) => [every_ordinary_product_kernel, every_quant_kernel, every_factor_kernel, panels_shared_by_many_blocks, every_spectral_kernel, every_elementwise_kernel, every_layer_kernel, every_complex_kernel],
}

fn every_quant_kernel(on: &On) {
    assert_launches(named(cards_kernels(), &["Quant"]), || {
        reach_every_kernel(&on.device, &FORMATS, &[Precision::Full, Precision::Fast]);
        for capability in [capability().min(80), capability()] {
            reach_every_prompt_kernel(&cuda_as(capability, 4).unwrap());
        }
    });
}

fn every_ordinary_product_kernel(on: &On) {
    assert_launches(named(cards_kernels(), &["Product", "Finish"]), || {
        // No tensor cores are planned for so old a card.
        reach_every_ordinary_kernel(on, |sms| cuda_as(70, sms).unwrap());
    });
}

fn every_elementwise_kernel(on: &On) {
    assert_launches(named(cards_kernels(), ELEMENTWISE_KERNELS), || reach_every_elementwise_kernel(on));
}

fn every_complex_kernel(on: &On) {
    // Tall panels and large reductions outgrow so little shared memory.
    let small = On { device: cuda_as(75, 3).unwrap(), target: on.target };
    assert_launches(complex_kernels(cards_kernels()), || {
        let squares = [3, 7, 9, 30, 50, 70, 100].map(|n| [3, n, n]).into_iter().chain([[1, 261, 261]]);
        squares.chain([[1, 700, 130]]).for_each(|shape| check_shape(on, shape));
        [180, 400, 1700].into_iter().for_each(|m| check_shape(&small, [1, m, 129]));
        check_order(on, 150);
        check_order(&small, 171);
    });
}

fn every_layer_kernel(on: &On) {
    assert_launches(named(cards_kernels(), LAYER_KERNELS), || {
        reach_every_layer_kernel(on, &[36, 64, 80, 128, 256])
    });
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
    // It is too large for one graph of tasks.
    let problems = problems.chain([Problem::new(Method::Cholesky, [1, 1283, 1283])]);
    assert_launches(factor_kernels(cards_kernels()), || check_all(&on, problems));
}

/// Clusters of several sizes, the mailbox, and graphs of tiles with more tasks than blocks.
fn panels_shared_by_many_blocks(on: &On) {
    factor::host::Kind::ALL.into_par_iter().enumerate().for_each(|(turn, kind)| {
        let on = On {
            device: cuda_as([90, 90, 80][turn % 3], [132, 8, 40][turn % 3]).unwrap(),
            target: on.target,
        };
        let shapes = [[1, 531, 531], [3, 259, 259], [1, [8300, 3000, 2000, 4200, 1100, 5000][turn], 131]];
        check_all(&on, each_method(shapes).map(|problem| Problem { kind, ..problem }));
    });
}

fn every_spectral_kernel(on: &On) {
    assert_launches(named(cards_kernels(), SPECTRAL_KERNELS), || {
        check_reductions(on, &[211, 333], &[Kind::Random, Kind::Geometric], true);
        // So little shared memory holds only the last rows of the larger ones.
        let small = On { device: cuda_as(75, 3).unwrap(), target: on.target };
        check_reductions(&small, &[90, 131, 230], &Kind::ALL, true);
    });
}
