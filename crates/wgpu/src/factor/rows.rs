//! Dispatches the LU that keeps a row in each thread's registers.

use bytemuck::{Pod, Zeroable};
use orthant_core::ops::factor::{FactorOp, Method};
use orthant_core::ops::teams::Limits;
use orthant_shaders::{Kernel, ROW_WIDTHS, Room};

use crate::Result;
use crate::params::Operand;
use crate::pieces::Access::{Read, Write};
use crate::pieces::Role;
use crate::recorder::Recorder;

/// `Params` in `factor/lu_rows.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Params {
    operands: [Operand; 3],
    shape: [u32; 3],
}

/// The kernel's width, if it can take `op`.
pub fn width(op: &FactorOp<'_>, limits: &Limits) -> Option<usize> {
    let shape @ [_, m, n] = op.matrices().shape;
    let applies = op.method == Method::Lu && op.source.is_some() && limits.whole(shape).is_some();
    ROW_WIDTHS.into_iter().find(|&width| applies && width >= m.max(n))
}

impl Recorder {
    pub fn factor_rows(&mut self, op: &FactorOp<'_>, width: usize) -> Result<()> {
        let FactorOp { method: _, source, factors, couplings: _, records, pool: _ } = *op;
        let (shape @ [_, m, n], kernel) =
            (op.matrices().shape, Kernel::LuRows { real: factors.format.real(), width });
        let roles = [
            source.map(|view| Role::whole(Read, view)),
            Some(Role::whole(Write, factors)),
            records.map(|view| Role::whole(Write, view)),
        ];
        self.in_pieces(shape, roles, &|recorder, [batch, _, _], pieces @ [source, factors, records]| {
            let params = Params {
                operands: pieces.map(|piece| piece.operand),
                shape: [batch.len(), m, n].map(|len| len as u32),
            };
            let (workgroups, work) = (
                batch.len().div_ceil(Room::Narrow.threads() / width),
                batch.len() as f64 * (8 * width.pow(3)) as f64,
            );
            recorder.dispatch(
                kernel,
                &params,
                &[factors.buffer, records.buffer, source.buffer],
                workgroups,
                work,
            )
        })
    }
}
