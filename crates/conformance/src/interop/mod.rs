//! The caller's own device, stream and memory.

#[cfg(feature = "cuda")]
pub mod cuda;
#[cfg(feature = "cuda")]
pub mod cudarc_slices;
#[cfg(feature = "wgpu")]
pub mod webgpu;

use orthant::{Activation, Gemm, Layout, Lu, Matrix, Qr, cpu};

use crate::placed::{Number, matrix, values};

/// Runs every kind of kernel on matrices that `wrap` makes of the caller's memory, which ends with their last
/// element. Rows are aligned to quads, so a kernel that loaded the last whole would pass that end.
fn check_wrapped<T: Number>(mut wrap: impl FnMut(&[T]) -> Matrix<T>) {
    let host = cpu::device().unwrap();
    for [m, k, n] in [[1usize, 2, 2], [2, 70, 6], [70, 134, 66], [66, 66, 66]] {
        let mut pair = |rows: usize, cols: usize| {
            let pitch = cols.next_multiple_of(8);
            let value = |at: usize| if at % pitch == at / pitch { 64.0 } else { (at * at % 3) as f64 - 1.0 };
            let stored: Vec<_> = (0..(rows - 1) * pitch + cols).map(value).collect();
            let theirs = wrap(&stored.iter().copied().map(T::of).collect::<Vec<_>>());
            (
                [theirs, matrix::<T>(&host, [1, stored.len()], stored)],
                Layout::strided([rows, cols], [0, pitch as isize, 1], 0),
            )
        };
        let (a, b, mut out) = (pair(m, k), pair(n, k), pair(m, n));
        let results = [0, 1].map(|side| {
            let (a, b) = (a.0[side].view_as(a.1).unwrap(), b.0[side].view_as(b.1).unwrap());
            let gemm = Gemm::new(a, b.t())
                .beta(1.0)
                .activation(Activation::Relu)
                .bias(b.t().block(..1, ..).unwrap());
            gemm.run(out.0[side].view_as_mut(out.1).unwrap()).unwrap();
            values(&out.0[side])
        });
        assert_eq!(results[0], results[1], "{m}×{k}×{n}");
        let any: &dyn std::any::Any = &b.0[0];
        if let Some(square) = any.downcast_ref::<Matrix<f32>>().filter(|_| n == k) {
            let square = square.view_as(b.1).unwrap();
            for x in [Lu::new(square).unwrap().solve(square), Qr::new(square).unwrap().solve(square)] {
                assert!(
                    values(&x.unwrap())
                        .iter()
                        .enumerate()
                        .all(|(at, x)| (x - f64::from(at % (n + 1) == 0)).abs() < 1e-4)
                );
            }
        }
    }
}
