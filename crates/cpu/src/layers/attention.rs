//! Attention with an online softmax.
//!
//! A task takes up to 192 packed rows against one block of keys after another. A block's scores stay in the second-level
//! cache, between two ordinary products that read K and V in any format and layout. A few rows have kernels of their own.

use std::ops::Range;
use std::sync::OnceLock;

use orthant_core::backend::layers::{AttentionOp, AttentionTasks};
use orthant_core::backend::{GemmOp, GemmOps, Stored, ThreadPool, chunks};

use super::few_rows;
use super::normalise::{exponentiate, floor};
use crate::backend::Cpu;
use crate::gemm::{Rows, shifted};
use crate::memory::{Scratch, strided_view};
use crate::simd::{Float, MOST_LANES, Simd};
use crate::{Result, rows};

const HEIGHT: usize = 192;
/// The keys of a block. A few rows take more, so that memory sees long streams.
const KEYS: [usize; 2] = [256, 4096];
/// A key that comes from memory takes about as long as it would for this many rows.
const STREAMING_ROWS: usize = 16;

/// The keys of a block for `rows`, and the pitch of their scores, which keeps those off the powers of two.
fn block_size(rows: usize) -> [usize; 2] {
    let keys = KEYS[usize::from(rows <= STREAMING_ROWS)];
    [keys, keys + MOST_LANES]
}

/// Some packed rows of one group. Each has a *state*: its weighted sums, and in the last two places its largest score and
/// its total weight.
struct Tile<'a> {
    op: &'a AttentionOp<'a>,
    group: usize,
    rows: Range<usize>,
}

/// # Safety
/// `V` can run, and is the vector for the formats of `op`, which core has checked.
pub unsafe fn run<V: Simd>(cpu: &Cpu, op: &AttentionOp<'_>) -> Result<()> {
    let (groups, height) = (op.k.view.batch(), HEIGHT.min(op.packed_rows()));
    let workers = cpu.workers(op.work() * (STREAMING_ROWS as f64 / height as f64).max(1.0));
    let AttentionTasks { tiles, slices, first_key, keys_per_slice } =
        op.tasks(height, KEYS[0]..1 << 31, workers);
    let (tasks, state_len) = (groups * tiles * slices, (op.out.cols() + 2).next_multiple_of(MOST_LANES));
    let room =
        ((height + 1) * block_size(height)[1] + height * op.q.view.cols()).next_multiple_of(MOST_LANES);
    log::debug!("attention for {:?}: {slices} slices, on {workers} threads", op.out.shape);
    // There are several slices only if there are no more tasks than workers.
    let scratch = Scratch::take(workers * (room + height * state_len) * size_of::<V::Real>())?;
    let reals = |at: usize| scratch.at::<V::Real>(at * size_of::<V::Real>());
    let states = |index: usize| Rows {
        start: reals(workers * room + index * height * state_len),
        stride: state_len as isize,
    };
    // The last queries see the most keys, so they start first.
    let tile = |index: usize| {
        let top = (tiles - 1 - index % tiles) * height;
        Tile { op, group: index / tiles, rows: top..op.packed_rows().min(top + height) }
    };
    let failure = OnceLock::new();
    cpu.threads.for_each(workers, tasks, &|worker, task| {
        let (tile, first) = (tile(task / slices), first_key + task % slices * keys_per_slice);
        let states = states(if slices > 1 { task } else { worker });
        // SAFETY: the caller's promise; each task has its own rows of the output, scratch and states.
        unsafe {
            match tile.attend::<V>(cpu.alone(), first..first + keys_per_slice, reals(worker * room), states) {
                Ok(()) if slices == 1 => tile.finish::<V>(states),
                outcome => drop(outcome.map_err(|error| failure.set(error))),
            }
        }
    });
    failure.into_inner().map_or(Ok(()), Err)?;
    for first in (0..tasks).step_by(slices).filter(|_| slices > 1) {
        let tile = tile(first / slices);
        // SAFETY: the tasks are done.
        unsafe {
            (1..slices).for_each(|slice| tile.merge(states(first), states(first + slice)));
            tile.finish::<V>(states(first));
        }
    }
    Ok(())
}

