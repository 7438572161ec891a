use crate::algorithms::layers::attend;
use crate::backend::layers::AttentionOp;
use crate::backend::{Band, Input, View, broadcasts};
use crate::error::{call, require};
use crate::{Device, Element, MatMut, MatRef, Result, Scalar, Shape};

/// Scaled dot-product attention, for each head:
///
/// ```text
/// out = softmax(scale·Q·Kᵀ + mask)·V
/// ```
///
/// It is fused, with an online softmax (Dao et al., 2022), so no matrix of scores is kept.
///
/// - **Shapes.** Heads are the batch. Q is `[heads, queries, width]`, and K and V have a row for each key.
/// - **Groups.** K and V may have fewer heads, by the rule for a [`Gemm`](crate::Gemm): consecutive heads of Q then share one.
/// - **A cache.** Pass views of its first rows. What lies past them is never read.
/// - **Dtypes** mix as in a product. On CUDA, tensor cores need Q, K and V in one 16-bit dtype.
/// - **Scores** may be any finite numbers. A query that sees no key gives zeros.
///
/// ```
/// # use orthant::{Attention, Matrix};
/// # let device = orthant::device("auto")?;
/// // Four heads of two queries, on one head of three keys. All scores are equal.
/// let q = Matrix::<f32>::zeros(&device, [4, 2, 64])?;
/// let k = Matrix::<f32>::zeros(&device, [1, 3, 64])?;
/// let v = Matrix::from_fn(&device, [1, 3, 64], |_, key, _| key as f32)?;
/// let mut out = Matrix::<f32>::zeros(&device, [4, 2, 64])?;
/// Attention::new(&q, &k, &v).causal().run(&mut out)?;
/// let means = out.to_vec()?;
/// assert!((means[0] - 0.5).abs() < 1e-6 && (means[64] - 1.0).abs() < 1e-6);
/// # Ok::<(), orthant::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "nothing happens until `run`"]
pub struct Attention<'a> {
    /// Q, K and V.
    inputs: [(&'a Device, View<'a>); 3],
    mask: Option<(&'a Device, View<'a>)>,
    scale: Option<f64>,
    is_causal: bool,
    window: Option<usize>,
}

fn erased<T: Element>(view: MatRef<'_, T>) -> (&Device, View<'_>) {
    (view.device, view.raw)
}

impl<'a> Attention<'a> {
    /// Attention in which every query sees every key.
    pub fn new<Q: Element, K: Element, V: Element>(
        q: impl Into<MatRef<'a, Q>>,
        k: impl Into<MatRef<'a, K>>,
        v: impl Into<MatRef<'a, V>>,
    ) -> Self {
        let inputs = [erased(q.into()), erased(k.into()), erased(v.into())];
        Self { inputs, mask: None, scale: None, is_causal: false, window: None }
    }

    /// Scales the products. The default is 1/√width.
    pub fn scale(self, scale: impl Into<Scalar>) -> Self {
        Self { scale: Some(scale.into().0), ..self }
    }

    /// Hides later keys. The queries are the last positions, so the last of them sees every key.
    pub fn causal(self) -> Self {
        Self { is_causal: true, ..self }
    }

    /// Like [`causal`](Self::causal), and each query sees only the last `keys`, of which its own is one.
    pub fn window(self, keys: usize) -> Self {
        Self { window: Some(keys), ..self.causal() }
    }

    /// Adds `mask` to the scores, so that −∞ hides a key. It is broadcast to `[heads, queries, keys]`.
    pub fn mask<M: Element>(self, mask: impl Into<MatRef<'a, M>>) -> Self {
        Self { mask: Some(erased(mask.into())), ..self }
    }

    /// Writes `out`, which has a row for each query, and the columns of V.
    ///
    /// # Errors
    /// Shapes, dtypes or devices that don't fit together; a window of 0; no memory for workspace; a failed device.
    pub fn run<'o, T: Element>(&self, out: impl Into<MatMut<'o, T>>) -> Result<()> {
        let out = out.into().inner;
        call("Attention::run", || self.run_on(out.device, out.raw))
    }

    fn run_on(&self, device: &Device, out: View<'_>) -> Result<()> {
        self.check(device, out)?;
        if out.is_empty() {
            return Ok(());
        }
        let ([q, k, v], [heads, queries, _]) =
            (self.inputs.map(|(_, view)| Input::new(view, out.batch())), out.shape);
        let keys = k.view.rows();
        let own = keys as i64 - queries as i64;
        let visible = Band {
            lowest: self.window.map_or(Band::ALL.lowest, |window| own + 1 - window.min(keys) as i64),
            highest: if self.is_causal { own } else { Band::ALL.highest },
        };
        let mask =
            self.mask.map(|(_, mask)| Input::new(mask.broadcast_to([mask.batch(), queries, keys]), heads));
        let scale = self.scale.unwrap_or((q.view.cols() as f64).sqrt().recip());
        attend(&*device.0, &AttentionOp { q, k, v, mask, out, scale, visible })
    }

    fn check(&self, device: &Device, out: View<'_>) -> Result<()> {
        let ([q, k, v], shape) =
            (self.inputs.map(|(_, view)| view), |view: View<'_>| Shape::from(view.shape));
        require!(
            (q.cols() == k.cols() && q.cols() > 0 && k.shape[..2] == v.shape[..2])
                && out.shape[1..] == [q.rows(), v.cols()],
            "Q is {}, K is {}, V is {} and the output is {}, but they must be m×d, n×d, n×e and m×e, \
             with d above 0 and as many heads in V as in K",
            shape(q),
            shape(k),
            shape(v),
            shape(out)
        );
        for (name, (own, input)) in
            ["Q", "K", "V", "the mask"].into_iter().zip(self.inputs.into_iter().chain(self.mask))
        {
            device.check_reaches(name, own)?;
            require!(
                broadcasts(input.batch(), out.batch()),
                "{name} has {} heads, which don't divide the output's {}",
                input.batch(),
                out.batch()
            );
            require!(
                input.format.is_float() && out.format.is_float() && input.format.real() == out.format.real(),
                "{name} is {} and the output is {}, but both must be floats, and f64 goes with f64 only",
                input.format.name(),
                out.format.name()
            );
        }
        if let Some((_, mask)) = self.mask {
            require!(
                [1, q.rows()].contains(&mask.rows()) && [1, k.rows()].contains(&mask.cols()),
                "the mask is {}, which doesn't broadcast to {} queries and {} keys",
                shape(mask),
                q.rows(),
                k.rows()
            );
        }
        require!(self.window != Some(0), "the window is 0, but must hold at least a query's own key");
        Ok(())
    }
}
