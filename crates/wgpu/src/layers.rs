//! Dispatches attention, softmax, norms and rotary embeddings. It declines operands that one dispatch can't bind.

use orthant_core::backend::layers::{AttentionOp, LayerOps, NormaliseOp, RopeOp};
use orthant_core::backend::{Format, Input, Real, chunks};
use orthant_core::gpu::layers::{
    ATTENDING_THREADS, AttentionShape, NORMALISING_THREADS, can_attend, normalising_threads,
};
use orthant_shaders::params::{AttentionParams, NormaliseParams, RopeParams};
use orthant_shaders::{ELEMENTWISE_THREADS, Kernel, LayerKernel};

use crate::Result;
use crate::backend::WebGpu;
use crate::copy::WORK_AN_ELEMENT;
use crate::pieces::{Piece, bound_apart};
use crate::recorder::Slot;
use crate::storage::bind;

/// Keeps a thread's loops far under 65,535 rounds, after which Mesa 22 silently ends them.
const LONGEST_SLICE: usize = 1 << 14;
/// How many of the GEMM's multiply-adds take as long as one of attention's on ordinary cores.
const SLOWNESS: f64 = 4.0;

/// `input` as its buffer has it, which is what its alignment goes by.
fn rebased(input: Input<'_>) -> Option<Input<'_>> {
    Some(Input { view: bind(input.view)?.view, ..input })
}

/// The kernel, and its packed rows.
fn attention_kernel(op: &AttentionOp<'_>, has_cooperative_matrices: bool) -> (LayerKernel, usize) {
    let views = [op.q.view, op.k.view, op.v.view];
    let suits_matrices = (has_cooperative_matrices && op.mask.is_none() && op.packed_rows() > 16)
        && views.iter().all(|view| {
            view.format == Format::F16 && view.cols().is_multiple_of(8) && view.has_rows_aligned_to(8)
        });
    let width = LayerKernel::WIDTHS.into_iter().find(|&width| views.iter().all(|view| view.cols() <= width));
    let rows = LayerKernel::ROWS[usize::from(op.packed_rows() > LayerKernel::ROWS[0])];
    match width.filter(|_| suits_matrices) {
        Some(width) => (LayerKernel::CooperativeAttention(width), LayerKernel::COOPERATIVE_ROWS),
        None => (LayerKernel::Attention { format: op.k.view.format, rows }, rows),
    }
}

impl LayerOps for WebGpu {
    fn try_attention(&self, op: &AttentionOp<'_>) -> Option<Result<()>> {
        let AttentionOp { q, k, v, mask, out, scale: _, visible: _ } = *op;
        let [out, q, mask, k, v] = bound_apart([Some(out.into()), Some(q), mask, Some(k), Some(v)])?;
        let bound = AttentionOp { q: rebased(op.q)?, k: rebased(op.k)?, v: rebased(op.v)?, ..*op };
        let (kernel, rows) =
            can_attend(&bound).then(|| attention_kernel(&bound, self.has_cooperative_matrices))?;
        let room = self.workspace_bytes / (rows * (op.out.cols() + 4) * size_of::<f32>());
        let shape = AttentionShape::new(
            op,
            op.tasks(rows, ATTENDING_THREADS..LONGEST_SLICE, (4 * self.sms).min(room)),
        );
        let fits = shape.partials().is_none_or(|shape| Format::F32.bytes_of(shape) <= self.workspace_bytes);
        fits.then(|| {
            self.record(|recorder| {
                let workspace = shape
                    .partials()
                    .map(|shape| recorder.workspace(Slot::SplitK, Format::F32, shape))
                    .transpose()?;
                let partials =
                    workspace.as_ref().map(|own| Piece::new(own.dense().into())).unwrap_or_default();
                let params = AttentionParams {
                    q: q.operand,
                    k: k.operand,
                    v: v.operand,
                    mask: mask.operand,
                    out: out.operand,
                    shape,
                };
                let buffers = [out, partials, q, mask, k, v].map(|piece| piece.buffer);
                let slowness = if rows == LayerKernel::COOPERATIVE_ROWS { 0.5 } else { SLOWNESS };
                let work = slowness * op.work() / f64::from(shape.end_task);
                for tasks in chunks(
                    shape.end_task as usize,
                    (recorder.queue.adapter().work_at_once(Real::F32) / work) as usize + 1,
                ) {
                    let shape = AttentionShape {
                        first_task: tasks.start as u32,
                        end_task: tasks.end as u32,
                        ..shape
                    };
                    let params = AttentionParams { shape, ..params };
                    recorder.dispatch(
                        Kernel::Layer(kernel),
                        &params,
                        &buffers,
                        tasks.len(),
                        work * tasks.len() as f64,
                    )?;
                }
                match workspace {
                    Some(_) => recorder.dispatch(
                        Kernel::Layer(LayerKernel::Merge),
                        &params,
                        &buffers[..2],
                        shape.rows(),
                        0.0,
                    ),
                    None => Ok(()),
                }
            })
        })
    }

    fn try_normalise(&self, op: &NormaliseOp<'_>) -> Option<Result<()>> {
        let NormaliseOp { kind, x, weight, bias, eps, out } = *op;
        let pieces = bound_apart([Some(out.into()), Some(x), weight, bias])?;
        let has_quads = |term| rebased(term).is_some_and(|term| term.view.has_rows_aligned_to(4));
        weight.into_iter().chain(bias).all(has_quads).then_some(())?;
        let group_threads =
            normalising_threads(&NormaliseOp { x: rebased(x)?, out: bind(out)?.view, ..*op }, self.sms)?;
        let params = NormaliseParams {
            out: pieces[0].operand,
            x: pieces[1].operand,
            weight: pieces[2].operand,
            bias: pieces[3].operand,
            kind: kind as u32,
            root_eps: (eps.sqrt() as f32).to_bits(),
            all_rows: (out.batch() * out.rows()) as u32,
            rows: out.rows() as u32,
            quads: (out.cols() / 4) as u32,
            group_threads: group_threads as u32,
        };
        let (kernel, work) =
            (Kernel::Layer(LayerKernel::Normalise(x.view.format)), out.len() as f64 * WORK_AN_ELEMENT);
        let workgroups = (out.batch() * out.rows()).div_ceil(NORMALISING_THREADS / group_threads);
        Some(self.record(|recorder| {
            recorder.dispatch(kernel, &params, &pieces.map(|piece| piece.buffer), workgroups, work)
        }))
    }

    fn try_rope(&self, op: &RopeOp<'_>) -> Option<Result<()>> {
        let RopeOp { x, cos, sin, is_interleaved, out } = *op;
        let pieces =
            bound_apart([out.into(), x, cos, sin].map(Some)).filter(|_| out.format.real() == Real::F32)?;
        let [batch, rows, cols] = out.shape;
        let params = RopeParams {
            out: pieces[0].operand,
            x: pieces[1].operand,
            cosines: pieces[2].operand,
            sines: pieces[3].operand,
            batch: batch as u32,
            rows: rows as u32,
            cols: cols as u32,
            pairs: cos.view.cols() as u32,
            is_interleaved: is_interleaved.into(),
        };
        let (workgroups, work) = (
            (batch * rows * cols.div_ceil(4)).div_ceil(ELEMENTWISE_THREADS),
            out.len() as f64 * WORK_AN_ELEMENT,
        );
        let kernel = Kernel::Layer(LayerKernel::Rope);
        Some(self.record(|recorder| {
            recorder.dispatch(kernel, &params, &pieces.map(|piece| piece.buffer), workgroups, work)
        }))
    }
}
