//! A context, with a stream and our memory pool in it. The context and the stream may be the caller's.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::{mem, ptr};

use cudarc::driver::CudaStream;
use cudarc::driver::sys::{self, CUcontext, CUevent, CUmemoryPool, CUresult, CUstream};
use orthant_core::runtime::error;

use super::api::{self, opening};
use super::memory::Unfreed;
use super::{Card, Driver, Gpu, call};
use crate::{Error, Result};

/// The pool keeps this much freed memory, so that a loop that allocates doesn't go to the system each time.
const KEPT_BYTES: u64 = 1 << 30;

/// The handle `CU_STREAM_PER_THREAD`.
const STREAM_PER_THREAD: usize = 2;

/// A context and a stream of the caller's.
#[derive(Clone, Debug)]
pub struct Callers {
    pub context: CUcontext,
    pub stream: CUstream,
    /// What keeps both alive, unless the caller has promised to.
    #[cfg_attr(not(feature = "cudarc_0_19"), expect(dead_code))]
    pub owner: Option<Arc<CudaStream>>,
}

/// What a device's two streams share.
#[derive(Debug, Default)]
struct State {
    /// The first fault. After one, nothing on the device can be trusted.
    failure: OnceLock<Error>,
    /// Whether the caller's stream was being captured at the last look.
    was_capturing: AtomicBool,
}

#[derive(Debug)]
pub struct Context {
    gpu: Gpu,
    handle: CUcontext,
    pub(super) stream: CUstream,
    /// Null where the driver has no pools.
    pub(super) pool: CUmemoryPool,
    /// Without them, the context is the GPU's primary one.
    callers: Option<Callers>,
    is_background: bool,
    state: Arc<State>,
    pub(super) unfreed: Mutex<Unfreed>,
}

// SAFETY: the driver is thread-safe, and each call makes the context current on its own thread.
unsafe impl Send for Context {}
// SAFETY: as for `Send`.
unsafe impl Sync for Context {}

/// Runs `function` with `context` current, and leaves the caller's own as it was.
///
/// # Safety
/// The context is alive.
unsafe fn within(context: CUcontext, function: impl FnOnce() -> CUresult) -> CUresult {
    // SAFETY: the caller's promise, and the pop undoes the push.
    unsafe {
        match api::cuCtxPushCurrent_v2(context) {
            CUresult::CUDA_SUCCESS => (function(), api::cuCtxPopCurrent_v2(&mut ptr::null_mut())).0,
            failed => failed,
        }
    }
}

/// Of a pool on `device`. cudarc's fields change with the CUDA version, but the layout doesn't.
fn pool_properties(device: sys::CUdevice) -> sys::CUmemPoolProps {
    let location = [sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as i32, device];
    // SAFETY: a location is its type and then its id, and zero is the default of every other field.
    unsafe {
        sys::CUmemPoolProps {
            allocType: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            location: mem::transmute::<[i32; 2], sys::CUmemLocation>(location),
            ..mem::zeroed()
        }
    }
}

impl Context {
    /// Opens the primary context of `gpu`, or gives the reason why it can't.
    pub fn open(gpu: Gpu) -> Result<Arc<Self>, String> {
        Self::new(gpu, None, None)
    }

    /// Works in the caller's context and stream.
    ///
    /// # Safety
    /// Both stay alive as long as the result and its background do.
    pub unsafe fn borrow(callers: Callers) -> Result<Arc<Self>, String> {
        let (driver, Callers { context, stream, .. }) = (Driver::get()?, callers.clone());
        if context.is_null() || stream.addr() == STREAM_PER_THREAD {
            return Err("the context must not be null, and the stream must not be the per-thread one".into());
        }
        let (mut device, mut streams_context) = (0, ptr::null_mut());
        // SAFETY: the caller's promise, and each call writes one value.
        unsafe {
            opening(within(context, || api::cuCtxGetDevice(&mut device)))?;
            opening(within(context, || api::cuStreamGetCtx(stream, &mut streams_context)))?;
        }
        if streams_context != context {
            return Err("the stream belongs to another context".into());
        }
        Self::new(Gpu::describe(driver, device)?, Some(callers), None)
    }

    /// Another stream and pool in this context. Its work yields to this one's, and a fault in either ends both.
    pub fn background(&self) -> Result<Arc<Self>> {
        self.refuse_capture("a call's first run")?;
        Self::new(self.gpu.clone(), self.callers.clone(), Some(self)).map_err(error::backend)
    }

    fn new(gpu: Gpu, callers: Option<Callers>, foreground: Option<&Self>) -> Result<Arc<Self>, String> {
        let mut handle = callers.as_ref().map_or(ptr::null_mut(), |callers| callers.context);
        if callers.is_none() {
            // SAFETY: the driver is started. From here, dropping the `Context` releases what was made.
            opening(unsafe { api::cuDevicePrimaryCtxRetain(&mut handle, gpu.device) })?;
        }
        let mut context = Self {
            gpu,
            handle,
            stream: ptr::null_mut(),
            pool: ptr::null_mut(),
            callers,
            is_background: foreground.is_some(),
            state: foreground.map(|foreground| foreground.state.clone()).unwrap_or_default(),
            unfreed: Mutex::default(),
        };
        context.create_stream_and_pool().map_err(|cause| cause.to_string())?;
        Ok(Arc::new(context))
    }

    fn owns_stream(&self) -> bool {
        self.is_background || self.callers.is_none()
    }

