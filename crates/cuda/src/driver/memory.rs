//! Memory on the device, and pinned memory on the host. The two share one address space.

use std::ptr::{self, NonNull};
use std::sync::Arc;

use cudarc::driver::sys;
use orthant_core::ops::{Allocation, Memory, error};

use super::{Context, call};
use crate::{Error, Result};

/// Kernels load whole quads, so an allocation ends on the largest one.
const PADDING: usize = 32;

/// Memory on the device. It is freed in stream order, so queued work may still use it.
#[derive(Debug)]
pub struct DeviceBuffer {
    address: u64,
    bytes: usize,
    context: Arc<Context>,
}

impl DeviceBuffer {
    pub fn new(context: &Arc<Context>, bytes: usize) -> Result<Self> {
        let (mut address, padded) = (0, bytes.max(1).next_multiple_of(PADDING));
        let total = context.card().memory_bytes;
        let too_large =
            || error::out_of_memory(format_args!("{bytes} bytes on a device that has {total} in all"));
        if bytes > total {
            return Err(too_large());
        }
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
        Ok(Self { address, bytes, context: context.clone() })
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Queues a fill with zeros.
    pub fn clear(&self) -> Result<()> {
        // SAFETY: the range is this buffer.
        unsafe { call!(self.context, cuMemsetD8Async(self.address, 0, self.bytes, self.context.stream)) }
    }
}

impl Allocation for DeviceBuffer {
    fn memory(&self) -> Memory<'_> {
        Memory::Device(self)
    }
}

impl Drop for DeviceBuffer {
    fn drop(&mut self) {
        let context = &self.context;
        // SAFETY: the free follows all work that uses the buffer, which is all on this stream.
        let _ = unsafe {
            if context.pool.is_null() {
                context.synchronize().and_then(|()| call!(context, cuMemFree_v2(self.address)))
            } else {
                call!(context, cuMemFreeAsync(self.address, context.stream))
            }
        };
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
        let _ = self.context.synchronize();
        // SAFETY: no queued work is left to use it.
        let _ = unsafe { call!(self.context, cuMemFreeHost(self.start().cast())) };
    }
}

impl Context {
    /// Queues a copy between any two addresses, on the device or pinned.
    ///
    /// # Safety
    /// Both ranges are valid, and stay so until the stream has passed this point.
    pub unsafe fn copy(&self, from: u64, to: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(self, cuMemcpyAsync(to, from, bytes, self.stream)) }
    }
}
