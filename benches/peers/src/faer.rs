//! faer, in the global rayon pool.

use faer::linalg::matmul::matmul;
use faer::traits::RealField;
use faer::{Accum, MatMut, MatRef, Par};

use crate::{Kind, Product};

fn parallelism(threads: usize) -> Par {
    if threads == 1 { Par::Seq } else { Par::rayon(threads) }
}

/// Runs an `f32` or `f64` product.
pub fn multiply(product: &Product, threads: usize, a: &[u8], b: &[u8], c: &mut [u8]) {
    fn typed<T: RealField + bytemuck::Pod>(
        product: &Product,
        threads: usize,
        a: &[u8],
        b: &[u8],
        c: &mut [u8],
    ) {
        let [m, k, n] = product.size;
        let stored = |data, rows, cols, transposed| match transposed {
            true => MatRef::from_column_major_slice(data, rows, cols),
            false => MatRef::from_row_major_slice(data, rows, cols),
        };
        for ((a, b), c) in product.each::<T>(a, b, c) {
            let (a, b) = (stored(a, m, k, product.transposed[0]), stored(b, k, n, product.transposed[1]));
            // faer is column-major at heart, so it gets the transposed product.
            let c = MatMut::from_column_major_slice_mut(c, n, m);
            matmul(c, Accum::Replace, b.transpose(), a.transpose(), T::one_impl(), parallelism(threads));
        }
    }
    if product.kind == Kind::F64 {
        typed::<f64>(product, threads, a, b, c)
    } else {
        typed::<f32>(product, threads, a, b, c)
    }
}
