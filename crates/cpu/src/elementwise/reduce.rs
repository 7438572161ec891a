//! Reductions.
//!
//! A *block* is a run of tiles along the reduced axes. They are merged element by element into one tile, which is
//! then folded in halves. If a result has several blocks, their partial results are reduced in the same way. The
//! blocks depend only on the shape, so the bits don't depend on the threads.
//!
//! Every `unsafe` function here needs that `V` can run and is the vector for the program.

use orthant_core::backend::{Part, Program, Real, ReduceOp, Reduction, Stored, View};

use super::Grid;
use super::interpreter::{Buffer, Interpreter, lengths, store, tile_shape};
use super::prefetch::Prefetcher;
use crate::Result;
use crate::backend::Cpu;
use crate::memory::{Scratch, address, dense_view};
use crate::rows::for_each_vector;
use crate::simd::{Float, MOST_LANES, Simd, functions};

/// The tiles of a block, and so the longest chain of additions.
const BLOCK_TILES: usize = 256;
/// Blocks grow if there would be more partial results than this.
const MOST_PARTIALS: usize = 1 << 22;

/// `count` is what a mean divides by.
pub unsafe fn run<V: Simd>(cpu: &Cpu, op: &ReduceOp<'_>, count: f64) -> Result<()> {
    let (tile, shape) = (tile_shape(&op.program, op.shape), op.shape);
    let (mut block, mut tiles) = (tile, 1);
    // A position is no value to reduce again, and finding one rounds nothing.
    let most = match op.reduction {
        Reduction::ArgMax => usize::MAX,
        _ => BLOCK_TILES.max((count / MOST_PARTIALS.div_ceil(op.out.len()) as f64) as usize),
    };
    for axis in [2, 1].into_iter().filter(|&axis| op.reduced[axis]) {
        let own = shape[axis].div_ceil(tile[axis]).min(most / tiles);
        (block[axis], tiles) = (own * tile[axis], tiles * own);
    }
    let blocks = Grid::new(shape, block);
    let partials = [0, 1, 2].map(|axis| if op.reduced[axis] { blocks.counts[axis] } else { shape[axis] });
    let reduce_blocks = |to: View<'_>, count: f64| {
        cpu.share_tiles(blocks.len(), tiles, &|numbers| {
            let (mut room, mut own) = ([Buffer::UNSET; _], [Buffer::UNSET; _]);
            let axis = if tiles > 1 { Grid::new(block, tile).fastest_axis() } else { blocks.fastest_axis() };
            let axis = (tiles * numbers.len() > 1).then_some(axis);
            let mut reducer = Reducer::new(
                op,
                Interpreter::<V>::new(&op.program, tile, axis, None, &mut room),
                tile,
                &mut own,
            );
            for part in blocks.cells(numbers) {
                let place = [0, 1, 2].map(|axis| match op.reduced[axis] {
                    true => part[axis].start / block[axis]..part[axis].start / block[axis] + 1,
                    false => part[axis].clone(),
                });
                // SAFETY: the caller's promise; each block has its own results.
                unsafe { reducer.reduce(part, count, to.part(&place)) };
            }
        });
    };
    if partials == op.out.shape {
        reduce_blocks(op.out, count);
        return Ok(());
    }
    let scratch = Scratch::take(V::Real::FORMAT.bytes_of(partials))?;
    let partial = dense_view(scratch.at(0), V::Real::FORMAT, partials);
    reduce_blocks(partial, 1.0);
    let program = Program::load(op.program.real, partial.into());
    // SAFETY: the caller's promise.
    unsafe { run::<V>(cpu, &ReduceOp { program, shape: partials, ..*op }, count) }
}

struct Reducer<'a, V: Simd> {
    op: &'a ReduceOp<'a>,
    interpreter: Interpreter<'a, V>,
    tile: [usize; 3],
    merged: *mut V::Real,
    results: *mut V::Real,
    /// A norm's second try, or an argmax's positions.
    other: *mut V::Real,
}

impl<'a, V: Simd> Reducer<'a, V> {
    fn new(
        op: &'a ReduceOp<'a>,
        interpreter: Interpreter<'a, V>,
        tile: [usize; 3],
        room: &'a mut [Buffer; 3],
    ) -> Self {
        let [merged, results, other] =
            room.each_mut().map(|buffer| buffer.cleared::<V>(tile.iter().product(), 2));
        Self { op, interpreter, tile, merged, results, other }
    }

