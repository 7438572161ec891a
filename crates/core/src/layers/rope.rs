use super::check_rows;
use crate::algorithms::layers::rope;
use crate::backend::layers::RopeOp;
use crate::error::{call, require};
use crate::expr::Leaf;
use crate::{Element, Expr, MatMut, MatRef, Result, Shape};

/// Rotary position embedding (Su et al., 2021): it turns pairs of elements of each row by that row's angles.
///
/// ```text
/// (a, b) → (a·cos − b·sin, a·sin + b·cos)
/// ```
///
/// `cos` and `sin` have a column for each pair, and are broadcast over heads, which are the batch. With p columns, pair j
/// is the elements j and p + j, as Hugging Face's models have it. Elements past the first 2·p are copied.
///
/// Keep the tables in `f32` even where x has 16 bits, and work out their angles in `f64`.
///
/// ```
/// # use orthant::{Matrix, Rope};
/// # let device = orthant::device("auto")?;
/// let angle = |position: usize, pair: usize| position as f64 * 10_000f64.powf(-(pair as f64) / 32.0);
/// let cos = Matrix::from_fn(&device, [4096, 32], |_, row, col| angle(row, col).cos() as f32)?;
/// let sin = Matrix::from_fn(&device, [4096, 32], |_, row, col| angle(row, col).sin() as f32)?;
///
/// // Eight heads of one token, which is at position 1.
/// let queries = Matrix::from_fn(&device, [8, 1, 64], |_, _, col| f32::from(col == 0))?;
/// let mut turned = Matrix::<f32>::zeros(&device, [8, 1, 64])?;
/// Rope::new(&queries, cos.block(1..2, ..)?, sin.block(1..2, ..)?).run(&mut turned)?;
/// assert!((turned.to_vec()?[32] - 1f32.sin()).abs() < 1e-6);
/// # Ok::<(), orthant::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing happens until `run`"]
pub struct Rope<'a> {
    x: Leaf<'a>,
    cos: Expr<'a>,
    sin: Expr<'a>,
    is_interleaved: bool,
}

impl<'a> Rope<'a> {
    /// Turns the rows of `x`. Each table is a matrix or an [`Expr`].
    pub fn new<T: Element>(
        x: impl Into<MatRef<'a, T>>,
        cos: impl Into<Expr<'a>>,
        sin: impl Into<Expr<'a>>,
    ) -> Self {
        let x = x.into();
        let x = Leaf { view: x.raw, device: Some(x.device) };
        Self { x, cos: cos.into(), sin: sin.into(), is_interleaved: false }
    }

    /// Makes pair j the neighbours 2·j and 2·j + 1, as a Llama in a GGUF file has it.
    pub fn interleaved(self) -> Self {
        Self { is_interleaved: true, ..self }
    }

    /// Writes `out`, which has the rows and the columns of x.
    ///
    /// # Errors
    /// Tables that differ in shape, or have more pairs than x does; other shapes, dtypes or devices that don't fit
    /// together; a failed device.
    pub fn run<'o, T: Element>(&self, out: impl Into<MatMut<'o, T>>) -> Result<()> {
        let (Self { x, cos, sin, is_interleaved }, out) = (self, out.into().inner);
        call("Rope::run", || {
            let input = Expr::of_leaf(*x);
            check_rows(&input, out.device, out.raw)?;
            let ([batch, rows, width], pairs) = (out.raw.shape, cos.shape[2]);
            require!(
                cos.shape == sin.shape && 2 * pairs <= width,
                "cos is {} and sin is {}, but they must have one shape, with a column for each pair of x's {width}",
                Shape::from(cos.shape),
                Shape::from(sin.shape)
            );
            [cos, sin]
                .into_iter()
                .try_for_each(|table| table.check(out.device, out.raw.format, [batch, rows, pairs]))?;
            if out.raw.is_empty() {
                return Ok(());
            }
            let (on, out, is_interleaved) = (&*out.device.0, out.raw, *is_interleaved);
            let by_kernel = || {
                let [cos, sin] =
                    [cos, sin].map(|table| table.as_input([batch, rows, pairs]).filter(|_| pairs > 0));
                on.try_rope(&RopeOp {
                    x: input.as_input(out.shape)?,
                    cos: cos?,
                    sin: sin?,
                    is_interleaved,
                    out,
                })
            };
            by_kernel().unwrap_or_else(|| rope(on, x.view, [cos, sin], is_interleaved, out))
        })
    }
}
