use std::sync::{Mutex, MutexGuard};

use orthant_core::backend::quant::DecodeLimits;
use orthant_core::backend::{
    Allocation, Backend, Contents, Format, GemmOp, GemmOps, MemoryOps, Parallelism, View,
};
use orthant_core::gpu::panels::Limits;
use orthant_core::runtime;
use orthant_core::runtime::{HostValues, Pool, lock};

use crate::driver::{Link, Queue};
use crate::recorder::Recorder;
use crate::recording::Recording;
use crate::storage::Chunks;
use crate::{Pending, Result, gemm, panels};

/// The WebGPU backend.
#[derive(Debug)]
pub struct WebGpu {
    name: String,
    has_f64: bool,
    pub has_cooperative_matrices: bool,
    pub link: Link,
    /// Decoded weights.
    pub panels: Pool,
    pub decode_limits: DecodeLimits,
    /// The most that one of the recorder's workspaces holds.
    pub workspace_bytes: usize,
    /// As kernel choice sees them.
    pub sms: usize,
    limits: [Limits; 4],
    workspace: Pool,
    recorder: Mutex<Recorder>,
}

impl WebGpu {
    pub fn new(queue: Queue, sms: Option<usize>) -> Self {
        let recorder = Recorder::new(queue, sms);
        Self {
            name: recorder.queue.adapter().name.clone(),
            has_f64: recorder.queue.adapter().features.f64,
            has_cooperative_matrices: recorder.queue.adapter().features.cooperative_matrices,
            link: recorder.queue.link().clone(),
            limits: Format::SCALARS.map(|format| panels::limits(&recorder, format)),
            panels: Pool::default(),
            decode_limits: gemm::decode_limits(&recorder),
            workspace_bytes: recorder.workspace_bytes,
            sms: recorder.gpu.sms,
            workspace: Pool::default(),
            recorder: Mutex::new(recorder),
        }
    }

    pub fn limits(&self, format: Format) -> &Limits {
        &self.limits
            [Format::SCALARS.iter().position(|&own| own == format).expect("no other format is factored")]
    }

    pub fn recorder(&self) -> Result<MutexGuard<'_, Recorder>> {
        self.link.check().map(|()| lock(&self.recorder))
    }

    /// Queues all that `work` dispatches, or nothing if it fails.
    pub fn record(&self, work: impl FnOnce(&mut Recorder) -> Result<()>) -> Result<()> {
        let mut recording = Recording::new(self.recorder()?);
        work(&mut recording.recorder)?;
        recording.commit()
    }
}

impl Backend for WebGpu {
    fn name(&self) -> &str {
        &self.name
    }

    fn supports(&self, format: Format) -> bool {
        match format {
            Format::F16 | Format::Bf16 | Format::F32 | Format::U32 | Format::C32 => true,
            Format::F64 | Format::C64 => self.has_f64,
        }
    }

    fn is_host(&self) -> bool {
        false
    }

    fn least_mixed_order(&self) -> usize {
        self.sms.saturating_mul(32)
    }

    fn is_lost(&self) -> bool {
        self.link.check().is_err()
    }

    fn finish(&self) -> Result<Pending<()>> {
        // Only a read can tell finished work from work that was aborted.
        runtime::interop::finish_by_reading(self)
    }

    fn workspace(&self) -> &Pool {
        &self.workspace
    }

    /// WebGPU has one queue.
    fn parallelism(&self) -> Parallelism<'_> {
        Parallelism::None
    }
}

impl MemoryOps for WebGpu {
    /// WebGPU always gives zeros.
    fn allocate(&self, format: Format, shape: [usize; 3], _: Contents) -> Result<Box<dyn Allocation>> {
        Ok(Box::new(Chunks::new(&mut self.recorder()?.queue, format, shape)?))
    }

    fn write(&self, row_major: &[u8], to: View<'_>) -> Result<()> {
        self.recorder()?.write(row_major, to)
    }

    fn read(&self, from: View<'_>, into: HostValues) -> Result<Pending<HostValues>> {
        Ok(self.recorder()?.read(from, into)?.finish())
    }

    fn copy(&self, from: View<'_>, to: View<'_>) -> Result<()> {
        self.record(|recorder| recorder.copy(from, to))
    }
}

impl GemmOps for WebGpu {
    fn gemm(&self, op: &GemmOp<'_>) -> Result<()> {
        self.record(|recorder| recorder.gemm(op))
    }
}
