//! Each reduction along each axis, against `f64` on the host.

use orthant::{Along, DType, Expr, Layout, Matrix};
use proptest::prelude::*;

use super::{GUARD, assert_same, indices, kin, stored};
use crate::placed::{Arrangement, Placed, epsilon, for_all, matrix, values, with_type};
use crate::suite::{On, Scope, checks};

checks! {
    Scope::All => [any_reduction_in_any_layout, long_reductions, plain_sums_of_aligned_rows, a_norm_neither_overflows_nor_underflows],
    Scope::Defaults => [a_long_sum_stays_accurate_and_repeats, reductions_of_nothing],
}

const AXES: [Along; 3] = [Along::Rows, Along::Cols, Along::Both];

type Reduction = (&'static str, fn(Expr<'_>, Along) -> Expr<'_>, fn(&[f64]) -> f64);

fn first_largest(all: &[f64]) -> usize {
    let largest = all.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    all.iter().position(|value| value.is_nan()).or(all.iter().position(|&value| value == largest)).unwrap()
}

const REDUCTIONS: [Reduction; 6] = [
    ("sum", |x, along| x.sum(along), |all| all.iter().sum()),
    ("mean", |x, along| x.mean(along), |all| all.iter().sum::<f64>() / all.len() as f64),
    ("norm", |x, along| x.norm(along), |all| all.iter().map(|value| value * value).sum::<f64>().sqrt()),
    ("max", |x, along| x.max(along), |all| all[first_largest(all)]),
    (
        "min",
        |x, along| x.min(along),
        |all| all[first_largest(&all.iter().map(|value| -value).collect::<Vec<_>>())],
    ),
    (
        "product",
        |x, along| x.lt(0.0).select(-1.0, 1.0).product(along),
        |all| all.iter().map(|&x| if x < 0.0 { -1.0 } else { 1.0 }).product(),
    ),
];

/// The values are sums of a matrix and a broadcast row: small integers, so that every sum of them is exact.
fn check(
    on: &On,
    dtype: DType,
    shape: [usize; 3],
    [own, results]: [Arrangement; 2],
    along: Along,
    seed: u64,
) {
    let mut random = fastrand::Rng::with_seed(seed);
    let len: usize = shape.iter().product();
    let value = || match random.usize(..len + 2) {
        0 if seed.is_multiple_of(2) => f64::NAN,
        1 | 2 => 100.0,
        _ => random.i32(-9..=9).into(),
    };
    let x = Placed::new(&on.device, dtype, shape, own, f64::NAN, value);
    let row_shape = [if shape[0].is_multiple_of(2) { 2 } else { 1 }, 1, shape[2]];
    let row = Placed::new(&on.device, dtype, row_shape, own, f64::NAN, || random.i32(-1..=1).into());
    let has_row = seed.is_multiple_of(3);
    let expr = if has_row { x.expr() + row.expr() } else { x.expr() };

    let reduced = [
        shape[0],
        if along == Along::Rows { shape[1] } else { 1 },
        if along == Along::Cols { shape[2] } else { 1 },
    ];
    let mut groups = vec![Vec::new(); reduced.iter().product()];
    for at @ [matrix, down, across] in indices(shape) {
        let value = x.broadcast(shape[0], at) + if has_row { row.broadcast(shape[0], at) } else { 0.0 };
        groups[(matrix * reduced[1] + down % reduced[1]) * reduced[2] + across % reduced[2]].push(value);
    }
    let out_dtype = *random.choice(kin(dtype)).unwrap();
    for (name, ours, host) in REDUCTIONS {
        let mut out = Placed::new(&on.device, out_dtype, reduced, results, GUARD, || 5.0);
        out.assign(ours(expr.clone(), along)).unwrap();
        let tolerance = if ["mean", "norm"].contains(&name) { 2.0 * epsilon(out_dtype) } else { 0.0 };
        let expected = groups.iter().map(|all| stored(out_dtype, host(all)));
        let got = out.read_checking_guards();
        let near = got
            .iter()
            .zip(expected)
            .map(|(&got, own)| if (got - own).abs() <= tolerance * own.abs() { got } else { own });
        assert_same(&got, &near.collect::<Vec<_>>(), (name, dtype, shape, along));
    }
    let positions = expr.argmax(along).to_matrix::<u32>().unwrap().to_vec().unwrap();
    assert!(
        positions.iter().map(|&at| at as usize).eq(groups.iter().map(|all| first_largest(all))),
        "argmax {shape:?} {along:?}"
    );
}

fn any_reduction_in_any_layout(on: &On) {
    let len = || prop_oneof![2 => 1..5usize, 2 => 1..40usize, 1 => Just(8), 1 => Just(64)];
    let shape = prop_oneof![
        (1..7usize, len(), len()),
        (1..3usize, 1..4usize, 400..1200usize),
        (1..3usize, 400..1200usize, 1..4usize)
    ];
    let layouts = [Arrangement::any(), Arrangement::any()];
    let cases = (
        prop::sample::select(on.dtypes()),
        shape,
        layouts,
        prop::sample::select(AXES.to_vec()),
        any::<u64>(),
    );
    for_all(
        if on.is_crawling() {
            8
        } else if on.is_brief() {
            40
        } else {
            300
        },
        cases,
        |(dtype, shape, layouts, along, seed)| {
            check(on, dtype, shape.into(), layouts, along, seed);
        },
    );
}

