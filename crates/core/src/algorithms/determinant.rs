//! Determinants, from the diagonal of some square factors and their info.

use super::checks::statuses;
use crate::backend::View;
use crate::backend::panels::NOT_FINITE;
use crate::{Along, Expr};

fn unless_not_finite<'a>(value: Expr<'a>, info: View<'a>) -> Expr<'a> {
    statuses(info).eq(f64::from(NOT_FINITE)).select(f64::NAN, value)
}

/// LU's `ln|det A|`: −∞ if A is singular, and NaN if it is not finite.
pub fn log_abs<'a>(factors: View<'a>, info: View<'a>) -> Expr<'a> {
    let sum = Expr::of(factors.diagonal()).abs().ln().sum(Along::Rows);
    unless_not_finite(statuses(info).select(f64::NEG_INFINITY, sum), info)
}

/// The sign of LU's `det A`: 0 if A is singular, and NaN if it is not finite.
pub fn sign<'a>(factors: View<'a>, info: View<'a>) -> Expr<'a> {
    let of_u = Expr::of(factors.diagonal()).sign().product(Along::Rows);
    let of_swaps = Expr::of(info.columns(1..2)).select(-1.0, 1.0);
    unless_not_finite(statuses(info).select(0.0, of_u * of_swaps), info)
}

/// Cholesky's `ln det A`, or NaN if it failed.
pub fn log_of_square<'a>(factors: View<'a>, info: View<'a>) -> Expr<'a> {
    statuses(info).select(f64::NAN, Expr::of(factors.diagonal()).re().ln() * 2.0).sum(Along::Rows)
}