    fn create_stream_and_pool(&mut self) -> Result<()> {
        let mut stream = self.callers.as_ref().map_or(ptr::null_mut(), |callers| callers.stream);
        let mut pool = ptr::null_mut();
        // A lower number goes first, and 0 is the last.
        let priority = if self.is_background { 0 } else { -1 };
        let (properties, mut kept) = (pool_properties(self.gpu.device), KEPT_BYTES);
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        // SAFETY: each pointer is to a live value of the type that the driver expects.
        unsafe {
            if self.owns_stream() {
                call!(self, cuStreamCreateWithPriority(&mut stream, flags, priority))?;
            }
            self.stream = stream;
            if self.gpu.has_pools {
                call!(self, cuMemPoolCreate(&mut pool, &properties))?;
                self.pool = pool;
                call!(self, cuMemPoolSetAttribute(pool, threshold, (&raw mut kept).cast()))?;
            }
        }
        Ok(())
    }

    pub fn driver(&self) -> &'static Driver {
        self.gpu.driver
    }

    pub fn card(&self) -> &Card {
        &self.gpu.card
    }

    /// The caller's stream, if it is one of cudarc's.
    #[cfg(feature = "cudarc_0_19")]
    pub fn cudarc_stream(&self) -> Option<&Arc<CudaStream>> {
        self.callers.as_ref()?.owner.as_ref()
    }

    pub fn is_background(&self) -> bool {
        self.is_background
    }

    /// The first fault, if there has been one.
    pub fn check(&self) -> Result<()> {
        self.state.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Whether the stream is the caller's.
    pub fn is_borrowed(&self) -> bool {
        self.callers.is_some()
    }

    /// Asks whether the caller is capturing a graph.
    pub fn is_capturing(&self) -> Result<bool> {
        let Some(callers) = &self.callers else { return Ok(false) };
        let mut status = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the stream is alive, and the driver writes one integer.
        unsafe { call!(self, cuStreamIsCapturing(callers.stream, &mut status))? };
        let is_capturing = status != sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        self.state.was_capturing.store(is_capturing, Ordering::Relaxed);
        Ok(is_capturing)
    }

    /// The last answer, which every call that launches anything has just had.
    pub fn was_capturing(&self) -> bool {
        self.state.was_capturing.load(Ordering::Relaxed)
    }

    /// Fails, and so leaves the capture whole, if there is one: the driver would end it for `what`.
    pub fn refuse_capture(&self, what: &str) -> Result<()> {
        if self.is_capturing()? {
            return Err(error::unsupported(format_args!(
                "the stream is being captured, and a graph can't hold {what}"
            )));
        }
        Ok(())
    }

    /// Runs `function` with this context current. Any fault is the end of the device, but for a lack of memory
    /// and a call that a capture forbids.
    pub(super) fn call(&self, name: &str, function: impl FnOnce() -> CUresult) -> Result<()> {
        // SAFETY: the context is retained, or the caller keeps it alive.
        match unsafe { within(self.handle, function) } {
            CUresult::CUDA_SUCCESS => Ok(()),
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Err(error::out_of_memory(format_args!("in {name}"))),
            fault => {
                let reason = format!("{name} gave {}", api::name(fault));
                if api::is_capture_error(fault) {
                    return Err(error::unsupported(reason));
                }
                Err(self.state.failure.get_or_init(|| error::device_lost(reason)).clone())
            }
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        self.refuse_capture("a wait")?;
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
        // SAFETY: the stream is alive.
        unsafe { self.event_on(self.stream) }
    }

    /// Makes later work on `then` wait for what is queued on `first`.
    ///
    /// # Safety
    /// Both streams are alive, and `first` is in this context.
    pub unsafe fn order(self: &Arc<Self>, first: CUstream, then: CUstream) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            let event = self.event_on(first)?;
            call!(self, cuStreamWaitEvent(then, event.handle, 0))
        }
    }

    /// Waits for every stream of the context.
    pub fn synchronize_all(&self) -> Result<()> {
        // SAFETY: it takes nothing but the current context.
        unsafe { call!(self, cuCtxSynchronize()) }
    }

    pub fn stream(&self) -> CUstream {
        self.stream
    }

    /// `stream` is alive, and in this context.
    unsafe fn event_on(self: &Arc<Self>, stream: CUstream) -> Result<Event> {
        let mut handle = ptr::null_mut();
        // SAFETY: the stream is alive, and the event is recorded only once it exists.
        unsafe {
            call!(self, cuEventCreate(&mut handle, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32))?;
            let event = Event { handle, context: self.clone() };
            call!(self, cuEventRecord(handle, stream)).map(|()| event)
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // A capture forbids the waits that make freeing sound, so everything is leaked.
        if self.is_capturing() == Ok(true) {
            return;
        }
        self.free_everything();
        // SAFETY: each handle is alive or null, and everything that used them held this `Context`.
        // The driver keeps a stream or a pool until its queued work is done.
        unsafe {
            if self.owns_stream() && !self.stream.is_null() {
                let _ = call!(self, cuStreamDestroy_v2(self.stream));
            }
            if !self.pool.is_null() {
                let _ = call!(self, cuMemPoolDestroy(self.pool));
            }
            if self.callers.is_none() {
                api::cuDevicePrimaryCtxRelease_v2(self.gpu.device);
            }
        }
    }
}

/// A point in the stream.
#[derive(Debug)]
pub struct Event {
    handle: CUevent,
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
