//! How the GPU backends give maps and reductions to threads. Everything here depends only on its arguments.
//!
//! A thread interprets the program once for 16 elements: four *quads* of four columns, which follow one another
//! along one axis. A workgroup's threads form a box of matrices, rows and quads, and cover one *patch* at a time.
//! In a reduction a workgroup loops over patches. Where several share a result, each leaves a partial state,
//! and a second kernel merges those in a fixed order.

use bytemuck::{Pod, Zeroable};

use super::params::kernel_params;
use crate::backend::program::{MOST_STEPS, Source, Step};
use crate::backend::{Input, Program, Real, ReduceOp, Reduction, View};

/// The most patches that a workgroup should reduce, and so the longest chain of additions.
pub const MOST_ROUNDS: usize = 256;

/// The threads in a workgroup of the kernel that merges partial states.
pub const MERGING_THREADS: usize = 128;

kernel_params! {
    /// A program's steps, and the place of each thread. Each short array has the batch, the rows and the columns.
    #[derive(Pod, Zeroable)]
    pub struct Pass {
        /// From the lowest byte: the op, the kind of source, the source's index, and the slot plus 2 if swapped.
        steps: [[u32; 4]; MOST_STEPS / 4],
        /// Then the number of steps.
        shape: [u32; 4],
        /// The base-2 logarithms of the box of threads.
        threads: [u32; 4],
        /// The elements of a patch.
        extent: [u32; 4],
        /// The elements from one of a thread's quads to the next. Only one of them is not zero.
        apart: [u32; 4],
        /// The workgroups.
        grid: [u32; 4],
        /// The iota's strides, and then its first value.
        iota: [u32; 4],
    }

    /// What a reduction adds to that.
    #[derive(Pod, Zeroable)]
    pub struct Folding {
        /// The results' shape, and then their number.
        results: [u32; 4],
        /// How far an argmax's position moves along each axis, and then its first value.
        position: [u32; 4],
        /// A `Reduction`.
        reduction: u32,
        /// The reduced axes: 1 for the rows, plus 2 for the columns.
        axes: u32,
        /// The partial states of each result.
        splits: u32,
        /// The threads of the second kernel that share a result.
        ways: u32,
    }
}

/// The names of the kinds of source, in the order of their numbers.
pub const SOURCES: &[&str] = &["NoSource", "FromInput", "FromConstant", "FromSlot", "FromIota"];

fn encode(Step { op, source, is_swapped, slot }: Step) -> u32 {
    let (kind, index) = match source {
        None => (0, 0),
        Some(Source::Input(index)) => (1, index),
        Some(Source::Constant(index)) => (2, index),
        Some(Source::Slot(index)) => (3, index),
        Some(Source::Iota) => (4, 0),
    };
    u32::from_le_bytes([op as u8, kind, index, slot + 2 * u8::from(is_swapped)])
}

/// What a device offers one of these kernels.
#[derive(Clone, Copy, Debug)]
pub struct Device {
    /// The threads of a workgroup: a power of two, and at least 32.
    pub threads: usize,
    /// Its SMs, or their like.
    pub sms: usize,
    /// The most partial states that its workspace holds.
    pub states: usize,
}

/// How workgroups cover some work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    shape: [usize; 3],
    /// Along each axis, in powers of two.
    threads: [usize; 3],
    /// The axis along which a thread's quads lie.
    axis: usize,
    grid: [usize; 3],
}

impl Plan {
    /// The box has at most `widest` threads along a row.
    fn new(
        program: &Program<'_>,
        shape: [usize; 3],
        [_, down, across]: [bool; 3],
        threads: usize,
        widest: usize,
    ) -> Self {
        let [batch, rows, cols] = shape;
        let (quads, widest) = (cols.div_ceil(4), if program.transposes() { 8 } else { widest });
        let axis = match () {
            // A thread's 16 values then make four results, whichever axes are reduced.
            () if down && !across => 1,
            () if (quads >= 128 && !program.transposes()) || (batch, rows) == (1, 1) => 2,
            () if rows >= 4 || program.has_groups() => 1,
            () => 0,
        };
        let (mut box_, mut left) = ([1; 3], threads);
        for (own, len) in [(2, quads), (1, rows), (0, usize::MAX)] {
            let wanted = if own == axis { len.div_ceil(4) } else { len };
            box_[own] = wanted.min(left).min(if own == 2 { widest } else { threads }).next_power_of_two();
            left /= box_[own];
        }
        let mut plan = Self { shape, threads: box_, axis, grid: [1; 3] };
        plan.grid = plan.patches();
        plan
    }

