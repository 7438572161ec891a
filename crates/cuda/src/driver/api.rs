//! The part of the driver's API that is used, as it has stood since CUDA 12.0.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;
use std::sync::OnceLock;

use crate::library::functions;

/// A context, stream, event, pool, module or function.
pub type Handle = *mut c_void;

pub const SUCCESS: u32 = 0;
pub const OUT_OF_MEMORY: u32 = 2;
const STUB_LIBRARY: u32 = 34;
const NO_DEVICE: u32 = 100;
/// The call is not allowed while a stream is captured.
pub const CAPTURE_ERRORS: std::ops::RangeInclusive<u32> = 900..=908;

/// `CUmemPoolProps`.
#[repr(C)]
pub struct PoolProperties {
    pub allocation_type: u32,
    pub handle_types: u32,
    pub location_type: u32,
    pub location: i32,
    pub zeros: [u64; 9],
}

/// `CUlaunchAttribute`.
#[repr(C)]
pub struct LaunchAttribute {
    pub id: u32,
    pub value: [u64; 8],
}

/// `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: Handle,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: u32,
}

functions!(Api {
    cuCtxGetDevice(*mut i32);
    cuCtxPopCurrent_v2(*mut Handle);
    cuCtxPushCurrent_v2(Handle);
    cuDeviceGet(*mut i32, i32);
    cuDeviceGetAttribute(*mut i32, u32, i32);
    cuDeviceGetCount(*mut i32);
    cuDeviceGetName(*mut c_char, i32, i32);
    cuDevicePrimaryCtxRelease_v2(i32);
    cuDevicePrimaryCtxRetain(*mut Handle, i32);
    cuDeviceTotalMem_v2(*mut usize, i32);
    cuDriverGetVersion(*mut i32);
    cuEventCreate(*mut Handle, u32);
    cuEventDestroy_v2(Handle);
    cuEventRecord(Handle, Handle);
    cuEventSynchronize(Handle);
    cuFuncGetAttribute(*mut i32, u32, Handle);
    cuFuncSetAttribute(Handle, u32, i32);
    cuGetErrorName(u32, *mut *const c_char);
    cuInit(u32);
    cuLaunchKernelEx(*const LaunchConfig, Handle, *mut *mut c_void, *mut *mut c_void);
    cuMemAllocFromPoolAsync(*mut u64, usize, Handle, Handle);
    cuMemAlloc_v2(*mut u64, usize);
    cuMemFreeAsync(u64, Handle);
    cuMemFreeHost(*mut c_void);
    cuMemFree_v2(u64);
    cuMemHostAlloc(*mut *mut c_void, usize, u32);
    cuMemPoolCreate(*mut Handle, *const PoolProperties);
    cuMemPoolDestroy(Handle);
    cuMemPoolGetAttribute(Handle, u32, *mut u64);
    cuMemPoolSetAttribute(Handle, u32, *const u64);
    cuMemPoolTrimTo(Handle, usize);
    cuMemcpyAsync(u64, u64, usize, Handle);
    cuMemsetD8Async(u64, u8, usize, Handle);
    cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    cuModuleLoadData(*mut Handle, *const c_void);
    cuModuleUnload(Handle);
    cuStreamCreateWithPriority(*mut Handle, u32, i32);
    cuStreamDestroy_v2(Handle);
    cuStreamGetCtx(Handle, *mut Handle);
    cuStreamIsCapturing(Handle, *mut u32);
    cuStreamSynchronize(Handle);
    cuStreamWaitEvent(Handle, Handle, u32);
    cuTensorMapEncodeTiled(
        *mut c_void, u32, u32, u64, *const u64, *const u64, *const u32, *const u32, u32, u32, u32, u32,
    );
});

const INSTALL: &str = "install NVIDIA's driver, version 525 or later";

/// The driver, loaded and started.
#[derive(Debug)]
pub struct Driver {
    pub(super) api: Api,
    /// The newest CUDA that it runs, such as 12030 for 12.3.
    pub version: i32,
    pub gpus: usize,
}

impl Driver {
    /// The process's one driver, or what to install.
    pub fn get() -> Result<&'static Self, String> {
        static DRIVER: OnceLock<Result<Driver, String>> = OnceLock::new();
        DRIVER.get_or_init(Self::start).as_ref().map_err(Clone::clone)
    }

    fn start() -> Result<Self, String> {
        // The unversioned name is often the toolkit's stub, so it comes last.
        let files = if cfg!(windows) { &["nvcuda.dll"][..] } else { &["libcuda.so.1", "libcuda.so"] };
        // SAFETY: those are the driver's names, and `Api` follows its header.
        let api = (files.iter().find_map(|file| unsafe { Api::load(file) }))
            .ok_or_else(|| format!("the CUDA driver was not found; {INSTALL}"))?
            .map_err(|function| format!("the CUDA driver lacks {function}; {INSTALL}"))?;
        let (mut version, mut gpus) = (0, 0);
        // SAFETY: each call writes one integer, if anything.
        unsafe {
            api.opening((api.cuInit)(0))?;
            api.opening((api.cuDriverGetVersion)(&mut version))?;
            api.opening((api.cuDeviceGetCount)(&mut gpus))?;
        }
        Ok(Self { api, version, gpus: gpus as usize })
    }
}

impl Api {
    /// The name of a result.
    pub fn name(&self, result: u32) -> String {
        let mut name = ptr::null();
        // SAFETY: on success the driver gives a static C string.
        unsafe {
            match (self.cuGetErrorName)(result, &mut name) {
                SUCCESS if !name.is_null() => CStr::from_ptr(name).to_string_lossy().into(),
                _ => format!("error {result}"),
            }
        }
    }

    /// A result as a reason why a GPU can't be opened.
    pub fn opening(&self, result: u32) -> Result<(), String> {
        match result {
            SUCCESS => Ok(()),
            NO_DEVICE => Err("the driver found no NVIDIA GPU".into()),
            STUB_LIBRARY => Err(format!("the driver library is only the toolkit's stub; {INSTALL}")),
            other => Err(format!("the driver gave {}", self.name(other))),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use cudarc::driver::sys;

    use super::*;

    #[test]
    fn structs_are_laid_out_as_in_bindings_made_from_the_header() {
        assert_eq!(
            [size_of::<PoolProperties>(), size_of::<LaunchAttribute>(), size_of::<LaunchConfig>()],
            [
                size_of::<sys::CUmemPoolProps>(),
                size_of::<sys::CUlaunchAttribute>(),
                size_of::<sys::CUlaunchConfig>()
            ]
        );
        assert_eq!(offset_of!(PoolProperties, location_type), offset_of!(sys::CUmemPoolProps, location));
        assert_eq!(offset_of!(LaunchAttribute, value), offset_of!(sys::CUlaunchAttribute, value));
        assert_eq!(offset_of!(LaunchConfig, stream), offset_of!(sys::CUlaunchConfig, hStream));
        assert_eq!(offset_of!(LaunchConfig, attribute_count), offset_of!(sys::CUlaunchConfig, numAttrs));
    }
}
