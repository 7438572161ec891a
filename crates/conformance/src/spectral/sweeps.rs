//! Every type of matrix, at sizes on both sides of each change of method.

use rayon::prelude::*;

use super::matrices::Kind;
use super::ratios::{check_eigen, check_svd};
use crate::factor::{Real, in_each_real};
use crate::placed::{Arrangement, Placed};
use crate::suite::{On, Scope, checks};
use crate::target::Role;

checks! {
    Scope::All => [eigenpairs_of_every_type, singular_triplets_of_every_type],
    Scope::Defaults => [any_layout_and_empty_matrices, long_batches],
    Scope::Large => [large_matrices],
}

/// One batch of each of `kinds`. An SVD is full if it has a flag that says so.
fn check<T: Real>(on: &On, kinds: &[Kind], size: [usize; 2], svd: Option<bool>, arrangement: Arrangement) {
    let mut random = fastrand::Rng::with_seed((size[0] * 1009 + size[1]) as u64);
    let mut values =
        kinds.iter().flat_map(|kind| kind.generate(T::DTYPE, size, svd.is_none(), &mut random).values);
    let placed =
        Placed::new(&on.device, T::DTYPE, [kinds.len(), size[0], size[1]], arrangement, f64::NAN, || {
            values.next().unwrap()
        });
    let names = Vec::from_iter(kinds.iter().take(Kind::ALL.len()).map(|kind| format!("{kind:?}")));
    match svd {
        None => check_eigen::<T>(placed.view(), &names),
        Some(is_full) => check_svd::<T>(placed.view(), is_full, &names),
    }
}

/// All the types for each of `sizes`, or a few types in one dtype where the device is slow.
fn check_sizes(on: &On, sizes: &[[usize; 2]], is_svd: bool) {
    let fits =
        |size: &&[usize; 2]| on.target.role != Role::Tiny || (size[0] * size[1] <= 400 || **size == [33; 2]);
    for (index, &size) in on.thinned(3, sizes.iter().filter(fits)).enumerate() {
        let (svd, rows) = (is_svd.then_some(index % 2 == 1 && size[0].max(size[1]) < 200), Arrangement::ROWS);
        let some = Vec::from_iter(
            Kind::ALL.into_iter().cycle().skip(5 * index).step_by(4).take(if on.target.role == Role::Tiny {
                1
            } else {
                3
            }),
        );
        match (on.is_brief(), index % 2 == 0 || !on.device.supports(orthant::DType::F64)) {
            (true, true) => check::<f32>(on, &some, size, svd, rows),
            (true, false) => check::<f64>(on, &some, size, svd, rows),
            // A CPU takes a few matrices in another way than many.
            (false, _) => [&Kind::ALL[..], &some]
                .into_iter()
                .for_each(|kinds| in_each_real!(on, check(on, kinds, size, svd, rows))),
        }
    }
}

/// A few matrices of each order, which take more kernels as they grow.
#[cfg(all(any(feature = "cuda", feature = "wgpu"), not(target_family = "wasm")))]
pub fn check_reductions(on: &On, orders: &[usize], kinds: &[Kind], has_svd: bool) {
    for &n in orders {
        for svd in [None, Some(false)].into_iter().take(1 + usize::from(has_svd)) {
            in_each_real!(on, check(on, kinds, [n, n], svd, Arrangement::ROWS));
        }
    }
}

fn eigenpairs_of_every_type(on: &On) {
    let orders: &[_] = match on.is_brief() {
        true => &[1, 3, 16, 17, 33, 49, 70],
        false => {
            &[1, 2, 3, 4, 5, 8, 15, 16, 17, 28, 29, 32, 33, 40, 41, 43, 44, 62, 63, 64, 65, 100, 129, 170]
        }
    };
    check_sizes(on, &Vec::from_iter(orders.iter().map(|&n| [n; 2])), false);
}

fn singular_triplets_of_every_type(on: &On) {
    let sizes: &[_] = match on.is_brief() {
        true => &[[3, 3], [9, 5], [4, 17], [33, 33], [50, 20], [3, 700], [65, 65], [1, 6]],
        false => &[
            [1, 1],
            [2, 2],
            [3, 3],
            [7, 1],
            [1, 7],
            [9, 5],
            [4, 17],
            [16, 16],
            [17, 17],
            [32, 16],
            [33, 16],
            [32, 32],
            [33, 33],
            [40, 40],
            [41, 41],
            [48, 48],
            [49, 49],
            [62, 62],
            [63, 63],
            [50, 20],
            [81, 40],
            [128, 9],
            [129, 9],
            [3, 700],
            [65, 64],
            [70, 110],
            [130, 130],
            [2500, 11],
        ],
    };
    check_sizes(on, sizes, true);
}

fn any_layout_and_empty_matrices(on: &On) {
    let kinds = [Kind::Random, Kind::Geometric];
    for (arrangement, n) in on.thinned(
        2,
        [Arrangement::COLUMNS, Arrangement::ROWS.misaligned()]
            .into_iter()
            .flat_map(|own| [(own, 7), (own, 50)]),
    ) {
        check::<f32>(on, &kinds, [n, n], None, arrangement);
        check::<f32>(on, &kinds, [n + 3, n], Some(true), arrangement);
    }
    for (kinds, size) in [(&kinds[..], [0, 0]), (&kinds, [3, 0]), (&kinds, [0, 3]), (&[], [3, 3])] {
        check::<f32>(on, kinds, [size[0]; 2], None, Arrangement::ROWS);
        [false, true]
            .into_iter()
            .for_each(|is_full| check::<f32>(on, kinds, size, Some(is_full), Arrangement::ROWS));
    }
}

fn long_batches(on: &On) {
    let shapes: &[_] = if on.is_brief() {
        &[(70, 2), (19, 8)]
    } else {
        &[(262_144, 2), (5000, 3), (1001, 8), (150, 32), (150, 51)]
    };
    for &(batch, n) in shapes {
        let kinds = Vec::from_iter(Kind::ALL.into_iter().cycle().take(batch));
        [None, Some(false)]
            .into_iter()
            .for_each(|svd| check::<f32>(on, &kinds, [n, n], svd, Arrangement::ROWS));
    }
}

fn large_matrices(on: &On) {
    let kinds = [Kind::Random, Kind::Geometric, Kind::Repeated, Kind::Glued, Kind::Ones];
    let problems =
        kinds.into_iter().flat_map(|kind| [(kind, [1100, 1100], None), (kind, [700, 700], Some(false))]);
    let problems = Vec::from_iter(problems.chain([(Kind::Geometric, [30_000, 140], Some(false))]));
    problems
        .into_par_iter()
        .for_each(|(kind, size, svd)| in_each_real!(on, check(on, &[kind], size, svd, Arrangement::ROWS)));
}
