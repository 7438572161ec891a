//! The storage of one set of factors.

use super::factorization::Factors;
use crate::backend::panels::{EstimateOp, FactorOp, Method, SolveOp, System};
use crate::backend::{Backend, Contents, Format, Input, Storage, View};
use crate::runtime::{Pool, padded_row};
use crate::{Result, algorithms};

/// What a [`FactorOp`] writes, but for its info.
#[derive(Debug)]
pub struct Packed {
    method: Method,
    cols: usize,
    checks_symmetry: bool,
    factors: Storage,
    permutation: Option<Storage>,
    t_factors: Option<Storage>,
}

impl Packed {
    /// Room for the factors of `shape`.
    pub fn new(on: &dyn Backend, method: Method, format: Format, shape: [usize; 3]) -> Result<Self> {
        let [batch, m, n] = shape;
        // The CPU leaves most of Cholesky's upper triangle unwritten, and its solves may load it.
        let contents =
            if method == Method::Cholesky && on.is_host() { Contents::Zeros } else { Contents::Any };
        let factors = Storage::new(on, format, [batch, m, padded_row(format, n)], contents)?;
        let permutation = (method == Method::Lu).then(|| {
            Storage::new(on, Format::U32, [batch, m, 1], if n == 0 { Contents::Zeros } else { Contents::Any })
        });
        let t_factors = (method == Method::Qr).then(|| {
            let width = if shape.contains(&0) { 0 } else { on.blocks(method, format, shape).step };
            Storage::new(on, format, [batch, m.min(n), width.min(m).min(n)], Contents::Any)
        });
        Ok(Self {
            method,
            cols: n,
            checks_symmetry: false,
            factors,
            permutation: permutation.transpose()?,
            t_factors: t_factors.transpose()?,
        })
    }

    /// See [`FactorOp::checks_symmetry`].
    pub fn checking_symmetry(self, checks_symmetry: bool) -> Self {
        Self { checks_symmetry, ..self }
    }

    pub fn factors(&self) -> View<'_> {
        self.factors.view().columns(0..self.cols)
    }

    /// LU's. It is not written for matrices with no columns.
    pub fn permutation(&self) -> Option<View<'_>> {
        self.permutation.as_ref().map(Storage::view)
    }

    /// With the factors themselves as its source, for the caller to replace.
    pub fn factor_op<'a>(&'a self, pool: &'a Pool) -> FactorOp<'a> {
        let (factors, t_factors) = (self.factors(), self.t_factors.as_ref().map(Storage::view));
        FactorOp {
            method: self.method,
            source: factors,
            factors,
            permutation: self.permutation(),
            t_factors,
            info: None,
            checks_symmetry: self.checks_symmetry,
            pool,
        }
    }

    pub fn estimate_op<'a>(&'a self, [info, out]: [View<'a>; 2], pool: &'a Pool) -> EstimateOp<'a> {
        let FactorOp { method, factors, t_factors, .. } = self.factor_op(pool);
        EstimateOp { method, factors, t_factors, info, out, pool }
    }

    /// A solve in place on `x`, which is not empty.
    pub fn solve_op<'a>(&'a self, system: System, x: View<'a>, pool: &'a Pool) -> SolveOp<'a> {
        let input = |view| Input::new(view, x.batch());
        SolveOp {
            permutation: self.permutation().filter(|_| system == System::Lu).map(input),
            t_factors: self.t_factors.as_ref().map(|t_factors| input(t_factors.view())),
            ..SolveOp::in_place(system, input(self.factors()), x, pool)
        }
    }
}

impl Factors for Packed {
    fn factor(&self, on: &dyn Backend, source: View<'_>, info: View<'_>, pool: &Pool) -> Result<()> {
        algorithms::factor(on, &FactorOp { source, info: Some(info), ..self.factor_op(pool) })
    }

    fn estimate(&self, on: &dyn Backend, info_out: [View<'_>; 2], pool: &Pool, may_wait: bool) -> Result<()> {
        algorithms::estimate(on, &self.estimate_op(info_out, pool), may_wait)
    }
}
