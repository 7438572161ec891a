//! The table for a transformer's layers, whose yardsticks are the memory's speed and our own GEMM.

use anyhow::{Result, ensure};
use orthant::{Attention, Device, Gemm, MatRef, Matrix, Norm, Softmax};
use orthant_benches::data::{Number, random};
use orthant_benches::timing::{Contender, medians};

use crate::{Machine, show};

/// Operands take turns from copies that add up to this, so that no cache holds them.
const COLD_BYTES: usize = 512 << 20;
/// The period of the random values. It is odd, so that no two rows are alike.
const DISTINCT: usize = (1 << 22) + 15;

struct Table<'a, T> {
    machine: &'a Machine,
    device: &'a Device,
    values: Vec<T>,
    /// In bytes a second.
    memory: f64,
    /// In flops a second.
    gemm: f64,
}

/// Prints the table.
pub fn compare<T: Number>(machine: &Machine) -> Result<()> {
    let (memory, is_host) = (machine.bandwidth()?, matches!(machine, Machine::Host(_)));
    for device in machine.devices() {
        let mut table = Table { machine, device, values: random::<T>(1, DISTINCT), memory, gemm: 0.0 };
        let n = if is_host { 2048 } else { 4096 };
        let (a, mut out) = (table.matrix([1, n, n])?, table.matrix([1, n, n])?);
        table.gemm = 2.0 * (n as f64).powi(3) / table.time(|_| Gemm::new(&a, a.t()).run(&mut out))?;
        table.attention(n, n)?;
        table.attention(1, 32_768)?;
        table.rows([8192, 4096])?;
        table.experts(if is_host { (16, &[1, 64]) } else { (128, &[8, 512, 32_768]) })?;
    }
    Ok(())
}

fn floats<T: Number>(view: MatRef<'_, T>) -> Result<Vec<f64>> {
    Ok(view.to_vec()?.into_iter().map(Into::into).collect())
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Compares the last row of the last matrix, in norm.
fn check<T: Number>(what: &str, out: &Matrix<T>, expected: &[f64]) -> Result<()> {
    let errors =
        Vec::from_iter(floats(last_row(out)?)?.iter().zip(expected).map(|(got, expected)| got - expected));
    let error = (dot(&errors, &errors) / dot(expected, expected)).sqrt();
    ensure!(error <= T::EPSILON.max(1e-5), "{what} is off by {error:e}");
    Ok(())
}

fn last_row<T: Number>(all: &Matrix<T>) -> Result<MatRef<'_, T>> {
    Ok(all.batches(all.shape().batch() - 1..)?.block(all.shape().rows() - 1.., ..)?)
}

