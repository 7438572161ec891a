use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use orthant_core::backend::quant::DecodeLimits;
use orthant_core::backend::{
    Allocation, Backend, Contents, Format, GemmOp, GemmOps, MemoryOps, Parallelism, SecondStream, View,
};
use orthant_core::runtime::{HostValues, Pool, Waiter, lock};

use crate::compiler::Compiler;
use crate::driver::{Card, Context, DeviceBuffer};
use crate::launcher::Launcher;
use crate::recording::Recording;
use crate::{Pending, Result, gemm};

/// The CUDA backend. Its calls take effect in the order of one stream.
#[derive(Debug)]
pub struct Cuda {
    name: String,
    /// As kernel choice sees it.
    pub card: Card,
    /// Decoded weights.
    pub panels: Pool,
    pub decode_limits: DecodeLimits,
    pub context: Arc<Context>,
    workspace: Pool,
    launcher: Mutex<Launcher>,
    waiter: Waiter,
    /// The same card on a second stream, for a factorization's updates while this one looks ahead.
    background: OnceLock<Box<Self>>,
}

impl Cuda {
    pub fn new(context: Arc<Context>, compiler: Compiler, card: Card) -> Self {
        Self {
            name: format!("cuda ({})", card.name),
            launcher: Mutex::new(Launcher::new(context.clone(), compiler, card.clone())),
            decode_limits: gemm::decode_limits(&card),
            card,
            panels: Pool::default(),
            context,
            workspace: Pool::default(),
            waiter: Waiter::default(),
            background: OnceLock::new(),
        }
    }

    fn background(&self) -> Result<&Self> {
        if let Some(background) = self.background.get() {
            return Ok(background);
        }
        let made =
            Self::new(self.context.background()?, self.launcher()?.compiler.clone(), self.card.clone());
        Ok(self.background.get_or_init(|| Box::new(made)))
    }

    pub fn launcher(&self) -> Result<MutexGuard<'_, Launcher>> {
        self.context.check()?;
        self.context.is_capturing()?;
        Ok(lock(&self.launcher))
    }

    /// Queues all that `work` launches, or nothing if it fails.
    pub fn record(&self, work: impl FnOnce(&mut Launcher) -> Result<()>) -> Result<()> {
        let mut recording = Recording::new(self.launcher()?);
        work(&mut recording.launcher)?;
        // SAFETY: `work` has only the op's views, which outlive this call, and the launcher's workspace.
        unsafe { recording.commit() }
    }
}

impl Backend for Cuda {
    fn name(&self) -> &str {
        &self.name
    }

    fn supports(&self, _: Format) -> bool {
        true
    }

    fn is_host(&self) -> bool {
        false
    }

    fn least_mixed_order(&self) -> usize {
        // With fast `f64`, only a large matrix spends much of its time outside the panels.
        self.card.sms.saturating_mul(if self.card.has_fast_f64() { 60 } else { 16 })
    }

    fn is_lost(&self) -> bool {
        self.context.check().is_err()
    }

    fn may_replay(&self) -> bool {
        self.context.is_borrowed()
    }

    fn finish(&self) -> Result<Pending<()>> {
        self.context.refuse_capture("a wait")?;
        let done = self.context.event()?;
        Ok(self.waiter.defer(move || done.wait()))
    }

    fn workspace(&self) -> &Pool {
        &self.workspace
    }

    fn parallelism(&self) -> Parallelism<'_> {
        Parallelism::Stream(self)
    }
}

impl SecondStream for Cuda {
    fn is_worth(&self, work: f64) -> bool {
        work >= 6e7
    }

    fn fork(&self) -> Result<&dyn Backend> {
        let background = self.background()?;
        background.context.follow(&self.context.event()?)?;
        Ok(background)
    }

    fn join(&self) -> Result<()> {
        self.context.follow(&self.background()?.context.event()?)
    }
}

impl MemoryOps for Cuda {
    fn allocate(&self, format: Format, shape: [usize; 3], contents: Contents) -> Result<Box<dyn Allocation>> {
        self.context.check()?;
        Ok(Box::new(DeviceBuffer::new(&self.context, format.bytes_of(shape), contents)?))
    }

    fn write(&self, row_major: &[u8], to: View<'_>) -> Result<()> {
        self.context.refuse_capture("a write from the host")?;
        self.launcher()?.write(row_major, to)
    }

    fn read(&self, from: View<'_>, into: HostValues) -> Result<Pending<HostValues>> {
        self.context.refuse_capture("a read")?;
        let reading = self.launcher()?.read(from, into)?;
        Ok(self.waiter.defer(move || reading.finish()))
    }

    fn copy(&self, from: View<'_>, to: View<'_>) -> Result<()> {
        self.launcher()?.copy(from, to)
    }
}

impl GemmOps for Cuda {
    fn gemm(&self, op: &GemmOp<'_>) -> Result<()> {
        self.record(|launcher| launcher.gemm(op))
    }
}
