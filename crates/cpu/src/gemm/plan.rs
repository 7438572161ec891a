//! Chooses a kernel, its blocks, and how threads share the work. It depends only on its arguments.

use std::ops::Range;

use orthant_core::backend::{GemmOp, View};

use super::blocked::PACKED_A_ROWS;
use super::microkernel::TILE_ROWS;

/// Up to this many rows, B is read once and in place.
const GEMV_ROWS: usize = 16;
/// A matrix of B this small stays in cache as it lies, so packing it gains nothing.
pub const UNPACKED_BYTES: usize = 48 << 10;
/// The least work, in vector multiply-adds, that repays waking a thread.
const WORK_A_THREAD: f64 = 10e3;
/// What it costs, in multiply-adds, that a row of the output has a cache line in two threads' blocks.
const CONTESTED_LINE_WORK: u128 = 8192;
/// The block of B for a fast third-level cache, and the rows of A that repay writing it out there.
const LEVEL_3_BLOCK_BYTES: usize = 1 << 20;
const LEVEL_3_ROWS: usize = 512;
/// All threads' packed blocks together stay under this.
const PACKED_BYTES_IN_ALL: usize = 16 << 20;

/// How many times as long a task takes on a chip's slow cores as on its fast ones.
const SLOWNESS: usize = 3;

/// What a plan needs to know of the processor.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub lanes: usize,
    pub tile_cols: usize,
    pub level_2_bytes: usize,
    pub has_fast_level_3: bool,
    pub has_slow_cores: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    Blocked,
    Dot,
}

/// The largest block that a thread works on at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocking {
    pub height: usize,
    /// A multiple of the tile's columns.
    pub width: usize,
    pub depth: usize,
    pub packs_a: bool,
    pub packs_b: bool,
    /// Whether unfinished sums can wait in the output.
    pub sums_in_output: bool,
}

/// The output in tasks of `size`: matrices, rows and columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    shape: [usize; 3],
    size: [usize; 3],
}

impl Grid {
    fn counts(&self) -> [usize; 3] {
        [0, 1, 2].map(|axis| self.shape[axis].div_ceil(self.size[axis]))
    }

    pub fn tasks(&self) -> usize {
        self.counts().iter().product()
    }

