//! Allocation, views, reads, writes and copies.

use orthant::{DType, Error, Layout, Matrix, bf16, cpu, f16};
use orthant_core::runtime::block_on;
use proptest::prelude::*;

use crate::placed::{Arrangement, Number, Placed, for_all, matrix, values, with_type};
use crate::suite::{On, Scope, checks};

checks! {
    Scope::All => [
        reads_and_writes_keep_to_their_views,
        copies_convert_between_any_layouts_dtypes_and_devices,
        copies_round_once_to_nearest,
        copies_within_a_dtype_keep_every_bit,
        split_views_copy_between_one_another,
        a_read_holds_the_values_as_of_its_call,
        new_matrices_are_zero,
        empty_matrices_work,
        a_huge_allocation_fails_and_leaves_the_device_working,
    ],
    Scope::Defaults => [large_transfers_go_in_pieces, bad_views_and_lengths_are_refused],
}

const GUARD: f64 = -77.0;

fn small_shape() -> impl Strategy<Value = [usize; 3]> {
    [1..4usize, 1..40usize, 1..40usize]
}

/// Small integers, which every dtype holds exactly.
fn counter(start: usize) -> impl FnMut() -> f64 {
    let mut next = start;
    move || {
        next += 1;
        (next % 251) as f64
    }
}

fn reads_and_writes_keep_to_their_views(on: &On) {
    for_all(
        150,
        (prop::sample::select(on.dtypes()), small_shape(), Arrangement::any()),
        |(dtype, shape, arrangement)| {
            let mut placed = Placed::new(&on.device, dtype, shape, arrangement, GUARD, counter(0));
            let new: Vec<_> = std::iter::repeat_with(counter(100)).take(placed.values.len()).collect();
            with_type!(dtype, T => {
                assert_eq!(values(placed.view::<T>()), placed.values);
                placed.view_mut::<T>().write(&new.iter().map(|&value| T::of(value)).collect::<Vec<_>>()).unwrap();
            });
            assert_eq!(placed.read_checking_guards(), new);
        },
    );
}

fn copies_convert_between_any_layouts_dtypes_and_devices(on: &On) {
    let (host, dtypes) = (cpu::device().unwrap(), prop::sample::select(on.dtypes()));
    let side = (dtypes, Arrangement::any(), prop::bool::weighted(0.2));
    for_all(300, (small_shape(), 1..3usize, side.clone(), side), |(shape, group, from, to)| {
        let place = |(dtype, arrangement, on_host): (DType, Arrangement, bool), shape, start| {
            Placed::new(
                if on_host { &host } else { &on.device },
                dtype,
                shape,
                arrangement,
                GUARD,
                counter(start),
            )
        };
        let (from, mut to) = (place(from, shape, 0), place(to, [shape[0] * group, shape[1], shape[2]], 9));
        with_type!(from.dtype, From => with_type!(to.dtype, To => to.view_mut::<To>().copy_from(from.view::<From>()).unwrap()));
        let repeated = from.values.chunks(shape[1] * shape[2]).flat_map(|matrix| matrix.repeat(group));
        assert_eq!(to.read_checking_guards(), repeated.collect::<Vec<_>>());
    });
}

