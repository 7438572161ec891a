//! `f32` products large enough for a backend to sum them from `bf16` parts, which must not show.

use orthant::{DType, Device, Matrix, matmul};

use super::oracle::Product;
use crate::placed::{Arrangement, matrix, values};
use crate::suite::{On, Scope, checks};

checks! {
    Scope::Large => [extreme_values_pass_through_the_identity, long_sums_are_no_less_accurate_than_a_plain_loop, operands_too_large_to_copy_at_once],
}

/// On CUDA, an A100's plans split too, on another kernel than Hopper's.
fn devices(on: &On) -> Vec<Device> {
    #[cfg(feature = "cuda")]
    if on.target.backend == crate::target::Backend::Cuda {
        return vec![on.device.clone(), crate::target::cuda_as(80, 108).unwrap()];
    }
    vec![on.device.clone()]
}

fn extreme_values_pass_through_the_identity(on: &On) {
    const N: usize = 2048;
    for device in devices(on) {
        let identity = matrix::<f32>(&device, [N, N], (0..N * N).map(|at| f64::from(at / N == at % N)));
        // Hopper splits the first two as it multiplies, and the last beforehand.
        for rows in [40, 200, 768] {
            pass_extreme_values(&device, &identity, [rows, N]);
        }
    }
}

fn pass_extreme_values(device: &Device, identity: &Matrix<f32>, [rows, n]: [usize; 2]) {
    let mut random = fastrand::Rng::with_seed(1);
    let ordinary: Vec<_> = (0..rows * n).map(|_| random.f32() * 8.0 + 0.1).collect();
    for extreme in [
        1024.5,
        f32::MAX,
        -f32::MAX,
        1.234_567_9e-30,
        1.234_567_9e-36,
        f32::MIN_POSITIVE,
        f32::INFINITY,
        f32::NAN,
    ] {
        let mut given = ordinary.clone();
        given[5 * n + 700] = extreme;
        let a = Matrix::from_slice(device, [rows, n], &given).unwrap();
        let (right, left) = (matmul(&a, identity).unwrap(), matmul(identity, a.t()).unwrap());
        for got in [right.to_vec().unwrap(), left.t().to_vec().unwrap()] {
            let is_right = |at: usize| {
                if extreme.is_finite() || at / n != 5 { got[at] == given[at] } else { !got[at].is_finite() }
            };
            assert_eq!((0..rows * n).find(|&at| !is_right(at)), None, "{rows} rows with {extreme:e}");
        }
    }
}

fn long_sums_are_no_less_accurate_than_a_plain_loop(on: &On) {
    for (index, device) in devices(on).iter().enumerate() {
        // Hopper's split sums must do as well as plain ones; the contract gives the rest more room.
        let is_hopper = index == 0 && device.name().contains(" H100") && on.target.name == "cuda";
        check_long_sums(device, if is_hopper { 1.0 } else { 3.0 });
    }
}

fn check_long_sums(device: &Device, allowed: f64) {
    // Hopper splits the first three as it multiplies, and the others beforehand.
    let sizes = [(1536, 256), (512, 4096), (384, 1 << 16), (3584, 256), (1024, 4096), (640, 1 << 16)];
    for ((n, k), lowest) in sizes.into_iter().flat_map(|size| [(size, 0.0), (size, -1.0)]) {
        let mut random = fastrand::Rng::with_seed(2);
        let [a, b] =
            [(); 2].map(|()| (0..n * k).map(|_| lowest + random.f32() * (1.0 - lowest)).collect::<Vec<_>>());
        let [left, right] = [&a, &b].map(|values| Matrix::from_slice(device, [n, k], values).unwrap());
        let got = values(&matmul(&left, right.t()).unwrap());
        let (mut ours, mut plain) = (0.0, 0.0);
        for at in (0..n * n).step_by(n * n / 500 + 1) {
            let terms = || a[at / n * k..][..k].iter().zip(&b[at % n * k..][..k]);
            let exact: f64 = terms().map(|(&a, &b)| f64::from(a) * f64::from(b)).sum();
            ours += (got[at] - exact).powi(2);
            plain += (f64::from(terms().fold(0.0, |sum, (a, b)| a.mul_add(*b, sum))) - exact).powi(2);
        }
        assert!(
            (ours / plain).sqrt() <= allowed,
            "k = {k} from {lowest}: {} times a plain loop's error",
            (ours / plain).sqrt()
        );
    }
}

fn operands_too_large_to_copy_at_once(on: &On) {
    let (m, k) = (70_001, 2001);
    let a = matrix::<orthant::f16>(
        &on.device,
        [m, k],
        (0..m * k).map(|at| (at / k % 7) as f64 * f64::from(at % k % 100 == 0)),
    );
    let b = matrix::<orthant::f16>(&on.device, [k, 24], (0..k * 24).map(|at| (at % 24 % 5) as f64));
    let expected = (0..m * 24).map(|at| (21 * (at / 24 % 7) * (at % 24 % 5)) as f64);
    assert!(values(&matmul(&a, &b).unwrap()).into_iter().eq(expected));
    Product::plain(DType::F32, [1030, 520, 1050], [Arrangement::ROWS; 3]).fused().check(&on.device);
}
