//! `A = Q·R`, by Householder reflections in compact WY form.
//!
//! A step's reflectors are written out in workspace, with their ones and zeros, so that plain
//! products can apply them. Two steps' are live at once when a backend looks ahead.

use std::ops::Range;

use super::{Steps, halves, subtraction, sweep};
use crate::Result;
use crate::backend::panels::{Blocks, Check, FactorOp, Fill, Method, PanelOp, SolveOp, System};
use crate::backend::{Backend, Band, GemmOp, Input, View};
use crate::runtime::Pool;

pub fn factor(on: &dyn Backend, op: &FactorOp<'_>, blocks: Blocks) -> Result<()> {
    let (a, couplings) = (op.factors, op.couplings.expect("QR has couplings"));
    let ([batch, m, n], [_, r, width]) = (a.shape, couplings.shape);
    op.source.map_or(Ok(()), |source| on.copy(source, a))?;
    {
        let lend = |rows, cols| op.pool.lend(on, a.format, [batch, rows, cols]);
        let (even, odd, sums) =
            (lend(m, width)?, (r > width).then(|| lend(m, width)).transpose()?, lend(width, n)?);
        let reflectors = [even.view(), odd.as_ref().unwrap_or(&even).view()];
        let qr = Qr { a, couplings, reflectors, sums: sums.view(), panel: blocks.panel, pool: op.pool };
        sweep(on, &qr, a.shape, width)?;
    }
    op.records.map_or(Ok(()), |records| check_r(on, a, op.rank_tolerance(), records, op.pool))
}

/// Adds the faults of the R in `factors` to `records`. A NaN or an infinity in A always shows there.
pub fn check_r(
    on: &dyn Backend,
    factors: View<'_>,
    tolerance: f64,
    records: View<'_>,
    pool: &Pool,
) -> Result<()> {
    let r = factors.rows().min(factors.cols());
    on.check(&Check::Finite(Band::UPPER), factors.row_range(0..r), records)?;
    let diagonals = pool.lend(on, factors.format, [factors.batch(), 2, r])?;
    on.copy(factors.diagonal(), diagonals.view().row_range(0..1))?;
    on.check(&Check::Rank { tolerance, diagonals: diagonals.view() }, factors.block(0..r, 0..r), records)
}

/// Reflectors that are written out, and their couplings.
pub struct Reflectors<'a> {
    pub vectors: Input<'a>,
    pub couplings: Input<'a>,
}

impl Reflectors<'_> {
    /// Multiplies `x` by their Qᵀ or their Q. `sums` is workspace, with a row for each.
    pub fn apply(
        &self,
        on: &dyn Backend,
        transposed: bool,
        x: View<'_>,
        sums: View<'_>,
        pool: &Pool,
    ) -> Result<()> {
        let Self { vectors, couplings } = *self;
        on.gemm(&GemmOp::scaled(1.0, vectors.map(View::t), x, 0.0, sums))?;
        let (system, factors) = match transposed {
            true => (System::Lower { unit: false }, couplings),
            false => (System::Upper { unit: false }, couplings.map(View::t)),
        };
        on.solve(&SolveOp::in_place(system, factors, sums, pool))?;
        on.gemm(&subtraction(vectors, sums, x))
    }
}

struct Qr<'a> {
    a: View<'a>,
    couplings: View<'a>,
    /// For even steps, and for odd ones.
    reflectors: [View<'a>; 2],
    sums: View<'a>,
    panel: usize,
    pool: &'a Pool,
}

impl<'a> Qr<'a> {
    /// Columns of one step, counted from its start.
    fn within_step(&self, cols: &Range<usize>) -> Range<usize> {
        let start = cols.start % self.couplings.cols();
        start..start + cols.len()
    }

    /// The reflectors of `cols`, from row `top` down.
    fn vectors(&self, cols: &Range<usize>, top: usize) -> View<'a> {
        self.reflectors[cols.start / self.couplings.cols() % 2]
            .block(top..self.a.rows(), self.within_step(cols))
    }

    fn couplings(&self, rows: &Range<usize>, cols: &Range<usize>) -> View<'a> {
        self.couplings.block(rows.clone(), self.within_step(cols))
    }
}

impl Steps for Qr<'_> {
    fn factor(&self, on: &dyn Backend, cols: Range<usize>) -> Result<()> {
        if let Some([left, right]) = halves(&cols, self.panel) {
            self.factor(on, left.clone())?;
            self.update(on, left.clone(), right.clone())?;
            self.factor(on, right.clone())?;
            let [earlier, later] = [&left, &right].map(|cols| self.vectors(cols, right.start));
            return on.gemm(&GemmOp::scaled(1.0, later.t(), earlier, 0.0, self.couplings(&right, &left)));
        }
        let from = |top: usize| self.a.block(top..self.a.rows(), cols.clone());
        let extra = Some(self.couplings(&cols, &cols));
        on.factor_panel(&PanelOp {
            method: Method::Qr,
            panel: from(cols.start),
            first: cols.start,
            extra,
            records: None,
        })?;
        let above = self.within_step(&cols).start;
        if above == 0 && cols.end == self.a.cols() {
            return Ok(());
        }
        on.fill(&Fill::unit_lower(from(cols.start - above), above), self.vectors(&cols, cols.start - above))
    }

    fn update(&self, on: &dyn Backend, done: Range<usize>, cols: Range<usize>) -> Result<()> {
        let reflectors = Reflectors {
            vectors: self.vectors(&done, done.start).into(),
            couplings: self.couplings(&done, &done).into(),
        };
        let x = self.a.block(done.start..self.a.rows(), cols.clone());
        reflectors.apply(on, true, x, self.sums.block(0..done.len(), cols), self.pool)
    }
}
