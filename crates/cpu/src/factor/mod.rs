//! Factorizations and solves: which kernel takes each, and how threads share it.
//!
//! Threads take whole matrices if there are enough, or else columns: a solve's right-hand sides, or
//! a factorization's trailing columns while one thread factors the next step.

mod columns;
mod elementwise;
mod interleaved;
mod panel;
mod substitute;

use std::ops::Range;

use orthant_core::algorithms;
use orthant_core::backend::panels::{
    Blocks, Check, DeterminantOp, FactorOp, Fill, Method, PanelOp, SolveOp, Step, SwapOp, System,
};
use orthant_core::backend::{Band, FactorOps, Input, Real, View};
use orthant_core::runtime::is_rehearsing;

use crate::Result;
use crate::backend::Cpu;
use crate::simd::{MOST_LANES, Simd, with_simd};

/// The rows of a triangle that is solved with no GEMM.
const TRIANGLE_ROWS: usize = 32;
/// The least work, in multiply-adds, that repays waking a thread whose core may share no cache with ours.
const WORK_A_THREAD: f64 = 1.5e6;
/// What a small matrix costs besides its arithmetic, in multiply-adds.
const WORK_A_MATRIX: f64 = 1e3;

impl Cpu {
    fn workers(&self, work: f64) -> usize {
        self.threads.up_to((work / WORK_A_THREAD) as usize)
    }

    /// Calls `run` on ranges that cover `0..len` in multiples of `unit`, each on one thread. A rehearsal has only the first unit.
    fn share(
        &self,
        workers: usize,
        len: usize,
        unit: usize,
        run: &(dyn Fn(Range<usize>) -> Result<()> + Sync),
    ) -> Result<()> {
        if is_rehearsing() {
            return run(0..len.min(unit));
        }
        let share = len.div_ceil(if workers == 1 { 1 } else { 8 * workers }).next_multiple_of(unit);
        self.threads.try_for_each(workers, len.div_ceil(share), &|task| {
            run(task * share..len.min((task + 1) * share))
        })
    }

    /// Calls `run` on each matrix, with all the threads only if there are too few matrices for them.
    fn each_matrix(
        &self,
        workers: usize,
        batch: usize,
        run: &(dyn Fn(&Self, Range<usize>) -> Result<()> + Sync),
    ) -> Result<()> {
        let each = |on, matrices: Range<usize>| {
            matrices.into_iter().try_for_each(|matrix| run(on, matrix..matrix + 1))
        };
        if batch < workers {
            each(self, 0..batch)
        } else {
            self.share(workers, batch, 1, &|matrices| each(self.serial(), matrices))
        }
    }
}

// Each `unsafe` block below hands checked views to a kernel, with a vector type that `isa` can run.
impl FactorOps for Cpu {
    fn blocks(&self, method: Method, _: Real, [_, m, n]: [usize; 3]) -> Blocks {
        let step = match m.min(n) {
            ..=320 => 32,
            321..=1280 => 64,
            1281..=3072 => 128,
            _ => 256,
        };
        let (panel, step) = match method {
            Method::Lu => (16, step),
            Method::Cholesky => (TRIANGLE_ROWS, step),
            Method::Qr => (16, step.min(128)),
        };
        Blocks { panel, step, has_tall_panels: false }
    }

    fn tree_tile_rows(&self, real: Real, cols: usize) -> usize {
        ((256 << 10) / real.format().bytes() / cols).clamp(8 * cols, 2048).next_multiple_of(64)
    }

    fn triangle_rows(&self, _: Real, _: [usize; 3]) -> usize {
        TRIANGLE_ROWS
    }

    fn factor(&self, op: &FactorOp<'_>) -> Result<()> {
        let ([batch, m, n], real) = (op.matrices().shape, op.factors.format.real());
        let is_interleaved = interleaved::takes_factor(op);
        // Cholesky does so little to each element that moving one matrix between cores repays late.
        let depth = m.min(n) as f64 / if op.method == Method::Cholesky && batch == 1 { 6.0 } else { 1.0 };
        let workers = self.workers(batch as f64 * ((m * n) as f64 * depth + WORK_A_MATRIX));
        let kernel = if is_interleaved { "a matrix to each lane" } else { "blocked" };
        name_kernel!("{:?} of {:?}: {kernel}, on {workers} threads", op.method, [batch, m, n]);
        if is_interleaved {
            return self.share(workers, batch, MOST_LANES, &|matrices| {
                // SAFETY: see above.
                with_simd!(self.isa, real, V => unsafe { interleaved::factor::<V>(&op.batches(matrices)) })
            });
        }
        self.each_matrix(workers, batch, &|on, matrix| algorithms::factor(on, &op.batches(matrix)))
    }

