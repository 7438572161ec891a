//! Launches the kernels under eigenvalues and singular values.

mod condense;

use orthant_core::backend::spectral::{
    CondenseOp, JacobiOp, ReflectOp, SecularOp, least_squares, most_iterations,
};
use orthant_core::backend::{Format, SpectralOps};
use orthant_core::gpu::params::{Pointer, kernel_params};
use orthant_core::gpu::spectral::{Players, threads_a_root};

pub use self::condense::CondenseParams;
use crate::Result;
use crate::backend::Cuda;
use crate::driver::{Grid, Start};
use crate::kernel::Kernel;
use crate::launcher::Slot;
use crate::params::Operand;

/// What one load of shared memory moves.
const PACK_BYTES: usize = 16;
/// Past this, `condense` finds eigenvalues sooner.
const MOST_JACOBI_ORDER: usize = 40;
/// A block of Jacobi's method is one warp.
pub const JACOBI_THREADS: usize = 32;
/// The threads of a block, in both halves of a step of a reduction.
pub const REFLECTING_THREADS: usize = 256;
/// The most of a whole reduction. Each warp repeats the step's scalar work.
pub const CONDENSING_THREADS: usize = 512;
/// Few, so that a small equation is spread wide.
pub const SECULAR_THREADS: usize = 128;

kernel_params! {
    pub struct JacobiParams {
        source: Operand,
        values: Operand,
        vectors: Operand,
        images: Operand,
        info: Operand,
        batch: u32,
        rows: u32,
        cols: u32,
        pairs: u32,
        pitch: u32,
        matrices: u32,
        is_symmetric: u32,
    }

    pub struct ReflectParams {
        row: Operand,
        products: Operand,
        weights: Operand,
        border: Operand,
        stacked: Operand,
        scalars: Operand,
        partials: Pointer,
        least_squares: f64,
        len: u32,
        at: u32,
        first: u32,
        /// The rows of the border so far.
        count: u32,
        /// The one that takes the new reflector.
        border_row: u32,
        is_first: u32,
        is_symmetric: u32,
    }

    pub struct SecularParams {
        poles: Operand,
        roots: Operand,
        spacing: f64,
        least_weight: f64,
        batch: u32,
        size: u32,
        lanes: u32,
        most_iterations: u32,
    }
}

impl SpectralOps for Cuda {
    fn try_jacobi(&self, op: &JacobiOp<'_>) -> Option<Result<()>> {
        let JacobiOp { is_symmetric, source, values, vectors, images, info } = *op;
        let ([batch, rows, cols], packs) = (source.shape, (self.card.shared_bytes - 1024) / PACK_BYTES);
        let players = Players::new(op, JACOBI_THREADS, packs, PACK_BYTES / source.format.bytes())
            .filter(|_| !is_symmetric || cols <= MOST_JACOBI_ORDER)?;
        let params = JacobiParams {
            source: source.into(),
            values: values.into(),
            vectors: vectors.into(),
            images: images.into(),
            info: info.into(),
            batch: batch as u32,
            rows: rows as u32,
            cols: cols as u32,
            pairs: players.pairs as u32,
            pitch: players.pitch as u32,
            matrices: players.matrices as u32,
            is_symmetric: is_symmetric.into(),
        };
        let grid = Grid {
            blocks: batch.div_ceil(players.matrices),
            threads: JACOBI_THREADS,
            shared_bytes: players.packs() * PACK_BYTES,
            start: Start::ProgrammaticDependent,
        };
        // SAFETY: the warps were planned for these views.
        Some(self.launcher().and_then(|mut launcher| unsafe {
            launcher.launch_grid(Kernel::Jacobi(source.format.real()), &grid, &params)
        }))
    }

    fn reflect(&self, op: &ReflectOp<'_>) -> Result<()> {
        let ReflectOp { is_symmetric, pending, at, first, row, products, weights, border, stacked, scalars } =
            *op;
        let ([batch, _, len], format) = (row.shape, row.format);
        let (mut launcher, strips) = (self.launcher()?, len.div_ceil(32));
        let partials = launcher.workspace(Slot::SplitK, batch * (strips + 1) * row.format.bytes())?;
        let params = ReflectParams {
            row: row.into(),
            products: products.into(),
            weights: weights.into(),
            border: border.into(),
            stacked: stacked.into(),
            scalars: scalars.into(),
            partials: partials.address().into(),
            least_squares: least_squares(format.real()),
            len: len as u32,
            at: at as u32,
            first: first as u32,
            count: pending.unwrap_or(0) as u32,
            border_row: op.reflector_rows()[0] as u32,
            is_first: pending.is_none().into(),
            is_symmetric: is_symmetric.into(),
        };
        launcher.function(Kernel::Reflect(format))?;
        // SAFETY: these are both kernels' parameters.
        unsafe {
            launcher.launch(Kernel::Border(format), batch * strips, &params)?;
            launcher.launch(Kernel::Reflect(format), batch * len.div_ceil(REFLECTING_THREADS), &params)
        }
    }

    fn most_condensed_order(&self, format: Format, is_symmetric: bool) -> usize {
        condense::most_order(&self.card, format, is_symmetric)
    }

    fn condense(&self, op: &CondenseOp<'_>) -> Result<()> {
        self.launcher()?.condense(op)
    }

    fn solve_secular(&self, op: &SecularOp<'_>) -> Result<()> {
        let SecularOp { poles, roots, spacing, least_weight } = *op;
        let ([batch, _, size], real, lanes) =
            (poles.shape, poles.format.real(), threads_a_root(poles.shape, 32));
        let params = SecularParams {
            poles: poles.into(),
            roots: roots.into(),
            spacing,
            least_weight,
            batch: batch as u32,
            size: size as u32,
            lanes: lanes as u32,
            most_iterations: most_iterations(real) as u32,
        };
        // SAFETY: these are the kernel's parameters.
        unsafe {
            self.launcher()?.launch(
                Kernel::Secular(real),
                (batch * size * lanes).div_ceil(SECULAR_THREADS),
                &params,
            )
        }
    }
}
