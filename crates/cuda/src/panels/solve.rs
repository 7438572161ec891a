//! Launches the kernels that solve with small factors, and that estimate their condition.

use orthant_core::backend::panels::{EstimateOp, SolveOp, condition_limit, least_unknown, normwise_limit};
use orthant_core::gpu::panels::{Solvers, stage_codes};

use super::params::{EstimateParams, SolveParams};
use crate::Result;
use crate::driver::{Grid, Start};
use crate::kernel::Kernel;
use crate::launcher::Launcher;

fn arguments(op: &SolveOp<'_>, Solvers { quads, group_threads, across }: Solvers) -> (Grid, SolveParams) {
    let SolveOp { system, factors, permutation, t_factors, info, b, x, pool: _ } = *op;
    let (b, [m, n]) = (b.unwrap_or(x.into()), op.size());
    let [applies_qt, forward, backward, applies_q] = stage_codes(system);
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
        applies_qt,
        forward,
        backward,
        applies_q,
    };
    let threads = if group_threads <= 32 { 128 } else { group_threads };
    let grid = Grid {
        blocks: (x.batch() * across).div_ceil(threads / group_threads),
        threads,
        shared_bytes: threads * 4 * factors.view.format.bytes(),
        start: Start::ProgrammaticDependent,
    };
    (grid, params)
}

impl Launcher {
    pub fn solve(&mut self, op: &SolveOp<'_>, solvers: Solvers) -> Result<()> {
        let (grid, params) = arguments(op, solvers);
        // SAFETY: the thread groups were planned for these views.
        unsafe { self.launch_grid(Kernel::Solve(op.x.format), &grid, &params) }
    }

    pub fn estimate(&mut self, op: &EstimateOp<'_>, solvers: Solvers) -> Result<()> {
        let (real, (grid, solve)) = (op.factors.format.real(), arguments(&op.as_solve(), solvers));
        let params = EstimateParams {
            solve,
            condition_limit: condition_limit(real),
            normwise_limit: normwise_limit(real),
            least_unknown: least_unknown(real),
            method: op.method as u32,
        };
        // SAFETY: the thread groups were planned for these views.
        unsafe { self.launch_grid(Kernel::Estimate(op.factors.format), &grid, &params) }
    }
}
