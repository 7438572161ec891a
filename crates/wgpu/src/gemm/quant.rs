//! Products with quantised weights: a few rows on a GEMV of their own. Core runs more through decoded panels.

use std::ops::Range;

use orthant_core::backend::quant::{
    DecodeLimits, DecodeOps, GROUP, QuantOp, QuantOps, Sequence, Weights, split_scale,
};
use orthant_core::backend::{Format, GemmOp, View};
use orthant_core::gpu::quant;
use orthant_core::gpu::tiling::{GEMV_THREADS, Launch};
use orthant_core::runtime::Pool;
use orthant_shaders::params::{DecodeParams, GemmParams, PrepareParams};
use orthant_shaders::{DECODING_THREADS, Kernel, PREPARING_THREADS};

use super::launch::BoundOp;
use super::{BATCH, N, plan, split};
use crate::Result;
use crate::backend::WebGpu;
use crate::copy::WORK_AN_ELEMENT;
use crate::pieces::Access::{Read, Write};
use crate::pieces::{Piece, Role};
use crate::recorder::{Recorder, Slot};
use crate::recording::Recording;
use crate::storage::{Cut, bind};

/// Enough that a few hundred rows of A fill a large GPU with tiles.
const PANEL_BYTES: usize = 128 << 20;
/// Keeps the GEMV's loop far under 65,535 rounds, after which Mesa 22 silently ends it.
pub const LONGEST_K: usize = 1 << 20;

pub fn decode_limits(recorder: &Recorder) -> DecodeLimits {
    let adapter = recorder.queue.adapter();
    DecodeLimits {
        bytes: PANEL_BYTES.min(adapter.buffer_bytes),
        wave: recorder.gpu.sms * 2 * 128 * 128,
        fast_formats: if adapter.features.cooperative_matrices { &[Format::F16] } else { &[] },
    }
}

impl QuantOps for WebGpu {
    fn tile_rows(&self) -> usize {
        1
    }

    fn try_quant_gemm(&self, op: &QuantOp<'_>) -> Option<Result<()>> {
        // A prepared row is larger than a row of codes, so if the one fits a buffer then so does the other.
        let shape = quant::prepared_shape(op, self.workspace_bytes)?;
        (bind(op.product.a.view).is_some() && op.weights.shape[2] <= LONGEST_K)
            .then(|| self.record(|recorder| recorder.quant_gemv(op, shape, Piece::default())))
    }

    fn decode_ops(&self) -> Option<&dyn DecodeOps> {
        Some(self)
    }
}

impl DecodeOps for WebGpu {
    fn decode_limits(&self) -> &DecodeLimits {
        &self.decode_limits
    }

    fn decode_pool(&self) -> &Pool {
        &self.panels
    }

    fn sequence(&self) -> Result<Box<dyn Sequence<'_> + '_>> {
        Ok(Box::new(Recording::new(self.recorder()?)))
    }
}

impl<'a> Sequence<'a> for Recording<'a> {
    fn decode(
        &mut self,
        weights: &Weights<'a>,
        rows: Range<usize>,
        to: View<'a>,
        split: Option<Format>,
    ) -> Result<()> {
        self.recorder.decode(weights, rows, to, split)
    }

    fn copy(&mut self, from: View<'a>, to: View<'a>) -> Result<()> {
        self.recorder.copy(from, to)
    }

    fn gemm(&mut self, op: &GemmOp<'a>) -> Result<()> {
        self.recorder.gemm(op)
    }

    fn commit(self: Box<Self>) -> Result<()> {
        Recording::commit(*self)
    }
}

impl Recorder {
    pub(super) fn quant_gemv(
        &mut self,
        op: &QuantOp<'_>,
        prepared_shape: [usize; 3],
        selection: Piece<'_>,
    ) -> Result<()> {
        if self.prepares_in_gemv(op) {
            return self.quant_gemv_in_pieces(*op, selection);
        }
        let workspace = self.workspace(Slot::A, Format::U32, prepared_shape)?;
        let ([batch, m, k], a) = (op.product.a.view.shape, Piece::new(op.product.a.view.into()));
        let shape = [batch, m, k / GROUP];
        let params = PrepareParams {
            a: a.operand,
            batch: batch as u32,
            rows: m as u32,
            groups: (k / GROUP) as u32,
            is_rounded: op.may_round_to_bytes().into(),
        };
        let (buffers, groups) =
            ([Piece::new(workspace.dense().into()).buffer, a.buffer], shape.iter().product::<usize>());
        self.dispatch(Kernel::QuantPrepare, &params, &buffers, groups.div_ceil(PREPARING_THREADS), 0.0)?;
        let product = GemmOp { a: op.product.a.map(|_| workspace.dense()), ..op.product };
        self.quant_gemv_in_pieces(QuantOp { product, ..*op }, selection)
    }

