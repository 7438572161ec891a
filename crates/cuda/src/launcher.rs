//! The stream's loaded kernels and workspace. One call holds them at a time.

use std::collections::HashMap;
use std::sync::Arc;

use orthant_core::backend::Contents;
use orthant_core::gpu::params::Params;
use orthant_core::runtime::{Fault, error};

use crate::Result;
use crate::compiler::Compiler;
use crate::driver::{Card, Context, DeviceBuffer, Function, Grid, Start};
use crate::gemm::KnownPlans;
use crate::kernel::Kernel;
use crate::panels::Exchange;
use crate::recording::{Command, Recorded};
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
    /// The scales of an `f64` product's operands.
    Exponents,
    /// The residues of its sums.
    Residues,
    /// How far a graph of tasks has come.
    Progress,
    /// The sums of the split-K slices, or a reduction's partial states.
    SplitK,
    /// A panel that is too tall for shared memory.
    Spill,
    /// What the blocks of a reduction to tridiagonal or bidiagonal form tell one another.
    Messages,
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
    /// Present while a [`Recording`](crate::recording::Recording) holds this launcher.
    pub recorded: Option<Recorded>,
    functions: Vec<Function>,
    /// Where each loaded kernel is in `functions`.
    loaded: HashMap<Kernel, usize>,
    workspaces: [Option<Arc<DeviceBuffer>>; Slot::Transfer as usize + 1],
}

#[derive(Debug)]
struct Launch<P> {
    kernel: Kernel,
    function: usize,
    grid: Grid,
    params: P,
}

impl<P: Params> Command for Launch<P> {
    unsafe fn queue(&self, launcher: &Launcher) -> Result<()> {
        let Self { kernel, function, grid, params } = self;
        debug_assert_eq!(P::LAYOUT.name, kernel.recipe().params.name);
        log::debug!("{kernel:?} in {grid:?}");
        // SAFETY: the promises of `launch`'s caller and of ours. Buffers are freed in stream order.
        unsafe { launcher.functions[*function].launch(grid, params) }
    }
}

#[derive(Debug)]
struct Clear(Arc<DeviceBuffer>);

impl Command for Clear {
    unsafe fn queue(&self, _: &Launcher) -> Result<()> {
        self.0.clear()
    }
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
            recorded: None,
            functions: Vec::new(),
            loaded: HashMap::new(),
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
                if let Some(recorded) = &mut self.recorded {
                    recorded.outgrown.extend(held.take());
                }
                held.insert(Arc::new(larger)).clone()
            }
        })
    }

    fn load(&mut self, kernel: Kernel, cubin: &[u8]) -> Result<usize> {
        if Fault::Compilation.strikes() {
            return Err(error::backend(format_args!("{kernel:?} did not compile: the test forbids it")));
        }
        let (recipe, index) = (kernel.recipe(), self.functions.len());
        self.functions.push(Function::load(&self.context, cubin, recipe.entry, recipe.threads)?);
        self.loaded.insert(kernel, index);
        Ok(index)
    }

    /// Where the kernel is in `functions`. It is compiled if this is its first use.
    pub fn function(&mut self, kernel: Kernel) -> Result<usize> {
        match self.loaded.get(&kernel) {
            Some(&index) => Ok(index),
            None => self.load(kernel, &self.compiler.cubin(kernel)?),
        }
    }

    /// Loads those of `kernels` that are new, and compiles them side by side.
    pub fn prepare(&mut self, kernels: &[Kernel]) -> Result<()> {
        let (compiler, is_new) = (&self.compiler, |kernel: &&Kernel| !self.loaded.contains_key(kernel));
        let cubins: Vec<_> = std::thread::scope(|scope| {
            let start = |&kernel| {
                std::thread::Builder::new().spawn_scoped(scope, move || (kernel, compiler.cubin(kernel))).ok()
            };
            let threads: Vec<_> = kernels.iter().filter(is_new).filter_map(start).collect();
            // One whose thread failed is compiled at its launch.
            threads.into_iter().filter_map(|thread| thread.join().ok()).collect()
        });
        for (kernel, cubin) in cubins {
            self.load(kernel, &cubin?)?;
        }
        Ok(())
    }

    /// Queues `blocks` of `kernel`.
    ///
    /// # Safety
    /// `params` is that kernel's argument, made from checked views that meet what it assumes.
    pub unsafe fn launch<P: Params>(&mut self, kernel: Kernel, blocks: usize, params: &P) -> Result<()> {
        let function = self.function(kernel)?;
        let grid = Grid {
            blocks,
            threads: self.functions[function].threads(),
            shared_bytes: 0,
            start: Start::ProgrammaticDependent,
        };
        // SAFETY: the caller's promise.
        unsafe { self.record_or_queue(Launch { kernel, function, grid, params: *params }) }
    }

    /// Like [`launch`](Self::launch), for a kernel whose blocks vary.
    ///
    /// # Safety
    /// As for `launch`, and the grid is the one that `params` implies.
    pub unsafe fn launch_grid<P: Params>(&mut self, kernel: Kernel, grid: &Grid, params: &P) -> Result<()> {
        let function = self.function(kernel)?;
        // SAFETY: the caller's promise.
        unsafe { self.record_or_queue(Launch { kernel, function, grid: *grid, params: *params }) }
    }

    /// Fills `buffer` with zeros, in order with the launches.
    pub fn clear(&mut self, buffer: Arc<DeviceBuffer>) -> Result<()> {
        // SAFETY: the command owns its buffer.
        unsafe { self.record_or_queue(Clear(buffer)) }
    }

    /// # Safety
    /// As for [`Command::queue`].
    unsafe fn record_or_queue(&mut self, command: impl Command + 'static) -> Result<()> {
        match &mut self.recorded {
            Some(recorded) => recorded.commands.push(Box::new(command)),
            // SAFETY: the caller's promise.
            None => unsafe { command.queue(self) }?,
        }
        Ok(())
    }
}
