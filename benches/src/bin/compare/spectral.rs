//! The contenders for eigenvalues and singular values, with vectors. As with a factorization, a peer works in place in its
//! own layout, and its input is put back with the clock stopped.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytemuck::cast_slice;
use orthant::{Along, Device, Field, Gemm, MatRef, Matrix, Svd, SymmetricEigen, matmul};
use orthant_benches::Vendor;
use orthant_benches::data::{Number, Value, random};
use orthant_benches::host::{Host, Threading};
use orthant_benches::timing::Contender;
use orthant_peers::spectral::{Decomposer, Problem, Routine};
use rayon::prelude::*;

use crate::Machine;

/// A type that everyone takes.
pub trait Scalar: Value + orthant_peers::Field + Field<Real: Number> {}
impl<T: Value + orthant_peers::Field + Field<Real: Number>> Scalar for T {}

type Real<T> = <T as Field>::Real;

/// Random matrices, in column-major order.
struct Inputs<T> {
    problem: Problem,
    a: Vec<T>,
}

/// Prints a row for each of our devices.
pub fn compare<T: Scalar>(machine: &Machine, text: &str, problem: Problem) -> Result<Vec<f64>> {
    let Problem { is_symmetric, batch, size: [m, n], .. } = problem;
    let mut inputs = Inputs::<T> { problem, a: random(1, batch * m * n) };
    for matrix in inputs.a.chunks_mut(m * n).filter(|_| is_symmetric) {
        for col in 0..n {
            matrix[col * n + col] = T::of(matrix[col * n + col].wide().re as f32);
            (0..col).for_each(|row| matrix[col * n + row] = matrix[row * n + col].conjugate());
        }
    }
    let mut contenders: Vec<_> =
        machine.devices().iter().map(|device| inputs.on_device(device)).collect::<Result<_>>()?;
    match machine {
        Machine::Host(host) => contenders.extend(inputs.on_host(host)?),
        Machine::Gpu(_, vendor) => contenders.push(inputs.on_vendor(vendor)?),
    }
    machine.report(text, contenders, (batch as f64 * 1e9, "matrices/s"))
}

/// Prints a row for the `k` largest triplets of a matrix whose values fall as 1/j, against our own thin SVD.
pub fn compare_truncated<T: Scalar>(
    machine: &Machine,
    text: &str,
    [k, m, n]: [usize; 3],
) -> Result<Vec<f64>> {
    let ratios = machine.devices().iter().map(|device| {
        let noise = |seed, rows| Matrix::<T>::from_slice(device, [rows, n], &random(seed, rows * n));
        let weights = Matrix::<T>::from_fn(device, [1, n], |_, _, col| T::of(1.0 / (col + 1) as f32))?;
        let a = matmul(&(&noise(1, m)? * &weights).to_matrix::<T>()?, &noise(2, n)?)?;
        let (few, mut all) = (Svd::truncated(&a, k)?, Svd::new(&a)?);
        check_triplets(a.view(), few.u()?, few.values()?, few.vt()?.adjoint())?;
        let [few_values, all_values] = [&few, &all].map(|svd| svd.values()?.to_vec());
        let (got, expected) = (few_values?[k - 1].into(), all_values?[k - 1].into());
        ensure!(f64::abs(got / expected - 1.0) < 1e-3, "value {k} is {got}, not {expected}");
        let finish = || Ok(device.finish().wait()?);
        let ours =
            Contender::queued(device.name().into(), true, |_| Ok(Svd::truncated(&a, k).map(drop)?), finish);
        let whole = Contender::queued("our thin SVD".into(), false, |_| Ok(all.refactor(&a)?), finish);
        machine.report(text, vec![ours, whole], (1e9, "matrices/s"))
    });
    Ok(ratios.collect::<Result<Vec<_>>>()?.concat())
}

/// Fails unless `A·right = left·diag(values)`, with orthonormal columns in `right`.
fn check_triplets<T: Scalar>(
    a: MatRef<'_, T>,
    left: MatRef<'_, T>,
    values: MatRef<'_, Real<T>>,
    right: MatRef<'_, T>,
) -> Result<()> {
    let mut residual = (left * values).to_matrix::<T>()?;
    Gemm::new(a, right).beta(-1.0).run(&mut residual)?;
    let (gram, identity) =
        (matmul(right.adjoint(), right)?, Matrix::<T>::identity(a.device(), right.shape().cols())?);
    let errors = (residual.expr().norm(Along::Both) / a.expr().norm(Along::Both))
        .max((&gram - &identity).abs().max(Along::Both));
    let bound = 30.0 * (a.shape().rows() as f64).sqrt() * <T as Value>::EPSILON;
    ensure!(
        errors.to_matrix::<Real<T>>()?.to_vec()?.into_iter().all(|error| error.into() < bound),
        "our vectors are wrong"
    );
    Ok(())
}

