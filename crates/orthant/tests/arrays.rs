//! Other crates' arrays, in every kind of layout that they have.

#![cfg(all(feature = "faer_0_24", feature = "nalgebra_0_35", feature = "ndarray_0_17"))]

use ndarray::{Array, Array2, Array3, ArrayD, Axis, ShapeBuilder, s};
use orthant::cpu::interop::{faer_0_24, nalgebra_0_35, ndarray_0_17};
use orthant::{Error, Gemm, Matrix, c32, c64, f16};

#[test]
fn ndarray_views_see_the_same_elements() {
    let value = |(matrix, row, col)| f16::from_f32((100 * matrix + 10 * row + col) as f32);
    for whole in [Array3::from_shape_fn((3, 4, 5), value), Array3::from_shape_fn((3, 4, 5).f(), value)] {
        let one = whole.slice(s![1..2, 2..3, ..]);
        for part in [
            whole.view(),
            whole.slice(s![..;-1, 1.., ..;-2]),
            whole.view().permuted_axes([2, 0, 1]),
            whole.slice(s![.., 2..2, ..;-1]),
            one.broadcast((2, 3, 5)).unwrap(),
        ] {
            assert_eq!(ndarray_0_17::to_array3(ndarray_0_17::view(part).unwrap()).unwrap(), part);
            let first = part.index_axis(Axis(0), 1);
            assert_eq!(
                ndarray_0_17::to_array2(ndarray_0_17::view(first.into_dyn()).unwrap()).unwrap(),
                first
            );
        }
    }
}

#[test]
fn interleaved_ndarray_views_are_an_input_and_an_output() {
    let mut whole = Array::from_iter((0..80).map(f64::from)).into_shape_with_order((20, 4)).unwrap();
    let (weights, before) = (ndarray::array![[1.0, 2.0], [0.0, -1.0]], whole.clone());
    let (even, odd) = whole.multi_slice_mut((s![..;-1, ..;2], s![.., 1..;2]));
    let product = Gemm::new(ndarray_0_17::view(even.view()).unwrap(), ndarray_0_17::view(&weights).unwrap());
    product.run(ndarray_0_17::view_mut(odd).unwrap()).unwrap();
    assert_eq!(whole.slice(s![.., 1..;2]), before.slice(s![..;-1, ..;2]).dot(&weights));
    assert_eq!(whole.slice(s![.., ..;2]), before.slice(s![.., ..;2]));
}

#[test]
fn nalgebra_blocks_and_steps() {
    let mut whole = nalgebra::DMatrix::from_fn(6, 5, |row, col| (10 * row + col) as f32);
    let part = whole.view_with_steps((1, 0), (2, 3), (2, 1));
    assert_eq!(nalgebra_0_35::to_dmatrix(nalgebra_0_35::view(&part).unwrap()).unwrap(), part);
    assert_eq!(nalgebra_0_35::view(&whole.row(2)).unwrap().to_vec().unwrap(), [20.0, 21.0, 22.0, 23.0, 24.0]);
    let mut expected = whole.clone();
    expected.view_mut((4, 1), (2, 2)).copy_from(&nalgebra::Matrix2::new(-1.0, -2.0, -3.0, -4.0));
    nalgebra_0_35::view_mut(&mut whole.fixed_view_mut::<2, 2>(4, 1))
        .unwrap()
        .write(&[-1.0, -2.0, -3.0, -4.0])
        .unwrap();
    assert_eq!(whole, expected);
    let empty = nalgebra::DMatrix::<f32>::zeros(0, 3);
    assert_eq!(nalgebra_0_35::to_dmatrix(nalgebra_0_35::view(&empty).unwrap()).unwrap(), empty);
}

#[test]
fn faer_blocks_and_reversals() {
    let mut whole = faer::Mat::from_fn(5, 3, |row, col| (10 * row + col) as f64);
    for part in [
        whole.as_ref(),
        whole.transpose(),
        whole.submatrix(1, 1, 3, 2).reverse_rows_and_cols(),
        whole.subrows(2, 0),
    ] {
        assert_eq!(faer_0_24::to_mat(faer_0_24::view(part).unwrap()).unwrap(), part);
    }
    faer_0_24::view_mut(whole.subrows_mut(3, 1).reverse_cols_mut()).unwrap().write(&[1.0, 2.0, 3.0]).unwrap();
    assert_eq!(whole.subrows(3, 2), faer::mat![[3.0, 2.0, 1.0], [40.0, 41.0, 42.0]]);
}

#[test]
fn complex_arrays_of_each_crate_meet_in_one_product() {
    macro_rules! check {
        ($type:ident) => {
            let value = |row: usize, col: usize| $type::new((row + 1) as _, (3 * col) as _);
            let (a, b) = (
                Array2::from_shape_fn((3, 2), |(row, col)| value(row, col)),
                faer::Mat::from_fn(3, 4, value),
            );
            let expected = a
                .t()
                .mapv(|own| own.conj())
                .dot(&Array2::from_shape_fn((3, 4), |(row, col)| value(2 - row, col)));
            let mut out = nalgebra::DMatrix::from_element(2, 4, $type::ZERO);
            Gemm::new(ndarray_0_17::view(&a).unwrap().adjoint(), faer_0_24::view(b.reverse_rows()).unwrap())
                .run(nalgebra_0_35::view_mut(&mut out).unwrap())
                .unwrap();
            let product = nalgebra_0_35::view(&out).unwrap();
            assert_eq!(ndarray_0_17::to_array2(product).unwrap(), expected);
            assert_eq!(faer_0_24::to_mat(product.conj()).unwrap()[(1, 2)], expected[[1, 2]].conj());
            assert_eq!(nalgebra_0_35::to_dmatrix(product).unwrap(), out);
        };
    }
    check!(c32);
    check!(c64);
}

#[test]
fn what_does_not_fit_is_refused() {
    let batch = Matrix::<f32>::zeros(&orthant::device("cpu").unwrap(), [2, 2, 2]).unwrap();
    let (one, mut four) = (Array2::<f32>::zeros((1, 1)), ArrayD::<f32>::zeros(vec![1; 4]));
    for error in [
        ndarray_0_17::to_array2(&batch).unwrap_err(),
        nalgebra_0_35::to_dmatrix(&batch).unwrap_err(),
        faer_0_24::to_mat(&batch).unwrap_err(),
        ndarray_0_17::view_mut(&mut four).unwrap_err(),
        ndarray_0_17::view(one.broadcast((1 << 31, 1)).unwrap()).unwrap_err(),
    ] {
        assert!(matches!(error, Error::InvalidArgument { .. }), "{error}");
    }
}
