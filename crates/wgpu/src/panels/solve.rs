//! Dispatches the kernel that solves with small factors.

use orthant_core::backend::panels::SolveOp;
use orthant_core::gpu::panels::{Solvers, stage_codes};
use orthant_shaders::params::SolveParams;
use orthant_shaders::{ELEMENTWISE_THREADS, Kernel};

use crate::Result;
use crate::pieces::Access::{Read, ReadEitherWay, Write};
use crate::pieces::Role;
use crate::recorder::Recorder;

impl Recorder {
    pub fn solve(
        &mut self,
        op: &SolveOp<'_>,
        Solvers { quads, group_threads, across: _ }: Solvers,
    ) -> Result<()> {
        let SolveOp { system, factors, permutation, t_factors, info, b, x, pool: _ } = *op;
        let ([m, n], b_rows) = (op.size(), b.map_or(x.rows(), |b| b.view.rows()));
        let roles = [
            Some(Role::whole(ReadEitherWay, factors)),
            t_factors.map(|t_factors| Role::whole(Read, t_factors)),
            info.map(|info| Role::whole(Read, info)),
            b.map(|b| Role::whole(Read, b).by_columns()),
            Some(Role::whole(Write, x).by_columns()),
            permutation.map(|permutation| Role::whole(Read, permutation)),
        ];
        let work_a_column = (16 * m * n) as f64;
        self.in_short_pieces(x.shape, (4.0 * work_a_column, 4), roles, &|recorder, part, pieces| {
            let [factors, t_factors, info, b, out, permutation] = pieces;
            let (batch, cols, shares_buffer) = (part[0].len(), part[2].len(), factors.buffer == out.buffer);
            let across = cols.div_ceil(4 * quads);
            let [permutes, applies_qt, forward, backward, applies_q] = stage_codes(system);
            let params = SolveParams {
                factors: factors.operand,
                permutation: permutation.operand,
                t_factors: t_factors.operand,
                info: info.operand,
                b: b.operand,
                x: out.operand,
                batch: batch as u32,
                m: m as u32,
                n: n as u32,
                b_rows: b_rows as u32,
                x_rows: x.rows() as u32,
                cols: cols as u32,
                quads: quads as u32,
                group_threads: group_threads as u32,
                across: across as u32,
                permutes,
                applies_qt,
                forward,
                backward,
                applies_q,
                shares_buffer: shares_buffer.into(),
            };
            let buffers = [
                out.buffer,
                factors.buffer.filter(|_| !shares_buffer),
                t_factors.buffer,
                info.buffer,
                b.buffer,
                permutation.buffer,
            ];
            let (workgroups, work) = (
                (batch * across).div_ceil(ELEMENTWISE_THREADS / group_threads),
                (batch * cols) as f64 * work_a_column,
            );
            recorder.dispatch(Kernel::Solve(x.format.real()), &params, &buffers, workgroups, work)
        })
    }
}
