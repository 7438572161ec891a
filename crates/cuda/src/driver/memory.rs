//! Memory on the device, and pinned memory on the host. The two share one address space.

use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cudarc::driver::sys;
use orthant_core::backend::{Allocation, Contents, Memory};
use orthant_core::runtime::{Fault, error, lock};

use super::{Context, call};
use crate::{Error, Result};

/// Kernels load whole quads, so an allocation ends on the largest one.
const PADDING: usize = 32;

#[derive(Debug)]
enum Owner {
    Matrix,
    /// With whether a capture has seen it.
    Workspace(AtomicBool),
    Caller,
}

/// Memory on the device. It is freed in stream order, so queued work may still use it.
#[derive(Debug)]
pub struct DeviceBuffer {
    address: u64,
    bytes: usize,
    owner: Owner,
    context: Arc<Context>,
}

/// Memory that was dropped, but can't be freed yet.
#[derive(Debug, Default)]
pub(super) struct Unfreed {
    /// It was dropped during a capture.
    waiting: Vec<u64>,
    waiting_pinned: Vec<u64>,
    /// A graph may use it.
    captured: Vec<u64>,
}

impl DeviceBuffer {
    pub fn new(context: &Arc<Context>, bytes: usize, contents: Contents) -> Result<Self> {
        context.refuse_capture("an allocation, such as a call's first run makes")?;
        context.free_waiting();
        let total = context.card().memory_bytes;
        let too_large =
            || error::out_of_memory(format_args!("{bytes} bytes on a device that has {total} in all"));
        if bytes > total || Fault::Allocation.strikes() {
            return Err(too_large());
        }
        let (mut address, padded) = (0, bytes.max(1).next_multiple_of(PADDING));
        // SAFETY: the pool and the stream are alive.
        let outcome = unsafe {
            if context.pool.is_null() {
                call!(context, cuMemAlloc_v2(&mut address, padded))
            } else {
                let mut allocate = || {
                    call!(
                        context,
                        cuMemAllocFromPoolAsync(&mut address, padded, context.pool, context.stream)
                    )
                };
                // What the pool keeps may be in pieces too small to use.
                allocate().or_else(|_| {
                    context.synchronize()?;
                    call!(context, cuMemPoolTrimTo(context.pool, 0))?;
                    allocate()
                })
            }
        };
        outcome
            .map_err(|cause| if matches!(cause, Error::OutOfMemory { .. }) { too_large() } else { cause })?;
        let owner = match contents {
            Contents::Zeros | Contents::Any => Owner::Matrix,
            Contents::Workspace => Owner::Workspace(AtomicBool::new(false)),
        };
        let buffer = Self { address, bytes, owner, context: context.clone() };
        if contents == Contents::Zeros {
            buffer.clear()?;
        }
        Ok(buffer)
    }

    /// # Safety
    /// The range is valid for all the work that will be queued on it.
    pub unsafe fn borrow(context: &Arc<Context>, address: u64, bytes: usize) -> Self {
        Self { address, bytes, owner: Owner::Caller, context: context.clone() }
    }

    pub fn address(&self) -> u64 {
        if let Owner::Workspace(is_captured) = &self.owner
            && self.context.was_capturing()
        {
            is_captured.store(true, Ordering::Relaxed);
        }
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Queues a fill with zeros.
    pub fn clear(&self) -> Result<()> {
        // SAFETY: the range is this buffer.
        unsafe { call!(self.context, cuMemsetD8Async(self.address(), 0, self.bytes, self.context.stream)) }
    }
}

impl Allocation for DeviceBuffer {
    fn memory(&self) -> Memory<'_> {
        Memory::Device(self)
    }

    fn is_aligned_to(&self, bytes: usize) -> bool {
        !matches!(self.owner, Owner::Caller)
            || (self.address | self.bytes as u64).is_multiple_of(bytes as u64)
    }
}

impl Drop for DeviceBuffer {
    fn drop(&mut self) {
        let context = &self.context;
        match &self.owner {
            Owner::Caller => {}
            Owner::Workspace(is_captured) if is_captured.load(Ordering::Relaxed) => {
                lock(&context.unfreed).captured.push(self.address);
            }
            _ if context.is_capturing() == Ok(true) => lock(&context.unfreed).waiting.push(self.address),
            // SAFETY: the buffer is its only owner.
            _ => unsafe { context.free(self.address) },
        }
    }
}

/// Host memory that the device reads and writes directly.
#[derive(Debug)]
pub struct PinnedBuffer {
    start: NonNull<u8>,
    bytes: usize,
    context: Arc<Context>,
}

// SAFETY: it owns its memory, like a `Box`.
unsafe impl Send for PinnedBuffer {}

impl PinnedBuffer {
    pub fn new(context: &Arc<Context>, bytes: usize) -> Result<Self> {
        if Fault::Allocation.strikes() {
            return Err(error::out_of_memory(format_args!("{bytes} bytes of pinned memory")));
        }
        let mut start = ptr::null_mut();
        // SAFETY: the driver writes one pointer.
        unsafe { call!(context, cuMemHostAlloc(&mut start, bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP))? };
        let start = NonNull::new(start.cast())
            .ok_or_else(|| error::backend("the driver gave null for pinned memory"))?;
        Ok(Self { start, bytes, context: context.clone() })
    }

    /// Its address, on the host and on the device.
    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for PinnedBuffer {
    fn drop(&mut self) {
        let address = self.start() as u64;
        if self.context.is_capturing() == Ok(true) {
            return lock(&self.context.unfreed).waiting_pinned.push(address);
        }
        // SAFETY: the buffer is its only owner.
        unsafe { self.context.free_pinned(address) };
    }
}

impl Context {
    /// `address` was allocated here, and is never used again.
    unsafe fn free(&self, address: u64) {
        // SAFETY: the free follows all work that uses it, which is all in this stream's order.
        let _ = unsafe {
            if self.pool.is_null() {
                self.synchronize().and_then(|()| call!(self, cuMemFree_v2(address)))
            } else {
                call!(self, cuMemFreeAsync(address, self.stream))
            }
        };
    }

    /// As for `free`.
    unsafe fn free_pinned(&self, address: u64) {
        let _ = self.synchronize();
        // SAFETY: no queued work is left to use it.
        let _ = unsafe { call!(self, cuMemFreeHost(address as *mut _)) };
    }

    /// There is no capture now.
    fn free_waiting(&self) {
        let Unfreed { waiting, waiting_pinned, captured: _ } = &mut *lock(&self.unfreed);
        // SAFETY: their owners were dropped.
        unsafe {
            waiting.drain(..).for_each(|address| self.free(address));
            waiting_pinned.drain(..).for_each(|address| self.free_pinned(address));
        }
    }

    pub(super) fn free_everything(&mut self) {
        let unfreed = self.unfreed.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner);
        unfreed.waiting.append(&mut unfreed.captured);
        self.free_waiting();
    }

    /// What the pool has taken from the device.
    #[cfg(feature = "internals")]
    pub fn reserved_bytes(&self) -> Result<u64> {
        let (reserved, mut bytes) = (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, 0u64);
        // SAFETY: the driver writes one integer.
        unsafe { call!(self, cuMemPoolGetAttribute(self.pool, reserved, (&raw mut bytes).cast())) }
            .map(|()| bytes)
    }

    /// Queues a copy between any two addresses, on the device or pinned.
    ///
    /// # Safety
    /// Both ranges are valid, and stay so until the stream has passed this point.
    pub unsafe fn copy(&self, from: u64, to: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(self, cuMemcpyAsync(to, from, bytes, self.stream)) }
    }
}
