//! Checks that launch every kernel of a GPU backend.

#[cfg(feature = "cuda")]
pub mod ampere;
#[cfg(feature = "cuda")]
pub mod cuda;
#[cfg(feature = "cuda")]
pub mod hopper;
#[cfg(feature = "cuda")]
pub mod ozaki;
#[cfg(feature = "cuda")]
pub mod pipelined;
#[cfg(feature = "cuda")]
pub mod unaligned;
#[cfg(feature = "wgpu")]
pub mod wgsl;

use std::collections::HashSet;
use std::fmt::Debug;

use orthant::{DType, Device};

use crate::gemm::oracle::{Product, Stored};
use crate::layers::attention::Case;
use crate::logging::logged_by;
use crate::placed::Arrangement;
use crate::suite::On;

const ROWS: Arrangement = Arrangement::ROWS;
const COLUMNS: Arrangement = Arrangement::COLUMNS;

/// Runs `work`, and fails unless this thread launched each of `kernels` in it.
fn assert_launches(kernels: impl Iterator<Item = String>, work: impl FnOnce()) {
    let lines = logged_by(work);
    let names = lines.iter().filter_map(|line| Some(line.split_once(" in ")?.0));
    // A GEMM that has no use for its whole epilogue is launched without it.
    let whole =
        |name| str::strip_prefix(name, "Unfused(").and_then(|name| name.strip_suffix(')')).unwrap_or(name);
    let launched: HashSet<_> = names.flat_map(|name| [name, whole(name)]).collect();
    let (reached, missed): (Vec<_>, Vec<_>) = kernels.partition(|kernel| launched.contains(kernel.as_str()));
    assert!(missed.is_empty() && !reached.is_empty(), "these kernels were never launched: {missed:#?}");
}

fn is_complex(name: &str) -> bool {
    ["Complex", "C32", "C64"].iter().any(|word| name.contains(word))
}

/// The real ones of these kinds.
fn named(kernels: Vec<impl Debug>, kinds: &[&str]) -> impl Iterator<Item = String> {
    let names = kernels.into_iter().map(|kernel| format!("{kernel:?}"));
    names.filter(|name| kinds.iter().any(|kind| name.starts_with(kind)) && !is_complex(name))
}

fn complex_kernels(kernels: Vec<impl Debug>) -> impl Iterator<Item = String> {
    kernels.into_iter().map(|kernel| format!("{kernel:?}")).filter(|name| is_complex(name))
}

fn factor_kernels(kernels: Vec<impl Debug>) -> impl Iterator<Item = String> {
    named(
        kernels,
        &["Factor", "LuRows", "Qr", "Chain", "Triangle", "Solve", "Estimate", "Check", "Swap", "Permutation"],
    )
}

const SPECTRAL_KERNELS: &[&str] = &["Jacobi", "Border", "Reflect", "Condense", "Secular"];

const ELEMENTWISE_KERNELS: &[&str] = &["Map", "AlignedMap", "Reduce", "Sum", "Merge", "Gather", "Scatter"];

fn reach_every_elementwise_kernel(on: &On) {
    crate::expr::reductions::long_reductions(on);
    crate::expr::reductions::plain_sums_of_aligned_rows(on);
    crate::expr::maps::any_expression_on_aligned_rows(on);
    crate::expr::gathers::gathers_and_scatters_in_any_layout(on);
    crate::expr::maps::an_update_reads_its_own_elements_and_their_neighbours(on);
}

const LAYER_KERNELS: &[&str] = &["Layer", "SortRows"];

/// Attention with few rows and with many, on a device with few SMs and on one with many.
fn reach_every_layer_kernel(on: &On, widths: &[usize]) {
    crate::layers::rows::every_layer_matches_its_formula(on);
    crate::gemm::select::each_row_gets_its_own_matrix(on);
    for device in [1, 100].map(|sms| on.target.backend.open_with_sms(sms)) {
        for (dtype, &width) in [DType::F32, DType::F16, DType::Bf16]
            .into_iter()
            .flat_map(|dtype| widths.iter().map(move |width| (dtype, width)))
        {
            for [queries, keys] in [[1, 333], [90, 333], [90, 100]] {
                Case::causal(dtype, [3, 1], [queries, keys, width]).check(&device);
            }
        }
    }
}

/// Each number of rows, with A as it lies and widened, for each way of loading B.
fn reach_every_gemv(on: &On, device: &Device) {
    for dtype in on.dtypes() {
        for weights in [ROWS.aligned(), COLUMNS.aligned(), ROWS.misaligned()] {
            for (m, a) in
                [1, 2, 3, 7, 15].into_iter().flat_map(|m| [(m, ROWS.aligned()), (m, ROWS.misaligned())])
            {
                Product::plain(dtype, [m, 531, 23], [a, weights, ROWS]).fused().check(device);
            }
        }
    }
}

/// Whole and ragged tiles, with and without split-K, for each way of loading and storing.
fn reach_every_ordinary_kernel(on: &On, with_sms: impl Fn(usize) -> Device) {
    let device = with_sms(1);
    reach_every_gemv(on, &device);
    let aligned = [ROWS.aligned(), COLUMNS.aligned()];
    for dtype in on.dtypes() {
        let real = if dtype == DType::F64 { dtype } else { DType::F32 };
        let pairs =
            aligned.into_iter().flat_map(|a| aligned.map(|b| [a, b])).chain([[ROWS.misaligned(), COLUMNS]]);
        for [a, b] in pairs {
            for (batch, size) in [(1, [253, 37, 250]), (1, [189, 65, 61]), (4, [31, 33, 29])] {
                let mut product = Product { batch, ..Product::plain(dtype, size, [a, b, ROWS.misaligned()]) };
                product.fused().check(&device);
                product.out = Stored::new(real, ROWS.aligned());
                Product { beta: 2.0, ..product }.check(&device);
            }
        }
        Product::plain(dtype, [2, 20_000, 3], [ROWS; 3]).fused().check(&with_sms(100));
    }
}
