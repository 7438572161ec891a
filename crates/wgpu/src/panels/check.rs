//! Dispatches the kernel that tests a matrix's elements.

use orthant_core::backend::panels::CheckOp;
use orthant_core::gpu::panels::Checkers;
use orthant_shaders::params::CheckParams;
use orthant_shaders::{ELEMENTWISE_THREADS, Kernel};

use crate::Result;
use crate::pieces::Access::{Read, Write};
use crate::pieces::Role;
use crate::recorder::Recorder;
use crate::storage::bind;

/// The kernel needs each matrix whole, in its own buffer or in a copy.
pub fn takes(op: &CheckOp<'_>, workspace_bytes: usize) -> bool {
    let [_, rows, cols] = op.matrices.shape;
    op.matrices.format.bytes_of([1, rows, cols]) <= workspace_bytes
        || [Some(op.matrices), op.to].into_iter().flatten().all(|view| bind(view).is_some())
}

impl Recorder {
    pub fn check(&mut self, op: &CheckOp<'_>) -> Result<()> {
        let CheckOp { matrices, band, to, checks_symmetry, info } = *op;
        let (shape @ [_, rows, cols], format, [lowest, highest]) =
            (matrices.shape, matrices.format, band.clamped());
        let Checkers { group_threads, parts } = Checkers::new(shape, ELEMENTWISE_THREADS);
        let roles = [(Write, Some(info)), (Write, to), (Read, Some(matrices))]
            .map(|(access, view)| view.map(|view| Role::whole(access, view)));
        self.in_pieces(shape, roles, &|recorder, [batch, _, _], pieces| {
            let [info, copies, matrices] = pieces.map(|piece| piece.operand);
            let params = CheckParams {
                matrices,
                copies,
                info,
                batch: batch.len() as u32,
                rows: rows as u32,
                cols: cols as u32,
                lowest,
                highest,
                group_threads: group_threads as u32,
                parts: parts as u32,
                checks_symmetry: checks_symmetry.into(),
            };
            let workgroups = (batch.len() * parts).div_ceil(ELEMENTWISE_THREADS / group_threads);
            let work = 16.0 * batch.len() as f64 * rows as f64 * cols as f64;
            recorder.dispatch(
                Kernel::Check(format),
                &params,
                &pieces.map(|piece| piece.buffer),
                workgroups,
                work,
            )
        })
    }
}
