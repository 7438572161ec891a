//! Factorizations of many shapes, kinds and layouts, against the residuals.

use orthant::{DType, Device};
use proptest::prelude::*;
use proptest::sample::select;
use rayon::prelude::*;

use super::host::Kind;
use super::residuals::{FACTORIZATIONS, Method, Problem};
use crate::placed::{Arrangement, for_all};
use crate::suite::{On, Scope, checks};
use crate::target::Role;

checks! {
    Scope::All => [random_problems_have_small_residuals, every_kind_of_matrix_small_and_blocked, tall_and_wide],
    Scope::Defaults => [every_kind_of_tall_panel, large_triangles_with_few_right_hand_sides],
    Scope::Roomy => [sizes_either_side_of_each_block, batches_of_every_size, many_right_hand_sides],
    Scope::Large => [large_matrices],
}

const TRIANGLES: [Method; 4] = [
    Method::Triangular { is_lower: true, unit: false },
    Method::Triangular { is_lower: true, unit: true },
    Method::Triangular { is_lower: false, unit: false },
    Method::Triangular { is_lower: false, unit: true },
];

/// Checks `problem` in `f64` if that is wanted and the device has it, or else in `f32`.
pub fn check_in(device: &Device, wants_f64: bool, problem: Problem) {
    if wants_f64 && device.supports(DType::F64) {
        problem.check::<f64>(device)
    } else {
        problem.check::<f32>(device)
    }
}

/// Checks each problem in both dtypes, or in one after the other on the shorter lists.
pub fn check_all(on: &On, problems: impl IntoIterator<Item = Problem>) {
    for (index, problem) in problems.into_iter().enumerate() {
        for wants_f64 in
            [false, true].into_iter().filter(|&wants_f64| !on.is_brief() || wants_f64 == (index % 2 == 0))
        {
            check_in(&on.device, wants_f64, problem);
        }
    }
}

pub fn each_method(shapes: impl IntoIterator<Item = [usize; 3]>) -> impl Iterator<Item = Problem> {
    let methods = |[_, m, n]: [usize; 3]| {
        FACTORIZATIONS.into_iter().filter(move |&method| m == n || method != Method::Cholesky)
    };
    shapes.into_iter().flat_map(move |shape| methods(shape).map(move |method| Problem::new(method, shape)))
}

fn random_problems_have_small_residuals(on: &On) {
    let longest = if on.target.role == Role::Tiny { 40 } else { 90usize };
    let len = prop_oneof![1 => Just(0), 12 => 1..6usize, 16 => 6..36usize, 6 => 36..longest];
    let method = prop_oneof![3 => select(FACTORIZATIONS.to_vec()), 1 => select(TRIANGLES.to_vec())];
    let shape = (select(vec![0, 1, 1, 1, 2, 3, 5]), len.clone(), prop::option::of(len))
        .prop_map(|(batch, m, n)| [batch, m, n.unwrap_or(m)]);
    let sides = (select(vec![0, 1, 1, 2, 5, 9, 37]), (select(vec![1, 1, 3]), prop::bool::weighted(0.2)));
    let parts = (
        method,
        shape,
        select(Kind::ALL.to_vec()),
        sides,
        prop::array::uniform3(Arrangement::any()),
        any::<bool>(),
    );
    for_all(
        if on.is_brief() { 70 } else { 400 },
        parts,
        |(method, shape, kind, (right_hand_sides, sharing), arrangements, wants_f64)| {
            check_in(
                &on.device,
                wants_f64,
                Problem { method, shape, kind, right_hand_sides, sharing, arrangements },
            );
        },
    );
}

fn every_kind_of_matrix_small_and_blocked(on: &On) {
    let blocked = if on.target.role == Role::Tiny { [1, 37, 37] } else { [1, 131, 131] };
    let problems = each_method([[5, 9, 9], [64, 6, 6], blocked])
        .flat_map(|problem| Kind::ALL[1..].iter().map(move |&kind| Problem { kind, ..problem }));
    check_all(on, problems);
}

