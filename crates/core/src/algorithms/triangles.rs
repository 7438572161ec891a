//! Triangles and identities, as expressions.

use super::evaluate::assign;
use crate::backend::{Backend, Band, View};
use crate::{Expr, Result};

/// How far each element lies right of a diagonal that starts at `row`. Its sign is exact at any size.
pub fn past_diagonal<'a>(rows_and_cols: [usize; 2], row: isize) -> Expr<'a> {
    Expr::iota(rows_and_cols, row, [-1, 1])
}

fn size(view: &View<'_>) -> [usize; 2] {
    [view.rows(), view.cols()]
}

/// The identity, without its first `skipped` columns.
pub fn identity<'a>(rows_and_cols: [usize; 2], skipped: usize) -> Expr<'a> {
    past_diagonal(rows_and_cols, skipped as isize).eq(0.0)
}

/// `values` in the `band` of matrices the size of `like`, and zeros elsewhere.
pub fn within<'a>(band: Band, like: &View<'_>, values: Expr<'a>) -> Expr<'a> {
    match band {
        Band::ALL => values,
        Band::LOWER => past_diagonal(size(like), 0).le(0.0).select(values, 0.0),
        Band::UPPER => past_diagonal(size(like), 0).ge(0.0).select(values, 0.0),
        _ => unreachable!("factors are triangles"),
    }
}

/// The diagonal and what lies below it.
pub fn lower(from: View<'_>) -> Expr<'_> {
    within(Band::LOWER, &from, Expr::of(from))
}

/// The diagonal and what lies above it.
pub fn upper(from: View<'_>) -> Expr<'_> {
    within(Band::UPPER, &from, Expr::of(from))
}

/// What lies below a diagonal of `from` that starts at `row`, with ones on that diagonal.
pub fn unit_lower(from: View<'_>, row: usize) -> Expr<'_> {
    past_diagonal(size(&from), row as isize).lt(0.0).select(Expr::of(from), identity(size(&from), row))
}

/// Assigns [`unit_lower`] to `to`.
pub fn write_unit_lower(on: &dyn Backend, from: View<'_>, row: usize, to: View<'_>) -> Result<()> {
    // A GPU saves most by launching once, and a CPU by copying the rows that are whole.
    let top = if on.is_host() { to.rows().min(row + to.cols()) } else { to.rows() };
    assign(on, &unit_lower(from.row_range(0..top), row), to.row_range(0..top))?;
    if top == to.rows() {
        Ok(())
    } else {
        on.copy(from.row_range(top..to.rows()), to.row_range(top..to.rows()))
    }
}
