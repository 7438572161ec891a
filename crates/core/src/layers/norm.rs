use super::{check_rows, for_each_row};
use crate::algorithms::evaluate::assign;
use crate::error::{call, require};
use crate::{Along, Element, Expr, MatMut, Result, Scalar};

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
    is_centred: bool,
    weight: Option<Expr<'a>>,
    bias: Option<Expr<'a>>,
}

impl<'a> Norm<'a> {
    /// Divides each row of a matrix, or of an [`Expr`], by its root mean square.
    pub fn rms(x: impl Into<Expr<'a>>, eps: impl Into<Scalar>) -> Self {
        Self { x: x.into(), eps: eps.into().0, is_centred: false, weight: None, bias: None }
    }

    /// Gives each row a mean of 0 and a variance of 1.
    pub fn layer(x: impl Into<Expr<'a>>, eps: impl Into<Scalar>) -> Self {
        Self { is_centred: true, ..Self::rms(x, eps) }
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
        let (Self { x, eps, is_centred, weight, bias }, out) = (self, out.into().inner);
        call("Norm::run", || {
            require!((0.0..f64::INFINITY).contains(eps), "eps is {eps}, but must be finite and not negative");
            check_rows(x, out)?;
            weight.iter().chain(bias).try_for_each(|term| term.check(out.device, out.raw.format, out.raw.shape))?;
            if out.raw.is_empty() {
                return Ok(());
            }
            let (on, len) = (&*out.device.0, x.shape[2] as f64);
            let (means, sizes) = (is_centred.then(|| for_each_row(x, out)).transpose()?, for_each_row(x, out)?);
            let mut centred = x.clone();
            if let Some(means) = &means {
                assign(on, &(x.clone() * len.recip()).sum(Along::Rows), means.view())?;
                centred = centred - Expr::of(means.view());
            }
            assign(on, &(centred.clone() * len.sqrt().recip()).norm(Along::Rows), sizes.view())?;
            // The hypotenuse of that and √eps, with no overflow.
            let [longer, shorter] = [Expr::of(sizes.view()).max(eps.sqrt()), Expr::of(sizes.view()).min(eps.sqrt())];
            let ratio = shorter / &longer;
            assign(on, &((&ratio * &ratio + 1.0).sqrt() * longer), sizes.view())?;
            let scaled = weight.iter().fold(centred / Expr::of(sizes.view()), |so_far, weight| so_far * weight);
            assign(on, &bias.iter().fold(scaled, |so_far, bias| so_far + bias), out.raw)
        })
    }
}
