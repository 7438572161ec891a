//! Dispatches the sums over R's columns and over a diagonal.

use bytemuck::{Pod, Zeroable};
use orthant_core::backend::View;
use orthant_core::backend::panels::DeterminantOp;
use orthant_shaders::{ELEMENTWISE_THREADS, Kernel};

use crate::Result;
use crate::copy::WORK_AN_ELEMENT;
use crate::params::{Operand, scalar};
use crate::pieces::Access::{Read, Write};
use crate::pieces::Role;
use crate::recorder::Recorder;

/// `Params` in `factor/rank.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RankParams {
    operands: [Operand; 3],
    limit: [u32; 2],
    sizes: [u32; 5],
}

/// `Params` in `factor/determinant.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DeterminantParams {
    operands: [Operand; 3],
    sizes: [u32; 4],
}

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
            &|recorder, [batch, rows, cols], pieces @ [block, diagonals, records]| {
                let params = RankParams {
                    operands: pieces.map(|piece| piece.operand),
                    limit: scalar(tolerance.powi(-2), r.format.real()),
                    sizes: [batch.len(), rows.len(), cols.len(), rows.start, cols.start]
                        .map(|len| len as u32),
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
            &|recorder, [batch, _, cols], pieces @ [diagonals, records, out]| {
                let sizes = [batch.len() as u32, cols.len() as u32, what as u32, (cols.start > 0).into()];
                let params = DeterminantParams { operands: pieces.map(|piece| piece.operand), sizes };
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
