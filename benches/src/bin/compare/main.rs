//! Times Orthant beside its peers in one run, and prints a table of ratios.

mod chart;
mod expressions;
mod layers;
mod quant;
mod spectral;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use orthant::cpu::InstructionSet;
use orthant::{Device, Matrix};
use orthant_benches::data::Value;
use orthant_benches::host::Host;
use orthant_benches::timing::{Contender, medians};
use orthant_benches::work::{Work, expand};
use orthant_benches::{Vendor, factor, gemm, with_complex_or, with_kind, with_real};
use orthant_peers::{Kind, Product};

/// Times Orthant beside faer and OpenBLAS on the CPU, or beside NVIDIA's libraries on GPU 0.
/// A ratio is the fastest peer's time over ours, so above 1 is a win
#[derive(Parser)]
#[command(name = "compare")]
struct Arguments {
    /// cpu, or GPU devices such as cuda,wgpu. wgpu-minimal is what a browser gets: default limits, no
    /// optional features, and runtime checks. wgpu-limited has only the default limits
    #[arg(long, value_delimiter = ',', default_value = "cpu")]
    device: Vec<String>,
    /// The dtypes of the lists
    #[arg(long, value_delimiter = ',', default_value = "f32")]
    dtype: Vec<String>,
    /// The most CPU threads, for everyone
    #[arg(long)]
    threads: Option<usize>,
    /// Keeps us and OpenBLAS to AVX2, and leaves out faer, which can't be
    #[arg(long)]
    avx2: bool,
    /// Only times opening each device, its first GEMM, and the host's part of a small one
    #[arg(long)]
    first_call: bool,
    /// Only draws this file of saved tables, and prints the SVG
    #[arg(long, value_name = "TABLES")]
    chart: Option<PathBuf>,
    /// Lists (products, shapes, gemv, rows, factors, batches, tall, solves, checks, spectra, cliffs, complex, quant, expressions, layers), or work like gemm:f32:NT:128x4096x4096
    #[arg(default_values = ["products"])]
    work: Vec<String>,
}

fn open(name: &str) -> orthant::Result<Device> {
    let limited = orthant::wgpu::Builder::new().default_limits();
    match name {
        "wgpu-limited" => limited.build(),
        "wgpu-minimal" => limited.no_optional_features().runtime_checks().build(),
        _ => orthant::device(name),
    }
}

enum Machine {
    Host(Host),
    Gpu(Vec<Device>, Vendor),
}

impl Machine {
    fn open(arguments: &Arguments) -> Result<Self> {
        if arguments.device == ["cpu"] {
            return Ok(Self::Host(Host::open(
                arguments.threads,
                arguments.avx2.then_some(InstructionSet::Avx2),
            )?));
        }
        if arguments.device.iter().any(|name| ["cpu", "auto"].contains(&name.as_str())) {
            bail!("--device is cpu alone, or GPU devices by name");
        }
        let devices = arguments.device.iter().map(|name| open(name)).collect::<Result<_, _>>()?;
        Ok(Self::Gpu(devices, Vendor::open().context("the GPU's peers are NVIDIA's libraries")?))
    }

    fn describe(&self) -> Result<String> {
        match self {
            Self::Host(host) => host.describe(),
            Self::Gpu(devices, vendor) => {
                let names: Vec<_> = devices.iter().map(Device::name).collect();
                Ok(format!("{}; cuBLAS {}", names.join("; "), vendor.cublas.version()?))
            }
        }
    }

    fn contenders<'a, T: Value>(&'a self, inputs: &'a gemm::Inputs<T>) -> Result<Vec<Contender<'a>>> {
        match self {
            Self::Host(host) => inputs.on_host(host),
            Self::Gpu(devices, vendor) => {
                let ours: Vec<_> =
                    devices.iter().map(|device| inputs.on_device(device)).collect::<Result<_>>()?;
                Ok(ours.into_iter().chain(inputs.on_vendor(vendor)?).collect())
            }
        }
    }

    fn devices(&self) -> &[Device] {
        match self {
            Self::Host(host) => std::slice::from_ref(&host.device),
            Self::Gpu(devices, _) => devices,
        }
    }

