//! What complex matrices need besides the algorithms that they share with real ones: the primitives that a backend has only
//! for real matrices.

mod product;

pub use product::multiply;

use super::evaluate::assign;
use super::rows::copy_grouped;
use super::{fill, in_parts};
use crate::backend::panels::SwapOp;
use crate::backend::{Backend, Input, View};
use crate::runtime::error;
use crate::{Expr, Result};

/// [`View::interleaved`], for a view with contiguous rows.
pub fn interleaved(view: View<'_>) -> Result<View<'_>> {
    view.interleaved()
        .ok_or_else(|| error::unsupported("each dimension of complex matrices must be under 2^30 here"))
}

/// Copies real or complex floats into complex ones of any precision.
pub fn convert(on: &dyn Backend, from: Input<'_>, to: View<'_>) -> Result<()> {
    let [re, im] = to.parts();
    if !from.view.format.is_complex() {
        let passes = [(Some(from), re), (None, im)].into_iter();
        return in_parts(on, to, passes, |(from, to)| {
            from.map_or_else(|| fill(on, 0.0, to), |from| copy_grouped(on, from, to))
        });
    }
    by_parts(on, from, to, |from, to| copy_grouped(on, from, to))
}

/// Like [`ElementwiseOps::gather_rows`](crate::backend::ElementwiseOps::gather_rows).
pub fn gather_rows(on: &dyn Backend, table: Input<'_>, indices: Input<'_>, out: View<'_>) -> Result<()> {
    match (table.view.interleaved(), out.interleaved()) {
        (Some(view), Some(reals)) if table.view.is_conjugated == out.is_conjugated => {
            on.gather_rows(Input { view, ..table }, indices, reals)
        }
        _ => by_parts(on, table, out, |table, out| on.gather_rows(table, indices, out)),
    }
}

/// Like [`PanelOps::swap_rows`](crate::backend::PanelOps::swap_rows).
pub fn swap_rows(on: &dyn Backend, op: &SwapOp<'_>) -> Result<()> {
    let skipped = 2 * op.skipped.start..2 * op.skipped.end;
    on.swap_rows(&SwapOp { matrices: interleaved(op.matrices)?, skipped, ..*op })
}

/// Has `write` move the real parts and then the imaginary ones, and conjugates them if the views differ in that.
fn by_parts<'a>(
    on: &dyn Backend,
    from: Input<'a>,
    to: View<'a>,
    write: impl Fn(Input<'a>, View<'a>) -> Result<()>,
) -> Result<()> {
    let (own, parts) = (from.view.parts(), to.parts());
    in_parts(on, to, 0..2 + usize::from(from.view.is_conjugated != to.is_conjugated), |pass| match pass {
        0 | 1 => write(Input { view: own[pass], ..from }, parts[pass]),
        _ => assign(on, &-Expr::of(parts[1]), parts[1]),
    })
}
