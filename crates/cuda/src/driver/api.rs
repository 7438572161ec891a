//! The driver's functions that are used. CUDA 12.0 has them all, whichever version cudarc was built for.

use std::ffi::CStr;
use std::ptr;
use std::sync::OnceLock;

use cudarc::driver::sys::CUresult;

use crate::library::{Missing, probed_functions};

probed_functions!(driver:
    cuCtxGetDevice,
    cuCtxPopCurrent_v2,
    cuCtxPushCurrent_v2,
    cuCtxSynchronize,
    cuDeviceGet,
    cuDeviceGetAttribute,
    cuDeviceGetCount,
    cuDeviceGetName,
    cuDevicePrimaryCtxRelease_v2,
    cuDevicePrimaryCtxRetain,
    cuDeviceTotalMem_v2,
    cuDriverGetVersion,
    cuEventCreate,
    cuEventDestroy_v2,
    cuEventRecord,
    cuEventSynchronize,
    cuFuncGetAttribute,
    cuFuncSetAttribute,
    cuGetErrorName,
    cuInit,
    cuLaunchKernelEx,
    cuMemAllocFromPoolAsync,
    cuMemAlloc_v2,
    cuMemFreeAsync,
    cuMemFreeHost,
    cuMemFree_v2,
    cuMemHostAlloc,
    cuMemPoolCreate,
    cuMemPoolDestroy,
    cuMemPoolGetAttribute,
    cuMemPoolSetAttribute,
    cuMemPoolTrimTo,
    cuMemcpyAsync,
    cuMemsetD8Async,
    cuModuleGetFunction,
    cuModuleLoadData,
    cuModuleUnload,
    cuStreamCreateWithPriority,
    cuStreamDestroy_v2,
    cuStreamGetCtx,
    cuStreamIsCapturing,
    cuStreamSynchronize,
    cuStreamWaitEvent,
    cuTensorMapEncodeTiled,
);

const INSTALL: &str = "install NVIDIA's driver, version 525 or later";

/// The driver, loaded and started. Once there is one, the functions above may be called.
#[derive(Debug)]
pub struct Driver {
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
        probe().map_err(|missing| match missing {
            Missing::Library => format!("the CUDA driver was not found; {INSTALL}"),
            Missing::Function(function) => format!("the CUDA driver lacks {function}; {INSTALL}"),
        })?;
        let (mut version, mut gpus) = (0, 0);
        // SAFETY: each call writes one integer, if anything.
        unsafe {
            opening(cuInit(0))?;
            opening(cuDriverGetVersion(&mut version))?;
            opening(cuDeviceGetCount(&mut gpus))?;
        }
        Ok(Self { version, gpus: gpus as usize })
    }
}

/// The driver's name for a result that it gave. It may be newer than cudarc's enum, so `Debug` won't do.
pub fn name(result: CUresult) -> String {
    let mut name = ptr::null();
    // SAFETY: on success the driver gives a static C string.
    unsafe {
        match cuGetErrorName(result, &mut name) {
            CUresult::CUDA_SUCCESS if !name.is_null() => CStr::from_ptr(name).to_string_lossy().into(),
            _ => format!("error {}", result as u32),
        }
    }
}

/// Whether the call failed because it is not allowed while a stream is captured.
pub fn is_capture_error(result: CUresult) -> bool {
    let first = CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED as u32;
    (first..=CUresult::CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD as u32).contains(&(result as u32))
}

/// A result as a reason why a GPU can't be opened.
pub fn opening(result: CUresult) -> Result<(), String> {
    match result {
        CUresult::CUDA_SUCCESS => Ok(()),
        CUresult::CUDA_ERROR_NO_DEVICE => Err("the driver found no NVIDIA GPU".into()),
        // cudarc tries the stub's name first, so it hides a real driver.
        CUresult::CUDA_ERROR_STUB_LIBRARY => Err(format!(
            "the driver library is only the toolkit's stub; {INSTALL}, and keep the stub's folder off the library path"
        )),
        other => Err(format!("the driver gave {}", name(other))),
    }
}
