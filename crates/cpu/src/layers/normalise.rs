//! Softmax and norms. A thread widens a row into scratch, and makes all its passes there while the next row is fetched.

use orthant_core::backend::layers::{Normalisation, NormaliseOp};
use orthant_core::backend::{Input, Stored};

use crate::backend::Cpu;
use crate::memory::{Scratch, address};
use crate::simd::{Float, MOST_LANES, Simd, math, prefetch_far, streaming};
use crate::{Result, rows};

/// The least elements that repay waking a thread.
const ELEMENTS_A_THREAD: usize = 16 << 10;
/// A row and an output of this many bytes would not stay in the caches, so they go past them.
const STREAMED_BYTES: [usize; 2] = [1 << 10, 16 << 20];

/// The lowest finite number.
pub fn floor<R: Float>() -> R {
    R::nearest(if size_of::<R>() == 8 { f64::MIN } else { f32::MIN.into() })
}

/// The largest of `least` and of the lanes that are not NaN.
#[inline(always)]
fn largest_lane<V: Simd>(vector: V, least: V::Real) -> V::Real {
    vector.lanes()[..V::LANES].iter().fold(least, |most, &lane| if lane > most { lane } else { most })
}

/// Folds `row` in four chains, since one would wait for each step's latency. `step` is also given the vector's number.
#[inline(always)]
fn fold<V: Simd>(row: &[V], start: V, mut step: impl FnMut(V, V, usize) -> V, join: impl Fn(V, V) -> V) -> V {
    let (mut chains, (fours, rest)) = ([start; 4], row.as_chunks::<4>());
    for (at, four) in fours.iter().enumerate() {
        for (i, chain) in chains.iter_mut().enumerate() {
            *chain = step(*chain, four[i], 4 * at + i);
        }
    }
    for (i, &value) in rest.iter().enumerate() {
        chains[0] = step(chains[0], value, 4 * fours.len() + i);
    }
    join(join(chains[0], chains[1]), join(chains[2], chains[3]))
}

/// Replaces each score with `exp(score − largest)`, where `largest` is at least `least`. It gives that, and their sum.
#[inline(always)]
pub fn exponentiate<V: Simd>(scores: &mut [V], least: V::Real, mut each: impl FnMut(usize)) -> [V::Real; 2] {
    let (start, mut sum) = (scores[0].constant(least.widen()), scores[0].constant(0.0));
    let most = fold(
        scores,
        start,
        #[inline(always)]
        |most, score, _| most.max(score),
        V::max,
    );
    let largest = largest_lane(most, least);
    let shift = most.constant(largest.widen());
    for (at, score) in scores.iter_mut().enumerate() {
        each(at);
        *score = math::exp(*score - shift);
        sum = sum + *score;
    }
    [largest, sum.sum()]
}

/// Centres `row`, whose last vector has `last` elements and then zeros, and scales it if a square could overflow.
/// It gives the factor that is left to apply.
#[inline(always)]
fn standardise<V: Simd>(
    op: &NormaliseOp<'_>,
    row: &mut [V],
    last: usize,
    mut each: impl FnMut(usize),
) -> f64 {
    let (zero, len) = (row[0].constant(0.0), op.out.cols() as f64);
    // The second pass takes out the error of the first mean, which grows with the row's length and its distance from zero.
    for _ in 0..if op.kind == Normalisation::Layer { 2 } else { 0 } {
        let share = zero.constant(len.recip());
        let sum = fold(
            row,
            zero,
            #[inline(always)]
            |sum, value, _| value.mul_add(share, sum),
            V::add,
        );
        let mean = zero.constant(sum.sum().widen());
        for value in &mut *row {
            *value = *value - mean;
        }
        let end = &mut row[row.len() - 1];
        // SAFETY: a vector is its lanes in order, and proves the instruction set.
        *end = unsafe { V::load_from(std::ptr::from_ref(end).cast::<V::Real>(), last) };
    }
    let squares = fold(
        row,
        zero,
        #[inline(always)]
        |sum, value, at| {
            each(at);
            value.mul_add(value, sum)
        },
        V::add,
    );
    let mean_square = squares.sum().widen() / len + op.eps;
    // In this range no square has overflowed, and none that matters has underflowed.
    if (1e-25..1e25).contains(&mean_square) {
        return mean_square.sqrt().recip();
    }
    let mut most = zero;
    for value in &*row {
        most = most.max(value.abs());
    }
    let tiny = V::Real::TINY.widen();
    let inverse = V::Real::nearest(
        largest_lane(most, V::Real::TINY).widen().max(op.eps.sqrt()).min(tiny.recip()).recip(),
    )
    .widen();
    let (scale, mut squares) = (zero.constant(inverse), zero);
    for value in row {
        *value = *value * scale;
        squares = value.mul_add(*value, squares);
    }
    (squares.sum().widen() / len + op.eps * inverse * inverse).sqrt().recip()
}

