//! Inputs that have broken other libraries, each with its known answer.

use orthant::{Activation, DType, Device, Gemm, Layout, Matrix, bf16, f16, matmul};

use super::oracle::Product;
use crate::placed::{Arrangement, Number, matrix, values};
use crate::suite::{On, Scope, checks};

checks! {
    Scope::All => [
        stride_zero,
        transposed_left_operand,
        negative_stride,
        misalignment,
        beta_zero_ignores_the_output,
        k_zero_runs_the_epilogue,
        empty_operand,
        half_precision_sums,
        activations_far_from_zero,
        bias_axis,
        one_buffer_twice,
        subgroup_width,
        a_split_off_the_binding_alignment,
    ],
    Scope::Roomy => [grid_limits, little_workgroup_memory, no_silent_tf32, long_loops],
    Scope::Large => [index_past_2_to_the_31, a_hundred_large_products_with_no_read],
}

fn filled<T: Number>(device: &Device, shape: [usize; 3], value: f64) -> Matrix<T> {
    Matrix::from_slice(device, shape, &vec![T::of(value); shape.iter().product()]).unwrap()
}

/// Multiplies ones, and then small integers that depend on position, since ones hide a wrong index.
/// B is stored both ways, and the output lies between guards.
pub fn exact_product(device: &Device, batch: usize, [m, k, n]: [usize; 3]) {
    let patterns: [fn(usize) -> f64; 2] = [|_| 1.0, |i| ((i * i / 3 + i / 7) % 5) as f64 - 2.0];
    for pattern in patterns {
        let (a, b): (Vec<_>, Vec<_>) =
            ((0..batch * m * k).map(pattern).collect(), (3..3 + batch * k * n).map(pattern).collect());
        let mut expected = vec![0.0; batch * m * n];
        for (flat_row, sums) in expected.chunks_mut(n).enumerate() {
            for (factor, weights) in a[flat_row * k..][..k].iter().zip(b[flat_row / m * k * n..].chunks(n)) {
                sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += factor * weight);
            }
        }
        expected.extend([-7.0; 64]);
        let (a, b) = (matrix::<f32>(device, [batch, m, k], a), matrix::<f32>(device, [batch, k, n], b));
        let mut transposed = Matrix::<f32>::zeros(device, [batch, n, k]).unwrap();
        transposed.copy_from(b.t()).unwrap();
        for b in [b.view(), transposed.t()] {
            let mut out = filled::<f32>(device, [1, 1, expected.len()], -7.0);
            Gemm::new(&a, b).run(out.view_as_mut(Layout::row_major([batch, m, n])).unwrap()).unwrap();
            assert!(values(&out) == expected, "{batch} of {m}×{k}×{n}");
        }
    }
}

fn stride_zero(on: &On) {
    for step in [0, 1] {
        let a = matrix::<f32>(&on.device, [32, 32], (0..1024).map(|i| f64::from(1 + i / 32 * step)));
        let b =
            matrix::<f32>(&on.device, [32, 32, 32], (0..32 * 1024).map(|i| f64::from(1 + i / 1024 * step)));
        let product = matmul(a.view_as(Layout::strided([32, 32, 32], [0, 32, 1], 0)).unwrap(), &b).unwrap();
        let expected =
            (0..32 * 1024).map(|i| f64::from(32 * (1 + i / 32 % 32 * step) * (1 + i / 1024 * step)));
        assert_eq!(values(&product), expected.collect::<Vec<_>>());
    }
}

fn transposed_left_operand(on: &On) {
    let a = matrix::<f32>(&on.device, [2, 3], (1..=6).map(f64::from));
    assert_eq!(
        values(&matmul(a.t(), &filled(&on.device, [1, 2, 2], 1.0)).unwrap()),
        [5.0, 5.0, 7.0, 7.0, 9.0, 9.0]
    );
}

fn negative_stride(on: &On) {
    let (a, identity) = (
        matrix::<f32>(&on.device, [2, 2], [1.0, 2.0, 3.0, 4.0]),
        matrix(&on.device, [2, 2], [1.0, 0.0, 0.0, 1.0]),
    );
    let reversed = a.view_as(Layout::strided([2, 2], [0, -2, 1], 2)).unwrap();
    assert_eq!(values(&matmul(reversed, &identity).unwrap()), [3.0, 4.0, 1.0, 2.0]);
}

fn misalignment(on: &On) {
    Product::plain(DType::F16, [2, 3, 4], [Arrangement::ROWS.misaligned(); 3]).check(&on.device);
}

fn beta_zero_ignores_the_output(on: &On) {
    let mut out = matrix::<f32>(&on.device, [17, 19], (0..17 * 19).map(|i| [f64::NAN, f64::INFINITY][i % 2]));
    Gemm::new(&filled::<f32>(&on.device, [1, 17, 3], 1.0), &filled::<f32>(&on.device, [1, 3, 19], 1.0))
        .run(&mut out)
        .unwrap();
    assert_eq!(values(&out), [3.0; 17 * 19]);
}

fn k_zero_runs_the_epilogue(on: &On) {
    let [a, b, mut out] =
        [[1, 2, 0], [1, 0, 3], [1, 2, 3]].map(|shape| filled::<f32>(&on.device, shape, 2.0));
    Gemm::new(&a, &b).alpha(f32::INFINITY).beta(3.0).run(&mut out).unwrap();
    assert_eq!(values(&out), [6.0; 6]);
    assert_eq!(values(&matmul(&a, &b).unwrap()), [0.0; 6]);
}

