//! Solves with one small triangle, for any number of right-hand sides.
//!
//! A register tile is 4 rows of X by a few vectors. It subtracts the rows before it, and then solves
//! its own 4×4 triangle. The triangle is read in place through any strides, and an upper one is a
//! lower one read backwards. X is copied, a tile's width at a time, unless it is real and its rows are
//! contiguous. The copy of a complex row is its real parts and then its imaginary ones.

use std::mem::MaybeUninit;

use orthant_core::backend::panels::{SolveOp, System};
use orthant_core::backend::{View, chunks};

use super::TRIANGLE_ROWS;
use super::number::{Lane, Number};
use crate::copy;
use crate::memory::{address, strided_view};
use crate::simd::{Float, Simd};

const ROWS: usize = 4;
const MOST_VECTORS: usize = 4;

/// The real parts of a matrix that is read in either direction.
#[derive(Clone, Copy)]
struct Strided<T> {
    start: *mut T,
    steps: [isize; 2],
}

impl<T: Copy> Strided<T> {
    /// The first matrix of `view`, with the axes in `reversed` turned round.
    fn new(view: &View<'_>, reversed: [bool; 2]) -> Self {
        let corner = [0, 1].map(|axis| if reversed[axis] { view.shape[axis + 1] - 1 } else { 0 });
        let parts = view.format.parts() as isize;
        let steps = [0, 1]
            .map(|axis| view.strides[axis + 1].wrapping_mul(if reversed[axis] { -parts } else { parts }));
        Self { start: address(view, [0, corner[0], corner[1]]), steps }
    }

    #[inline(always)]
    fn at(self, row: usize, col: usize) -> *mut T {
        self.start.wrapping_offset(row as isize * self.steps[0] + col as isize * self.steps[1])
    }
}

/// The columns of a whole tile.
const fn width<N: Number>() -> usize {
    N::V::LANES * N::V::REGISTERS / 8 / N::PARTS
}

/// # Safety
/// `N` can run and fits the formats. `op` is one triangle of at most [`TRIANGLE_ROWS`], in place, and X is not
/// conjugated.
pub unsafe fn run<N: Number>(op: &SolveOp<'_>) {
    let (System::Lower { unit } | System::Upper { unit }) = op.system else {
        unreachable!("it is one triangle")
    };
    let (backwards, n) = (matches!(op.system, System::Upper { .. }), op.x.rows());
    let (triangle, lanes) = (Strided::new(&op.factors.view, [backwards; 2]), N::V::LANES);
    let mut room = MaybeUninit::<[N::V; TRIANGLE_ROWS * MOST_VECTORS]>::uninit();
    for cols in chunks(op.x.cols(), width::<N>()) {
        let (x, start) = (op.x.columns(cols.clone()), room.as_mut_ptr().cast::<Lane<N>>());
        let copied = strided_view(start, [1, N::PARTS * n, cols.len()], [0, width::<N>(), 1]);
        let in_place = N::PARTS == 1 && x.has_contiguous_rows();
        let rows = if in_place { x } else { copied.step_by(1, N::PARTS) };
        let rows = Strided::<Lane<N>>::new(&rows, [backwards, false]);
        // SAFETY: the caller's promise; the tile fits `room`.
        unsafe {
            if !in_place {
                exchange::<N, true>(x, copied);
            }
            N::V::enable(
                #[inline(always)]
                || {
                    // Conjugating both sides of the equation leaves the triangle as it is stored.
                    let conjugates = N::PARTS == 2 && op.factors.view.is_conjugated;
                    if conjugates {
                        conjugate::<N>(&copied);
                    }
                    if cols.len() < width::<N>() {
                        for some in chunks(cols.len(), lanes) {
                            let rows = Strided { start: rows.start.add(some.start), ..rows };
                            solve::<N, 1>(triangle, unit, n, rows, some.len());
                        }
                    } else if const { width::<N>() == MOST_VECTORS * N::V::LANES } {
                        solve::<N, MOST_VECTORS>(triangle, unit, n, rows, lanes);
                    } else if const { width::<N>() == 2 * N::V::LANES } {
                        solve::<N, 2>(triangle, unit, n, rows, lanes);
                    } else {
                        solve::<N, 1>(triangle, unit, n, rows, lanes);
                    }
                    if conjugates {
                        conjugate::<N>(&copied);
                    }
                },
            );
            if !in_place {
                exchange::<N, false>(x, copied);
            }
        }
    }
}

