//! Factorizations that are kept, with their types erased.

use std::fmt::Debug;

use orthant::{Cholesky, Error, Field, Lu, MatRef, Matrix, Qr, Result, Status, Svd, SymmetricEigen};
use orthant_core::runtime::error;
use pyo3::prelude::*;

use crate::device::Device;
use crate::dtype::with_field;
use crate::fork::ProcessLocal;
use crate::view::View;
use crate::work::{self, exception, numerical};

fn no_such(name: &str) -> Error {
    error::invalid(format_args!("these factors have no {name:?}"))
}

trait Factorization: Debug + Send + Sync {
    fn statuses(&self) -> Result<Vec<Status>>;

    /// A new array: a factor, or something that follows from the factors alone.
    fn part(&self, on: &Device, name: &str) -> Result<View>;

    /// A new array from the factors and B, such as a solution.
    fn apply(&self, _on: &Device, name: &str, _b: &View) -> Result<View> {
        Err(no_such(name))
    }
}

impl<T: Field> Factorization for Lu<T> {
    fn statuses(&self) -> Result<Vec<Status>> {
        self.status().wait()
    }

    fn part(&self, on: &Device, name: &str) -> Result<View> {
        match name {
            "l" => View::owning(on, self.l()?),
            "u" => View::owning(on, self.u()?),
            "inverse" => View::owning(on, self.inverse()?),
            "rcond" => View::owning(on, self.rcond()?),
            "det_sign" => View::owning(on, self.det_sign()?),
            "log_abs_det" => View::owning(on, self.log_abs_det()?),
            "permutation" => {
                let rows: Vec<_> = self.permutation().wait()?.into_iter().map(|row| row as u32).collect();
                View::owning(on, Matrix::from_slice(on.get()?, [1, rows.len()], &rows)?)
            }
            _ => Err(no_such(name)),
        }
    }

    fn apply(&self, on: &Device, name: &str, b: &View) -> Result<View> {
        match name {
            "solve" => View::owning(on, self.solve(b.matrices::<T>()?)?),
            "solve_transposed" => View::owning(on, self.solve_transposed(b.matrices::<T>()?)?),
            _ => Err(no_such(name)),
        }
    }
}

impl<T: Field> Factorization for Cholesky<T> {
    fn statuses(&self) -> Result<Vec<Status>> {
        self.status().wait()
    }

    fn part(&self, on: &Device, name: &str) -> Result<View> {
        match name {
            "l" => View::owning(on, self.l()?),
            "inverse" => View::owning(on, self.inverse()?),
            "rcond" => View::owning(on, self.rcond()?),
            "log_det" => View::owning(on, self.log_det()?),
            _ => Err(no_such(name)),
        }
    }

    fn apply(&self, on: &Device, name: &str, b: &View) -> Result<View> {
        match name {
            "solve" => View::owning(on, self.solve(b.matrices::<T>()?)?),
            _ => Err(no_such(name)),
        }
    }
}

impl<T: Field> Factorization for Qr<T> {
    fn statuses(&self) -> Result<Vec<Status>> {
        self.status().wait()
    }

    fn part(&self, on: &Device, name: &str) -> Result<View> {
        match name {
            "q" => View::owning(on, self.thin_q()?),
            "r" => View::owning(on, self.r()?),
            "rcond" => View::owning(on, self.rcond()?),
            _ => Err(no_such(name)),
        }
    }

    fn apply(&self, on: &Device, name: &str, b: &View) -> Result<View> {
        let b = b.matrices::<T>()?;
        if name == "solve" {
            return View::owning(on, self.solve(b)?);
        }
        let mut x = b.to_matrix()?;
        match name {
            "apply_q" => self.apply_q(&mut x)?,
            "apply_qt" => self.apply_qt(&mut x)?,
            _ => return Err(no_such(name)),
        }
        View::owning(on, x)
    }
}

impl<T: Field> Factorization for Svd<T> {
    fn statuses(&self) -> Result<Vec<Status>> {
        self.status().wait()
    }

