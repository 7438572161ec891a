//! The storage of one set of factors.

use crate::Result;
use crate::backend::panels::{FactorOp, Fill, Method, SolveOp, System};
use crate::backend::{Backend, Contents, Format, Input, Storage, View};
use crate::runtime::{Pool, padded_row};

/// What a [`FactorOp`] writes, but for its records.
#[derive(Debug)]
pub struct Packed {
    method: Method,
    cols: usize,
    factors: Storage,
    couplings: Option<Storage>,
}

impl Packed {
    /// Room for the factors of `shape`.
    pub fn new(on: &dyn Backend, method: Method, format: Format, shape: [usize; 3]) -> Result<Self> {
        let [batch, m, n] = shape;
        let cols = n + usize::from(method == Method::Lu);
        // The CPU leaves most of Cholesky's upper triangle unwritten, and its solves may load it.
        let contents =
            if method == Method::Cholesky && on.is_host() { Contents::Zeros } else { Contents::Any };
        let factors = Storage::new(on, format, [batch, m, padded_row(format, cols)], contents)?;
        let couplings = (method == Method::Qr).then(|| {
            let width = if shape.contains(&0) { 0 } else { on.blocks(method, format.real(), shape).step };
            Storage::new(on, format, [batch, m.min(n), width.min(m).min(n)], Contents::Any)
        });
        Ok(Self { method, cols, factors, couplings: couplings.transpose()? })
    }

    /// With LU's order.
    pub fn factors(&self) -> View<'_> {
        self.factors.view().columns(0..self.cols)
    }

    /// Without LU's order.
    pub fn matrices(&self) -> View<'_> {
        self.factors().columns(0..self.cols - usize::from(self.method == Method::Lu))
    }

    pub fn factor_op<'a>(
        &'a self,
        source: Option<View<'a>>,
        records: Option<View<'a>>,
        pool: &'a Pool,
    ) -> FactorOp<'a> {
        let couplings = self.couplings.as_ref().map(Storage::view);
        FactorOp { method: self.method, source, factors: self.factors(), couplings, records, pool }
    }

    /// Factors `source`, which may be empty.
    pub fn factor(&self, on: &dyn Backend, source: View<'_>, records: View<'_>, pool: &Pool) -> Result<()> {
        if !source.is_empty() {
            on.factor(&self.factor_op(Some(source), Some(records), pool))
        } else if !self.factors().is_empty() {
            on.fill(&Fill::RowNumbers { first: 0 }, self.factors())
        } else {
            Ok(())
        }
    }

    /// A solve in place on `x`, which is not empty.
    pub fn solve_op<'a>(&'a self, system: System, x: View<'a>, pool: &'a Pool) -> SolveOp<'a> {
        let input = |view| Input::new(view, x.batch());
        SolveOp {
            couplings: self.couplings.as_ref().map(|couplings| input(couplings.view())),
            ..SolveOp::in_place(system, input(self.factors()), x, pool)
        }
    }
}
