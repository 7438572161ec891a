//! The contenders for a factorization, or for a solve with its factors. Each has its result checked
//! before it is timed.
//!
//! Ours reads row-major matrices and leaves them whole, and its time includes that copy. A peer works
//! in place in its own column-major layout, and its input is put back with the clock stopped.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytemuck::cast_slice;
use orthant::{Cholesky, Device, Field, Lu, MatRef, Matrix, Qr, Status, c64};
use orthant_peers::cusolver::{Matrices, Solver};
use orthant_peers::{Factoring, Factorizer, Method};
use rayon::prelude::*;

use crate::Vendor;
use crate::data::{Value, random};
use crate::host::{Host, Threading};
use crate::timing::Contender;

/// A peer on the GPU works on up to this many bytes of copies between waits.
const COPIED_BYTES: usize = 2 << 30;

enum Factors<T> {
    Lu(Lu<T>),
    Cholesky(Cholesky<T>),
    Qr(Box<Qr<T>>),
}

macro_rules! either {
    ($factors:expr, $name:ident => $body:expr) => {
        match $factors {
            Factors::Lu($name) => $body,
            Factors::Cholesky($name) => $body,
            Factors::Qr($name) => $body,
        }
    };
}

/// Random inputs, in column-major order.
#[derive(Debug)]
pub struct Inputs<T> {
    factoring: Factoring,
    /// The right-hand sides of the solve to time. With none, the factorization is timed.
    cols: usize,
    a: Vec<T>,
    b: Vec<T>,
}

/// The real multiply-adds of the work, times two.
pub fn flops(factoring: &Factoring, cols: usize) -> f64 {
    let ([m, n], k) = (factoring.size.map(|len| len as f64), cols as f64);
    (factoring.batch * if factoring.kind.is_complex() { 4 } else { 1 }) as f64
        * match (factoring.method, cols) {
            (Method::Lu, 0) => 2.0 * n * n * n / 3.0,
            (Method::Cholesky, 0) => n * n * n / 3.0,
            (Method::Qr, 0) => 2.0 * n * n * (m - n / 3.0),
            (Method::Lu | Method::Cholesky, _) => 2.0 * n * n * k,
            (Method::Qr, _) => (4.0 * m - n) * n * k,
        }
}

/// The real part of `aᴴ·b`.
fn dot(a: &[c64], b: &[c64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a.conj() * b).re).sum()
}

/// The product of `x` and the matrix of `rows` whose elements `at` gives.
fn times(rows: usize, x: &[c64], at: impl Fn(usize, usize) -> c64 + Sync) -> Vec<c64> {
    let mut sums = vec![c64::ZERO; rows];
    sums.par_chunks_mut(64).enumerate().for_each(|(block, sums)| {
        for (col, weight) in x.iter().enumerate() {
            sums.iter_mut().enumerate().for_each(|(row, sum)| *sum += weight * at(64 * block + row, col));
        }
    });
    sums
}

impl<T: Value + orthant_peers::Field + Field> Inputs<T> {
    /// With `cols` right-hand sides to solve for, or none.
    pub fn new(factoring: Factoring, cols: usize) -> Self {
        let (Factoring { method, batch, size: [m, n], .. }, mut a) =
            (factoring, random::<T>(1, factoring.batch * factoring.size.iter().product::<usize>()));
        for matrix in a.chunks_mut(m * n).filter(|_| method == Method::Cholesky) {
            for col in 0..n {
                matrix[col * m + col] = T::of(2.0 + 2.0 * (n as f32).sqrt());
                (0..col).for_each(|row| matrix[col * m + row] = matrix[row * m + col].conjugate());
            }
        }
        Self { factoring, cols, a, b: random(2, batch * m * cols) }
    }

    fn entry(&self, values: &[T], [matrix, row, col]: [usize; 3], cols: usize) -> c64 {
        values[(matrix * cols + col) * self.factoring.size[0] + row].wide()
    }