impl Tile<'_> {
    /// The head and the query of one of its rows.
    fn place(&self, row: usize) -> [usize; 2] {
        let (packed, sharing) = (self.rows.start + row, self.op.sharing());
        [self.group * sharing + packed % sharing, packed / sharing]
    }

    unsafe fn state<'s, R: Float>(states: Rows<R>, row: usize) -> &'s mut [R] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(states.at(row, 0), states.stride as usize) }
    }

    /// Makes `states` those for the keys of `slice`.
    unsafe fn attend<V: Simd>(
        &self,
        cpu: &Cpu,
        slice: Range<usize>,
        room: *mut V::Real,
        states: Rows<V::Real>,
    ) -> Result<()> {
        let (op, height, width) = (self.op, self.rows.len(), self.op.q.view.cols());
        let [block_len, pitch] = block_size(op.packed_rows());
        let seen = op.keys_of(self.place(0)[1]..self.place(height - 1)[1] + 1);
        let keys = seen.start.max(slice.start)..seen.end.min(slice.end);
        let (mask, scores, queries) =
            (room, room.wrapping_add(pitch), room.wrapping_add((height + 1) * pitch));
        // SAFETY: the caller's promise; the room holds a row of the mask, the scores and the queries.
        unsafe {
            states.start.write_bytes(0, height * states.stride as usize);
            V::enable(
                #[inline(always)]
                || {
                    for row in 0..height {
                        let [head, query] = self.place(row);
                        rows::load::<V>(
                            &op.q.view,
                            [op.q.matrix_for(head), query, 0],
                            width,
                            queries.add(row * width),
                        );
                        *states.at(row, states.stride as usize - 2) = floor();
                    }
                },
            );
        }
        let streams = height <= STREAMING_ROWS / 2 && [op.k, op.v].iter().all(|all| all.view.strides[2] == 1);
        let [query_rows, score_rows] = [(queries, width), (scores, pitch)]
            .map(|(start, stride)| Rows { start, stride: stride as isize });
        let queries = strided_view(queries, [1, height, width], [0, width, 1]);
        let sums = strided_view(states.start, [1, height, op.out.cols()], [0, states.stride as usize, 1]);
        for block in chunks(keys.len(), block_len).map(|block| shifted(block, keys.start)) {
            let [k, v] =
                [op.k, op.v].map(|all| all.view.batches(self.group..self.group + 1).row_range(block.clone()));
            let weights = strided_view(scores, [1, height, block.len()], [0, pitch, 1]);
            // SAFETY: as above.
            unsafe {
                match streams {
                    true => few_rows::score::<V>(op.scale, [query_rows, score_rows], height, &k),
                    false => cpu.gemm(&GemmOp::scaled(op.scale, queries, k.t(), 0.0, weights))?,
                }
                V::enable(
                    #[inline(always)]
                    || {
                        for row in 0..height {
                            self.weigh::<V>(
                                row,
                                &block,
                                scores.add(row * pitch),
                                mask,
                                Self::state(states, row),
                            );
                        }
                    },
                );
                match streams {
                    true => few_rows::add_values::<V>([score_rows, states], height, &v),
                    false => cpu.gemm(&GemmOp::scaled(1.0, weights, v, 1.0, sums))?,
                }
            }
        }
        Ok(())
    }

    /// Turns a row's scores for `block` into weights, and brings its state to their scale.
    #[inline(always)]
    unsafe fn weigh<V: Simd>(
        &self,
        row: usize,
        block: &Range<usize>,
        scores: *mut V::Real,
        mask: *mut V::Real,
        state: &mut [V::Real],
    ) {
        let ([head, query], len) = (self.place(row), block.len());
        let visible = self.op.visible.from_corner(0, block.start).columns(query, len);
        let [sums @ .., largest, total] = state else { unreachable!("a state ends in two numbers") };
        // SAFETY: the caller's promise; both rows have room for whole vectors.
        unsafe {
            if let Some(input) = &self.op.mask {
                rows::load::<V>(&input.view, [input.matrix_for(head), query, block.start], len, mask);
                for key in 0..len {
                    *scores.add(key) = *scores.add(key) + *mask.add(key);
                }
            }
            for hidden in [0..visible.start, visible.end..len.next_multiple_of(V::LANES)] {
                hidden.for_each(|key| *scores.add(key) = Stored::nearest(f64::NEG_INFINITY));
            }
            let scores = std::slice::from_raw_parts_mut(scores.cast::<V>(), len.div_ceil(V::LANES));
            let [larger, weight] = exponentiate(scores, *largest, |_| {});
            if larger > *largest {
                let decay = decay(*largest, larger);
                for sum in sums {
                    *sum = *sum * decay;
                }
                (*largest, *total) = (larger, *total * decay);
            }
            *total = *total + weight;
        }
    }

    unsafe fn merge<R: Float>(&self, into: Rows<R>, from: Rows<R>) {
        for row in 0..self.rows.len() {
            // SAFETY: the caller's promise.
            let [own, other] = unsafe { [Self::state(into, row), Self::state(from, row)] };
            let largest = [own[own.len() - 2], other[own.len() - 2]];
            let larger = if largest[0] > largest[1] { largest[0] } else { largest[1] };
            let decays = largest.map(|largest| decay(largest, larger));
            own.iter_mut().zip(other).for_each(|(own, other)| *own = *own * decays[0] + *other * decays[1]);
            own[own.len() - 2] = larger;
        }
    }

    unsafe fn finish<V: Simd>(&self, states: Rows<V::Real>) {
        // SAFETY: the caller's promise.
        unsafe {
            V::enable(
                #[inline(always)]
                || {
                    for row in 0..self.rows.len() {
                        let (state, [head, query]) = (Self::state(states, row), self.place(row));
                        let total = state[state.len() - 1];
                        for sum in &mut *state {
                            *sum = if total == V::Real::ZERO { total } else { *sum / total };
                        }
                        rows::store::<V>(state.as_ptr(), self.op.out.cols(), &self.op.out, [head, query, 0]);
                    }
                },
            );
        }
    }
}

/// What weights shrink by when the largest score grows.
fn decay<R: Float>(from: R, to: R) -> R {
    R::nearest((from.widen() - to.widen()).exp())
}
