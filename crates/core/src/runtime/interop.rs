//! What the backends need to take other libraries' memory, and to hand out their own.

use std::any::Any;
use std::ptr::NonNull;

use crate::backend::{Allocation, Backend, Contents, Format, HostPointer, Memory, Storage, View};
use crate::error::require;
use crate::runtime::{HostValues, error};
use crate::{Device, Element, Layout, MatMut, MatRef, Matrix, Pending, Result, Shape};

/// Runs the body of the public call `name`, which any error then carries.
pub fn call<T>(name: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    crate::error::call(name, body)
}

/// The backend of `device`, which must be the one called `kind`.
pub fn backend_of<'a, B: Backend>(device: &'a Device, kind: &str) -> Result<&'a B> {
    let backend: &dyn Any = &*device.0;
    backend.downcast_ref().ok_or_else(|| error::invalid(format_args!("{device:?} is no {kind} device")))
}

/// A row-major matrix in the allocation that `wrap` gives for that many bytes.
pub fn matrix_in<T: Element, A: Allocation>(
    on: &Device,
    shape: Shape,
    wrap: impl FnOnce(usize) -> Result<A>,
) -> Result<Matrix<T>> {
    shape.check()?;
    let format = T::DTYPE.into();
    let storage =
        Storage::made_by(&*on.0, format, shape.0, || Ok(Box::new(wrap(format.bytes_of(shape.0))?)))?;
    Ok(Matrix::of(on, storage))
}

/// A matrix that is not cleared.
///
/// # Safety
/// Each element is written before it is read.
pub unsafe fn uninitialised<T: Element>(on: &Device, shape: Shape) -> Result<Matrix<T>> {
    Matrix::allocate(on, shape, Contents::Any)
}

/// The same elements, for a language whose arrays the borrow checker can't see. They must not overlap each other.
///
/// # Safety
/// They may be written, and no other view in the same call holds them, but for an expression's view of its output.
pub unsafe fn assume_exclusive<T: Element>(view: MatRef<'_, T>) -> Result<MatMut<'_, T>> {
    let View { shape, strides, offset, .. } = view.raw;
    Layout::strided(shape, strides, offset).check(isize::MAX as usize, true).map(|()| MatMut::new(view))
}

/// The storage of `matrix`.
pub fn memory_of<T: Element>(matrix: &Matrix<T>) -> Memory<'_> {
    matrix.view().raw.memory
}

/// Completes when all the work queued so far is done, and the device can still be read.
pub fn finish_by_reading(on: &dyn Backend) -> Result<Pending<()>> {
    let probe = Storage::new(on, Format::F32, [1; 3], Contents::Zeros)?;
    Ok(on.read(probe.view(), HostValues::zeros(Format::F32, [1; 3])?)?.then(|values| values.map(drop)))
}

/// The elements of a strided array on the host.
#[derive(Clone, Copy, Debug)]
pub struct Strided<T> {
    /// The address of element `[0, 0, 0]`.
    pub first: *mut T,
    /// Matrices, rows and columns.
    pub shape: [usize; 3],
    /// In elements.
    pub strides: [isize; 3],
}

impl<T: Element> Strided<T> {
    fn checked(self, host: &Device, is_mutable: bool) -> Result<MatRef<'_, T>> {
        let Self { first, shape, strides } = self;
        require!(host.is_host(), "{host:?} is no CPU device");
        let backwards =
            |axis: usize| strides[axis].min(0).unsigned_abs().wrapping_mul(shape[axis].wrapping_sub(1));
        let offset = if shape.contains(&0) { 0 } else { (0..3).map(backwards).sum() };
        let layout = Layout::strided(shape, strides, offset);
        layout.check(isize::MAX as usize, is_mutable)?;
        let lowest = NonNull::new(first.wrapping_sub(offset)).unwrap_or(NonNull::dangling());
        Ok(MatRef::new(host, View::new(Memory::Host(HostPointer(lowest.cast())), T::DTYPE.into(), layout)))
    }

    /// A shared view of them.
    ///
    /// # Safety
    /// They lie in one allocation, and nothing writes them for `'a`. What lies between them is never touched.
    pub unsafe fn view<'a>(self, host: &'a Device) -> Result<MatRef<'a, T>> {
        call("view", || self.checked(host, false))
    }

    /// An exclusive view of them.
    ///
    /// # Safety
    /// As for [`view`](Self::view), and nothing else reads them either.
    pub unsafe fn view_mut<'a>(self, host: &'a Device) -> Result<MatMut<'a, T>> {
        call("view_mut", || self.checked(host, true).map(MatMut::new))
    }
}

/// Refuses a batch where the caller's type holds one matrix.
pub fn check_one_matrix(shape: Shape) -> Result<()> {
    require!(shape.batch() == 1, "the shape {shape} is not one matrix; choose one with `batches`");
    Ok(())
}
