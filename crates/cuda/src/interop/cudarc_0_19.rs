//! cudarc 0.19: a device on one of its streams, and views of its slices, with no copy.
//!
//! ```no_run
//! use cudarc::driver::CudaContext;
//! use orthant_cuda::Gemm;
//! use orthant_cuda::interop::cudarc_0_19::{device, view, view_mut};
//!
//! let stream = CudaContext::new(0)?.new_stream()?;
//! let (a, mut out) = (stream.clone_htod(&[1.0f32, 2.0, 3.0, 4.0])?, stream.alloc_zeros::<f32>(4)?);
//!
//! let device = device(&stream)?;
//! let a = view(&device, a.as_view(), [2, 2])?;
//! Gemm::new(&a, a.t()).run(&mut view_mut(&device, out.as_view_mut(), [2, 2])?)?;
//! assert_eq!(stream.clone_dtoh(&out)?, [5.0, 11.0, 11.0, 25.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! **Order.** A view takes part in cudarc's event tracking as one long launch would. Work on it follows what any
//! stream had queued on the slice when the view was made, and what is queued on the slice after the view is
//! dropped follows that work. The host waits for neither.
//!
//! **Graphs.** The [parent module](super)'s rules hold. cudarc's events can't cross the edge of a capture, so make
//! the views before it begins, and drop them after the last replay is queued.

use std::ops::Deref;
use std::sync::Arc;

use cudarc::driver::{CudaStream, CudaView, CudaViewMut, DeviceSlice, SyncOnDrop};
use orthant_core::runtime::error;
use orthant_core::runtime::interop::{backend_of, call, matrix_in};

use crate::backend::Cuda;
use crate::driver::{Callers, DeviceBuffer, result_name};
use crate::{Device, Element, Layout, MatMut, MatRef, Matrix, Operand, Result, Shape};

/// A new device that works on `stream`, and keeps it and its context alive.
///
/// # Errors
/// Those of [`device`](crate::device), or the stream is the per-thread one.
pub fn device(stream: &Arc<CudaStream>) -> Result<Device> {
    let (context, owner) = (stream.context().cu_ctx(), Some(stream.clone()));
    // SAFETY: the owner keeps both handles valid.
    unsafe { super::open(Callers { context, stream: stream.cu_stream(), owner }) }
}

/// The start of `slice` as a row-major matrix. [`view_as`](Matrix::view_as) gives any other layout.
///
/// It is as fast as any other matrix if its start and its size are multiples of 32 bytes.
///
/// # Errors
/// `on` is not from [`device`]; the slice is of another context, or too short for the shape; cudarc tracks events,
/// and the stream is being captured; or cudarc has an error to report.
pub fn view<'a, T: Element>(
    on: &'a Device,
    slice: CudaView<'a, T>,
    shape: impl Into<Shape>,
) -> Result<SliceRef<'a, T>> {
    call("interop::view", || borrow(on, slice, shape.into(), CudaView::view_ptr))
}

/// Like [`view`], for writing. Other streams may use the slice, but the device's stream must have allocated it.
///
/// # Errors
/// Those of [`view`], or another stream allocated the slice.
pub fn view_mut<'a, T: Element>(
    on: &'a Device,
    slice: CudaViewMut<'a, T>,
    shape: impl Into<Shape>,
) -> Result<SliceMut<'a, T>> {
    call("interop::view_mut", || {
        // A slice is freed on its own stream, which then follows our writes even if the view is leaked.
        if slice.stream() != stream_of(on)? {
            return Err(error::invalid("a slice to be written must be allocated on the device's stream"));
        }
        borrow(on, slice, shape.into(), CudaViewMut::view_ptr_mut).map(SliceMut)
    })
}

fn stream_of(device: &Device) -> Result<&Arc<CudaStream>> {
    (backend_of::<Cuda>(device, "CUDA")?.context.cudarc_stream())
        .ok_or_else(|| error::invalid(format_args!("{device:?} was not made from a stream of cudarc's")))
}

