//! Turns finished sums into outputs while they are still in the first-level cache.
//!
//! Each step is a short loop over one piece of a row, so that no loop holds a switch.

use std::mem::MaybeUninit;
use std::ops::Range;

use orthant_core::backend::{Activation, Epilogue, Input, Stored, View, chunks};

use crate::memory::{CACHE_LINE, address};
use crate::rows::{self, for_each_vector};
use crate::simd::{Simd, math, prefetch};

const PIECE: usize = 256;

/// Applies `epilogue` to `sums`, which it overwrites, and stores them as `cols` of one row of `out`.
///
/// # Safety
/// `V` can run and fits the formats; the row is in `out` and is the caller's alone.
pub unsafe fn finish<V: Simd>(
    epilogue: &Epilogue<'_>,
    out: &View<'_>,
    [matrix, row]: [usize; 2],
    cols: Range<usize>,
    sums: *mut V::Real,
) {
    let Epilogue { alpha, beta, bias, activation, gate, residual } = epilogue;
    // SAFETY: the caller's promise; every piece lies within `cols`.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                for piece in chunks(cols.len(), PIECE) {
                    let (values, col) = (
                        Values::<V> { start: sums.add(piece.start), len: piece.len() },
                        cols.start + piece.start,
                    );
                    let index = |term: &Input<'_>| [term.matrix_for(matrix), row, col];
                    if *alpha != 1.0 {
                        values.map(
                            #[inline(always)]
                            |x| x * x.constant(*alpha),
                        );
                    }
                    if *beta != 0.0 {
                        values.zip(
                            out,
                            [matrix, row, col],
                            #[inline(always)]
                            |x, old| old.mul_add(x.constant(*beta), x),
                        );
                    }
                    if let Some(bias) = bias {
                        values.zip(
                            &bias.view,
                            index(bias),
                            #[inline(always)]
                            |x, bias| x + bias,
                        );
                    }
                    match activation {
                        None => {}
                        Some(Activation::Relu) => values.map(
                            #[inline(always)]
                            |x| math::relu(x),
                        ),
                        Some(Activation::Gelu) => values.map(
                            #[inline(always)]
                            |x| math::gelu(x),
                        ),
                        Some(Activation::GeluTanh) => values.map(
                            #[inline(always)]
                            |x| math::gelu_tanh(x),
                        ),
                        Some(Activation::Silu) => values.map(
                            #[inline(always)]
                            |x| math::silu(x),
                        ),
                        Some(Activation::Sigmoid) => values.map(
                            #[inline(always)]
                            |x| math::sigmoid(x),
                        ),
                        Some(Activation::Tanh) => values.map(
                            #[inline(always)]
                            |x| math::tanh(x),
                        ),
                    }
                    if let Some(gate) = gate {
                        values.zip(
                            &gate.view,
                            index(gate),
                            #[inline(always)]
                            |x, gate| x * gate,
                        );
                    }
                    if let Some(residual) = residual {
                        values.zip(
                            &residual.view,
                            index(residual),
                            #[inline(always)]
                            |x, residual| x + residual,
                        );
                    }
                    rows::store::<V>(values.start, values.len, out, [matrix, row, col]);
                }
            },
        );
    }
}

/// Starts to fetch what [`finish`] will read for this block, so that it arrives while the sums are made.
#[inline]
pub fn prefetch_inputs(epilogue: &Epilogue<'_>, matrix: usize, rows: &Range<usize>, cols: &Range<usize>) {
    for term in [&epilogue.gate, &epilogue.residual].into_iter().flatten() {
        if term.view.strides[2] == 1 {
            for row in rows.clone() {
                for col in cols.clone().take(PIECE).step_by(CACHE_LINE / term.view.format.bytes()) {
                    prefetch(address::<u8>(&term.view, [term.matrix_for(matrix), row, col]));
                }
            }
        }
    }
}

/// At most `PIECE` valid reals.
struct Values<V: Simd> {
    start: *mut V::Real,
    len: usize,
}

impl<V: Simd> Values<V> {
    #[inline(always)]
    unsafe fn map(&self, change: impl Fn(V) -> V) {
        for_each_vector::<V>(
            self.len,
            #[inline(always)]
            |at, count| {
                // SAFETY: the vector lies within the values.
                unsafe { change(V::load_from(self.start.add(at), count)).store_to(self.start.add(at), count) }
            },
        );
    }

    /// Combines the values with as many elements along a row of `term`.
    #[inline(always)]
    unsafe fn zip(&self, term: &View<'_>, index: [usize; 3], combine: impl Fn(V, V) -> V) {
        let mut widened = [MaybeUninit::<V::Real>::uninit(); PIECE];
        // SAFETY: `len` elements from `index` are in the view, and fit `widened`.
        unsafe {
            let other: *const V::Real = if term.format == V::Real::FORMAT && term.strides[2] == 1 {
                address(term, index)
            } else {
                rows::load::<V>(term, index, self.len, widened.as_mut_ptr().cast());
                widened.as_ptr().cast()
            };
            for_each_vector::<V>(
                self.len,
                #[inline(always)]
                |at, count| {
                    let value =
                        combine(V::load_from(self.start.add(at), count), V::load_from(other.add(at), count));
                    value.store_to(self.start.add(at), count);
                },
            );
        }
    }
}
