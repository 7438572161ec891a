//! Dispatches one piece of a product, whose operands each lie in one buffer.

use orthant_core::backend::{Epilogue, Format, GemmOp, Input, Real, View};
use orthant_core::gpu::params::Scalar;
use orthant_core::gpu::tiling::{GEMV_ROWS, Launch};
use orthant_shaders::params::{GemmParams, Operand};
use orthant_shaders::{ELEMENTWISE_THREADS, Kernel};

use super::plan::{self, Plan};
use crate::Result;
use crate::driver::Buffer;
use crate::pieces::Piece;
use crate::recorder::{Recorder, Slot, Workspace};
use crate::storage::{Bound, bind};

fn bound(view: View<'_>) -> Bound<'_> {
    bind(view).expect("the product was cut to fit")
}

/// `input`, or its copy if it has one in `workspace`.
fn staged<'a>(workspace: &'a Option<Workspace>, input: Input<'a>) -> Input<'a> {
    input.map(|view| workspace.as_ref().map_or(view, |workspace| copy_in(workspace, &view)))
}

fn copy_in<'a>(workspace: &'a Workspace, view: &View<'_>) -> View<'a> {
    let View { format, memory, .. } = workspace.aligned();
    plan::copy_of(view, format, memory)
}

/// A product with its offsets counted within its buffers, and those buffers in binding order.
pub(super) struct BoundOp<'a> {
    op: GemmOp<'a>,
    selection: Operand,
    pub buffers: [Option<&'a Buffer>; 7],
}

impl<'a> BoundOp<'a> {
    pub fn new(op: &GemmOp<'a>) -> Self {
        let rebased = |input: Input<'a>| input.map(|view| bound(view).view);
        let Epilogue { bias, gate, residual, .. } = op.epilogue;
        let inputs =
            [Some(Input::new(op.out, op.out.batch())), Some(op.a), Some(op.b), bias, gate, residual, None];
        Self {
            op: GemmOp {
                a: rebased(op.a),
                b: rebased(op.b),
                out: bound(op.out).view,
                epilogue: op.epilogue.map(rebased),
                ..*op
            },
            selection: Operand::default(),
            buffers: inputs.map(|input| bound(input?.view).buffer),
        }
    }

    /// The same, with each output's matrix of B named by `selection`, unless that is absent.
    pub fn selecting(mut self, selection: Piece<'a>) -> Self {
        (self.selection, self.buffers[6]) = (selection.operand, selection.buffer);
        self
    }

    /// Whether each of A and B lies in the output's buffer.
    fn shared_operands(&self) -> [bool; 2] {
        [1, 2].map(|binding| self.buffers[binding] == self.buffers[0])
    }

    pub fn params(&self) -> GemmParams {
        // No kernel here gains by rounding its inputs.
        let GemmOp { a, b, out, epilogue, may_round_inputs: _, needed } = self.op;
        let Epilogue { alpha, beta, bias, activation, gate, residual } = epilogue;
        let ([batch, m, n, k], [lowest, highest]) =
            (self.op.dimensions().map(|len| len as u32), needed.clamped());
        GemmParams {
            a: a.into(),
            b: b.map(View::t).into(),
            out: out.into(),
            bias: bias.into(),
            gate: gate.into(),
            residual: residual.into(),
            selection: self.selection,
            last_choice: b.view.batch() as u32 - 1,
            alpha: Scalar::new(alpha, self.op.real()),
            beta: Scalar::new(beta, self.op.real()),
            adds_old: u32::from(if self.op.real() == Real::F32 { beta as f32 != 0.0 } else { beta != 0.0 }),
            batch,
            m,
            n,
            k,
            lowest,
            highest,
            activation: activation.map_or(0, |activation| activation as u32),
            ..Default::default()
        }
    }
}

impl Recorder {
    fn stage(&mut self, slot: Slot, view: View<'_>, format: Option<Format>) -> Result<Option<Workspace>> {
        let Some(format) = format else { return Ok(None) };
        let workspace = self.workspace(slot, format, plan::stored_shape(&view))?;
        self.copy(view, copy_in(&workspace, &view))?;
        Ok(Some(workspace))
    }

    /// Calls `launch` with `op`, after it has replaced A and B by copies in the formats of `copies`, and
    /// each term that lies in the output's buffer by a copy too.
    pub(super) fn with_staged(
        &mut self,
        op: &GemmOp<'_>,
        copies: [Option<Format>; 2],
        launch: impl FnOnce(&mut Self, &GemmOp<'_>) -> Result<()>,
    ) -> Result<()> {
        let (out, epilogue) = (bound(op.out), op.epilogue);
        let a = self.stage(Slot::A, op.a.view, copies[0])?;
        let b = self.stage(Slot::B, op.b.view, copies[1])?;
        let mut term = |slot, term: Option<Input<'_>>| {
            term.map_or(Ok(None), |Input { view, .. }| {
                self.stage(slot, view, (bound(view).buffer == out.buffer).then_some(view.format))
            })
        };
        let bias = term(Slot::Bias, epilogue.bias)?;
        let gate = term(Slot::Gate, epilogue.gate)?;
        let residual = term(Slot::Residual, epilogue.residual)?;
        let epilogue = Epilogue {
            bias: epilogue.bias.map(|term| staged(&bias, term)),
            gate: epilogue.gate.map(|term| staged(&gate, term)),
            residual: epilogue.residual.map(|term| staged(&residual, term)),
            ..epilogue
        };
        launch(self, &GemmOp { a: staged(&a, op.a), b: staged(&b, op.b), epilogue, ..*op })
    }

    pub(super) fn launch_product(&mut self, op: &GemmOp<'_>, selection: Piece<'_>) -> Result<()> {
        let (lying, features) = (BoundOp::new(op), self.queue.adapter().features);
        let Plan { copies, shares_buffer, launch } =
            plan::choose(&lying.op, lying.shared_operands(), &self.gpu, features);
        self.with_staged(op, copies, |recorder, op| {
            let [batch, m, n, k] = op.dimensions();
            if launch.split_k == 1 {
                let mut whole = BoundOp::new(op).selecting(selection);
                if shares_buffer {
                    whole.buffers[1..3].fill(None);
                }
                return recorder.dispatch_product(&whole, batch, &launch);
            }
            let sums =
                recorder.workspace(Slot::SplitK, op.real().format(), [batch * launch.split_k, m, n])?;
            recorder.dispatch_product(
                &BoundOp::new(&op.partial_sums(0..k, 0.0, sums.aligned())).selecting(selection),
                batch,
                &launch,
            )?;
            recorder.dispatch_finish(op, sums.aligned())
        })
    }

    /// Applies the epilogue of `op` to `sums`.
    pub(super) fn launch_finish(&mut self, op: &GemmOp<'_>, sums: View<'_>) -> Result<()> {
        self.with_staged(&op.without_sums(), [None; 2], |recorder, op| recorder.dispatch_finish(op, sums))
    }

    fn dispatch_product(
        &mut self,
        product: &BoundOp<'_>,
        batch: usize,
        launch: &Launch<Kernel>,
    ) -> Result<()> {
        let BoundOp { op, buffers, .. } = product;
        let Launch { kernel, workgroups, split_k, k_per_slice, group_threads, thread_stride } = *launch;
        let params = GemmParams {
            batch: batch as u32,
            split_k: split_k as u32,
            k_per_slice: k_per_slice as u32,
            group_threads: group_threads as u32,
            thread_stride: thread_stride as u32,
            workgroups: workgroups as u32,
            ..product.params()
        };
        // Reading a weight takes about as long as using it for a GEMV's worth of rows.
        let work = op.work() / split_k as f64 * (GEMV_ROWS as f64 / op.out.rows() as f64).max(1.0);
        self.dispatch(kernel, &params, buffers, workgroups, work)
    }

    fn dispatch_finish(&mut self, op: &GemmOp<'_>, sums: View<'_>) -> Result<()> {
        let [batch, m, n, _] = op.dimensions();
        let a = Input::new(sums, sums.batch());
        let finishing = BoundOp::new(&GemmOp { a, b: a, ..*op });
        let params = GemmParams { split_k: (sums.batch() / batch) as u32, ..finishing.params() };
        let workgroups = (batch * m * n.div_ceil(4)).div_ceil(ELEMENTWISE_THREADS);
        self.dispatch(Kernel::Finish(op.real()), &params, &finishing.buffers, workgroups, sums.len() as f64)
    }
}
