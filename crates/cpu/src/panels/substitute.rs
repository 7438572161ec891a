//! Solves with one small triangle, for any number of right-hand sides.
//!
//! A register tile is 4 rows of X by a few vectors. It subtracts the rows before it, and then solves
//! its own 4×4 triangle. The triangle is read in place through any strides, and an upper one is a
//! lower one read backwards. X is copied, a tile's width at a time, unless its rows are contiguous.

use std::mem::MaybeUninit;

use orthant_core::backend::panels::{SolveOp, System};
use orthant_core::backend::{View, chunks};

use super::TRIANGLE_ROWS;
use crate::copy;
use crate::memory::{address, strided_view};
use crate::simd::{Float, Simd};

const ROWS: usize = 4;
const MOST_VECTORS: usize = 4;

/// A matrix that is read in either direction.
#[derive(Clone, Copy)]
struct Strided<T> {
    start: *mut T,
    steps: [isize; 2],
}

impl<T: Copy> Strided<T> {
    /// The first matrix of `view`, with the axes in `reversed` turned round.
    fn new(view: &View<'_>, reversed: [bool; 2]) -> Self {
        let corner = [0, 1].map(|axis| if reversed[axis] { view.shape[axis + 1] - 1 } else { 0 });
        let steps =
            [0, 1].map(|axis| view.strides[axis + 1].wrapping_mul(if reversed[axis] { -1 } else { 1 }));
        Self { start: address(view, [0, corner[0], corner[1]]), steps }
    }

    #[inline(always)]
    fn at(self, row: usize, col: usize) -> *mut T {
        self.start.wrapping_offset(row as isize * self.steps[0] + col as isize * self.steps[1])
    }
}

/// # Safety
/// `V` can run and fits the formats. `op` is one triangle of at most [`TRIANGLE_ROWS`], in place.
pub unsafe fn run<V: Simd>(op: &SolveOp<'_>) {
    let (System::Lower { unit } | System::Upper { unit }) = op.system else {
        unreachable!("it is one triangle")
    };
    let (backwards, n) = (matches!(op.system, System::Upper { .. }), op.x.rows());
    let (triangle, vectors) = (Strided::new(&op.factors.view, [backwards; 2]), V::REGISTERS / 8);
    let mut room = MaybeUninit::<[V; TRIANGLE_ROWS * MOST_VECTORS]>::uninit();
    for cols in chunks(op.x.cols(), vectors * V::LANES) {
        let x = op.x.columns(cols.clone());
        let copied = strided_view(room.as_mut_ptr().cast::<V::Real>(), x.shape, [0, vectors * V::LANES, 1]);
        let in_place = x.has_contiguous_rows();
        let rows = Strided::<V::Real>::new(if in_place { &x } else { &copied }, [backwards, false]);
        // SAFETY: the caller's promise; the tile fits `room`.
        unsafe {
            if !in_place {
                copy::run::<V>(x, copied);
            }
            V::enable(
                #[inline(always)]
                || {
                    if cols.len() < vectors * V::LANES {
                        for lanes in chunks(cols.len(), V::LANES) {
                            solve::<V, 1>(
                                triangle,
                                unit,
                                n,
                                Strided { start: rows.start.add(lanes.start), ..rows },
                                lanes.len(),
                            );
                        }
                    } else if vectors == MOST_VECTORS {
                        solve::<V, MOST_VECTORS>(triangle, unit, n, rows, V::LANES);
                    } else {
                        solve::<V, 2>(triangle, unit, n, rows, V::LANES);
                    }
                },
            );
            if !in_place {
                copy::run::<V>(copied, x);
            }
        }
    }
}

#[inline(always)]
unsafe fn solve<V: Simd, const VECTORS: usize>(
    a: Strided<V::Real>,
    unit: bool,
    n: usize,
    x: Strided<V::Real>,
    lanes: usize,
) {
    // SAFETY: the caller's promise; the tiles cover `0..n` exactly.
    unsafe {
        for tile_index in 0..n / ROWS {
            tile::<V, ROWS, VECTORS>(a, unit, tile_index * ROWS, x, lanes);
        }
        for row in n - n % ROWS..n {
            tile::<V, 1, VECTORS>(a, unit, row, x, lanes);
        }
    }
}

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds keep the tile in registers")]
unsafe fn tile<V: Simd, const HEIGHT: usize, const VECTORS: usize>(
    a: Strided<V::Real>,
    unit: bool,
    top: usize,
    x: Strided<V::Real>,
    lanes: usize,
) {
    let place = |row: usize, vector: usize| x.at(row, 0).wrapping_add(vector * V::LANES);
    // SAFETY: the caller's promise.
    unsafe {
        let zero = V::splat(V::Real::ZERO);
        let mut sums = [[zero; VECTORS]; HEIGHT];
        for k in 0..top {
            let mut solved = [zero; VECTORS];
            for vector in 0..VECTORS {
                solved[vector] = V::load_from(place(k, vector), lanes);
            }
            for row in 0..HEIGHT {
                let factor = V::splat(*a.at(top + row, k));
                for vector in 0..VECTORS {
                    sums[row][vector] = factor.mul_add(solved[vector], sums[row][vector]);
                }
            }
        }
        for row in 0..HEIGHT {
            for vector in 0..VECTORS {
                let mut solved = V::load_from(place(top + row, vector), lanes) - sums[row][vector];
                if !unit {
                    solved = solved / V::splat(*a.at(top + row, top + row));
                }
                solved.store_to(place(top + row, vector), lanes);
                for later in 0..HEIGHT {
                    if later > row {
                        sums[later][vector] =
                            V::splat(*a.at(top + later, top + row)).mul_add(solved, sums[later][vector]);
                    }
                }
            }
        }
    }
}
