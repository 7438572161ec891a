//! The table for expressions and reductions, whose yardstick is the memory's speed.

use anyhow::{Result, ensure};
use orthant::{Along, Device, Expr, Matrix};
use orthant_benches::data::{Number, random};
use orthant_benches::timing::{Contender, medians};

use crate::{Machine, show};

/// Operands take turns from copies that add up to this, so that no cache holds them.
const COLD_BYTES: usize = 512 << 20;

/// A row of the table.
struct Case {
    name: &'static str,
    inputs: usize,
    along: Option<Along>,
    expr: for<'a> fn([Expr<'a>; 3]) -> Expr<'a>,
    /// One element's value, or its term of the sum.
    host: fn([f64; 3]) -> f64,
}

const CASES: [Case; 5] = [
    Case {
        name: "a·b + c",
        inputs: 3,
        along: None,
        expr: |[a, b, c]| a * b + c,
        host: |[a, b, c]| a * b + c,
    },
    Case {
        name: "row sums",
        inputs: 1,
        along: Some(Along::Rows),
        expr: |[a, ..]| a.sum(Along::Rows),
        host: |[a, ..]| a,
    },
    Case {
        name: "column sums",
        inputs: 1,
        along: Some(Along::Cols),
        expr: |[a, ..]| a.sum(Along::Cols),
        host: |[a, ..]| a,
    },
    Case {
        name: "norm",
        inputs: 1,
        along: Some(Along::Both),
        expr: |[a, ..]| a.norm(Along::Both),
        host: |[a, ..]| a * a,
    },
    Case {
        name: "ten steps",
        inputs: 3,
        along: None,
        expr: |[a, b, c]| (((&a - b) / (c.abs() + 1.0).sqrt() * 0.5).exp() + a).max(0.25) * 3.0,
        host: |[a, b, c]| (((a - b) / (c.abs() + 1.0).sqrt() * 0.5).exp() + a).max(0.25) * 3.0,
    },
];

/// Prints the table for matrices of `shape`.
pub fn compare<T: Number>(machine: &Machine, shape: [usize; 2]) -> Result<()> {
    let (bandwidth, len) = (machine.bandwidth()?, shape[0] * shape[1]);
    let data = [1, 2, 3].map(|seed| random::<T>(seed, len));
    for device in machine.devices() {
        let copies = (0..COLD_BYTES.div_ceil(len * size_of::<T>()).next_multiple_of(3))
            .map(|copy| Matrix::from_slice(device, shape, &data[copy % 3]))
            .collect::<Result<Vec<_>, _>>()?;
        for case in &CASES {
            let (time, elements) = time(machine, device, case, &data, &copies)?;
            let rate = (elements * size_of::<T>()) as f64 / time;
            println!(
                "| {}, {} {}×{} | {} | {} | {:.0} GB/s | memory | {:.0} GB/s | {:.2} |",
                case.name,
                T::DTYPE,
                shape[0],
                shape[1],
                device.name().split(' ').next().unwrap_or_default(),
                show(time),
                rate / 1e9,
                bandwidth / 1e9,
                rate / bandwidth
            );
        }
    }
    Ok(())
}

/// The seconds of a call, and the elements that it reads and writes.
fn time<T: Number>(
    machine: &Machine,
    device: &Device,
    case: &Case,
    data: &[Vec<T>; 3],
    copies: &[Matrix<T>],
) -> Result<(f64, usize)> {
    let expr = |call: usize| {
        (case.expr)([0, 1, 2].map(|input| copies[(call * case.inputs + input) % copies.len()].expr()))
    };
    let first = expr(0).to_matrix::<T>()?;
    let (got, cols) = (first.to_vec()?, copies[0].shape().cols());
    let mut expected = vec![0.0; got.len()];
    for (at, values) in (0..data[0].len()).map(|at| (at, data.each_ref().map(|input| input[at].into()))) {
        let place = match case.along {
            None => at,
            Some(Along::Rows) => at / cols,
            Some(Along::Cols) => at % cols,
            Some(Along::Both) => 0,
        };
        expected[place] += (case.host)(values);
    }
    let spread = ((data[0].len() / got.len()) as f64).sqrt();
    for (&got, sum) in got.iter().zip(expected) {
        let wanted = if case.along == Some(Along::Both) { sum.sqrt() } else { sum };
        let bound = T::EPSILON * wanted.abs() + 16.0 * T::EPSILON.min(f32::EPSILON.into()) * spread;
        ensure!((got.into() - wanted).abs() <= bound, "{} gave {got:?}, and not {wanted}", case.name);
    }
    let mut outs = copies.iter().step_by(3).map(|_| first.to_matrix()).collect::<Result<Vec<_>, _>>()?;
    let call = |call: usize| Ok(outs[call % (copies.len() / 3)].assign(expr(call))?);
    let ours = Contender::queued(String::new(), true, call, || Ok(device.finish().wait()?));
    Ok((medians(&mut [ours], machine.rest())?[0], case.inputs * data[0].len() + got.len()))
}
