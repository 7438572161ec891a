//! The condition estimate that decides whether factors may solve. `algorithms/estimate.rs` has the method.

use std::ops::Range;

use super::{Method, SolveOp, System};
use crate::backend::{Real, View};
use crate::runtime::Pool;

/// The right-hand sides that an estimate solves for.
pub const PROBES: usize = 4;

/// An error that is the algorithm's own, and not the matrix's, counts this many times, since it varies more with
/// the solution. For LU that fades out as typical solutions grow from 16 to 128 times the unknowns that were tried.
pub const INSTABILITY: f64 = 8.0;

/// The estimate from which a solve is refused. Singular matrices give about 3/ε, and the chance that one falls
/// below a bound shrinks as its fourth power, so this leaves about one in ten million.
pub fn condition_limit(real: Real) -> f64 {
    1.0 / (32.0 * real.epsilon())
}

/// A matrix whose normwise estimate is below this needs no componentwise one.
pub fn normwise_limit(real: Real) -> f64 {
    condition_limit(real) / 4.0
}

/// The least size of the unknowns that an estimate tries. It is far enough from underflow to have all its digits.
pub fn least_unknown(real: Real) -> f64 {
    2f64.powi(if real == Real::F32 { -100 } else { -900 })
}

/// Estimates the condition of each matrix from its factors.
#[derive(Clone, Copy, Debug)]
pub struct EstimateOp<'a> {
    /// Which factors they are.
    pub method: Method,
    /// As a [`FactorOp`](super::FactorOp) left them. Only QR's may have more rows than columns, and none has fewer.
    pub factors: View<'a>,
    /// QR's. Without them, the factors are square, and only R is judged.
    pub t_factors: Option<View<'a>>,
    /// How the factorization went.
    pub info: View<'a>,
    /// One info for each matrix. Its status becomes that of `info` if that is a failure, or else
    /// [`ill_conditioned`](super::ill_conditioned) if the estimate reaches [`condition_limit`], or else 0.
    pub out: View<'a>,
    /// Workspace.
    pub pool: &'a Pool,
}

impl<'a> EstimateOp<'a> {
    /// The work for some of the matrices.
    #[must_use]
    pub fn batches(&self, batches: Range<usize>) -> Self {
        let part = |view: View<'a>| view.batches(batches.clone());
        Self {
            factors: part(self.factors),
            t_factors: self.t_factors.map(part),
            info: part(self.info),
            out: part(self.out),
            ..*self
        }
    }

    /// The first solve of a kernel that does it all, with `out` in the place of X.
    pub fn as_solve(&self) -> SolveOp<'a> {
        let system = match self.method {
            Method::Lu => System::Lu,
            Method::Cholesky => System::Cholesky,
            Method::Qr => System::Upper { unit: false },
        };
        let in_place = SolveOp::in_place(system, self.factors, self.out, self.pool);
        SolveOp { t_factors: self.t_factors.map(Into::into), info: Some(self.info.into()), ..in_place }
    }

    /// About how many multiply-adds it is worth.
    pub fn work(&self) -> f64 {
        let [batch, m, n] = self.factors.shape;
        batch as f64
            * (16.0 * m as f64 * n as f64 * self.factors.format.multiply_adds() + super::WORK_A_MATRIX)
    }
}
