//! The panels and the triangles of complex factorizations.

use super::interleaved;
use crate::Result;
use crate::backend::complex::{MOST_COLUMNS, SubstituteOp};
use crate::backend::panels::{Blocks, Method, PanelOp, SolveOp, SwapOp, System};
use crate::backend::{Backend, Real};
use crate::runtime::error;

/// A panel is bound by memory, so a tall one is narrower, which leaves more of the work to products.
const TALL_PANEL_COLUMNS: usize = 16;

fn panel_columns(on: &dyn Backend, real: Real, rows: usize) -> Result<usize> {
    match on.complex_panel_columns(real, rows) {
        0 => Err(error::unsupported(format_args!("a complex column of {rows} is too long for this device"))),
        most => Ok(if rows > MOST_COLUMNS { most.min(TALL_PANEL_COLUMNS) } else { most }),
    }
}

/// The most rows of a triangle for [`substitute`].
pub fn triangle_rows(on: &dyn Backend, real: Real) -> usize {
    on.complex_panel_columns(real, MOST_COLUMNS)
}

/// The steps are those of real matrices of `shape`.
pub fn blocks(on: &dyn Backend, method: Method, real: Real, shape: [usize; 3]) -> Result<Blocks> {
    let panel = match method {
        Method::Cholesky => triangle_rows(on, real),
        Method::Lu | Method::Qr => panel_columns(on, real, shape[1])?,
    };
    Ok(Blocks { panel, step: on.blocks(method, real, shape).step, has_tall_panels: false })
}

pub fn factor_panel(on: &dyn Backend, op: &PanelOp<'_>) -> Result<()> {
    let (panel, [batch, rows, cols]) = (op.panel, op.panel.shape);
    panel_columns(on, panel.format.real(), rows)?;
    if on.is_host() || rows <= MOST_COLUMNS || cols == 1 {
        return on.factor_complex_panel(op);
    }
    // A GPU's threads take a row each, so they load whole cache lines only from contiguous columns.
    let columns = on.workspace().lend(on, panel.format, [batch, cols, rows])?;
    on.copy(panel, columns.view().t())?;
    on.factor_complex_panel(&PanelOp { panel: columns.view().t(), ..*op })?;
    on.copy(columns.view().t(), panel)
}

pub fn swap_rows(on: &dyn Backend, op: &SwapOp<'_>) -> Result<()> {
    let skipped = 2 * op.skipped.start..2 * op.skipped.end;
    on.swap_rows(&SwapOp { matrices: interleaved(op.matrices)?, skipped, ..*op })
}

/// `op` is one triangle, in place.
pub fn substitute(on: &dyn Backend, op: &SolveOp<'_>) -> Result<()> {
    on.substitute_complex(&match op.system {
        System::Lower { unit } => SubstituteOp { lower: op.factors, unit, x: op.x },
        System::Upper { unit } => SubstituteOp {
            lower: op.factors.map(|upper| upper.reversed(1).reversed(2)),
            unit,
            x: op.x.reversed(1),
        },
        _ => unreachable!("it is one triangle"),
    })
}
