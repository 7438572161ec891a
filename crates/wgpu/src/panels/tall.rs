//! Dispatches the kernels that factor a tall `f32` panel in one workgroup's registers.

use orthant_core::backend::panels::{Method, PanelOp};
use orthant_core::backend::{Format, Input};
use orthant_core::gpu::panels::{Limits, headroom};
use orthant_core::gpu::params::Scalar;
use orthant_shaders::params::TallParams;
use orthant_shaders::{Kernel, TALL_QUADS, TALL_THREADS};

use crate::Result;
use crate::pieces::bound_apart;
use crate::recorder::Recorder;
use crate::storage::bind;

/// Multiply-adds that take about as long as one of a workgroup that works alone.
const SLOWNESS: f64 = 16.0;
/// One dispatch can have this many workgroups in a row.
const MOST_MATRICES: usize = 65_535;

/// The kernels for `method` that fit the device, and the elements that each holds, from the fewest.
fn kernels(method: Method, format: Format, workgroup_bytes: usize) -> impl Iterator<Item = (Kernel, usize)> {
    let all = TALL_QUADS.map(|quads| (Kernel::FactorTall { method, quads }, 4 * quads * TALL_THREADS));
    let is_served = format == Format::F32 && method != Method::Cholesky;
    all.into_iter().filter(move |(kernel, _)| is_served && kernel.workgroup_bytes() <= workgroup_bytes)
}

/// See [`Blocks::panel_len`](orthant_core::backend::panels::Blocks::panel_len).
pub fn panel_len(method: Method, format: Format, workgroup_bytes: usize) -> Option<usize> {
    kernels(method, format, workgroup_bytes).last().map(|(_, len)| len)
}

impl Recorder {
    /// It declines a panel that one tile holds, and one that doesn't suit the kernels.
    pub fn try_factor_tall(&mut self, op: &PanelOp<'_>, limits: &Limits) -> Option<Result<()>> {
        let PanelOp { method, panel, first, extra, info } = *op;
        let ([batch, rows, cols], adapter) = (panel.shape, self.queue.adapter());
        let lanes = (cols / 4).next_power_of_two().max(2);
        let (kernel, _) = kernels(method, panel.format, adapter.workgroup_bytes)
            .find(|&(_, len)| rows <= len / (4 * lanes))?;
        let work = SLOWNESS * panel.len() as f64 * cols as f64;
        let suits = (rows > limits.tile_rows(cols) && lanes <= 8 && cols.is_multiple_of(4))
            && bind(panel)?.view.has_rows_aligned_to(4)
            && (batch <= MOST_MATRICES && work <= adapter.work_at_once(panel.format.real()));
        let pieces =
            bound_apart([Some(panel), extra, info].map(|view| view.map(Input::from))).filter(|_| suits)?;
        let params = TallParams {
            factors: pieces[0].operand,
            extra: pieces[1].operand,
            info: pieces[2].operand,
            headroom: Scalar::new(headroom(rows), panel.format.real()),
            rows: rows as u32,
            cols: cols as u32,
            lanes: lanes as u32,
            first: first as u32,
        };
        Some(self.dispatch(kernel, &params, &pieces.map(|piece| piece.buffer), batch, work))
    }
}
