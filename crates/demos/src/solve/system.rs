//! Solves a system on a device, and judges the answer.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use orthant::{Along, Cholesky, DType, Device, Error, Field, Lu, Matrix, Qr, Status, Svd, c32, c64};

use super::Dense;

/// A factorization to solve with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Method {
    /// Cholesky if A is symmetric or Hermitian and positive definite, LU if it is square, QR if it has full rank, and otherwise the SVD
    Auto,
    /// LU with partial pivoting
    Lu,
    /// Cholesky, for a symmetric or Hermitian positive definite A
    Cholesky,
    /// QR: least squares for a tall A, and the shortest solution for a wide one
    Qr,
    /// The SVD: the shortest least-squares solution, at any rank
    Svd,
}

/// An answer, and how well it fits.
#[derive(Debug)]
pub struct Solution {
    /// The method that gave it.
    pub method: Method,
    /// A's rank, if the SVD was taken.
    pub rank: Option<usize>,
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
    /// The type to compute in: `f32` or `f64`, or for complex matrices `c32` or `c64`.
    pub dtype: DType,
    /// The factorization.
    pub method: Method,
    /// Whether to solve even if the answer may have no right digit.
    pub allows_ill_conditioned: bool,
}

/// The X of `A·X = B`.
pub fn solve(device: &Device, options: Options, a: &Dense, b: &Dense) -> Result<Solution> {
    let (single, double) = (f32::EPSILON.into(), f64::EPSILON);
    match options.dtype {
        DType::F32 => solve_in(
            device,
            options,
            [a, b],
            |value| value.re as f32,
            |value| f64::from(value).into(),
            single,
        ),
        DType::F64 => solve_in(device, options, [a, b], |value| value.re, c64::from, double),
        DType::C32 => {
            let round = |value: c64| c32::new(value.re as f32, value.im as f32);
            solve_in(
                device,
                options,
                [a, b],
                round,
                |value| c64::new(value.re.into(), value.im.into()),
                single,
            )
        }
        _ => solve_in(device, options, [a, b], |value| value, |value| value, double),
    }
}

/// The method that answers, X, and A's rank if that was worked out.
type Answer<T> = (Method, Matrix<T>, Option<usize>);

/// By `method`. Where the user left the choice open, a refusal leads to the next method.
fn answer<T: Field>(
    method: Method,
    options: Options,
    a: &Matrix<T>,
    b: &Matrix<T>,
) -> orthant::Result<Answer<T>> {
    macro_rules! solved {
        ($type:ident) => {
            $type::new(a).and_then(|mut factors| {
                if options.allows_ill_conditioned {
                    factors.allow_ill_conditioned();
                }
                Ok((Method::$type, factors.solve(b)?, None))
            })
        };
    }
    let outcome = match method {
        Method::Lu => solved!(Lu),
        Method::Auto | Method::Cholesky => solved!(Cholesky),
        Method::Qr => solved!(Qr),
        Method::Svd => Svd::new(a).and_then(|svd| Ok((method, svd.solve(b)?, Some(svd.rank().wait()?[0])))),
    };
    if options.method != Method::Auto || !matches!(outcome, Err(Error::Numerical { .. })) {
        return outcome;
    }
    match method {
        Method::Auto => answer(Method::Lu, options, a, b),
        // This can mend growth, and equations in other units.
        Method::Lu => Ok((Method::Qr, orthant::solve(a, b)?, None)),
        _ => {
            let (x, by_svd) = (
                orthant::lstsq(a, b)?,
                answer(Method::Svd, Options { method: Method::Svd, ..options }, a, b)?,
            );
            // They differ only if weighted rows, and not a loss of rank, made QR refuse.
            let differs = x.expr().ne(&by_svd.1).max(Along::Both).to_matrix::<u32>()?.to_vec()? == [1];
            Ok(if differs { (Method::Qr, x, None) } else { by_svd })
        }
    }
}

fn solve_in<T: Field>(
    device: &Device,
    options: Options,
    [a, b]: [&Dense; 2],
    round: fn(c64) -> T,
    widen: fn(T) -> c64,
    epsilon: f64,
) -> Result<Solution> {
    let upload = |name: &str, matrix: &Dense| {
        let beyond = matrix.values.iter().find(|&&value| !widen(round(value.into())).is_finite());
        ensure!(beyond.is_none(), "{name} holds {:e}, which is beyond {}", beyond.unwrap_or(&0.0), T::DTYPE);
        Ok(Matrix::from_fn(device, [matrix.rows, matrix.cols], |_, row, col| round(matrix.at(row, col)))?)
    };
    let (method, on_device) = (applicable(options.method, a)?, upload("A", a)?);
    device.finish().wait()?;

    let start = Instant::now();
    let (method, x, rank) =
        answer(method, options, &on_device, &upload("B", b)?).map_err(|error| explain(error, a))?;
    let values = x.to_vec()?;
    let x = Dense::from_fn(a.cols, b.cols, a.is_complex || b.is_complex, |row, col| {
        widen(values[row * b.cols + col])
    });
    let time = start.elapsed();
    ensure!(x.values.iter().all(|value| value.is_finite()), "the answer overflows {}", T::DTYPE);

    let norm = a.norm();
    let residuals = a.times(&x).minus(b).column_norms().into_iter().zip(x.column_norms());
    let scaled_residual =
        residuals.map(|(residual, size)| residual / norm / size / epsilon).fold(0.0, f64::max);
    Ok(Solution { method, rank, x, time, scaled_residual })
}

/// `method`, if it applies to `a`. `Auto` is left only where Cholesky is worth a try.
fn applicable(method: Method, a: &Dense) -> Result<Method> {
    let Dense { rows, cols, .. } = a;
    ensure!(
        rows == cols || matches!(method, Method::Auto | Method::Qr | Method::Svd),
        "A is {rows}×{cols}, and only qr and svd take a matrix that is not square"
    );
    match (method, if rows == cols { a.asymmetry() } else { None }) {
        (Method::Auto, _) if rows != cols => Ok(Method::Qr),
        (Method::Auto, Some(_)) => Ok(Method::Lu),
        (Method::Cholesky, Some([row, col])) => Err(anyhow!(
            "cholesky needs a {} A, but row {}, column {} differs from its mirror image",
            if a.is_complex { "Hermitian" } else { "symmetric" },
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
        Status::NoConvergence => anyhow!("the SVD of A did not converge"),
        _ => anyhow!("the factors of A overflow"),
    }
}
