//! Elements in ordinary memory: results of reads, and the caller's own slices.

use std::any::Any;
use std::ptr::NonNull;

use crate::backend::{Format, HostPointer, Memory, Stored, View, checked_len};
use crate::error::require;
use crate::runtime::zeroed;
use crate::{Device, Element, Layout, MatMut, MatRef, Result, c32, c64, with_stored_type};

trait Values: Any + Send {
    fn bytes(&self) -> &[u8];
    fn bytes_mut(&mut self) -> &mut [u8];
}

impl<T: bytemuck::Pod + Send> Values for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(self)
    }
}

/// A `Vec` of elements with its type erased, so that a read needs no second copy.
pub struct HostValues {
    format: Format,
    values: Box<dyn Values>,
}

impl HostValues {
    pub(crate) fn zeros(format: Format, shape: [usize; 3]) -> Result<Self> {
        let len = checked_len(format, shape)?;
        let values: Box<dyn Values> = match format {
            Format::C32 => Box::new(zeroed::<c32>(len)?),
            Format::C64 => Box::new(zeroed::<c64>(len)?),
            _ => with_stored_type!(format, T => Box::new(zeroed::<T>(len)?)),
        };
        Ok(Self { format, values })
    }

    /// The elements, aligned for their format.
    pub fn bytes(&self) -> &[u8] {
        self.values.bytes()
    }

    /// The elements, aligned for their format.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.values.bytes_mut()
    }

    pub(crate) fn into_vec<T: Element>(self) -> Vec<T> {
        let values: Box<dyn Any> = self.values;
        *values.downcast().expect("a view's format is its element type's")
    }

    /// The conjugates of complex values.
    pub(crate) fn conjugated(mut self) -> Self {
        with_stored_type!(self.format, Part => {
            let parts: &mut [Part] = bytemuck::cast_slice_mut(self.bytes_mut());
            parts.iter_mut().skip(1).step_by(2).for_each(|im| *im = Part::nearest(-im.widen()));
        });
        self
    }

    /// Complex values only become other complex ones.
    pub(crate) fn converted(self, format: Format) -> Result<Self> {
        if format == self.format {
            return Ok(self);
        }
        let mut converted = Self::zeros(format, [1, 1, self.bytes().len() / self.format.bytes()])?;
        let step = if format.is_complex() && !self.format.is_complex() { 2 } else { 1 };
        with_stored_type!(self.format, From => with_stored_type!(format, To => {
            let from: &[From] = bytemuck::cast_slice(self.bytes());
            let to: &mut [To] = bytemuck::cast_slice_mut(converted.bytes_mut());
            to.chunks_exact_mut(step).zip(from).for_each(|(to, from)| to[0] = To::nearest(from.widen()));
        }));
        Ok(converted)
    }
}

impl std::fmt::Debug for HostValues {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "HostValues({} bytes of {})", self.bytes().len(), self.format.name())
    }
}

#[inline(always)]
fn check(device: &Device, layout: Layout, len: usize, is_mutable: bool) -> Result<()> {
    require!(device.is_host(), "{device:?} can't use the caller's memory; it is no CPU device");
    layout.check(len, is_mutable)
}

#[inline(always)]
fn borrow<T: Element>(device: &Device, data: NonNull<[T]>, checked: Layout) -> MatRef<'_, T> {
    MatRef::new(device, View::new(Memory::Host(HostPointer(data.cast())), T::DTYPE.into(), checked))
}

/// A view of the caller's slice on a host device.
#[inline(always)]
pub fn view_host<'a, T: Element>(device: &'a Device, data: &'a [T], layout: Layout) -> Result<MatRef<'a, T>> {
    check(device, layout, data.len(), false).map_err(|error| error.during("view"))?;
    Ok(borrow(device, data.into(), layout))
}

/// A mutable view of the caller's slice on a host device.
#[inline(always)]
pub fn view_host_mut<'a, T: Element>(
    device: &'a Device,
    data: &'a mut [T],
    layout: Layout,
) -> Result<MatMut<'a, T>> {
    check(device, layout, data.len(), true).map_err(|error| error.during("view_mut"))?;
    Ok(MatMut::new(borrow(device, data.into(), layout)))
}