/// Panels with several tiles, and trees of one and of several levels, with and without rows left over.
fn tall_and_wide(on: &On) {
    let shapes: &[_] = match on.target.role {
        Role::Tiny => &[[1, 700, 9], [2, 150, 11], [1, 3, 700], [1, 1100, 2]],
        _ if on.is_brief() => {
            &[[1, 2500, 9], [2, 1024, 35], [1, 1300, 64], [1, 5, 9001], [1, 600, 130], [1, 40, 300]]
        }
        _ => &[
            [1, 2500, 9],
            [2, 1024, 35],
            [3, 9000, 20],
            [1, 9001, 64],
            [1, 5, 90_001],
            [1, 1100, 130],
            [1, 140, 700],
        ],
    };
    let kinds =
        [Kind::Random, Kind::Huge, Kind::Singular, Kind::Tiny, Kind::IllConditioned].into_iter().cycle();
    check_all(
        on,
        on.thinned(3, each_method(shapes.iter().copied()).zip(kinds))
            .map(|(problem, kind)| Problem { kind, ..problem }),
    );
}

/// WebGPU factors these panels in strips. A tree would take a QR with fewer columns.
fn every_kind_of_tall_panel(on: &On) {
    let heights = [400, 1030, 520, 2052, 700].into_iter().cycle();
    for (kind, rows) in on.thinned(4, Kind::ALL.into_iter().zip(heights)) {
        for (method, shape) in [(Method::Lu, [2, rows, 44]), (Method::Qr, [1, rows, 132])] {
            check_in(&on.device, false, Problem { kind, ..Problem::new(method, shape) });
        }
    }
}

/// The GPUs solve these as a chain of squares, of which the last is whole or short.
fn large_triangles_with_few_right_hand_sides(on: &On) {
    let sizes = [(1, 257, 1), (2, 512, 2), (1, 601, 4)].into_iter().cycle();
    let cases = [Arrangement::ROWS, Arrangement::COLUMNS]
        .into_iter()
        .flat_map(|a| TRIANGLES.map(|method| (method, a)));
    for ((method, a), (batch, n, right_hand_sides)) in on.thinned(3, cases.zip(sizes)) {
        let problem =
            Problem { right_hand_sides, arrangements: [a; 3], ..Problem::new(method, [batch, n, n]) };
        check_in(&on.device, false, problem);
    }
}

fn sizes_either_side_of_each_block(on: &On) {
    let edges: &[_] =
        if on.is_brief() { &[8, 16, 32, 64, 128] } else { &[4, 8, 12, 16, 32, 48, 64, 96, 128] };
    let sizes =
        Vec::from_iter(on.thinned(2, edges.iter().flat_map(|edge| [edge - 1, *edge, edge + 1]))).into_iter();
    let past_steps = [256, 257, 321].into_iter().filter(|_| !on.is_brief());
    check_all(on, each_method(sizes.clone().chain(past_steps).map(|n| [1, n, n])));
    let triangles =
        sizes.zip(TRIANGLES.into_iter().cycle()).map(|(n, method)| Problem::new(method, [1, n, n]));
    check_all(on, triangles.map(|problem| Problem { arrangements: [Arrangement::COLUMNS; 3], ..problem }));
}

fn batches_of_every_size(on: &On) {
    let shapes: &[_] = match on.is_brief() {
        true => &[[70, 3, 3], [17, 32, 32], [3, 56, 56], [2, 130, 130], [9, 20, 7]],
        false => &[
            [70_001, 2, 2],
            [1001, 8, 8],
            [333, 32, 32],
            [301, 33, 33],
            [40, 64, 64],
            [9, 128, 128],
            [3, 200, 200],
            [50, 20, 7],
            [50, 7, 20],
        ],
    };
    check_all(
        on,
        each_method(shapes.iter().copied()).map(|problem| Problem {
            kind: Kind::Singular,
            right_hand_sides: 1,
            ..problem
        }),
    );
}

fn many_right_hand_sides(on: &On) {
    let (n, right_hand_sides) = if on.is_brief() { (66, 261) } else { (150, 1100) };
    let triangles = TRIANGLES.map(|method| Problem::new(method, [1, n, n]));
    let problems =
        each_method([[1, n, n]]).chain(triangles).map(|problem| Problem { right_hand_sides, ..problem });
    check_all(
        on,
        problems.chain([Problem { right_hand_sides: 1030, ..Problem::new(Method::Qr, [1, 9, 4]) }]),
    );
}

fn large_matrices(on: &On) {
    let problems =
        each_method([[1, 1025, 1025], [1, 1700, 1700], [2, 2100, 300], [1, 1 << 20, 16], [150, 2000, 40]]);
    problems
        .collect::<Vec<_>>()
        .into_par_iter()
        .for_each(|problem| check_all(on, [Problem { right_hand_sides: 2, ..problem }]));
}
