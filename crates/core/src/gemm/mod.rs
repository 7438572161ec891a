//! Matrix products: the builder, and the checks of its arguments.

mod operand;

pub use operand::{ComplexScalar, Operand, Scalar};

use crate::algorithms::{complex, quant_gemm, select};
use crate::backend::quant::QuantOp;
use crate::backend::{Band, Contents, Epilogue, GemmOp, Input, View, broadcasts};
use crate::error::{call, require};
use crate::expr::as_columns;
use crate::{Device, Element, MatMut, MatRef, Matrix, Result, Shape, backend, c64, runtime};

/// A function applied to each element of a product. A NaN stays a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// `max(x, 0)`.
    Relu,
    /// `x·Φ(x)`, where Φ is the standard normal distribution function.
    Gelu,
    /// `x/2·(1 + tanh(√(2/π)·(x + 0.044715·x³)))`, the GELU of GPT-2.
    GeluTanh,
    /// `x·sigmoid(x)`.
    Silu,
    /// `1/(1 + e⁻ˣ)`.
    Sigmoid,
    /// `tanh(x)`.
    Tanh,
}

/// Whether a product may trade accuracy for speed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// Each sum is within `(k + 2)·ε·|A||B|` of the exact one.
    #[default]
    Full,
    /// `f32` inputs may be rounded to tf32 or bf16: on random data, the error is under 1% in norm.
    /// Against quantised weights, inputs may be rounded to 8 bits, or both operands to 16.
    Fast,
}

/// A matrix product with a fused epilogue:
///
/// ```text
/// out = activation(alpha·A·B + beta·out + bias) ⊙ gate + residual
/// ```
///
/// The order of the builder's calls doesn't matter. A product with few rows or columns runs on a
/// GEMV kernel, with no separate call.
///
/// - **Dtypes.** `f16`, `bf16` and `f32` mix freely, and sums are in `f32`. `f64` goes with `f64` only.
/// - **Complex.** A `c32` output takes `c32` and real inputs, and a `c64` one takes `c64` and `f64`. Alpha and beta may then
///   be complex. There is no activation, selection or quantised operand.
/// - **Batches.** An input whose batch `n` divides the output's `N` gives output `i` its matrix
///   `i / (N / n)`. Bias, gate and residual also broadcast along a row or column axis of length 1.
/// - **Quantised weights.** One operand may be a [`QuantMatrix`](crate::QuantMatrix), as in `x·Wᵀ` or `W·x`.
/// - **Edges.** `beta = 0` never reads `out`, and `alpha = 0` never reads A or B.
///
/// ```
/// # use orthant::{Activation, Gemm, Matrix};
/// # let device = orthant::device("auto")?;
/// let x = Matrix::from_slice(&device, [1, 2], &[1.0f32, -2.0])?;
/// let weights = Matrix::from_slice(&device, [2, 2], &[1.0f32, 0.0, 1.0, 1.0])?;
/// let mut y = Matrix::<f32>::zeros(&device, [1, 2])?;
/// Gemm::new(&x, weights.t()).alpha(3.0).activation(Activation::Relu).residual(&x).run(&mut y)?;
/// assert_eq!(y.to_vec()?, [4.0, -2.0]);
/// # Ok::<(), orthant::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "nothing happens until `run`"]
pub struct Gemm<'a> {
    a: Operand<'a>,
    b: Operand<'a>,
    alpha: c64,
    beta: c64,
    bias: Option<Operand<'a>>,
    activation: Option<Activation>,
    gate: Option<Operand<'a>>,
    residual: Option<Operand<'a>>,
    precision: Precision,
    selection: Option<MatRef<'a, u32>>,
}

impl<'a> Gemm<'a> {
    /// The plain product of `a`, which is m×k, and `b`, which is k×n.
    #[inline]
    pub fn new(a: impl Into<Operand<'a>>, b: impl Into<Operand<'a>>) -> Self {
        Self {
            a: a.into(),
            b: b.into(),
            alpha: c64::ONE,
            beta: c64::ZERO,
            bias: None,
            activation: None,
            gate: None,
            residual: None,
            precision: Precision::Full,
            selection: None,
        }
    }

