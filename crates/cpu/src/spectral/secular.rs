//! The roots of a secular equation, with a root to each lane of a vector.
//!
//! A root is measured from its nearer pole, towards the pole on its other side. So its distance is positive, and the
//! function, times the sign of that direction, rises through it.

use std::ops::Range;

use orthant_core::backend::spectral::{SecularOp, most_iterations};
use orthant_core::backend::{Stored, chunks};

use crate::memory::address;
use crate::simd::{Float, MOST_LANES, Simd};

/// Terms are added in blocks of this many, which keeps a long sum accurate.
const BLOCK: usize = 64;

/// A pole in each lane, as its two parts.
#[derive(Clone, Copy)]
struct Pole<V> {
    value: V,
    offset: V,
}

impl<V: Simd> Pole<V> {
    #[inline(always)]
    fn less(self, other: Self) -> V {
        (self.value - other.value) + (self.offset - other.offset)
    }
}

/// Each method needs to be inlined into `V::enable`, and reads only the equation's two rows.
struct Equation<'a, V: Simd> {
    op: &'a SecularOp<'a>,
    values: *const V::Real,
    roots_of_weights: *const V::Real,
}

/// # Safety
/// `V` can run and fits the formats, and the matrix has these `roots`.
pub unsafe fn run<V: Simd>(op: &SecularOp<'_>, matrix: usize, roots: Range<usize>) {
    let equation = Equation::<V> {
        op,
        values: address(&op.poles, [matrix, 0, 0]),
        roots_of_weights: address(&op.poles, [matrix, 1, 0]),
    };
    for (first, count) in chunks(roots.len(), V::LANES).map(|own| (roots.start + own.start, own.len())) {
        let index = |lane: usize| first + lane.min(count - 1);
        // SAFETY: the caller's promise; spare lanes repeat the last root.
        unsafe {
            let values: [V::Real; MOST_LANES] = std::array::from_fn(|lane| *equation.values.add(index(lane)));
            let offsets: [V::Real; MOST_LANES] =
                std::array::from_fn(|lane| V::Real::nearest(index(lane) as f64 * op.spacing));
            V::enable(
                #[inline(always)]
                || {
                    let (origin, distance) = equation.root_above(Pole {
                        value: V::load(values.as_ptr()),
                        offset: V::load(offsets.as_ptr()),
                    });
                    for (row, result) in [origin.value, origin.offset, distance].into_iter().enumerate() {
                        result.store_to(address::<V::Real>(&op.roots, [matrix, row, first]), count);
                    }
                },
            );
        }
    }
}

