//! The CPU's contenders: Orthant, faer and OpenBLAS.

use anyhow::Result;
use orthant::Device;
use orthant::cpu::{Builder, InstructionSet};
use orthant_peers::openblas::OpenBlas;
use rayon::prelude::*;

/// How a peer uses the cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threading {
    /// The library has this many threads.
    Inside(usize),
    /// The library has one thread, and rayon spreads the batch.
    AcrossBatch,
}

impl Threading {
    /// The library's own threads.
    pub fn inside(self) -> usize {
        match self {
            Self::Inside(threads) => threads,
            Self::AcrossBatch => 1,
        }
    }

    /// Calls `run` on ranges of matrices that cover `batch`, with each range's part of `out`.
    pub fn share<T: Send>(
        self,
        batch: usize,
        out: &mut [T],
        run: impl Fn(std::ops::Range<usize>, &mut [T]) + Sync,
    ) {
        if self != Self::AcrossBatch {
            return run(0..batch, out);
        }
        let (each, share) = (out.len() / batch, batch.div_ceil(rayon::current_num_threads()));
        out.par_chunks_mut(each * share)
            .enumerate()
            .for_each(|(index, out)| run(index * share..index * share + out.len() / each, out));
    }

    /// The name of `peer` when it runs this way.
    pub fn label(self, peer: &str) -> String {
        match self {
            Self::Inside(threads) => format!("{peer} ×{threads}"),
            Self::AcrossBatch => format!("{peer} with rayon"),
        }
    }
}

/// The CPU, for everyone.
#[derive(Debug)]
pub struct Host {
    /// Ours.
    pub device: Device,
    /// The peer that is loaded at run time.
    pub openblas: OpenBlas,
    /// The most that anyone uses.
    pub threads: usize,
    /// faer can't be kept to an instruction set, so it sits out when the others are.
    pub has_faer: bool,
}

impl Host {
    /// Limits everyone to `threads` if that is given, and us to `instruction_set`.
    pub fn open(threads: Option<usize>, instruction_set: Option<InstructionSet>) -> Result<Self> {
        let mut builder = instruction_set.map_or(Builder::new(), |set| Builder::new().instruction_set(set));
        if let Some(threads) = threads {
            rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;
            builder = if threads == 1 { builder.threads(1) } else { builder };
        }
        Ok(Self {
            device: builder.build()?,
            openblas: OpenBlas::load()?,
            threads: rayon::current_num_threads(),
            has_faer: instruction_set.is_none(),
        })
    }

    /// The ways to run a peer, of which its best counts.
    pub fn threadings(&self, batch: usize) -> Vec<Threading> {
        let mut counts = vec![1, (self.threads / 4).max(1), (self.threads / 2).max(1), self.threads];
        counts.dedup();
        counts
            .into_iter()
            .map(Threading::Inside)
            .chain((batch > 1 && self.threads > 1).then_some(Threading::AcrossBatch))
            .collect()
    }

    /// The processor and the peers, for a table's heading.
    pub fn describe(&self) -> Result<String> {
        let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let field = |key: &str| {
            info.lines()
                .find(|line| line.starts_with(key))
                .and_then(|line| Some(line.split_once(':')?.1.trim()))
        };
        let [model, family] = ["model name", "cpu family"].map(|key| field(key).unwrap_or("unknown"));
        Ok(format!(
            "{} on {model} (family {family}), {} threads; {}{}",
            self.device.name(),
            self.threads,
            if self.has_faer { "faer 0.24; " } else { "" },
            self.openblas.describe()?
        ))
    }
}
