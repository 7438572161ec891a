//! Dispatches the copies, panels and triangles of complex matrices.

use orthant_core::backend::complex::{MOST_COLUMNS, Shuffle, SubstituteOp};
use orthant_core::backend::panels::PanelOp;
use orthant_core::backend::{ComplexOps, Real, View};
use orthant_core::gpu::tiling::Patches;
use orthant_shaders::params::{ComplexCopyParams, ComplexPanelParams, SubstituteParams};
use orthant_shaders::{ComplexKernel, Kernel};

use crate::Result;
use crate::backend::WebGpu;
use crate::copy::WORK_AN_ELEMENT;
use crate::pieces::Access::{ReadEitherWay, Write};
use crate::pieces::Role;
use crate::recorder::Recorder;
use crate::storage::Bound;

/// The most rows of a panel, times the square of its columns. It keeps a thread's loops under Mesa's limit.
const MOST_PANEL_WORK: usize = 1 << 21;

impl Recorder {
    pub fn launch_complex_copy(&mut self, from: Bound<'_>, to: Bound<'_>, times_i: bool) -> Result<()> {
        let Shuffle { swaps, negates } = Shuffle::new(&from.view, &to.view, times_i);
        let Patches { from: source, to: out, lanes, workgroups } =
            Patches::new(from.view, to.view, ComplexKernel::Copy.threads());
        let [batch, rows, cols] = out.shape.map(|len| len as u32);
        let params = ComplexCopyParams {
            source: source.into(),
            out: out.into(),
            batch,
            rows,
            cols,
            lanes: lanes as u32,
            negates: negates.map(u32::from),
            swaps: swaps.into(),
        };
        let (kernel, work) =
            (Kernel::Complex(ComplexKernel::Copy, out.format.real()), 2.0 * out.len() as f64);
        self.dispatch(kernel, &params, &[to.buffer, from.buffer], workgroups, work * WORK_AN_ELEMENT)
    }
}

impl ComplexOps for WebGpu {
    fn copy_times_i(&self, from: View<'_>, to: View<'_>) -> Result<()> {
        self.record(|recorder| recorder.copy_scaled(from, to, true))
    }

    /// A panel that spans buffers is copied, so it must fit a workspace.
    fn complex_panel_columns(&self, real: Real, rows: usize) -> usize {
        let fitting = self.workspace_bytes / real.complex().bytes() / rows;
        let most = fitting.min((MOST_PANEL_WORK / rows).isqrt()).min(MOST_COLUMNS);
        most.checked_ilog2().map_or(0, |log| 1 << log)
    }

    fn factor_complex_panel(&self, op: &PanelOp<'_>) -> Result<()> {
        let PanelOp { method, panel, first, extra, info } = *op;
        let [_, rows, cols] = panel.shape;
        let kernel = Kernel::Complex(
            ComplexKernel::Panel { method, is_tall: rows > MOST_COLUMNS },
            panel.format.real(),
        );
        let roles = [Some(panel), extra, info].map(|view| view.map(|view| Role::whole(Write, view)));
        let work = WORK_AN_ELEMENT * (rows * cols * cols) as f64;
        self.record(|recorder| {
            recorder.in_short_pieces(panel.shape, (work, cols), roles, &|recorder, [batch, _, _], pieces| {
                let [panel, extra, info] = pieces.map(|piece| piece.operand);
                let params = ComplexPanelParams {
                    panel,
                    extra,
                    info,
                    batch: batch.len() as u32,
                    rows: rows as u32,
                    cols: cols as u32,
                    first: first as u32,
                };
                let buffers = pieces.map(|piece| piece.buffer);
                recorder.dispatch(kernel, &params, &buffers, batch.len(), batch.len() as f64 * work)
            })
        })
    }

    fn substitute_complex(&self, op: &SubstituteOp<'_>) -> Result<()> {
        let SubstituteOp { lower, unit, x } = *op;
        let roles = [Role::whole(Write, x).by_columns(), Role::whole(ReadEitherWay, lower.map(View::stored))];
        let (kernel, work) = (ComplexKernel::Substitute, (16 * x.rows() * x.rows()) as f64);
        self.record(|recorder| {
            recorder.in_short_pieces(
                x.shape,
                (work, 1),
                roles.map(Some),
                &|recorder, [batch, _, cols], [out, triangle]| {
                    let (shares_buffer, threads) = (triangle.buffer == out.buffer, batch.len() * cols.len());
                    let params = SubstituteParams {
                        lower: triangle.operand,
                        x: out.operand,
                        batch: batch.len() as u32,
                        rows: x.rows() as u32,
                        cols: cols.len() as u32,
                        is_unit: unit.into(),
                        is_conjugated: lower.view.is_conjugated.into(),
                        shares_buffer: shares_buffer.into(),
                    };
                    recorder.dispatch(
                        Kernel::Complex(kernel, x.format.real()),
                        &params,
                        &[out.buffer, triangle.buffer.filter(|_| !shares_buffer)],
                        threads.div_ceil(kernel.threads()),
                        threads as f64 * work,
                    )
                },
            )
        })
    }
}
