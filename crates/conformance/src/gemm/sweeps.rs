//! Products of many shapes, layouts and epilogues, against the oracle.

use orthant::{DType, Precision};
use proptest::prelude::*;
use proptest::sample::select;

use super::oracle::{ACTIVATIONS, Product, Stored};
use crate::placed::{Arrangement, for_all};
use crate::suite::{On, Scope, checks};
use crate::target::{Backend, Role};

checks! {
    Scope::All => [random_products_match_the_oracle, shared_and_grouped_batches],
    Scope::Roomy => [sizes_either_side_of_each_tile_edge, one_to_seventeen_rows_on_both_weight_layouts, sizes_past_the_cache_blocks, long_sums_with_few_outputs],
}

const ROWS: Arrangement = Arrangement::ROWS;
const COLUMNS: Arrangement = Arrangement::COLUMNS;

/// The dtypes in which sums are made.
fn reals(on: &On) -> impl Iterator<Item = DType> {
    on.dtypes().into_iter().filter(|dtype| [DType::F32, DType::F64].contains(dtype))
}

pub fn any_product(on: &On) -> impl Strategy<Value = Product> {
    let longest = if on.target.role == Role::Tiny { 60 } else { 150usize };
    let len = prop_oneof![1 => Just(0), 12 => 1..6usize, 12 => 6..20usize, 16 => 20..longest];
    let narrow = vec![DType::F32, DType::F32, DType::F16, DType::Bf16];
    let mut families = vec![narrow, vec![DType::F32], vec![DType::F16], vec![DType::Bf16], vec![DType::F64]];
    families.retain(|family| on.device.supports(family[0]));
    (select(families), select(vec![1, 1, 1, 2, 6])).prop_flat_map(move |(dtypes, batch)| {
        let groups = select((1..=batch).filter(|group| batch % group == 0).chain([1]).collect::<Vec<_>>());
        let stored = (select(dtypes), Arrangement::any(), groups, any::<[bool; 2]>()).prop_map(
            |(dtype, arrangement, group, broadcast)| Stored { dtype, arrangement, group, broadcast },
        );
        let scales = (select(vec![1.0, 1.0, -0.75, 0.0]), select(vec![0.0, 0.0, 1.0, 2.5]));
        let epilogue = (
            prop::array::uniform3(prop::option::weighted(0.3, stored.clone())),
            prop::option::weighted(0.3, select(ACTIVATIONS.to_vec())),
            select(vec![Precision::Full, Precision::Full, Precision::Fast]),
        );
        (prop::array::uniform3(len.clone()), prop::array::uniform3(stored), scales, epilogue).prop_map(
            move |(size, [a, b, out], (alpha, beta), (terms, activation, precision))| Product {
                batch,
                size,
                a,
                b,
                out,
                alpha,
                beta,
                terms,
                activation,
                precision,
                quantised: None,
            },
        )
    })
}

fn random_products_match_the_oracle(on: &On) {
    let cases =
        if on.target.backend == Backend::Cpu { 1500 } else { 200 } / if on.is_crawling() { 5 } else { 1 };
    for_all(cases, any_product(on), |product| product.check(&on.device));
}

/// Outputs that share an operand may be merged into one product, where every layout allows it.
fn shared_and_grouped_batches(on: &On) {
    let heads = Arrangement { order: [2, 0, 1], ..ROWS };
    for size in [[1, 24, 40], [5, 24, 7], [20, 9, 1]] {
        for (a_group, b_group, bias_group) in
            [(1, 12, 12), (1, 3, 6), (1, 4, 1), (1, 4, 6), (12, 1, 12), (3, 1, 3), (2, 3, 4), (12, 12, 1)]
        {
            for arrangement in [ROWS, COLUMNS, heads] {
                let mut product =
                    Product { batch: 12, ..Product::plain(DType::F32, size, [arrangement; 3]).fused() };
                (product.a.group, product.b.group) = (a_group, b_group);
                product.terms[0].iter_mut().for_each(|bias| bias.group = bias_group);
                product.check(&on.device);
            }
        }
    }
}

fn sizes_either_side_of_each_tile_edge(on: &On) {
    let edges = [4, 6, 8, 16, 24, 32, 48, 64, 96, 128, 256];
    for dtype in reals(on) {
        for (index, len) in
            on.thinned(5, edges.into_iter().flat_map(|edge| [edge - 1, edge, edge + 1]).enumerate())
        {
            for size in [[len, 19, 70], [45, len, 37], [70, 21, len], [len, 8, len]] {
                let [a, b] = [[ROWS, ROWS], [ROWS, COLUMNS], [COLUMNS, ROWS], [COLUMNS, COLUMNS]][index % 4];
                Product::plain(dtype, size, [a.aligned(), b.aligned(), ROWS.aligned()]).check(&on.device);
                Product::plain(dtype, size, [a, b, ROWS]).fused().check(&on.device);
            }
        }
    }
}

fn one_to_seventeen_rows_on_both_weight_layouts(on: &On) {
    for m in on.thinned(5, 1..=17) {
        for (index, dtype) in on.dtypes().into_iter().enumerate() {
            for weights in [ROWS, COLUMNS] {
                let mut product =
                    Product::plain(dtype, [m, 301 + m, 403 - m], [ROWS, weights.aligned(), ROWS]);
                if dtype != DType::F64 && m % 2 == 1 {
                    product.a.dtype = DType::F32;
                }
                if (m + index) % 2 == 0 { product.fused() } else { product }.check(&on.device);
            }
        }
    }
    for weights in [ROWS, COLUMNS] {
        Product::plain(DType::F32, [700, 900, 3], [weights, ROWS, ROWS]).fused().check(&on.device);
        Product::plain(DType::F32, [2, 1100, 9001], [ROWS, weights, ROWS]).fused().check(&on.device);
    }
}

fn sizes_past_the_cache_blocks(on: &On) {
    for dtype in on.thinned(3, [DType::Bf16].into_iter().chain(reals(on))) {
        Product::plain(dtype, [101, 1601, 650], [ROWS, COLUMNS, ROWS]).check(&on.device);
        Product::plain(dtype, [1100, 820, 67], [COLUMNS, ROWS, ROWS]).fused().check(&on.device);
        Product::plain(dtype, [210, 20, 4500], [ROWS, ROWS, COLUMNS]).fused().check(&on.device);
    }
}

/// These are cut along k.
fn long_sums_with_few_outputs(on: &On) {
    for dtype in reals(on) {
        for size in [[1, 140_001, 1], [3, 40_000, 9], [16, 30_001, 14], [33, 9000, 35]] {
            for arrangements in [[ROWS, COLUMNS, ROWS], [COLUMNS, ROWS, ROWS]] {
                Product { batch: 2, ..Product::plain(dtype, size, arrangements).fused() }.check(&on.device);
            }
        }
    }
}
