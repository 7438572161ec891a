//! Products with quantised weights: a few rows on a GEMV of their own, and more on Hopper's kernel or
//! through decoded panels.

use std::ops::Range;

use orthant_core::algorithms::quant_gemm::Panels;
use orthant_core::backend::quant::{GROUP, QuantOp, QuantOps, Weights};
use orthant_core::backend::{Allocation, Format, View};
use orthant_core::gpu::quant;
use orthant_core::gpu::quant::QuantLaunch;
use orthant_core::runtime::all_or_nothing;

use super::params::{DecodeParams, GemmParams, Guard, PrepareParams, QuantGemvParams};
use super::{plan, quant_hopper};
use crate::Result;
use crate::backend::Cuda;
use crate::kernel::{ELEMENTWISE_THREADS, Kernel};
use crate::launcher::{Launcher, Slot, WORKSPACE_BYTES};
use crate::params::address;

/// With rows of 4096 16-bit weights, 512 rows of A have a tile of the GEMM's largest for each of Hopper's processors.
const PANEL_BYTES: usize = 66 << 20;

impl Cuda {
    fn with_panels(&self, work: impl Fn(&Panels<'_>) -> Result<()>) -> Result<()> {
        let panels = Panels {
            on: self,
            pool: &self.panels,
            bytes: PANEL_BYTES,
            wave: self.card.processors.saturating_mul(128 * 256),
            fast_formats: if self.card.capability >= 80 { &[Format::Bf16, Format::F16] } else { &[] },
            decode: &|weights, lines, to| self.launcher()?.decode(weights, lines, to),
        };
        all_or_nothing(|| work(&panels))
    }
}

impl QuantOps for Cuda {
    fn tile_rows(&self) -> usize {
        1
    }

    fn quant_gemm(&self, op: &QuantOp<'_>) -> Result<()> {
        if let Some(shape) = quant::prepared_shape(op, WORKSPACE_BYTES) {
            return self.launcher()?.quant_gemv(op, shape);
        }
        self.with_panels(|panels| match quant_hopper::choose(op, panels.format(op), &self.card) {
            Some(plan) => self.launcher()?.quant_hopper(op, plan),
            None => panels.multiply(op),
        })
    }

    fn decode_rows(&self, weights: &Weights<'_>, lines: &[usize], to: View<'_>) -> Result<()> {
        self.with_panels(|panels| panels.decode_rows(weights, lines, to))
    }
}

impl Launcher {
    fn quant_gemv(&mut self, op: &QuantOp<'_>, prepared_shape: [usize; 3]) -> Result<()> {
        let (product, [codes, scales]) = (&op.product, op.stored());
        let QuantLaunch { kernel, members, workgroups } = quant::choose(op, &plan::gpu(&self.card));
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
            members: members as i32,
            member_step: 1,
            ..GemmParams::new(product, Guard::default())
        };
        let arguments = QuantGemvParams { gemm: params, scales: product.b.map(|_| scales).into() };
        // SAFETY: these are the kernels' parameters, and the workspace holds the prepared A.
        unsafe {
            self.launch(Kernel::QuantPrepare, (batch * m * k / 4).div_ceil(ELEMENTWISE_THREADS), &preparing)?;
            self.launch(Kernel::QuantGemv(kernel), workgroups, &arguments)
        }
    }

    fn decode(&mut self, weights: &Weights<'_>, lines: Range<usize>, to: View<'_>) -> Result<()> {
        let (groups, [codes, scales]) =
            (to.len() / GROUP, [weights.codes, weights.scales].map(|view| view.batches(lines.clone())));
        let params = DecodeParams {
            codes: address(&codes).into(),
            scales: address(&scales).into(),
            out: address(&to).into(),
            groups: groups as u32,
            is_f16: (to.format == Format::F16).into(),
        };
        let kernel = Kernel::QuantDecode { quant: weights.quant, is_narrow: to.format != Format::F32 };
        // SAFETY: these are the kernel's parameters, and `to` is dense, aligned and as large as the lines.
        unsafe { self.launch(kernel, groups.div_ceil(ELEMENTWISE_THREADS), &params) }
    }
}
