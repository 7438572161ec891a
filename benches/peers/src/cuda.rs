//! As much of the CUDA driver as the vendor's libraries need: GPU 0's primary context, and memory.

use std::ffi::c_void;

use anyhow::{Result, ensure};

use crate::library::{Library, function};

/// The driver, with its context current on the thread that opened it.
#[derive(Debug)]
pub struct Driver(pub(crate) Library);

/// Fails unless a CUDA library's status is success.
pub(crate) fn check(name: &str, status: i32) -> Result<()> {
    ensure!(status == 0, "{name} gave status {status}");
    Ok(())
}

/// Calls a function that returns a status, with each argument's type written beside it.
macro_rules! call {
    ($library:expr, $name:expr, $($argument:expr => $type:ty),* $(,)?) => {
        $crate::cuda::check($name, $crate::library::function!($library, $name, fn($($type),*) -> i32)($($argument),*))
    };
}
pub(crate) use call;

impl Driver {
    /// Loads and starts it.
    pub fn open() -> Result<Self> {
        let (library, mut context) = (Library::load(&["libcuda.so.1", "nvcuda.dll"])?, std::ptr::null_mut());
        // SAFETY: those are their types.
        unsafe {
            call!(library, "cuInit", 0 => u32)?;
            call!(library, "cuDevicePrimaryCtxRetain", &mut context => *mut *mut c_void, 0 => i32)?;
            call!(library, "cuCtxSetCurrent", context => *mut c_void)?;
        }
        Ok(Self(library))
    }

    /// Waits for all queued work.
    pub fn finish(&self) -> Result<()> {
        // SAFETY: that is its type.
        check("cuCtxSynchronize", unsafe { function!(self.0, "cuCtxSynchronize", fn() -> i32)() })
    }

    /// Device memory with unknown contents.
    pub fn allocate(&self, bytes: usize) -> Result<Buffer<'_>> {
        let mut address = 0;
        // SAFETY: that is its type.
        unsafe { call!(self.0, "cuMemAlloc_v2", &mut address => *mut u64, bytes.max(1) => usize)? };
        Ok(Buffer { driver: self, address, bytes })
    }

    /// A copy of `bytes` on the device.
    pub fn upload(&self, bytes: &[u8]) -> Result<Buffer<'_>> {
        let buffer = self.allocate(bytes.len())?;
        // SAFETY: both sides have that many bytes.
        unsafe {
            call!(self.0, "cuMemcpyHtoD_v2", buffer.address => u64, bytes.as_ptr() => *const u8, bytes.len() => usize)?
        };
        Ok(buffer)
    }
}

/// Memory on the device.
#[derive(Debug)]
pub struct Buffer<'a> {
    driver: &'a Driver,
    pub(crate) address: u64,
    pub(crate) bytes: usize,
}

impl<'a> Buffer<'a> {
    /// The contents, once queued work is done.
    pub fn download<T: bytemuck::Pod>(&self) -> Result<Vec<T>> {
        let mut values = bytemuck::zeroed_vec::<T>(self.bytes / size_of::<T>());
        // SAFETY: both sides have that many bytes.
        unsafe {
            call!(self.driver.0, "cuMemcpyDtoH_v2", values.as_mut_ptr() => *mut T, self.address => u64, size_of_val(&values[..]) => usize)?
        };
        Ok(values)
    }

    /// Queues a copy of `from`, which has this size.
    pub fn restore(&self, from: &Self) -> Result<()> {
        ensure!(from.bytes == self.bytes, "the buffers differ in size");
        // SAFETY: both sides have that many bytes.
        unsafe {
            call!(self.driver.0, "cuMemcpyDtoD_v2", self.address => u64, from.address => u64, self.bytes => usize)
        }
    }

    /// The addresses of its `count` equal parts, on the device.
    pub(crate) fn pointers(&self, count: usize) -> Result<Buffer<'a>> {
        let addresses: Vec<_> =
            (0..count).map(|part| self.address + (self.bytes / count * part) as u64).collect();
        self.driver.upload(bytemuck::cast_slice(&addresses))
    }

    fn free(&self) -> Result<()> {
        // SAFETY: the driver waits for work that uses it.
        unsafe { call!(self.driver.0, "cuMemFree_v2", self.address => u64) }
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        let _ = self.free();
    }
}