fn copies_round_once_to_nearest(on: &On) {
    fn check<From: Number, To: Number>(on: &On, cases: &[(f64, f64)]) {
        let from = matrix::<From>(&on.device, [1, cases.len()], cases.iter().map(|case| case.0));
        let mut to = Matrix::<To>::zeros(&on.device, from.shape()).unwrap();
        to.copy_from(&from).unwrap();
        for (&(value, expected), got) in cases.iter().zip(values(&to)) {
            assert!(
                got == expected || (got.is_nan() && expected.is_nan()),
                "{value:e} as {} gave {got:e}",
                To::DTYPE
            );
        }
    }
    let (infinity, nan, two) = (f64::INFINITY, f64::NAN, |power| 2f64.powi(power));
    let specials = [(infinity, infinity), (-infinity, -infinity), (nan, nan), (0.0, 0.0)];
    let to_f16 = [
        (2049.0, 2048.0),
        (2051.0, 2052.0),
        (-2049.5, -2050.0),
        (65519.0, 65504.0),
        (65520.0, infinity),
        (1e30, infinity),
        (1.5 * two(-24), two(-23)),
        (two(-25), 0.0),
        (two(-14) - two(-26), two(-14)),
    ];
    let to_bf16 = [(257.0, 256.0), (259.0, 260.0), (-257.5, -258.0), (f32::MAX.into(), infinity)];
    check::<f32, f16>(on, &[&specials[..], &to_f16, &specials].concat());
    check::<f32, bf16>(on, &[&specials[..], &to_bf16, &specials, &to_bf16, &to_bf16].concat());
    if on.device.supports(DType::F64) {
        check::<f64, f16>(
            on,
            &[&specials[..], &to_f16, &[(2049.0 + two(-30), 2050.0), (2051.0 - two(-30), 2050.0)]].concat(),
        );
        check::<f64, bf16>(
            on,
            &[&specials[..], &to_bf16, &[(257.0 + two(-30), 258.0), (259.0 - two(-30), 258.0)]].concat(),
        );
    }
}

fn copies_within_a_dtype_keep_every_bit(on: &On) {
    let all: Vec<_> = (0..=u16::MAX).step_by(17).map(f16::from_bits).collect();
    let from = Matrix::from_slice(&on.device, [16, all.len() / 16], &all).unwrap();
    let mut to = Matrix::<f16>::zeros(&on.device, from.t().shape()).unwrap();
    to.t_mut().copy_from(&from).unwrap();
    assert!(to.t().to_vec().unwrap().iter().zip(&all).all(|(got, bits)| got.to_bits() == bits.to_bits()));

    let odd = [1, 0x7f80_0001, 0x8000_0000, 0xffff_ffff];
    let from = Matrix::from_slice(&on.device, [2, 2], &odd.map(f32::from_bits)).unwrap();
    assert!(from.t().to_vec().unwrap().iter().zip([0, 2, 1, 3]).all(|(got, at)| got.to_bits() == odd[at]));
}

fn split_views_copy_between_one_another(on: &On) {
    let mut whole = matrix::<bf16>(&on.device, [2, 2, 6], (0..24).map(f64::from));
    let [first, mut second] = whole.split_batches(1).unwrap();
    let [top_left, mut top_right, _, mut bottom_right] = first.split_at(1, 3).unwrap();
    top_right.copy_from(&top_left).unwrap();
    bottom_right.copy_from(second.view().block(1.., ..=2).unwrap()).unwrap();
    second.view_mut().block_mut(.., 5..).unwrap().write(&[bf16::ONE; 2]).unwrap();
    let expected = [0, 1, 2, 0, 1, 2, 6, 7, 8, 18, 19, 20, 12, 13, 14, 15, 16, 1, 18, 19, 20, 21, 22, 1];
    assert_eq!(values(&whole), expected.map(f64::from));
}

fn a_read_holds_the_values_as_of_its_call(on: &On) {
    let mut m = Matrix::<f32>::zeros(&on.device, [2, 2]).unwrap();
    let mut reads = Vec::new();
    for round in 0..40 {
        m.write(&[round as f32, 0.0, 1.0, 0.0]).unwrap();
        reads.push(m.t().read());
        drop(m.read());
    }
    drop(m);
    for (round, read) in reads.into_iter().enumerate().rev() {
        let got = if round % 2 == 0 { read.wait() } else { block_on(read) };
        assert_eq!(got.unwrap(), [round as f32, 1.0, 0.0, 0.0]);
    }
    block_on(on.device.finish()).unwrap();
}

fn new_matrices_are_zero(on: &On) {
    for _ in 0..3 {
        let mut m = Matrix::<f32>::zeros(&on.device, [3, 33, 35]).unwrap();
        assert!(m.to_vec().unwrap().iter().all(|value| value.to_bits() == 0));
        m.write(&[1.0; 3 * 33 * 35]).unwrap();
    }
}

