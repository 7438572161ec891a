//! The layers of a transformer: their builders, and the checks of their arguments.

mod attention;
mod norm;
mod rope;
mod softmax;

pub use attention::Attention;
pub use norm::Norm;
pub use rope::Rope;
pub use softmax::Softmax;

use crate::algorithms::layers;
use crate::backend::View;
use crate::backend::layers::{Normalisation, NormaliseOp};
use crate::error::require;
use crate::{Device, Expr, Result, Shape};

/// Checks that `x` has the rows and the columns of `out`, which holds floats.
fn check_rows(x: &Expr<'_>, device: &Device, out: View<'_>) -> Result<()> {
    x.check(device, out.format, out.shape)?;
    require!(out.format.is_float(), "the output is {}, but must hold real floats", out.format.name());
    require!(
        x.shape[1..] == out.shape[1..],
        "the input is {}, but the output is {}",
        Shape::from(x.shape),
        Shape::from(out.shape)
    );
    Ok(())
}

/// Checks and runs a softmax or a norm. Plain matrices are offered to the backend's kernel.
fn normalise(
    kind: Normalisation,
    x: &Expr<'_>,
    terms: [Option<&Expr<'_>>; 2],
    eps: f64,
    (device, out): (&Device, View<'_>),
) -> Result<()> {
    check_rows(x, device, out)?;
    terms.iter().flatten().try_for_each(|term| term.check(device, out.format, out.shape))?;
    if out.is_empty() {
        return Ok(());
    }
    let by_kernel = || {
        let [weight, bias] =
            terms.map(|term| term.map_or(Some(None), |term| term.as_input(out.shape).map(Some)));
        device.0.try_normalise(&NormaliseOp {
            kind,
            x: x.as_input(out.shape)?,
            weight: weight?,
            bias: bias?,
            eps,
            out,
        })
    };
    by_kernel().unwrap_or_else(|| layers::normalise(&*device.0, kind, x, terms, eps, out))
}