    pub fn task(&self, index: usize) -> [Range<usize>; 3] {
        let [_, down, across] = self.counts();
        let position = [index / (down * across), index / across % down, index % across];
        [0, 1, 2].map(|axis| {
            let start = position[axis] * self.size[axis];
            start..self.shape[axis].min(start + self.size[axis])
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    pub kernel: Kernel,
    pub blocking: Blocking,
    pub grid: Grid,
}

/// Whether `op` runs better as its transpose: a GEMV wants its few rows in A, and any other
/// product wants the output's rows contiguous.
pub fn prefers_transpose(op: &GemmOp<'_>) -> bool {
    let [_, m, n, k] = op.dimensions();
    let streams = |weights: &View<'_>| weights.has_contiguous_rows() || weights.t().has_contiguous_rows();
    if m <= GEMV_ROWS && n > m && k > GEMV_ROWS && streams(&op.b.view) {
        return false;
    }
    // With a short k, the microkernel already reads the rows of A in place.
    let few_columns = if k >= 16 * n { GEMV_ROWS } else { 2 };
    (n <= few_columns && m > n && streams(&op.a.view)) || (n > 1 && m > 1 && !op.out.runs_along_rows())
}

/// How many threads the work repays, counting memory traffic too.
pub fn deserved_threads(op: &GemmOp<'_>, target: &Target) -> usize {
    let [batch, m, n, k] = op.dimensions().map(|len| len as f64);
    let moved = 8.0 * (m * k + k * n + m * n);
    (batch * ((m * n * k + moved) / target.lanes as f64 + 100.0) / WORK_A_THREAD) as usize
}

/// The number of split-K slices, which is more than 1 if the output is too small to share well.
pub fn split_k(op: &GemmOp<'_>, target: &Target, threads: usize) -> usize {
    let ([batch, m, n, k], b) = (op.dimensions(), &op.b.view);
    // Threads that share each row of streaming weights would get runs too short for memory to keep up.
    let has_short_rows = b.has_contiguous_rows() && n / threads < (16 << 10) / b.format.bytes();
    if batch == 1 && m <= 2 && has_short_rows && k >= 32 * m * threads * threads {
        return threads;
    }
    let shares =
        batch.saturating_mul(m.div_ceil(2 * PACKED_A_ROWS)).saturating_mul(n.div_ceil(2 * target.tile_cols));
    if shares < threads { threads.min(k / 1024).max(1) } else { 1 }
}

/// The size of equal parts of `len` that are at most `most`, rounded up to a multiple of `unit`.
fn even_parts(len: usize, most: usize, unit: usize) -> usize {
    len.div_ceil(len.div_ceil(most).max(1)).max(1).next_multiple_of(unit)
}

fn is_in_place(view: &View<'_>) -> bool {
    view.format == view.format.real().format() && view.has_contiguous_rows()
}

/// The reals of one thread's block of B.
fn cached_reals(op: &GemmOp<'_>, target: &Target, threads: usize) -> usize {
    // A larger block takes fewer passes over A and the output, which come from memory.
    let is_large = target.has_fast_level_3 && op.out.rows() >= LEVEL_3_ROWS;
    let bytes = if is_large { LEVEL_3_BLOCK_BYTES } else { target.level_2_bytes / 2 };
    bytes.min(PACKED_BYTES_IN_ALL / threads).max(64 << 10) / op.real().format().bytes()
}

pub fn plan(op: &GemmOp<'_>, target: &Target, threads: usize) -> Plan {
    let ([_, m, n, k], b) = (op.dimensions(), &op.b.view);
    let b_is_small = k.saturating_mul(n) <= UNPACKED_BYTES / b.format.bytes();
    let dots = m <= GEMV_ROWS
        && b.t().has_contiguous_rows()
        && (m <= 2 || k >= 8 * m)
        && (n == 1 || !b.has_contiguous_rows());
    if dots {
        let depth = even_parts(k, cached_reals(op, target, threads) / (m + 12), 16);
        return Plan { kernel: Kernel::Dot, ..in_blocks(op, target, threads, [m, 384, depth]) };
    }
    if m <= GEMV_ROWS && b.has_contiguous_rows() && !b_is_small {
        // A few rows of B at a time, each long enough for the processor to see the stream.
        let (depth, width) = match m {
            _ if n <= 4 * target.tile_cols => (64, 4 * target.tile_cols),
            1 | 2 => (8, 32768 / m),
            _ => (16, (16 << 10) / b.format.bytes() / m.div_ceil(TILE_ROWS)),
        };
        return in_blocks(op, target, threads, [m, width, depth]);
    }
    let mut plan = packed(op, target, threads, 16);
    plan.blocking.packs_b = !(b_is_small && b.has_contiguous_rows() && (is_in_place(b) || m <= GEMV_ROWS));
    plan
}

/// The plan that packs B, in blocks of k that start at multiples of `depth_unit`.
pub fn packed(op: &GemmOp<'_>, target: &Target, threads: usize, depth_unit: usize) -> Plan {
    let ([_, m, _, k], cached_reals) = (op.dimensions(), cached_reals(op, target, threads));
    let depth = even_parts(k, 2 * cached_reals.isqrt() * 3 / 4, depth_unit).min(k.max(1));
    let most_width = (cached_reals / depth).clamp(target.tile_cols, 2048);
    let height =
        if is_in_place(&op.out) { m } else { even_parts(m, cached_reals / most_width, PACKED_A_ROWS) };
    let mut plan =
        in_blocks(op, target, threads, [height, most_width / target.tile_cols * target.tile_cols, depth]);
    plan.blocking.packs_b = true;
    plan
}

/// The plan that reads B in place.
fn in_blocks(
    op: &GemmOp<'_>,
    target: &Target,
    threads: usize,
    [height, most_width, depth]: [usize; 3],
) -> Plan {
    let grid = share(op, target, most_width, threads);
    let width = even_parts(grid.size[2], most_width, target.tile_cols);
    let (packs_a, sums_in_output) = (!is_in_place(&op.a.view), is_in_place(&op.out));
    Plan {
        kernel: Kernel::Blocked,
        blocking: Blocking { height, width, depth, packs_a, packs_b: false, sums_in_output },
        grid,
    }
}

/// The grid that finishes soonest, when each task also pays to fetch its rows of A and to pack its
/// columns of B.
fn share(op: &GemmOp<'_>, target: &Target, most_width: usize, threads: usize) -> Grid {
    let shape @ [batch, m, n] = op.out.shape;
    if threads == 1 {
        return Grid { shape, size: shape };
    }
    if batch >= 4 * threads {
        return Grid { shape, size: [batch.div_ceil(8 * threads), m, n] };
    }
    let fewest_across = n.div_ceil(most_width);
    // Threads take tasks as they come free, but the last may fall to a slow core. So more, smaller tasks end sooner.
    let (late, waves): (_, &[_]) =
        if target.has_slow_cores { (SLOWNESS - 1, &[1, 2, 4, 8, 16]) } else { (0, &[1, 2, 3, 4]) };
    let grids = (fewest_across..=fewest_across + threads).flat_map(|across| {
        waves.iter().map(move |waves| {
            let across =
                if m <= GEMV_ROWS && late > 0 { across.max(waves * threads / batch) } else { across };
            let down = if m <= GEMV_ROWS { 1 } else { (waves * threads / (batch * across)).max(1) };
            let rows = m.div_ceil(down).next_multiple_of(TILE_ROWS);
            Grid { shape, size: [1, rows, n.div_ceil(across).next_multiple_of(target.tile_cols)] }
        })
    });
    let time = |grid: &Grid| {
        let [_, rows, cols] = grid.size.map(|len| len as u128);
        let contested =
            if grid.size[2] < n { CONTESTED_LINE_WORK / op.a.view.cols().max(1) as u128 } else { 0 };
        (grid.tasks().div_ceil(threads) + late) as u128 * (rows * cols + (4 + contested) * rows + 16 * cols)
    };
    grids.min_by_key(time).expect("there is always a candidate")
}

#[cfg(test)]
mod tests {
    use orthant_core::backend::Format;

    use super::*;
    use crate::gemm::blocked::Buffers;
    use crate::memory::dense_view;

    const TARGET: Target = Target {
        lanes: 16,
        tile_cols: 64,
        level_2_bytes: 2 << 20,
        has_fast_level_3: false,
        has_slow_cores: false,
    };

    fn product(format: Format, [m, n, k]: [usize; 3], b_transposed: bool) -> GemmOp<'static> {
        let view = |rows, cols| dense_view(std::ptr::dangling_mut(), format, [1, rows, cols]);
        GemmOp::scaled(
            1.0,
            view(m, k),
            if b_transposed { view(n, k).t() } else { view(k, n) },
            0.0,
            view(m, n),
        )
    }

    #[test]
    fn gemv_never_packs_its_weights() {
        for format in Format::FLOATS {
            for (m, b_transposed) in (1..=16).flat_map(|m| [(m, false), (m, true)]) {
                let op = product(format, [m, 14336, 4096], b_transposed);
                assert!(!prefers_transpose(&op) && prefers_transpose(&op.t()));
                assert!(!plan(&op, &TARGET, 8).blocking.packs_b);
            }
        }
    }

    #[test]
    fn workspace_is_under_64_mib_for_any_size_and_up_to_128_threads() {
        for threads in [1, 2, 16, 64, 128] {
            for size in [[2048; 3], [1 << 20; 3], [1 << 24, 1 << 16, 8], [1, 1 << 24, 64], [2, 1 << 24, 64]] {
                let blocking = plan(&product(Format::F16, size, size[0] > 2), &TARGET, threads).blocking;
                assert!(Buffers::new(&blocking).len * 4 * threads < 64 << 20, "{threads} {size:?}");
            }
        }
    }

    #[test]
    fn slow_cores_hold_up_little() {
        let uneven = Target { has_slow_cores: true, ..TARGET };
        for (size, b_transposed) in [([2048; 3], false), ([1, 4096, 4096], true)] {
            // Four fast cores and four slow ones, each of which takes the next task as it comes free.
            let time = |target| {
                let (grid, mut free_at) =
                    (plan(&product(Format::F32, size, b_transposed), target, 8).grid, [0; 8]);
                for task in 0..grid.tasks() {
                    let core = (0..8).min_by_key(|&core| free_at[core]).unwrap();
                    let work: usize = grid.task(task).iter().map(Range::len).product();
                    free_at[core] += work * if core < 4 { 1 } else { SLOWNESS };
                }
                free_at.into_iter().max().unwrap() as f64
            };
            let ideal = (size[0] * size[1]) as f64 / (4.0 + 4.0 / SLOWNESS as f64);
            assert!(time(&uneven) < 1.2 * ideal && time(&uneven) <= time(&TARGET), "{size:?}");
        }
    }

    #[test]
    fn every_thread_gets_a_task_and_small_work_gets_none() {
        for threads in [2, 3, 16, 64] {
            assert!(plan(&product(Format::F32, [2048; 3], false), &TARGET, threads).grid.tasks() >= threads);
        }
        assert!(deserved_threads(&product(Format::F32, [40; 3], false), &TARGET) < 2);
    }
}