impl<V: Simd> Equation<'_, V> {
    /// Pole `k` in every lane, and its weight.
    #[inline(always)]
    unsafe fn term(&self, k: usize) -> (Pole<V>, V) {
        // SAFETY: see the type's comment.
        unsafe {
            let (value, root) = (V::splat(*self.values.add(k)), V::splat(*self.roots_of_weights.add(k)));
            let offset = V::splat(V::Real::from_i32(k as i32)) * value.constant(self.op.spacing);
            (Pole { value, offset }, (root * root).max(value.constant(self.op.least_weight)))
        }
    }

    /// For the poles behind the root and then those ahead: the sum of their terms, and of the terms' slopes times the
    /// distance to the nearest of them.
    #[inline(always)]
    unsafe fn evaluate(&self, origin: Pole<V>, sign: V, distance: V, gap: V) -> [V; 4] {
        let (zero, one, rest) = (gap.constant(0.0), gap.constant(1.0), gap - distance);
        let mut totals = [zero; 4];
        for block in chunks(self.op.poles.cols(), BLOCK) {
            let [mut behind, mut behind_slope, mut ahead, mut ahead_slope] = [zero; 4];
            for k in block {
                // SAFETY: see the type's comment.
                let (pole, weight) = unsafe { self.term(k) };
                let inverse = one / pole.less(origin).mul_add(sign, zero - distance);
                let term = weight * inverse;
                let [own_behind, own_ahead] = [term.if_below(zero, term, zero), term.max(zero)];
                (behind, behind_slope) =
                    (behind + own_behind, own_behind.mul_add(distance * inverse, behind_slope));
                (ahead, ahead_slope) = (ahead + own_ahead, own_ahead.mul_add(rest * inverse, ahead_slope));
            }
            totals =
                [totals[0] + behind, totals[1] + behind_slope, totals[2] + ahead, totals[3] + ahead_slope];
        }
        totals
    }

    /// The nearer pole, and the root's signed distance from it.
    #[inline(always)]
    unsafe fn root_above(&self, own: Pole<V>) -> (Pole<V>, V) {
        let [zero, half, one, far] = [0.0, 0.5, 1.0, 1e30].map(|value| own.value.constant(value));
        let real = self.op.poles.format.real();
        let (mut next, mut total) = (Pole { value: far, offset: zero }, zero);
        // SAFETY: see the type's comment.
        unsafe {
            for k in 0..self.op.poles.cols() {
                let (pole, weight) = self.term(k);
                // The poles of a distant cluster are the same distance away once that is rounded, so compare values.
                let value = zero.if_below(pole.less(own), pole.value, far);
                next = Pole {
                    value: value.if_below(next.value, value, next.value),
                    offset: value.if_below(next.value, pole.offset, next.offset),
                };
                total = total + weight;
            }
            // The last root is within the sum of the weights.
            let has_next = next.value.if_below(far, one, zero);
            let gap = next.value.if_below(far, next.less(own), total * one.constant(2.5));
            let (mut origin, mut sign, mut is_open) = (own, one, one);
            let (mut distance, mut low, mut high) = (gap * half, zero, gap * half);
            for iteration in 0..most_iterations(real) {
                let [mut behind, mut behind_slope, mut ahead, mut ahead_slope] =
                    self.evaluate(origin, sign, distance, gap);
                if iteration == 0 {
                    let middle = (one + behind + ahead) * has_next;
                    let turned = |to: V, from: V| middle.if_below(zero, to, from);
                    (origin, sign) = (
                        Pole {
                            value: turned(next.value, own.value),
                            offset: turned(next.offset, own.offset),
                        },
                        turned(zero - one, one),
                    );
                    (behind, ahead) = (turned(zero - ahead, behind), turned(zero - behind, ahead));
                    (behind_slope, ahead_slope) =
                        (turned(ahead_slope, behind_slope), turned(behind_slope, ahead_slope));
                }
                let value = sign + behind + ahead;
                (low, high) = (value.if_below(zero, distance, low), value.if_below(zero, high, distance));
                // The model is `c − α/x + β/(1 − x)`, where x is the distance over the gap. That may underflow, and a
                // square overflow.
                let (c, x) = (value + behind_slope - ahead_slope, distance / gap);
                let (alpha, beta) = (behind_slope * x, ahead_slope * (one - x));
                let (sum, size) = (c + alpha + beta, one + ahead - behind);
                let (other, product) = ((c - alpha + beta) / size, alpha / size * (beta / size));
                let root = other.mul_add(other, product * one.constant(4.0)).sqrt() * size;
                let near = (behind_slope + behind_slope) * distance / (sum + root);
                let model = zero.if_below(sum, near, (sum - root) / (c + c) * gap);
                let tolerance = one.constant(4.0 * real.epsilon());
                let is_done = value.abs().if_below(
                    size * tolerance,
                    one,
                    (high - low).if_below(high * tolerance, one, zero),
                );
                let fallback = zero.if_below(is_done, distance, (low + high) * half);
                let stepped = low.if_below(model, model.if_below(high, model, fallback), fallback);
                (distance, is_open) = (zero.if_below(is_open, stepped, distance), is_open * (one - is_done));
                if is_open.sum() == V::Real::ZERO {
                    break;
                }
            }
            (origin, zero.if_below(is_open, V::splat(V::Real::NAN), distance * sign))
        }
    }
}
