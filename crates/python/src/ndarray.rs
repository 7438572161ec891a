//! NumPy's arrays as views, and the reverse, with no copy.

use std::ffi::c_int;
use std::ptr;

use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API};
use numpy::prelude::*;
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::device::Device;
use crate::dtype::DType;
use crate::view::{Axes, Foreign, View};
use crate::work::exception;

/// The address of an array's first element, and whether it may be written.
pub fn data(array: &Bound<'_, PyUntypedArray>) -> (*mut u8, bool) {
    // SAFETY: the array is alive, and the GIL is held.
    let raw = unsafe { &*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr()) };
    (raw.data.cast(), raw.flags & NPY_ARRAY_WRITEABLE != 0)
}

/// An array's strides in elements of `bytes`, if they are whole.
pub fn strides(array: &Bound<'_, PyUntypedArray>, bytes: usize) -> Option<Axes<isize>> {
    let whole = |(&stride, &len): (&isize, &usize)| {
        (len <= 1 || stride % bytes as isize == 0).then_some(stride / bytes as isize)
    };
    array.strides().iter().zip(array.shape()).map(whole).collect()
}

/// The bits of `array` as elements of `dtype` on `device`, which is the CPU.
#[pyfunction]
pub fn from_numpy(array: &Bound<'_, PyUntypedArray>, dtype: &str, device: &Device) -> PyResult<View> {
    let (dtype, (first, is_writable)) = (DType::named(dtype).map_err(exception)?, data(array));
    let fits = device.is_cpu() && array.dtype().itemsize() == dtype.bytes && !array.dtype().has_object();
    let Some(strides) = strides(array, dtype.bytes).filter(|_| fits) else {
        return Err(PyValueError::new_err(format!("the array's memory doesn't hold {}", dtype.name)));
    };
    let (shape, owner) = (Axes::from_slice(array.shape()), Box::new(array.clone().unbind()));
    let array = Foreign { address: first as u64, dtype, shape, strides, is_writable, owner };
    // SAFETY: NumPy keeps an array's memory in place while there is a reference to it.
    unsafe { View::borrowing(device, array) }.map_err(exception)
}

/// The bits of a view on the CPU, as elements of `dtype`.
#[pyfunction]
pub fn to_numpy<'py>(
    view: &Bound<'py, View>,
    dtype: Bound<'py, PyArrayDescr>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, own, bytes) = (view.py(), view.get(), view.get().dtype().bytes);
    let fits = own.device().is_cpu() && dtype.itemsize() == bytes && !dtype.has_object();
    let Some(address) = own.address().filter(|_| fits) else {
        return Err(PyValueError::new_err(format!("the view is no {dtype} on the CPU")));
    };
    let mut shape: Axes<isize> = own.shape.iter().map(|len| len.cast_signed()).collect();
    let mut strides: Axes<isize> =
        own.strides.iter().map(|stride| stride.wrapping_mul(bytes as isize)).collect();
    // SAFETY: the view is in bounds, and becomes the array's base. Both calls take over the reference that they get.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            dtype.into_dtype_ptr(),
            shape.len() as c_int,
            shape.as_mut_ptr(),
            strides.as_mut_ptr(),
            address as *mut _,
            if own.buffer.is_writable { NPY_ARRAY_WRITEABLE } else { 0 },
            ptr::null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), view.clone().into_ptr()) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(py)),
        }
    }
}
