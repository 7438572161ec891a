//! Another library's tensor as a view.

use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::{CPU, CUDA, CUDA_HOST, CUDA_MANAGED, Managed, READ_ONLY, Tensor, Unversioned, Versioned, delete};
use crate::device::Device;
use crate::dtype::{DTYPES, DType};
use crate::release;
use crate::view::{Axes, Foreign, Owner, View, row_major_strides};
use crate::work::exception;

/// A tensor that was taken from its capsule. Dropping it gives it back.
struct Taken<M: Managed>(*mut M);

// SAFETY: DLPack lets any thread call a deleter, and nothing else is done with it.
unsafe impl<M: Managed> Send for Taken<M> {}
// SAFETY: as for `Send`.
unsafe impl<M: Managed> Sync for Taken<M> {}

impl<M: Managed> Drop for Taken<M> {
    fn drop(&mut self) {
        // SAFETY: this owns it. A deleter that needs the GIL takes it.
        unsafe { delete(self.0) }
    }
}

/// Holds a tensor until the work that is queued on it has run: its owner would reuse the memory on another stream.
struct InUse(Option<Owner>, Device);

impl Drop for InUse {
    fn drop(&mut self) {
        let (tensor, done) = (self.0.take(), self.1.get().map(orthant::Device::finish));
        release::later(move || {
            // A device that has failed runs nothing more.
            _ = done.and_then(orthant::Pending::wait);
            drop(tensor);
        });
    }
}

fn dtype_of(tensor: &Tensor) -> PyResult<&'static DType> {
    let Tensor { code, bits, lanes, .. } = *tensor;
    // Orthant's integers are never negative, and another library's may be.
    let fits = |dtype: &&DType| {
        (dtype.dlpack_code, 8 * dtype.bytes, 1) == (Some(code), bits.into(), lanes)
            && dtype.stored != orthant::DType::U32
    };
    DTYPES.iter().find(fits).ok_or_else(|| {
        let kinds = ["int", "uint", "float", "handle", "bfloat", "complex", "bool"];
        let kind = kinds.get(usize::from(code)).unwrap_or(&"float");
        PyTypeError::new_err(format!(
            "array type {kind}{bits} is unsupported in another library's array; convert it to a real float"
        ))
    })
}

fn take<M: Managed>(capsule: &Bound<'_, PyCapsule>, device: &Device) -> PyResult<View> {
    let managed = capsule.pointer_checked(Some(M::NAME))?.cast::<M>();
    // SAFETY: a capsule of that name holds such a struct. Until it is renamed, the capsule owns that.
    let Some((tensor, flags)) = unsafe { managed.as_ref() }.tensor() else {
        return Err(PyBufferError::new_err("the tensor is of a later DLPack than version 1"));
    };
    let is_there = match tensor.device_type {
        CPU | CUDA_HOST => device.is_cpu(),
        CUDA | CUDA_MANAGED => device.is_cuda() && tensor.device_id == device.index(),
        _ => false,
    };
    if !is_there {
        return Err(PyBufferError::new_err(format!("the tensor is not on {}, as it said", device.name())));
    }
    let (dtype, axes) = (dtype_of(tensor)?, 0..usize::try_from(tensor.ndim)?);
    // SAFETY: the shape has `ndim` entries, and so have the strides unless they are null.
    let entry = |list: *mut i64, axis: usize| unsafe { *list.add(axis) };
    let shape =
        axes.clone().map(|axis| entry(tensor.shape, axis).try_into()).collect::<Result<Axes<_>, _>>()?;
    let strides = match tensor.strides.is_null() {
        true => row_major_strides(&shape),
        false => axes.map(|axis| entry(tensor.strides, axis).try_into()).collect::<Result<_, _>>()?,
    };
    let address = (tensor.data as u64).wrapping_add(tensor.byte_offset);
    // SAFETY: the name is static.
    if unsafe { pyo3::ffi::PyCapsule_SetName(capsule.as_ptr(), M::USED_NAME.as_ptr()) } != 0 {
        return Err(PyErr::fetch(capsule.py()));
    }
    let mut owner: Owner = Box::new(Taken(managed.as_ptr()));
    if device.is_cuda() {
        owner = Box::new(InUse(Some(owner), device.clone()));
    }
    let array = Foreign { address, dtype, shape, strides, is_writable: flags & READ_ONLY == 0, owner };
    // SAFETY: the producer keeps the memory until its deleter is called.
    unsafe { View::borrowing(device, array) }.map_err(exception)
}

/// Takes the tensor of a capsule. On CUDA, its producer has ordered it before the stream of `device`.
#[pyfunction]
pub fn from_dlpack(capsule: &Bound<'_, PyCapsule>, device: &Device) -> PyResult<View> {
    if device.is_cuda() {
        release::catch_up(capsule.py())?;
    }
    if capsule.is_valid_checked(Some(Versioned::NAME)) {
        take::<Versioned>(capsule, device)
    } else {
        take::<Unversioned>(capsule, device)
    }
}