/// `acquire` makes the stream wait for the slice's events, and gives its address.
fn borrow<'a, T: Element, S: DeviceSlice<T>>(
    on: &'a Device,
    slice: S,
    shape: Shape,
    acquire: impl FnOnce(S, &'a CudaStream) -> (u64, SyncOnDrop<'a>),
) -> Result<SliceRef<'a, T>> {
    let (context, stream) = (&backend_of::<Cuda>(on, "CUDA")?.context, stream_of(on)?);
    // Two `CudaContext`s of one GPU are equal, but each tracks only its own streams.
    if !Arc::ptr_eq(slice.stream().context(), stream.context()) {
        return Err(error::invalid("the slice belongs to another context"));
    }
    if stream.context().is_managing_stream_synchronization() {
        context.refuse_capture("a wait for a slice's events; make the view first")?;
    }
    // cudarc keeps an error for its next call, and skips a wait while it has one.
    let check = || {
        let outcome = stream.context().check_err();
        outcome.map_err(|cause| error::backend(format_args!("cudarc gave {}", result_name(cause.0))))
    };
    let mut release = None;
    let matrix = matrix_in(on, shape, |bytes| {
        if bytes > slice.num_bytes() {
            return Err(error::invalid(format_args!("a slice of {} is too short for {shape}", slice.len())));
        }
        check()?;
        let (address, record) = acquire(slice, stream);
        release = Some(record);
        check()?;
        // SAFETY: the matrix never leaves the view, which borrows the slice and then records an event that
        // cudarc waits for before it frees or reuses the memory.
        Ok(unsafe { DeviceBuffer::borrow(context, address, bytes) })
    })?;
    Ok(SliceRef { matrix, _release: release })
}

/// A shared view of a slice. It has the methods of a [`Matrix`] that only read.
#[derive(Debug)]
pub struct SliceRef<'a, T: Element> {
    matrix: Matrix<T>,
    _release: Option<SyncOnDrop<'a>>,
}

/// An exclusive view of a slice. It has those methods too, and writes through [`view_mut`](Self::view_mut).
///
/// It gives out no `&mut Matrix`, because that could be swapped out and outlive the slice:
///
/// ```compile_fail,E0596
/// # use orthant_cuda::{Matrix, interop::cudarc_0_19::SliceMut};
/// fn escape(view: &mut SliceMut<'_, f32>, kept: &mut Matrix<f32>) {
///     std::mem::swap(&mut **view, kept);
/// }
/// ```
#[derive(Debug)]
pub struct SliceMut<'a, T: Element>(SliceRef<'a, T>);

impl<T: Element> SliceMut<'_, T> {
    /// As [`Matrix::view_mut`].
    pub fn view_mut(&mut self) -> MatMut<'_, T> {
        self.0.matrix.view_mut()
    }

    /// As [`Matrix::view_as_mut`].
    ///
    /// # Errors
    /// The layout reaches outside the view's shape, or overlaps itself.
    pub fn view_as_mut(&mut self, layout: Layout) -> Result<MatMut<'_, T>> {
        self.0.matrix.view_as_mut(layout)
    }
}

impl<T: Element> Deref for SliceRef<'_, T> {
    type Target = Matrix<T>;

    fn deref(&self) -> &Matrix<T> {
        &self.matrix
    }
}

impl<T: Element> Deref for SliceMut<'_, T> {
    type Target = Matrix<T>;

    fn deref(&self) -> &Matrix<T> {
        &self.0
    }
}

impl<'a, T: Element> From<&'a SliceRef<'_, T>> for MatRef<'a, T> {
    fn from(slice: &'a SliceRef<'_, T>) -> Self {
        slice.view()
    }
}

impl<'a, T: Element> From<&'a SliceMut<'_, T>> for MatRef<'a, T> {
    fn from(slice: &'a SliceMut<'_, T>) -> Self {
        slice.view()
    }
}

impl<'a, T: Element> From<&'a SliceRef<'_, T>> for Operand<'a> {
    fn from(slice: &'a SliceRef<'_, T>) -> Self {
        slice.view().into()
    }
}

impl<'a, T: Element> From<&'a SliceMut<'_, T>> for Operand<'a> {
    fn from(slice: &'a SliceMut<'_, T>) -> Self {
        slice.view().into()
    }
}

impl<'a, T: Element> From<&'a mut SliceMut<'_, T>> for MatMut<'a, T> {
    fn from(slice: &'a mut SliceMut<'_, T>) -> Self {
        slice.view_mut()
    }
}