    /// The memory's speed, in bytes a second: the fastest that anyone streams plain weights.
    fn bandwidth(&self) -> Result<f64> {
        let size = [1, 4096, if matches!(self, Self::Host(_)) { 14336 } else { 65536 }];
        let streamed = Product { kind: Kind::F32, batch: 1, size, transposed: [false, true], is_fast: false };
        let inputs = gemm::Inputs::<f32>::new(streamed, None);
        let times = medians(&mut self.contenders(&inputs)?, self.rest())?;
        Ok((4 * streamed.lens()[1]) as f64 / times.into_iter().fold(f64::INFINITY, f64::min))
    }

    /// OpenBLAS's threads spin for about a tenth of a second after a call.
    fn rest(&self) -> Duration {
        Duration::from_millis(if matches!(self, Self::Host(_)) { 120 } else { 0 })
    }

    /// Prints a row for each of our devices, and gives their ratios.
    fn compare(&self, text: &str) -> Result<Vec<f64>> {
        match text.parse()? {
            Work::Gemm { product, fused } => with_complex_or!(with_kind, product.kind, T => {
                let inputs = gemm::Inputs::<T>::new(product, fused);
                // The CPU's peers have no 16-bit types, so they get the same product in f32.
                let widened = (matches!(self, Self::Host(_)) && size_of::<T>() == 2)
                    .then(|| gemm::Inputs::<f32>::new(Product { kind: Kind::F32, ..product }, None));
                let mut contenders = self.contenders(&inputs)?;
                if let Some(widened) = &widened {
                    contenders.extend(self.contenders(widened)?.into_iter().filter(|contender| !contender.is_ours));
                }
                let rate = match gemm::streams_weights(&product) {
                    true => ((product.batch * product.lens()[1] * size_of::<T>()) as f64, "GB/s"),
                    false => (if product.kind.is_complex() { 8.0 } else { 2.0 } * (product.batch * product.size.iter().product::<usize>()) as f64, "GFLOP/s"),
                };
                self.report(text, contenders, rate)
            }),
            Work::Checks(factoring) => with_complex_or!(with_real, factoring.kind, T => {
                let (inputs, work) = (factor::Inputs::<T>::new(factoring, 1), factor::flops(&factoring, 0));
                let ratios = self.devices().iter().map(|device| self.report(text, inputs.with_and_without_checks(device)?, (work, "GFLOP/s")));
                Ok(ratios.collect::<Result<Vec<_>>>()?.concat())
            }),
            Work::Spectral(problem) => {
                with_complex_or!(with_real, problem.kind, T => spectral::compare::<T>(self, text, problem))
            }
            Work::Truncated(kind, size) => {
                with_real!(kind, T => spectral::compare_truncated::<T>(self, text, size))
            }
            Work::Layers(kind) => with_kind!(kind, T => layers::compare::<T>(self).map(|()| Vec::new())),
            Work::Quant(only, size) => quant::compare(self, only, size).map(|()| Vec::new()),
            Work::Expressions(kind, shape) => {
                with_kind!(kind, T => expressions::compare::<T>(self, shape).map(|()| Vec::new()))
            }
            Work::WholeSolve(factoring) => with_complex_or!(with_real, factoring.kind, T => {
                let [plain, solving] = [0, 1].map(|cols| factor::Inputs::<T>::new(factoring, cols));
                let mut all: Vec<_> = self.devices().iter().map(|device| solving.in_one_call(device)).collect::<Result<_>>()?;
                let mut solvers = self.factoring_peers(&solving)?;
                for peer in self.factoring_peers(&plain)? {
                    let solver = solvers.iter().position(|solver| solver.name == peer.name);
                    all.extend(solver.map(|at| peer.followed_by(solvers.remove(at))));
                }
                self.report(text, all, (factor::flops(&factoring, 0), "GFLOP/s"))
            }),
            Work::Factor { factoring, cols } => with_complex_or!(with_real, factoring.kind, T => {
                let inputs = factor::Inputs::<T>::new(factoring, cols);
                let peers = self.factoring_peers(&inputs)?;
                let ours: Vec<_> = self.devices().iter().map(|device| inputs.on_device(device)).collect::<Result<_>>()?;
                self.report(text, ours.into_iter().chain(peers).collect(), (factor::flops(&factoring, cols), "GFLOP/s"))
            }),
        }
    }

