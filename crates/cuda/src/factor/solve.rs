//! Launches the kernel that solves with small factors.

use orthant_core::backend::panels::SolveOp;
use orthant_core::gpu::panels::{Solvers, stage_codes};

use crate::Result;
use crate::driver::{Grid, Start};
use crate::kernel::Kernel;
use crate::launcher::Launcher;
use crate::params::Operand;

/// `Params` in `factor/solve.cu`.
#[repr(C)]
struct Params {
    operands: [Operand; 5],
    sizes: [u32; 9],
    stages: [u32; 5],
}

impl Launcher {
    pub fn solve(&mut self, op: &SolveOp<'_>, Solvers { quads, members, across }: Solvers) -> Result<()> {
        let SolveOp { system, factors, couplings, records, b, x, pool: _ } = *op;
        let (b, [m, n]) = (b.unwrap_or(x.into()), op.size());
        let params = Params {
            operands: [Some(factors), couplings, records, Some(b), Some(x.into())]
                .map(|input| input.map(Operand::from).unwrap_or_default()),
            sizes: [x.batch(), m, n, b.view.rows(), x.rows(), x.cols(), quads, members, across]
                .map(|len| len as u32),
            stages: stage_codes(system),
        };
        let threads = if members <= 32 { 128 } else { members };
        let grid = Grid {
            blocks: (x.batch() * across).div_ceil(threads / members),
            threads,
            shared_bytes: threads * 4 * x.format.bytes(),
            start: Start::Early,
        };
        // SAFETY: the teams were planned for these views.
        unsafe { self.launch_grid(Kernel::Solve(x.format.real()), &grid, &params) }
    }
}
