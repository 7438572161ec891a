//! The stream's loaded kernels and workspace. One call holds them at a time.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use orthant_core::backend::Contents;
use orthant_core::gpu::params::Params;
use orthant_core::runtime::{Fault, error, is_rehearsing};

use crate::Result;
use crate::compiler::Compiler;
use crate::driver::{Card, Context, DeviceBuffer, Function, Grid, Start};
use crate::factor::Exchange;
use crate::gemm::KnownPlans;
use crate::kernel::Kernel;
use crate::transfer::Staging;

/// The most that one workspace holds, but for a spilled panel and the copies that tensor cores read.
pub const WORKSPACE_BYTES: usize = 32 << 20;

/// The uses of workspace that can be live at once.
#[derive(Clone, Copy, Debug)]
pub enum Slot {
    /// A copy of A that the kernel can read.
    A,
    /// Likewise for B.
    B,
    /// The ranges of split factors.
    Ranges,
    /// The sums of the slices of k.
    Slices,
    /// A panel that is too tall for shared memory.
    Spill,
    /// A piece of a read or a write whose view has gaps.
    Transfer,
}

#[derive(Debug)]
pub struct Launcher {
    pub context: Arc<Context>,
    /// As kernel choice sees it.
    pub card: Card,
    pub staging: Staging,
    pub exchange: Option<Exchange>,
    pub compiler: Compiler,
    pub known_plans: KnownPlans,
    functions: HashMap<Kernel, Function>,
    workspaces: [Option<Arc<DeviceBuffer>>; Slot::Transfer as usize + 1],
}

fn load(context: &Arc<Context>, kernel: Kernel, cubin: &[u8]) -> Result<Function> {
    if Fault::Compilation.strikes() {
        return Err(error::backend(format_args!("{kernel:?} did not compile: the test forbids it")));
    }
    let recipe = kernel.recipe();
    Function::load(context, cubin, recipe.entry, recipe.threads)
}

impl Launcher {
    pub fn new(context: Arc<Context>, compiler: Compiler, card: Card) -> Self {
        Self {
            context,
            card,
            staging: Staging::default(),
            exchange: None,
            compiler,
            known_plans: KnownPlans::default(),
            functions: HashMap::new(),
            workspaces: Default::default(),
        }
    }

    /// At least `bytes`, with unknown contents. It only ever grows.
    pub fn workspace(&mut self, slot: Slot, bytes: usize) -> Result<Arc<DeviceBuffer>> {
        let held = &mut self.workspaces[slot as usize];
        Ok(match held {
            Some(buffer) if buffer.bytes() >= bytes => buffer.clone(),
            _ => {
                let larger =
                    DeviceBuffer::new(&self.context, bytes.next_power_of_two(), Contents::Workspace)?;
                held.insert(Arc::new(larger)).clone()
            }
        })
    }

    /// The loaded kernel, which is compiled if this is its first use.
    pub fn function(&mut self, kernel: Kernel) -> Result<&Function> {
        Ok(match self.functions.entry(kernel) {
            Entry::Occupied(loaded) => loaded.into_mut(),
            Entry::Vacant(place) => place.insert(load(&self.context, kernel, &self.compiler.cubin(kernel)?)?),
        })
    }

    /// Loads those of `kernels` that are new, and compiles them side by side.
    pub fn prepare(&mut self, kernels: &[Kernel]) -> Result<()> {
        let (compiler, is_new) = (&self.compiler, |kernel: &&Kernel| !self.functions.contains_key(kernel));
        let cubins: Vec<_> = std::thread::scope(|scope| {
            let start = |&kernel| {
                std::thread::Builder::new().spawn_scoped(scope, move || (kernel, compiler.cubin(kernel))).ok()
            };
            let threads: Vec<_> = kernels.iter().filter(is_new).filter_map(start).collect();
            // One whose thread failed is compiled at its launch.
            threads.into_iter().filter_map(|thread| thread.join().ok()).collect()
        });
        for (kernel, cubin) in cubins {
            self.functions.insert(kernel, load(&self.context, kernel, &cubin?)?);
        }
        Ok(())
    }

    /// Queues `blocks` of `kernel`.
    ///
    /// # Safety
    /// `params` is that kernel's argument, made from checked views that meet what it assumes.
    pub unsafe fn launch<P: Params>(&mut self, kernel: Kernel, blocks: usize, params: &P) -> Result<()> {
        let threads = self.function(kernel)?.threads();
        // SAFETY: the caller's promise.
        unsafe {
            self.launch_grid(kernel, &Grid { blocks, threads, shared_bytes: 0, start: Start::Early }, params)
        }
    }

    /// Like [`launch`](Self::launch), for a kernel whose blocks vary.
    ///
    /// # Safety
    /// As for `launch`, and the grid is the one that `params` implies.
    pub unsafe fn launch_grid<P: Params>(&mut self, kernel: Kernel, grid: &Grid, params: &P) -> Result<()> {
        debug_assert_eq!(P::LAYOUT.name, kernel.recipe().params.name);
        if is_rehearsing() {
            return self.function(kernel).map(drop);
        }
        log::debug!("{kernel:?} in {grid:?}");
        // SAFETY: the caller's promise; views borrow buffers, which are freed in stream order.
        unsafe { self.function(kernel)?.launch(grid, params) }
    }
}
