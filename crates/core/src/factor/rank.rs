//! Numerical rank: how many of some descending values count, beside the first.

use super::factorization::{Factorization, Factors, listed};
use crate::backend::View;
use crate::error::require;
use crate::{Along, Expr, Field, Pending, Result};

/// The share of the largest value up to which another counts as zero.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance(f64);

impl Tolerance {
    /// `max(m, n)·ε`.
    pub fn of(a: View<'_>) -> Self {
        Self(a.rows().max(a.cols()) as f64 * a.format.real().epsilon())
    }

    pub fn new(share: f64) -> Result<Self> {
        require!((0.0..=1.0).contains(&share), "the tolerance is {share}, but must be from 0 to 1");
        Ok(Self(share))
    }

    /// 1 for each of a row or a column of values that counts. There is at least one, and none has an imaginary part.
    pub fn counts(self, values: View<'_>) -> Expr<'_> {
        (Expr::of(values).re() / Expr::of(values.block(0..1, 0..1)).re()).abs().gt(self.0)
    }

    /// How many of each row of `values` count.
    pub fn ranks<T: Field, F: Factors>(
        self,
        of: &Factorization<T, F>,
        values: View<'_>,
    ) -> Result<Pending<Vec<usize>>> {
        let count = if values.is_empty() { 0.0.into() } else { self.counts(values).sum(Along::Both) };
        let ranks = of.evaluated::<u32>([1, 1], &count)?;
        Ok(ranks.read().then(|ranks| listed(ranks?.into_iter().map(|rank| rank as usize))))
    }
}
