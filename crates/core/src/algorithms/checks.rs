//! The tests that decide a matrix's status, besides those that panels make of their pivots.

use super::evaluate::assign;
use super::{fill, triangles};
use crate::backend::panels::{FiniteOp, NOT_FINITE, failure_at};
use crate::backend::{Backend, Band, View};
use crate::{Along, Expr, Result};

/// Marks every matrix as a success so far.
pub fn clear_info(on: &dyn Backend, info: View<'_>) -> Result<()> {
    fill(on, 0.0, info)
}

/// The status words of `info`.
pub fn statuses(info: View<'_>) -> Expr<'_> {
    Expr::of(info.columns(0..1))
}

/// Adds to `info` the first failure among each matrix's `failures`, which are status words.
fn add_failures<'a>(on: &dyn Backend, failures: Expr<'a>, info: View<'a>) -> Result<()> {
    assign(on, &failures.max(Along::Both).max(statuses(info)), info.columns(0..1))
}

/// Runs `op`.
pub fn check_finite(on: &dyn Backend, op: &FiniteOp<'_>) -> Result<()> {
    on.try_check_finite(op).unwrap_or_else(|| {
        let values = || triangles::within(op.band, &op.matrices, Expr::of(op.matrices));
        op.to.map_or(Ok(()), |to| assign(on, &values(), to))?;
        let is_finite = values().abs().lt(f64::INFINITY);
        add_failures(on, is_finite.select(0.0, f64::from(NOT_FINITE)), op.info)
    })
}

/// Adds the faults of the R in `factors` to `info`. A NaN or an infinity in A always shows there.
///
/// Column j is dependent if its norm is `1/tolerance` times `|rⱼⱼ|`, or more.
pub fn check_r(on: &dyn Backend, factors: View<'_>, tolerance: f64, info: View<'_>) -> Result<()> {
    let r = factors.rows().min(factors.cols());
    check_finite(on, &FiniteOp { matrices: factors.row_range(0..r), band: Band::UPPER, to: None, info })?;
    let square = factors.block(0..r, 0..r);
    // Side by side, the diagonal is read as quickly as the rows are.
    let diagonal = on.workspace().lend(on, square.format, square.diagonal().shape)?;
    on.copy(square.diagonal(), diagonal.view())?;
    let ratios = triangles::upper(square) / Expr::of(diagonal.view());
    // A zero on the diagonal gives a NaN, which is not below the limit.
    let is_independent = ratios.norm(Along::Cols).lt(1.0 / tolerance);
    let failures = Expr::iota([1, r], failure_at(0) as isize, [0, -2]);
    add_failures(on, is_independent.select(0.0, failures), info)
}
