//! Launches the QR that keeps four columns in each warp's registers.

use orthant_core::backend::panels::{FactorOp, Method};

use super::params::ColumnsParams;
use crate::Result;
use crate::driver::{Grid, Start};
use crate::kernel::Kernel;
use crate::launcher::Launcher;

/// `ROWS` in `panels/qr_columns.cu`.
const ROWS: usize = 256;

/// Its threads for `cols` columns.
pub fn threads(cols: usize) -> usize {
    32 * cols.div_ceil(4)
}

/// It writes no info, so it takes only the tiles of a tree, and only real ones.
pub fn takes(op: &FactorOp<'_>) -> bool {
    let [_, m, n] = op.factors.shape;
    op.method == Method::Qr
        && op.info.is_none()
        && !op.factors.format.is_complex()
        && (3..=64).contains(&n)
        && (n..=ROWS).contains(&m)
}

impl Launcher {
    pub fn factor_columns(&mut self, op: &FactorOp<'_>) -> Result<()> {
        let FactorOp {
            method: _,
            source,
            factors,
            permutation: _,
            t_factors,
            info: _,
            checks_symmetry: _,
            pool: _,
        } = *op;
        let ([batch, m, n], real) = (factors.shape, factors.format.real());
        let params = ColumnsParams {
            source: source.into(),
            factors: factors.into(),
            t_factors: t_factors.expect("QR has T factors").into(),
            rows: m as u32,
            cols: n as u32,
        };
        let grid =
            Grid { blocks: batch, threads: threads(n), shared_bytes: 0, start: Start::ProgrammaticDependent };
        // SAFETY: these are the kernel's parameters, and it takes this shape.
        unsafe { self.launch_grid(Kernel::QrColumns(real), &grid, &params) }
    }
}
