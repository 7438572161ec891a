//! `A = Q·R`, by Householder reflections in compact WY form.
//!
//! A step's reflectors are written out in workspace, with their ones and zeros, so that plain
//! products can apply them. Two steps' are live at once when a backend looks ahead.

use std::ops::Range;

use super::sweep::{Steps, sweep};
use super::{check_r, factor_or_halve, gemm, solve, subtraction, triangles};
use crate::Result;
use crate::backend::panels::{Blocks, FactorOp, Method, PanelOp, SolveOp, System};
use crate::backend::{Backend, GemmOp, Input, View};
use crate::runtime::Pool;

pub fn factor(on: &dyn Backend, op: &FactorOp<'_>, blocks: Blocks) -> Result<()> {
    let (a, t_factors) = (op.factors, op.t_factors.expect("QR has T factors"));
    let ([batch, m, n], [_, r, width]) = (a.shape, t_factors.shape);
    on.copy(op.source, a)?;
    let lend = |rows, cols| op.pool.lend(on, a.format, [batch, rows, cols]);
    let (even, odd, sums) =
        (lend(m, width)?, (r > width).then(|| lend(m, width)).transpose()?, lend(width, n)?);
    let reflectors = [even.view(), odd.as_ref().unwrap_or(&even).view()];
    let qr = Qr { a, t_factors, reflectors, sums: sums.view(), blocks, pool: op.pool };
    sweep(on, &qr, a.shape, width)?;
    op.info.map_or(Ok(()), |info| check_r(on, a, op.rank_tolerance(), info))
}

/// Reflectors that are written out, and their T factor.
pub struct Reflectors<'a> {
    pub vectors: Input<'a>,
    pub t_factor: Input<'a>,
}

impl Reflectors<'_> {
    /// Multiplies `x` by their Qᴴ or their Q. `sums` is workspace, with a row for each.
    pub fn apply(
        &self,
        on: &dyn Backend,
        transposed: bool,
        x: View<'_>,
        sums: View<'_>,
        pool: &Pool,
    ) -> Result<()> {
        let Self { vectors, t_factor } = *self;
        gemm(on, &GemmOp::scaled(1.0, vectors.map(View::adjoint), x, 0.0, sums))?;
        let (system, factors) = match transposed {
            true => (System::Lower { unit: false }, t_factor),
            false => (System::Upper { unit: false }, t_factor.map(View::adjoint)),
        };
        solve(on, &SolveOp::in_place(system, factors, sums, pool))?;
        gemm(on, &subtraction(vectors, sums, x))
    }
}

struct Qr<'a> {
    a: View<'a>,
    t_factors: View<'a>,
    /// For even steps, and for odd ones.
    reflectors: [View<'a>; 2],
    sums: View<'a>,
    blocks: Blocks,
    pool: &'a Pool,
}

impl<'a> Qr<'a> {
    /// Columns of one step, counted from its start.
    fn within_step(&self, cols: &Range<usize>) -> Range<usize> {
        let start = cols.start % self.t_factors.cols();
        start..start + cols.len()
    }

    /// The reflectors of `cols`, from row `top` down.
    fn vectors(&self, cols: &Range<usize>, top: usize) -> View<'a> {
        self.reflectors[cols.start / self.t_factors.cols() % 2]
            .block(top..self.a.rows(), self.within_step(cols))
    }

    fn t_factors(&self, rows: &Range<usize>, cols: &Range<usize>) -> View<'a> {
        self.t_factors.block(rows.clone(), self.within_step(cols))
    }
}

impl Steps for Qr<'_> {
    fn factor(&self, on: &dyn Backend, cols: Range<usize>) -> Result<()> {
        let from = |top: usize| self.a.block(top..self.a.rows(), cols.clone());
        let extra = Some(self.t_factors(&cols, &cols));
        let op =
            PanelOp { method: Method::Qr, panel: from(cols.start), first: cols.start, extra, info: None };
        if let Some([left, right]) = factor_or_halve(on, &op, self.blocks)? {
            self.factor(on, left.clone())?;
            self.update(on, left.clone(), right.clone())?;
            self.factor(on, right.clone())?;
            let [earlier, later] = [&left, &right].map(|cols| self.vectors(cols, right.start));
            return gemm(
                on,
                &GemmOp::scaled(1.0, later.adjoint(), earlier, 0.0, self.t_factors(&right, &left)),
            );
        }
        let above = self.within_step(&cols).start;
        if above == 0 && cols.end == self.a.cols() {
            return Ok(());
        }
        triangles::write_unit_lower(
            on,
            from(cols.start - above),
            above,
            self.vectors(&cols, cols.start - above),
        )
    }

    fn update(&self, on: &dyn Backend, done: Range<usize>, cols: Range<usize>) -> Result<()> {
        let reflectors = Reflectors {
            vectors: self.vectors(&done, done.start).into(),
            t_factor: self.t_factors(&done, &done).into(),
        };
        let x = self.a.block(done.start..self.a.rows(), cols.clone());
        reflectors.apply(on, true, x, self.sums.block(0..done.len(), cols), self.pool)
    }

    fn most_live(&self) -> usize {
        self.reflectors.len()
    }
}
