//! Jacobi's method, with a matrix to each lane of a vector.
//!
//! Each column of W is followed by that of V, so a rotation is one loop. A round finds the products of all its
//! pairs, then their angles, and then rotates them, so that no branch holds up a division or a square root.

use std::ops::Range;
use std::sync::atomic::Ordering;

use orthant_core::backend::panels::{NO_CONVERGENCE, NOT_FINITE};
use orthant_core::backend::spectral::{JacobiOp, MOST_SWEEPS};
use orthant_core::backend::{Band, Stored, chunks};

use super::order::{BLOCK, Order};
use crate::memory::address;
use crate::panels::info::{add_failure, words};
use crate::panels::interleaved::Lanes;
use crate::simd::{Float, Simd};

/// The source; the columns; and their values and ranks.
fn sizes(op: &JacobiOp<'_>) -> [[usize; 2]; 3] {
    let [_, m, n] = op.source.shape;
    [[m, n], [n, (m + n) | 1], [2, n]]
}

/// The room that [`run`] needs.
pub fn vectors(op: &JacobiOp<'_>) -> usize {
    sizes(op).iter().map(|[rows, cols]| rows * cols).sum()
}

/// # Safety
/// `V` can run and fits the formats, and `room` is aligned and large enough.
pub unsafe fn run<V: Simd>(op: &JacobiOp<'_>, all: Range<usize>, room: *mut u8) {
    let [_, m, n] = op.source.shape;
    let [source, columns, keys] = Lanes::<V>::carve(room.cast(), sizes(op));
    let jacobi = Jacobi { is_symmetric: op.is_symmetric, m, n, columns, keys, order: Order::new(n) };
    for matrices in chunks(all.len(), V::LANES).map(|own| all.start + own.start..all.start + own.end) {
        // SAFETY: the caller's promise; the scratch was sized for these matrices.
        unsafe {
            let band = if op.is_symmetric { Band::LOWER } else { Band::ALL };
            source.load(op.source.batches(matrices.clone()).into(), matrices.len(), band);
            let has_failed =
                |matrix| op.info.is_some_and(|info| words(&info, matrix)[0].load(Ordering::Relaxed) != 0);
            for (lane, _) in matrices.clone().enumerate().filter(|&(_, matrix)| has_failed(matrix)) {
                (0..m * n).for_each(|at| *source.start.add(at).cast::<V::Real>().add(lane) = V::Real::ZERO);
            }
            let unfinished = V::enable(
                #[inline(always)]
                || {
                    let (scale, norm) = jacobi.start(&source);
                    let unfinished =
                        jacobi.sweep(norm * norm.constant(op.source.format.real().epsilon() / 2.0));
                    jacobi.rank(scale);
                    unfinished.lanes()
                },
            );
            for (lane, matrix) in matrices.enumerate() {
                let own = |vector: *mut V| *vector.cast::<V::Real>().add(lane);
                let failure = match () {
                    () if unfinished[lane] != V::Real::ZERO => NO_CONVERGENCE,
                    () if (0..n).any(|col| !own(jacobi.keys.at(0, col)).is_finite()) => NOT_FINITE,
                    () => 0,
                };
                let is_sound = failure == 0 && !has_failed(matrix);
                op.info.filter(|_| failure != 0).inspect(|info| add_failure(info, matrix, failure));
                let result = |vector| if is_sound { own(vector) } else { V::Real::NAN };
                for col in 0..n {
                    let place = if is_sound { own(jacobi.keys.at(1, col)).widen() as usize } else { col };
                    *address(&op.values, [matrix, 0, place]) = result(jacobi.keys.at(0, col));
                    for (out, first) in [(&op.images, 0), (&op.vectors, m)] {
                        let Some(out) = out else { continue };
                        (0..out.rows()).for_each(|row| {
                            *address(out, [matrix, row, place]) = result(jacobi.columns.at(col, first + row))
                        });
                    }
                }
            }
        }
    }
}

/// Each method needs to be inlined into `V::enable`, and indexes only within its matrices.
struct Jacobi<V> {
    is_symmetric: bool,
    m: usize,
    n: usize,
    columns: Lanes<V>,
    keys: Lanes<V>,
    order: Order,
}

impl<V: Simd> Jacobi<V> {
    /// Makes W the source times a power of two, and V the identity. It gives that power, and W's norm.
    #[inline(always)]
    unsafe fn start(&self, source: &Lanes<V>) -> (V, V) {
        let element = |row: usize, col: usize| {
            if self.is_symmetric && col > row { source.at(col, row) } else { source.at(row, col) }
        };
        // SAFETY: see the type's comment.
        unsafe {
            let (zero, one, mut largest) =
                (V::splat(V::Real::ZERO), V::splat(V::Real::ONE), V::splat(V::Real::TINY));
            for row in 0..self.m {
                for col in 0..if self.is_symmetric { row + 1 } else { self.n } {
                    largest = largest.max((*source.at(row, col)).abs());
                }
            }
            let bias = f64::from(V::Real::EXPONENT_BIAS);
            // The sum has the biased exponent in its lowest bits.
            let biased = (one.constant(bias) - largest.exponent()).max(one);
            let (scale, mut squares) = (
                (biased + one.constant((1u64 << V::Real::MANTISSA_BITS) as f64)).mantissa_as_exponent(),
                zero,
            );
            for col in 0..self.n {
                for row in 0..self.m {
                    let value = *element(row, col) * scale;
                    (*self.columns.at(col, row), squares) = (value, value.mul_add(value, squares));
                }
                for row in 0..self.n {
                    *self.columns.at(col, self.m + row) = if row == col { one } else { zero };
                }
            }
            (scale, squares.sqrt())
        }
    }

