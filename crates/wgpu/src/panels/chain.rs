//! Dispatches the kernel that solves with a large `f32` triangle and a few right-hand sides, a link of rows at a time.

use orthant_core::backend::panels::{SolveOp, System};
use orthant_core::backend::{Format, chunks};
use orthant_core::gpu::panels::Limits;
use orthant_shaders::params::ChainParams;
use orthant_shaders::{CHAIN_LINK, CHAIN_TILE_ROWS, Kernel};

use crate::Result;
use crate::copy::WORK_AN_ELEMENT;
use crate::pieces::Access::{Read, Write};
use crate::pieces::Role;
use crate::recorder::{Recorder, Slot};

/// Each right-hand side of each matrix reads its triangle for itself, so with more, products are faster.
const MOST_SIDES: usize = 4;

/// The most rows of a triangle that it takes, for an X of `shape`.
pub fn most_rows(format: Format, [batch, _, cols]: [usize; 3], limits: &Limits) -> Option<usize> {
    let suits = format == Format::F32 && batch.saturating_mul(cols) <= MOST_SIDES;
    (suits && CHAIN_LINK * CHAIN_LINK <= limits.elements).then_some(limits.elements / MOST_SIDES)
}

pub fn takes(op: &SolveOp<'_>, limits: &Limits) -> bool {
    op.is_lone_triangle()
        && most_rows(op.x.format, op.x.shape, limits).is_some_and(|most| op.x.rows() <= most)
}

impl Recorder {
    pub fn solve_chained(&mut self, op: &SolveOp<'_>) -> Result<()> {
        let SolveOp { system, factors, permutation: _, t_factors: _, info: _, b: _, x, pool: _ } = *op;
        let (System::Lower { unit } | System::Upper { unit }) = system else {
            unreachable!("it is a lone triangle")
        };
        let (factors, x) = match system {
            System::Lower { .. } => (factors, x),
            _ => (factors.map(|upper| upper.reversed(1).reversed(2)), x.reversed(1)),
        };
        let [batch, n, sides] = x.shape;
        let rest = self.workspace(Slot::Sums, x.format, x.shape)?;
        self.copy(x, rest.dense())?;
        for own in chunks(n, CHAIN_LINK) {
            let others = own.end..n;
            let [square, beside] =
                [&own, &others].map(|rows| factors.map(|all| all.block(rows.clone(), own.clone())));
            let roles = [
                Some(Role::whole(Write, rest.dense())),
                Some(Role::whole(Write, x.row_range(own.clone()))),
                Some(Role::whole(Read, square)),
                (!others.is_empty()).then(|| Role::whole(Read, beside).by_rows()),
            ];
            self.in_pieces([batch, others.len(), sides], roles, &|recorder, [matrices, rows, _], pieces| {
                let [rest, x, square, beside] = pieces.map(|piece| piece.operand);
                let workers =
                    rows.len().div_ceil(CHAIN_TILE_ROWS).min(recorder.gpu.sms / (batch * sides)).max(1);
                let params = ChainParams {
                    rest,
                    x,
                    square,
                    beside,
                    sides: sides as u32,
                    workers: workers as u32,
                    first: own.start as u32,
                    order: own.len() as u32,
                    top: (others.start + rows.start) as u32,
                    rows: rows.len() as u32,

                    is_unit: unit.into(),
                };
                let (chains, buffers) = (matrices.len() * sides, pieces.map(|piece| piece.buffer));
                let work = (chains * (own.len() + rows.len()) * own.len()) as f64 * WORK_AN_ELEMENT;
                recorder.dispatch(Kernel::Chain, &params, &buffers, chains * workers, work)
            })?;
        }
        Ok(())
    }
}
