//! faer, in the global rayon pool.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt;
use faer::linalg::lu::partial_pivoting as lu;
use faer::linalg::matmul::matmul;
use faer::linalg::qr::no_pivoting as qr;
use faer::perm::PermRef;
use faer::traits::ComplexField;
use faer::{Accum, MatMut, MatRef, Par};

use crate::{Factoring, Factorizer, Field, Kind, Method, Product};

pub(crate) fn parallelism(threads: usize) -> Par {
    if threads == 1 { Par::Seq } else { Par::rayon(threads) }
}

/// Runs a product of 32 bits or more.
pub fn multiply(product: &Product, threads: usize, a: &[u8], b: &[u8], c: &mut [u8]) {
    fn typed<T: ComplexField + bytemuck::Pod>(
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
    match product.kind {
        Kind::F16 | Kind::Bf16 | Kind::F32 => typed::<f32>(product, threads, a, b, c),
        Kind::F64 => typed::<f64>(product, threads, a, b, c),
        Kind::C32 => typed::<faer::c32>(product, threads, a, b, c),
        Kind::C64 => typed::<faer::c64>(product, threads, a, b, c),
    }
}

/// faer's factorizations, with its own choice of blocks.
pub(crate) struct Faer {
    factoring: Factoring,
    par: Par,
    qr_block: usize,
}

impl Faer {
    pub(crate) fn new<T: Field>(factoring: Factoring, threads: usize) -> Self {
        let qr_block = qr::factor::recommended_block_size::<T>(factoring.size[0], factoring.size[1]);
        Self { factoring, par: parallelism(threads), qr_block }
    }
}

impl<T: Field> Factorizer<T> for Faer {
    fn extra_len(&self) -> usize {
        let [m, n] = self.factoring.size;
        match self.factoring.method {
            Method::Lu => 2 * m,
            Method::Cholesky => 1,
            Method::Qr => self.qr_block * n,
        }
    }

    fn factor(&self, matrices: &mut [T], extras: &mut [T]) {
        let Self { factoring: Factoring { method, size: [m, n], .. }, par, qr_block } = *self;
        let mut memory = MemBuffer::new(match method {
            Method::Lu => lu::factor::lu_in_place_scratch::<u32, T>(m, n, par, Default::default()),
            Method::Cholesky => llt::factor::cholesky_in_place_scratch::<T>(n, par, Default::default()),
            Method::Qr => qr::factor::qr_in_place_scratch::<T>(m, n, qr_block, par, Default::default()),
        });
        for (a, extra) in
            matrices.chunks_exact_mut(m * n).zip(extras.chunks_exact_mut(Factorizer::<T>::extra_len(self)))
        {
            let (a, stack) = (MatMut::from_column_major_slice_mut(a, m, n), MemStack::new(&mut memory));
            match method {
                Method::Lu => {
                    let (order, inverse) = bytemuck::cast_slice_mut::<T, u32>(extra)[..2 * m].split_at_mut(m);
                    lu::factor::lu_in_place(a, order, inverse, par, stack, Default::default());
                }
                Method::Cholesky => {
                    _ = llt::factor::cholesky_in_place(a, Default::default(), par, stack, Default::default())
                }
                Method::Qr => {
                    qr::factor::qr_in_place(
                        a,
                        MatMut::from_column_major_slice_mut(extra, qr_block, n),
                        par,
                        stack,
                        Default::default(),
                    );
                }
            }
        }
    }

    fn solve(&self, factors: &[T], extras: &[T], cols: usize, sides: &mut [T]) {
        let Self { factoring: Factoring { method, size: [m, n], .. }, par, qr_block } = *self;
        let mut memory = MemBuffer::new(match method {
            Method::Lu => lu::solve::solve_in_place_scratch::<u32, T>(n, cols, par),
            Method::Cholesky => llt::solve::solve_in_place_scratch::<T>(n, cols, par),
            Method::Qr => qr::solve::solve_lstsq_in_place_scratch::<T>(m, n, qr_block, cols, par),
        });
        let each = factors.chunks_exact(m * n).zip(extras.chunks_exact(Factorizer::<T>::extra_len(self)));
        for ((a, extra), b) in each.zip(sides.chunks_exact_mut(m * cols)) {
            let (a, b) =
                (MatRef::from_column_major_slice(a, m, n), MatMut::from_column_major_slice_mut(b, m, cols));
            let stack = MemStack::new(&mut memory);
            match method {
                Method::Lu => {
                    let (order, inverse) = bytemuck::cast_slice::<T, u32>(extra)[..2 * m].split_at(m);
                    lu::solve::solve_in_place(a, a, PermRef::new_checked(order, inverse, m), b, par, stack);
                }
                Method::Cholesky => llt::solve::solve_in_place(a, b, par, stack),
                Method::Qr => qr::solve::solve_lstsq_in_place(
                    a,
                    MatRef::from_column_major_slice(extra, qr_block, n),
                    a,
                    b,
                    par,
                    stack,
                ),
            }
        }
    }
}