pub fn long_reductions(on: &On) {
    let shapes = match on.target.name.contains("bytes") {
        true => &[[1, 3, 5001], [1, 2001, 5], [300, 2, 3]][..],
        false => &[[1, 300, 1100], [1, 2, 300_001], [1, 50_001, 8], [2000, 3, 5], [2, 9000, 3]],
    };
    let (dtypes, layouts) =
        (on.dtypes(), [Arrangement::ROWS, Arrangement::ROWS.aligned(), Arrangement::COLUMNS]);
    for (case, (shape, along)) in
        on.thinned(4, shapes.iter().flat_map(|&shape| AXES.map(|along| (shape, along))).enumerate())
    {
        let own = layouts[(case + case / 3) % 3];
        check(on, dtypes[case % dtypes.len()], shape, [own, Arrangement::ROWS], along, case as u64 / 2);
    }
}

/// The GPUs have a kernel of their own for these.
pub fn plain_sums_of_aligned_rows(on: &On) {
    let shapes =
        [[1, 1, 4], [3, 70, 8], [37, 2, 12], [2, 33, 132], [1, 3, 2052], [1, 1301, 8], [1, 130, 1028]];
    let cases = shapes.into_iter().flat_map(|shape| AXES.map(|along| (shape, along))).enumerate();
    for (case, (shape, along)) in on.thinned(4, cases) {
        let own = Arrangement { reversed: [false, case % 5 == 0, false], ..Arrangement::ROWS.aligned() };
        check(on, kin(DType::F32)[(case + case / 3) % 3], shape, [own, Arrangement::ROWS], along, 1);
    }
}

fn a_norm_neither_overflows_nor_underflows(on: &On) {
    for (dtype, most) in
        [(DType::F32, 120), (DType::F64, 1016)].into_iter().filter(|&(dtype, _)| on.device.supports(dtype))
    {
        let scales = [-most, -most / 2 - 9, -most / 2 + 9, 0, most / 2 - 9, most / 2 + 1, most]
            .map(|power| 2f64.powi(power));
        // Each row has 625 threes, as many fours, and a value that is too small to count.
        let row = |scale: f64| {
            (0..1250).map(move |at| scale * f64::from(3 + at % 2)).chain([scale * 2f64.powi(-40)])
        };
        with_type!(dtype, T => {
            let x: Matrix<T> = matrix(&on.device, [8, 1251], scales.into_iter().chain([0.0]).flat_map(row));
            let expected: Vec<_> = scales.into_iter().chain([0.0]).map(|scale| 125.0 * scale).collect();
            let columns = x.t().to_matrix().unwrap();
            for norms in [x.expr().norm(Along::Rows), columns.expr().norm(Along::Cols)] {
                assert_same(&values(&norms.to_matrix::<T>().unwrap()), &expected, dtype);
            }
            assert_eq!(values(&x.expr().norm(Along::Both).to_matrix::<T>().unwrap()), [expected[6]]);
            let infinite: Matrix<T> = matrix(&on.device, [1, 3], [1.0, f64::NEG_INFINITY, 0.0]);
            assert_eq!(values(&infinite.expr().norm(Along::Both).to_matrix::<T>().unwrap()), [f64::INFINITY]);
        });
    }
}

fn a_long_sum_stays_accurate_and_repeats(on: &On) {
    let len = if on.is_crawling() { 1 << 18 } else { 1 << 23 };
    let x = Matrix::from_fn(&on.device, [1, len], |_, _, col| 0.1 + (col % 7) as f32 * 1e-3).unwrap();
    let exact: f64 = values(&x).iter().sum();
    for (layout, along) in
        [([1, len], Along::Rows), ([len / 2, 2], Along::Cols), ([len / 512, 512], Along::Both)]
    {
        let view = x.view_as(Layout::row_major(layout)).unwrap();
        let [first, second] = [(); 2].map(|()| values(&view.expr().sum(along).to_matrix::<f32>().unwrap()));
        assert!(
            first == second && (first.iter().sum::<f64>() / exact - 1.0).abs() < 4e-6,
            "{along:?}: {first:?}, not {exact}"
        );
    }
}

fn reductions_of_nothing(on: &On) {
    let none = Matrix::<f32>::zeros(&on.device, [2, 0]).unwrap();
    for ((name, ours, _), expected) in
        REDUCTIONS.into_iter().zip([Some(0.0), Some(f64::NAN), Some(0.0), None, None, Some(1.0)])
    {
        match (ours(none.expr(), Along::Rows).to_matrix::<f32>(), expected) {
            (Ok(got), Some(expected)) => assert_same(&values(&got), &[expected; 2], name),
            (Err(error), None) => assert!(error.to_string().contains("has no values"), "{error}"),
            (got, _) => panic!("{name}: {got:?}"),
        }
        assert_eq!(ours(none.expr(), Along::Cols).to_matrix::<f32>().unwrap().shape(), [1, 0].into());
    }
}
