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
    pub fn solve(&mut self, op: &SolveOp<'_>, Solvers { quads, members, across: _ }: Solvers) -> Result<()> {
        let SolveOp { system, factors, couplings, records, b, x, pool: _ } = *op;
        let ([m, n], b_rows) = (op.size(), b.map_or(x.rows(), |b| b.view.rows()));
        let roles = [
            Some(Role::whole(ReadEitherWay, factors)),
            couplings.map(|couplings| Role::whole(Read, couplings)),
            records.map(|records| Role::whole(Read, records)),
            b.map(|b| Role::whole(Read, b).by_columns()),
            Some(Role::whole(Write, x).by_columns()),
        ];
        let work_a_column = (16 * m * n) as f64;
        self.in_short_pieces(x.shape, (4.0 * work_a_column, 4), roles, &|recorder, part, pieces| {
            let [factors, couplings, records, b, out] = pieces;
            let (batch, cols, shares_buffer) = (part[0].len(), part[2].len(), factors.buffer == out.buffer);
            let across = cols.div_ceil(4 * quads);
            let [permutes, applies_qt, forward, backward, applies_q] = stage_codes(system);
            let params = SolveParams {
                factors: factors.operand,
                couplings: couplings.operand,
                records: records.operand,
                b: b.operand,
                x: out.operand,
                batch: batch as u32,
                m: m as u32,
                n: n as u32,
                b_rows: b_rows as u32,
                x_rows: x.rows() as u32,
                cols: cols as u32,
                quads: quads as u32,
                members: members as u32,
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
                couplings.buffer,
                records.buffer,
                b.buffer,
            ];
            let (workgroups, work) = (
                (batch * across).div_ceil(ELEMENTWISE_THREADS / members),
                (batch * cols) as f64 * work_a_column,
            );
            recorder.dispatch(Kernel::Solve(x.format.real()), &params, &buffers, workgroups, work)
        })
    }
}
