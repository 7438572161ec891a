//! Launches the Cholesky that spreads a whole matrix over the registers of a block.

use orthant_core::backend::Format;
use orthant_core::backend::panels::{FactorOp, Method};

use super::params::CyclicParams;
use crate::Result;
use crate::driver::{Card, Grid, Start};
use crate::kernel::Kernel;
use crate::launcher::Launcher;

/// `EDGE` in `panels/cholesky_cyclic.cu`.
const EDGE: usize = 16;

/// A kernel, with all that is fixed when it is compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CyclicKernel {
    /// The type of the elements.
    pub format: Format,
    /// The squares down its largest matrix.
    pub down: usize,
}

impl CyclicKernel {
    /// The threads of a block.
    pub const THREADS: usize = EDGE * EDGE;

    /// Those for one type, from the smallest.
    pub fn all(format: Format) -> [Self; 2] {
        [6, 8].map(|down| Self { format, down })
    }

    pub(super) fn plan(op: &FactorOp<'_>, card: &Card) -> Option<Self> {
        Self::all(op.factors.format).into_iter().find(|kernel| {
            op.method == Method::Cholesky
                && op.factors.rows() <= kernel.down * EDGE
                && kernel.shared_bytes() < card.shared_bytes
        })
    }

    fn shared_bytes(self) -> usize {
        self.down * (self.down + 1) / 2 * EDGE * (EDGE + 1) * self.format.bytes()
    }
}

impl Launcher {
    pub fn factor_cyclic(&mut self, op: &FactorOp<'_>, kernel: CyclicKernel) -> Result<()> {
        let FactorOp {
            method: _,
            source,
            factors,
            permutation: _,
            t_factors: _,
            info,
            checks_symmetry: _,
            pool: _,
        } = *op;
        let [batch, size, _] = factors.shape;
        let params = CyclicParams {
            source: source.into(),
            factors: factors.into(),
            info: info.expect("Cholesky has an info").into(),
            size: size as u32,
        };
        let grid = Grid {
            blocks: batch,
            threads: CyclicKernel::THREADS,
            shared_bytes: kernel.shared_bytes(),
            start: Start::ProgrammaticDependent,
        };
        // SAFETY: these are the kernel's parameters, and it takes this shape.
        unsafe { self.launch_grid(Kernel::FactorCyclic(kernel), &grid, &params) }
    }
}
