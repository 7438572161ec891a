//! Factorizations whose updates are a graph of tasks, on more threads than most machines have.

use orthant_cpu::{Builder, Cholesky, Device, Lu, Matrix, Qr, matmul};
use rayon::prelude::*;

fn noise(device: &Device, [m, n]: [usize; 2], diagonal: f32) -> Matrix<f32> {
    let value = |row: usize, col: usize| {
        let seed = (row.max(col) * 7919 + row.min(col) * 104_729 + 1) as u32;
        let mixed = (0..2).fold(seed, |bits, _| (bits ^ bits >> 15).wrapping_mul(0x2c1b_3c6d));
        mixed as f32 / 2f32.powi(32) - 0.5 + if row == col { diagonal } else { 0.0 }
    };
    let values: Vec<_> = (0..m * n).map(|at| value(at / n, at % n)).collect();
    Matrix::from_slice(device, [m, n], &values).unwrap()
}

/// Checks that `left·right` has the rows of `a` in this order, and gives the bits of `right`.
fn checked(
    a: &Matrix<f32>,
    order: impl Fn(usize) -> usize,
    left: &Matrix<f32>,
    right: &Matrix<f32>,
) -> Vec<u32> {
    let (n, a, product) =
        (a.shape().cols(), a.to_vec().unwrap(), matmul(left, right).unwrap().to_vec().unwrap());
    let largest = a.iter().fold(0f32, |most, value| most.max(value.abs()));
    for (at, value) in product.iter().enumerate() {
        assert!((value - a[order(at / n) * n + at % n]).abs() < 1e-3 * largest, "{} {}", at / n, at % n);
    }
    right.to_vec().unwrap().into_iter().map(f32::to_bits).collect()
}

fn factor_each_way(device: &Device, shape: [usize; 2]) -> Vec<Vec<u32>> {
    let a = noise(device, shape, 0.0);
    let (lu, qr) = (Lu::deferred(&a).unwrap(), Qr::deferred(&a).unwrap());
    let order = lu.permutation().wait().unwrap();
    let mut all = vec![
        checked(&a, |row| order[row], &lu.l().unwrap(), &lu.u().unwrap()),
        checked(&a, |row| row, &qr.thin_q().unwrap(), &qr.r().unwrap()),
    ];
    if shape[0] == shape[1] {
        let a = noise(device, shape, 30.0);
        let l = Cholesky::new(&a).unwrap().l().unwrap();
        all.push(checked(&a, |row| row, &l, &l.t().to_matrix().unwrap()));
    }
    all
}

#[test]
fn factors_are_right_and_repeat_in_whatever_order_tasks_run() {
    for threads in [2, 5, 16] {
        let device = Builder::new().threads(threads).build().unwrap();
        for shape in [[730, 730], [2300, 530], [150, 3000]] {
            assert!(
                factor_each_way(&device, shape) == factor_each_way(&device, shape),
                "{threads} {shape:?}"
            );
        }
    }
}

#[test]
fn callers_inside_one_pool_all_finish() {
    for threads in [2, 8] {
        let all: Vec<_> =
            rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
                (0..12)
                    .into_par_iter()
                    .map(|_| factor_each_way(&orthant_cpu::device().unwrap(), [450; 2]))
                    .collect()
            });
        assert!(all.iter().all(|each| *each == all[0]));
    }
}

#[test]
fn callers_that_share_a_devices_threads_all_finish() {
    let device = Builder::new().threads(3).build().unwrap();
    let alone = factor_each_way(&device, [450; 2]);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert!(factor_each_way(&device, [450; 2]) == alone));
        }
    });
}
