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

/// An answer, and how well it fits.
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
}

/// How to solve.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The type to compute in: `f32` or `f64`.
    pub dtype: DType,
    /// The factorization.
    pub method: Method,
    /// Whether to solve even if the answer may have no right digit.
    pub allows_ill_conditioned: bool,
}

/// The X of `A·X = B`.
pub fn solve(device: &Device, options: Options, a: &Dense, b: &Dense) -> Result<Solution> {
    if options.dtype == DType::F32 {
        solve_in(device, options, a, b, |value| value as f32, f32::EPSILON.into())
    } else {
        solve_in(device, options, a, b, |value| value, f64::EPSILON)
    }
}

type Solver<T> = Box<dyn Fn(&Matrix<T>) -> orthant::Result<Matrix<T>>>;

fn factor<T: Field>(options: Options, a: &Matrix<T>) -> orthant::Result<(Method, Solver<T>)> {
    macro_rules! solver {
        ($type:ident) => {
            $type::new(a).map(|mut factors| {
                if options.allows_ill_conditioned {
                    factors.allow_ill_conditioned();
                }
                (Method::$type, Box::new(move |b: &Matrix<T>| factors.solve(b)) as Solver<T>)
            })
        };
    }
    match options.method {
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
    options: Options,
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
    let (method, on_device) = (applicable(options.method, a)?, upload("A", a)?);
    device.finish().wait()?;

    let start = Instant::now();
    let (mut method, solver) =
        factor(Options { method, ..options }, &on_device).map_err(|error| explain(error, a))?;
    let b_on_device = upload("B", b)?;
    let x = match solver(&b_on_device) {
        // This can mend growth, and equations in other units.
        Err(Error::Numerical { .. }) if (options.method, method) == (Method::Auto, Method::Lu) => {
            method = Method::Qr;
            orthant::solve(&on_device, &b_on_device)
        }
        outcome => outcome,
    };
    let values = x.map_err(|error| explain(error, a))?.to_vec()?.into_iter().map(T::into).collect();
    let x = Dense { rows: a.cols, cols: b.cols, values };
    let time = start.elapsed();
    ensure!(x.values.iter().all(|value| value.is_finite()), "the answer overflows {}", T::DTYPE);

    let norm = a.norm();
    let residuals = a.times(&x).minus(b).column_norms().into_iter().zip(x.column_norms());
    let scaled_residual =
        residuals.map(|(residual, size)| residual / norm / size / epsilon).fold(0.0, f64::max);
    Ok(Solution { method, x, time, scaled_residual })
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
        Status::IllConditioned { rcond, .. } => anyhow!(
            "A is singular to working precision, with a condition number of about {:.0e}, so the answer would have no right digit; to get it anyway, use --allow-ill-conditioned",
            1.0 / rcond
        ),
        _ => anyhow!("the factors of A overflow"),
    }
}
