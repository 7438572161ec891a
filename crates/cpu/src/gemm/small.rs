//! Products whose B is small, with every operand read in place. They skip the planning, which could cost more than they do.

use std::ops::Range;

use orthant_core::backend::{GemmOp, Input, Stored, View, chunks};

use super::microkernel::{Rows, Strip, TILE_ROWS, multiply, tile_cols};
use super::narrow::{LONE_ROWS, narrow_cols};
use super::plan::UNPACKED_BYTES;
use crate::simd::Simd;
use crate::threads::Threads;

/// With more vector multiply-adds, a product may be worth a second thread.
const TINY_WORK: usize = 10_000;

/// `out = alpha·A·B + beta·out`, where each holds the vector's reals in contiguous rows.
pub struct Small<'a> {
    /// A, B and the output.
    pub views: [&'a View<'a>; 3],
    pub scales: [f64; 2],
    /// A and B, unless each output has its own.
    shared: Option<[&'a Input<'a>; 2]>,
}

#[inline(always)]
fn suits<V: Simd>([a, b, out]: [&View<'_>; 3]) -> bool {
    let (lies_well, [_, k, n]) =
        (|view: &View<'_>| view.format == V::Real::FORMAT && view.has_contiguous_rows(), b.shape);
    (lies_well(a) && lies_well(b) && lies_well(out))
        && n as u64 * k as u64 <= (UNPACKED_BYTES / size_of::<V::Real>()) as u64
        && (n > 2 || k <= 16)
}

#[inline(always)]
fn rows<T>(view: &View<'_>, matrix: usize, top: usize) -> Rows<T> {
    Rows {
        start: view.memory.host().cast::<T>().wrapping_add(view.place([matrix, top, 0])),
        stride: view.strides[1],
    }
}

/// See `GemmOps::tiny_gemm`.
///
/// # Safety
/// `V` can run, and is the vector for the views, which core has checked.
#[inline(always)]
pub unsafe fn run_tiny<V: Simd>(views @ [a, _, out]: [&View<'_>; 3], scales: [f64; 2]) -> bool {
    let is_tiny =
        suits::<V>(views) && out.rows().saturating_mul(out.cols().div_ceil(V::LANES) * a.cols()) <= TINY_WORK;
    if is_tiny {
        log::debug!("{:?} by {:?}: in place", a.shape, views[1].shape);
        // SAFETY: the caller's promise.
        unsafe {
            let small = Small { views, scales, shared: None };
            if out.rows() <= LONE_ROWS && out.cols() <= 2 * V::LANES {
                small.run_narrow::<V, true>(0..1, 0..out.rows());
            } else {
                small.run::<V>(0..1, 0..out.rows());
            }
        }
    }
    is_tiny
}

impl<'a> Small<'a> {
    #[inline(always)]
    pub fn of<V: Simd>(op: &'a GemmOp<'a>) -> Option<Self> {
        let (views, scales) = ([&op.a.view, &op.b.view, &op.out], [op.epilogue.alpha, op.epilogue.beta]);
        let shared = (op.a.group > 1 || op.b.group > 1).then_some([&op.a, &op.b]);
        (suits::<V>(views) && op.epilogue.only_scales()).then_some(Self { views, scales, shared })
    }

    /// A and the output from row `top`, and all of B, for one output.
    #[inline(always)]
    pub fn rows_from<V: Simd>(&self, matrix: usize, top: usize) -> [Rows<V::Real>; 3] {
        let [a, b] = self.shared.map_or([matrix; 2], |[a, b]| [a.matrix_for(matrix), b.matrix_for(matrix)]);
        [rows(self.views[0], a, top), rows(self.views[1], b, 0), rows(self.views[2], matrix, top)]
    }

    /// The same for the first output, from its first row.
    #[inline(always)]
    pub fn first_rows<V: Simd>(&self) -> [Rows<V::Real>; 3] {
        [rows(self.views[0], 0, 0), rows(self.views[1], 0, 0), rows(self.views[2], 0, 0)]
    }

    /// Threads take whole matrices if there are enough, or else rows.
    ///
    /// # Safety
    /// `V` can run, and is the one that it was made for.
    pub unsafe fn share<V: Simd>(&self, threads: &Threads, workers: usize) {
        let ([batch, m, _], wanted) = (self.views[2].shape, if workers == 1 { 1 } else { 4 * workers });
        log::debug!("{:?} by {:?}: in place, on {workers} threads", self.views[0].shape, self.views[1].shape);
        // Whole tiles of both kernels.
        let (matrices, height) =
            (batch.div_ceil(wanted), m.div_ceil(wanted.div_ceil(batch)).next_multiple_of(24));
        let down = m.div_ceil(height);
        threads.for_each(workers, batch.div_ceil(matrices) * down, &|_, task| {
            let (first, top) = (task / down * matrices, task % down * height);
            // SAFETY: the caller's promise, and tasks don't overlap.
            unsafe { self.run::<V>(first..batch.min(first + matrices), top..m.min(top + height)) };
        });
    }

    #[inline(always)]
    unsafe fn run<V: Simd>(&self, matrices: Range<usize>, rows: Range<usize>) {
        // SAFETY: the caller's promise.
        unsafe {
            if self.views[2].cols() <= narrow_cols::<V>() {
                self.run_narrow::<V, false>(matrices, rows);
            } else {
                self.run_strips::<V>(matrices, rows);
            }
        }
    }

    unsafe fn run_strips<V: Simd>(&self, matrices: Range<usize>, rows: Range<usize>) {
        let ([alpha, beta], [_, depth, cols]) = (self.scales.map(Stored::nearest), self.views[1].shape);
        for matrix in matrices {
            for part in chunks(rows.len(), TILE_ROWS) {
                let [a, b, sums] = self.rows_from::<V>(matrix, rows.start + part.start);
                let (b, b_tile_stride) =
                    (Rows { start: b.start.cast(), stride: b.stride }, tile_cols::<V>() as isize);
                let strip = Strip {
                    rows: part.len(),
                    cols,
                    depth,
                    a,
                    b,
                    b_tile_stride,
                    alpha,
                    beta,
                    earlier: sums,
                    sums,
                };
                // SAFETY: the caller's promise.
                unsafe { multiply::<V, V::Real>(&strip) };
            }
        }
    }
}
