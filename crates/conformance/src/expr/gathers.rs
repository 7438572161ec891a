//! Gathers, scatters and `top_k`, against loops on the host.

use orthant::{Device, Matrix, QuantMatrix};
use proptest::prelude::*;

use super::{GUARD, assert_same, indices, kin};
use crate::placed::{Arrangement, Placed, for_all, matrix, values, with_type};
use crate::quant::blocks;
use crate::suite::{On, Scope, checks};

checks! {
    Scope::All => [gathers_and_scatters_in_any_layout, a_quantised_table_gathers_what_it_decodes],
    Scope::Roomy => [top_k_is_the_start_of_a_stable_sort, many_rows_add_up_without_stalling],
}

/// A row or a column for each matrix. With `is_faulty`, the last index is out of range.
fn random_indices(
    device: &Device,
    [batch, count, rows]: [usize; 3],
    is_faulty: bool,
    random: &mut fastrand::Rng,
) -> (Matrix<u32>, Vec<usize>) {
    let mut all: Vec<_> = (0..batch * count).map(|_| random.u32(..rows as u32)).collect();
    if is_faulty {
        *all.last_mut().unwrap() = *random.choice(&[rows as u32, 1 << 31, u32::MAX]).unwrap();
    }
    let shape = if random.bool() { [batch, 1, count] } else { [batch, count, 1] };
    (Matrix::from_slice(device, shape, &all).unwrap(), all.into_iter().map(|index| index as usize).collect())
}

pub fn gathers_and_scatters_in_any_layout(on: &On) {
    let sizes = (
        prop::sample::select(vec![1, 1, 4]),
        1..70usize,
        1..70usize,
        prop_oneof![1..9usize, 1..70usize, Just(300)],
    );
    let cases =
        (prop::sample::select(on.dtypes()), sizes, [Arrangement::any(), Arrangement::any()], any::<u64>());
    for_all(
        if on.is_crawling() {
            8
        } else if on.is_brief() {
            25
        } else {
            200
        },
        cases,
        |(dtype, (batch, rows, count, cols), [own, other], seed)| {
            let mut random = fastrand::Rng::with_seed(seed);
            let [from_batch, index_batch] = [(); 2].map(|()| batch.min(1 << random.usize(..3)));
            let (on_device, picks) =
                random_indices(&on.device, [index_batch, count, rows], seed % 3 == 0, &mut random);
            let pick = |matrix: usize, row: usize| picks[matrix / (batch / index_batch) * count + row];
            let from_dtype = *random.choice(kin(dtype)).unwrap();
            let mut placed = |dtype, shape, arrangement| {
                Placed::new(&on.device, dtype, shape, arrangement, GUARD, || random.i32(-3..=3).into())
            };

            let (table, mut out) = (
                placed(from_dtype, [from_batch, rows, cols], own),
                placed(dtype, [batch, count, cols], other),
            );
            with_type!(dtype, T => out.view_mut::<T>().gather_rows(table.operand(false), &on_device))
                .unwrap();
            let gathered = |[matrix, row, col]: [usize; 3]| match pick(matrix, row) {
                source if source < rows => table.broadcast(batch, [matrix, source, col]),
                _ => f64::NAN,
            };
            assert_same(
                &out.read_checking_guards(),
                &indices(out.shape).map(gathered).collect::<Vec<_>>(),
                "gather",
            );

            let (from, mut out) = (
                placed(from_dtype, [from_batch, count, cols], own),
                placed(dtype, [batch, rows, cols], other),
            );
            with_type!(dtype, T => with_type!(from_dtype, U => out.view_mut::<T>().scatter_add_rows(from.view::<U>(), &on_device))).unwrap();
            let mut sums = out.values.clone();
            for at @ [matrix, row, col] in indices([batch, count, cols]) {
                match pick(matrix, row) {
                    target if target < rows => {
                        sums[(matrix * rows + target) * cols + col] += from.broadcast(batch, at)
                    }
                    _ => (0..rows).for_each(|row| sums[(matrix * rows + row) * cols + col] = f64::NAN),
                }
            }
            assert_same(&out.read_checking_guards(), &sums, "scatter");
        },
    );
}

fn a_quantised_table_gathers_what_it_decodes(on: &On) {
    let mut random = fastrand::Rng::with_seed(6);
    for (format, count) in blocks::formats(on, 5).into_iter().zip([1100, 1, 30, 7, 50].into_iter().cycle()) {
        let shape @ [batch, rows, cols] = [2, 37, if count > 1000 { format.block_len() } else { 512 }];
        let bytes = blocks::random(format, batch * rows * cols, &mut random);
        let (table, decoded) = (
            QuantMatrix::from_bytes(&on.device, format, shape, &bytes).unwrap(),
            blocks::decode(format, &bytes),
        );
        let (on_device, picks) = random_indices(&on.device, [batch, count, rows], true, &mut random);
        let mut out = Matrix::<f32>::zeros(&on.device, [batch, count, cols]).unwrap();
        out.gather_rows(&table, &on_device).unwrap();
        let expected = |[matrix, row, col]: [usize; 3]| match picks[matrix * count + row] {
            source if source < rows => decoded[(matrix * rows + source) * cols + col],
            _ => f64::NAN,
        };
        assert_same(&values(&out), &indices([batch, count, cols]).map(expected).collect::<Vec<_>>(), format);
    }
}

fn many_rows_add_up_without_stalling(on: &On) {
    let ones: Matrix<orthant::bf16> = matrix(&on.device, [32_768, 2], vec![1.0; 2 * 32_768]);
    let targets = Matrix::from_fn(&on.device, [1, 32_768], |_, _, col| col as u32 % 2).unwrap();
    let mut sums = Matrix::<orthant::bf16>::zeros(&on.device, [3, 2]).unwrap();
    sums.scatter_add_rows(&ones, &targets).unwrap();
    assert_eq!(values(&sums), [16_384.0, 16_384.0, 16_384.0, 16_384.0, 0.0, 0.0]);
}

fn top_k_is_the_start_of_a_stable_sort(on: &On) {
    let mut random = fastrand::Rng::with_seed(7);
    let special = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::NEG_INFINITY];
    for (dtype, [batch, rows, cols, k]) in on
        .thinned(3, on.dtypes().into_iter().zip([[2, 5, 9, 9], [1, 2, 5000, 4], [1, 30, 8, 2], [1, 3, 6, 6]]))
    {
        let value = || {
            if random.usize(..cols) < 4 {
                *random.choice(&special).unwrap()
            } else {
                random.i32(-3..=3).into()
            }
        };
        let x = Placed::new(&on.device, dtype, [batch, rows, cols], Arrangement::COLUMNS, GUARD, value);
        let mut best =
            Placed::new(&on.device, dtype, [batch, rows, k], Arrangement::ROWS.misaligned(), GUARD, || 0.0);
        let mut places = Matrix::<u32>::zeros(&on.device, [batch, rows, k]).unwrap();
        with_type!(dtype, T => best.view_mut::<T>().top_k(x.view::<T>(), &mut places)).unwrap();
        let sorted = x.values.chunks(cols).flat_map(|row| {
            let mut ranked: Vec<_> = (0u32..)
                .zip(row.iter().map(|value| if value.is_nan() { f64::NAN } else { *value }))
                .collect();
            ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
            ranked.into_iter().take(k)
        });
        let (expected_places, expected): (Vec<_>, Vec<_>) = sorted.unzip();
        assert_same(&best.read_checking_guards(), &expected, dtype);
        assert_eq!(places.to_vec().unwrap(), expected_places, "{dtype}");
    }
}