    /// Checks the first matrix and the last by what their packed factors do to a random vector. Neither P
    /// nor Q changes a norm, so every peer's are checked alike.
    fn check_factors(&self, who: &str, packed: impl Fn([usize; 3]) -> c64 + Sync) -> Result<()> {
        let Factoring { method, batch, size: [m, n], .. } = self.factoring;
        let x: Vec<c64> = random(3, n);
        for matrix in [0, batch - 1] {
            let product = times(m, &x, |row, col| self.entry(&self.a, [matrix, row, col], n));
            let upper = |row, col| {
                if method == Method::Cholesky {
                    packed([matrix, col, row]).conj()
                } else {
                    packed([matrix, row, col])
                }
            };
            let mut ours = times(n, &x, |row, col| if row <= col { upper(row, col) } else { c64::ZERO });
            if method == Method::Lu {
                ours = times(m, &ours, |row, col| {
                    if row > col { packed([matrix, row, col]) } else { f64::from(row == col).into() }
                });
            }
            let (got, expected) =
                (dot(&ours, &ours), dot(&product, if method == Method::Cholesky { &x } else { &product }));
            ensure!(
                (got / expected - 1.0).abs() < 100.0 * (m as f64).sqrt() * T::EPSILON,
                "{who}'s factors give {got}, not {expected}"
            );
        }
        Ok(())
    }

    /// Checks the last solution of the first matrix and of the last, by its backward error.
    fn check_solution(&self, who: &str, solution: impl Fn([usize; 3]) -> c64) -> Result<()> {
        let Factoring { batch, size: [m, n], .. } = self.factoring;
        for matrix in [0, batch - 1] {
            let a = |row, col| self.entry(&self.a, [matrix, row, col], n);
            let x: Vec<_> = (0..n).map(|row| solution([matrix, row, self.cols - 1])).collect();
            let b = (0..m).map(|row| self.entry(&self.b, [matrix, row, self.cols - 1], self.cols));
            let residual: Vec<_> =
                times(m, &x, a).into_iter().zip(b).map(|(got, wanted)| got - wanted).collect();
            let gradient = times(n, &residual, |row, col| a(col, row).conj());
            let error = dot(&gradient, &gradient).sqrt() / (m as f64 * (1.0 + dot(&x, &x).sqrt()));
            ensure!(
                error < 30.0 * (n + 30) as f64 * T::EPSILON,
                "{who}'s solution has an error of {error:e}"
            );
        }
        Ok(())
    }

    /// A, B and X on `device`.
    fn uploaded(&self, device: &Device) -> Result<[Matrix<T>; 3]> {
        let Factoring { batch, size: [m, n], .. } = self.factoring;
        let row_major = |values: &[T], cols: usize| -> Result<Matrix<T>> {
            let mut matrices = Matrix::zeros(device, [batch, m, cols])?;
            matrices.copy_from(Matrix::from_slice(device, [batch, cols, m], values)?.t())?;
            Ok(matrices)
        };
        Ok([
            row_major(&self.a, n)?,
            row_major(&self.b, self.cols)?,
            Matrix::zeros(device, [batch, n, self.cols])?,
        ])
    }

