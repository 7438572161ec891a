//! The reciprocal condition number in the 1-norm, by Hager's method with Higham's extra vector, as in LAPACK's `lacn2`.
//!
//! It takes a fixed number of steps, so that the host never has to look at a result.

use super::evaluate::assign;
use super::factor_products::Factor;
use super::{gemm, solve};
use crate::backend::panels::{SolveOp, System};
use crate::backend::{Backend, Format, GemmOp, View};
use crate::runtime::Pool;
use crate::{Along, Expr, Result};

/// LAPACK allows as many, and seldom needs more than one.
const STEPS: usize = 4;
/// Up to this order, the factors are multiplied out, which gives their product's norm exactly.
const MULTIPLIED_ORDER: usize = 256;

/// Replaces a column with its product with a matrix, or with the adjoint if the flag is set.
type Operator<'a> = &'a dyn Fn(bool, View<'_>) -> Result<()>;

/// Writes the estimate for the product of one or two `factors`, which is 0 if that is singular.
pub fn rcond(on: &dyn Backend, factors: &[Factor<'_>], pool: &Pool, out: View<'_>) -> Result<()> {
    let (format, shape @ [batch, n, _]) = (factors[0].square.format, factors[0].square.shape);
    if n == 0 {
        return super::fill(on, 1.0, out);
    }
    let lend = |shape| pool.lend(on, format, shape);
    let (norm, inverse_norm) = (pool.lend(on, out.format, out.shape)?, pool.lend(on, out.format, out.shape)?);
    // The factor that meets a vector first in a product comes first.
    let in_order = |transposed: bool| {
        (0..factors.len())
            .map(move |at| if transposed { factors[at].adjoint() } else { factors[factors.len() - 1 - at] })
    };
    match factors {
        [triangle] => assign(on, &one_norm(triangle.elements()), norm.view())?,
        [left, right] if n <= MULTIPLIED_ORDER => {
            let (a, b, product) = (lend(shape)?, lend(shape)?, lend(shape)?);
            assign(on, &left.elements(), a.view())?;
            assign(on, &right.elements(), b.view())?;
            gemm(on, &GemmOp::scaled(1.0, a.view(), b.view(), 0.0, product.view()))?;
            assign(on, &one_norm(Expr::of(product.view())), norm.view())?;
        }
        _ => {
            let other = lend([batch, n, 1])?;
            let multiply: Operator<'_> = &|transposed, x| {
                in_order(transposed).try_for_each(|factor| {
                    factor.write_product(on, x, other.view()).and_then(|()| on.copy(other.view(), x))
                })
            };
            estimate_norm(on, multiply, &factors[0].square, 1.0.into(), pool, norm.view())?;
        }
    }
    let divide: Operator<'_> = &|transposed, x| {
        in_order(transposed).rev().try_for_each(|Factor { square, is_lower, unit }| {
            let system = if is_lower { System::Lower { unit } } else { System::Upper { unit } };
            solve(on, &SolveOp::in_place(system, square, x, pool))
        })
    };
    // Solutions for a tiny matrix would overflow, unless the right-hand sides are tiny too.
    let scale = || Expr::of(norm.view()).min(1.0);
    estimate_norm(on, divide, &factors[0].square, scale(), pool, inverse_norm.view())?;
    let estimate = scale() / Expr::of(norm.view()) / Expr::of(inverse_norm.view());
    let is_finite = Expr::of(norm.view()).lt(f64::INFINITY);
    assign(on, &is_finite.select(estimate.clone().gt(0.0).select(estimate, 0.0), f64::NAN), out)
}

fn one_norm(matrices: Expr<'_>) -> Expr<'_> {
    matrices.abs().sum(Along::Cols).max(Along::Both)
}

/// Writes a lower bound on `scale` times the norm of an `operator` that has the order and the format of `like`.
fn estimate_norm(
    on: &dyn Backend,
    operator: Operator<'_>,
    like: &View<'_>,
    scale: Expr<'_>,
    pool: &Pool,
    out: View<'_>,
) -> Result<()> {
    let n = like.rows();
    let (x, column) =
        (pool.lend(on, like.format, [out.batch(), n, 1])?, pool.lend(on, Format::U32, out.shape)?);
    let (x, column, row) = (x.view(), column.view(), || Expr::iota([n, 1], 0, [1, 0]));
    // Each vector has a norm of 1.
    let stretch = |vector: Expr<'_>, so_far: Expr<'_>| {
        assign(on, &(vector * &scale), x)?;
        operator(false, x)?;
        assign(on, &one_norm(Expr::of(x)).max(so_far), out)
    };
    let alternating = (row() * std::f64::consts::PI).cos() * (row() / (n.max(2) - 1) as f64 + 1.0);
    stretch(&alternating / one_norm(alternating.clone()), 0.0.into())?;
    stretch((1.0 / n as f64).into(), Expr::of(out))?;
    for _ in 0..STEPS {
        assign(on, &(Expr::of(x).sign() * &scale), x)?;
        operator(true, x)?;
        assign(on, &Expr::of(x).abs().argmax(Along::Both), column)?;
        stretch(row().eq(Expr::of(column)), Expr::of(out))?;
    }
    Ok(())
}
