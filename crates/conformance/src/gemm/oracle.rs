//! Describes a product, runs it, and holds each output to the contract's bound.

use orthant::{Activation, DType, Device, Gemm, Precision, QuantFormat, QuantMatrix};

use crate::placed::{Arrangement, Placed, epsilon, with_type};
use crate::quant::blocks;

pub const ACTIVATIONS: [Activation; 6] = [
    Activation::Relu,
    Activation::Gelu,
    Activation::GeluTanh,
    Activation::Silu,
    Activation::Sigmoid,
    Activation::Tanh,
];

pub fn activate(activation: Activation, x: f64) -> f64 {
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    match activation {
        Activation::Relu => {
            if x < 0.0 {
                0.0
            } else {
                x
            }
        }
        Activation::Gelu => 0.5 * x * libm::erfc(-x / 2f64.sqrt()),
        Activation::GeluTanh => {
            0.5 * x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
        }
        Activation::Silu => x * sigmoid(x),
        Activation::Sigmoid => sigmoid(x),
        Activation::Tanh => x.tanh(),
        other => unreachable!("the suite doesn't know {other:?}"),
    }
}

/// How one operand is stored.
#[derive(Clone, Copy, Debug)]
pub struct Stored {
    pub dtype: DType,
    pub arrangement: Arrangement,
    /// How many outputs share each matrix.
    pub group: usize,
    /// Whether a bias, gate or residual has only one row, and only one column.
    pub broadcast: [bool; 2],
}

impl Stored {
    pub fn new(dtype: DType, arrangement: Arrangement) -> Self {
        Self { dtype, arrangement, group: 1, broadcast: [false; 2] }
    }
}

/// B as quantised weights.
#[derive(Clone, Copy, Debug)]
pub struct Quantised {
    pub format: QuantFormat,
    /// Whether the product runs as its transpose, `W·x`.
    pub is_left: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Product {
    pub batch: usize,
    /// m, k and n.
    pub size: [usize; 3],
    pub a: Stored,
    pub b: Stored,
    pub out: Stored,
    pub alpha: f64,
    pub beta: f64,
    /// The bias, the gate and the residual.
    pub terms: [Option<Stored>; 3],
    pub activation: Option<Activation>,
    pub precision: Precision,
    pub quantised: Option<Quantised>,
}

impl Product {
    /// `A·B` in one dtype, with A, B and the output arranged as given.
    pub fn plain(dtype: DType, size: [usize; 3], arrangements: [Arrangement; 3]) -> Self {
        let [a, b, out] = arrangements.map(|arrangement| Stored::new(dtype, arrangement));
        Self {
            batch: 1,
            size,
            a,
            b,
            out,
            alpha: 1.0,
            beta: 0.0,
            terms: [None; 3],
            activation: None,
            precision: Precision::Full,
            quantised: None,
        }
    }

    /// The same product with every step of the epilogue.
    pub fn fused(self) -> Self {
        let whole = Stored::new(self.out.dtype, self.out.arrangement);
        let terms = [Some(Stored { broadcast: [true, false], ..whole }), Some(whole), Some(whole)];
        Self { alpha: 0.5, beta: -1.5, terms, activation: Some(Activation::Silu), ..self }
    }

