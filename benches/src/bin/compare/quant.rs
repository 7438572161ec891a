//! The table for quantised weights, whose yardsticks are the memory's speed and our own GEMM.

use anyhow::{Context, Result};
use orthant::{Device, Precision, QuantFormat, f16};
use orthant_benches::data::Number;
use orthant_benches::gemm::Inputs;
use orthant_benches::quant::Weights;
use orthant_benches::timing::{Contender, medians};
use orthant_peers::ggml::Ggml;
use orthant_peers::{Kind, Product};

use crate::{Machine, show};

const PRECISIONS: [Precision; 2] = [Precision::Fast, Precision::Full];
const ROWS: [usize; 3] = [1, 4, 512];

fn product(kind: Kind, size: [usize; 3]) -> Product {
    Product { kind, batch: 1, size, transposed: [false, true], is_fast: false }
}

/// Prints the table for weights of `[k, n]`, in every format or in `only` one.
pub fn compare(machine: &Machine, only: Option<QuantFormat>, [k, n]: [usize; 2]) -> Result<()> {
    let bandwidth = machine.bandwidth()?;
    println!(
        "\nWeights of {n}×{k}. Memory reads at {:.0} GB/s. Each cell is Fast, then Full.\n",
        bandwidth / 1e9
    );
    println!(
        "| Format | Backend | One row | Share of memory's speed | 4 rows' time over one's | 512 rows' speed over our GEMM's | ggml's time over ours |"
    );
    println!("|---|---|---|---|---|---|---|");
    match machine {
        Machine::Host(host) => {
            rows::<f32>(machine, &host.device, only, product(Kind::F32, [ROWS[2], k, n]), bandwidth)
        }
        Machine::Gpu(devices, _) => devices.iter().try_for_each(|device| {
            rows::<f16>(machine, device, only, product(Kind::F16, [ROWS[2], k, n]), bandwidth)
        }),
    }
}

fn rows<T: Number>(
    machine: &Machine,
    device: &Device,
    only: Option<QuantFormat>,
    plain: Product,
    bandwidth: f64,
) -> Result<()> {
    let ggml = match machine {
        Machine::Host(host) => {
            Ggml::load().inspect_err(|error| eprintln!("{error}")).ok().map(|ggml| (ggml, host.threads))
        }
        Machine::Gpu(..) => None,
    };
    let mut contenders: Vec<Contender<'_>> = vec![Inputs::<T>::new(plain, None).on_device(device)?];
    for &format in
        QuantFormat::ALL.iter().filter(|&&format| only.map_or(format.can_quantize(), |only| only == format))
    {
        let kind = format.to_ggml().context("ggml lacks the format")? as i32;
        let weights = Weights::new(format, [plain.size[1], plain.size[2]])?;
        let copies = weights.upload(device)?;
        contenders.truncate(1);
        for (m, precision) in ROWS.into_iter().flat_map(|m| PRECISIONS.map(|precision| (m, precision))) {
            contenders.push(weights.ours::<T>(&copies, m, precision)?);
        }
        if let Some((ggml, threads)) = &ggml {
            contenders.extend(weights.on_ggml(ggml, kind, *threads)?);
        }
        let times = medians(&mut contenders, machine.rest())?;
        let cell = |figure: &dyn Fn(&[f64]) -> String| {
            [1, 2].map(|first| figure(&[0, 2, 4].map(|at| times[first + at]))).join(", ")
        };
        let best_ggml = times[7..].iter().copied().reduce(f64::min);
        println!(
            "| {format} | {} | {} | {} | {} | {} | {} |",
            device.name().split(' ').next().unwrap_or_default(),
            cell(&|ours| show(ours[0])),
            cell(&|ours| format!("{:.2}", weights.blocks.len() as f64 / ours[0] / bandwidth)),
            cell(&|ours| format!("{:.2}", ours[1] / ours[0])),
            cell(&|ours| format!("{:.2}", times[0] / ours[2])),
            best_ggml.map_or(String::new(), |theirs| cell(&|ours| format!("{:.2}", theirs / ours[0]))),
        );
    }
    Ok(())
}