/// # Safety
/// `V` can run, and is the vector for the formats of `op`, which core has checked.
pub unsafe fn run<V: Simd>(cpu: &Cpu, op: &NormaliseOp<'_>) -> Result<()> {
    let [batch, m, n] = op.out.shape;
    let (workers, room) =
        (cpu.threads.up_to(op.out.len() / ELEMENTS_A_THREAD), n.next_multiple_of(MOST_LANES));
    let scratch = Scratch::take(workers * 3 * room * size_of::<V::Real>())?;
    let row_bytes = n * size_of::<V::Real>();
    let streams = (streaming::ARE_AVAILABLE && op.out.strides[2] == 1 && !op.out.format.is_half())
        && (row_bytes >= STREAMED_BYTES[0] && batch * m * row_bytes >= STREAMED_BYTES[1]);
    cpu.share(workers, batch * m, 1, &|worker, all| {
        let own = scratch.at::<V::Real>(worker * 3 * room * size_of::<V::Real>());
        // SAFETY: the caller's promise; each worker has room for a row, a weight and a bias, in whole vectors.
        unsafe {
            own.write_bytes(0, 3 * room);
            let mut loaded = [std::ptr::null_mut(); 2];
            V::enable(
                #[inline(always)]
                || {
                    for [matrix, row] in all.map(|at| [at / m, at % m]) {
                        let index = |input: &Input<'_>| [input.matrix_for(matrix), row, 0];
                        for (which, term) in [op.weight, op.bias].iter().enumerate() {
                            let Some(term) = term else { continue };
                            let start = address::<u8>(&term.view, index(term));
                            if std::mem::replace(&mut loaded[which], start) != start {
                                rows::load::<V>(&term.view, index(term), n, own.add((1 + which) * room));
                            }
                        }
                        rows::load::<V>(&op.x.view, index(&op.x), n, own);
                        let next =
                            [(&op.x.view, index(&op.x)), (&op.out, [matrix, row, 0])].map(|(view, index)| {
                                let bytes = view.format.bytes();
                                (
                                    address::<u8>(view, index)
                                        .wrapping_offset(view.strides[1].wrapping_mul(bytes as isize)),
                                    V::LANES * bytes,
                                )
                            });
                        let out = address::<V::Real>(&op.out, [matrix, row, 0]);
                        if streams && out.addr().is_multiple_of(streaming::ALIGNMENT) {
                            normalise::<V>(op, own, room, next, Some(out));
                        } else {
                            normalise::<V>(op, own, room, next, None);
                            rows::store::<V>(own, n, &op.out, [matrix, row, 0]);
                        }
                    }
                },
            );
            streaming::fence();
        }
    });
    Ok(())
}

/// The weight and the bias follow `row`, each `room` further on. `next` has the next row of the input and of the output,
/// which need not be valid, and the bytes of a vector in each. The result replaces `row`, unless it is `streamed` to there.
#[inline(always)]
unsafe fn normalise<V: Simd>(
    op: &NormaliseOp<'_>,
    row: *mut V::Real,
    room: usize,
    next: [(*mut u8, usize); 2],
    streamed: Option<*mut V::Real>,
) {
    let (n, is_softmax) = (op.out.cols(), op.kind == Normalisation::Softmax);
    let vectors = n.div_ceil(V::LANES);
    // Two passes share the fetching, so that memory is seldom idle.
    let fetch_from =
        |(start, step): (*mut u8, usize)| move |at: usize| prefetch_far(start.wrapping_add(at * step));
    let [fetch, fetch_last] = match streamed {
        None => next,
        // With no output to fetch, the input comes during the slowest pass.
        Some(_) if is_softmax => [next[0], (row.cast(), 0)],
        Some(_) => [(row.cast(), 0), next[0]],
    }
    .map(fetch_from);
    // SAFETY: the caller's promise.
    unsafe {
        let padding = Stored::nearest(if is_softmax { f64::NEG_INFINITY } else { 0.0 });
        std::slice::from_raw_parts_mut(row.add(n), vectors * V::LANES - n).fill(padding);
        let values = std::slice::from_raw_parts_mut(row.cast::<V>(), vectors);
        let factor = match is_softmax.then(
            #[inline(always)]
            || exponentiate(values, floor(), fetch)[1].widen(),
        ) {
            Some(0.0) => 0.0,
            Some(sum) => sum.recip(),
            None => standardise(op, values, n - (vectors - 1) * V::LANES, fetch),
        };
        let (factor, has_weight, has_bias) =
            (values[0].constant(factor), op.weight.is_some(), op.bias.is_some());
        for (at, place) in values.iter_mut().enumerate() {
            fetch_last(at);
            let (mut value, first) = (*place * factor, at * V::LANES);
            if has_weight {
                value = value * V::load(row.add(room + first));
            }
            if has_bias {
                value = value + V::load(row.add(2 * room + first));
            }
            match streamed {
                Some(out) if first + V::LANES <= n => streaming::store(value, out.add(first)),
                Some(out) => value.store_first(out.add(first), n - first),
                None => *place = value,
            }
        }
    }
}
