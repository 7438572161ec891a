//! Products with quantised weights: a few rows on a GEMV of their own, and more on Hopper's kernel.
//! Core runs the rest through decoded panels.

use std::ops::Range;

use orthant_core::backend::quant::{DecodeLimits, DecodeOps, GROUP, QuantOp, QuantOps, Sequence, Weights};
use orthant_core::backend::{Allocation, Format, GemmOp, View};
use orthant_core::gpu::quant;
use orthant_core::gpu::quant::QuantLaunch;
use orthant_core::runtime::Pool;

use super::params::{DecodeParams, GemmParams, Guard, PrepareParams, QuantGemvParams};
use super::{plan, quant_hopper};
use crate::Result;
use crate::backend::Cuda;
use crate::driver::Card;
use crate::kernel::{ELEMENTWISE_THREADS, Kernel};
use crate::launcher::{Launcher, Slot, WORKSPACE_BYTES};
use crate::params::address;
use crate::recording::Recording;

/// With rows of 4096 16-bit weights, 512 rows of A have a tile of the GEMM's largest for each of Hopper's SMs.
const PANEL_BYTES: usize = 66 << 20;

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
        let plan = quant_hopper::choose(op, self.decode_limits.format(op), &self.card)?;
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
    fn decode(&mut self, weights: &Weights<'a>, rows: Range<usize>, to: View<'a>) -> Result<()> {
        self.launcher.decode(weights, rows, to)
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

impl Launcher {
    pub(super) fn quant_gemv(
        &mut self,
        op: &QuantOp<'_>,
        prepared_shape: [usize; 3],
        guard: Guard,
    ) -> Result<()> {
        let (product, [codes, scales]) = (&op.product, op.stored());
        let QuantLaunch { kernel, group_threads, workgroups } = quant::choose(op, &plan::gpu(&self.card));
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
        let params = GemmParams {
            a: product.a.map(|_| prepared).into(),
            b: product.b.map(|_| codes).into(),
            group_threads: group_threads as i32,
            thread_stride: 1,
            ..GemmParams::new(product, guard)
        };
        let arguments = QuantGemvParams { gemm: params, scales: product.b.map(|_| scales).into() };
        // SAFETY: these are the kernels' parameters, and the workspace holds the prepared A.
        unsafe {
            self.launch(Kernel::QuantPrepare, (batch * m * k / 4).div_ceil(ELEMENTWISE_THREADS), &preparing)?;
            self.launch(Kernel::QuantGemv(kernel), workgroups, &arguments)
        }
    }

    fn decode(&mut self, weights: &Weights<'_>, rows: Range<usize>, to: View<'_>) -> Result<()> {
        let (groups, [codes, scales]) =
            (to.len() / GROUP, [weights.codes, weights.scales].map(|view| view.batches(rows.clone())));
        let params = DecodeParams {
            codes: address(&codes).into(),
            scales: address(&scales).into(),
            out: address(&to).into(),
            groups: groups as u32,
            is_f16: (to.format == Format::F16).into(),
        };
        let kernel = Kernel::QuantDecode { quant: weights.quant, is_narrow: to.format != Format::F32 };
        // SAFETY: these are the kernel's parameters, and `to` is dense, aligned and as large as the rows.
        unsafe { self.launch(kernel, groups.div_ceil(ELEMENTWISE_THREADS), &params) }
    }
}
