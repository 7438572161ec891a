//! Devices by name.

use std::sync::Arc;

use orthant::Result;
use pyo3::prelude::*;

use crate::fork::{self, ProcessLocal};
use crate::work::{self, exception};

#[derive(Debug)]
struct Gpu {
    name: String,
    device: ProcessLocal<orthant::Device>,
}

/// An open device.
#[pyclass(frozen, module = "orthant._native")]
#[derive(Clone, Debug)]
pub struct Device {
    gpu: Option<Arc<Gpu>>,
    /// Whether it was asked for as "auto", which another process may take to mean another device.
    #[pyo3(get)]
    is_auto: bool,
}

impl Device {
    pub const CPU: Self = Self { gpu: None, is_auto: false };

    pub fn is_cpu(&self) -> bool {
        self.gpu.is_none()
    }

    pub fn is_cuda(&self) -> bool {
        self.name().starts_with("cuda")
    }

    pub fn get(&self) -> Result<&orthant::Device> {
        self.gpu.as_ref().map_or_else(|| fork::cpu(), |gpu| gpu.device.get(&gpu.name))
    }

    fn open(name: &str) -> Result<Option<Arc<Gpu>>> {
        let chosen =
            std::env::var("ORTHANT_DEVICE").ok().filter(|chosen| name == "auto" && !chosen.is_empty());
        let name = chosen.as_deref().unwrap_or(name);
        if name == "cpu" {
            return Ok(None);
        }
        fork::claim_drivers(name)?;
        let device = orthant::device(name)?;
        let backend = device.name().split(' ').next().unwrap_or_default();
        let name = match name.split_once(':').and_then(|(_, index)| index.parse::<usize>().ok()) {
            None | Some(0) => backend.into(),
            Some(index) => format!("{backend}:{index}"),
        };
        Ok((name != "cpu").then(|| Arc::new(Gpu { name, device: ProcessLocal::new(device) })))
    }
}

#[pymethods]
impl Device {
    #[new]
    fn new(py: Python<'_>, name: &str, is_auto: bool) -> PyResult<Self> {
        Ok(Self { gpu: py.detach(|| Self::open(name)).map_err(exception)?, is_auto })
    }

    /// The shortest name that opens it.
    #[getter]
    pub fn name(&self) -> &str {
        self.gpu.as_ref().map_or("cpu", |gpu| &gpu.name)
    }

    /// Its place among its backend's devices.
    #[getter]
    pub fn index(&self) -> i32 {
        self.name().split_once(':').and_then(|(_, index)| index.parse().ok()).unwrap_or(0)
    }

    #[getter]
    fn has_float64(&self) -> PyResult<bool> {
        Ok(self.get().map_err(exception)?.supports(orthant::DType::F64))
    }

    /// The handle of a CUDA device's stream.
    #[getter]
    fn stream(&self) -> PyResult<usize> {
        self.get().and_then(orthant::cuda::interop::streams::own).map(<*mut _>::addr).map_err(exception)
    }

    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        work::run(py, self, || self.get()?.finish().wait())
    }
}

/// Each device's name, whether it can be opened, and its hardware or else the reason.
#[pyfunction]
pub fn devices(py: Python<'_>) -> PyResult<Vec<(String, bool, String)>> {
    fork::claim_drivers("auto").map_err(exception)?;
    let entry = |info: orthant::DeviceInfo| {
        let text = info.hardware().map_or_else(|reason| reason.to_string(), String::from);
        (info.name().into(), info.hardware().is_ok(), text)
    };
    Ok(py.detach(orthant::devices).into_iter().map(entry).collect())
}