impl<T: Number> Table<'_, T> {
    fn matrix(&self, shape: [usize; 3]) -> Result<Matrix<T>> {
        let len = shape.iter().product::<usize>();
        Ok(Matrix::from_slice(self.device, shape, &self.values.repeat(len.div_ceil(DISTINCT))[..len])?)
    }

    fn cold(&self, shape: [usize; 3]) -> Result<Vec<Matrix<T>>> {
        let first = self.matrix(shape)?;
        (0..COLD_BYTES.div_ceil(shape.iter().product::<usize>() * size_of::<T>()))
            .map(|_| Ok(first.to_matrix()?))
            .collect()
    }

    fn time(&self, mut call: impl FnMut(usize) -> orthant::Result<()>) -> Result<f64> {
        let ours = Contender::queued(
            String::new(),
            true,
            |number| Ok(call(number)?),
            || Ok(self.device.finish().wait()?),
        );
        Ok(medians(&mut [ours], self.machine.rest())?[0])
    }

    /// Against whichever of the two limits is the slower for this work.
    fn report(&self, what: &str, time: f64, flops: f64, elements: usize) {
        let bytes = (elements * size_of::<T>()) as f64;
        let (amount, unit, yardstick, rate) = match flops / self.gemm > bytes / self.memory {
            true => (flops, "GFLOP/s", "our GEMM", self.gemm),
            false => (bytes, "GB/s", "memory", self.memory),
        };
        let (backend, ours) = (self.device.name().split(' ').next().unwrap_or_default(), amount / time);
        println!(
            "| {what}, {} | {backend} | {} | {:.0} {unit} | {yardstick} | {:.0} {unit} | {:.2} |",
            T::DTYPE,
            show(time),
            ours / 1e9,
            rate / 1e9,
            ours / rate
        );
    }

    /// 32 heads on 8, of width 128.
    fn attention(&self, queries: usize, keys: usize) -> Result<()> {
        let (q, mut out) = (self.matrix([32, queries, 128])?, self.matrix([32, queries, 128])?);
        let caches =
            if queries == 1 { self.cold([16, keys, 128])? } else { vec![self.matrix([16, keys, 128])?] };
        let run = |call: usize, out: &mut Matrix<T>| {
            let cache = &caches[call % caches.len()];
            Attention::new(&q, cache.batches(..8)?, cache.batches(8..)?).causal().run(out)
        };
        run(0, &mut out)?;
        let (query, k, v) =
            (floats(last_row(&q)?)?, floats(caches[0].batches(7..8)?)?, floats(caches[0].batches(15..)?)?);
        let weights = Vec::from_iter(k.chunks(128).map(|key| (dot(&query, key) / 128f64.sqrt()).exp()));
        let mean = |col: usize| {
            weights.iter().zip(v.chunks(128)).map(|(weight, value)| weight * value[col]).sum::<f64>()
                / weights.iter().sum::<f64>()
        };
        let what = format!("causal attention of {queries} on {keys}");
        check(&what, &out, &Vec::from_iter((0..128).map(mean)))?;
        let scores = 32.0 * queries as f64 * (keys as f64 - (queries as f64 - 1.0) / 2.0);
        self.report(
            &what,
            self.time(|call| run(call, &mut out))?,
            4.0 * 128.0 * scores,
            (64 * queries + 16 * keys) * 128,
        );
        Ok(())
    }

    fn rows(&self, [m, n]: [usize; 2]) -> Result<()> {
        let (inputs, mut outs, weight) =
            (self.cold([1, m, n])?, self.cold([1, m, n])?, self.matrix([1, 1, n])?);
        let (x, weights) = (floats(last_row(&inputs[0])?)?, floats(weight.view())?);
        let (total, size) = (x.iter().map(|x| x.exp()).sum::<f64>(), (dot(&x, &x) / n as f64 + 1e-5).sqrt());
        for is_softmax in [true, false] {
            let run = |call: usize, outs: &mut [Matrix<T>]| {
                let (x, out) = (&inputs[call % inputs.len()], &mut outs[call % inputs.len()]);
                if is_softmax {
                    Softmax::new(x).run(out)
                } else {
                    Norm::rms(x, 1e-5).weight(&weight).run(out)
                }
            };
            run(0, &mut outs)?;
            let what = format!("{} of {m}×{n}", if is_softmax { "softmax" } else { "RMS norm" });
            let expected = x
                .iter()
                .zip(&weights)
                .map(|(x, weight)| if is_softmax { x.exp() / total } else { x / size * weight });
            check(&what, &outs[0], &Vec::from_iter(expected))?;
            self.report(&what, self.time(|call| run(call, &mut outs))?, 0.0, 2 * m * n);
        }
        Ok(())
    }

    fn experts(&self, (count, row_counts): (usize, &[usize])) -> Result<()> {
        let ([n, k], mut random) = ([1536, 2048], fastrand::Rng::with_seed(2));
        let experts = self.matrix([count, n, k])?;
        for &m in row_counts {
            // Each call has its own indices, so that a few rows don't find their experts in the cache.
            let chosen = Vec::from_iter((0..16 * m).map(|_| random.u32(..count as u32)));
            let (indices, x, mut out) = (
                Matrix::from_slice(self.device, [16, m], &chosen)?,
                self.matrix([1, m, k])?,
                self.matrix([1, m, n])?,
            );
            let run = |call: usize, out: &mut Matrix<T>| {
                Gemm::new(&x, experts.t()).select(indices.block(call % 16..=call % 16, ..)?).run(out)
            };
            run(0, &mut out)?;
            let (last, what) = (chosen[m - 1] as usize, format!("{m} rows on {count} experts of {n}×{k}"));
            let (row, weights) = (floats(last_row(&x)?)?, floats(experts.batches(last..=last)?)?);
            check(&what, &out, &Vec::from_iter(weights.chunks(k).map(|weights| dot(weights, &row))))?;
            let used = chosen
                .chunks(m)
                .map(|own| std::collections::HashSet::<_>::from_iter(own).len())
                .sum::<usize>();
            self.report(
                &what,
                self.time(|call| run(call, &mut out))?,
                2.0 * (m * n * k) as f64,
                used * n * k / 16 + m * (n + k),
            );
        }
        Ok(())
    }
}