fn empty_operand(on: &On) {
    let product =
        matmul(&filled::<f32>(&on.device, [1, 0, 4], 1.0), &filled(&on.device, [1, 4, 3], 1.0)).unwrap();
    assert_eq!((product.shape(), values(&product)), ([0, 3].into(), vec![]));
}

fn half_precision_sums(on: &On) {
    for m in [1, 20] {
        let weights = matrix::<f16>(
            &on.device,
            [m, 3072],
            (0..m * 3072).map(|i| if i % 3072 < 1536 { 8.0 } else { -8.0 }),
        );
        assert_eq!(
            values(&matmul(&filled::<f16>(&on.device, [1, m, 3072], 8.0), weights.t()).unwrap()),
            vec![0.0; m * m]
        );
    }
}

fn activations_far_from_zero(on: &On) {
    let run = |activation, inputs: &[f64]| {
        let mut out = Matrix::<f32>::zeros(&on.device, [1, inputs.len()]).unwrap();
        let x = matrix::<f32>(&on.device, out.shape(), inputs.to_vec());
        Gemm::new(&filled::<f32>(&on.device, [1, 1, 1], 1.0), &x)
            .activation(activation)
            .run(&mut out)
            .unwrap();
        values(&out)
    };
    for gelu in [Activation::Gelu, Activation::GeluTanh] {
        assert_eq!(run(gelu, &[11.0, 20.0, 1e4]), [11.0, 20.0, 1e4]);
        assert!(run(gelu, &[-14.0])[0].abs() < 1e-30);
    }
    assert_eq!(run(Activation::Tanh, &[100.0, -100.0]), [1.0, -1.0]);
}

fn bias_axis(on: &On) {
    let (zero, bias) =
        (filled::<f32>(&on.device, [1, 3, 3], 0.0), matrix::<f32>(&on.device, [1, 3], [1.0, 2.0, 3.0]));
    for layout in [Layout::row_major([3, 3]), Layout::col_major([3, 3])] {
        let mut out = filled::<f32>(&on.device, [1, 3, 3], f64::NAN);
        Gemm::new(&zero, &zero).bias(&bias).run(out.view_as_mut(layout).unwrap()).unwrap();
        assert_eq!(values(out.view_as(layout).unwrap()), [1.0, 2.0, 3.0].repeat(3));
    }
}

fn one_buffer_twice(on: &On) {
    let (a, mut out) =
        (matrix::<f32>(&on.device, [2, 2], [1.0, 2.0, 3.0, 4.0]), filled::<f32>(&on.device, [1, 2, 2], 0.0));
    Gemm::new(&a, &a).residual(&a).run(&mut out).unwrap();
    assert_eq!(values(&out), [8.0, 12.0, 18.0, 26.0]);
}

fn subgroup_width(on: &On) {
    exact_product(&on.device, 1, [1, 257, 33]);
}

fn a_split_off_the_binding_alignment(on: &On) {
    exact_product(&on.device, 1, [1, 33, 100]);
    exact_product(&on.device, 1, [100, 33, 1]);
}

fn grid_limits(on: &On) {
    let shapes = [(65_537, [2, 2, 2]), (65_537, [17, 1, 17]), (1, [1, 4, 600_000]), (1, [600_000, 4, 1])];
    on.thinned(3, shapes).for_each(|(batch, size)| exact_product(&on.device, batch, size));
}

fn little_workgroup_memory(on: &On) {
    exact_product(&on.device, 1, [512; 3]);
}

fn no_silent_tf32(on: &On) {
    let large = [(8, 2048), (64, 2048), (2048, 2048)].into_iter().filter(|_| !on.is_brief());
    for (m, n) in [(1, 256), (16, 256), (32, 32), (64, 64), (2048, 256)].into_iter().chain(large) {
        let identity = matrix::<f32>(&on.device, [n, n], (0..n * n).map(|i| f64::from(i % (n + 1) == 0)));
        for b in [identity.view(), identity.t()] {
            assert!(
                values(&matmul(&filled::<f32>(&on.device, [1, m, n], 1024.5), b).unwrap())
                    == vec![1024.5; m * n]
            );
        }
    }
}

fn long_loops(on: &On) {
    exact_product(&on.device, 1, [1, 1 << 22, 1]);
}

fn index_past_2_to_the_31(on: &On) {
    let (rows, k) = (16385, 131_072);
    let mut weights = Matrix::<bf16>::zeros(&on.device, [rows, k]).unwrap();
    let one = filled::<bf16>(&on.device, [1, 1, 1], 1.0);
    weights.copy_from(one.view_as(Layout::strided([rows, k], [0; 3], 0)).unwrap()).unwrap();
    weights.block_mut(rows - 1.., k - 1..).unwrap().write(&[bf16::from_f32(3.0)]).unwrap();
    for m in [1, 17] {
        let mut out = Matrix::<f32>::zeros(&on.device, [rows, m]).unwrap();
        Gemm::new(&weights, &filled::<bf16>(&on.device, [1, k, m], 1.0)).run(&mut out).unwrap();
        assert!(values(&out) == [vec![131_072.0; (rows - 1) * m], vec![131_074.0; m]].concat());
    }
}

fn a_hundred_large_products_with_no_read(on: &On) {
    let [ones, mut out] = [1.0, 0.0].map(|value| filled::<f32>(&on.device, [1, 2048, 2048], value));
    for _ in 0..100 {
        Gemm::new(&ones, &ones).beta(1.0).run(&mut out).unwrap();
    }
    assert!(values(&out) == vec![204_800.0; 2048 * 2048]);
}
