//! Launches maps, reductions and gathers.

use orthant_core::backend::program::{MOST_CONSTANTS, MOST_INPUTS};
use orthant_core::backend::{ElementwiseOps, Format, Input, Program, Real, ReduceOp, View};
use orthant_core::gpu::elementwise::{Device, Folding, MERGING_THREADS, Pass, Plan, scatter_classes};
use orthant_core::gpu::params::{Pointer, kernel_params};
use orthant_core::gpu::tiling::Patches;

use crate::Result;
use crate::backend::Cuda;
use crate::driver::{Grid, Start};
use crate::kernel::{ELEMENTWISE_THREADS, Kernel};
use crate::launcher::{Slot, WORKSPACE_BYTES};
use crate::params::Operand;

/// The shared memory that every card gives a block.
const SHARED_BYTES: usize = 48 << 10;

kernel_params! {
    pub struct ProgramParams {
        pass: Pass,
        inputs: [Operand; MOST_INPUTS],
        /// The elements from one of a thread's quads to the next, in each input.
        apart: [i64; MOST_INPUTS],
        /// The bits of a real each.
        constants: [u64; MOST_CONSTANTS],
        input_count: u32,
        /// The inputs and the slots, which lie in shared memory.
        held_count: u32,
    }

    pub struct MapParams {
        program: ProgramParams,
        out: Operand,
        out_apart: i64,
    }

    pub struct Results {
        folding: Folding,
        out: Operand,
        /// For each split, a state for each result.
        states: Pointer,
        /// What a mean divides by.
        count: f64,
    }

    pub struct ReduceParams {
        program: ProgramParams,
        results: Results,
    }

    pub struct SumParams {
        pass: Pass,
        results: Results,
        input: Operand,
        /// The elements from one of a thread's quads to the next, and from one round to the next.
        apart: i64,
        leap: i64,
        rounds: u32,
        /// The rows and the columns from the first round to the last.
        last: [u32; 2],
    }

    pub struct GatherParams {
        table: Operand,
        indices: Operand,
        out: Operand,
        batch: u32,
        rows: u32,
        cols: u32,
        lanes: u32,
        table_rows: u32,
        element_bytes: u32,
    }

    pub struct ScatterParams {
        rows: Operand,
        indices: Operand,
        out: Operand,
        batch: u32,
        count: u32,
        cols: u32,
        out_rows: u32,
        classes: u32,
    }
}

impl ProgramParams {
    fn new(program: &Program<'_>, plan: &Plan) -> Self {
        let mut params = Self {
            pass: plan.pass(program, [0; 3]),
            input_count: program.inputs.len() as u32,
            held_count: held_count(program) as u32,
            ..Self::default()
        };
        for (index, &input) in program.inputs.iter().enumerate() {
            (params.inputs[index], params.apart[index]) =
                (input.into(), plan.step_through(&input.view) as i64);
        }
        for (bits, &value) in params.constants.iter_mut().zip(&program.constants) {
            *bits = match program.real {
                Real::F32 => (value as f32).to_bits().into(),
                Real::F64 => value.to_bits(),
            };
        }
        params
    }
}

impl SumParams {
    /// If the kernel for plain sums can run `op`.
    fn new(op: &ReduceOp<'_>, plan: &Plan, results: Results) -> Option<Self> {
        let input = op.program.as_input()?;
        let ((axis, step), rounds) = (plan.plain_sum(op, input)?, plan.rounds());
        Some(Self {
            pass: plan.pass(&op.program, [0; 3]),
            results,
            input: input.into(),
            apart: plan.step_through(&input.view) as i64,
            leap: (input.view.strides[axis] as i64).wrapping_mul(step as i64),
            rounds: rounds as u32,
            last: [1, 2].map(|own| if own == axis { ((rounds - 1) * step) as u32 } else { 0 }),
        })
    }
}

/// There is at least one, whose room a reduction uses at its end.
fn held_count(program: &Program<'_>) -> usize {
    (program.inputs.len() + program.slots()).max(1)
}

/// The largest block that has room for each thread's inputs and slots.
fn block_for(program: &Program<'_>) -> Grid {
    let thread_bytes = held_count(program) * 16 * program.real.format().bytes();
    let threads = ELEMENTWISE_THREADS.min(1 << (SHARED_BYTES / thread_bytes).ilog2());
    Grid { blocks: 1, threads, shared_bytes: threads * thread_bytes, start: Start::ProgrammaticDependent }
}

