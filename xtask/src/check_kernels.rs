//! Compiles every CUDA variant, with no GPU.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use orthant_cuda::internals::{Kernel, Nvrtc};
use rayon::prelude::*;

#[derive(clap::Args)]
pub struct Options {
    /// The compute capabilities to compile for
    #[arg(long, value_delimiter = ',', default_value = "75,90")]
    capability: Vec<u32>,
    /// Only the kernels whose names contain this
    #[arg(long, default_value = "")]
    only: String,
    /// Skips the optimiser where nothing is checked that depends on it. Registers and spills are then not the real ones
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
    let has_wgmma = !kernel.runs_on(100);
    let more: &[_] = if options.quick && !has_wgmma { &["--Ofast-compile=max"] } else { &[] };
    let compiled = nvrtc
        .compile(kernel, capability, more)
        .map_err(|log| anyhow!("{name} for sm_{capability}: {log}"))?;
    // The assembler only remarks on it when it makes a kernel many times slower.
    ensure!(
        !["warning", "Performance Loss"].iter().any(|word| compiled.log.contains(word)),
        "{name} for sm_{capability}: {}",
        compiled.log
    );
    if let Some(folder) = &options.save {
        let words: Vec<_> =
            name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let path = folder.join(format!("{}-{capability}.cubin", words.join("-")));
        std::fs::write(&path, &compiled.cubin).with_context(|| format!("can't write {}", path.display()))?;
    }
    let [registers, spills, stack, shared] =
        ["registers", "bytes spill stores", "bytes stack frame", "bytes smem"]
            .map(|unit| figure(&compiled.log, unit));
    Ok(format!("{capability:>4} {registers:>9} {spills:>7} {stack:>6} {shared:>7}  {name}"))
}

pub fn run(options: &Options) -> Result<()> {
    let nvrtc = Nvrtc::load(options.capability.iter().copied().max().unwrap_or(90), i32::MAX)
        .map_err(|reason| anyhow!(reason))?;
    let kernels = Kernel::all().into_iter().filter(|kernel| format!("{kernel:?}").contains(&options.only));
    let variants: Vec<_> = kernels
        .flat_map(|kernel| options.capability.iter().map(move |&capability| (kernel, capability)))
        .filter(|(kernel, capability)| kernel.runs_on(*capability))
        .collect();
    ensure!(!variants.is_empty(), "no kernel's name contains {:?}", options.only);
    let lines: Vec<_> = variants
        .par_iter()
        .map(|&(kernel, capability)| check(nvrtc, kernel, capability, options))
        .collect::<Result<_>>()?;
    println!("  sm registers spilled  stack  shared  kernel (sizes in bytes)\n{}", lines.join("\n"));
    println!("{} variants compiled with NVRTC {}", lines.len(), nvrtc.version());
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
