//! Aligned allocations that fail with an error, and the scratch space that kernels reuse.

use std::alloc::{self, Layout};
use std::cell::RefCell;
use std::ptr::NonNull;
use std::sync::Mutex;

use orthant_core::backend::{Allocation, Contents, Format, HostPointer, Memory, Stored, View};
use orthant_core::runtime::{Fault, error, exceeds_host, lock};

use crate::Result;

pub const CACHE_LINE: usize = 64;

/// Memory that starts on a cache line.
#[derive(Debug)]
pub struct Buffer {
    block: HostPointer,
    layout: Layout,
}

impl Buffer {
    pub fn new(bytes: usize, contents: Contents) -> Result<Self> {
        let failed = || error::out_of_memory(format_args!("{bytes} bytes on the host"));
        // Aligned by hand: asked for a large alignment, the allocator clears every page at once.
        let layout = Layout::from_size_align(bytes.saturating_add(CACHE_LINE), 1).map_err(|_| failed())?;
        if Fault::Allocation.strikes() || exceeds_host(bytes) {
            return Err(failed());
        }
        // SAFETY: the size is not zero.
        let block = unsafe {
            match contents {
                Contents::Zeros => alloc::alloc_zeroed(layout),
                Contents::Any | Contents::Workspace => alloc::alloc(layout),
            }
        };
        let buffer = Self { block: HostPointer(NonNull::new(block).ok_or_else(failed)?), layout };
        #[cfg(target_os = "linux")]
        buffer.ask_for_huge_pages();
        Ok(buffer)
    }

    /// A stream through small pages waits for the TLB every 4 KiB. Many systems give huge ones only on request.
    #[cfg(target_os = "linux")]
    fn ask_for_huge_pages(&self) {
        const HUGE_PAGE: usize = 2 << 20;
        let gap = self.block.0.addr().get().wrapping_neg() % HUGE_PAGE;
        if self.layout.size() >= 2 * HUGE_PAGE {
            let len = (self.layout.size() - gap) / HUGE_PAGE * HUGE_PAGE;
            // SAFETY: the range is within the block, and this advice changes no contents. A refusal is harmless.
            unsafe { libc::madvise(self.block.0.as_ptr().add(gap).cast(), len, libc::MADV_HUGEPAGE) };
        }
    }

    #[inline]
    fn start(&self) -> NonNull<u8> {
        let gap = self.block.0.addr().get().wrapping_neg() % CACHE_LINE;
        // SAFETY: the block has a cache line to spare.
        unsafe { self.block.0.add(gap) }
    }

    fn len(&self) -> usize {
        self.layout.size() - CACHE_LINE
    }
}

impl Allocation for Buffer {
    fn memory(&self) -> Memory<'_> {
        Memory::Host(HostPointer(self.start()))
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: `new` allocated the block with this layout.
        unsafe { alloc::dealloc(self.block.0.as_ptr(), self.layout) }
    }
}

/// A view of row-major elements at `start`, which the caller keeps alive while it uses the view.
#[inline]
pub fn dense_view<'a>(start: *mut u8, format: Format, shape: [usize; 3]) -> View<'a> {
    let start = NonNull::new(start).expect("it points into an allocation");
    View::dense(Memory::Host(HostPointer(start)), format, shape)
}

/// Like [`dense_view`], with any strides.
#[inline]
pub fn strided_view<'a, T: Stored>(start: *mut T, shape: [usize; 3], strides: [usize; 3]) -> View<'a> {
    View { strides: strides.map(|stride| stride as isize), ..dense_view(start.cast(), T::FORMAT, shape) }
}

/// The address of one element of a view, or of the place where it would be.
#[inline(always)]
pub fn address<T>(view: &View<'_>, index: [usize; 3]) -> *mut T {
    view.memory.host().wrapping_add(view.place(index).wrapping_mul(view.format.bytes())).cast()
}

/// Scratch up to this size stays with its thread, so that small calls share no lock.
const THREAD_SCRATCH_BYTES: usize = 2 << 20;
/// Calls nest only this deep, unless rayon interleaves them.
const SPARE_BUFFERS: usize = 3;

thread_local! {
    static SMALL_SPARES: RefCell<Vec<Buffer>> = const { RefCell::new(Vec::new()) };
}
static LARGE_SPARES: Mutex<Vec<Buffer>> = Mutex::new(Vec::new());

fn with_spares<R>(bytes: usize, use_them: impl FnOnce(&mut Vec<Buffer>) -> R) -> Option<R> {
    if bytes <= THREAD_SCRATCH_BYTES {
        SMALL_SPARES.try_with(|spares| use_them(&mut spares.borrow_mut())).ok()
    } else {
        Some(use_them(&mut lock(&LARGE_SPARES)))
    }
}

/// Workspace with unknown contents, which is kept for later calls when it is dropped.
#[derive(Debug)]
pub struct Scratch(Option<Buffer>);

impl Scratch {
    pub fn take(bytes: usize) -> Result<Self> {
        let spare = with_spares(bytes, Vec::pop).flatten().filter(|buffer| buffer.len() >= bytes);
        Ok(Self(Some(spare.map_or_else(|| Buffer::new(bytes, Contents::Workspace), Ok)?)))
    }

    #[inline]
    pub fn at<T>(&self, byte: usize) -> *mut T {
        self.0.as_ref().expect("held until the drop").start().as_ptr().wrapping_add(byte).cast()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let Some(buffer) = self.0.take() else { return };
        with_spares(buffer.len(), |spares| {
            if spares.len() < SPARE_BUFFERS {
                spares.push(buffer);
            }
        });
    }
}
