//! The tests that decide a matrix's status, besides those that panels make of their pivots.

use super::evaluate::assign;
use super::factor_products::Factor;
use super::{fill, triangles};
use crate::backend::panels::{ASYMMETRY, CheckOp, DRIFT, NOT_FINITE, NOT_SYMMETRIC, failure_at};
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

/// Runs `op`.
pub fn check(on: &dyn Backend, op: &CheckOp<'_>) -> Result<()> {
    if op.matrices.format.is_complex()
        && (op.band, op.to.is_some()) == (Band::ALL, false)
        && let Some(matrices) = op.matrices.interleaved()
    {
        return check(on, &CheckOp { matrices, ..*op });
    }
    if let Some(outcome) = on.try_check(op) {
        return outcome;
    }
    if let Some(to) = op.to {
        // The copy has contiguous rows, so a kernel may suit it.
        on.copy(op.matrices, to)?;
        return check(on, &CheckOp { matrices: to, to: None, ..*op });
    }
    let is_finite =
        triangles::within(op.band, &op.matrices, Expr::of(op.matrices).largest_part()).lt(f64::INFINITY);
    let mut failure = is_finite.select(0.0, f64::from(NOT_FINITE)).max(Along::Both);
    if op.checks_symmetry {
        failure = failure.max(is_asymmetric(op.matrices) * f64::from(NOT_SYMMETRIC));
    }
    assign(on, &failure.max(statuses(op.info)), op.info.columns(0..1))
}

/// The rule of [`findings`](crate::backend::panels::findings).
fn is_asymmetric(a: View<'_>) -> Expr<'_> {
    let ([lower, upper], size) = ([a, a.adjoint()].map(Expr::of), [a.rows(), a.cols()]);
    let below = |values| triangles::past_diagonal(size, 0).lt(0.0).select(values, 0.0).max(Along::Both);
    let [row_root, col_root] = [a.diagonal().t(), a.diagonal()].map(|view| Expr::of(view).re().abs().sqrt());
    let tolerance = row_root * ASYMMETRY * col_root + lower.clone().largest_part() * DRIFT;
    let agrees = (&lower - &upper).largest_part().le(tolerance);
    // It is 1 only if the lower triangle is filled, and every pair agrees.
    let verdict = below(agrees.select(lower.ne(0.0), 2.0));
    let of_pairs = below(upper.ne(0.0)) * verdict.ne(1.0);
    if !a.format.is_complex() {
        return of_pairs;
    }
    // An element of the diagonal is its own mirror image.
    let [re, im] = a.diagonal().parts().map(|part| Expr::of(part).abs());
    of_pairs.max(im.gt(re * (ASYMMETRY / 2.0)).max(Along::Both))
}

/// Adds the faults of the R in `factors` to `info`. A NaN or an infinity in A always shows there.
///
/// Column j is dependent if its norm is `1/tolerance` times `|rⱼⱼ|`, or more.
pub fn check_r(on: &dyn Backend, factors: View<'_>, tolerance: f64, info: View<'_>) -> Result<()> {
    let r = factors.rows().min(factors.cols());
    let [square, rest, ..] = factors.split_at(r, r);
    if !rest.is_empty() {
        check(on, &CheckOp::finite(rest, Band::ALL, info))?;
    }
    let norms = on.workspace().lend(on, square.format.part(), square.diagonal().shape)?;
    Factor::upper(square).adjoint().write_row_norms(on, None, norms.view().t())?;
    // A zero on the diagonal gives a NaN or an infinity, which is not below the limit.
    let is_independent =
        (Expr::of(norms.view()) / Expr::of(square.diagonal()).re().abs()).lt(1.0 / tolerance);
    let failures = Expr::iota([1, r], failure_at(0) as isize, [0, -2]);
    let failures = Expr::of(norms.view()).lt(f64::INFINITY).select(failures, f64::from(NOT_FINITE));
    assign(on, &is_independent.select(0.0, failures).max(Along::Both).max(statuses(info)), info.columns(0..1))
}
