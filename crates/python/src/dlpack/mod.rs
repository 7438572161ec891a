//! DLPack 1.0: its structs, and its capsules in both directions.

pub mod export;
pub mod import;

use std::ffi::{CStr, c_void};

/// Values of `DLDeviceType`.
const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_HOST: i32 = 3;
const CUDA_MANAGED: i32 = 13;

const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;

/// `DLTensor`, with its `DLDevice` and `DLDataType` spelt out.
#[repr(C)]
#[derive(Debug)]
struct Tensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *mut i64,
    strides: *mut i64,
    byte_offset: u64,
}

type Deleter<M> = Option<unsafe extern "C" fn(*mut M)>;

/// `DLManagedTensor`.
#[repr(C)]
#[derive(Debug)]
struct Unversioned {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Deleter<Self>,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
#[derive(Debug)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Deleter<Self>,
    flags: u64,
    tensor: Tensor,
}

/// What the two kinds of managed tensor share.
trait Managed: Sized + 'static {
    /// Of a capsule, before and after a consumer takes its tensor.
    const NAME: &'static CStr;
    const USED_NAME: &'static CStr;

    fn new(tensor: Tensor, flags: u64, deleter: Deleter<Self>) -> Self;

    /// With its flags, unless its major version is unknown.
    fn tensor(&self) -> Option<(&Tensor, u64)>;

    fn deleter(&self) -> Deleter<Self>;
}

impl Managed for Unversioned {
    const NAME: &'static CStr = c"dltensor";
    const USED_NAME: &'static CStr = c"used_dltensor";

    fn new(tensor: Tensor, _: u64, deleter: Deleter<Self>) -> Self {
        Self { tensor, context: std::ptr::null_mut(), deleter }
    }

    /// It can't say that it may be written, and JAX's may not.
    fn tensor(&self) -> Option<(&Tensor, u64)> {
        Some((&self.tensor, READ_ONLY))
    }

    fn deleter(&self) -> Deleter<Self> {
        self.deleter
    }
}

impl Managed for Versioned {
    const NAME: &'static CStr = c"dltensor_versioned";
    const USED_NAME: &'static CStr = c"used_dltensor_versioned";

    fn new(tensor: Tensor, flags: u64, deleter: Deleter<Self>) -> Self {
        Self { version: [1, 0], context: std::ptr::null_mut(), deleter, flags, tensor }
    }

    fn tensor(&self) -> Option<(&Tensor, u64)> {
        (self.version[0] == 1).then_some((&self.tensor, self.flags))
    }

    fn deleter(&self) -> Deleter<Self> {
        self.deleter
    }
}

/// # Safety
/// The caller owns `managed`, and doesn't use it again.
unsafe fn delete<M: Managed>(managed: *mut M) {
    // SAFETY: the caller's promise.
    unsafe {
        if let Some(deleter) = (*managed).deleter() {
            deleter(managed);
        }
    }
}
