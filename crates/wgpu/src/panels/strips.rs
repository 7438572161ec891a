//! Dispatches the kernels that factor a wide, tall `f32` panel of LU or QR, a strip of columns at a time.

use orthant_core::backend::panels::{Method, PanelOp};
use orthant_core::backend::{Format, chunks};
use orthant_core::gpu::panels::{Limits, headroom};
use orthant_core::gpu::params::Scalar;
use orthant_shaders::params::StripParams;
use orthant_shaders::{Kernel, Strip};

use crate::Result;
use crate::pieces::Access::Write;
use crate::pieces::Role;
use crate::recorder::{Recorder, Slot};

/// Multiply-adds that take about as long as one of a workgroup that holds a strip.
const SLOWNESS: f64 = 16.0;
/// Products on fewer columns than this would be too thin to beat the strips.
const NARROW: usize = 32;
/// One dispatch can have this many workgroups in a row.
const MOST_WORKGROUPS: usize = 65_535;

/// The strips for `op`, if they beat halving it and beat one tile.
pub fn plan(op: &PanelOp<'_>, limits: &Limits) -> Option<Strip> {
    let [batch, rows, cols] = op.panel.shape;
    let strip = Strip::ALL.into_iter().find(|strip| rows <= strip.rows())?;
    let is_worthwhile = match cols {
        ..=NARROW => rows > limits.tile_rows(cols),
        // Strips beyond those that run together would do a product's work more slowly than it does.
        _ => batch * cols.div_ceil(strip.width) <= 2 * limits.sms,
    };
    let fits = rows.next_multiple_of(4) * cols.next_multiple_of(strip.width) <= limits.elements;
    (op.panel.format == Format::F32 && op.method != Method::Cholesky && is_worthwhile && fits)
        .then_some(strip)
}

impl Recorder {
    pub fn factor_strips(&mut self, op: &PanelOp<'_>, strip: Strip) -> Result<()> {
        let PanelOp { method, panel, first, extra, info } = *op;
        let ([batch, rows, cols], kernel) = (panel.shape, Kernel::FactorStrips { method, strip });
        let (strips, pitch) = (cols.div_ceil(strip.width), rows.div_ceil(4));
        let shape = |batch| [batch, strips * strip.width, 4 * pitch];
        let together = (self.workspace_bytes / panel.format.bytes_of(shape(1))).min(MOST_WORKGROUPS / strips);
        for matrices in chunks(batch, together) {
            let workspace = self.workspace(Slot::Sums, panel.format, shape(matrices.len()))?;
            let (panel, columns) =
                (panel.batches(matrices.clone()), workspace.dense().block(0..cols, 0..rows));
            self.copy(panel, columns.t())?;
            let [extra, info] = [extra, info].map(|view| view.map(|view| view.batches(matrices.clone())));
            let roles = [Some(columns), extra, info].map(|view| view.map(|view| Role::whole(Write, view)));
            self.in_pieces(panel.shape, roles, &|recorder, [matrices, _, _], pieces| {
                // One more dispatch brings the last strip to those on its left.
                (0..strips + usize::from(strips > 1)).try_for_each(|next| {
                    let params = StripParams {
                        columns: pieces[0].operand,
                        extra: pieces[1].operand,
                        info: pieces[2].operand,
                        headroom: Scalar::new(headroom(rows), panel.format.real()),
                        rows: rows as u32,
                        cols: cols as u32,
                        pitch: pitch as u32,
                        strips: strips as u32,
                        next: (next * strip.width) as u32,
                        first: first as u32,
                    };
                    let work = SLOWNESS * (matrices.len() * rows * cols * strip.width) as f64;
                    let buffers = pieces.map(|piece| piece.buffer);
                    recorder.dispatch(kernel, &params, &buffers, matrices.len() * strips, work)
                })
            })?;
            self.copy(columns.t(), panel)?;
        }
        Ok(())
    }
}
