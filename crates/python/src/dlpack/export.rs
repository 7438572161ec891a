//! A view as another library's tensor.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;

use orthant::Result;
use orthant::cuda::interop::streams;
use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::{CPU, CUDA, IS_COPIED, Managed, READ_ONLY, Tensor, Unversioned, Versioned, delete};
use crate::release;
use crate::view::{Buffer, View};
use crate::work;

/// DLPack's number for CUDA's legacy default stream, which is the driver's handle for it too.
const LEGACY_STREAM: usize = 1;

/// Keeps a buffer for a consumer.
struct Lent {
    buffer: Arc<Buffer>,
    /// The consumer's stream, if it named one.
    stream: Option<usize>,
}

impl Lent {
    /// A consumer lets go while its work is still queued, and the memory is then freed in the order of our stream.
    fn give_back(self) {
        let Self { buffer, stream } = self;
        if !buffer.device.is_cuda() {
            return;
        }
        // In a forked child, the buffer frees nothing.
        let Ok(device) = buffer.device.get().cloned() else { return };
        // SAFETY: the legacy stream is always alive.
        let follow = || unsafe { streams::order(&device, LEGACY_STREAM as _, streams::own(&device)?) };
        if stream != Some(LEGACY_STREAM) || follow().is_err() {
            // Any other stream may have been destroyed by now, so its handle can't be used.
            release::later(move || {
                _ = streams::synchronize_all(&device);
                drop(buffer);
            });
        }
    }
}

/// The managed tensor comes first, so that a pointer to it is a pointer to this.
#[repr(C)]
struct Export<M> {
    managed: M,
    shape: Vec<i64>,
    strides: Vec<i64>,
    lent: Lent,
}

unsafe extern "C" fn deleter<M>(managed: *mut M) {
    // SAFETY: `capsule` made it from such a box, and a deleter is called once.
    unsafe { Box::from_raw(managed.cast::<Export<M>>()) }.lent.give_back();
}

/// A consumer renames the capsule, and then owns the tensor.
unsafe extern "C" fn delete_if_unused<M: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes the capsule. Neither call raises, since the name is checked first.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::NAME.as_ptr()) == 1 {
            delete(ffi::PyCapsule_GetPointer(capsule, M::NAME.as_ptr()).cast::<M>());
        }
    }
}

fn capsule<'py, M: Managed>(
    py: Python<'py>,
    view: &View,
    (address, code): (u64, u8),
    flags: u64,
    stream: Option<usize>,
) -> PyResult<Bound<'py, PyCapsule>> {
    let mut shape: Vec<_> = view.shape.iter().map(|&len| len as i64).collect();
    let mut strides: Vec<_> = view.strides.iter().map(|&stride| stride as i64).collect();
    let tensor = Tensor {
        data: address as *mut c_void,
        device_type: if view.device().is_cpu() { CPU } else { CUDA },
        device_id: view.device().index(),
        ndim: shape.len() as i32,
        code,
        bits: (8 * view.dtype().bytes) as u8,
        lanes: 1,
        shape: shape.as_mut_ptr(),
        strides: strides.as_mut_ptr(),
        byte_offset: 0,
    };
    let (managed, lent) =
        (M::new(tensor, flags, Some(deleter::<M>)), Lent { buffer: view.buffer.clone(), stream });
    let export = NonNull::from(Box::leak(Box::new(Export { managed, shape, strides, lent })));
    // SAFETY: the pointer is what a capsule of that name must hold, and the destructor fits it.
    unsafe {
        PyCapsule::new_with_pointer_and_destructor(py, export.cast(), M::NAME, Some(delete_if_unused::<M>))
    }
}

/// Makes the consumer's stream wait for the work that is queued on the view's device.
fn hand_over(view: &View, stream: usize) -> Result<()> {
    let device = view.device().get()?;
    // SAFETY: DLPack has the consumer pass a live stream of the tensor's device.
    unsafe { streams::order(device, streams::own(device)?, stream as _) }
}

/// A capsule of a view on the CPU or on CUDA, where `stream` is made to wait for it.
#[pyfunction]
pub fn to_dlpack<'py>(
    py: Python<'py>,
    view: &View,
    stream: Option<usize>,
    is_versioned: bool,
    is_copied: bool,
) -> PyResult<Bound<'py, PyCapsule>> {
    let Some(data) = view.address().zip(view.dtype().dlpack_code) else {
        let (dtype, device) = (view.dtype().name, view.device().name());
        return Err(PyBufferError::new_err(format!("DLPack can't share an array of {dtype} on {device}")));
    };
    if !is_versioned && !view.buffer.is_writable {
        return Err(PyBufferError::new_err("a read-only array needs DLPack 1.0, or a copy"));
    }
    if let Some(stream) = stream {
        work::run(py, view.device(), || hand_over(view, stream))?;
    }
    let flags = if view.buffer.is_writable { 0 } else { READ_ONLY } | if is_copied { IS_COPIED } else { 0 };
    match is_versioned {
        true => capsule::<Versioned>(py, view, data, flags, stream),
        false => capsule::<Unversioned>(py, view, data, flags, stream),
    }
}