/// The same bits as 8-byte elements, if its rows are whole, aligned quads of those.
fn as_long_words(view: View<'_>) -> Option<View<'_>> {
    let (each, [batch, rows, cols]) = (8 / view.format.bytes(), view.shape);
    (cols.is_multiple_of(4 * each) && view.has_rows_aligned_to(4 * each)).then(|| View {
        format: Format::F64,
        shape: [batch, rows, cols / each],
        strides: [view.strides[0] / each as isize, view.strides[1] / each as isize, 1],
        offset: view.offset / each,
        ..view
    })
}

impl ElementwiseOps for Cuda {
    fn map(&self, program: &Program<'_>, out: View<'_>) -> Result<()> {
        let block = block_for(program);
        let plan = Plan::map(program, out.shape, block.threads);
        let params = MapParams {
            program: ProgramParams::new(program, &plan),
            out: out.into(),
            out_apart: plan.step_through(&out) as i64,
        };
        let grid = Grid { blocks: plan.workgroups(), ..block };
        // SAFETY: these are the kernel's parameters, and it takes any views.
        unsafe { self.launcher()?.launch_grid(Kernel::Map(program.real), &grid, &params) }
    }

    fn reduce(&self, op: &ReduceOp<'_>) -> Result<()> {
        let ReduceOp { reduction: _, program, shape, reduced, out } = op;
        let (block, state_bytes) = (block_for(program), 2 * program.real.format().bytes());
        let device =
            Device { threads: block.threads, sms: self.card.sms, states: WORKSPACE_BYTES / state_bytes };
        let plan = Plan::reduction(program, *shape, *reduced, &device);
        let (folding, mut launcher) = (plan.folding(op, [0; 3]), self.launcher()?);
        let bytes = folding.splits as usize * out.len() * state_bytes;
        let states = (folding.splits > 1).then(|| launcher.workspace(Slot::SplitK, bytes)).transpose()?;
        let address = states.as_ref().map_or(0, |states| states.address());
        let results = Results { folding, out: (*out).into(), states: address.into(), count: op.count() };
        let grid = Grid { blocks: plan.workgroups(), ..block };
        let merging = Grid {
            blocks: folding.merging_workgroups(),
            threads: MERGING_THREADS,
            shared_bytes: MERGING_THREADS * state_bytes,
            ..block
        };
        // SAFETY: these are the kernels' parameters, and the workspace holds every partial state.
        unsafe {
            match SumParams::new(op, &plan, results) {
                Some(params) => launcher.launch_grid(Kernel::Sum, &grid, &params)?,
                None => {
                    let params = ReduceParams { program: ProgramParams::new(program, &plan), results };
                    launcher.launch_grid(Kernel::Reduce(program.real), &grid, &params)?;
                }
            }
            if states.is_none() {
                return Ok(());
            }
            launcher.launch_grid(Kernel::Merge(program.real), &merging, &results)
        }
    }

    fn gather_rows(&self, table: Input<'_>, indices: Input<'_>, out: View<'_>) -> Result<()> {
        // A thread waits for its index and then for its load, so it moves as many bytes as it can.
        let (table, out) = match [table.view, out].map(as_long_words) {
            [Some(from), Some(to)] => (Input { view: from, ..table }, to),
            _ => (table, out),
        };
        let (lanes, blocks) = Patches::grid(out.shape, out.runs_along_rows(), ELEMENTWISE_THREADS);
        let [batch, rows, cols] = out.shape.map(|len| len as u32);
        let params = GatherParams {
            table: table.into(),
            indices: indices.into(),
            out: out.into(),
            batch,
            rows,
            cols,
            lanes: lanes as u32,
            table_rows: table.view.rows() as u32,
            element_bytes: out.format.bytes() as u32,
        };
        // SAFETY: these are the kernel's parameters, and it checks each index.
        unsafe { self.launcher()?.launch(Kernel::Gather, blocks, &params) }
    }

    fn scatter_add_rows(&self, rows: Input<'_>, indices: Input<'_>, out: View<'_>) -> Result<()> {
        let (classes, [batch, out_rows, cols]) =
            (scatter_classes(out.shape, self.card.sms), out.shape.map(|len| len as u32));
        let params = ScatterParams {
            rows: rows.into(),
            indices: indices.into(),
            out: out.into(),
            batch,
            count: rows.view.rows() as u32,
            cols,
            out_rows,
            classes: classes as u32,
        };
        let blocks = (out.batch() * classes * out.cols()).div_ceil(ELEMENTWISE_THREADS);
        // SAFETY: as in `gather_rows`.
        unsafe { self.launcher()?.launch(Kernel::Scatter(out.format.real()), blocks, &params) }
    }
}