    fn factoring_peers<'a, T: Value + orthant_peers::Field + orthant::Field>(
        &'a self,
        inputs: &'a factor::Inputs<T>,
    ) -> Result<Vec<Contender<'a>>> {
        match self {
            Self::Host(host) => inputs.on_host(host),
            Self::Gpu(_, vendor) => Ok(vec![inputs.on_vendor(vendor)?]),
        }
    }

    fn report(
        &self,
        text: &str,
        mut contenders: Vec<Contender<'_>>,
        (amount, unit): (f64, &str),
    ) -> Result<Vec<f64>> {
        let times = medians(&mut contenders, self.rest())?;
        let (ours, peers): (Vec<_>, Vec<_>) =
            contenders.iter().zip(times).partition(|(contender, _)| contender.is_ours);
        let (peer, best) =
            peers.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).context("there is no peer")?;
        let row = |(ours, time): (&Contender<'_>, f64)| {
            let backend = ours.name.split(' ').next().unwrap_or_default();
            println!(
                "| {text} | {backend} | {} | {:.0} {unit} | {} | {} | {:.2} |",
                show(time),
                amount / time / 1e9,
                peer.name,
                show(best),
                best / time
            );
            best / time
        };
        Ok(ours.into_iter().map(row).collect())
    }
}

fn show(seconds: f64) -> String {
    let (scale, unit) = [(1e3, "ms"), (1e6, "µs")]
        .into_iter()
        .find(|(scale, _)| seconds * scale >= 1.0)
        .unwrap_or((1e9, "ns"));
    format!("{:.*} {unit}", if seconds * scale < 10.0 { 2 } else { 1 }, seconds * scale)
}

fn first_call(name: &str) -> Result<()> {
    let start = Instant::now();
    let a = Matrix::<f32>::zeros(&open(name)?, [2048, 2048])?;
    a.device().finish().wait()?;
    let opened = start.elapsed();
    orthant::matmul(&a, &a)?.device().finish().wait()?;
    let first = start.elapsed() - opened;
    // Fewer calls than a queue holds, so that none waits for the device.
    let (small, mut out) = (a.block(..16, ..16)?, Matrix::<f32>::zeros(a.device(), [16, 16])?);
    let mut queueing = Duration::MAX;
    for _ in 0..9 {
        let start = Instant::now();
        (0..200).try_for_each(|_| orthant::Gemm::new(small, small).run(&mut out))?;
        queueing = queueing.min(start.elapsed() / 200);
        a.device().finish().wait()?;
    }
    let [opened, first, queueing] = [opened, first, queueing].map(|time| show(time.as_secs_f64()));
    println!(
        "{}: opened in {opened}; first 2048³ GEMM in {first}; a small one takes {queueing} on the host",
        a.device().name()
    );
    Ok(())
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    // SAFETY: no other thread has started.
    unsafe {
        // Settings left in the environment must not slow the peer.
        for name in ["OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OPENBLAS_NUM_THREADS"] {
            std::env::remove_var(name);
        }
        if arguments.avx2 {
            std::env::set_var("OPENBLAS_CORETYPE", "Haswell");
        }
    }
    if let Some(path) = &arguments.chart {
        let tables =
            std::fs::read_to_string(path).with_context(|| format!("can't read {}", path.display()))?;
        return chart::draw(&tables).map(|svg| print!("{svg}"));
    }
    if arguments.first_call {
        return arguments.device.iter().try_for_each(|name| first_call(name));
    }
    let machine = Machine::open(&arguments)?;
    println!(
        "{}\n\n| Work | Backend | Ours | Rate | Fastest peer | Its time | Ratio |\n|---|---|---|---|---|---|---|",
        machine.describe()?
    );
    let mut failures = 0;
    for name in &arguments.work {
        let mut lists: Vec<_> = arguments
            .dtype
            .iter()
            .map(|dtype| expand(name, dtype, matches!(machine, Machine::Gpu(..))))
            .collect();
        lists.dedup();
        for list in lists {
            // One row that fails doesn't cost the rest of the table.
            let compare = |text: &String| {
                machine.compare(text).inspect_err(|error| println!("| {text} | failed: {error:#} |")).ok()
            };
            let rows: Vec<_> = list.iter().filter_map(compare).collect();
            failures += list.len() - rows.len();
            for (column, device) in arguments.device.iter().enumerate().filter(|_| name == "shapes") {
                let mean = (rows.iter().map(|row| row[column].ln()).sum::<f64>() / rows.len() as f64).exp();
                println!("| geometric mean of the {} above | {device} | | | | | {mean:.2} |", rows.len());
            }
        }
    }
    ensure!(failures == 0, "{failures} rows failed");
    Ok(())
}