    /// Whether each workgroup should round A for itself. Past a few waves of them, a dispatch for that costs less.
    fn prepares_in_gemv(&self, op: &QuantOp<'_>) -> bool {
        let (a, waves) = (op.product.a.view, quant::choose(op, &self.gpu, 1).workgroups / self.gpu.sms);
        (op.may_round_to_bytes() && waves < 8)
            && (a.len() == a.cols() && a.cols() <= GEMV_THREADS * GROUP)
            && bind(a).is_some_and(|bound| bound.view.has_rows_aligned_to(16 / a.format.bytes()))
    }

    /// A product with a selection needs no cuts.
    fn quant_gemv_in_pieces(&mut self, mut op: QuantOp<'_>, selection: Piece<'_>) -> Result<()> {
        while let Some(cut) = self.next_quant_cut(&op) {
            let [head, rest] = split(&op.product, cut).map(|product| QuantOp { product, ..op });
            self.quant_gemv_in_pieces(head, selection)?;
            op = rest;
        }
        self.launch_quant_gemv(&op, selection)
    }

    /// Never along k, since each row of the weights lies in one buffer.
    pub(super) fn next_quant_cut(&self, op: &QuantOp<'_>) -> Option<Cut> {
        let QuantOp { product, weights } = op;
        if let Some(spanning) = op.stored().into_iter().find(|&view| bind(view).is_none()) {
            let Cut { axis, at } = Cut::at_buffer_end(&spanning);
            return Some(if axis == BATCH {
                Cut { axis, at: at * product.b.group - product.b.phase }
            } else {
                Cut { axis: N, at }
            });
        }
        let is_long = product.out.len() as f64 * weights.shape[2] as f64
            > self.queue.adapter().work_at_once(product.real());
        self.next_cut(&product.without_sums()).or_else(|| is_long.then(|| Cut::in_half(product.out.shape)))
    }

    fn launch_quant_gemv(&mut self, op: &QuantOp<'_>, selection: Piece<'_>) -> Result<()> {
        let Launch { kernel, workgroups, group_threads, thread_stride, .. } =
            plan::quant_gemv(op, &self.gpu, self.queue.adapter().features);
        let [codes, scales] = op.stored();
        let (k, scales) = (op.weights.shape[2], Piece::new(op.product.b.map(|_| scales)));
        let [of_a, of_out] =
            [op.product.a.view, op.product.out].map(|view| bind(view).map(|bound| bound.buffer));
        let shares_buffer = of_a == of_out;
        self.with_staged(
            &GemmOp { b: op.product.b.map(|_| codes.t()), ..op.product },
            [shares_buffer.then_some(op.product.a.view.format), None],
            |recorder, product| {
                let bound = BoundOp::new(product).selecting(selection);
                let params = GemmParams {
                    scales: scales.operand,
                    k: k as u32,
                    group_threads: group_threads as u32,
                    thread_stride: thread_stride as u32,
                    ..bound.params()
                };
                let buffers: [_; 8] =
                    std::array::from_fn(|index| bound.buffers.get(index).copied().unwrap_or(scales.buffer));
                let work = product.out.len() as f64 * k as f64 * 4.0;
                recorder.dispatch(kernel, &params, &buffers, workgroups, work)
            },
        )
    }

    fn decode(
        &mut self,
        weights: &Weights<'_>,
        rows: Range<usize>,
        to: View<'_>,
        split: Option<Format>,
    ) -> Result<()> {
        let (block_len, kernel) = (
            weights.quant.spec().block_len,
            Kernel::QuantDecode { quant: weights.quant, is_narrow: to.format != Format::F32 },
        );
        let blocks = to.len() / block_len;
        let by_block = |dense: View<'_>| {
            let len = dense.len() / blocks;
            ([blocks, 1, len], [len as isize, 0, 1])
        };
        let operands =
            [(Write, to), (Read, weights.codes.batches(rows.clone())), (Read, weights.scales.batches(rows))];
        let roles = operands.map(|(access, view)| {
            let (shape, strides) = by_block(view);
            Some(Role::whole(access, View { shape, strides, ..view }))
        });
        self.in_pieces([blocks, 1, 1], roles, &|recorder, part, pieces @ [out, codes, scales]| {
            let groups = part[0].len() * block_len / GROUP;
            let params = DecodeParams {
                codes: codes.operand.offset,
                scales: scales.operand.offset,
                out: out.operand.offset,
                groups: groups as u32,
                split_scale: split.map_or(0, |format| split_scale(format) as u32),
            };
            let work = (groups * GROUP) as f64 * WORK_AN_ELEMENT;
            recorder.dispatch(
                kernel,
                &params,
                &pieces.map(|piece| piece.buffer),
                groups.div_ceil(DECODING_THREADS),
                work,
            )
        })
    }
}