    /// `refactor` and `solve_into` as they are by default, and as a peer with no checks.
    pub fn with_and_without_checks(&self, device: &Device) -> Result<Vec<Contender<'static>>> {
        let contender = |checks: bool| {
            let [a, b, mut x] = self.uploaded(device)?;
            let mut factors = match self.factoring.method {
                Method::Lu => Factors::Lu(Lu::new(&a)?),
                Method::Cholesky if checks => Factors::Cholesky(Cholesky::new(&a)?),
                Method::Cholesky => Factors::Cholesky(Cholesky::from_lower(&a)?),
                Method::Qr => Factors::Qr(Box::new(Qr::new(&a)?)),
            };
            if !checks {
                either!(&mut factors, factors => _ = factors.allow_ill_conditioned());
            }
            let call = move |factors: &mut Factors<T>, x: &mut Matrix<T>| either!(factors, own => own.refactor(&a).and_then(|()| own.solve_into(&b, x)));
            call(&mut factors, &mut x)?;
            // A large random matrix may be refused. It then takes the same time, and solves to NaN.
            let statuses = either!(&factors, factors => factors.status().wait())?;
            if !matches!(statuses[..], [Status::IllConditioned { .. }]) {
                self.check_solution(device.name(), reader(x.view())?)?;
            }
            let (name, device) = (if checks { device.name() } else { "no checks" }, device.clone());
            Ok(Contender::queued(
                name.into(),
                checks,
                move |_| Ok(call(&mut factors, &mut x)?),
                move || Ok(device.finish().wait()?),
            ))
        };
        [true, false].into_iter().map(contender).collect()
    }

    /// Orthant, with the matrices on `device`.
    pub fn on_device(&self, device: &Device) -> Result<Contender<'static>> {
        let (method, [a, b, mut x]) = (self.factoring.method, self.uploaded(device)?);
        let mut factors = match method {
            Method::Lu => Factors::Lu(Lu::new(&a)?),
            Method::Cholesky => Factors::Cholesky(Cholesky::new(&a)?),
            Method::Qr => Factors::Qr(Box::new(Qr::new(&a)?)),
        };
        let solves = self.cols > 0;
        if solves {
            // Of 10,000 random matrices, one may be refused. The peers refuse none.
            either!(&mut factors, factors => _ = factors.allow_ill_conditioned());
            either!(&factors, factors => factors.solve_into(&b, &mut x))?;
            self.check_solution(device.name(), reader(x.view())?)?;
        } else {
            let [lower, upper] = match &factors {
                Factors::Lu(lu) => [lu.l()?, lu.u()?],
                Factors::Cholesky(cholesky) => [cholesky.l()?, cholesky.l()?],
                Factors::Qr(qr) => [qr.r()?, qr.r()?],
            };
            let (lower, upper) = (reader(lower.view())?, reader(upper.view())?);
            self.check_factors(device.name(), |at| if at[1] > at[2] { lower(at) } else { upper(at) })?;
        }
        let call = move |_| {
            Ok(
                either!(&mut factors, factors => if solves { factors.solve_into(&b, &mut x) } else { factors.refactor(&a) })?,
            )
        };
        let device = device.clone();
        Ok(Contender::queued(device.name().into(), true, call, move || Ok(device.finish().wait()?)))
    }

    /// `orthant::solve`, from A and B on `device`.
    pub fn in_one_call(&self, device: &Device) -> Result<Contender<'static>> {
        let [a, b, _] = self.uploaded(device)?;
        self.check_solution(device.name(), reader(orthant::solve(&a, &b)?.view())?)?;
        let (call, device) = (move |_| Ok(orthant::solve(&a, &b).map(drop)?), device.clone());
        Ok(Contender::queued(device.name().into(), true, call, move || Ok(device.finish().wait()?)))
    }

    /// cuSOLVER, or the batched routine.
    pub fn on_vendor<'a>(&self, Vendor { driver, cublas, cusolver }: &'a Vendor) -> Result<Contender<'a>> {
        let (Factoring { batch, size: [_, n], .. }, cols) = (self.factoring, self.cols);
        let solver = Solver::new(driver, cusolver, cublas, self.factoring, cols)?;
        let upload = |values: &[T]| Matrices::new(driver.upload(cast_slice(values))?, batch);
        let (factors, changed) = (upload(&self.a)?, if cols == 0 { &self.a } else { &self.b });
        solver.factor(&factors)?;
        let (original, count) =
            (upload(changed)?.buffer, (COPIED_BYTES / size_of_val(&changed[..])).clamp(1, 64));
        let copies: Vec<_> = (0..count)
            .map(|_| Matrices::new(driver.allocate(size_of_val(&changed[..]))?, batch))
            .collect::<Result<_>>()?;
        if cols == 0 {
            let packed: Vec<T> = factors.buffer.download()?;
            self.check_factors(solver.name(), |at| self.entry(&packed, at, n))?;
        } else {
            copies[0].buffer.restore(&original)?;
            solver.solve(&factors, cols, &copies[0])?;
            let x: Vec<T> = copies[0].buffer.download()?;
            self.check_solution(solver.name(), |at| self.entry(&x, at, cols))?;
        }
        let name = solver.name().into();
        let run = move |repeats: usize| {
            let mut total = Duration::ZERO;
            for done in (0..repeats).step_by(count) {
                let copies = &copies[..count.min(repeats - done)];
                copies
                    .iter()
                    .try_for_each(|copy| copy.buffer.restore(&original))
                    .and_then(|()| driver.finish())?;
                let start = Instant::now();
                copies.iter().try_for_each(|copy| {
                    if cols == 0 { solver.factor(copy) } else { solver.solve(&factors, cols, copy) }
                })?;
                total += driver.finish().map(|()| start.elapsed())?;
            }
            Ok(total)
        };
        Ok(Contender { name, is_ours: false, run: Box::new(run) })
    }

    /// Each routine of faer and OpenBLAS, in each way of using the cores.
    pub fn on_host<'a>(&'a self, host: &'a Host) -> Result<Vec<Contender<'a>>> {
        let changed = Rc::new(RefCell::new(if self.cols == 0 { self.a.clone() } else { self.b.clone() }));
        let mut contenders = Vec::new();
        for threading in host.threadings(self.factoring.batch) {
            let faer = host.has_faer.then(|| ("faer".into(), T::faer(self.factoring, threading.inside())));
            for (name, peer) in host.openblas.factorizers(self.factoring)?.into_iter().chain(faer) {
                // A wrong peer sits out. faer's QR in `f32` takes columns of a million rows for dependent.
                let checked = self.host_peer(host, threading.label(&name), threading, peer, changed.clone());
                contenders.extend(checked.inspect_err(|error| eprintln!("not timed: {error:#}")).ok());
            }
        }
        Ok(contenders)
    }

    /// `changed` is room for what the peer overwrites.
    fn host_peer<'a>(
        &'a self,
        host: &'a Host,
        name: String,
        threading: Threading,
        peer: Box<dyn Factorizer<T>>,
        changed: Rc<RefCell<Vec<T>>>,
    ) -> Result<Contender<'a>> {
        let (Factoring { batch, size: [m, n], .. }, cols, extra_len) =
            (self.factoring, self.cols, peer.extra_len());
        let share = if threading == Threading::AcrossBatch {
            batch.div_ceil(rayon::current_num_threads())
        } else {
            batch
        };
        let (mut factors, mut extras) =
            (if cols == 0 { Vec::new() } else { self.a.clone() }, vec![T::of(0.0); batch * extra_len]);
        host.openblas.set_threads(threading.inside())?;
        peer.factor(&mut factors, &mut extras);
        let result = changed.clone();
        let mut run = move |repeats: usize| {
            host.openblas.set_threads(threading.inside())?;
            let (changed, mut total) = (&mut *changed.borrow_mut(), Duration::ZERO);
            let work = |(index, (changed, extras)): (usize, (&mut [T], &mut [T]))| match cols {
                0 => peer.factor(changed, extras),
                _ => peer.solve(&factors[index * share * m * n..], extras, cols, changed),
            };
            for _ in 0..repeats {
                changed.copy_from_slice(if cols == 0 { &self.a } else { &self.b });
                let (start, each) = (Instant::now(), changed.len() / batch);
                if share == batch {
                    work((0, (changed, &mut extras)));
                } else {
                    changed
                        .par_chunks_mut(share * each)
                        .zip(extras.par_chunks_mut(share * extra_len))
                        .enumerate()
                        .for_each(work);
                }
                total += start.elapsed();
            }
            Ok(total)
        };
        run(1)?;
        let result = &result.borrow()[..];
        match cols {
            0 => self.check_factors(&name, |at| self.entry(result, at, n))?,
            _ => self.check_solution(&name, |at| self.entry(result, at, cols))?,
        }
        Ok(Contender { name, is_ours: false, run: Box::new(run) })
    }
}

/// The elements of `view`, by their indices.
fn reader<T: Value>(view: MatRef<'_, T>) -> Result<impl Fn([usize; 3]) -> c64 + Sync + use<T>> {
    let (values, shape) = (view.to_vec()?, view.shape());
    Ok(move |[matrix, row, col]: [usize; 3]| {
        values[(matrix * shape.rows() + row) * shape.cols() + col].wide()
    })
}
