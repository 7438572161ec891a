//! Products with quantised weights: a few rows on a GEMV of their own, and more on Hopper's kernel.
//! Core runs the rest through decoded panels.

use std::ops::Range;

use orthant_core::backend::quant::{DecodeLimits, DecodeOps, GROUP, QuantOp, QuantOps, Sequence, Weights};
use orthant_core::backend::{Allocation, Format, GemmOp, View};
use orthant_core::gpu::quant;
use orthant_core::gpu::quant::{QuantGemv, QuantLaunch};
use orthant_core::gpu::tiling::GEMV_THREADS;
use orthant_core::runtime::Pool;

use super::params::{DecodeParams, GemmParams, Guard, PrepareParams, QuantGemvParams};
use super::{plan, quant_hopper};
use crate::Result;
use crate::backend::Cuda;
use crate::driver::{Card, Grid, Start};
use crate::kernel::{ELEMENTWISE_THREADS, Kernel};
use crate::launcher::{Launcher, Slot, WORKSPACE_BYTES};
use crate::params::{Operand, address};
use crate::recording::Recording;

/// With rows of 4096 split or `f32` weights, 512 rows of A have a tile of the GEMM's largest for each of Hopper's SMs.
const PANEL_BYTES: usize = 132 << 20;

/// The shared memory that `quant/one_row.cu` declares.
const ONE_ROW_BYTES: usize = 256;
/// As many as its registers allow.
const ONE_ROW_BLOCKS_PER_SM: usize = 2;

pub fn decode_limits(card: &Card) -> DecodeLimits {
    DecodeLimits {
        bytes: PANEL_BYTES,
        wave: card.sms.saturating_mul(128 * 256),
        fast_formats: if card.capability >= 80 { &[Format::Bf16, Format::F16] } else { &[] },
    }
}

impl QuantOps for Cuda {
    fn tile_rows(&self) -> usize {
        1
    }

    fn try_quant_gemm(&self, op: &QuantOp<'_>) -> Option<Result<()>> {
        if let Some(shape) = quant::prepared_shape(op, WORKSPACE_BYTES) {
            return Some(self.record(|launcher| launcher.quant_gemv(op, shape, Guard::default())));
        }
        let plan = quant_hopper::choose(op, self.decode_limits.decoded(op), &self.card)?;
        Some(self.record(|launcher| launcher.quant_hopper(op, plan)))
    }

    fn decode_ops(&self) -> Option<&dyn DecodeOps> {
        Some(self)
    }
}

impl DecodeOps for Cuda {
    fn decode_limits(&self) -> &DecodeLimits {
        &self.decode_limits
    }

    fn decode_pool(&self) -> &Pool {
        &self.panels
    }

    fn sequence(&self) -> Result<Box<dyn Sequence<'_> + '_>> {
        Ok(Box::new(Recording::new(self.launcher()?)))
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
        self.launcher.decode(weights, rows, to, split)
    }

    fn copy(&mut self, from: View<'a>, to: View<'a>) -> Result<()> {
        self.launcher.copy(from, to)
    }

    fn gemm(&mut self, op: &GemmOp<'a>) -> Result<()> {
        self.launcher.gemm(op)
    }

    fn commit(self: Box<Self>) -> Result<()> {
        // SAFETY: each view that it was given lives for `'a`.
        unsafe { Recording::commit(*self) }
    }
}

fn gemv_params(op: &QuantOp<'_>, group_threads: usize, guard: Guard) -> QuantGemvParams {
    let [b, scales] = op.stored().map(|stored| op.product.b.map(|_| stored).into());
    let gemm = GemmParams {
        b,
        group_threads: group_threads as i32,
        thread_stride: 1,
        ..GemmParams::new(&op.product, guard)
    };
    QuantGemvParams { gemm, scales }
}

impl Launcher {
    pub(super) fn quant_gemv(
        &mut self,
        op: &QuantOp<'_>,
        prepared_shape: [usize; 3],
        guard: Guard,
    ) -> Result<()> {
        let (product, row_bytes) = (&op.product, prepared_shape[2] * size_of::<f32>());
        let least_rows = if row_bytes + ONE_ROW_BYTES <= self.card.shared_bytes { 1 } else { 2 };
        let QuantLaunch { kernel, group_threads, workgroups } =
            quant::choose(op, &plan::gpu(&self.card), least_rows);
        if kernel.rows == 1 {
            return self.one_row(op, kernel, row_bytes, guard);
        }
        let workspace = self.workspace(Slot::A, Format::F32.bytes_of(prepared_shape))?;
        let ([batch, m, k], prepared) =
            (product.a.view.shape, View::dense(workspace.memory(), Format::F32, prepared_shape));
        let preparing = PrepareParams {
            a: product.a.view.into(),
            prepared: workspace.address().into(),
            batch: batch as u32,
            rows: m as u32,
            groups: (k / GROUP) as u32,
            is_rounded: kernel.is_rounded.into(),
        };
        let mut arguments = gemv_params(op, group_threads, guard);
        arguments.gemm.a = product.a.map(|_| prepared).into();
        // SAFETY: these are the kernels' parameters, and the workspace holds the prepared A.
        unsafe {
            self.launch(Kernel::QuantPrepare, (batch * m * k / 4).div_ceil(ELEMENTWISE_THREADS), &preparing)?;
            self.launch(Kernel::QuantGemv(kernel), workgroups, &arguments)
        }
    }

    fn one_row(&mut self, op: &QuantOp<'_>, kernel: QuantGemv, row_bytes: usize, guard: Guard) -> Result<()> {
        let ([batch, _, n, k], blocks) =
            (op.product.dimensions(), self.card.sms.saturating_mul(ONE_ROW_BLOCKS_PER_SM));
        // Larger thread groups take longer to add up, and are for filling the device.
        let filling = (blocks.saturating_mul(GEMV_THREADS) / (batch * n.div_ceil(4))).max(16);
        let group_threads = 1 << filling.min(GEMV_THREADS).min(k / GROUP).ilog2();
        let tiles = batch * n.div_ceil(4 * GEMV_THREADS / group_threads);
        let grid = Grid {
            blocks: tiles.min(blocks),
            threads: GEMV_THREADS,
            shared_bytes: row_bytes,
            start: Start::ProgrammaticDependent,
        };
        // SAFETY: these are the kernel's parameters, and its shared memory holds a prepared row.
        unsafe { self.launch_grid(Kernel::QuantGemv(kernel), &grid, &gemv_params(op, group_threads, guard)) }
    }

    fn decode(
        &mut self,
        weights: &Weights<'_>,
        rows: Range<usize>,
        to: View<'_>,
        split: Option<Format>,
    ) -> Result<()> {
        let (groups, [codes, scales]) =
            (to.len() / GROUP, [weights.codes, weights.scales].map(|view| view.batches(rows.clone())));
        let params = DecodeParams {
            codes: address(&codes).into(),
            scales: address(&scales).into(),
            out: address(&to).into(),
            groups: groups as u32,
            format: Operand::from(View { format: split.unwrap_or(to.format), ..to }).format,
        };
        let kernel = Kernel::QuantDecode { quant: weights.quant, is_narrow: to.format != Format::F32 };
        // SAFETY: these are the kernel's parameters, and `to` is dense, aligned and as large as the rows.
        unsafe { self.launch(kernel, groups.div_ceil(ELEMENTWISE_THREADS), &params) }
    }
}
