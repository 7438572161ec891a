//! Dispatches the shaders that interpret a program.

use orthant_core::backend::program::MOST_INPUTS;
use orthant_core::backend::{Format, Input, Part, Program, Real, ReduceOp, View};
use orthant_core::gpu::elementwise::{Device, MOST_ROUNDS, Plan};
use orthant_core::gpu::params::Scalar;
use orthant_shaders::params::ProgramParams;
use orthant_shaders::{Kernel, program_threads};

use crate::Result;
use crate::copy::WORK_AN_ELEMENT;
use crate::driver::Buffer;
use crate::pieces::Access::{ReadEitherWay, Write};
use crate::pieces::{Piece, Role};
use crate::recorder::{Recorder, Slot};
use crate::storage::Cut;

/// The inputs, and then the output.
type Operands<T> = [T; MOST_INPUTS + 1];

/// The reals of a partial state.
const STATE_LEN: usize = 3;

/// Multiply-adds that take about as long as running `program` on one element.
fn work_an_element(program: &Program<'_>) -> f64 {
    WORK_AN_ELEMENT * program.steps.len().div_ceil(4) as f64
}

fn roles<'a>(program: &Program<'a>, out: Role<'a>) -> Operands<Option<Role<'a>>> {
    let input = |index: usize| program.inputs.get(index).map(|&input| Role::alike(ReadEitherWay, input));
    // A shader's bindings have one type, so an `f64` program reads and writes copies of its `u32`s.
    let as_bound =
        |role: Role<'a>| if program.real == Real::F64 { role.in_format(Format::F64) } else { role };
    std::array::from_fn(|index| if index < MOST_INPUTS { input(index) } else { Some(out) }.map(as_bound))
}

fn lengths(part: &Part) -> [usize; 3] {
    part.clone().map(|range| range.len())
}

fn corner(part: &Part) -> [usize; 3] {
    part.clone().map(|range| range.start)
}

/// With its offset counted in its own buffer.
fn in_buffer<'a>(piece: &Piece<'a>) -> Option<Input<'a>> {
    Some(piece.input?.map(|view| View { offset: piece.operand.offset as usize, ..view }))
}

/// The aligned variant takes floats whose rows are whole, aligned quads, or repeat one value.
fn map_kernel(real: Real, pieces: &Operands<Piece<'_>>) -> Kernel {
    let suits = |Input { view, .. }: Input<'_>| {
        (view.format.is_float() && view.cols().is_multiple_of(4))
            && (view.has_rows_aligned_to(4) || (view.strides[2] == 0 && view.has_memory_aligned_to(8)))
    };
    if real == Real::F32 && pieces.iter().filter_map(in_buffer).all(suits) {
        Kernel::AlignedMap
    } else {
        Kernel::Map(real)
    }
}

/// One piece of a program's work, ready to dispatch.
struct Bound<'a> {
    params: ProgramParams,
    out: Option<&'a Buffer>,
    inputs: [Option<&'a Buffer>; MOST_INPUTS],
}

impl<'a> Bound<'a> {
    /// Its quads are laid out to suit the operand numbered `leader`.
    fn new(
        program: &Program<'_>,
        plan: &Plan,
        part: &Part,
        pieces: Operands<Piece<'a>>,
        leader: usize,
    ) -> Self {
        let [inputs @ .., out] = pieces;
        let is_paired = |piece: &Piece<'_>| {
            in_buffer(piece)
                .is_some_and(|Input { view, .. }| view.format.is_half() && view.has_rows_aligned_to(2))
        };
        let shares_buffer = |piece: &Piece<'_>| piece.buffer == out.buffer;
        let bits = |test: &dyn Fn(&Piece<'_>) -> bool| {
            pieces.iter().rev().fold(0, |bits, piece| 2 * bits + u32::from(test(piece)))
        };
        let has_pairs = is_paired(&pieces[leader]);
        let mut params = ProgramParams {
            work: plan.pass(program, corner(part)),
            inputs: inputs.map(|piece| piece.operand),
            out: out.operand,
            shares_buffer: bits(&shares_buffer),
            paired: if has_pairs { bits(&is_paired) } else { 0 },
            has_pairs: has_pairs.into(),
            ..Default::default()
        };
        for (constant, &value) in params.constants.iter_mut().zip(&program.constants) {
            constant.value = Scalar::new(value, program.real);
        }
        Self {
            params,
            out: out.buffer,
            inputs: inputs.map(|piece| piece.buffer.filter(|_| !shares_buffer(&piece))),
        }
    }
}

impl Recorder {
    /// The most elements that one dispatch should run `program` on.
    fn elements_at_once(&self, program: &Program<'_>) -> usize {
        (self.queue.adapter().work_at_once(program.real) / work_an_element(program)) as usize
    }

    pub fn map(&mut self, program: &Program<'_>, out: View<'_>) -> Result<()> {
        let roles = roles(program, Role::alike(Write, out));
        out.pieces(self.elements_at_once(program)).try_for_each(|part| {
            self.in_pieces_of(part, &roles, &|recorder, part, pieces| {
                let plan = Plan::map(program, lengths(part), program_threads(program.real));
                let Bound { params, out, inputs: [a, b, c, d, e, f] } =
                    Bound::new(program, &plan, part, pieces, MOST_INPUTS);
                let work = lengths(part).iter().product::<usize>() as f64 * work_an_element(program);
                recorder.dispatch(
                    map_kernel(program.real, &pieces),
                    &params,
                    &[out, a, b, c, d, e, f],
                    plan.workgroups(),
                    work,
                )
            })
        })
    }