    /// Sweeps until every lane is done. It gives zero in those that are.
    #[inline(always)]
    unsafe fn sweep(&self, mut tolerance: V) -> V {
        let zero = tolerance.constant(0.0);
        let mut unfinished = zero;
        for _ in 0..MOST_SWEEPS {
            unfinished = zero;
            for round in self.order.rounds() {
                // SAFETY: see the type's comment.
                unfinished = unfinished + unsafe { self.rotate(round, tolerance) };
            }
            if unfinished.sum() == V::Real::ZERO {
                break;
            }
            // A matrix that is done stays as it is, so its bits don't depend on its neighbours.
            tolerance = zero.if_below(unfinished, tolerance, zero.constant(1e30));
        }
        unfinished
    }

    /// Gives how many of the pairs were far from done, in each lane.
    #[inline(always)]
    unsafe fn rotate(&self, pairs: &[[u8; 2]], tolerance: V) -> V {
        let (zero, one) = (tolerance.constant(0.0), tolerance.constant(1.0));
        let (mut products, mut angles, mut far) = ([[zero; 3]; BLOCK], [[zero; 2]; BLOCK], zero);
        let mut largest = zero;
        // SAFETY: see the type's comment.
        unsafe {
            for (pair, products) in pairs.iter().zip(&mut products) {
                *products = self.products(self.column(pair[0]), self.column(pair[1]), tolerance);
                let [twice, _, limit] = *products;
                far = far + (limit * one.constant(4.0)).if_below(twice.abs(), one, zero);
                largest = largest.max(twice.abs() - limit);
            }
            if largest.sum() == V::Real::ZERO {
                return far;
            }
            for (&[twice, difference, limit], angles) in products.iter().zip(&mut angles).take(pairs.len()) {
                // The tangent is `opposite / sum`. In Rutishauser's form, a small rotation has a small error.
                let radius = difference.mul_add(difference, twice * twice).sqrt();
                let (opposite, sum) =
                    (difference.if_below(zero, zero - twice, twice), difference.abs() + radius);
                let hypotenuse = sum.mul_add(sum, twice * twice).sqrt();
                *angles = [
                    limit.if_below(twice.abs(), opposite / hypotenuse, zero),
                    limit.if_below(twice.abs(), opposite / (sum + hypotenuse), zero),
                ];
            }
            for (pair, &[sine, half_tangent]) in pairs.iter().zip(&angles) {
                let (p, q) = (self.column(pair[0]), self.column(pair[1]));
                let (minus_sine, minus_half_tangent) = (zero - sine, zero - half_tangent);
                for row in 0..self.m + self.n {
                    let (x, y) = (*p.add(row), *q.add(row));
                    *p.add(row) = minus_sine.mul_add(half_tangent.mul_add(x, y), x);
                    *q.add(row) = sine.mul_add(minus_half_tangent.mul_add(y, x), y);
                }
            }
        }
        far
    }

    #[inline(always)]
    fn column(&self, col: u8) -> *mut V {
        self.columns.at(col.into(), 0)
    }

    /// Twice the element that the pair's rotation zeroes, the difference of its two neighbours on the diagonal, and the
    /// limit under which the first is left alone.
    #[inline(always)]
    unsafe fn products(&self, p: *const V, q: *const V, tolerance: V) -> [V; 3] {
        let [mut pp, mut pq, mut qp, mut qq] = [tolerance.constant(0.0); 4];
        // SAFETY: see the type's comment.
        unsafe {
            if self.is_symmetric {
                for row in 0..self.n {
                    let (wp, wq, vp, vq) =
                        (*p.add(row), *q.add(row), *p.add(self.m + row), *q.add(self.m + row));
                    (pp, pq, qp, qq) =
                        (vp.mul_add(wp, pp), vp.mul_add(wq, pq), vq.mul_add(wp, qp), vq.mul_add(wq, qq));
                }
                return [pq + qp, qq - pp, tolerance + tolerance];
            }
            for row in 0..self.m {
                let (wp, wq) = (*p.add(row), *q.add(row));
                (pp, pq, qq) = (wp.mul_add(wp, pp), wp.mul_add(wq, pq), wq.mul_add(wq, qq));
            }
        }
        [pq + pq, qq - pp, (tolerance + tolerance) * pp.max(qq).sqrt().max(tolerance)]
    }

    /// Writes each column's value, and its place in their order.
    #[inline(always)]
    unsafe fn rank(&self, scale: V) {
        let (zero, one, left) =
            (scale.constant(0.0), scale.constant(1.0), if self.is_symmetric { self.m } else { 0 });
        // SAFETY: see the type's comment.
        unsafe {
            for col in 0..self.n {
                let mut sum = zero;
                for row in 0..self.m {
                    sum = (*self.columns.at(col, left + row)).mul_add(*self.columns.at(col, row), sum);
                }
                *self.keys.at(0, col) = if self.is_symmetric { sum } else { sum.sqrt() } / scale;
                *self.keys.at(1, col) = zero;
                for earlier in 0..col {
                    let (own, other) = (*self.keys.at(0, col), *self.keys.at(0, earlier));
                    let goes_first = if self.is_symmetric {
                        own.if_below(other, one, zero)
                    } else {
                        other.if_below(own, one, zero)
                    };
                    *self.keys.at(1, earlier) = *self.keys.at(1, earlier) + goes_first;
                    *self.keys.at(1, col) = *self.keys.at(1, col) + (one - goes_first);
                }
            }
        }
    }
}
