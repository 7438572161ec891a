//! Solves in one call.

use numpy::PyUntypedArray;
use numpy::prelude::*;
use orthant::{Field, Result, Triangular};
use orthant_core::runtime::interop::Strided;
use pyo3::prelude::*;

use crate::device::Device;
use crate::dtype::with_field;
use crate::view::View;
use crate::{fork, ndarray, work};

/// The X of `A·X = B`.
#[pyfunction]
pub fn solve(py: Python<'_>, a: &View, b: &View) -> PyResult<View> {
    work::run(
        py,
        a.device(),
        || with_field!(a.dtype(), T => View::owning(a.device(), orthant::solve(a.matrices::<T>()?, b.matrices()?)?)),
    )
}

/// `A⁻¹`.
#[pyfunction]
pub fn inverse(py: Python<'_>, a: &View) -> PyResult<View> {
    work::run(
        py,
        a.device(),
        || with_field!(a.dtype(), T => View::owning(a.device(), orthant::inverse(a.matrices::<T>()?)?)),
    )
}

/// The shortest X that minimises `‖A·X − B‖`.
#[pyfunction]
pub fn lstsq(py: Python<'_>, a: &View, b: &View) -> PyResult<View> {
    work::run(
        py,
        a.device(),
        || with_field!(a.dtype(), T => View::owning(a.device(), orthant::lstsq(a.matrices::<T>()?, b.matrices()?)?)),
    )
}

/// Replaces B with the X of `A·X = B`, for one triangle of A.
#[pyfunction]
pub fn solve_triangular(
    py: Python<'_>,
    a: &View,
    b: &View,
    lower: bool,
    unit_diagonal: bool,
) -> PyResult<()> {
    work::run(py, a.device(), || {
        with_field!(a.dtype(), T => {
            let whole = a.matrices::<T>()?;
            let triangle = if lower { Triangular::lower(whole) } else { Triangular::upper(whole) };
            let triangle = if unit_diagonal { triangle.unit_diagonal() } else { triangle };
            triangle.solve_in_place(b.matrices_mut::<T>([a])?)
        })
    })
}

/// `solve` for one system of plain NumPy arrays with one dtype, or `None` for anything else.
///
/// For a small system, Python's handling of the arguments would take longer than the solve.
#[pyfunction]
pub fn solve_ndarrays<'py>(
    a: &Bound<'py, PyAny>,
    b: &Bound<'py, PyAny>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let (Ok(a), Ok(b)) = (a.cast_exact::<PyUntypedArray>(), b.cast_exact::<PyUntypedArray>()) else {
        return Ok(None);
    };
    match (a.shape(), b.shape()) {
        ([m, n], [rows] | [rows, _]) if m == n && n == rows => {}
        _ => return Ok(None),
    }
    solve_as::<f64>(a, b).or_else(|| solve_as::<f32>(a, b)).transpose()
}

/// One matrix or one column, as it lies in an array.
struct Operand<T>(Strided<T>);

// SAFETY: it is only an address, and the caller holds its array.
unsafe impl<T> Sync for Operand<T> {}

impl<T: Field + numpy::Element> Operand<T> {
    fn of(array: &Bound<'_, PyUntypedArray>) -> Option<Self> {
        let first = ndarray::data(array).0.cast::<T>();
        if !array.dtype().is(numpy::dtype::<T>(array.py())) || !first.is_aligned() {
            return None;
        }
        let (shape, strides) = (array.shape(), ndarray::strides(array, size_of::<T>())?);
        let shape = [1, shape[0], shape.get(1).copied().unwrap_or(1)];
        Some(Self(Strided { first, shape, strides: [0, strides[0], strides.get(1).copied().unwrap_or(1)] }))
    }

    fn view(&self) -> Result<orthant::MatRef<'_, T>> {
        // SAFETY: the array outlives this, and NumPy keeps its memory in place meanwhile.
        unsafe { self.0.view(fork::cpu()?) }
    }
}

fn solve_as<'py, T: Field + numpy::Element>(
    a: &Bound<'py, PyUntypedArray>,
    b: &Bound<'py, PyUntypedArray>,
) -> Option<PyResult<Bound<'py, PyAny>>> {
    let (py, of_a, of_b) = (a.py(), Operand::<T>::of(a)?, Operand::<T>::of(b)?);
    let x = work::run(py, &Device::CPU, || {
        View::owning(&Device::CPU, orthant::solve(of_a.view()?, of_b.view()?)?)
    });
    Some(x.and_then(|mut x| {
        let axes = 1..b.ndim() + 1;
        (x.shape, x.strides) = (x.shape[axes.clone()].into(), x.strides[axes].into());
        ndarray::to_numpy(&Bound::new(py, x)?, b.dtype())
    }))
}