    fn solve(&self, op: &SolveOp<'_>) -> Result<()> {
        let ([batch, _, cols], [m, n], real) = (op.x.shape, op.size(), op.x.format.real());
        let workers = self.workers(batch as f64 * ((m * n) as f64 * (cols + 8) as f64 + WORK_A_MATRIX));
        if interleaved::takes_solve(op) {
            name_kernel!("{:?} for {:?}: a matrix to each lane, on {workers} threads", op.system, op.x.shape);
            return self.share(workers, batch, MOST_LANES, &|matrices| {
                // SAFETY: see above.
                with_simd!(self.isa, real, V => unsafe { interleaved::solve::<V>(&op.batches(matrices)) })
            });
        }
        if batch > 1 {
            return self.each_matrix(workers, batch, &|on, matrix| on.solve(&op.batches(matrix)));
        }
        if workers > 1 && cols >= 64 * workers {
            let share = cols.div_ceil(workers).next_multiple_of(64);
            return self.share(workers, cols, share, &|cols| self.serial().solve(&op.columns(cols)));
        }
        match op.system {
            System::Lower { .. } | System::Upper { .. } if n <= TRIANGLE_ROWS => {
                name_kernel!("{:?} for {:?}: substitution", op.system, op.x.shape);
                if !is_rehearsing() {
                    // SAFETY: see above.
                    with_simd!(self.isa, real, V => unsafe { substitute::run::<V>(op) });
                }
                Ok(())
            }
            _ => algorithms::solve(self, op),
        }
    }

    fn advance(&self, step: &Step<'_>) -> Result<()> {
        let Step { update, factor, next, rest, work_a_column } = step;
        let workers = self.workers(work_a_column * rest.len() as f64);
        if workers == 1 {
            return step.in_order(self);
        }
        // Strips get narrower, so that the threads end together.
        let strips = std::iter::successors(Some(rest.start..rest.start), |strip| {
            let width = ((rest.end - strip.end) / (workers + 1)).next_multiple_of(64).clamp(64, 512);
            (strip.end < rest.end).then(|| strip.end..rest.end.min(strip.end + width))
        });
        // With few columns left for each thread, all would be waiting for the next step.
        let ahead = if rest.len() >= 2 * (workers - 1) * next.len() { self.serial() } else { self };
        self.threads.try_for_each(workers, strips.clone().count(), &|task| match task {
            0 => update(ahead, next.clone()).and_then(|()| factor(ahead, ())),
            _ => strips.clone().nth(task).map_or(Ok(()), |strip| update(self.serial(), strip)),
        })
    }

    fn factor_panel(&self, op: &PanelOp<'_>) -> Result<()> {
        // SAFETY: see above.
        with_simd!(self.isa, op.panel.format.real(), V => unsafe { panel::run::<V>(op) })
    }

    fn swap_rows(&self, op: &SwapOp<'_>) -> Result<()> {
        // SAFETY: see above.
        with_simd!(self.isa, op.matrices.format.real(), V => unsafe { elementwise::swap_rows::<V>(op) });
        Ok(())
    }

    fn gather_rows(&self, from: Input<'_>, order: Input<'_>, to: View<'_>) -> Result<()> {
        if !is_rehearsing() {
            // SAFETY: see above.
            with_simd!(self.isa, to.format.real(), V => unsafe { elementwise::gather_rows::<V>(from, order, to) });
        }
        Ok(())
    }

    fn fill(&self, with: &Fill<'_>, to: View<'_>) -> Result<()> {
        self.threads.for_each_part(&to, &|part| {
            // SAFETY: see above.
            with_simd!(self.isa, to.format.real(), V => unsafe { elementwise::fill::<V>(&with.part(&part), to.part(&part)) });
        });
        Ok(())
    }

    fn check(&self, check: &Check<'_>, matrices: View<'_>, records: View<'_>) -> Result<()> {
        let real = matrices.format.real();
        match *check {
            Check::Finite(band) => self.threads.for_each_part(&matrices, &|part| {
                let (band, records) = (band.from_corner(part[1].start, part[2].start), records.batches(part[0].clone()));
                // SAFETY: see above.
                with_simd!(self.isa, real, V => unsafe { elementwise::check_finite::<V>(matrices.part(&part), band, records) });
            }),
            Check::Rank { tolerance, diagonals } => {
                // SAFETY: see above.
                with_simd!(self.isa, real, V => unsafe { elementwise::check_rank::<V>(matrices, tolerance, diagonals, records) });
            }
        }
        Ok(())
    }

    fn copy_checked(&self, from: View<'_>, band: Band, to: View<'_>, records: View<'_>) -> Result<()> {
        if !from.has_contiguous_rows() {
            self.fill(&Fill::band(from, band), to)?;
            return self.check(&Check::Finite(band), to, records);
        }
        self.threads.for_each_part(&to, &|part| {
            let (band, records) = (band.from_corner(part[1].start, part[2].start), records.batches(part[0].clone()));
            // SAFETY: see above.
            with_simd!(self.isa, to.format.real(), V => unsafe { elementwise::copy_checked::<V>(from.part(&part), band, to.part(&part), records) });
        });
        Ok(())
    }

    fn determinant(&self, op: &DeterminantOp<'_>) -> Result<()> {
        // SAFETY: see above.
        with_simd!(self.isa, op.out.format.real(), V => unsafe { elementwise::determinant::<<V as Simd>::Real>(op) });
        Ok(())
    }
}
