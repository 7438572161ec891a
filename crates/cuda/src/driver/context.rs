//! A GPU's primary context, with our stream and memory pool in it.

use std::ffi::CStr;
use std::ptr;
use std::sync::{Arc, OnceLock};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use orthant_core::ops::error;

use super::{call, missing_symbol};
use crate::{Error, Result};

const INSTALL: &str = "install NVIDIA's driver, version 525 or later";

const SYMBOLS: &[&str] = &[
    "cuCtxPopCurrent_v2",
    "cuCtxPushCurrent_v2",
    "cuDeviceGet",
    "cuDeviceGetAttribute",
    "cuDeviceGetCount",
    "cuDeviceGetName",
    "cuDevicePrimaryCtxRelease_v2",
    "cuDevicePrimaryCtxRetain",
    "cuDeviceTotalMem_v2",
    "cuEventCreate",
    "cuEventDestroy_v2",
    "cuEventRecord",
    "cuEventSynchronize",
    "cuFuncGetAttribute",
    "cuFuncSetAttribute",
    "cuInit",
    "cuLaunchKernelEx",
    "cuMemAllocFromPoolAsync",
    "cuMemAlloc_v2",
    "cuMemFreeAsync",
    "cuMemFreeHost",
    "cuMemFree_v2",
    "cuMemHostAlloc",
    "cuMemPoolCreate",
    "cuMemPoolDestroy",
    "cuMemPoolSetAttribute",
    "cuMemPoolTrimTo",
    "cuMemcpyAsync",
    "cuMemsetD8Async",
    "cuModuleGetFunction",
    "cuModuleLoadData",
    "cuModuleUnload",
    "cuStreamCreateWithPriority",
    "cuStreamDestroy_v2",
    "cuStreamSynchronize",
    "cuStreamWaitEvent",
    "cuTensorMapEncodeTiled",
];

/// The pool keeps this much freed memory, so that a loop that allocates doesn't go to the system each time.
const KEPT_BYTES: u64 = 1 << 30;

#[derive(Clone, Debug)]
pub struct Card {
    pub name: String,
    /// Such as 90, for 9.0.
    pub capability: u32,
    pub processors: usize,
    pub memory_bytes: usize,
    /// The most shared memory that a block can ask for.
    pub shared_bytes: usize,
}

#[derive(Debug)]
pub struct Context {
    card: Card,
    device: sys::CUdevice,
    handle: sys::CUcontext,
    pub(super) stream: sys::CUstream,
    /// Null where the driver has no pools.
    pub(super) pool: sys::CUmemoryPool,
    /// The first fault. After one, nothing on the device can be trusted.
    failure: Arc<OnceLock<Error>>,
    is_background: bool,
}

// SAFETY: the driver is thread-safe, and each call makes the context current on its own thread.
unsafe impl Send for Context {}
// SAFETY: as for `Send`.
unsafe impl Sync for Context {}

fn opening(result: CUresult) -> Result<(), String> {
    match result {
        CUresult::CUDA_SUCCESS => Ok(()),
        CUresult::CUDA_ERROR_NO_DEVICE => Err("the driver found no NVIDIA GPU".into()),
        CUresult::CUDA_ERROR_STUB_LIBRARY => {
            Err(format!("the driver library is only the toolkit's stub; {INSTALL}"))
        }
        other => Err(format!("the driver gave {other:?}")),
    }
}

/// Loads and starts the driver, and counts its GPUs.
fn start_driver() -> Result<usize, String> {
    let mut count = 0;
    // SAFETY: loading runs only the driver's initialisers. cudarc panics on a missing library or
    // function, so each is looked for before it is used.
    unsafe {
        if !sys::is_culib_present() {
            return Err(format!("the CUDA driver was not found; {INSTALL}"));
        }
        if let Some(symbol) = missing_symbol(sys::culib(), SYMBOLS) {
            return Err(format!("the CUDA driver lacks {symbol}; {INSTALL}"));
        }
        opening(sys::cuInit(0)).and_then(|()| opening(sys::cuDeviceGetCount(&mut count)))?;
    }
    Ok(count as usize)
}

fn attribute(device: sys::CUdevice, attribute: Attribute) -> Result<usize, String> {
    let mut value = 0;
    // SAFETY: the driver is started, and writes one integer.
    opening(unsafe { sys::cuDeviceGetAttribute(&mut value, attribute, device) }).map(|()| value as usize)
}

fn describe(device: sys::CUdevice) -> Result<Card, String> {
    let (mut name, mut memory_bytes) = ([0u8; 256], 0);
    // SAFETY: the driver is started, and writes no more than it is told there is room for.
    unsafe {
        opening(sys::cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, device))?;
        opening(sys::cuDeviceTotalMem_v2(&mut memory_bytes, device))?;
    }
    let major = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    Ok(Card {
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
        capability: (10 * major + minor) as u32,
        processors: attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        memory_bytes,
        shared_bytes: attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
    })
}

impl Context {
    /// Opens GPU `index`, or gives the reason why it can't.
    pub fn open(index: usize) -> Result<Arc<Self>, String> {
        let count = start_driver()?;
        if index >= count {
            return Err(format!("the driver found {count} GPUs, numbered from 0"));
        }
        let mut device = 0;
        // SAFETY: the driver is started, and the index is in range.
        opening(unsafe { sys::cuDeviceGet(&mut device, index as i32) })?;
        let card = describe(device)?;
        if card.capability < 75 {
            return Err(format!(
                "{} is sm_{}, and the oldest supported is sm_75",
                card.name, card.capability
            ));
        }
        let has_pools = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0;
        Self::retain(card, device, has_pools, None)
    }

