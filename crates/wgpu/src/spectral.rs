//! Dispatches the kernels under eigenvalues and singular values.

use orthant_core::backend::spectral::{CondenseOp, JacobiOp, ReflectOp, SecularOp, most_iterations};
use orthant_core::backend::{Format, SpectralOps, View};
use orthant_core::gpu::params::Scalar;
use orthant_core::gpu::spectral::{Players, threads_a_root};
use orthant_shaders::params::{CondenseParams, JacobiParams, ReflectParams, SecularParams};
use orthant_shaders::{JACOBI_BYTES, JACOBI_THREADS, Kernel, SECULAR_THREADS, condensed_order, jacobi_quads};

use crate::Result;
use crate::backend::WebGpu;
use crate::pieces::Access::{self, Read, ReadEitherWay, Write};
use crate::pieces::Role;

fn whole<const N: usize>(operands: [(Access, Option<View<'_>>); N]) -> [Option<Role<'_>>; N] {
    operands.map(|(access, view)| view.map(|view| Role::whole(access, view)))
}

impl SpectralOps for WebGpu {
    fn try_jacobi(&self, op: &JacobiOp<'_>) -> Option<Result<()>> {
        let JacobiOp { is_symmetric, source, values, vectors, images, info } = *op;
        let (shape @ [all, rows, cols], real) = (source.shape, source.format.real());
        let (Players { pairs, pitch, matrices }, bytes) = JACOBI_BYTES
            .into_iter()
            .find_map(|bytes| Some((Players::new(op, JACOBI_THREADS, jacobi_quads(real, bytes), 4)?, bytes)))
            .filter(|_| rows * cols <= self.most_step_elements(source.format))?;
        let roles = whole([
            (Write, Some(values)),
            (Write, vectors),
            (Write, images),
            (Write, info),
            (Read, Some(source)),
        ]);
        let work = op.work() / all as f64;
        Some(self.record(|recorder| {
            recorder.in_short_pieces(shape, (work, cols), roles, &|recorder, [batch, _, _], pieces| {
                let [values, vectors, images, info, source] = pieces.map(|piece| piece.operand);
                let params = JacobiParams {
                    source,
                    values,
                    vectors,
                    images,
                    info,
                    batch: batch.len() as u32,
                    rows: rows as u32,
                    cols: cols as u32,
                    pairs: pairs as u32,
                    pitch: pitch as u32,
                    matrices: matrices as u32,
                    is_symmetric: is_symmetric.into(),
                };
                let (buffers, workgroups) =
                    (pieces.map(|piece| piece.buffer), batch.len().div_ceil(matrices));
                recorder.dispatch(
                    Kernel::Jacobi { real, bytes },
                    &params,
                    &buffers,
                    workgroups,
                    batch.len() as f64 * work,
                )
            })
        }))
    }

    fn most_step_elements(&self, format: Format) -> usize {
        self.workspace_bytes / format.bytes()
    }

    fn reflect(&self, op: &ReflectOp<'_>) -> Result<()> {
        let ReflectOp { is_symmetric, pending, at, first, row, products, weights, border, stacked, scalars } =
            *op;
        let roles = whole([
            (Write, Some(border)),
            (Write, Some(stacked)),
            (Write, Some(scalars)),
            (ReadEitherWay, Some(row)),
            (Read, Some(products)),
            (Read, weights),
        ]);
        let (format, len) = (row.format, row.cols());
        self.recorder()?.in_pieces(row.shape, roles, &|recorder, [batch, _, _], pieces| {
            let [border, stacked, scalars, row, products, weights] = pieces.map(|piece| piece.operand);
            let mut buffers = pieces.map(|piece| piece.buffer);
            let shares_buffer = buffers[3] == buffers[1];
            buffers[3] = buffers[3].filter(|_| !shares_buffer);
            let params = ReflectParams {
                row,
                products,
                weights,
                border,
                stacked,
                scalars,
                batch: batch.len() as u32,
                len: len as u32,
                at: at as u32,
                first: first as u32,
                count: pending.unwrap_or(0) as u32,
                border_row: op.reflector_rows()[0] as u32,
                is_first: pending.is_none().into(),
                is_symmetric: is_symmetric.into(),
                shares_buffer: shares_buffer.into(),
            };
            let work = 16.0 * (batch.len() * len * op.border.rows()) as f64;
            recorder.dispatch(Kernel::Reflect(format), &params, &buffers, batch.len(), work)
        })
    }

    fn most_condensed_order(&self, format: Format, _: bool) -> usize {
        condensed_order(format).min(self.most_step_elements(format).isqrt() / 4 * 4)
    }

    fn condense(&self, op: &CondenseOp<'_>) -> Result<()> {
        let CondenseOp { is_symmetric, matrix, scalars, reflectors } = *op;
        let (format, order) = (matrix.format, matrix.rows());
        let roles = whole([(Write, Some(scalars)), (Write, reflectors), (Read, Some(matrix))]);
        let work = 32.0 * (order as f64).powi(3);
        self.recorder()?.in_short_pieces(
            matrix.shape,
            (work, order),
            roles,
            &|recorder, [batch, _, _], pieces| {
                let [scalars, reflectors, matrix] = pieces.map(|piece| piece.operand);
                let params = CondenseParams {
                    matrix,
                    scalars,
                    reflectors,
                    batch: batch.len() as u32,
                    order: order as u32,
                    is_symmetric: is_symmetric.into(),
                };
                let buffers = pieces.map(|piece| piece.buffer);
                recorder.dispatch(
                    Kernel::Condense(format),
                    &params,
                    &buffers,
                    batch.len(),
                    batch.len() as f64 * work,
                )
            },
        )
    }

    fn solve_secular(&self, op: &SecularOp<'_>) -> Result<()> {
        let SecularOp { poles, roots, spacing, least_weight } = *op;
        let (shape @ [all, _, size], real) = (poles.shape, poles.format.real());
        let (lanes, work) = (threads_a_root(shape, SECULAR_THREADS), op.work() / all as f64);
        let roles = whole([(Write, Some(roots)), (Read, Some(poles))]);
        self.recorder()?.in_short_pieces(shape, (work, size), roles, &|recorder, [batch, _, _], pieces| {
            let [roots, poles] = pieces.map(|piece| piece.operand);
            let params = SecularParams {
                poles,
                roots,
                spacing: Scalar::new(spacing, real),
                least_weight: Scalar::new(least_weight, real),
                batch: batch.len() as u32,
                size: size as u32,
                lanes: lanes as u32,
                most_iterations: most_iterations(real) as u32,
            };
            let (buffers, workgroups) =
                (pieces.map(|piece| piece.buffer), (batch.len() * size * lanes).div_ceil(SECULAR_THREADS));
            recorder.dispatch(Kernel::Secular(real), &params, &buffers, workgroups, batch.len() as f64 * work)
        })
    }
}
