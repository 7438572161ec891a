//! The CUDA kernels that stream weights whose rows don't start on 16 bytes.

use orthant::{DType, Device};

use super::pipelined::{assert_reaches, capability, with_an_epilogue};
use super::{COLUMNS, ROWS};
use crate::gemm::oracle::Product;
use crate::placed::Arrangement;
use crate::suite::{On, Scope, checks};
use crate::target::{Backend, cuda_as};

checks! {
    Scope::Only(Backend::Cuda) => [every_16_bit_kernel, every_few_rows_kernel, every_splitting_kernel],
}

pub(super) fn is_unaligned(name: &str) -> bool {
    name.contains("has_unaligned_b: true")
}

/// Rows that start at every place in their 16 bytes, or all at one, or that run backwards through memory.
fn check_rows(device: &Device, dtype: DType, rows: &[usize]) {
    let sizes = [(1, [4099, 1021]), (2, [2054, 1026]), (1, [515, 7811])];
    for (index, &m) in rows.iter().enumerate() {
        for (way, order) in [ROWS, COLUMNS].into_iter().enumerate() {
            let shifted = Arrangement { offset: 7, ..order.aligned() };
            let reversed = Arrangement { pitch: 3, reversed: [true, way == 0, way == 1], ..order };
            let pairs = [[ROWS.aligned(), order], [COLUMNS.aligned(), shifted], [ROWS, reversed]];
            for (turn, [a, b]) in pairs.into_iter().enumerate() {
                let (batch, [k, n]) = sizes[(index + turn) % sizes.len()];
                let product = Product { batch, ..Product::plain(dtype, [m, k, n], [a, b, ROWS.aligned()]) };
                with_an_epilogue(product, index + way + turn).check(device);
            }
        }
    }
}

fn every_16_bit_kernel(_: &On) {
    assert_reaches(
        |name| is_unaligned(name) && name.contains("Mma"),
        &[capability()],
        |device| [DType::F16, DType::Bf16].into_iter().for_each(|dtype| check_rows(device, dtype, &[3, 61])),
    );
}

fn every_few_rows_kernel(_: &On) {
    assert_reaches(
        |name| is_unaligned(name) && name.contains("FewRows"),
        &[80],
        |device| check_rows(device, DType::F32, &[3, 15, 30, 61]),
    );
}

/// With many SMs, so that it uses split-K.
fn every_splitting_kernel(_: &On) {
    assert_reaches(
        |name| is_unaligned(name) && name.contains("Splitting"),
        &[capability()],
        |_| check_rows(&cuda_as(capability(), 132).unwrap(), DType::F32, &[3, 19, 40]),
    );
}