    unsafe fn reduce(&mut self, block: Part, count: f64, to: View<'_>) {
        let (tiles, results) = (Grid::over(block, self.tile), self.results);
        // SAFETY: the caller's promise; there is a result for each element of `to`.
        unsafe {
            match self.op.reduction {
                Reduction::Sum | Reduction::Mean => self.fold::<SUM>(&tiles, 1.0, results),
                Reduction::Product => self.fold::<PRODUCT>(&tiles, 1.0, results),
                Reduction::Smallest => self.fold::<SMALLEST>(&tiles, 1.0, results),
                Reduction::Largest => self.fold::<LARGEST>(&tiles, 1.0, results),
                Reduction::Norm => self.norms(&tiles, to.len()),
                Reduction::ArgMax => return self.argmax(&tiles, to),
            }
            if self.op.reduction == Reduction::Mean {
                let count = V::Real::nearest(count);
                std::slice::from_raw_parts_mut(results, to.len())
                    .iter_mut()
                    .for_each(|sum| *sum = *sum / count);
            }
            store::<V>(results, to, Prefetcher::idle(results.cast()));
        }
    }

    /// Plain squares nearly always do. Those that overflowed or underflowed are added again, scaled.
    unsafe fn norms(&mut self, tiles: &Grid, len: usize) {
        let (least, scale): (f64, f64) = match V::Real::FORMAT.real() {
            Real::F32 => (2f64.powi(-80), 2f64.powi(90)),
            Real::F64 => (2f64.powi(-900), 2f64.powi(600)),
        };
        let (least, mut has_extremes) = (V::Real::nearest(least), [false; 2]);
        // SAFETY: the caller's promise; both buffers hold `len` results.
        unsafe {
            self.fold::<SQUARES>(tiles, 1.0, self.results);
            let norms = std::slice::from_raw_parts_mut(self.results, len);
            V::enable(
                #[inline(always)]
                || {
                    for squares in norms.iter_mut() {
                        has_extremes =
                            [has_extremes[0] | (*squares < least), has_extremes[1] | !squares.is_finite()];
                        *squares = if *squares < least { -V::Real::ONE } else { squares.sqrt() };
                    }
                },
            );
            for (is_small, scale) in [(true, scale), (false, 1.0 / scale)] {
                if has_extremes[usize::from(!is_small)] {
                    self.fold::<SQUARES>(tiles, scale, self.other);
                    for (index, norm) in norms.iter_mut().enumerate() {
                        if (is_small && *norm < V::Real::ZERO) || (!is_small && !norm.is_finite()) {
                            *norm = (*self.other.add(index)).sqrt() / V::Real::nearest(scale);
                        }
                    }
                }
            }
        }
    }

    /// Writes the block's results in row-major order. `scale` is for `SQUARES`.
    unsafe fn fold<const HOW: u8>(&mut self, tiles: &Grid, scale: f64, results: *mut V::Real) {
        let (merged, [_, down, across]) = (self.merged, self.op.reduced);
        let [depth, height, width] = [0, 1, 2].map(|axis| tiles.whole[axis].len().min(self.tile[axis]));
        // SAFETY: the caller's promise. The first tile is the largest, and every range is within it.
        unsafe {
            V::enable(
                #[inline(always)]
                || {
                    let scale = V::splat(Stored::nearest(scale));
                    for (number, part) in tiles.cells(0..tiles.len()).enumerate() {
                        let ((values, mut prefetcher), [_, rows, cols]) =
                            (self.interpreter.run(&part), lengths(&part));
                        let (runs, len) = if cols == width { (1, depth * rows * cols) } else { (rows, cols) };
                        for run in 0..runs {
                            let (to, from) = (merged.add(run * width), values.add(run * cols));
                            for_each_vector::<V>(
                                len,
                                #[inline(always)]
                                |at, count| {
                                    let value = V::load(from.add(at));
                                    let value = if HOW == SQUARES {
                                        (value * scale) * (value * scale)
                                    } else {
                                        value
                                    };
                                    let value = if number == 0 {
                                        value
                                    } else {
                                        join::<V, HOW>(V::load(to.add(at)), value)
                                    };
                                    value.store_to(to.add(at), count);
                                    prefetcher.advance();
                                },
                            );
                        }
                    }
                    let (mut rows, mut pitch) = (depth * height, width);
                    if down {
                        (0..depth).for_each(
                            #[inline(always)]
                            |matrix| halve::<V, HOW>(merged.add(matrix * height * width), height, width, 1),
                        );
                        (rows, pitch) = (depth, height * width);
                    }
                    if across {
                        fold_rows::<V, HOW>(merged, [rows, width], pitch, results);
                    } else {
                        (0..rows).for_each(|row| {
                            results.add(row * width).copy_from_nonoverlapping(merged.add(row * pitch), width)
                        });
                    }
                },
            );
        }
    }