    /// Runs it on random values, and fails unless every output is right and no guard was written.
    pub fn check(&self, device: &Device) {
        let [m, k, n] = self.size;
        let mut random = fastrand::Rng::with_seed((m * 31 + k * 17 + n) as u64);
        // No value is an f16 subnormal, which a GPU may flush.
        let mut value = || (0.01 + random.f64()) * if random.bool() { 1.0 } else { -1.0 };
        // Guards of inputs are NaN, so that any use of one shows.
        let mut input = |stored: Stored, rows: usize, cols: usize| {
            Placed::new(
                device,
                stored.dtype,
                [self.batch / stored.group, rows, cols],
                stored.arrangement,
                f64::NAN,
                &mut value,
            )
        };
        let (mut a, mut b) =
            (input(self.a, m, k), input(self.b, if self.quantised.is_some() { 0 } else { k }, n));
        let terms = self.terms.map(|term| {
            term.map(|term| {
                input(term, if term.broadcast[0] { 1 } else { m }, if term.broadcast[1] { 1 } else { n })
            })
        });
        let old = || if self.beta == 0.0 { f64::NAN } else { value() };
        let mut out =
            Placed::new(device, self.out.dtype, [self.batch, m, n], self.out.arrangement, -77.0, old);

        let weights =
            self.quantised.map(|quantised| self.quantise(device, quantised.format, &mut a, &mut b.values));
        let transposed = self.quantised.is_some_and(|quantised| quantised.is_left);
        let mut gemm = match &weights {
            None => Gemm::new(a.operand(false), b.operand(false)),
            Some(weights) if transposed => Gemm::new(weights, a.operand(true)),
            Some(weights) => Gemm::new(a.operand(false), weights.t()),
        };
        gemm = gemm.alpha(self.alpha).beta(self.beta).precision(self.precision);
        for (term, add) in terms.iter().zip([Gemm::bias, Gemm::gate, Gemm::residual]) {
            gemm = term.as_ref().map_or(gemm, |term| add(gemm, term.operand(transposed)));
        }
        gemm = self.activation.map_or(gemm, |activation| gemm.activation(activation));
        with_type!(out.dtype, T => gemm.run(if transposed { out.view_mut::<T>().t_mut() } else { out.view_mut::<T>() }))
            .unwrap_or_else(|error| panic!("{error} in {self:?}"));

        let got = out.read_checking_guards();
        for (flat_row, got) in got.chunks(n.max(1)).enumerate() {
            let (matrix, row) = (flat_row / m, flat_row % m);
            let weights = &b.values[matrix / self.b.group * k * n..][..k * n];
            let (mut sums, mut sizes) = (vec![0.0; n], vec![0.0; n]);
            for (step, weights) in weights.chunks(n).enumerate() {
                let factor = a.broadcast(self.batch, [matrix, row, step]);
                for ((sum, size), weight) in sums.iter_mut().zip(&mut sizes).zip(weights) {
                    *sum += factor * weight;
                    *size += (factor * weight).abs();
                }
            }
            for (col, &got) in got.iter().enumerate() {
                let index = [matrix, row, col];
                let terms =
                    [0, 1, 2].map(|i| terms[i].as_ref().map(|term| term.broadcast(self.batch, index)));
                let (expected, bound) =
                    self.finish(sums[col], sizes[col], out.broadcast(self.batch, index), terms);
                assert!(
                    (got - expected).abs() <= bound,
                    "element {index:?} is {got}, not {expected} ± {bound:e}, in {self:?}"
                );
            }
        }
    }

    /// Random weights, whose transposes it also gives as `b`. Where A may be rounded it gets values that
    /// rounding to 8 bits leaves alone, so that the bound stays tight.
    fn quantise(
        &self,
        device: &Device,
        format: QuantFormat,
        a: &mut Placed,
        b: &mut Vec<f64>,
    ) -> QuantMatrix {
        let ([_, k, n], batch, mut random) =
            (self.size, self.batch / self.b.group, fastrand::Rng::with_seed(6));
        if self.precision == Precision::Fast {
            let code = |at: usize| if at % 32 == at / 32 % 32 { -127 } else { random.i8(-127..) };
            let codes: Vec<_> = (0..a.values.len()).map(code).collect();
            let mut values =
                codes.iter().enumerate().map(|(at, &code)| f64::from(code) / f64::from(128 << (at / 32 % 3)));
            *a = Placed::new(device, a.dtype, a.shape, self.a.arrangement, f64::NAN, || {
                values.next().unwrap()
            });
        }
        let bytes = blocks::random(format, batch * n * k, &mut random);
        let weights = blocks::decode(format, &bytes);
        *b = (0..batch * k * n).map(|at| weights[(at / (k * n) * n + at % n) * k + at / n % k]).collect();
        QuantMatrix::from_bytes(device, format, [batch, n, k], &bytes).unwrap()
    }

    /// The exact output for a sum whose terms' magnitudes add up to `size`, and the error allowed.
    fn finish(&self, sum: f64, size: f64, old: f64, [bias, gate, residual]: [Option<f64>; 3]) -> (f64, f64) {
        let unit = epsilon(if self.out.dtype == DType::F64 { DType::F64 } else { DType::F32 });
        let (old, bias) = (if self.beta == 0.0 { 0.0 } else { self.beta * old }, bias.unwrap_or(0.0));
        let mut value = self.alpha * sum + old + bias;
        let mut bound =
            (self.size[1] + 2) as f64 * unit * ((self.alpha * size).abs() + old.abs()) + unit * bias.abs();
        if self.precision == Precision::Fast && self.out.dtype != DType::F64 {
            // Each input of a product may be rounded to tf32, and quantised weights for many rows to bf16.
            let rounding = match self.quantised {
                None => 2f64.powi(-10),
                Some(_) if self.size[0] * self.batch > 16 => 2f64.powi(-8),
                Some(_) => 2f64.powi(-18),
            };
            bound += rounding * (self.alpha * size).abs();
        }
        if let Some(activation) = self.activation {
            value = activate(activation, value);
            // No activation is steeper than this.
            bound = 1.13 * bound + 32.0 * unit * value.abs().max(1.0);
        }
        if let Some(gate) = gate {
            value *= gate;
            bound = bound * gate.abs() + unit * value.abs();
        }
        if let Some(residual) = residual {
            value += residual;
            bound += unit * value.abs();
        }
        let smallest_normal = if self.out.dtype == DType::F16 { 2f64.powi(-14) } else { 0.0 };
        (value, bound + epsilon(self.out.dtype) / 2.0 * (value.abs() + bound).max(smallest_normal))
    }
}
