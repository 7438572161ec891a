//! The kernel for small products whose rows are one or two vectors, all in place.
//!
//! The microkernel's six rows would leave it waiting for its own sums, so a tile here has eight. A whole
//! batch is one call, since a call costs as much as a tiny product does. A lone product of up to eight rows also
//! skips the loops and most of their addressing, which would take longer than its arithmetic.

use std::ops::Range;

use orthant_core::backend::{Stored, chunks};

use super::microkernel::Rows;
use super::small::Small;
use crate::simd::{Float, Simd};

/// The most columns.
pub const fn narrow_cols<V: Simd>() -> usize {
    V::LANES * V::REGISTERS / 16
}

/// The most rows of a lone product that skips the loops. It may have two vectors in each.
pub const LONE_ROWS: usize = 8;

/// A quarter of a vector, or the least part that there is.
type Quarter<V> = <<V as Simd>::Half as Simd>::Half;

impl Small<'_> {
    /// Computes `rows` of `matrices`, which if it `IS_LONE` are all the rows of the only one.
    ///
    /// # Safety
    /// `V` can run and fits the views, and those outputs are the caller's alone. There are from 1 to [`narrow_cols`]
    /// columns, or else it is within [`LONE_ROWS`].
    #[inline(always)]
    pub unsafe fn run_narrow<V: Simd, const IS_LONE: bool>(
        &self,
        matrices: Range<usize>,
        rows: Range<usize>,
    ) {
        let cols = self.views[2].cols();
        // SAFETY: the caller's promise.
        unsafe {
            // Masked stores that overlap one another are slow, so a row that fills a narrower vector gets that.
            if cols == V::LANES {
                self.tiles::<V, 1, true, IS_LONE>(matrices, rows);
            } else if const { IS_LONE || V::REGISTERS == 32 } && cols > V::LANES {
                self.tiles::<V, 2, false, IS_LONE>(matrices, rows);
            } else if cols == <V::Half>::LANES {
                self.tiles::<V::Half, 1, true, IS_LONE>(matrices, rows);
            } else if cols == Quarter::<V>::LANES {
                self.tiles::<Quarter<V>, 1, true, IS_LONE>(matrices, rows);
            } else {
                self.tiles::<V, 1, false, IS_LONE>(matrices, rows);
            }
        }
    }

    #[inline(always)]
    unsafe fn tiles<V: Simd, const VECTORS: usize, const IS_WHOLE: bool, const IS_LONE: bool>(
        &self,
        matrices: Range<usize>,
        rows: Range<usize>,
    ) {
        let last_lanes = || if IS_WHOLE { V::LANES } else { self.views[2].cols() - (VECTORS - 1) * V::LANES };
        // SAFETY: the caller's promise.
        unsafe {
            if IS_LONE {
                return V::enable(
                    #[inline(always)]
                    || self.rows::<V, VECTORS>(self.first_rows::<V>(), self.views[2].rows(), last_lanes()),
                );
            }
            V::enable(
                #[inline(always)]
                || {
                    for matrix in matrices {
                        for part in chunks(rows.len(), 8) {
                            let operands = self.rows_from::<V>(matrix, rows.start + part.start);
                            self.rows::<V, VECTORS>(operands, part.len(), last_lanes());
                        }
                    }
                },
            );
        }
    }

    /// Up to eight rows.
    #[inline(always)]
    unsafe fn rows<V: Simd, const VECTORS: usize>(
        &self,
        operands @ [a, b, out]: [Rows<V::Real>; 3],
        count: usize,
        last_lanes: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match count {
                4 => self.tile::<V, 4, VECTORS>(operands, 4, last_lanes),
                ..4 => self.tile::<V, 3, VECTORS>(operands, count, last_lanes),
                _ if const { 8 * VECTORS >= V::REGISTERS } => {
                    self.tile::<V, 4, VECTORS>(operands, 4, last_lanes);
                    self.tile::<V, 4, VECTORS>([a.from(4, 0), b, out.from(4, 0)], count - 4, last_lanes);
                }
                8 => self.tile::<V, 8, VECTORS>(operands, 8, last_lanes),
                _ => self.tile::<V, 7, VECTORS>(operands, count, last_lanes),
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