impl<T: Scalar> Inputs<T> {
    /// Checks the last matrix's values: their squares add up to those of its elements.
    fn check_values(&self, who: &str, values: &[impl Value]) -> Result<()> {
        fn squares(all: &[impl Value]) -> f64 {
            all.iter().map(|value| value.wide().norm_sqr()).sum()
        }
        let [m, n] = self.problem.size;
        let (got, expected) = (squares(&values[..n]), squares(&self.a[self.a.len() - m * n..]));
        ensure!(
            (got / expected - 1.0).abs() < 100.0 * (m + 30) as f64 * <T as Value>::EPSILON,
            "{who}'s values give {got}, not {expected}"
        );
        Ok(())
    }

    fn on_device(&self, device: &Device) -> Result<Contender<'static>> {
        let Problem { is_symmetric, batch, size: [m, n], .. } = self.problem;
        let a = Matrix::from_slice(device, [batch, n, m], &self.a)?.t().to_matrix()?;
        let (name, device) = (device.name().into(), device.clone());
        let finish = move || Ok(device.finish().wait()?);
        if is_symmetric {
            let mut eigen = SymmetricEigen::new(&a)?;
            check_triplets(a.view(), eigen.vectors()?, eigen.values()?, eigen.vectors()?)?;
            return Ok(Contender::queued(name, true, move |_| Ok(eigen.refactor(&a)?), finish));
        }
        let mut svd = Svd::new(&a)?;
        check_triplets(a.view(), svd.u()?, svd.values()?, svd.vt()?.adjoint())?;
        Ok(Contender::queued(name, true, move |_| Ok(svd.refactor(&a)?), finish))
    }

    fn on_vendor<'a>(&self, Vendor { driver, cusolver, .. }: &'a Vendor) -> Result<Contender<'a>> {
        let mut peer = Decomposer::new(driver, cusolver, self.problem)?;
        let (original, copy) = (driver.upload(cast_slice(&self.a))?, driver.upload(cast_slice(&self.a))?);
        peer.run(&copy)?;
        let values = &peer.values.download::<Real<T>>()?[(self.problem.batch - 1) * self.problem.size[1]..];
        // Xgesvdp fails on large random matrices in `f32`. It is timed anyway, since `gesvd` would be a weak peer.
        let name = match self.check_values(peer.name(), values) {
            Err(_) if peer.name() == "Xgesvdp" => "Xgesvdp, with wrong values".into(),
            outcome => outcome.map(|()| peer.name().into())?,
        };
        let run = move |repeats| {
            (0..repeats).try_fold(Duration::ZERO, |total, _| {
                copy.restore(&original).and_then(|()| driver.finish())?;
                let start = Instant::now();
                peer.run(&copy).and_then(|()| driver.finish()).map(|()| total + start.elapsed())
            })
        };
        Ok(Contender { name, is_ours: false, run: Box::new(run) })
    }

    fn on_host<'a>(&'a self, host: &'a Host) -> Result<Vec<Contender<'a>>> {
        let mut contenders = Vec::new();
        for threading in host.threadings(self.problem.batch) {
            let faer = host.has_faer.then(|| ("faer", T::faer_spectral(self.problem, threading.inside())));
            for (name, routine) in
                [("OpenBLAS", host.openblas.spectral(self.problem)?)].into_iter().chain(faer)
            {
                contenders.push(self.host_peer(host, threading.label(name), threading, routine)?);
            }
        }
        Ok(contenders)
    }

    fn host_peer<'a>(
        &'a self,
        host: &'a Host,
        name: String,
        threading: Threading,
        routine: Routine<T>,
    ) -> Result<Contender<'a>> {
        let (Problem { batch, size: [m, n], .. }, each) = (self.problem, self.problem.result_len());
        let share = if threading == Threading::AcrossBatch {
            batch.div_ceil(rayon::current_num_threads())
        } else {
            batch
        };
        let (mut copy, mut results) = (self.a.clone(), vec![T::of(0.0); batch * each]);
        let mut once = move |results: &mut [T]| -> Result<Duration> {
            host.openblas.set_threads(threading.inside())?;
            copy.copy_from_slice(&self.a);
            let start = Instant::now();
            match share == batch {
                true => routine(&mut copy, results),
                false => copy
                    .par_chunks_mut(share * m * n)
                    .zip(results.par_chunks_mut(share * each))
                    .for_each(|(a, results)| routine(a, results)),
            }
            Ok(start.elapsed())
        };
        once(&mut results)?;
        self.check_values(&name, &results[(batch - 1) * each..])?;
        Ok(Contender {
            name,
            is_ours: false,
            run: Box::new(move |repeats| (0..repeats).map(|_| once(&mut results)).sum()),
        })
    }
}
