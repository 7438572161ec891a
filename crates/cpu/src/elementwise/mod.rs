//! Maps, reductions and gathers, and how threads share them.

mod interpreter;
mod prefetch;
mod reduce;
mod rows;

use std::ops::Range;

use orthant_core::backend::{ElementwiseOps, Input, Part, Program, ReduceOp, View};

use self::interpreter::{Buffer, Interpreter, store, tile_shape};
use crate::Result;
use crate::backend::Cpu;
use crate::simd::{Simd, with_simd};

/// The fewest tiles that repay waking a thread.
const TILES_A_THREAD: usize = 32;

// Each `unsafe` block below hands checked views to a kernel, with a vector type that `isa` can run.
impl ElementwiseOps for Cpu {
    fn map(&self, program: &Program<'_>, out: View<'_>) -> Result<()> {
        let grid = Grid::new(out.shape, tile_shape(program, out.shape));
        log::debug!("{} steps on {:?}: tiles of {:?}", program.steps.len(), out.shape, grid.cell);
        self.share_tiles(grid.len(), 1, &|tiles| {
            // SAFETY: see above.
            with_simd!(self.isa, program.real, V => unsafe { map::<V>(program, &grid, tiles, out) });
        });
        Ok(())
    }

    fn reduce(&self, op: &ReduceOp<'_>) -> Result<()> {
        log::debug!("{:?} of {} steps on {:?}: tiles", op.reduction, op.program.steps.len(), op.shape);
        // SAFETY: see above.
        with_simd!(self.isa, op.program.real, V => unsafe { reduce::run::<V>(self, op, op.count()) })
    }

    fn gather_rows(&self, table: Input<'_>, indices: Input<'_>, out: View<'_>) -> Result<()> {
        log::debug!("a gather into {:?}: row by row", out.shape);
        // SAFETY: see above.
        self.threads.for_each_part(&out, &|part| unsafe { rows::gather(table, indices, out, &part) });
        Ok(())
    }

    fn scatter_add_rows(&self, from: Input<'_>, indices: Input<'_>, out: View<'_>) -> Result<()> {
        log::debug!("a scatter into {:?}: row by row", out.shape);
        // Threads take whole columns, so that each sum keeps its order.
        let strips = Grid::new(out.shape, [1, out.rows(), 256]);
        self.share_tiles(strips.len(), from.view.rows().div_ceil(4), &|strips_taken| {
            for part in strips.cells(strips_taken) {
                // SAFETY: see above.
                with_simd!(self.isa, out.format.real(), V => unsafe { rows::scatter_add::<V>(from, indices, out, &part) });
            }
        });
        Ok(())
    }
}

impl Cpu {
    /// Calls `run` on ranges that cover `count` items, each of which is as much work as `tiles` tiles.
    fn share_tiles(&self, count: usize, tiles: usize, run: &(dyn Fn(Range<usize>) + Sync)) {
        let workers = self.threads.up_to(count.saturating_mul(tiles) / TILES_A_THREAD);
        let share = count.div_ceil(if workers == 1 { 1 } else { 8 * workers });
        self.threads.for_each(workers, count.div_ceil(share), &|_, task| {
            run(task * share..count.min((task + 1) * share))
        });
    }
}

/// Some work cut into cells, which are numbered in row-major order.
#[derive(Clone, Debug)]
struct Grid {
    whole: Part,
    cell: [usize; 3],
    counts: [usize; 3],
}

impl Grid {
    fn new(shape: [usize; 3], cell: [usize; 3]) -> Self {
        Self::over(shape.map(|len| 0..len), cell)
    }

    fn over(whole: Part, cell: [usize; 3]) -> Self {
        let count = |axis: usize| {
            if whole[axis].len() <= cell[axis] { 1 } else { whole[axis].len().div_ceil(cell[axis]) }
        };
        Self { counts: [0, 1, 2].map(count), whole, cell }
    }

    fn len(&self) -> usize {
        self.counts.iter().product()
    }

    /// The axis along which most cells follow one another.
    fn fastest_axis(&self) -> usize {
        self.counts.iter().rposition(|&count| count > 1).unwrap_or(2)
    }

    fn cells(&self, numbers: Range<usize>) -> impl Iterator<Item = Part> {
        let ([_, down, across], first) = (self.counts, numbers.start);
        let mut at =
            if first == 0 { [0; 3] } else { [first / across / down, first / across % down, first % across] };
        numbers.map(move |_| {
            let part = [0, 1, 2].map(|axis| {
                let start = self.whole[axis].start + at[axis] * self.cell[axis];
                start..self.whole[axis].end.min(start + self.cell[axis])
            });
            at = match at {
                [matrix, row, col] if col + 1 < across => [matrix, row, col + 1],
                [matrix, row, _] if row + 1 < down => [matrix, row + 1, 0],
                [matrix, _, _] => [matrix + 1, 0, 0],
            };
            part
        })
    }
}

/// `V` can run, and is the vector for the program.
unsafe fn map<V: Simd>(program: &Program<'_>, grid: &Grid, tiles: Range<usize>, out: View<'_>) {
    let mut room = [Buffer::UNSET; _];
    let (axis, stored) = ((tiles.len() > 1).then(|| grid.fastest_axis()), out.into());
    let mut interpreter = Interpreter::<V>::new(program, grid.cell, axis, Some(&stored), &mut room);
    // SAFETY: the caller's promise. A tile is read whole before it is written, so `out` may be an input.
    grid.cells(tiles).for_each(|part| unsafe {
        let (values, prefetcher) = interpreter.run(&part);
        store::<V>(values, out.part(&part), prefetcher);
    });
}
