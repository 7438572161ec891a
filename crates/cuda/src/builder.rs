use orthant_core::ops::{self, OpenDevices, error};

use crate::backend::Cuda;
use crate::compiler::Compiler;
use crate::driver::Context;
use crate::{Device, Result};

/// Options for a new CUDA device, which has a stream and a memory pool of its own.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    index: usize,
    processors: Option<usize>,
    capability: Option<u32>,
}

impl Builder {
    /// The options of [`device`](crate::device).
    pub fn new() -> Self {
        Self::default()
    }

    /// Which GPU to use, in the driver's order.
    pub fn index(mut self, index: usize) -> Self {
        self.index = index;
        self
    }

    /// Opens the device.
    ///
    /// # Errors
    /// Those of [`device`](crate::device).
    pub fn build(self) -> Result<Device> {
        let name = if self.index == 0 { "cuda".into() } else { format!("cuda:{}", self.index) };
        let unavailable = |reason: String| error::unavailable(&name, reason);
        let context = Context::open(self.index).map_err(unavailable)?;
        let compiler = Compiler::new(context.card().capability).map_err(unavailable)?;
        let mut card = context.card().clone();
        card.processors = card.processors.min(self.processors.unwrap_or(usize::MAX));
        card.capability = card.capability.min(self.capability.unwrap_or(u32::MAX));
        Ok(ops::device(Cuda::new(context, compiler, card)))
    }
}

/// GPU `index` with the default options, shared with whoever has it open.
pub fn shared(index: usize) -> Result<Device> {
    static OPEN: OpenDevices = OpenDevices::new();
    OPEN.get(index).map_or_else(|| Ok(OPEN.share(index, Builder::new().index(index).build()?)), Ok)
}

/// Makes kernel choice assume at most this many processors, so that small tests reach every kernel.
#[cfg(feature = "internals")]
pub fn with_processors(builder: Builder, processors: usize) -> Builder {
    Builder { processors: Some(processors), ..builder }
}

/// Makes kernel choice assume a card no newer than this, so that a new card can test the older ones' kernels.
#[cfg(feature = "internals")]
pub fn with_capability(builder: Builder, capability: u32) -> Builder {
    Builder { capability: Some(capability), ..builder }
}

/// The compute capability of the first GPU.
#[cfg(feature = "internals")]
pub fn capability() -> Option<u32> {
    Some(Context::open(0).ok()?.card().capability)
}

/// A function that compiles a kernel into the cache, for cards of `capability`. Unlike a device, it
/// can do so on many threads at once.
#[cfg(feature = "internals")]
pub fn precompiler(capability: u32) -> Option<impl Fn(crate::kernel::Kernel) + Sync> {
    let compiler = Compiler::new(capability).ok()?;
    Some(move |kernel| drop(compiler.cubin(kernel)))
}