    /// Scales the product. The default is 1.
    #[inline]
    pub fn alpha(mut self, alpha: impl Into<ComplexScalar>) -> Self {
        self.alpha = alpha.into().0;
        self
    }

    /// Adds this multiple of what the output held. The default is 0.
    #[inline]
    pub fn beta(mut self, beta: impl Into<ComplexScalar>) -> Self {
        self.beta = beta.into().0;
        self
    }

    /// Adds `bias` before the activation: `[1, n]` is one value a column, `[m, 1]` one a row.
    #[inline]
    pub fn bias(mut self, bias: impl Into<Operand<'a>>) -> Self {
        self.bias = Some(bias.into());
        self
    }

    /// Applies `activation` to each element, after the bias.
    #[inline]
    pub fn activation(mut self, activation: Activation) -> Self {
        self.activation = Some(activation);
        self
    }

    /// Multiplies by `gate`, element by element, after the activation.
    #[inline]
    pub fn gate(mut self, gate: impl Into<Operand<'a>>) -> Self {
        self.gate = Some(gate.into());
        self
    }

    /// Adds `residual` last.
    #[inline]
    pub fn residual(mut self, residual: impl Into<Operand<'a>>) -> Self {
        self.residual = Some(residual.into());
        self
    }

    /// Allows or forbids rounding the inputs. The default is [`Precision::Full`].
    #[inline]
    pub fn precision(mut self, precision: Precision) -> Self {
        self.precision = precision;
        self
    }

    /// Multiplies row `i` of A by matrix `indices[i]` of B's batch, as in a mixture of experts.
    ///
    /// The indices are one row or one column, and the host never waits for them. B may be quantised. A and the output are
    /// one matrix each. An index past B's batch gives a row of NaN.
    ///
    /// ```
    /// # use orthant::{Gemm, Matrix};
    /// # let device = orthant::device("auto")?;
    /// let experts = Matrix::from_slice(&device, [2, 1, 2], &[1.0f32, 1.0, 10.0, 10.0])?;
    /// let x = Matrix::from_slice(&device, [3, 2], &[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
    /// let chosen = Matrix::from_slice(&device, [1, 3], &[1u32, 0, 1])?;
    /// let mut y = Matrix::<f32>::zeros(&device, [3, 1])?;
    /// Gemm::new(&x, experts.t()).select(&chosen).run(&mut y)?;
    /// assert_eq!(y.to_vec()?, [30.0, 7.0, 110.0]);
    /// # Ok::<(), orthant::Error>(())
    /// ```
    #[inline]
    pub fn select(mut self, indices: impl Into<MatRef<'a, u32>>) -> Self {
        self.selection = Some(indices.into());
        self
    }

