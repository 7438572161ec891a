//! Compiles every CUDA variant, with no GPU, and holds it to each card's limits.

use std::num::NonZero;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use orthant_cuda::internals::{Inputs, Kernel, Limits, Nvrtc, PipelinedKernel, Target};
use rayon::prelude::*;

use crate::saved::save;

/// The bytes that a thread may spill. Beyond an epilogue's few, they are in an inner loop.
const MOST_SPILLED: usize = 512;

#[derive(clap::Args)]
pub struct Options {
    /// The compute capabilities to compile for
    #[arg(long, value_delimiter = ',', default_value = "75,80,86,87,89,90,100,103,110,120,121")]
    capability: Vec<u32>,
    /// Only one in this many, and other kernels for each capability
    #[arg(long, default_value = "1")]
    sample: NonZero<usize>,
    /// Only the kernels whose names contain this
    #[arg(long, default_value = "")]
    only: String,
    /// Skips the optimiser where nothing is checked that depends on it, and takes only one of two GEMMs that differ
    /// in no more than their 16-bit type. Registers and spills are then not the real ones
    #[arg(long)]
    quick: bool,
    /// A folder to write the cubins to, for a disassembler
    #[arg(long)]
    save: Option<PathBuf>,
}

/// The number before `unit` in the assembler's report, or 0 if it has none.
fn figure(log: &str, unit: &str) -> usize {
    let numbers =
        log.match_indices(unit).filter_map(|(at, _)| log[..at].split_whitespace().next_back()?.parse().ok());
    numbers.max().unwrap_or(0)
}

fn check(nvrtc: Nvrtc, kernel: Kernel, capability: u32, options: &Options) -> Result<String> {
    let name = format!("{kernel:?}");
    // Only the optimiser finds out whether `wgmma`s can overlap.
    let has_wgmma = ![80, 100].into_iter().any(|other| kernel.runs_on(other));
    let more: &[_] = if options.quick && !has_wgmma { &["--Ofast-compile=max"] } else { &[] };
    let compiled = nvrtc
        .compile(kernel, Target::Cubin(capability), more)
        .map_err(|log| anyhow!("{name} for sm_{capability}: {log}"))?;
    // The assembler only remarks on it when it makes a kernel many times slower.
    ensure!(
        !["warning", "Performance Loss"].iter().any(|word| compiled.log.contains(word)),
        "{name} for sm_{capability}: {}",
        compiled.log
    );
    if let Some(folder) = &options.save {
        save(folder, &format!("{name} {capability}"), "cubin", &compiled.cubin)?;
    }
    let [registers, spills, stack, shared] =
        ["registers", "bytes spill stores", "bytes stack frame", "bytes smem"]
            .map(|unit| figure(&compiled.log, unit));
    let (limits, (dynamic, blocks)) = (Limits::of(capability), kernel.footprint());
    let (shared, kept) = (shared + dynamic, limits.sm_bytes - limits.block_bytes);
    // Launch bounds hold the registers to what those blocks can have, so too few show as spills.
    ensure!(
        blocks * (shared + kept) <= limits.sm_bytes,
        "{name} for sm_{capability}: {blocks} blocks of {shared} bytes don't fit an SM"
    );
    ensure!(options.quick || spills <= MOST_SPILLED, "{name} for sm_{capability} spills {spills} bytes");
    Ok(format!("{capability:>4} {registers:>9} {spills:>7} {stack:>6} {shared:>7}  {name}"))
}

/// Whether `--quick` leaves a kernel to its twin in the other 16-bit type. The two types take turns.
fn has_twin_compiled(kernel: Kernel) -> bool {
    if let Kernel::Unfused(unfused) = kernel {
        // Nearly all of its code is in the whole kernel, so one layout is enough.
        return has_twin_compiled(unfused.whole()) || !format!("{unfused:?}").contains("[K, Mn]");
    }
    let Kernel::Pipelined(PipelinedKernel { inputs, majors: [a, b], .. }) = kernel else { return false };
    inputs == if a == b { Inputs::F16 } else { Inputs::Bf16 }
}

pub fn run(options: &Options) -> Result<()> {
    let mut variants = Vec::new();
    for (turn, &capability) in options.capability.iter().enumerate() {
        let nvrtc = Nvrtc::load(capability, i32::MAX).map_err(|reason| anyhow!(reason))?;
        let is_wanted = |(index, kernel): &(usize, Kernel)| {
            (index + turn) % options.sample == 0
                && kernel.runs_on(capability)
                && !(options.quick && has_twin_compiled(*kernel))
                && format!("{kernel:?}").contains(&options.only)
        };
        let kernels = Kernel::all().into_iter().enumerate().filter(is_wanted);
        variants.extend(kernels.map(|(_, kernel)| (nvrtc, kernel, capability)));
    }
    let (nvrtc, ..) =
        variants.first().with_context(|| format!("no kernel's name contains {:?}", options.only))?;
    println!("  sm registers spilled  stack  shared  kernel (sizes in bytes)");
    let fails = |&&(nvrtc, kernel, capability): &&_| {
        let outcome = check(nvrtc, kernel, capability, options);
        outcome.map(|line| println!("{line}")).map_err(|fault| println!("FAILED {fault:#}")).is_err()
    };
    let failures = variants.par_iter().filter(fails).count();
    println!("{} variants compiled with NVRTC {}", variants.len() - failures, nvrtc.version());
    ensure!(failures == 0, "{failures} variants failed");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::figure;

    #[test]
    fn it_reads_the_assemblers_report() {
        let log = "ptxas info : 64 bytes stack frame, 8 bytes spill stores, 4 bytes spill loads\nptxas info : Used 128 registers";
        assert_eq!(
            ["registers", "bytes spill stores", "bytes smem"].map(|unit| figure(log, unit)),
            [128, 8, 0]
        );
    }
}
