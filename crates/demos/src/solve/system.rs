//! Solves a system on a device, and judges the answer.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use orthant::{Cholesky, DType, Device, Error, Field, Lu, Matrix, Qr, Status};

use super::Dense;

/// A factorization to solve with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Method {
    /// QR unless A is square, Cholesky if it is symmetric and positive definite, and otherwise LU
    Auto,
    /// LU with partial pivoting
    Lu,
    /// Cholesky, for a symmetric positive definite A
    Cholesky,
    /// QR: least squares for a tall A, and the shortest solution for a wide one
    Qr,
}

/// An answer, and how far to trust it.
#[derive(Debug)]
pub struct Solution {
    /// The method that gave it.
    pub method: Method,
    /// X.
    pub x: Dense,
    /// From having A on the device to having X on the host.
    pub time: Duration,
    /// The largest `‖b − A·x‖ / (‖A‖·‖x‖·ε)` of any column, in 1-norms.
    pub scaled_residual: f64,
    /// An estimate of A's condition number, from below.
    pub condition: f64,
    /// The dtype's ε.
    pub epsilon: f64,
}

impl Solution {
    /// Why the answer can't be trusted, if it can't. Only a least-squares residual may be large.
    pub fn doubt(&self, a: &Dense) -> Option<String> {
        if self.condition * self.epsilon >= 0.01 {
            return Some(format!(
                "A is singular or nearly so, with a condition number of at least {:.0e}",
                self.condition
            ));
        }
        (a.rows <= a.cols && self.scaled_residual > 30.0 * a.cols as f64)
            .then(|| "its residual is far beyond rounding".into())
    }
}

/// The X of `A·X = B`, computed in `dtype`, which is `f32` or `f64`.
pub fn solve(device: &Device, dtype: DType, method: Method, a: &Dense, b: &Dense) -> Result<Solution> {
    if dtype == DType::F32 {
        solve_in(device, method, a, b, |value| value as f32, f32::EPSILON.into())
    } else {
        solve_in(device, method, a, b, |value| value, f64::EPSILON)
    }
}

type Solver<T> = Box<dyn Fn(&Matrix<T>) -> orthant::Result<Matrix<T>>>;

fn factor<T: Field>(method: Method, a: &Matrix<T>) -> orthant::Result<(Method, Solver<T>)> {
    macro_rules! solver {
        ($type:ident) => {
            $type::new(a)
                .map(|factors| (Method::$type, Box::new(move |b: &Matrix<T>| factors.solve(b)) as Solver<T>))
        };
    }
    match method {
        Method::Lu => solver!(Lu),
        Method::Cholesky => solver!(Cholesky),
        Method::Qr => solver!(Qr),
        Method::Auto => match solver!(Cholesky) {
            Err(Error::Numerical { .. }) => solver!(Lu),
            outcome => outcome,
        },
    }
}

fn solve_in<T: Field + Into<f64>>(
    device: &Device,
    method: Method,
    a: &Dense,
    b: &Dense,
    round: fn(f64) -> T,
    epsilon: f64,
) -> Result<Solution> {
    let upload = |name: &str, matrix: &Dense| {
        let beyond = matrix.values.iter().find(|&&value| !round(value).into().is_finite());
        ensure!(beyond.is_none(), "{name} holds {:e}, which is beyond {}", beyond.unwrap_or(&0.0), T::DTYPE);
        Ok(Matrix::from_slice(
            device,
            [matrix.rows, matrix.cols],
            &matrix.values.iter().map(|&value| round(value)).collect::<Vec<_>>(),
        )?)
    };
    let (method, on_device) = (applicable(method, a)?, upload("A", a)?);
    device.finish().wait()?;

    let start = Instant::now();
    let (method, solver) = factor(method, &on_device).map_err(|error| explain(error, a))?;
    let solve = |b: &Dense| -> Result<Dense> {
        let x = solver(&upload("B", b)?).map_err(|error| explain(error, a))?;
        Ok(Dense { rows: a.cols, cols: b.cols, values: x.to_vec()?.into_iter().map(T::into).collect() })
    };
    let x = solve(b)?;
    let time = start.elapsed();
    ensure!(x.values.iter().all(|value| value.is_finite()), "the answer overflows {}", T::DTYPE);

    let norm = a.norm();
    let residuals = a.times(&x).minus(b).column_norms().into_iter().zip(x.column_norms());
    let scaled_residual =
        residuals.map(|(residual, size)| residual / norm / size / epsilon).fold(0.0, f64::max);
    // How much A⁻¹ stretches random vectors, which have some part along every direction.
    let (mut random, size) =
        (fastrand::Rng::with_seed(1), a.values.iter().fold(0.0, |most: f64, value| most.max(value.abs())));
    let probes = Dense::from_fn(a.rows, 4, |_, _| size * (2.0 * random.f64() - 1.0));
    // Scaling a column changes no rounding, unless A is wide, so the estimate is for columns of one size.
    let (stretched, sizes) = (solve(&probes)?, a.column_norms());
    let weighted = Dense::from_fn(a.cols, 4, |row, col| {
        stretched.at(row, col) * if a.rows < a.cols { norm } else { sizes[row] }
    });
    let stretches = weighted
        .column_norms()
        .into_iter()
        .map(|stretch| if stretch.is_nan() { f64::INFINITY } else { stretch });
    let condition = stretches.fold(0.0, f64::max) / probes.norm();
    Ok(Solution { method, x, time, scaled_residual, condition, epsilon })
}

/// `method`, if it applies to `a`. `Auto` is left only where Cholesky is worth a try.
fn applicable(method: Method, a: &Dense) -> Result<Method> {
    let Dense { rows, cols, .. } = a;
    ensure!(
        rows == cols || matches!(method, Method::Auto | Method::Qr),
        "A is {rows}×{cols}, and only qr takes a matrix that is not square"
    );
    match (method, if rows == cols { a.asymmetry() } else { None }) {
        _ if rows != cols => Ok(Method::Qr),
        (Method::Auto, Some(_)) => Ok(Method::Lu),
        (Method::Cholesky, Some([row, col])) => Err(anyhow!(
            "cholesky needs a symmetric A, but row {}, column {} differs from its mirror image",
            row + 1,
            col + 1
        )),
        _ => Ok(method),
    }
}

/// Names a failed column as the file does, counting from 1.
fn explain(error: Error, a: &Dense) -> anyhow::Error {
    let Error::Numerical { status, .. } = error else { return error.into() };
    let (number, line) =
        (status.column().map_or(0, |column| column + 1), if a.rows < a.cols { "row" } else { "column" });
    match status {
        Status::Singular { .. } => anyhow!("A is singular at column {number}, counting from 1"),
        Status::NotPositiveDefinite { .. } => {
            anyhow!("A is not positive definite at column {number}, counting from 1")
        }
        Status::RankDeficient { .. } => {
            anyhow!("A is rank deficient: {line} {number}, counting from 1, depends on those before it")
        }
        _ => anyhow!("the factors of A overflow"),
    }
}