    /// Computes the product into `out`, on `out`'s device.
    ///
    /// # Errors
    /// Shapes, dtypes or devices that don't fit together; no memory for workspace; a failed device.
    #[inline]
    pub fn run<'o, T: Element>(&self, out: impl Into<MatMut<'o, T>>) -> Result<()> {
        let out = out.into().inner;
        if self.is_one_plain_product::<T>(&out)
            && out.device.0.tiny_gemm([&self.a.raw, &self.b.raw, &out.raw], [self.alpha.re, self.beta.re])
        {
            return Ok(());
        }
        call("Gemm::run", || self.run_on(out.device, &out.raw))
    }

    /// Whether it is valid, and is one product in host memory with one dtype, something to sum, and only its scales.
    #[inline(always)]
    fn is_one_plain_product<T: Element>(&self, out: &MatRef<'_, T>) -> bool {
        let Self { a, b, alpha, beta, bias, activation, gate, residual, precision: _, selection } = self;
        let ([batch, m, n], k) = (out.raw.shape, a.raw.cols());
        let is_plain = |operand: &Operand<'_>, rows: usize, cols: usize| {
            let View { format, shape: [own_batch, own_rows, own_cols], .. } = operand.raw;
            operand.device.is_host()
                && operand.quantised.is_none()
                && (format == T::DTYPE.into() && format.is_float())
                && (own_batch, own_rows, own_cols) == (1, rows, cols)
        };
        (bias.is_none()
            && activation.is_none()
            && gate.is_none()
            && residual.is_none()
            && selection.is_none())
            && (out.device.is_host() && batch == 1 && m.min(n).min(k) > 0 && alpha.re != 0.0)
            && (alpha.im == 0.0 && beta.im == 0.0)
            && (is_plain(a, m, k) && is_plain(b, k, n))
    }

    fn run_on(&self, device: &Device, out: &View<'_>) -> Result<()> {
        self.check(device, out)?;
        let indices =
            self.selection.map(|indices| self.checked_selection(indices, device, out)).transpose()?;
        if out.is_empty() {
            return Ok(());
        }
        let (mut a, mut b, mut alpha) = (self.a.raw, self.b.raw, self.alpha);
        if alpha == c64::ZERO || a.cols() == 0 {
            (a, b, alpha) = (a.columns(0..0), b.row_range(0..0), c64::ZERO);
        }
        let term = |term: &Option<Operand<'a>>| {
            term.as_ref().map(|Operand { raw, .. }| {
                Input::new(raw.broadcast_to([raw.batch(), out.rows(), out.cols()]), out.batch())
            })
        };
        let mut op = GemmOp {
            a: Input::new(a, out.batch()),
            b: if indices.is_some() { b.into() } else { Input::new(b, out.batch()) },
            out: *out,
            epilogue: Epilogue {
                alpha: alpha.re,
                beta: self.beta.re,
                bias: term(&self.bias),
                activation: self.activation.map(Into::into),
                gate: term(&self.gate),
                residual: term(&self.residual),
            },
            may_round_inputs: self.precision == Precision::Fast,
            needed: Band::ALL,
        };
        if let Some(indices) = indices {
            return select::multiply(
                &*device.0,
                &op,
                self.b.quantised.map(|matrix| matrix.weights()),
                indices,
            );
        }
        if let Some(matrix) = self.a.quantised.or(self.b.quantised) {
            if self.a.quantised.is_some() {
                op = op.t();
            }
            if alpha.re != 0.0 {
                let product = op.with_rows_stacked().unwrap_or(op);
                return quant_gemm::multiply(&*device.0, &QuantOp { product, weights: matrix.weights() });
            }
        }
        if out.batch() > 1 {
            op = op.with_shared_batches_merged();
        }
        if out.format.is_complex() {
            return complex::multiply(&*device.0, &op, [alpha.im, self.beta.im]);
        }
        device.0.gemm(&op)
    }

    #[inline]
    fn check(&self, device: &Device, out: &View<'_>) -> Result<()> {
        let shape = |view: &View<'_>| Shape::from(view.shape);
        let (a, b) = (&self.a.raw, &self.b.raw);
        require!(
            a.cols() == b.rows() && a.rows() == out.rows() && b.cols() == out.cols(),
            "A is {}, B is {} and the output is {}, but they must be m×k, k×n and m×n",
            shape(a),
            shape(b),
            shape(out)
        );
        let check_input = |name: &str, input: &Operand<'_>| {
            device.check_reaches(name, input.device)?;
            require!(
                broadcasts(input.raw.batch(), out.batch())
                    || (self.selection.is_some() && std::ptr::eq(input, &self.b)),
                "{name} has a batch of {}, which doesn't divide the output's {}",
                input.raw.batch(),
                out.batch()
            );
            require!(
                input.raw.format.part().is_float() && out.format.part().is_float(),
                "{name} is {} and the output is {}, but a product takes only floats",
                input.raw.format.name(),
                out.format.name()
            );
            require!(
                out.format.is_complex() || !input.raw.format.is_complex(),
                "{name} is {}, so the output must be complex too, but is {}",
                input.raw.format.name(),
                out.format.name()
            );
            require!(
                input.raw.format.real() == out.format.real(),
                "{name} is {} and the output is {}, but f64 goes with f64 only, or with c64",
                input.raw.format.name(),
                out.format.name()
            );
            Ok(())
        };
        check_input("A", &self.a)?;
        check_input("B", &self.b)?;
        if out.format.is_complex() {
            self.check_complex()?;
        } else {
            require!(
                self.alpha.im == 0.0 && self.beta.im == 0.0,
                "alpha is {} and beta is {}, so the output must be complex, but is {}",
                self.alpha,
                self.beta,
                out.format.name()
            );
        }
        if self.a.quantised.is_some() || self.b.quantised.is_some() {
            self.check_quantised_operand()?;
        }
        for (name, term) in
            [("the bias", &self.bias), ("the gate", &self.gate), ("the residual", &self.residual)]
        {
            let Some(term) = term else { continue };
            check_input(name, term)?;
            if term.quantised.is_some() {
                return Err(runtime::error::unsupported(format_args!(
                    "{name} is quantised, but only A or B may be"
                )));
            }
            require!(
                [1, out.rows()].contains(&term.raw.rows()) && [1, out.cols()].contains(&term.raw.cols()),
                "{name} is {}, which doesn't broadcast to the output's {}",
                shape(&term.raw),
                shape(out)
            );
        }
        Ok(())
    }

    fn check_complex(&self) -> Result<()> {
        require!(self.activation.is_none(), "an activation takes real values, but the output is complex");
        if self.selection.is_some() || self.a.quantised.is_some() || self.b.quantised.is_some() {
            return Err(runtime::error::unsupported(
                "with select or quantised weights, the output must be real",
            ));
        }
        Ok(())
    }

    /// The indices, as a column.
    fn checked_selection(
        &self,
        indices: MatRef<'a, u32>,
        device: &Device,
        out: &View<'_>,
    ) -> Result<View<'a>> {
        // An index is compared in `f32`, which is exact up to there.
        require!(
            out.batch() == 1 && (1..=1 << 24).contains(&self.b.raw.batch()),
            "with select, the output must be one matrix and B from 1 to 2^24, but their batches are {} and {}",
            out.batch(),
            self.b.raw.batch()
        );
        if self.a.quantised.is_some() {
            return Err(runtime::error::unsupported("with select, only B may be quantised; use x·Wᵀ"));
        }
        as_columns(indices, out.rows(), device, 1)
    }

    fn check_quantised_operand(&self) -> Result<()> {
        let fault = match (self.a.quantised, self.b.quantised) {
            (Some(_), Some(_)) => "A and B are both quantised, but only one may be",
            (Some(_), None) if self.a.is_transposed => {
                "Wᵀ·x sums across the rows of quantised weights; use W·x or x·Wᵀ"
            }
            (None, Some(_)) if !self.b.is_transposed => {
                "x·W sums across the rows of quantised weights; use x·Wᵀ or W·x"
            }
            _ => return Ok(()),
        };
        Err(runtime::error::unsupported(fault))
    }
}

