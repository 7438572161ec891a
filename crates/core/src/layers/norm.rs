use super::normalise;
use crate::backend::layers::Normalisation;
use crate::error::{call, require};
use crate::{Element, Expr, MatMut, Result, Scalar};

/// RMS normalisation or layer normalisation, along each row:
///
/// ```text
/// out = (x − μ) / √(mean((x − μ)²) + eps) ⊙ weight + bias
/// ```
///
/// μ is the row's mean in [`layer`](Self::layer), and 0 in [`rms`](Self::rms). The mean is subtracted before anything is
/// squared, and no square overflows.
///
/// ```
/// # use orthant::{Matrix, Norm};
/// # let device = orthant::device("auto")?;
/// let x = Matrix::from_slice(&device, [1, 2], &[10_003.0f32, 9_997.0])?;
/// let weight = Matrix::from_slice(&device, [1, 2], &[1.0f32, 2.0])?;
/// let mut y = Matrix::<f32>::zeros(&device, [1, 2])?;
/// Norm::layer(&x, 1e-5).weight(&weight).run(&mut y)?;
/// assert!(y.to_vec()?.iter().zip([1.0, -2.0]).all(|(got, wanted)| (got - wanted).abs() < 1e-4));
/// # Ok::<(), orthant::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing happens until `run`"]
pub struct Norm<'a> {
    x: Expr<'a>,
    eps: f64,
    kind: Normalisation,
    weight: Option<Expr<'a>>,
    bias: Option<Expr<'a>>,
}

impl<'a> Norm<'a> {
    /// Divides each row of a matrix, or of an [`Expr`], by its root mean square.
    pub fn rms(x: impl Into<Expr<'a>>, eps: impl Into<Scalar>) -> Self {
        Self { x: x.into(), eps: eps.into().0, kind: Normalisation::Rms, weight: None, bias: None }
    }

    /// Gives each row a mean of 0 and a variance of 1.
    pub fn layer(x: impl Into<Expr<'a>>, eps: impl Into<Scalar>) -> Self {
        Self { kind: Normalisation::Layer, ..Self::rms(x, eps) }
    }

    /// Then multiplies by `weight`, which is broadcast. It is usually one row.
    pub fn weight(self, weight: impl Into<Expr<'a>>) -> Self {
        Self { weight: Some(weight.into()), ..self }
    }

    /// Adds `bias` last, likewise.
    pub fn bias(self, bias: impl Into<Expr<'a>>) -> Self {
        Self { bias: Some(bias.into()), ..self }
    }

    /// Writes `out`, which has the rows and the columns of the input.
    ///
    /// # Errors
    /// An `eps` that is negative or not finite; shapes, dtypes or devices that don't fit together; no memory for
    /// workspace; a failed device.
    pub fn run<'o, T: Element>(&self, out: impl Into<MatMut<'o, T>>) -> Result<()> {
        let (Self { x, eps, kind, weight, bias }, out) = (self, out.into().inner);
        call("Norm::run", || {
            require!((0.0..f64::INFINITY).contains(eps), "eps is {eps}, but must be finite and not negative");
            normalise(*kind, x, [weight.as_ref(), bias.as_ref()], *eps, (out.device, out.raw))
        })
    }
}
