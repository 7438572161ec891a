//! The kernel for small products whose rows are one or two vectors, all in place.
//!
//! The microkernel's six rows would leave it waiting for its own sums, so a tile here has eight. A whole
//! batch is one call, since a call costs as much as a tiny product does.

use std::ops::Range;

use orthant_core::backend::{Stored, chunks};

use super::microkernel::Rows;
use super::small::Small;
use crate::simd::{Float, Simd};

/// The most columns.
pub const fn narrow_cols<V: Simd>() -> usize {
    V::LANES * V::REGISTERS / 16
}

impl Small<'_> {
    /// Computes `rows` of `matrices`.
    ///
    /// # Safety
    /// `V` can run and fits the views, there are from 1 to [`narrow_cols`] columns, and those outputs are the caller's alone.
    #[inline]
    pub unsafe fn run_narrow<V: Simd>(&self, matrices: Range<usize>, rows: Range<usize>) {
        // SAFETY: the caller's promise.
        unsafe {
            if const { V::REGISTERS == 32 } && self.views[2].cols() > V::LANES {
                V::enable(
                    #[inline(always)]
                    || self.tiles::<V, 2>(matrices, rows, self.views[2].cols() - V::LANES),
                );
            } else if self.views[2].cols() == <V::Half>::LANES {
                // Masked stores that overlap one another are slow.
                <V::Half>::enable(
                    #[inline(always)]
                    || self.tiles::<V::Half, 1>(matrices, rows, <V::Half>::LANES),
                );
            } else {
                V::enable(
                    #[inline(always)]
                    || self.tiles::<V, 1>(matrices, rows, self.views[2].cols()),
                );
            }
        }
    }

    #[inline(always)]
    unsafe fn tiles<V: Simd, const VECTORS: usize>(
        &self,
        matrices: Range<usize>,
        rows: Range<usize>,
        last_lanes: usize,
    ) {
        for matrix in matrices {
            for part in chunks(rows.len(), 8) {
                let operands = self.rows_from::<V>(matrix, rows.start + part.start);
                // SAFETY: the caller's promise.
                unsafe {
                    match part.len() {
                        8 => self.tile::<V, 8, VECTORS>(operands, 8, last_lanes),
                        4 => self.tile::<V, 4, VECTORS>(operands, 4, last_lanes),
                        count @ ..4 => self.tile::<V, 3, VECTORS>(operands, count, last_lanes),
                        count => self.tile::<V, 7, VECTORS>(operands, count, last_lanes),
                    }
                }
            }
        }
    }

    /// Rows from `count` on repeat the last, and are not stored.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant bounds keep the tile in registers")]
    unsafe fn tile<V: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        [a, b, out]: [Rows<V::Real>; 3],
        count: usize,
        last_lanes: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            let load = |from: Rows<V::Real>, row: usize, vector: usize| match vector + 1 == VECTORS {
                true => V::load_first(from.at(row, vector * V::LANES), last_lanes),
                false => V::load(from.at(row, vector * V::LANES)),
            };
            let zero = V::splat(V::Real::ZERO);
            let mut sums = [[zero; VECTORS]; ROWS];
            for k in 0..self.views[0].cols() {
                let mut b_row = [zero; VECTORS];
                for vector in 0..VECTORS {
                    b_row[vector] = load(b, k, vector);
                }
                for row in 0..ROWS {
                    let factor = V::splat(*a.at(row.min(count - 1), k));
                    for vector in 0..VECTORS {
                        sums[row][vector] = factor.mul_add(b_row[vector], sums[row][vector]);
                    }
                }
            }
            let [alpha, beta]: [V::Real; 2] = self.scales.map(Stored::nearest);
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    if row < count {
                        let before = if beta != V::Real::ZERO {
                            V::splat(beta) * load(out, row, vector)
                        } else {
                            zero
                        };
                        let lanes = if vector + 1 == VECTORS { last_lanes } else { V::LANES };
                        V::splat(alpha)
                            .mul_add(sums[row][vector], before)
                            .store_to(out.at(row, vector * V::LANES), lanes);
                    }
                }
            }
        }
    }
}
