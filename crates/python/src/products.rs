//! Products, attention and quantised weights.

use numpy::PyReadonlyArray1;
use orthant::{Activation, Attention, Element, Gemm, Operand, Precision, QuantFormat, QuantMatrix, Result};
use orthant_core::runtime::error;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::device::Device;
use crate::dtype::with_element;
use crate::fork::ProcessLocal;
use crate::view::View;
use crate::work;

const ACTIVATIONS: [(&str, Activation); 6] = [
    ("relu", Activation::Relu),
    ("gelu", Activation::Gelu),
    ("gelu_tanh", Activation::GeluTanh),
    ("silu", Activation::Silu),
    ("sigmoid", Activation::Sigmoid),
    ("tanh", Activation::Tanh),
];
const PRECISIONS: [(&str, Precision); 2] = [("full", Precision::Full), ("fast", Precision::Fast)];

/// The one of `choices` that the argument called `what` names.
fn choose<T: Copy>(what: &str, name: &str, choices: &[(impl AsRef<str>, T)]) -> Result<T> {
    choices.iter().find(|(own, _)| own.as_ref() == name).map(|choice| choice.1).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(own, _)| own.as_ref()).collect();
        error::invalid(format_args!("{what} is {name:?}, but must be one of {}", names.join(", ")))
    })
}

fn format_named(name: &str) -> Result<QuantFormat> {
    let formats: Vec<_> = QuantFormat::ALL.iter().map(|&format| (format.to_string(), format)).collect();
    choose("the format", name, &formats)
}

#[derive(Debug)]
enum Blocks {
    /// A product runs on its output's device, so a forked child can use these.
    Host(QuantMatrix),
    Gpu(ProcessLocal<QuantMatrix>),
}

/// Quantised weights on a device.
#[pyclass(frozen, module = "orthant._native")]
#[derive(Debug)]
pub struct Quantized {
    #[pyo3(get)]
    device: Device,
    blocks: Blocks,
}

impl Quantized {
    fn matrix(&self) -> Result<&QuantMatrix> {
        match &self.blocks {
            Blocks::Host(matrix) => Ok(matrix),
            Blocks::Gpu(matrix) => matrix.get(self.device.name()),
        }
    }
}

#[pymethods]
impl Quantized {
    #[new]
    fn new(
        data: PyReadonlyArray1<'_, u8>,
        format: &str,
        shape: [usize; 3],
        device: &Device,
    ) -> PyResult<Self> {
        let bytes = data.as_slice()?;
        work::run(data.py(), device, || {
            let matrix = QuantMatrix::from_bytes(device.get()?, format_named(format)?, shape, bytes)?;
            let blocks =
                if device.is_cpu() { Blocks::Host(matrix) } else { Blocks::Gpu(ProcessLocal::new(matrix)) };
            Ok(Self { device: device.clone(), blocks })
        })
    }

    /// Writes every row's weights.
    fn decode(&self, py: Python<'_>, out: &View) -> PyResult<()> {
        work::run(py, &self.device, || {
            let out = out.matrices_mut::<f32>([])?;
            self.matrix()?.decode_rows(&(0..out.shape().rows()).collect::<Vec<_>>(), out)
        })
    }
}

/// The blocks that come nearest to `weights`.
#[pyfunction]
pub fn quantize<'py>(weights: PyReadonlyArray1<'py, f32>, format: &str) -> PyResult<Bound<'py, PyBytes>> {
    let (py, values) = (weights.py(), weights.as_slice()?);
    Ok(PyBytes::new(py, &work::run(py, &Device::CPU, || format_named(format)?.quantize(values))?))
}

/// A view, or quantised weights with whether they are transposed.
#[derive(Debug, FromPyObject)]
pub enum Input {
    Dense(Py<View>),
    Quantized(Py<Quantized>, bool),
}

impl Input {
    fn view(&self) -> Option<&View> {
        if let Self::Dense(view) = self { Some(view.get()) } else { None }
    }

    fn operand(&self) -> Result<Operand<'_>> {
        match self {
            Self::Dense(view) => operand(view.get()),
            Self::Quantized(weights, true) => Ok(weights.get().matrix()?.t()),
            Self::Quantized(weights, false) => Ok(weights.get().matrix()?.into()),
        }
    }
}

fn operand(view: &View) -> Result<Operand<'_>> {
    with_element!(view.dtype(), T => Ok(view.matrices::<T>()?.into()))
}

/// `out = activation(alpha·a·b + beta·out + bias) ⊙ gate + residual`, with `terms` as bias, gate and residual.
#[pyfunction]
pub fn gemm(
    py: Python<'_>,
    operands: [Input; 2],
    out: &View,
    scales: [f64; 2],
    terms: [Option<Py<View>>; 3],
    activation: Option<&str>,
    precision: &str,
) -> PyResult<()> {
    let terms = terms.each_ref().map(|term| term.as_ref().map(Py::get));
    work::run(py, out.device(), || {
        let mut product = Gemm::new(operands[0].operand()?, operands[1].operand()?)
            .alpha(scales[0])
            .beta(scales[1])
            .precision(choose("precision", precision, &PRECISIONS)?);
        if let Some(name) = activation {
            product = product.activation(choose("activation", name, &ACTIVATIONS)?);
        }
        for (term, with) in terms.into_iter().zip([Gemm::bias, Gemm::gate, Gemm::residual]) {
            if let Some(term) = term {
                product = with(product, operand(term)?);
            }
        }
        let inputs = operands.iter().map(Input::view).chain(terms).flatten();
        with_element!(out.dtype(), T => product.run(out.matrices_mut::<T>(inputs)?))
    })
}

/// `out = softmax(scale·Q·Kᵀ + mask)·V`. Q, K, V and the output have one dtype.
#[pyfunction]
pub fn attention(
    py: Python<'_>,
    qkv: [Py<View>; 3],
    out: &View,
    mask: Option<&View>,
    scale: Option<f64>,
    causal: bool,
    window: Option<usize>,
) -> PyResult<()> {
    fn start<T: Element>([q, k, v]: [&View; 3]) -> Result<Attention<'_>> {
        Ok(Attention::new(q.matrices::<T>()?, k.matrices::<T>()?, v.matrices::<T>()?))
    }
    let qkv = qkv.each_ref().map(Py::get);
    work::run(py, out.device(), || {
        let mut layer = with_element!(out.dtype(), T => start::<T>(qkv))?;
        layer = scale.map_or(layer, |scale| layer.scale(scale));
        layer = if causal { layer.causal() } else { layer };
        layer = window.map_or(layer, |keys| layer.window(keys));
        if let Some(mask) = mask {
            layer = with_element!(mask.dtype(), T => Ok(layer.mask(mask.matrices::<T>()?)))?;
        }
        with_element!(out.dtype(), T => layer.run(out.matrices_mut::<T>(qkv.into_iter().chain(mask))?))
    })
}
