//! The queue together with the workspace that operations share. One call holds it at a time.

use std::sync::Arc;

use orthant_core::backend::{Allocation, Format, View};
use orthant_core::gpu::params::Params;
use orthant_core::gpu::tiling::Gpu;
use orthant_shaders::Kernel;

use crate::Result;
use crate::driver::{Buffer, Class, Queue};
use crate::recording::Recorded;
use crate::storage::Chunks;

/// The most that one workspace holds. Work that needs more is cut smaller.
const WORKSPACE_BYTES: usize = 32 << 20;

/// The uses of workspace that can be live at once. Each is a buffer of its own, since a dispatch
/// can't bind one buffer both to read and to write.
#[derive(Clone, Copy, Debug)]
pub enum Slot {
    A,
    B,
    Bias,
    Gate,
    Residual,
    /// With those, a copy of each of a program's operands.
    SixthOperand,
    SeventhOperand,
    /// The sums of the split-K slices within one dispatch, a reduction's partial states, or a stepped panel's mailbox.
    SplitK,
    /// Sums that build up over several dispatches, or rows on their way to other places.
    Sums,
    /// A piece of a read, a write, or a copy within a buffer.
    Transfer,
}

impl Slot {
    /// For copies of a dispatch's operands.
    pub const OPERANDS: [Self; 7] =
        [Self::A, Self::B, Self::Bias, Self::Gate, Self::Residual, Self::SixthOperand, Self::SeventhOperand];
}

/// A borrowed workspace, with unknown contents.
#[derive(Debug)]
pub struct Workspace {
    chunks: Arc<Chunks>,
    format: Format,
    shape: [usize; 3],
}

impl Workspace {
    /// With each row aligned to quads.
    pub fn aligned(&self) -> View<'_> {
        View::quad_aligned(self.chunks.memory(), self.format, self.shape)
    }

    pub fn dense(&self) -> View<'_> {
        View::dense(self.chunks.memory(), self.format, self.shape)
    }
}

#[derive(Debug)]
pub struct Recorder {
    pub queue: Queue,
    pub gpu: Gpu,
    pub workspace_bytes: usize,
    /// Present while a [`Recording`](crate::recording::Recording) holds this recorder.
    pub recorded: Option<Recorded>,
    workspaces: [Option<Arc<Chunks>>; Slot::Transfer as usize + 1],
}

impl Recorder {
    pub fn new(queue: Queue, sms: Option<usize>) -> Self {
        // WebGPU doesn't say how large a GPU is. Guessing high costs a small one little.
        let guess = match queue.adapter().class {
            Class::Discrete => 128,
            Class::Integrated if cfg!(target_family = "wasm") => 64,
            Class::Integrated => 16,
            Class::Software => 1,
        };
        let workspace_bytes = queue.adapter().buffer_bytes.min(WORKSPACE_BYTES);
        let gpu = Gpu { sms: sms.unwrap_or(guess), split_k_bytes: workspace_bytes };
        Self { queue, gpu, workspace_bytes, recorded: None, workspaces: Default::default() }
    }

    /// Room for `shape`, dense or aligned as far as that fits in `workspace_bytes`.
    pub fn workspace(&mut self, slot: Slot, format: Format, shape: [usize; 3]) -> Result<Workspace> {
        let bytes =
            View::quad_aligned_bytes(format, shape).next_power_of_two().clamp(1024, self.workspace_bytes);
        let held = &mut self.workspaces[slot as usize];
        let chunks = match held {
            Some(chunks) if chunks.chunk_bytes() >= bytes => chunks,
            _ => {
                let larger = Chunks::single(self.queue.buffer(bytes)?, bytes);
                if let Some(recorded) = &mut self.recorded {
                    recorded.outgrown.extend(held.take());
                }
                held.insert(Arc::new(larger))
            }
        };
        Ok(Workspace { chunks: chunks.clone(), format, shape })
    }

    /// Queues a dispatch, or adds it to the recording. See [`Queue::prepare`] for the arguments.
    pub fn dispatch<P: Params + bytemuck::Pod>(
        &mut self,
        kernel: Kernel,
        params: &P,
        buffers: &[Option<&Buffer>],
        workgroups: usize,
        work: f64,
    ) -> Result<()> {
        debug_assert_eq!(P::LAYOUT.name, kernel.params().name);
        let dispatch = self.queue.prepare(kernel, bytemuck::bytes_of(params), buffers, workgroups, work)?;
        match &mut self.recorded {
            Some(recorded) => recorded.dispatches.push(dispatch),
            None => self.queue.dispatch(dispatch)?,
        }
        Ok(())
    }
}
