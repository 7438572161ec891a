//! Dispatches the kernels that solve with small factors, and that estimate their condition.

use orthant_core::backend::panels::{EstimateOp, SolveOp};
use orthant_core::gpu::panels::{Solvers, stage_codes};
use orthant_shaders::params::{EstimateParams, SolveParams};
use orthant_shaders::{ELEMENTWISE_THREADS, Kernel, pack_len};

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
            let across = cols.div_ceil(pack_len(x.format) * quads);
            let [applies_qt, forward, backward, applies_q] = stage_codes(system);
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
            recorder.dispatch(Kernel::Solve(x.format), &params, &buffers, workgroups, work)
        })
    }

    pub fn estimate(
        &mut self,
        op: &EstimateOp<'_>,
        Solvers { quads, group_threads, across: _ }: Solvers,
    ) -> Result<()> {
        let EstimateOp { method, factors, t_factors, info, out, pool: _ } = *op;
        let (shape @ [_, m, n], format) = (factors.shape, factors.format);
        let [_, forward, backward, _] = stage_codes(op.as_solve().system);
        let roles = [(Write, Some(out)), (Read, Some(factors)), (Read, t_factors), (Read, Some(info))]
            .map(|(access, view)| view.map(|view| Role::whole(access, view)));
        let work_a_matrix = (256 * m * n) as f64;
        self.in_short_pieces(shape, (work_a_matrix, n), roles, &|recorder, [batch, _, _], pieces| {
            let [out, factors, t_factors, info] = pieces.map(|piece| piece.operand);
            let params = EstimateParams {
                factors,
                t_factors,
                info,
                out,
                batch: batch.len() as u32,
                m: m as u32,
                n: n as u32,
                quads: quads as u32,
                group_threads: group_threads as u32,
                forward,
                backward,
                method: method as u32,
            };
            let (workgroups, work) = (
                batch.len().div_ceil(ELEMENTWISE_THREADS / group_threads),
                batch.len() as f64 * work_a_matrix,
            );
            recorder.dispatch(
                Kernel::Estimate(format),
                &params,
                &pieces.map(|piece| piece.buffer),
                workgroups,
                work,
            )
        })
    }
}
