//! Loaded kernels, and launches.

use std::ffi::{CString, c_void};
use std::ptr;
use std::sync::Arc;

use orthant_core::runtime::error;

use super::api::{Handle, LaunchAttribute, LaunchConfig};
use super::{Context, call};
use crate::Result;

// `CUfunction_attribute`s and `CUlaunchAttributeID`s.
const DECLARED_SHARED_BYTES: u32 = 1;
const MOST_DYNAMIC_SHARED_BYTES: u32 = 8;
const COOPERATIVE: u32 = 2;
const CLUSTER_DIMENSION: u32 = 4;
const PROGRAMMATIC_STREAM_SERIALIZATION: u32 = 6;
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

/// The one kernel of a loaded cubin.
#[derive(Debug)]
pub struct Function {
    module: Handle,
    handle: Handle,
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
        // SAFETY: the image is a whole cubin, and the name is a C string.
        unsafe {
            call!(context, cuModuleLoadData(&mut module, cubin.as_ptr().cast()))?;
            let mut function = Self { module, handle: ptr::null_mut(), threads, context: context.clone() };
            call!(context, cuModuleGetFunction(&mut function.handle, module, entry.as_ptr()))?;
            call!(context, cuFuncGetAttribute(&mut declared, DECLARED_SHARED_BYTES, function.handle))?;
            let rest = context.card().shared_bytes as i32 - declared;
            call!(context, cuFuncSetAttribute(function.handle, MOST_DYNAMIC_SHARED_BYTES, rest))?;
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
        let attribute = |id: u32, [a, b]: [u64; 2]| LaunchAttribute { id, value: [a, b, 0, 0, 0, 0, 0, 0] };
        let dependent = || attribute(PROGRAMMATIC_STREAM_SERIALIZATION, [is_dependent.into(), 0]);
        let (attributes, attribute_count) = match start {
            Start::ProgrammaticDependent => ([dependent(), dependent()], is_dependent.into()),
            // Three 32-bit dimensions.
            Start::InClusters(size) => (
                [attribute(CLUSTER_DIMENSION, [1 << 32 | size as u64, 1]), dependent()],
                1 + u32::from(is_dependent),
            ),
            Start::Late => ([dependent(), dependent()], 0),
            Start::Cooperative => ([attribute(COOPERATIVE, [1, 0]), dependent()], 1),
        };
        let config = LaunchConfig {
            grid: [blocks as u32, 1, 1],
            block: [threads as u32, 1, 1],
            shared_bytes: shared_bytes as u32,
            stream: context.stream,
            attributes: attributes.as_ptr(),
            attribute_count,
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
        let _ = self.context.synchronize();
        // SAFETY: no queued work is left to use it.
        let _ = unsafe { call!(self.context, cuModuleUnload(self.module)) };
    }
}
