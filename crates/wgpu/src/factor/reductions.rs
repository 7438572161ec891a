//! Dispatches the sums over R's columns and over a diagonal.

use orthant_core::backend::View;
use orthant_core::backend::panels::DeterminantOp;
use orthant_core::gpu::params::Scalar;
use orthant_shaders::params::{DeterminantParams, RankParams};
use orthant_shaders::{ELEMENTWISE_THREADS, Kernel};

use crate::Result;
use crate::copy::WORK_AN_ELEMENT;
use crate::pieces::Access::{Read, Write};
use crate::pieces::Role;
use crate::recorder::Recorder;

impl Recorder {
    pub fn check_rank(
        &mut self,
        r: View<'_>,
        tolerance: f64,
        diagonals: View<'_>,
        records: View<'_>,
    ) -> Result<()> {
        let roles =
            [Role::alike(Read, r), Role::whole(Write, diagonals).by_columns(), Role::whole(Write, records)];
        self.in_pieces(
            r.shape,
            roles.map(Some),
            &|recorder, [batch, rows, cols], [block, diagonals, records]| {
                let params = RankParams {
                    r: block.operand,
                    diagonals: diagonals.operand,
                    records: records.operand,
                    limit: Scalar::new(tolerance.powi(-2), r.format.real()),
                    batch: batch.len() as u32,
                    rows: rows.len() as u32,
                    cols: cols.len() as u32,
                    top: rows.start as u32,
                    left: cols.start as u32,
                };
                let (buffers, work) = (
                    [diagonals.buffer, records.buffer, block.buffer],
                    (batch.len() * rows.len() * cols.len()) as f64,
                );
                recorder.dispatch(
                    Kernel::Rank(r.format.real()),
                    &params,
                    &buffers,
                    batch.len() * cols.len().div_ceil(32),
                    work * WORK_AN_ELEMENT,
                )
            },
        )
    }

    pub fn determinant(&mut self, op: &DeterminantOp<'_>) -> Result<()> {
        let DeterminantOp { what, diagonals, records, out } = *op;
        let (real, roles) = (
            out.format.real(),
            [Role::alike(Read, diagonals), Role::whole(Read, records), Role::whole(Write, out)],
        );
        self.in_pieces(
            diagonals.shape,
            roles.map(Some),
            &|recorder, [batch, _, cols], [diagonals, records, out]| {
                let params = DeterminantParams {
                    diagonals: diagonals.operand,
                    records: records.operand,
                    out: out.operand,
                    batch: batch.len() as u32,
                    n: cols.len() as u32,
                    what: what as u32,
                    continues: (cols.start > 0).into(),
                };
                let (buffers, work) =
                    ([out.buffer, diagonals.buffer, records.buffer], (batch.len() * cols.len()) as f64);
                recorder.dispatch(
                    Kernel::Determinant(real),
                    &params,
                    &buffers,
                    batch.len().div_ceil(ELEMENTWISE_THREADS / 32),
                    work * WORK_AN_ELEMENT,
                )
            },
        )
    }
}
