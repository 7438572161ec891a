//! The panels of factorizations, and the small factorizations and solves that run whole.

mod columns;
mod finite;
pub mod info;
pub mod interleaved;
pub mod number;
mod panel;
mod substitute;
mod swap;
mod symmetry;

use std::ops::Range;

use orthant_core::backend::panels::{
    Blocks, CheckOp, EstimateOp, FactorOp, Method, PanelOp, SolveOp, SwapOp,
};
use orthant_core::backend::{Format, PanelOps, ThreadPool, View};

use self::number::Number;
use crate::Result;
use crate::backend::Cpu;
use crate::complex::{self, Complex};
use crate::memory::{CACHE_LINE, Scratch};
use crate::simd::{MOST_LANES, with_simd};

/// The rows of a triangle that is solved with no GEMM.
pub const TRIANGLE_ROWS: usize = 32;

/// Like `with_simd`, with `$number` naming the vectors of a real or complex format.
macro_rules! with_number {
    ($isa:expr, $format:expr, $number:ident => $body:expr) => {
        with_simd!($isa, $format.real(), V => if $format.is_complex() {
            type $number = Complex<V>;
            $body
        } else {
            type $number = V;
            $body
        })
    };
}

impl Cpu {
    /// Calls `run(worker, range)` on ranges that cover `0..len` in multiples of `unit`.
    pub fn share(&self, workers: usize, len: usize, unit: usize, run: &(dyn Fn(usize, Range<usize>) + Sync)) {
        let share = len.div_ceil(if workers == 1 { 1 } else { 8 * workers }).next_multiple_of(unit);
        self.threads.for_each(workers, len.div_ceil(share), &|worker, task| {
            run(worker, task * share..len.min((task + 1) * share));
        });
    }

    /// Shares a batch among lanes and threads. `run` is given room for `vectors`, all of which is taken first.
    pub fn share_lanes(
        &self,
        work: f64,
        batch: usize,
        vectors: usize,
        run: &(dyn Fn(*mut u8, Range<usize>) + Sync),
    ) -> Result<()> {
        let (workers, bytes) = (self.workers(work), vectors * CACHE_LINE);
        let scratch = Scratch::take(workers * bytes)?;
        self.share(workers, batch, MOST_LANES, &|worker, matrices| run(scratch.at(worker * bytes), matrices));
        Ok(())
    }

    /// Threads take matrices, or else right-hand sides.
    fn substitute(&self, op: &SolveOp<'_>) {
        let ([batch, _, cols], workers) = (op.x.shape, self.workers(op.work()));
        let run = |op: &SolveOp<'_>| {
            // SAFETY: the views are checked, and `with_number` names a type that `isa` can run.
            with_number!(self.isa, op.x.format, N => unsafe { substitute::run::<N>(op) })
        };
        match batch {
            1 if workers == 1 => run(op),
            1 => self.share(workers, cols, 64, &|_, cols| run(&op.columns(cols))),
            _ => self.share(workers, batch, 1, &|_, all| {
                all.for_each(|matrix| run(&op.batches(matrix..matrix + 1)))
            }),
        }
    }
}

// Each `unsafe` block below hands checked views to a kernel, with a vector type that `isa` can run.
impl PanelOps for Cpu {
    fn blocks(&self, method: Method, _: Format, [batch, m, n]: [usize; 3]) -> Blocks {
        let step = match m.min(n) {
            ..=320 => 32,
            321..=1280 => 64,
            1281..=3072 => 128,
            _ => 256,
        };
        // One thread factors each step, so with many it must be narrow enough for them not to wait.
        let step = match step {
            128.. if batch == 1 => {
                let steps_a_thread = if method == Method::Qr { 4 } else { 2 };
                let most = m.min(n) / (steps_a_thread * self.threads.up_to(usize::MAX));
                step.min(1 << most.max(64).ilog2())
            }
            _ => step,
        };
        let (panel, step) = match method {
            Method::Lu => (16, step),
            Method::Cholesky => (TRIANGLE_ROWS, step),
            Method::Qr => (16, step.min(128)),
        };
        Blocks { panel, step, has_tall_panels: false }
    }

