//! Orthant in the caller's CUDA context and stream, on the caller's memory, through the driver's raw handles.
//! With the feature of its name, `cudarc_0_19` does the same for cudarc's streams and slices, with no `unsafe`.
//!
//! **Order.** Every call is queued on the stream before it returns, so the caller's own work on that stream
//! needs no wait on either side. A large factorization also uses a second stream, and joins it back.
//!
//! **Graphs.** Once a call has run with the same shapes and layouts, it can be captured, unless it touches the
//! host's memory: that is `Gemm::run`, `refactor`, the `*_into` and `*_in_place` calls, `apply_q`, `apply_qt`,
//! `assign`, `update`, `decode_rows`, and `copy_from` within the device. A call that would allocate, read, write or wait is
//! [`Unsupported`](crate::Error::Unsupported), and leaves the capture whole. Workspace that a capture saw lives as
//! long as the device. The caller keeps the device, and the graph's matrices and factorizations, alive while it
//! may be replayed, and replays it on the same stream or in order with it. A device that is dropped during a
//! capture leaks its memory.

#[cfg(feature = "cudarc_0_19")]
pub mod cudarc_0_19;

use std::ffi::c_void;

use orthant_core::runtime;
use orthant_core::runtime::error;
use orthant_core::runtime::interop::{backend_of, call, matrix_in, memory_of};

use crate::backend::Cuda;
use crate::compiler::Compiler;
use crate::driver::{Callers, Context, DeviceBuffer};
use crate::{Device, Element, Matrix, Result, Shape};

/// A new device that works in `context`, a `CUcontext`, and on `stream`, a `CUstream` of it. A null stream is
/// the legacy default one.
///
/// # Errors
/// Those of [`device`](crate::device); a null context; a stream of another context, or the per-thread one.
///
/// # Safety
/// Both handles are valid, and stay so until the device and everything made on it are dropped.
pub unsafe fn device(context: *mut c_void, stream: *mut c_void) -> Result<Device> {
    // SAFETY: the caller's promise.
    unsafe { open(Callers { context: context.cast(), stream: stream.cast(), owner: None }) }
}

/// # Safety
/// As for [`device`].
unsafe fn open(callers: Callers) -> Result<Device> {
    let unavailable = |reason: String| error::unavailable("cuda", reason);
    // SAFETY: the caller's promise.
    let context = unsafe { Context::borrow(callers) }.map_err(unavailable)?;
    let card = context.card().clone();
    let compiler = Compiler::new(card.capability, context.driver()).map_err(unavailable)?;
    Ok(runtime::device(Cuda::new(context, compiler, card)))
}

/// The caller's memory at `address`, a `CUdeviceptr`, as a row-major matrix, with no copy.
/// [`view_as`](Matrix::view_as) gives any other layout. Dropping it frees nothing.
///
/// It is as fast as any other matrix if its start and its size are multiples of 32 bytes.
///
/// # Errors
/// `on` is no CUDA device; the address is null, or not aligned for `T`; the shape is too large.
///
/// # Safety
/// The device can use that many elements there until the last call on the matrix has run. While a call writes
/// them, no other matrix of that call holds them too, and nothing outside the stream's order uses them.
pub unsafe fn matrix<T: Element>(on: &Device, address: u64, shape: impl Into<Shape>) -> Result<Matrix<T>> {
    call("interop::matrix", || {
        let cuda = backend_of::<Cuda>(on, "CUDA")?;
        matrix_in(on, shape.into(), |bytes| {
            if (address == 0 && bytes > 0) || !address.is_multiple_of(size_of::<T>() as u64) {
                return Err(error::invalid(format_args!("{address:#x} is no address of a {}", T::DTYPE)));
            }
            // SAFETY: the caller's promise.
            Ok(unsafe { DeviceBuffer::borrow(&cuda.context, address, bytes) })
        })
    })
}

/// The `CUdeviceptr` of the row-major elements of `matrix`. It is valid, in the stream's order, until the matrix
/// is dropped. For a device that has a stream of its own, wait for [`finish`](Device::finish) first.
///
/// # Errors
/// The matrix is on no CUDA device, or that has failed.
pub fn address<T: Element>(matrix: &Matrix<T>) -> Result<u64> {
    call("interop::address", || {
        backend_of::<Cuda>(matrix.device(), "CUDA")?.context.check()?;
        Ok(memory_of(matrix).allocation::<DeviceBuffer>().address())
    })
}

/// Internal: how the Python package keeps in order with other libraries' streams.
#[doc(hidden)]
pub mod streams {
    use super::{Cuda, Device, Result, backend_of, c_void};

    /// The `CUstream` that `device` works on.
    pub fn own(device: &Device) -> Result<*mut c_void> {
        Ok(backend_of::<Cuda>(device, "CUDA")?.context.stream().cast())
    }

    /// Makes later work on `then` wait for what is queued on `first`.
    ///
    /// # Safety
    /// Both are live streams of the device's context.
    pub unsafe fn order(device: &Device, first: *mut c_void, then: *mut c_void) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { backend_of::<Cuda>(device, "CUDA")?.context.order(first.cast(), then.cast()) }
    }

    /// Waits for every stream of the device's context.
    pub fn synchronize_all(device: &Device) -> Result<()> {
        backend_of::<Cuda>(device, "CUDA")?.context.synchronize_all()
    }
}
