use orthant_core::backend::{
    Allocation, Backend, Contents, Format, GemmOp, GemmOps, HelpUntil, MemoryOps, Parallelism, ThreadPool,
    View,
};
use orthant_core::runtime;
use orthant_core::runtime::{HostValues, Pool};

use crate::hardware::{self, Isa};
use crate::memory::{self, Buffer};
use crate::simd::with_simd;
use crate::threads::Threads;
use crate::{Pending, Result, copy, gemm};

/// The least work, in multiply-adds, that repays waking a thread whose core may share no cache with ours.
const WORK_A_THREAD: f64 = 1.5e6;

/// The CPU backend. Every call has finished when it returns.
#[derive(Debug)]
pub struct Cpu {
    name: String,
    pub isa: Isa,
    pub threads: Threads,
    pub level_2_bytes: usize,
    pub has_fast_level_3: bool,
    pub has_slow_cores: bool,
    workspace: Pool,
    /// The same with one thread, if this has more.
    serial: Option<Box<Self>>,
}

impl Cpu {
    pub fn new(isa: Isa, threads: Threads) -> Self {
        Self {
            name: format!("cpu ({:?})", isa.set()),
            serial: (!matches!(threads, Threads::One)).then(|| Box::new(Self::new(isa, Threads::One))),
            isa,
            threads,
            level_2_bytes: hardware::level_2_bytes(),
            has_fast_level_3: hardware::has_fast_level_3(),
            has_slow_cores: hardware::has_slow_cores(),
            workspace: Pool::default(),
        }
    }

    /// The backend for a task that is already one of many.
    pub fn alone(&self) -> &Self {
        self.serial.as_deref().unwrap_or(self)
    }
}

impl Default for Cpu {
    fn default() -> Self {
        Self::new(Isa::best(), Threads::Callers)
    }
}

impl Backend for Cpu {
    fn name(&self) -> &str {
        &self.name
    }

    fn supports(&self, _: Format) -> bool {
        true
    }

    fn is_host(&self) -> bool {
        true
    }

    fn least_mixed_order(&self) -> usize {
        (1024 * 1024 * self.threads.up_to(usize::MAX)).isqrt()
    }

    fn is_lost(&self) -> bool {
        false
    }

    fn finish(&self) -> Result<Pending<()>> {
        Ok(runtime::ready(()))
    }

    fn workspace(&self) -> &Pool {
        &self.workspace
    }

    fn parallelism(&self) -> Parallelism<'_> {
        Parallelism::Threads(self)
    }
}

impl ThreadPool for Cpu {
    fn workers(&self, work: f64) -> usize {
        self.threads.up_to((work / WORK_A_THREAD) as usize)
    }

    fn serial(&self) -> &dyn Backend {
        self.alone()
    }

    fn run(&self, workers: usize, tasks: usize, run: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> {
        self.threads.try_for_each(workers, tasks, run)
    }

    fn lead(
        &self,
        workers: usize,
        backlog: &(dyn Fn() -> bool + Sync),
        lead: &dyn Fn(HelpUntil<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut outcome = Ok(());
        self.threads.lead(workers, backlog, &mut |help_until| outcome = lead(help_until));
        outcome
    }
}

impl MemoryOps for Cpu {
    fn allocate(&self, format: Format, shape: [usize; 3], contents: Contents) -> Result<Box<dyn Allocation>> {
        Ok(Box::new(Buffer::new(format.bytes_of(shape), contents)?))
    }

    fn write(&self, row_major: &[u8], to: View<'_>) -> Result<()> {
        assert_eq!(row_major.len(), to.len() * to.format.bytes());
        self.copy(memory::dense_view(row_major.as_ptr().cast_mut(), to.format, to.shape), to)
    }

    fn read(&self, from: View<'_>, mut into: HostValues) -> Result<Pending<HostValues>> {
        assert_eq!(into.bytes().len(), from.len() * from.format.bytes());
        self.copy(from, memory::dense_view(into.bytes_mut().as_mut_ptr(), from.format, from.shape))?;
        Ok(runtime::ready(into))
    }

    fn copy(&self, from: View<'_>, to: View<'_>) -> Result<()> {
        if to.format.is_complex() {
            return self.copy_complex(from, to, false);
        }
        self.threads.for_each_part(&to, &|part| {
            // SAFETY: core has checked the views, and `with_simd` names a type that `isa` can run.
            with_simd!(self.isa, to.format.real(), V => unsafe { copy::run::<V>(from.part(&part), to.part(&part)) });
        });
        Ok(())
    }
}

impl GemmOps for Cpu {
    fn gemm(&self, op: &GemmOp<'_>) -> Result<()> {
        // SAFETY: as in `copy`.
        with_simd!(self.isa, op.real(), V => unsafe { gemm::run::<V>(self, &self.threads, op) })
    }

    fn tiny_gemm(&self, views: [&View<'_>; 3], scales: [f64; 2]) -> bool {
        // SAFETY: as in `copy`.
        with_simd!(self.isa, views[2].format.real(), V => unsafe { gemm::run_tiny::<V>(views, scales) })
    }
}
