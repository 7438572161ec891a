//! The column pivots of Businger and Golub (1965): at each step, the column that is longest outside the span of those
//! before it.
//!
//! They are found by modified Gram-Schmidt, whose R is as accurate as Householder's, with each step's norms computed
//! anew. No column moves, and the fast QR of the permuted matrix then gives the factors.

use super::evaluate::assign;
use super::{fill, gather_rows, gemm, subtraction};
use crate::backend::{Backend, GemmOp, View};
use crate::runtime::Pool;
use crate::{Along, Expr, Result};

/// Writes to the column `order` the row of `vectors` that each step picks. It overwrites them.
pub fn choose_pivots(on: &dyn Backend, vectors: View<'_>, order: View<'_>, pool: &Pool) -> Result<()> {
    let [batch, count, len] = vectors.shape;
    let (format, lend) = (vectors.format, |format, cols| pool.lend(on, format, [batch, 1, cols]));
    let (is_taken, norms) = (lend(format.part(), count)?, lend(format.part(), count)?);
    let (shares, pivot) = (lend(format, count)?, lend(format, len)?);
    let (is_taken, norms, shares, pivot) = (is_taken.view(), norms.view(), shares.view(), pivot.view());
    fill(on, 0.0, is_taken)?;
    for step in 0..count {
        let place = order.row_range(step..step + 1);
        if step <= len {
            assign(on, &Expr::of(vectors).norm(Along::Rows), norms.t())?;
        }
        assign(on, &Expr::of(is_taken).select(-1.0, Expr::of(norms)).argmax(Along::Both), place)?;
        assign(on, &Expr::iota([1, count], 0, [0, 1]).eq(Expr::of(place)).max(Expr::of(is_taken)), is_taken)?;
        if step < len {
            gather_rows(on, vectors.into(), place.into(), pivot)?;
            assign(
                on,
                &Expr::of(pivot).select(Expr::of(pivot) / Expr::of(pivot).norm(Along::Both), 0.0),
                pivot,
            )?;
            gemm(on, &GemmOp::scaled(1.0, pivot.conj(), vectors.t(), 0.0, shares))?;
            gemm(on, &subtraction(shares.t(), pivot, vectors))?;
        }
    }
    Ok(())
}

/// Writes to the column `inverse` where each number is in the column `order`.
pub fn invert(on: &dyn Backend, order: View<'_>, inverse: View<'_>) -> Result<()> {
    let is_there = Expr::iota([order.rows(), 1], 0, [1, 0]).eq(Expr::of(order.t()));
    assign(on, &is_there.argmax(Along::Rows), inverse)
}
