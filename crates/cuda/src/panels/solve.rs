//! Launches the kernel that solves with small factors.

use orthant_core::backend::panels::SolveOp;
use orthant_core::gpu::panels::{Solvers, stage_codes};

use super::params::SolveParams;
use crate::Result;
use crate::driver::{Grid, Start};
use crate::kernel::Kernel;
use crate::launcher::Launcher;

impl Launcher {
    pub fn solve(
        &mut self,
        op: &SolveOp<'_>,
        Solvers { quads, group_threads, across }: Solvers,
    ) -> Result<()> {
        let SolveOp { system, factors, permutation, t_factors, info, b, x, pool: _ } = *op;
        let (b, [m, n]) = (b.unwrap_or(x.into()), op.size());
        let [permutes, applies_qt, forward, backward, applies_q] = stage_codes(system);
        let params = SolveParams {
            factors: factors.into(),
            permutation: permutation.into(),
            t_factors: t_factors.into(),
            info: info.into(),
            b: b.into(),
            x: x.into(),
            batch: x.batch() as u32,
            m: m as u32,
            n: n as u32,
            b_rows: b.view.rows() as u32,
            x_rows: x.rows() as u32,
            cols: x.cols() as u32,
            quads: quads as u32,
            group_threads: group_threads as u32,
            across: across as u32,
            permutes,
            applies_qt,
            forward,
            backward,
            applies_q,
        };
        let threads = if group_threads <= 32 { 128 } else { group_threads };
        let grid = Grid {
            blocks: (x.batch() * across).div_ceil(threads / group_threads),
            threads,
            shared_bytes: threads * 4 * x.format.bytes(),
            start: Start::ProgrammaticDependent,
        };
        // SAFETY: the thread groups were planned for these views.
        unsafe { self.launch_grid(Kernel::Solve(x.format.real()), &grid, &params) }
    }
}
