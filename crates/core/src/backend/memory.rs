use std::any::Any;
use std::fmt::Debug;
use std::ptr::NonNull;

use crate::backend::{Backend, Format, View};
use crate::runtime::{HostValues, error};
use crate::{Pending, Result, Shape};

/// Allocation, and copies.
pub trait MemoryOps {
    /// Storage for row-major matrices of `shape`, whose elements an `isize` can count, and whose bytes a `usize`. They may be none.
    fn allocate(&self, format: Format, shape: [usize; 3], contents: Contents) -> Result<Box<dyn Allocation>>;

    /// Copies `row_major`, which is aligned for its format, and has finished with it on return.
    fn write(&self, row_major: &[u8], to: View<'_>) -> Result<()>;

    /// Fills `into` with the elements as they are now, in row-major order.
    fn read(&self, from: View<'_>, into: HostValues) -> Result<Pending<HostValues>>;

    /// Copies between views of one shape. It keeps every bit within a format, and rounds to
    /// nearest between floats. A `u32` or a complex number is only copied within its format. Either view may be conjugated.
    fn copy(&self, from: View<'_>, to: View<'_>) -> Result<()>;
}

/// What new storage must hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// Zeros.
    Zeros,
    /// Anything: it is written before it is read.
    Any,
    /// Anything, and no caller sees it.
    Workspace,
}

/// Memory that a backend owns. It may be dropped while queued work still uses it.
pub trait Allocation: Any + Debug + Send + Sync {
    /// How views refer to it.
    fn memory(&self) -> Memory<'_>;

    /// Whether it starts and ends on multiples of `bytes`, as far as loads go. Only the caller's own memory may not.
    fn is_aligned_to(&self, _bytes: usize) -> bool {
        true
    }

    /// Whether it is one block of memory. Any other is cut where the shape that it was made for allows.
    fn is_one_block(&self) -> bool {
        true
    }
}

/// The storage behind a [`View`].
#[derive(Clone, Copy, Debug)]
pub enum Memory<'a> {
    /// Ordinary memory, a matrix's or the caller's.
    Host(HostPointer),
    /// An allocation of the backend that receives the view.
    Device(&'a dyn Allocation),
}

/// The address of a view's storage. It is never turned into a reference, since views interleave.
#[derive(Clone, Copy, Debug)]
pub struct HostPointer(pub NonNull<u8>);

// SAFETY: it is only an address. The borrows of `MatRef` and `MatMut` rule who may use it.
unsafe impl Send for HostPointer {}
// SAFETY: as for `Send`.
unsafe impl Sync for HostPointer {}

impl<'a> Memory<'a> {
    /// The address, for a host backend.
    #[inline]
    pub fn host(self) -> *mut u8 {
        match self {
            Self::Host(pointer) => pointer.0.as_ptr(),
            Self::Device(_) => unreachable!("core gives a backend only its own memory"),
        }
    }

    /// The allocation, for the backend that made it.
    #[inline]
    pub fn allocation<A: Allocation>(self) -> &'a A {
        match self {
            Self::Device(allocation) => (allocation as &dyn Any).downcast_ref(),
            Self::Host(_) => None,
        }
        .expect("core gives a backend only its own memory")
    }
}

/// An allocation with its format and shape.
#[derive(Debug)]
pub struct Storage {
    allocation: Box<dyn Allocation>,
    /// Its address, if it has one. Asking the allocation would be a fifth of a tiny product's time.
    host: Option<HostPointer>,
    format: Format,
    shape: [usize; 3],
}

impl Storage {
    /// Allocates row-major matrices.
    pub fn new(on: &dyn Backend, format: Format, shape: [usize; 3], contents: Contents) -> Result<Self> {
        Self::made_by(on, format, shape, || on.allocate(format, shape, contents))
    }

    /// Calls `allocate` if the device can hold such matrices.
    pub(crate) fn made_by(
        on: &dyn Backend,
        format: Format,
        shape: [usize; 3],
        allocate: impl FnOnce() -> Result<Box<dyn Allocation>>,
    ) -> Result<Self> {
        if !on.supports(format) {
            return Err(error::unsupported(format_args!("{} can't store {}", on.name(), format.name())));
        }
        checked_len(format, shape)?;
        let allocation = allocate()?;
        let host = if let Memory::Host(pointer) = allocation.memory() { Some(pointer) } else { None };
        Ok(Self { allocation, host, format, shape })
    }

    /// Whether it can stand in for new storage of `format` and `shape`.
    pub(crate) fn can_hold(&self, format: Format, shape: [usize; 3]) -> bool {
        (self.format == format && format.bytes_of(self.shape) >= format.bytes_of(shape))
            && (self.allocation.is_one_block() || self.shape[1..] == shape[1..])
    }

    /// The whole.
    #[inline]
    pub fn view(&self) -> View<'_> {
        View::dense(
            self.host.map_or(Memory::Device(&*self.allocation), Memory::Host),
            self.format,
            self.shape,
        )
    }
}

/// The number of elements, if their bytes can be counted. A browser's GPU may hold more than its host can.
pub(crate) fn checked_len(format: Format, shape: [usize; 3]) -> Result<usize> {
    let shape = Shape::from(shape);
    shape.len().filter(|&len| len <= usize::MAX / format.bytes()).ok_or_else(|| {
        error::out_of_memory(format_args!("{shape} of {} is more than can be addressed", format.name()))
    })
}
