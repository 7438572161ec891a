//! The GEMM microkernel: a strip of up to 6 rows, one register tile after another.
//!
//! A tile is 6 rows by 4 vectors with 32 registers, or by 2 with 16. Each step of k loads a row of
//! the tile from B and broadcasts one element of A for each row. A's rows are contiguous in k. B is
//! reached through two strides, so the same code reads it packed or in place. The last tile of a
//! strip is masked, and nothing outside the strip is touched.

use orthant_core::backend::Stored;

use crate::simd::{Float, Simd, prefetch};

pub const TILE_ROWS: usize = 6;

pub const fn tile_cols<V: Simd>() -> usize {
    V::LANES * V::REGISTERS / 8
}

/// Rows of contiguous elements.
#[derive(Clone, Copy, Debug)]
pub struct Rows<T> {
    pub start: *mut T,
    pub stride: isize,
}

impl<T: Copy> Rows<T> {
    #[inline(always)]
    pub fn at(self, row: usize, col: usize) -> *mut T {
        self.start.wrapping_offset(row as isize * self.stride + col as isize)
    }

    #[inline(always)]
    pub fn from(self, row: usize, col: usize) -> Self {
        Self { start: self.at(row, col), ..self }
    }
}

/// `sums = alpha·A·B + beta·earlier`, for `rows ≤ TILE_ROWS`.
#[derive(Clone, Copy, Debug)]
pub struct Strip<R> {
    pub rows: usize,
    pub cols: usize,
    pub depth: usize,
    pub a: Rows<R>,
    /// The first tile's columns of B, whatever its format.
    pub b: Rows<()>,
    /// Elements from one tile's columns of B to the next tile's.
    pub b_tile_stride: isize,
    pub alpha: R,
    /// `earlier` is not read if this is zero.
    pub beta: R,
    pub earlier: Rows<R>,
    pub sums: Rows<R>,
}

/// Below this depth, a tile ends before a prefetch of its output would arrive.
const PREFETCH_DEPTH: usize = 48;

const UNROLLED: usize = 4;

/// Runs a strip whose B holds `T`.
///
/// # Safety
/// `V` can run and can load `T`, and every element that the strip names is valid.
#[inline]
pub unsafe fn multiply<V: Simd, T: Stored>(strip: &Strip<V::Real>) {
    // SAFETY: the caller's promise.
    unsafe {
        match strip.rows {
            1 => tiles::<V, T, 1>(strip),
            2 => tiles::<V, T, 2>(strip),
            3 => tiles::<V, T, 3>(strip),
            4 => tiles::<V, T, 4>(strip),
            5 => tiles::<V, T, 5>(strip),
            _ => tiles::<V, T, TILE_ROWS>(strip),
        }
    }
}

#[inline]
unsafe fn tiles<V: Simd, T: Stored, const ROWS: usize>(strip: &Strip<V::Real>) {
    let wide = const { V::REGISTERS == 32 };
    // SAFETY: the caller's promise; the tiles cover `0..cols` exactly.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                let mut b = strip.b.start.cast::<T>().cast_const();
                let mut col = 0;
                while col + tile_cols::<V>() <= strip.cols {
                    if wide {
                        tile::<V, T, ROWS, 4>(strip, b, col, V::LANES);
                    } else {
                        tile::<V, T, ROWS, 2>(strip, b, col, V::LANES);
                    }
                    b = b.wrapping_offset(strip.b_tile_stride);
                    col += tile_cols::<V>();
                }
                let Some(last) = (strip.cols - col).checked_sub(1) else { return };
                let last_lanes = last % V::LANES + 1;
                match last / V::LANES {
                    0 => tile::<V, T, ROWS, 1>(strip, b, col, last_lanes),
                    2 if wide => tile::<V, T, ROWS, 3>(strip, b, col, last_lanes),
                    3 if wide => tile::<V, T, ROWS, 4>(strip, b, col, last_lanes),
                    _ => tile::<V, T, ROWS, 2>(strip, b, col, last_lanes),
                }
            },
        );
    }
}