/// Makes the copy of some columns of X, or else writes it back.
unsafe fn exchange<N: Number, const LOADS: bool>(x: View<'_>, copied: View<'_>) {
    // SAFETY: the caller's promise that the vectors can run, and that the copy has a row for each part of X's rows.
    unsafe {
        let pair =
            |own, copied| if LOADS { copy::run::<N::V>(own, copied) } else { copy::run::<N::V>(copied, own) };
        if N::PARTS == 1 {
            return pair(x, copied);
        }
        if let Some(columns) = x.t().interleaved() {
            return pair(columns.t(), copied);
        }
        let lanes = N::V::LANES;
        if !x.has_contiguous_rows() || !x.cols().is_multiple_of(lanes) {
            let copy_of = |part: usize| copied.row_range(part..copied.rows()).step_by(1, 2);
            return (0..2).for_each(|part| pair(x.parts()[part], copy_of(part)));
        }
        N::V::enable(
            #[inline(always)]
            || {
                for row in 0..x.rows() {
                    for col in (0..x.cols()).step_by(lanes) {
                        let run = address::<Lane<N>>(&x, [0, row, col]);
                        let re = address::<Lane<N>>(&copied, [0, 2 * row, col]);
                        if LOADS {
                            store(N::load_run(run, lanes), re, lanes);
                        } else {
                            let [first, second] = N::V::load(re).interleave(N::V::load(re.add(width::<N>())));
                            first.store(run);
                            second.store(run.add(lanes));
                        }
                    }
                }
            },
        );
    }
}

#[inline(always)]
unsafe fn conjugate<N: Number>(copied: &View<'_>) {
    for row in (0..copied.rows()).step_by(2) {
        for some in chunks(copied.cols(), N::V::LANES) {
            let re = address(copied, [0, row, some.start]);
            // SAFETY: the caller's promise that the vectors can run, and that it is a complex copy.
            unsafe { store(load::<N>(re, some.len()).conjugate_if(true), re, some.len()) };
        }
    }
}

/// The imaginary parts are in the next row of the copy.
#[inline(always)]
unsafe fn load<N: Number>(re: *const Lane<N>, lanes: usize) -> N {
    // SAFETY: the caller's promise.
    unsafe {
        let im = re.add((N::PARTS - 1) * width::<N>());
        N::from_parts([N::V::load_from(re, lanes), N::V::load_from(im, lanes)])
    }
}

#[inline(always)]
unsafe fn store<N: Number>(value: N, re: *mut Lane<N>, lanes: usize) {
    // SAFETY: as in `load`.
    unsafe {
        value.re().store_to(re, lanes);
        if let Some(im) = value.im() {
            im.store_to(re.add(width::<N>()), lanes);
        }
    }
}

#[inline(always)]
unsafe fn solve<N: Number, const VECTORS: usize>(
    a: Strided<Lane<N>>,
    unit: bool,
    n: usize,
    x: Strided<Lane<N>>,
    lanes: usize,
) {
    // SAFETY: the caller's promise; the tiles cover `0..n` exactly.
    unsafe {
        for tile_index in 0..n / ROWS {
            tile::<N, ROWS, VECTORS>(a, unit, tile_index * ROWS, x, lanes);
        }
        for row in n - n % ROWS..n {
            tile::<N, 1, VECTORS>(a, unit, row, x, lanes);
        }
    }
}

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds keep the tile in registers")]
unsafe fn tile<N: Number, const HEIGHT: usize, const VECTORS: usize>(
    a: Strided<Lane<N>>,
    unit: bool,
    top: usize,
    x: Strided<Lane<N>>,
    lanes: usize,
) {
    let place = |row: usize, vector: usize| x.at(row, 0).wrapping_add(vector * N::V::LANES);
    // SAFETY: the caller's promise.
    unsafe {
        let zero = N::from_real(N::V::splat(Float::ZERO));
        let mut sums = [[zero; VECTORS]; HEIGHT];
        for k in 0..top {
            let mut solved = [zero; VECTORS];
            for vector in 0..VECTORS {
                solved[vector] = load(place(k, vector), lanes);
            }
            for row in 0..HEIGHT {
                let factor = N::splat_from(a.at(top + row, k));
                for vector in 0..VECTORS {
                    sums[row][vector] = sums[row][vector].add_product(factor, solved[vector]);
                }
            }
        }
        for row in 0..HEIGHT {
            for vector in 0..VECTORS {
                let mut solved = load::<N>(place(top + row, vector), lanes) - sums[row][vector];
                if !unit {
                    solved = solved.divide(N::splat_from(a.at(top + row, top + row)).divisor());
                }
                store(solved, place(top + row, vector), lanes);
                for later in 0..HEIGHT {
                    if later > row {
                        let factor = N::splat_from(a.at(top + later, top + row));
                        sums[later][vector] = sums[later][vector].add_product(factor, solved);
                    }
                }
            }
        }
    }
}