    fn part(&self, on: &Device, name: &str) -> Result<View> {
        match name {
            "u" => View::owning(on, self.u()?.to_matrix()?),
            "values" => View::owning(on, self.values()?.to_matrix()?),
            "vh" => View::owning(on, self.vt()?.to_matrix()?),
            _ => Err(no_such(name)),
        }
    }
}

impl<T: Field> Factorization for SymmetricEigen<T> {
    fn statuses(&self) -> Result<Vec<Status>> {
        self.status().wait()
    }

    fn part(&self, on: &Device, name: &str) -> Result<View> {
        match name {
            "values" => View::owning(on, self.values()?.to_matrix()?),
            "vectors" => View::owning(on, self.vectors()?.to_matrix()?),
            _ => Err(no_such(name)),
        }
    }
}

/// Queues a factorization.
fn deferred<T: Field>(
    method: &str,
    a: MatRef<'_, T>,
    checks_condition: bool,
) -> Result<Box<dyn Factorization>> {
    macro_rules! solving {
        ($factors:expr) => {{
            let mut factors = $factors?;
            if !checks_condition {
                factors.allow_ill_conditioned();
            }
            Box::new(factors)
        }};
    }
    Ok(match method {
        "lu" => solving!(Lu::deferred(a)),
        "qr" => solving!(Qr::deferred(a)),
        "cholesky" => solving!(Cholesky::deferred(a)),
        "cholesky_lower" => solving!(Cholesky::deferred_from_lower(a)),
        "svd" => Box::new(Svd::deferred(a)?),
        "svd_full" => Box::new(Svd::deferred_full(a)?),
        "svd_values" => Box::new(Svd::deferred_values_only(a)?),
        "eigh" => Box::new(SymmetricEigen::deferred(a)?),
        "eigh_values" => Box::new(SymmetricEigen::deferred_values_only(a)?),
        _ => return Err(no_such(method)),
    })
}

/// The factors of a batch. A matrix that failed gives NaN, unless `check` has raised for it.
#[pyclass(frozen, module = "orthant._native")]
#[derive(Debug)]
pub struct Factors {
    device: Device,
    inner: ProcessLocal<Box<dyn Factorization>>,
    /// The first matrix that has factors but can't solve.
    refusal: std::sync::OnceLock<(usize, Status)>,
}

impl Factors {
    fn run<R: Send>(
        &self,
        py: Python<'_>,
        call: impl FnOnce(&dyn Factorization) -> Result<R> + Send,
    ) -> PyResult<R> {
        let inner = self.inner.get(self.device.name()).map_err(exception)?;
        work::run(py, &self.device, || call(&**inner))
    }

    fn check_allows(&self, name: &str) -> PyResult<()> {
        let solves = name == "inverse" || name.starts_with("solve");
        self.refusal.get().filter(|_| solves).map_or(Ok(()), |&(index, status)| Err(numerical(index, status)))
    }
}

#[pymethods]
impl Factors {
    #[new]
    fn new(py: Python<'_>, method: &str, a: &View, check_condition: bool) -> PyResult<Self> {
        let inner = work::run(
            py,
            a.device(),
            || with_field!(a.dtype(), T => deferred(method, a.matrices::<T>()?, check_condition)),
        )?;
        Ok(Self { device: a.device().clone(), inner: ProcessLocal::new(inner), refusal: Default::default() })
    }

    /// Waits, and raises for the first matrix that failed. One that has factors but can't solve raises in its solves.
    fn check(&self, py: Python<'_>, check_finite: bool) -> PyResult<()> {
        for (index, status) in self.run(py, |inner| inner.statuses())?.into_iter().enumerate() {
            match status {
                Status::Ok => {}
                Status::NotFinite if !check_finite => {}
                Status::IllConditioned { .. } | Status::RankDeficient { .. } => {
                    self.refusal.get_or_init(|| (index, status));
                }
                _ => return Err(numerical(index, status)),
            }
        }
        Ok(())
    }

    fn part(&self, py: Python<'_>, name: &str) -> PyResult<View> {
        self.check_allows(name)?;
        self.run(py, |inner| inner.part(&self.device, name))
    }

    fn apply(&self, py: Python<'_>, name: &str, b: &View) -> PyResult<View> {
        self.check_allows(name)?;
        self.run(py, |inner| inner.apply(&self.device, name, b))
    }
}