    pub fn reduce(&mut self, op: &ReduceOp<'_>) -> Result<()> {
        let states = self.workspace_bytes / (STATE_LEN * op.program.real.format().bytes());
        let roles = roles(&op.program, Role::alike(Write, op.out).whole_along(op.reduced));
        // Each result has a state that waits from one piece to the next, and at least one partial state.
        op.out.pieces(states / 2).try_for_each(|results| {
            let part = [0, 1, 2]
                .map(|axis| if op.reduced[axis] { 0..op.shape[axis] } else { results[axis].clone() });
            self.reduce_part(op, part, &roles, states)
        })
    }

    /// Results keep their places in workspace only while the pieces have the same results. So a part that needs a
    /// cut along a reduced axis is first cut along the others, as far as it ever will be.
    fn reduce_part(
        &mut self,
        op: &ReduceOp<'_>,
        part: Part,
        roles: &Operands<Option<Role<'_>>>,
        states: usize,
    ) -> Result<()> {
        let mut pieces = Vec::new();
        let cut = self.cut_reduction(op, part.clone(), roles, states, &mut pieces);
        if let Some(cut) = cut {
            return cut
                .split_part(&part)
                .into_iter()
                .try_for_each(|half| self.reduce_part(op, half, roles, states));
        }
        if pieces.is_empty() {
            return self.reduce_piece(op, part, roles, states);
        }
        pieces.into_iter().try_for_each(|piece| self.reduce_piece(op, piece, roles, states))
    }

    /// Lists the pieces of `part` in order, unless it is one. It stops at a cut that would part some results.
    fn cut_reduction(
        &self,
        op: &ReduceOp<'_>,
        mut part: Part,
        roles: &Operands<Option<Role<'_>>>,
        states: usize,
        pieces: &mut Vec<Part>,
    ) -> Option<Cut> {
        loop {
            let shape = lengths(&part);
            let is_too_long = shape.iter().fold(1, |len, &own| own.saturating_mul(len))
                > self.elements_at_once(&op.program);
            let shorter = || match self.plan(op, shape, states).rounds() > 2 * MOST_ROUNDS {
                true => {
                    Some(Cut::in_half([0, 1, 2].map(|axis| if op.reduced[axis] { shape[axis] } else { 1 })))
                }
                false => is_too_long.then(|| Cut::in_half(shape)),
            };
            match self.cut_to_bind(&part, roles).or_else(shorter) {
                Some(cut) if op.reduced[cut.axis] => {
                    let [head, rest] = cut.split_part(&part);
                    if let Some(cut) = self.cut_reduction(op, head, roles, states, pieces) {
                        return Some(cut);
                    }
                    part = rest;
                }
                Some(cut) => return Some(cut),
                None => {
                    let is_whole = (1..3).all(|axis| !op.reduced[axis] || shape[axis] == op.shape[axis]);
                    pieces.extend((!is_whole).then_some(part));
                    return None;
                }
            }
        }
    }

    fn plan(&self, op: &ReduceOp<'_>, shape: [usize; 3], states: usize) -> Plan {
        let device =
            Device { threads: program_threads(op.program.real), sms: self.gpu.sms, states: states / 2 };
        Plan::reduction(&op.program, shape, op.reduced, &device)
    }

    /// `piece` needs no cut.
    fn reduce_piece(
        &mut self,
        op: &ReduceOp<'_>,
        piece: Part,
        roles: &Operands<Option<Role<'_>>>,
        states: usize,
    ) -> Result<()> {
        let ReduceOp { reduction: _, program, shape, reduced, out: _ } = op;
        let (plan, real) = (self.plan(op, lengths(&piece), states), program.real);
        let folding = plan.folding(op, corner(&piece));
        let reduced_axes = || (1..3).filter(|&axis| reduced[axis]);
        let continues = reduced_axes().any(|axis| piece[axis].start > 0);
        let finishes = reduced_axes().all(|axis| piece[axis].end == shape[axis]);
        // A workspace that grew between two pieces would lose their states.
        let len = if continues || !finishes {
            states
        } else {
            (1 + folding.splits as usize) * folding.results[3] as usize
        };
        let merges = folding.splits > 1 || continues || !finishes;
        let workspace = merges
            .then(|| self.workspace(Slot::SplitK, real.format(), [1, 1, STATE_LEN * len]))
            .transpose()?;
        let states = workspace.as_ref().and_then(|workspace| Piece::new(workspace.dense().into()).buffer);
        self.in_pieces_of(piece, roles, &|recorder, part, pieces| {
            let Bound { params, out, inputs: [a, b, c, d, e, f] } =
                Bound::new(program, &plan, part, pieces, 0);
            let params = ProgramParams {
                folding,
                count: Scalar::new(op.count(), real),
                continues: continues.into(),
                finishes: finishes.into(),
                ..params
            };
            let work = lengths(part).iter().product::<usize>() as f64 * work_an_element(program);
            let lone_input = program.as_input().and(a).and(in_buffer(&pieces[0]));
            match lone_input.and_then(|input| plan.plain_sum(op, input)) {
                Some((axis, _)) => {
                    let params = ProgramParams {
                        rounds: plan.rounds() as u32,
                        loops_down: (axis == 1).into(),
                        ..params
                    };
                    recorder.dispatch(Kernel::Sum, &params, &[out, states, a], plan.workgroups(), work)?;
                }
                None => {
                    let buffers = [out, states, a, b, c, d, e, f];
                    recorder.dispatch(Kernel::Reduce(real), &params, &buffers, plan.workgroups(), work)?;
                }
            }
            if !merges {
                return Ok(());
            }
            recorder.dispatch(Kernel::Merge(real), &params, &[out, states], folding.merging_workgroups(), 0.0)
        })
    }
}
