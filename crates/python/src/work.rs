//! How a call runs: without the GIL, open to Ctrl-C while it waits, and with its error as an exception.

use std::cell::Cell;

use orthant::{Error, Result, Status};
use orthant_core::runtime::{INTERRUPTION, error};
use pyo3::exceptions::{PyMemoryError, PyNotImplementedError, PyValueError};
use pyo3::import_exception;
use pyo3::prelude::*;

use crate::device::Device;
use crate::fork::CpuCall;

import_exception!(orthant._errors, DeviceError);
import_exception!(orthant._errors, LinAlgError);

thread_local! {
    /// What a signal's handler raised during a wait.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

fn check_signals() -> Result<()> {
    let Some(Err(raised)) = Python::try_attach(|py| py.check_signals()) else { return Ok(()) };
    RAISED.set(Some(raised));
    Err(error::backend("the wait was interrupted"))
}

/// Runs `work`, which computes on `device`.
pub fn run<R: Send>(py: Python<'_>, device: &Device, work: impl FnOnce() -> Result<R> + Send) -> PyResult<R> {
    let call = device.is_cpu().then(|| CpuCall::begin(py));
    INTERRUPTION.set(Some(check_signals));
    let outcome = py.detach(move || {
        let _call = call;
        work()
    });
    INTERRUPTION.set(None);
    RAISED.take().map_or_else(|| outcome.map_err(exception), Err)
}

/// The messages leave out the names of Rust's calls and options, and give Python's.
pub fn exception(error: Error) -> PyErr {
    match error {
        Error::InvalidArgument { reason, .. } => PyValueError::new_err(reason),
        Error::Unsupported { reason, .. } => PyNotImplementedError::new_err(reason),
        Error::OutOfMemory { reason, .. } => PyMemoryError::new_err(format!("can't allocate {reason}")),
        Error::Numerical { index, status, .. } => numerical(index, status),
        other => DeviceError::new_err(other.to_string()),
    }
}

/// Where NumPy has the same failure, the message starts as NumPy's does.
pub fn numerical(index: usize, status: Status) -> PyErr {
    let matrix = format!("matrix {index} of the stack");
    LinAlgError::new_err(match status {
        Status::Singular { .. } => format!("Singular matrix: {matrix} is {status}"),
        Status::NotPositiveDefinite { .. } => {
            format!("Matrix is not positive definite: {matrix} is {status}")
        }
        Status::IllConditioned { rcond, .. } => format!(
            "Singular matrix: {matrix} is singular to working precision, with an rcond of about {rcond:.0e}; \
             check_condition=False solves anyway"
        ),
        Status::NotSymmetric => {
            format!("{matrix} is not symmetric; check_symmetry=False reads one triangle alone")
        }
        Status::NotFinite => format!(
            "{matrix} holds a NaN or an infinity, or its factors overflowed; check_finite=False lets that through"
        ),
        _ => format!("{matrix} is {status}"),
    })
}
