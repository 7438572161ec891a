use orthant_core::runtime;
use orthant_core::runtime::error;

use crate::backend::Cpu;
use crate::hardware::Isa;
use crate::threads::Threads;
use crate::{Device, InstructionSet, Result};

/// Options for a new CPU device. All CPU devices can use one another's matrices.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    instruction_set: Option<InstructionSet>,
    threads: Option<usize>,
}

/// More threads than this is a mistake, and would exhaust the machine before it failed.
const MOST_THREADS: usize = 1024;

impl Builder {
    /// The options of [`device`](crate::device).
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses these instructions, and not the best that the processor has.
    pub fn instruction_set(mut self, instruction_set: InstructionSet) -> Self {
        self.instruction_set = Some(instruction_set);
        self
    }

    /// Uses this many threads, and not the caller's rayon pool: the calling one, and the rest from a pool
    /// of its own.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Makes the device.
    ///
    /// # Errors
    /// The processor lacks the instruction set, or the threads are not from 1 to 1024 or can't start.
    pub fn build(self) -> Result<Device> {
        let isa = match self.instruction_set {
            None => Isa::best(),
            Some(wanted) => Isa::detect(wanted)
                .ok_or_else(|| error::unavailable("cpu", format_args!("this processor lacks {wanted:?}")))?,
        };
        let threads = match self.threads {
            None => Threads::Callers,
            Some(1) => Threads::One,
            Some(count @ 2..=MOST_THREADS) => Threads::Own(
                rayon::ThreadPoolBuilder::new()
                    .num_threads(count - 1)
                    .thread_name(|index| format!("orthant-{index}"))
                    .build()
                    .map_err(|cause| {
                        error::unavailable("cpu", format_args!("can't start {count} threads: {cause}"))
                    })?,
                Default::default(),
            ),
            Some(count) => {
                return Err(error::invalid(format_args!("{count} threads is not from 1 to {MOST_THREADS}")));
            }
        };
        Ok(runtime::device(Cpu::new(isa, threads)))
    }
}
