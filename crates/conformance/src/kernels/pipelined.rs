//! The pipelined CUDA kernels as the planner reaches them, in parts that are short enough for racecheck.
//!
//! A device of four SMs gives each block several tiles.

use orthant::{DType, Device, Precision, cuda};

use super::unaligned::is_unaligned;
use super::{COLUMNS, ROWS, assert_launches, named};
use crate::gemm::oracle::{Product, Stored};
use crate::placed::Arrangement;
use crate::suite::{On, Scope, checks};
use crate::target::{Backend, cuda_as};

checks! {
    Scope::Only(Backend::Cuda) => [
        ragged_f16, ragged_bf16, ragged_tf32, every_f64_kernel,
        every_few_rows_kernel, every_splitting_kernel, every_kernel_that_splits_first, every_split_k_reduction,
        boxes_that_end_at_an_edge,
    ],
}

/// A batch, and m, k and n.
type Size = (usize, [usize; 3]);

const RAGGED: [Size; 7] = [
    (1, [509, 333, 500]),
    (1, [509, 333, 376]),
    (3, [125, 900, 120]),
    (4, [125, 333, 190]),
    (5, [31, 70, 61]),
    (4, [61, 70, 125]),
    (1, [20, 3000, 40]),
];
const LARGE_ENOUGH_TO_SPLIT: Size = (2, [700, 530, 690]);
const ALIGNED: [Arrangement; 2] = [ROWS.aligned(), COLUMNS.aligned()];

pub(super) fn capability() -> u32 {
    cuda::internals::capability().unwrap()
}

pub(super) fn cards_kernels() -> Vec<cuda::internals::Kernel> {
    cuda::internals::Kernel::all().into_iter().filter(|kernel| kernel.runs_on(capability())).collect()
}

/// Fails unless `run` launches each kernel of this card whose name `is_wanted`. It is given a device for each of `capabilities`.
pub(super) fn assert_reaches(is_wanted: impl Fn(&str) -> bool, capabilities: &[u32], run: impl Fn(&Device)) {
    let wanted: Vec<_> =
        named(cards_kernels(), &["Pipelined", "Split"]).filter(|name| is_wanted(name)).collect();
    let run_on_each = || capabilities.iter().for_each(|&capability| run(&cuda_as(capability, 4).unwrap()));
    // Other cards lack Hopper's kernels, but must get the same products right.
    if wanted.is_empty() && capability() != 90 {
        run_on_each()
    } else {
        assert_launches(wanted.into_iter(), run_on_each)
    }
}

/// Each size with each pair of `arrangements`, and with one pair that must be copied.
pub(super) fn check_each(
    device: &Device,
    dtype: DType,
    precision: Precision,
    sizes: &[Size],
    arrangements: [Arrangement; 2],
) {
    for (index, &(batch, size)) in sizes.iter().enumerate() {
        let pairs = arrangements.into_iter().flat_map(|a| arrangements.map(|b| [a, b]));
        for (turn, [a, b]) in pairs.chain([[COLUMNS.misaligned(), ROWS.misaligned()]]).enumerate() {
            let product = Product { batch, precision, ..Product::plain(dtype, size, [a, b, ROWS.aligned()]) };
            with_an_epilogue(product, index + turn).check(device);
        }
    }
}

fn ragged(dtype: DType, capabilities: &[u32]) {
    for &capability in capabilities {
        check_each(&cuda_as(capability, 4).unwrap(), dtype, Precision::Fast, &RAGGED, ALIGNED);
    }
}

fn ragged_f16(_: &On) {
    ragged(DType::F16, &[75, capability()]);
}

fn ragged_bf16(_: &On) {
    ragged(DType::Bf16, &[89, capability()]);
}

fn ragged_tf32(_: &On) {
    ragged(DType::F32, &[89, capability()]);
}

fn every_f64_kernel(_: &On) {
    assert_reaches(
        |name| name.contains("F64, tile"),
        &[80, capability()],
        |device| check_each(device, DType::F64, Precision::Full, &RAGGED, ALIGNED),
    );
}

fn every_few_rows_kernel(_: &On) {
    let sizes = [(1, [3, 4100, 1000]), (2, [15, 2001, 1001]), (1, [30, 4100, 1000]), (1, [61, 4100, 1000])];
    assert_reaches(
        |name| name.contains("FewRows") && !is_unaligned(name),
        &[80],
        |device| {
            check_each(device, DType::F32, Precision::Full, &sizes, ALIGNED);
        },
    );
}

fn every_splitting_kernel(_: &On) {
    assert_reaches(
        |name| name.contains("Splitting") && !is_unaligned(name),
        &[capability()],
        |device| {
            check_each(
                device,
                DType::F32,
                Precision::Full,
                &[(2, [300, 730, 290]), (1, [30, 4100, 1000])],
                ALIGNED,
            );
        },
    );
}

fn every_kernel_that_splits_first(_: &On) {
    // Operands that must be copied anyway are split by that pass.
    let misaligned = [ROWS.misaligned(), COLUMNS.misaligned()];
    assert_reaches(
        |name| name.contains("Split") && !name.contains("Splitting"),
        &[80, capability()],
        |device| {
            check_each(device, DType::F32, Precision::Full, &[LARGE_ENOUGH_TO_SPLIT], misaligned);
        },
    );
}

/// With or without an epilogue and an aligned output, in turns of four.
pub(super) fn with_an_epilogue(product: Product, turn: usize) -> Product {
    let out = Stored::new(product.out.dtype, ROWS.misaligned());
    match turn % 4 {
        0 => product,
        1 => product.fused(),
        2 => Product { out, alpha: -2.0, ..product },
        _ => Product { out, ..product }.fused(),
    }
}

/// Few tiles on many SMs: split-K is finished by cluster reductions of several sizes, or by a second kernel.
fn every_split_k_reduction(_: &On) {
    let sizes = [
        (1, [3, 4100, 1001]),
        (1, [15, 2100, 2001]),
        (3, [61, 1500, 1001]),
        (1, [250, 2100, 251]),
        (1, [61, 40_000, 59]),
    ];
    let kinds =
        [(DType::Bf16, Precision::Full), (DType::F32, Precision::Fast), (DType::F32, Precision::Full)];
    for (capability, sms) in [(capability(), 48), (capability(), 132), (80, 108)] {
        let device = cuda_as(capability, sms).unwrap();
        for ((dtype, precision), (batch, size)) in
            kinds.into_iter().flat_map(|kind| sizes.map(|size| (kind, size)))
        {
            let product = Product::plain(dtype, size, [ROWS.aligned(), COLUMNS.aligned(), ROWS.aligned()]);
            (0..4).for_each(|turn| {
                with_an_epilogue(Product { batch, precision, ..product }, turn).check(&device)
            });
        }
    }
}

/// Hopper copies only what exists of a tile: a short box, fewer boxes, or none of A for the lower block of a cluster.
fn boxes_that_end_at_an_edge(_: &On) {
    let device = cuda_as(capability(), 4).unwrap();
    let sizes = [
        (1, [1, 520, 8200]),
        (2, [37, 200, 2184]),
        (2, [65, 130, 321]),
        (1, [320, 200, 520]),
        (1, [1153, 70, 1032]),
        (1, [1090, 330, 585]),
    ];
    for (dtype, precision) in [(DType::Bf16, Precision::Full), (DType::F32, Precision::Fast)] {
        check_each(&device, dtype, precision, &sizes, ALIGNED);
    }
}
