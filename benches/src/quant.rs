//! The contenders for products with quantised weights. Each runs once and has its result checked before it is timed.

use std::rc::Rc;

use anyhow::{Result, ensure};
use orthant::{Device, Gemm, Matrix, Precision, QuantFormat, QuantMatrix};
use orthant_peers::ggml::Ggml;

use crate::data::{Number, random};
use crate::gemm::ROTATED_BYTES;
use crate::timing::Contender;

/// Rows of the weights repeat after this many, since quantising takes longer than all the rest.
const DISTINCT_ROWS: usize = 101;

/// Random weights in one format.
#[derive(Debug)]
pub struct Weights {
    format: QuantFormat,
    /// k and n.
    size: [usize; 2],
    /// As in a file.
    pub blocks: Vec<u8>,
    /// The distinct rows.
    decoded: Vec<f32>,
}

impl Weights {
    /// For `n` rows of `k`.
    pub fn new(format: QuantFormat, [k, n]: [usize; 2]) -> Result<Self> {
        let (distinct, cpu) = (format.quantize(&random(2, DISTINCT_ROWS * k))?, orthant::cpu::device()?);
        let mut decoded = Matrix::<f32>::zeros(&cpu, [DISTINCT_ROWS, k])?;
        QuantMatrix::from_bytes(&cpu, format, decoded.shape(), &distinct)?
            .decode_rows(&Vec::from_iter(0..DISTINCT_ROWS), &mut decoded)?;
        let mut blocks = distinct.repeat(n.div_ceil(DISTINCT_ROWS));
        blocks.truncate(distinct.len() / DISTINCT_ROWS * n);
        Ok(Self { format, size: [k, n], blocks, decoded: decoded.to_vec()? })
    }

    /// Enough copies that they come from memory.
    fn copies(&self) -> usize {
        ROTATED_BYTES.div_ceil(self.blocks.len())
    }

    /// The copies, on `device`.
    pub fn upload(&self, device: &Device) -> Result<Rc<[QuantMatrix]>> {
        let upload =
            |_| QuantMatrix::from_bytes(device, self.format, [self.size[1], self.size[0]], &self.blocks);
        Ok((0..self.copies()).map(upload).collect::<Result<_, _>>()?)
    }

    /// Compares the last row of the output with sums in `f64`.
    fn check<T: Number>(&self, who: &str, x: &[T], last_row: &[T], precision: Precision) -> Result<()> {
        let x = &x[x.len() - self.size[0]..];
        let sum =
            |weights: &[f32]| weights.iter().zip(x).map(|(&weight, &x)| f64::from(weight) * x.into()).sum();
        let exact: Vec<f64> = self.decoded.chunks(x.len()).map(sum).collect();
        let pairs = last_row.iter().zip(exact.iter().cycle());
        let (errors, sizes) = pairs.fold((0.0, 0.0), |(errors, sizes), (&got, exact)| {
            (errors + (got.into() - exact).powi(2), sizes + exact * exact)
        });
        let (error, allowed) = (
            f64::sqrt(errors / sizes),
            if precision == Precision::Fast { 1e-2 } else { T::EPSILON.max(1e-5) },
        );
        ensure!(error < allowed, "{who} has an error of {error:e} on {}", self.format);
        Ok(())
    }

    /// Orthant, with `m` rows of `T` in and out.
    pub fn ours<T: Number>(
        &self,
        copies: &Rc<[QuantMatrix]>,
        m: usize,
        precision: Precision,
    ) -> Result<Contender<'static>> {
        let ([k, n], copies, device) = (self.size, copies.clone(), copies[0].device().clone());
        let values = random::<T>(1, m * k);
        let (x, mut out) =
            (Matrix::from_slice(&device, [m, k], &values)?, Matrix::<T>::zeros(&device, [m, n])?);
        let run = move |call: usize, out: &mut Matrix<T>| {
            Gemm::new(&x, copies[call % copies.len()].t()).precision(precision).run(out)
        };
        run(0, &mut out)?;
        self.check(device.name(), &values, &out.block(m - 1.., ..)?.to_vec()?, precision)?;
        Ok(Contender::queued(
            device.name().into(),
            true,
            move |call| Ok(run(call, &mut out)?),
            move || Ok(device.finish().wait()?),
        ))
    }

    /// ggml on one row, with the weights as they are and in each way that it can rearrange them.
    pub fn on_ggml(&self, ggml: &Ggml, kind: i32, threads: usize) -> Result<Vec<Contender<'static>>> {
        let (x, mut out) = (random::<f32>(1, self.size[0]), vec![0.0; self.size[1]]);
        let gemvs = ggml.gemvs(kind, &self.blocks, self.copies(), &x, self.size[1], threads)?.into_iter();
        let contender = |gemv: orthant_peers::ggml::Gemv| {
            gemv(0, Some(&mut out))?;
            self.check("ggml", &x, &out, Precision::Fast)?;
            // It is timed in every round, as ours are.
            Ok(Contender::queued("ggml".into(), true, move |call| gemv(call, None), || Ok(())))
        };
        gemvs.map(contender).collect()
    }
}