    /// A workgroup for each patch.
    pub fn map(program: &Program<'_>, shape: [usize; 3], threads: usize) -> Self {
        Self::new(program, shape, [false; 3], threads, threads)
    }

    /// Enough workgroups to fill `device`, where there is room for their partial states.
    pub fn reduction(program: &Program<'_>, shape: [usize; 3], reduced: [bool; 3], device: &Device) -> Self {
        let [batch, rows, cols] = shape;
        let results: usize = (0..3).filter(|&axis| !reduced[axis]).map(|axis| shape[axis]).product();
        let wanted_threads = device.sms * 1024;
        let widest = match reduced {
            // A row gets more than a warp only if there are few rows.
            [_, false, true] => {
                // Folding costs as much as several rounds, so a thread takes a few quads even of a short row.
                let least = (cols / 16).clamp(1, 32);
                1 << (wanted_threads / (batch * rows)).max(least).ilog2()
            }
            [_, true, false] => (device.threads / rows.div_ceil(4).next_power_of_two()).max(32),
            _ => device.threads,
        };
        let mut plan = Self::new(program, shape, reduced, device.threads, widest);
        let patches = plan.patches();
        let count = |is_reduced| {
            (0..3)
                .filter(|&axis| reduced[axis] == is_reduced)
                .map(|axis| patches[axis])
                .fold(1, usize::saturating_mul)
        };
        let (rounds, kept) = (count(true), count(false));
        // A second kernel costs about as much as a few rounds.
        let filling = if rounds <= 4 { 1 } else { wanted_threads / device.threads / kept };
        let mut splits = filling.max(rounds.div_ceil(MOST_ROUNDS)).min(device.states / results).max(1);
        for axis in [1, 2].into_iter().filter(|&axis| reduced[axis]) {
            // The workgroups then have the same number of rounds, or one fewer.
            plan.grid[axis] = patches[axis].div_ceil(patches[axis].div_ceil(splits));
            splits /= plan.grid[axis];
        }
        plan
    }

    fn patch(&self) -> [usize; 3] {
        [0, 1, 2].map(|axis| {
            self.threads[axis] * if axis == 2 { 4 } else { 1 } * if axis == self.axis { 4 } else { 1 }
        })
    }

    fn patches(&self) -> [usize; 3] {
        [0, 1, 2].map(|axis| self.shape[axis].div_ceil(self.patch()[axis]))
    }

    /// The size of the grid.
    pub fn workgroups(&self) -> usize {
        self.grid.iter().product()
    }

    /// The most patches that one workgroup takes.
    pub fn rounds(&self) -> usize {
        (0..3).map(|axis| self.patches()[axis].div_ceil(self.grid[axis])).fold(1, usize::saturating_mul)
    }

    /// If the kernel for plain sums can run `op` on `input`, its program's only one: the axis along which each
    /// workgroup's patches follow one another, and the elements from one to the next.
    pub fn plain_sum(&self, op: &ReduceOp<'_>, Input { view, .. }: Input<'_>) -> Option<(usize, usize)> {
        let loops = |axis: usize| self.grid[axis] < self.patches()[axis];
        let axis = if loops(1) { 1 } else { 2 };
        let suits = matches!(op.reduction, Reduction::Sum | Reduction::Mean | Reduction::Norm)
            && (op.program.real == Real::F32 && view.format.is_float())
            && (view.has_rows_aligned_to(4) && self.shape[2].is_multiple_of(4))
            && !(loops(1) && loops(2));
        suits.then(|| (axis, self.grid[axis] * self.patch()[axis]))
    }

