//! Dispatches the kernels that give each `f32` matrix of middling size a workgroup's registers, and Cholesky's panels.

use orthant_core::backend::panels::{FactorOp, Method, PanelOp};
use orthant_core::backend::{Format, Real, View, chunks};
use orthant_core::gpu::panels::{Limits, headroom};
use orthant_core::gpu::params::Scalar;
use orthant_shaders::params::CyclicParams;
use orthant_shaders::{CYCLIC_ORDER, CYCLIC_ROWS_BELOW, CYCLIC_TILE, Kernel};

use crate::Result;
use crate::pieces::Access::{Read, Write};
use crate::pieces::Role;
use crate::recorder::{Recorder, Slot};

/// Multiply-adds that take about as long as one here.
const SLOWNESS: f64 = 4.0;
/// The edge of the kernels' squares.
const EDGE: usize = 32;

/// Whether a kernel suits whole matrices. Smaller ones would leave most of its registers empty.
pub fn takes(op: &FactorOp<'_>, limits: &Limits) -> bool {
    let [_, m, n] = op.factors.shape;
    let suits = match op.method {
        Method::Cholesky => (EDGE + 1..=CYCLIC_ORDER).contains(&n),
        Method::Lu => m.min(n) > EDGE && m.max(n) <= CYCLIC_ORDER,
        Method::Qr => {
            op.info.is_none()
                && tile_rows(op.factors.format, n, limits).is_some_and(|rows| (n..=rows).contains(&m))
        }
    };
    suits && op.factors.format == Format::F32 && m * n <= limits.elements
}

/// The rows of a tree's tiles, if QR's kernel suits them.
pub fn tile_rows(format: Format, cols: usize, limits: &Limits) -> Option<usize> {
    let [rows, most_cols] = CYCLIC_TILE;
    (format == Format::F32 && (EDGE / 2 + 1..=most_cols).contains(&cols) && rows * cols <= limits.elements)
        .then_some(rows)
}

/// The columns of Cholesky's panels, if they go to [`Recorder::factor_cholesky_panel`].
pub fn panel_cols(method: Method, format: Format, limits: &Limits) -> Option<usize> {
    (method == Method::Cholesky && format == Format::F32)
        .then(|| CYCLIC_ORDER.min(1 << limits.elements.isqrt().ilog2()))
}

impl Recorder {
    pub fn factor_cyclic(&mut self, op: &FactorOp<'_>) -> Result<()> {
        let FactorOp {
            method,
            source,
            factors,
            permutation: _,
            t_factors: _,
            info,
            checks_symmetry: _,
            pool: _,
        } = *op;
        let params = CyclicParams { is_whole: 1, ..Default::default() };
        self.dispatch_cyclic(
            method,
            params,
            source,
            Role::whole(Write, factors),
            factors.shape,
            [info, op.extra()],
        )
    }

    pub fn factor_cholesky_panel(&mut self, op: &PanelOp<'_>) -> Result<()> {
        let PanelOp { method, panel, first, extra: _, info } = *op;
        let ([batch, _, cols], params) =
            (panel.shape, CyclicParams { first: first as u32, ..Default::default() });
        for matrices in chunks(batch, self.workspace_bytes / panel.format.bytes_of([1, cols, cols])) {
            // One workgroup overwrites the square, which the others may have yet to read.
            let square = self.workspace(Slot::Sums, panel.format, [matrices.len(), cols, cols])?;
            let (panel, info) = (panel.batches(matrices.clone()), info.map(|info| info.batches(matrices)));
            self.copy(panel.row_range(0..cols), square.dense())?;
            let factors = Role::whole(Write, panel).by_rows();
            self.dispatch_cyclic(method, params, square.dense(), factors, panel.shape, [info, None])?;
        }
        Ok(())
    }

    fn dispatch_cyclic(
        &mut self,
        method: Method,
        params: CyclicParams,
        source: View<'_>,
        factors: Role<'_>,
        shape @ [_, m, n]: [usize; 3],
        others: [Option<View<'_>>; 2],
    ) -> Result<()> {
        let [info, extra] = others.map(|view| view.map(|view| Role::whole(Write, view)));
        let (roles, work_a_row) =
            ([Some(factors), info, extra, Some(Role::whole(Read, source))], SLOWNESS * (n * n) as f64);
        self.in_short_pieces(
            shape,
            (m as f64 * work_a_row, n),
            roles,
            &|recorder, [matrices, rows, _], pieces| {
                let [factors, info, extra, source] = pieces.map(|piece| piece.operand);
                let below = if params.is_whole == 1 { 0 } else { rows.end.saturating_sub(rows.start.max(n)) };
                let tiles = 1 + below.div_ceil(CYCLIC_ROWS_BELOW);
                let params = CyclicParams {
                    source,
                    factors,
                    info,
                    extra,
                    headroom: Scalar::new(headroom(m), Real::F32),
                    batch: matrices.len() as u32,
                    rows: rows.len() as u32,
                    cols: n as u32,
                    top: rows.start as u32,
                    tiles: tiles as u32,
                    ..params
                };
                let (buffers, work) =
                    (pieces.map(|piece| piece.buffer), (matrices.len() * rows.len()) as f64 * work_a_row);
                recorder.dispatch(
                    Kernel::FactorCyclic(method),
                    &params,
                    &buffers,
                    matrices.len() * tiles,
                    work,
                )
            },
        )
    }
}
