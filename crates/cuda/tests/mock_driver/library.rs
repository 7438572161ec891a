//! A driver and an NVRTC in one library. Its memory is the host's, and its kernels do nothing.
//!
//! `MOCK_FAULT=FUNCTION:CODE` makes every call of that function give the code, and `MOCK_FAULT=N:CODE` only the
//! driver's Nth call. `MOCK_DRIVER`, `MOCK_NVRTC` and `MOCK_CARD` are versions. It reports what it is asked to do.

#![allow(non_snake_case)]

use std::ffi::c_char;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

unsafe extern "C" {
    fn malloc(bytes: usize) -> *mut u8;
    fn free(block: *mut u8);
}

fn setting(name: &str, default: i32) -> i32 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn fault(function: &str) -> Option<u32> {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let is_counted =
        function.starts_with("cu") && !function.contains("Current") && function != "cuGetErrorName";
    let number = is_counted.then(|| CALLS.fetch_add(1, Ordering::Relaxed).to_string());
    let plan = std::env::var("MOCK_FAULT").unwrap_or_default();
    let code =
        plan.split_once(':').filter(|(which, _)| *which == function || Some(*which) == number.as_deref());
    eprintln!("{} {function}", if code.is_some() { "failed" } else { "called" });
    code.map(|(_, code)| code.parse().unwrap())
}

/// C lets a function ignore its last arguments.
macro_rules! functions {
    ($($function:ident($($argument:tt: $type:ty),*) $body:block)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $function($($argument: $type),*) -> u32 {
            fault(stringify!($function)).unwrap_or_else(|| {
                #[allow(unused_unsafe)]
                // SAFETY: the caller keeps to the real function's rules.
                unsafe { $body };
                0
            })
        }
    )+};
}

const CUBIN: [u8; 2000] = [7; 2000];
static IS_CAPTURING: AtomicBool = AtomicBool::new(false);

functions! {
    cuCtxGetDevice() {}
    cuCtxPopCurrent_v2() {}
    cuCtxPushCurrent_v2() {}
    cuCtxSynchronize() {}
    cuDeviceGet() {}
    cuDeviceGetAttribute(value: *mut i32, which: u32) {
        *value = match which {
            75 => setting("MOCK_CARD", 90) / 10,
            76 => setting("MOCK_CARD", 90) % 10,
            97 => 227 << 10,
            _ => 100,
        }
    }
    cuDeviceGetCount(count: *mut i32) { *count = 2 }
    cuDeviceGetName(name: *mut u8) { name.copy_from(b"Mock".as_ptr(), 4) }
    cuDevicePrimaryCtxRelease_v2() {}
    cuDevicePrimaryCtxRetain(context: *mut usize) { *context = 1 }
    cuDeviceTotalMem_v2(bytes: *mut usize) { *bytes = 1 << 30 }
    cuDriverGetVersion(version: *mut i32) { *version = 1000 * setting("MOCK_DRIVER", 13) }
    cuEventCreate() {}
    cuEventDestroy_v2() {}
    cuEventRecord() {}
    cuEventSynchronize() {}
    cuFuncGetAttribute() {}
    cuFuncSetAttribute() {}
    cuGetErrorName(code: u32, name: *mut *const c_char) {
        *name = if code == 719 { c"CUDA_ERROR_LAUNCH_FAILED".as_ptr() } else { std::ptr::null() }
    }
    cuInit() {}
    cuLaunchKernelEx() {}
    cuMemAllocFromPoolAsync(address: *mut *mut u8, bytes: usize) { *address = malloc(bytes) }
    cuMemAlloc_v2(address: *mut *mut u8, bytes: usize) { *address = malloc(bytes) }
    cuMemFreeAsync(address: *mut u8) { free(address) }
    cuMemFreeHost(address: *mut u8) { free(address) }
    cuMemFree_v2(address: *mut u8) { free(address) }
    cuMemHostAlloc(address: *mut *mut u8, bytes: usize) { *address = malloc(bytes) }
    cuMemPoolCreate(pool: *mut usize) { *pool = 1 }
    cuMemPoolDestroy() {}
    cuMemPoolGetAttribute() {}
    cuMemPoolSetAttribute() {}
    cuMemPoolTrimTo() {}
    cuMemcpyAsync(to: *mut u8, from: *const u8, bytes: usize) { to.copy_from(from, bytes) }
    cuMemsetD8Async(to: *mut u8, value: u8, bytes: usize) { to.write_bytes(value, bytes) }
    cuModuleGetFunction() {}
    cuModuleLoadData(_: usize, image: *const [u8; 2000]) { assert!(*image == CUBIN) }
    cuModuleUnload() {}
    cuStreamCreateWithPriority(stream: *mut usize) { *stream = 1 }
    cuStreamDestroy_v2() {}
    cuStreamGetCtx(_: usize, context: *mut usize) { *context = 1 }
    cuStreamIsCapturing(_: usize, status: *mut u32) { *status = IS_CAPTURING.load(Ordering::Relaxed).into() }
    cuStreamSynchronize() {}
    cuStreamWaitEvent() {}
    cuTensorMapEncodeTiled() {}

    // Only cudarc's safe layer calls these.
    cuCtxGetCurrent() {}
    cuCtxSetCurrent() {}
    cuMemAllocAsync(address: *mut *mut u8, bytes: usize) { *address = malloc(bytes) }
    cuStreamBeginCapture_v2() { IS_CAPTURING.store(true, Ordering::Relaxed) }
    cuStreamCreate(stream: *mut usize) { *stream = malloc(1).addr() }

    nvrtcCompileProgram() {}
    nvrtcCreateProgram() {}
    nvrtcDestroyProgram() {}
    nvrtcGetCUBIN(_: usize, cubin: *mut [u8; 2000]) { *cubin = CUBIN }
    nvrtcGetCUBINSize(_: usize, bytes: *mut usize) { *bytes = CUBIN.len() }
    nvrtcGetNumSupportedArchs(count: *mut i32) { *count = 2 }
    nvrtcGetPTX() {}
    nvrtcGetPTXSize() {}
    nvrtcGetProgramLog(_: usize, log: *mut [u8; 8]) { *log = *b"the log\0" }
    nvrtcGetProgramLogSize(_: usize, bytes: *mut usize) { *bytes = 8 }
    nvrtcGetSupportedArchs(known: *mut [i32; 2]) { *known = [75, 90] }
    nvrtcVersion(major: *mut i32) { *major = setting("MOCK_NVRTC", 13) }
}