    unsafe fn argmax(&mut self, tiles: &Grid, to: View<'_>) {
        let (best, positions) = (self.results, self.other.cast::<u32>());
        let ([row_step, col_step], [_, height, width]) = (self.op.position_strides(), to.shape);
        let [_, down, across] = self.op.reduced.map(|is_reduced| usize::from(!is_reduced));
        // SAFETY: the caller's promise; both buffers have an element for each of `to`'s.
        unsafe {
            (0..to.len())
                .for_each(|at| (*best.add(at), *positions.add(at)) = (Stored::nearest(f64::NEG_INFINITY), 0));
            for part in tiles.cells(0..tiles.len()) {
                let (mut values, [depth, rows, cols]) = (self.interpreter.run(&part).0, lengths(&part));
                for [matrix, row] in (0..depth).flat_map(|matrix| (0..rows).map(move |row| [matrix, row])) {
                    for col in 0..cols {
                        let (value, at) =
                            (*values.add(col), (matrix * height + row * down) * width + col * across);
                        if value < *best.add(at) {
                            continue;
                        }
                        let position =
                            ((part[1].start + row) * row_step + (part[2].start + col) * col_step) as u32;
                        let is_nan = [value, *best.add(at)].map(|own| own.widen().is_nan());
                        let is_tied = value == *best.add(at) || is_nan == [true; 2];
                        if (is_tied && position < *positions.add(at)) || (!is_tied && !is_nan[1]) {
                            (*best.add(at), *positions.add(at)) = (value, position);
                        }
                    }
                    values = values.add(cols);
                }
            }
            for at in 0..to.len() {
                *address(&to, [at / width / height, at / width % height, at % width]) = *positions.add(at);
            }
        }
    }
}

const SUM: u8 = 0;
const SQUARES: u8 = 1;
const PRODUCT: u8 = 2;
const SMALLEST: u8 = 3;
const LARGEST: u8 = 4;

#[inline(always)]
fn join<V: Simd, const HOW: u8>(a: V, b: V) -> V {
    match HOW {
        PRODUCT => a * b,
        SMALLEST => functions::min(a, b),
        LARGEST => functions::max(a, b),
        _ => a + b,
    }
}

/// Joins the later half of `count` runs of `len` to the earlier, again and again, until at most `most` are left.
#[inline(always)]
unsafe fn halve<V: Simd, const HOW: u8>(values: *mut V::Real, mut count: usize, len: usize, most: usize) {
    while count > most {
        let kept = count.div_ceil(2).max(most);
        for_each_vector::<V>(
            (count - kept) * len,
            #[inline(always)]
            // SAFETY: the caller's promise that the runs are in a buffer, which has vectors to spare.
            |at, lanes| unsafe {
                let joined = join::<V, HOW>(V::load(values.add(at)), V::load(values.add(kept * len + at)));
                joined.store_to(values.add(at), lanes);
            },
        );
        count = kept;
    }
}

/// Reduces each row. Rows are halved down to one vector, and a square of them is transposed to finish together.
#[inline(always)]
unsafe fn fold_rows<V: Simd, const HOW: u8>(
    values: *mut V::Real,
    [rows, cols]: [usize; 2],
    pitch: usize,
    results: *mut V::Real,
) {
    // SAFETY: the caller's promise. Spare lanes repeat the last row, and land in the spare vector of `results`.
    unsafe {
        for first in (0..rows).step_by(V::LANES) {
            for row in (first..rows.min(first + V::LANES)).filter(|_| cols > V::LANES) {
                halve::<V, HOW>(values.add(row * pitch), cols, 1, V::LANES);
            }
            let mut square = [V::splat(V::Real::ZERO); MOST_LANES];
            for (index, row) in square.iter_mut().enumerate().take(V::LANES) {
                *row = V::load(values.add((first + index).min(rows - 1) * pitch));
            }
            Simd::transpose(&mut square);
            let mut apart = V::LANES / 2;
            while apart > 0 {
                for col in 0..apart {
                    if col + apart < cols {
                        square[col] = join::<V, HOW>(square[col], square[col + apart]);
                    }
                }
                apart /= 2;
            }
            square[0].store(results.add(first));
        }
    }
}
