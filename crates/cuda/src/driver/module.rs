//! Loaded kernels, and launches.

use std::ffi::{CString, c_void};
use std::ptr;
use std::sync::Arc;

use cudarc::driver::sys;
use orthant_core::ops::error;

use super::{Context, call};
use crate::Result;

/// The one kernel of a loaded cubin.
#[derive(Debug)]
pub struct Function {
    module: sys::CUmodule,
    handle: sys::CUfunction,
    threads: u32,
    context: Arc<Context>,
}

// SAFETY: as for `Context`.
unsafe impl Send for Function {}

impl Function {
    /// `cubin` is NVRTC's output, unchanged.
    pub fn load(context: &Arc<Context>, cubin: &[u8], entry: &str, threads: usize) -> Result<Self> {
        let entry = CString::new(entry).expect("names hold no NUL");
        let mut module = ptr::null_mut();
        // SAFETY: the image is a whole cubin, and the name is a C string.
        unsafe {
            call!(context, cuModuleLoadData(&mut module, cubin.as_ptr().cast()))?;
            let mut function =
                Self { module, handle: ptr::null_mut(), threads: threads as u32, context: context.clone() };
            call!(context, cuModuleGetFunction(&mut function.handle, module, entry.as_ptr()))
                .map(|()| function)
        }
    }

    /// Queues `blocks` of the kernel.
    ///
    /// # Safety
    /// `params` is the kernel's one argument, and describes memory that is valid in stream order.
    pub unsafe fn launch<P>(&self, blocks: usize, params: &P) -> Result<()> {
        let blocks = i32::try_from(blocks).map_err(|_| {
            error::unsupported(format_args!("{blocks} blocks are more than one launch can have"))
        })?;
        let mut arguments = [ptr::from_ref(params).cast::<c_void>().cast_mut()];
        let Self { handle, threads, context, .. } = self;
        // SAFETY: the caller's promise. The driver copies the argument before it returns.
        unsafe {
            call!(
                context,
                cuLaunchKernel(
                    *handle,
                    blocks as u32,
                    1,
                    1,
                    *threads,
                    1,
                    1,
                    0,
                    context.stream,
                    arguments.as_mut_ptr(),
                    ptr::null_mut()
                )
            )
        }
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        let _ = self.context.synchronize();
        // SAFETY: no queued work is left to use it.
        let _ = unsafe { call!(self.context, cuModuleUnload(self.module)) };
    }
}