    /// Another stream and pool on this card. Its work yields to this one's, and a fault in either ends both.
    pub fn background(&self) -> Result<Arc<Self>> {
        Self::retain(self.card.clone(), self.device, !self.pool.is_null(), Some(self)).map_err(error::backend)
    }

    pub fn is_background(&self) -> bool {
        self.is_background
    }

    fn retain(
        card: Card,
        device: sys::CUdevice,
        has_pools: bool,
        foreground: Option<&Self>,
    ) -> Result<Arc<Self>, String> {
        let mut handle = ptr::null_mut();
        // SAFETY: the driver is started. From here, dropping the `Context` releases what was made.
        opening(unsafe { sys::cuDevicePrimaryCtxRetain(&mut handle, device) })?;
        let mut context = Self {
            card,
            device,
            handle,
            stream: ptr::null_mut(),
            pool: ptr::null_mut(),
            failure: foreground.map(|foreground| foreground.failure.clone()).unwrap_or_default(),
            is_background: foreground.is_some(),
        };
        context.create_stream_and_pool(has_pools).map_err(|cause| cause.to_string())?;
        Ok(Arc::new(context))
    }

    fn create_stream_and_pool(&mut self, has_pools: bool) -> Result<()> {
        let (mut stream, mut pool, mut kept) = (ptr::null_mut(), ptr::null_mut(), KEPT_BYTES);
        // A lower number goes first, and 0 is the last.
        let priority = if self.is_background { 0 } else { -1 };
        // SAFETY: all zeros is a valid `CUmemPoolProps`, and each pointer is to a live local.
        unsafe {
            call!(
                self,
                cuStreamCreateWithPriority(
                    &mut stream,
                    sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32,
                    priority
                )
            )?;
            self.stream = stream;
            if has_pools {
                let properties = sys::CUmemPoolProps {
                    allocType: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
                    location: sys::CUmemLocation {
                        type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
                        id: self.device,
                    },
                    ..std::mem::zeroed()
                };
                call!(self, cuMemPoolCreate(&mut pool, &properties))?;
                self.pool = pool;
                let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
                call!(self, cuMemPoolSetAttribute(pool, threshold, (&raw mut kept).cast()))?;
            }
        }
        Ok(())
    }

    pub fn card(&self) -> &Card {
        &self.card
    }

    /// The first fault, if there has been one.
    pub fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Runs `function` with this context current, and leaves the caller's own as it was. Any fault
    /// but a lack of memory is the end of the device.
    pub(super) fn call(&self, name: &str, function: impl FnOnce() -> CUresult) -> Result<()> {
        // SAFETY: the context is retained, and the pop undoes the push.
        let result = unsafe {
            match sys::cuCtxPushCurrent_v2(self.handle) {
                CUresult::CUDA_SUCCESS => (function(), sys::cuCtxPopCurrent_v2(&mut ptr::null_mut())).0,
                failed => failed,
            }
        };
        match result {
            CUresult::CUDA_SUCCESS => Ok(()),
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Err(error::out_of_memory(format_args!("in {name}"))),
            fault => Err(self
                .failure
                .get_or_init(|| error::device_lost(format_args!("{name} gave {fault:?}")))
                .clone()),
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        unsafe { call!(self, cuStreamSynchronize(self.stream)) }
    }

    /// Makes later work wait for `event`.
    pub fn follow(&self, event: &Event) -> Result<()> {
        // SAFETY: the stream and the event are alive.
        unsafe { call!(self, cuStreamWaitEvent(self.stream, event.handle, 0)) }
    }

    /// Marks the end of the work queued so far.
    pub fn event(self: &Arc<Self>) -> Result<Event> {
        let mut handle = ptr::null_mut();
        // SAFETY: the stream is alive, and the event is recorded only once it exists.
        unsafe {
            call!(self, cuEventCreate(&mut handle, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32))?;
            let event = Event { handle, context: self.clone() };
            call!(self, cuEventRecord(handle, self.stream)).map(|()| event)
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: each handle is alive or null, and everything that used them held this `Context`.
        // The driver keeps a stream or a pool until its queued work is done.
        unsafe {
            if !self.stream.is_null() {
                let _ = call!(self, cuStreamDestroy_v2(self.stream));
            }
            if !self.pool.is_null() {
                let _ = call!(self, cuMemPoolDestroy(self.pool));
            }
            sys::cuDevicePrimaryCtxRelease_v2(self.device);
        }
    }
}

/// A point in the stream.
#[derive(Debug)]
pub struct Event {
    handle: sys::CUevent,
    context: Arc<Context>,
}

// SAFETY: as for `Context`.
unsafe impl Send for Event {}

impl Event {
    /// Blocks until the work before it is done.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the event is alive.
        unsafe { call!(self.context, cuEventSynchronize(self.handle)) }.and_then(|()| self.context.check())
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is alive, and the driver keeps it until it has happened.
        let _ = unsafe { call!(self.context, cuEventDestroy_v2(self.handle)) };
    }
}
