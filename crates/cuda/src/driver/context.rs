//! A context, with a stream and our memory pool in it. The context and the stream may be the caller's.

use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use orthant_core::runtime::error;

use super::api::{self, Api, Handle, PoolProperties};
use super::memory::Unfreed;
use super::{Card, Driver, Gpu, call};
use crate::{Error, Result};

/// The pool keeps this much freed memory, so that a loop that allocates doesn't go to the system each time.
const KEPT_BYTES: u64 = 1 << 30;

const STREAM_NON_BLOCKING: u32 = 1;
const STREAM_PER_THREAD: usize = 2;
const POOL_RELEASE_THRESHOLD: u32 = 4;
const EVENT_DISABLE_TIMING: u32 = 2;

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
    handle: Handle,
    pub(super) stream: Handle,
    /// Null where the driver has no pools.
    pub(super) pool: Handle,
    /// If there is one, the context is the caller's too. If not, it is the GPU's primary one.
    callers_stream: Option<Handle>,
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
unsafe fn within(api: &Api, context: Handle, function: impl FnOnce() -> u32) -> u32 {
    // SAFETY: the caller's promise, and the pop undoes the push.
    unsafe {
        match (api.cuCtxPushCurrent_v2)(context) {
            api::SUCCESS => (function(), (api.cuCtxPopCurrent_v2)(&mut ptr::null_mut())).0,
            failed => failed,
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
    pub unsafe fn borrow(context: Handle, stream: Handle) -> Result<Arc<Self>, String> {
        let driver = Driver::get()?;
        if context.is_null() || stream.addr() == STREAM_PER_THREAD {
            return Err("the context must not be null, and the stream must not be the per-thread one".into());
        }
        let (api, mut device, mut streams_context) = (&driver.api, 0, ptr::null_mut());
        // SAFETY: the caller's promise, and each call writes one value.
        unsafe {
            api.opening(within(api, context, || (api.cuCtxGetDevice)(&mut device)))?;
            api.opening(within(api, context, || (api.cuStreamGetCtx)(stream, &mut streams_context)))?;
        }
        if streams_context != context {
            return Err("the stream belongs to another context".into());
        }
        Self::new(Gpu::describe(driver, device)?, Some([context, stream]), None)
    }

    /// Another stream and pool in this context. Its work yields to this one's, and a fault in either ends both.
    pub fn background(&self) -> Result<Arc<Self>> {
        self.refuse_capture("a call's first run")?;
        let callers = self.callers_stream.map(|stream| [self.handle, stream]);
        Self::new(self.gpu.clone(), callers, Some(self)).map_err(error::backend)
    }

    fn new(gpu: Gpu, callers: Option<[Handle; 2]>, foreground: Option<&Self>) -> Result<Arc<Self>, String> {
        let (api, [mut handle, _]) = (&gpu.driver.api, callers.unwrap_or([ptr::null_mut(); 2]));
        if callers.is_none() {
            // SAFETY: the driver is started. From here, dropping the `Context` releases what was made.
            api.opening(unsafe { (api.cuDevicePrimaryCtxRetain)(&mut handle, gpu.device) })?;
        }
        let mut context = Self {
            gpu,
            handle,
            stream: ptr::null_mut(),
            pool: ptr::null_mut(),
            callers_stream: callers.map(|[_, stream]| stream),
            is_background: foreground.is_some(),
            state: foreground.map(|foreground| foreground.state.clone()).unwrap_or_default(),
            unfreed: Mutex::default(),
        };
        context.create_stream_and_pool().map_err(|cause| cause.to_string())?;
        Ok(Arc::new(context))
    }

    fn owns_stream(&self) -> bool {
        self.is_background || self.callers_stream.is_none()
    }

    fn create_stream_and_pool(&mut self) -> Result<()> {
        let (mut stream, mut pool) = (self.callers_stream.unwrap_or(ptr::null_mut()), ptr::null_mut());
        // A lower number goes first, and 0 is the last.
        let priority = if self.is_background { 0 } else { -1 };
        // Pinned memory, on this device.
        let properties = PoolProperties {
            allocation_type: 1,
            handle_types: 0,
            location_type: 1,
            location: self.gpu.device,
            zeros: [0; 9],
        };
        // SAFETY: each pointer is to a live value of the type that the driver expects.
        unsafe {
            if self.owns_stream() {
                call!(self, cuStreamCreateWithPriority(&mut stream, STREAM_NON_BLOCKING, priority))?;
            }
            self.stream = stream;
            if self.gpu.has_pools {
                call!(self, cuMemPoolCreate(&mut pool, &properties))?;
                self.pool = pool;
                call!(self, cuMemPoolSetAttribute(pool, POOL_RELEASE_THRESHOLD, &KEPT_BYTES))?;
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

    pub fn is_background(&self) -> bool {
        self.is_background
    }

    /// The first fault, if there has been one.
    pub fn check(&self) -> Result<()> {
        self.state.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Asks whether the caller is capturing a graph.
    pub fn is_capturing(&self) -> Result<bool> {
        let (Some(stream), mut status) = (self.callers_stream, 0) else { return Ok(false) };
        // SAFETY: the stream is alive, and the driver writes one integer.
        unsafe { call!(self, cuStreamIsCapturing(stream, &mut status))? };
        self.state.was_capturing.store(status != 0, Ordering::Relaxed);
        Ok(status != 0)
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
    pub(super) fn call(&self, name: &str, function: impl FnOnce(&Api) -> u32) -> Result<()> {
        let api = &self.driver().api;
        // SAFETY: the context is retained, or the caller keeps it alive.
        match unsafe { within(api, self.handle, || function(api)) } {
            api::SUCCESS => Ok(()),
            api::OUT_OF_MEMORY => Err(error::out_of_memory(format_args!("in {name}"))),
            fault => {
                let reason = format!("{name} gave {}", api.name(fault));
                if api::CAPTURE_ERRORS.contains(&fault) {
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
        let mut handle = ptr::null_mut();
        // SAFETY: the stream is alive, and the event is recorded only once it exists.
        unsafe {
            call!(self, cuEventCreate(&mut handle, EVENT_DISABLE_TIMING))?;
            let event = Event { handle, context: self.clone() };
            call!(self, cuEventRecord(handle, self.stream)).map(|()| event)
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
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
            if self.callers_stream.is_none() {
                (self.driver().api.cuDevicePrimaryCtxRelease_v2)(self.gpu.device);
            }
        }
    }
}

/// A point in the stream.
#[derive(Debug)]
pub struct Event {
    handle: Handle,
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