fn empty_matrices_work(on: &On) {
    let most = (1 << 31) - 1;
    for shape in [[0, 2, 2], [1, 0, 3], [2, 3, 0], [most, most, 0]] {
        let mut m = Matrix::<f32>::from_slice(&on.device, shape, &[]).unwrap();
        m.write(&[]).unwrap();
        m.copy_from(&Matrix::<f16>::zeros(&on.device, shape).unwrap()).unwrap();
        assert_eq!(m.t().to_vec().unwrap(), []);
    }
}

fn a_huge_allocation_fails_and_leaves_the_device_working(on: &On) {
    for shape in [[1, 1 << 20, 1 << 20], [1 << 30; 3]] {
        let error = Matrix::<f32>::zeros(&on.device, shape).unwrap_err();
        assert!(matches!(error, Error::OutOfMemory { .. }), "{error}");
    }
    let small = Matrix::from_slice(&on.device, [1, 1], &[5.0f32]).unwrap();
    let everywhere = small.view_as(Layout::strided([1 << 30; 3], [0; 3], 0)).unwrap();
    assert!(matches!(everywhere.to_vec(), Err(Error::OutOfMemory { .. })));
    assert_eq!(small.to_vec().unwrap(), [5.0]);
}

fn large_transfers_go_in_pieces(on: &On) {
    let (rows, cols) = (5003, 4099);
    let data: Vec<_> = (0..rows * cols).map(|i| (i % 16_000_057) as f32).collect();
    let mut m = Matrix::from_slice(&on.device, [rows, cols], &data).unwrap();
    assert!(m.to_vec().unwrap() == data);
    m.t_mut().write(&data).unwrap();
    assert_eq!(m.block(7..8, 4000..4001).unwrap().to_vec().unwrap(), [data[4000 * rows + 7]]);
    assert!(m.t().to_vec().unwrap() == data);
}

fn bad_views_and_lengths_are_refused(on: &On) {
    let mut m = Matrix::from_slice(&on.device, [2, 3], &[1.0f32; 6]).unwrap();
    let other = Matrix::<f32>::zeros(&on.device, [3, 2]).unwrap();
    #[expect(clippy::reversed_empty_ranges)]
    let refusals = [
        (m.write(&[0.0; 5]).unwrap_err(), "write: a slice of 5 elements doesn't fill the shape [2, 3]"),
        (m.copy_from(&other).unwrap_err(), "copy_from: can't copy the shape [3, 2] into [2, 3]"),
        (m.block(.., 2..4).unwrap_err(), "block: columns 2..4 are not within 0..3"),
        (m.block(2..1, ..).unwrap_err(), "rows 2..1"),
        (m.batches(..=usize::MAX).unwrap_err(), "not within 0..1"),
        (m.split_at(3, 0).unwrap_err(), "split_at: row 3, column 0"),
        (m.split_batches(2).unwrap_err(), "split_batches: 2"),
        (
            m.view_as(Layout::row_major([7, 1])).unwrap_err(),
            "reaches elements 0 to 6, but the storage holds 6",
        ),
        (m.view_as(Layout::strided([2, 1], [0, -1, 0], 0)).unwrap_err(), "reaches elements -1 to 0"),
        (m.view_as_mut(Layout::strided([2, 2], [0, 1, 1], 0)).unwrap_err(), "must not overlap"),
        (Matrix::<f32>::zeros(&on.device, [1 << 31, 0]).unwrap_err(), "under 2^31"),
        (Matrix::from_slice(&on.device, [usize::MAX; 3], &[0.0f32]).unwrap_err(), "Matrix::from_slice"),
    ];
    for (error, words) in refusals {
        assert!(
            matches!(error, Error::InvalidArgument { .. }) && error.to_string().contains(words),
            "{error}"
        );
    }
    assert_eq!(m.to_vec().unwrap(), [1.0; 6]);
}
