use orthant_core::runtime;
use orthant_core::runtime::{OpenDevices, error};

use crate::backend::Cuda;
use crate::compiler::Compiler;
use crate::driver::{Context, Driver, Gpu};
use crate::gemm::tiles::Tile;
use crate::{Device, Error, Result};

/// Options for a new CUDA device, which has a stream and a memory pool of its own.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    index: usize,
    sms: Option<usize>,
    capability: Option<u32>,
    uses_ptx: bool,
    only_tile: Option<Tile>,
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
        let (mut gpu, mut compiler) = find(self.index)?;
        if let Some(older) = self.capability.filter(|&older| older < gpu.card.capability) {
            gpu.card.impose(older);
            compiler = if self.uses_ptx { compiler.through_ptx(older) } else { compiler };
        }
        let mut card = gpu.card.clone();
        let context = Context::open(gpu).map_err(|reason| unavailable(self.index, reason))?;
        card.sms = card.sms.min(self.sms.unwrap_or(usize::MAX));
        card.only_tile = self.only_tile;
        Ok(runtime::device(Cuda::new(context, compiler, card)))
    }
}

fn unavailable(index: usize, reason: String) -> Error {
    error::unavailable(if index == 0 { "cuda".into() } else { format!("cuda:{index}") }, reason)
}

fn find(index: usize) -> Result<(Gpu, Compiler)> {
    let found =
        Gpu::find(index).and_then(|gpu| Ok((gpu.clone(), Compiler::new(gpu.card.capability, gpu.driver)?)));
    found.map_err(|reason| unavailable(index, reason))
}

/// The name of each GPU, or why it can't be opened. There is at least one entry, and no context is made.
pub fn list() -> Vec<Result<String>> {
    (0..Driver::get().map_or(1, |driver| driver.gpus.max(1)))
        .map(|index| Ok(find(index)?.0.card.name))
        .collect()
}

/// GPU `index` with the default options, shared with whoever has it open.
pub fn shared(index: usize) -> Result<Device> {
    static OPEN: OpenDevices = OpenDevices::new();
    OPEN.get(index).map_or_else(|| Ok(OPEN.share(index, Builder::new().index(index).build()?)), Ok)
}

/// Makes kernel choice assume at most this many SMs, so that small tests reach every kernel.
#[cfg(feature = "internals")]
pub fn with_sms(builder: Builder, sms: usize) -> Builder {
    Builder { sms: Some(sms), ..builder }
}

/// Imposes the limits of a card no newer than this, so that a new card can test the older ones' plans.
#[cfg(feature = "internals")]
pub fn with_capability(builder: Builder, capability: u32) -> Builder {
    Builder { capability: Some(capability), ..builder }
}

/// With an older capability imposed, compiles to that card's PTX, which the driver then translates.
#[cfg(feature = "internals")]
pub fn with_ptx(builder: Builder, uses_ptx: bool) -> Builder {
    Builder { uses_ptx, ..builder }
}

/// Leaves the tensor cores' GEMMs one tile, so that tests can run it on any shape.
#[cfg(feature = "internals")]
pub fn with_tile(builder: Builder, tile: Tile) -> Builder {
    Builder { only_tile: Some(tile), ..builder }
}

/// The compute capability of the first GPU.
#[cfg(feature = "internals")]
pub fn capability() -> Option<u32> {
    Some(Gpu::find(0).ok()?.card.capability)
}

/// The memory that a CUDA device's main pool holds.
#[cfg(feature = "internals")]
pub fn reserved_bytes(device: &Device) -> Result<u64> {
    runtime::interop::backend_of::<Cuda>(device, "CUDA")?.context.reserved_bytes()
}

/// A function that compiles a kernel into the cache, for cards of `capability`. Unlike a device, it
/// can do so on many threads at once.
#[cfg(feature = "internals")]
pub fn precompiler(capability: u32) -> Option<impl Fn(crate::kernel::Kernel) + Sync> {
    let compiler = Compiler::new(capability, Driver::get().ok()?).ok()?;
    Some(move |kernel| drop(compiler.cubin(kernel)))
}
