//! The process's first products come from inside a parallel loop, so this file has one test.

use orthant_cpu::{Matrix, matmul};
use rayon::prelude::*;

#[test]
fn products_inside_a_parallel_loop_finish_and_are_right() {
    const N: usize = 300;
    for threads in [8, 2, 1] {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            (0..64).into_par_iter().for_each(|item| {
                let device = orthant_cpu::device().unwrap();
                let ones = Matrix::from_slice(&device, [N, N], &vec![1.0f32; N * N]).unwrap();
                let values: Vec<_> = (0..N * N).map(|at| (item + at % N) as f32).collect();
                let b = Matrix::from_slice(&device, [N, N], &values).unwrap();
                let product = matmul(&ones, &b).unwrap().to_vec().unwrap();
                assert!(product.iter().zip(&values).all(|(sum, value)| *sum == value * N as f32));
            });
        });
    }
}