    /// How far apart a thread's quads are in `view`, in elements.
    pub fn step_through(&self, view: &View<'_>) -> isize {
        view.strides[self.axis].wrapping_mul((self.patch()[self.axis] / 4) as isize)
    }

    /// The parameters, for the part of the program's work that starts at `corner`.
    pub fn pass(&self, program: &Program<'_>, corner: [usize; 3]) -> Pass {
        let words = |[a, b, c]: [usize; 3], last: usize| [a, b, c, last].map(|word| word as u32);
        let mut steps = [[0; 4]; MOST_STEPS / 4];
        steps
            .as_flattened_mut()
            .iter_mut()
            .zip(&program.steps)
            .for_each(|(word, &step)| *word = encode(step));
        Pass {
            steps,
            shape: words(self.shape, program.steps.len()),
            threads: words(self.threads.map(|len| len.ilog2() as usize), 0),
            extent: words(self.patch(), 0),
            apart: words([0, 1, 2].map(|axis| if axis == self.axis { self.patch()[axis] / 4 } else { 0 }), 0),
            grid: words(self.grid, 0),
            iota: program
                .iota
                .map_or([0; 4], |iota| words(iota.strides.map(isize::cast_unsigned), iota.place(corner))),
        }
    }

    /// Likewise, for a reduction.
    pub fn folding(&self, op: &ReduceOp<'_>, corner: [usize; 3]) -> Folding {
        let [batch, rows, cols] = [0, 1, 2].map(|axis| if op.reduced[axis] { 1 } else { self.shape[axis] });
        let splits: usize = (1..3).filter(|&axis| op.reduced[axis]).map(|axis| self.grid[axis]).product();
        let ([down, across], results) = (op.position_strides(), batch * rows * cols);
        let most_ways = if results <= 64 { MERGING_THREADS } else { MERGING_THREADS / 8 };
        Folding {
            results: [batch, rows, cols, results].map(|len| len as u32),
            position: [0, down, across, corner[1] * down + corner[2] * across].map(|word| word as u32),
            reduction: op.reduction as u32,
            axes: u32::from(op.reduced[1]) + 2 * u32::from(op.reduced[2]),
            splits: splits as u32,
            ways: splits.div_ceil(4).next_power_of_two().min(most_ways) as u32,
        }
    }
}

impl Folding {
    /// The size of the second kernel's grid.
    pub fn merging_workgroups(&self) -> usize {
        (self.results[3] as usize).div_ceil(MERGING_THREADS / self.ways as usize)
    }
}

/// Into how many classes a scatter sorts the rows of `out`, by their remainders: a power of two. A thread has one
/// class and one column, and reads every index, so that no two threads add to one element.
pub fn scatter_classes([batch, rows, cols]: [usize; 3], sms: usize) -> usize {
    (512 * sms / (batch * cols)).clamp(rows.div_ceil(1 << 14), rows).next_power_of_two()
}

#[cfg(test)]
mod tests {
    use std::ptr::NonNull;

    use super::*;
    use crate::backend::{Format, HostPointer, Memory, Real};

    #[test]
    fn a_reduction_fills_the_device_and_fits_its_workspace() {
        let device = Device { threads: 256, sms: 132, states: 1 << 20 };
        for shape in [[1, 4096, 4096], [1, 1_000_000, 8], [1, 8, 1 << 30], [50_000, 8, 8]] {
            let view = View::dense(Memory::Host(HostPointer(NonNull::dangling())), Format::F32, shape);
            for reduced in [[false, true, false], [false, false, true], [false, true, true]] {
                let plan = Plan::reduction(&Program::load(Real::F32, view.into()), shape, reduced, &device);
                let [results, splits] = [(shape, false), (plan.grid, true)].map(|(lens, of)| {
                    (0..3).filter(|&axis| reduced[axis] == of).map(|axis| lens[axis]).product::<usize>()
                });
                assert_eq!(plan.threads.iter().product::<usize>(), device.threads);
                assert!(splits == 1 || splits * results <= device.states, "{plan:?}");
                assert!(plan.workgroups() >= device.sms && plan.rounds() <= 2 * MOST_ROUNDS, "{plan:?}");
            }
        }
    }
}
