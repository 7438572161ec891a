//! Loaded kernels, and launches.

use std::ffi::{CString, c_void};
use std::ptr;
use std::sync::Arc;

use cudarc::driver::sys::{
    self, CUfunction_attribute as FunctionAttribute, CUlaunchAttributeID as AttributeId,
};
use orthant_core::runtime::error;

use super::{Context, call};
use crate::Result;

/// The first driver whose graphs can hold a programmatic dependent launch.
const CAPTURES_DEPENDENT_LAUNCHES: i32 = 12030;

/// The shape of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub blocks: usize,
    pub threads: usize,
    /// Beyond what the kernel declares.
    pub shared_bytes: usize,
    pub start: Start,
}

/// When a launch's blocks start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// Programmatic dependent launch: during the last kernel, where the card allows: see `follow_last_kernel` in `common/formats.cuh`.
    ProgrammaticDependent,
    /// Likewise, in clusters of this many. It needs `sm_90`.
    InClusters(usize),
    /// After the last kernel, which spreads small blocks evenly over the SMs.
    Late,
    /// All at once, since they wait for one another.
    Cooperative,
}

/// An attribute whose value is a flag, or three dimensions.
fn attribute(id: AttributeId, words: [u32; 3]) -> sys::CUlaunchAttribute {
    let mut pad = [0; 64];
    pad[..size_of_val(&words)].copy_from_slice(bytemuck::cast_slice(&words));
    sys::CUlaunchAttribute { id, pad: [0; 4], value: sys::CUlaunchAttributeValue { pad } }
}

/// The one kernel of a loaded cubin.
#[derive(Debug)]
pub struct Function {
    module: sys::CUmodule,
    handle: sys::CUfunction,
    threads: usize,
    context: Arc<Context>,
}

// SAFETY: as for `Context`.
unsafe impl Send for Function {}

impl Function {
    /// `cubin` is NVRTC's output, unchanged.
    pub fn load(context: &Arc<Context>, cubin: &[u8], entry: &str, threads: usize) -> Result<Self> {
        let entry = CString::new(entry).expect("names hold no NUL");
        let (mut module, mut declared) = (ptr::null_mut(), 0);
        let static_bytes = FunctionAttribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES;
        let most_dynamic_bytes = FunctionAttribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the image is a whole cubin or PTX that ends in a NUL, and the name is a C string.
        unsafe {
            call!(context, cuModuleLoadData(&mut module, cubin.as_ptr().cast()))?;
            let mut function = Self { module, handle: ptr::null_mut(), threads, context: context.clone() };
            call!(context, cuModuleGetFunction(&mut function.handle, module, entry.as_ptr()))?;
            call!(context, cuFuncGetAttribute(&mut declared, static_bytes, function.handle))?;
            let rest = context.card().shared_bytes as i32 - declared;
            call!(context, cuFuncSetAttribute(function.handle, most_dynamic_bytes, rest))?;
            if context.card().capability == 90 {
                let large_clusters = FunctionAttribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED;
                call!(context, cuFuncSetAttribute(function.handle, large_clusters, 1))?;
            }
            if let Some(percent) = context.card().carve_out {
                let carve_out = FunctionAttribute::CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT;
                call!(context, cuFuncSetAttribute(function.handle, carve_out, percent as i32))?;
            }
            Ok(function)
        }
    }

    /// The most threads of a block.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Queues the kernel.
    ///
    /// # Safety
    /// `params` is the kernel's one argument, and describes memory that is valid in stream order.
    pub unsafe fn launch<P>(&self, grid: &Grid, params: &P) -> Result<()> {
        let Grid { blocks, threads, shared_bytes, start } = *grid;
        let blocks = i32::try_from(blocks).map_err(|_| {
            error::unsupported(format_args!("{blocks} blocks are more than one launch can have"))
        })?;
        // Background blocks that started early would hold SMs that a panel could use.
        let context = &self.context;
        let is_dependent = (context.card().capability >= 90 && !context.is_background())
            && (!context.was_capturing() || context.driver().version >= CAPTURES_DEPENDENT_LAUNCHES);
        let dependent =
            attribute(AttributeId::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, [1, 0, 0]);
        let (mut attributes, count) = match start {
            Start::ProgrammaticDependent => ([dependent; 2], is_dependent.into()),
            Start::InClusters(size) => (
                [
                    attribute(AttributeId::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, [size as u32, 1, 1]),
                    dependent,
                ],
                1 + u32::from(is_dependent),
            ),
            Start::Late => ([dependent; 2], 0),
            Start::Cooperative => {
                ([attribute(AttributeId::CU_LAUNCH_ATTRIBUTE_COOPERATIVE, [1, 0, 0]); 2], 1)
            }
        };
        let config = sys::CUlaunchConfig {
            gridDimX: blocks as u32,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: threads as u32,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: shared_bytes as u32,
            hStream: context.stream,
            attrs: attributes.as_mut_ptr(),
            numAttrs: count,
        };
        let mut arguments = [ptr::from_ref(params).cast::<c_void>().cast_mut()];
        // SAFETY: the caller's promise. The driver copies the argument before it returns.
        unsafe {
            call!(context, cuLaunchKernelEx(&config, self.handle, arguments.as_mut_ptr(), ptr::null_mut()))
        }
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        // A capture forbids the wait, so the module is leaked.
        if self.context.is_capturing() == Ok(true) {
            return;
        }
        let _ = self.context.synchronize();
        // SAFETY: no queued work is left to use it.
        let _ = unsafe { call!(self.context, cuModuleUnload(self.module)) };
    }
}
