//! The layers of a transformer that are not products. Each is a few expressions.

mod norm;
mod rope;
mod softmax;

pub use norm::Norm;
pub use rope::Rope;
pub use softmax::Softmax;

use crate::error::require;
use crate::runtime::Loan;
use crate::{Element, Expr, MatRef, Result, Shape};

/// Checks that `x` has the rows and the columns of `out`, which holds floats.
fn check_rows<T: Element>(x: &Expr<'_>, out: MatRef<'_, T>) -> Result<()> {
    x.check(out.device, out.raw.format, out.raw.shape)?;
    require!(out.raw.format.is_float(), "the output is u32, but must hold floats");
    require!(
        x.shape[1..] == out.raw.shape[1..],
        "the input is {}, but the output is {}",
        Shape::from(x.shape),
        out.shape()
    );
    Ok(())
}

/// Workspace for a number for each row of `x`, in the type of `out`'s arithmetic.
fn for_each_row<'a, T: Element>(x: &Expr<'_>, out: MatRef<'a, T>) -> Result<Loan<'a>> {
    let on = &*out.device.0;
    on.workspace().lend(on, out.raw.format.real().format(), [x.shape[0], x.shape[1], 1])
}