/// The product `A·B` as a new matrix on `a`'s device, with the larger of the two batches.
///
/// ```
/// # use orthant::{Matrix, matmul};
/// # let device = orthant::device("auto")?;
/// let a = Matrix::from_slice(&device, [2, 2], &[1.0f32, 2.0, 3.0, 4.0])?;
/// assert_eq!(matmul(&a, a.t())?.to_vec()?, [5.0, 11.0, 11.0, 25.0]);
/// # Ok::<(), orthant::Error>(())
/// ```
///
/// # Errors
/// Those of [`Gemm::run`], or no memory for the result.
pub fn matmul<'a, T: Element>(a: impl Into<MatRef<'a, T>>, b: impl Into<MatRef<'a, T>>) -> Result<Matrix<T>> {
    let (a, b) = (a.into(), b.into());
    call("matmul", || {
        let shape = [backend::joint_batch(a.raw.batch(), b.raw.batch()), a.raw.rows(), b.raw.cols()];
        let product = Gemm::new(a, b);
        // Bad arguments are refused before anything is allocated for them.
        product.check(a.device, &View { shape, ..a.raw })?;
        let mut out = Matrix::allocate(a.device, shape.into(), Contents::Any)?;
        product.run(&mut out)?;
        Ok(out)
    })
}
