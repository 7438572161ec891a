use super::normalise;
use crate::backend::layers::Normalisation;
use crate::error::call;
use crate::{Element, Expr, MatMut, Result};

/// `exp(x) / Σ exp(x)`, along each row.
///
/// Any finite scores are fine, since each row's largest is subtracted first. A score of −∞ gives 0, so a row that is
/// wholly masked gives zeros. A row that holds a NaN or +∞ gives NaN.
///
/// ```
/// # use orthant::{Matrix, Softmax};
/// # let device = orthant::device("auto")?;
/// let scores = Matrix::from_slice(&device, [1, 3], &[1e4f32, 1e4, -1e4])?;
/// let mut shares = Matrix::<f32>::zeros(&device, [1, 3])?;
/// Softmax::new(scores.expr() / 0.7).run(&mut shares)?;
/// assert_eq!(shares.to_vec()?, [0.5, 0.5, 0.0]);
/// # Ok::<(), orthant::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing happens until `run`"]
pub struct Softmax<'a> {
    x: Expr<'a>,
}

impl<'a> Softmax<'a> {
    /// Of a matrix, or of an [`Expr`] such as scores plus a mask.
    pub fn new(x: impl Into<Expr<'a>>) -> Self {
        Self { x: x.into() }
    }

    /// Writes `out`, which has the rows and the columns of the input.
    ///
    /// # Errors
    /// Shapes, dtypes or devices that don't fit together; no memory for workspace; a failed device.
    pub fn run<'o, T: Element>(&self, out: impl Into<MatMut<'o, T>>) -> Result<()> {
        let out = out.into().inner;
        call("Softmax::run", || {
            normalise(Normalisation::Softmax, &self.x, [None; 2], 0.0, (out.device, out.raw))
        })
    }
}