/// The tile that starts at column `col`, whose last vector has `last_lanes` columns.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds keep the tile in registers")]
unsafe fn tile<V: Simd, T: Stored, const ROWS: usize, const VECTORS: usize>(
    strip: &Strip<V::Real>,
    mut b: *const T,
    col: usize,
    last_lanes: usize,
) {
    let lanes = |vector: usize| if vector + 1 == VECTORS { last_lanes } else { V::LANES };
    let Strip { a, depth, alpha, beta, .. } = *strip;
    let (earlier, out) = (strip.earlier.from(0, col), strip.sums.from(0, col));
    // SAFETY: the caller's promise.
    unsafe {
        let zero = V::splat(V::Real::ZERO);
        let mut sums = [[zero; VECTORS]; ROWS];
        if depth >= PREFETCH_DEPTH {
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    prefetch(earlier.at(row, vector * V::LANES));
                }
            }
        }
        let mut a_rows: [*const V::Real; ROWS] = std::array::from_fn(|row| a.at(row, 0).cast_const());
        #[cfg(unoptimised)]
        let depth =
            if add_all_steps(&mut sums, a_rows, (b, strip.b.stride), depth, last_lanes) { 0 } else { depth };
        // Stepping the pointers takes a third as many instructions as a step of k does, so whole tiles do it less often.
        let is_whole = ROWS == TILE_ROWS && VECTORS * V::LANES == tile_cols::<V>() && size_of::<T>() >= 4;
        let rounds = if is_whole { depth / UNROLLED } else { 0 };
        for _ in 0..rounds {
            add_steps::<V, T, ROWS, VECTORS, UNROLLED>(
                &mut sums,
                &mut a_rows,
                (&mut b, strip.b.stride),
                lanes,
            );
        }
        for _ in rounds * UNROLLED..depth {
            add_steps::<V, T, ROWS, VECTORS, 1>(&mut sums, &mut a_rows, (&mut b, strip.b.stride), lanes);
        }
        let (adds, alpha, beta) = (beta != V::Real::ZERO, V::splat(alpha), V::splat(beta));
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                let (at, count) = (vector * V::LANES, lanes(vector));
                let before = if adds { beta * V::load_from(earlier.at(row, at), count) } else { zero };
                alpha.mul_add(sums[row][vector], before).store_to(out.at(row, at), count);
            }
        }
    }
}

/// Adds every step of k in assembly, if that suits the tile, and says whether it did.
#[cfg(unoptimised)]
unsafe fn add_all_steps<V: Simd, T: Stored, const ROWS: usize, const VECTORS: usize>(
    sums: &mut [[V; VECTORS]; ROWS],
    a_rows: [*const V::Real; ROWS],
    (b, b_stride): (*const T, isize),
    depth: usize,
    last_lanes: usize,
) -> bool {
    // A last vector that is short overlaps the one before it, and is then shifted into place.
    let spare = V::LANES - last_lanes;
    if T::FORMAT != V::Real::FORMAT || depth == 0 || (VECTORS == 1 && spare > 0) {
        return false;
    }
    let a = std::array::from_fn(|row| a_rows[row.min(ROWS - 1)]);
    (0..VECTORS).all(|vector| {
        let back = if vector + 1 == VECTORS { spare } else { 0 };
        // SAFETY: the caller's promise; the columns are within the tile, and the lanes within each sum.
        unsafe {
            let b = b.add(vector * V::LANES - back).cast();
            let Some(column) = super::unoptimised::column_of_sums::<V>(a, (b, b_stride), depth) else {
                return false;
            };
            for (row, sum) in sums.iter_mut().zip(&column) {
                row[vector] =
                    V::load_from(std::ptr::from_ref(sum).cast::<V::Real>().add(back), V::LANES - back);
            }
        }
        true
    })
}

/// Adds `STEPS` steps of k, and moves the pointers past them.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds keep the tile in registers")]
unsafe fn add_steps<V: Simd, T: Stored, const ROWS: usize, const VECTORS: usize, const STEPS: usize>(
    sums: &mut [[V; VECTORS]; ROWS],
    a_rows: &mut [*const V::Real; ROWS],
    (b, b_stride): (&mut *const T, isize),
    lanes: impl Fn(usize) -> usize,
) {
    // SAFETY: the caller's promise.
    unsafe {
        for step in 0..STEPS {
            let mut b_row = [V::splat(V::Real::ZERO); VECTORS];
            for vector in 0..VECTORS {
                b_row[vector] = V::load_from(b.add(vector * V::LANES), lanes(vector));
            }
            for row in 0..ROWS {
                let factor = V::splat(*a_rows[row].add(step));
                for vector in 0..VECTORS {
                    sums[row][vector] = factor.mul_add(b_row[vector], sums[row][vector]);
                }
            }
            *b = b.wrapping_offset(b_stride);
        }
    }
    for row in a_rows {
        *row = row.wrapping_add(STEPS);
    }
}