    fn tree_tile_rows(&self, format: Format, cols: usize) -> Option<usize> {
        let cached = ((256 << 10) / format.bytes() / cols).min(2048);
        (cols <= 512).then(|| cached.max(8 * cols).next_multiple_of(64))
    }

    fn triangle_rows(&self, _: Format, _: [usize; 3]) -> usize {
        TRIANGLE_ROWS
    }

    fn try_factor(&self, op: &FactorOp<'_>) -> Option<Result<()>> {
        interleaved::takes_factor(op).then(|| {
            log::debug!("{:?} of {:?}: a matrix to each lane", op.method, op.factors.shape);
            self.share_lanes(op.work(), op.factors.batch(), interleaved::factor_vectors(op), &|room, matrices| {
                // SAFETY: see above.
                with_number!(self.isa, op.factors.format, N => unsafe { interleaved::factor::<N>(&op.batches(matrices), room) });
            })
        })
    }

    fn try_solve(&self, op: &SolveOp<'_>) -> Option<Result<()>> {
        if interleaved::takes_solve(op) {
            log::debug!("{:?} for {:?}: a matrix to each lane", op.system, op.x.shape);
            return Some(self.share_lanes(op.work(), op.x.batch(), interleaved::solve_vectors(op), &|room, matrices| {
                // SAFETY: see above.
                with_number!(self.isa, op.x.format, N => unsafe { interleaved::solve::<N>(&op.batches(matrices), room) });
            }));
        }
        (op.is_lone_triangle() && op.x.rows() <= TRIANGLE_ROWS && !op.x.is_conjugated).then(|| {
            log::debug!("{:?} for {:?}: substitution", op.system, op.x.shape);
            self.substitute(op);
            Ok(())
        })
    }

    fn try_estimate(&self, op: &EstimateOp<'_>) -> Option<Result<()>> {
        interleaved::takes_estimate(op).then(|| {
            log::debug!("{:?}'s condition for {:?}: a matrix to each lane", op.method, op.factors.shape);
            self.share_lanes(op.work(), op.factors.batch(), interleaved::estimate_vectors(op), &|room, matrices| {
                // SAFETY: see above.
                with_number!(self.isa, op.factors.format, N => unsafe { interleaved::estimate::<N>(&op.batches(matrices), room) });
            })
        })
    }

    fn try_check(&self, op: &CheckOp<'_>) -> Option<Result<()>> {
        (op.matrices.has_contiguous_rows() && !(op.matrices.is_conjugated && op.to.is_some())).then(|| {
            self.threads.for_each_part(&op.matrices, &|part| {
                // SAFETY: see above.
                with_number!(self.isa, op.matrices.format, N => unsafe {
                    finite::run::<<N as Number>::V>(op, &part);
                    if op.checks_symmetry {
                        symmetry::add_findings::<N>(op, &part);
                    }
                });
            });
            if op.checks_symmetry {
                // SAFETY: the view is checked.
                unsafe { symmetry::conclude(&op.info) };
            }
            Ok(())
        })
    }

    fn factor_panel(&self, op: &PanelOp<'_>) -> Result<()> {
        log::debug!("{:?} of {:?}: a panel", op.method, op.panel.shape);
        // SAFETY: see above.
        with_simd!(self.isa, op.panel.format.real(), V => unsafe {
            if op.panel.format.is_complex() { complex::panel::run::<V>(op) } else { panel::run::<V>(op) }
        })
    }

    fn swap_rows(&self, op: &SwapOp<'_>) -> Result<()> {
        // SAFETY: see above.
        with_simd!(self.isa, op.matrices.format.real(), V => unsafe { swap::swap_rows::<V>(op) });
        Ok(())
    }

    fn permutation(&self, pivots: View<'_>, permutation: View<'_>) -> Result<()> {
        // SAFETY: see above.
        unsafe { swap::permutation(pivots, permutation) };
        Ok(())
    }
}
