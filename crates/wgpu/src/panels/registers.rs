//! Dispatches the kernels that factor whole small matrices in registers.

use orthant_core::backend::panels::{FactorOp, Method};
use orthant_core::gpu::panels::Limits;
use orthant_core::gpu::params::Scalar;
use orthant_shaders::params::WholeParams;
use orthant_shaders::{Kernel, Room, TINY_QR, row_widths};

use crate::Result;
use crate::pieces::Access::{Read, Write};
use crate::pieces::Role;
use crate::recorder::Recorder;

/// With fewer matrices, a thread for each would leave the device idle.
const TINY_QR_BATCH: usize = 64;

/// The kernel that takes `op`, if one does, and its threads for each matrix.
pub fn kernel(op: &FactorOp<'_>, limits: &Limits) -> Option<(Kernel, usize)> {
    let (shape @ [batch, m, n], format) = (op.factors.shape, op.factors.format);
    op.info.and(limits.whole(shape))?;
    match op.method {
        Method::Lu => {
            let width = row_widths(format).iter().copied().find(|&width| width >= m.max(n))?;
            Some((Kernel::LuRows { format, width }, width))
        }
        Method::Qr => (m.max(n) <= TINY_QR && batch >= TINY_QR_BATCH && !format.is_complex())
            .then_some((Kernel::QrTiny(format.real()), 1)),
        Method::Cholesky => None,
    }
}

impl Recorder {
    pub fn factor_in_registers(
        &mut self,
        op: &FactorOp<'_>,
        (kernel, group_threads): (Kernel, usize),
    ) -> Result<()> {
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
        let shape @ [_, m, n] = op.factors.shape;
        let roles = [(Read, Some(source)), (Write, Some(factors)), (Write, info), (Write, op.extra())]
            .map(|(access, view)| view.map(|view| Role::whole(access, view)));
        let rank_limit = Scalar::new(op.rank_tolerance().powi(-2), factors.format.real());
        let work_a_matrix = (8 * m.max(n).max(8).pow(3)) as f64;
        self.in_short_pieces(shape, (work_a_matrix, n), roles, &|recorder, [batch, _, _], pieces| {
            let [source, factors, info, extra] = pieces;
            let params = WholeParams {
                source: source.operand,
                factors: factors.operand,
                info: info.operand,
                extra: extra.operand,
                rank_limit,
                batch: batch.len() as u32,
                rows: m as u32,
                cols: n as u32,
            };
            let workgroups = batch.len().div_ceil(Room::Narrow.threads() / group_threads);
            let work = batch.len() as f64 * work_a_matrix;
            let buffers = [factors, info, extra, source].map(|piece| piece.buffer);
            recorder.dispatch(kernel, &params, &buffers, workgroups, work)
        })
    }
}
