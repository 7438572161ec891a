//! Mixed-precision iterative refinement: a double-precision solve with single-precision factors, as in LAPACK's `dsgesv`.

use crate::backend::Contents;
use crate::{Along, DType, Error, Field, Gemm, Lu, MatRef, Matrix, Result, c32};

/// Each step must divide the error by this. More steps would cost what the factors saved.
const LEAST_GAIN: f64 = 4.0;
/// No device gains below this, and so none is asked.
const LEAST_ORDER: usize = 256;
/// Each right-hand side is solved for several times, so there may be one for this many rows.
const ROWS_A_COLUMN: usize = 64;

/// The X of `A·X = B`, if this is likely to be the quicker way and it reaches double precision.
pub fn solve<T: Field>(a: MatRef<'_, T>, b: MatRef<'_, T>) -> Result<Option<Matrix<T>>> {
    let n = a.raw.rows();
    let fits = a.raw.cols() == n && b.raw.rows() == n && (1..=n / ROWS_A_COLUMN).contains(&b.raw.cols());
    let pays = || fits && n >= LEAST_ORDER && n >= a.device.0.least_mixed_order();
    let outcome = match T::DTYPE {
        DType::F64 if pays() => refine::<T, f32>(a, b),
        DType::C64 if pays() => refine::<T, c32>(a, b),
        _ => return Ok(None),
    };
    match outcome {
        Ok(Some(_)) => log::debug!("refined a solve of order {n} from single precision"),
        Err(Error::Numerical { .. } | Error::OutOfMemory { .. }) => return Ok(None),
        _ => {}
    }
    outcome
}

fn converted<T: Field, U: Field>(from: MatRef<'_, T>) -> Result<Matrix<U>> {
    let mut to = Matrix::allocate(from.device, from.shape(), Contents::Any)?;
    to.copy_from(from).map(|()| to)
}

/// For each column, its largest part, or 1 if it is all zeros. Divided by that, it is within single precision's range.
fn column_sizes<T: Field>(of: &Matrix<T>) -> Result<Matrix<f64>> {
    let largest = of.expr().largest_part().max(Along::Cols);
    largest.clone().select(largest, 1.0).to_matrix()
}

/// The componentwise backward error of Oettli and Prager: the most of `|r| / (|A|·|x| + |b|)`. A NaN counts as infinite.
fn backward_error<T: Field>(
    sizes: &Matrix<f32>,
    b: MatRef<'_, T>,
    [x, residual]: [&Matrix<T>; 2],
) -> Result<f64> {
    // On this scale no sum overflows, and an underflow only adds to the error.
    let scale: Matrix<f64> = (column_sizes(x)?.expr() * sizes.shape().cols() as f64).to_matrix()?;
    let mut sums = Matrix::<f32>::zeros(b.device, x.shape())?;
    let scaled: Matrix<f64> = (x.expr().largest_part() / &scale).to_matrix()?;
    Gemm::new(sizes, &converted::<_, f32>(scaled.view())?).run(&mut sums)?;
    let sums: Matrix<f64> = converted(sums.view())?;
    let (error, bound) = (residual.expr().largest_part(), sums.expr() * &scale + b.expr().largest_part());
    let ratio = bound.clone().lt(f64::INFINITY).select(error.clone() / bound, f64::INFINITY);
    let errors: Matrix<f64> = error.select(ratio, 0.0).max(Along::Both).to_matrix()?;
    Ok(errors
        .to_vec()?
        .into_iter()
        .fold(0.0, |most, error| if error.is_nan() { f64::INFINITY } else { most.max(error) }))
}

/// It gives nothing if the error stalls above double precision's rounding.
fn refine<T: Field, Single: Field>(a: MatRef<'_, T>, b: MatRef<'_, T>) -> Result<Option<Matrix<T>>> {
    // The factors' own check of their condition keeps a singular A with a consistent B from passing.
    let (lu, sizes) = {
        let single: Matrix<Single> = converted(a)?;
        (Lu::new(&single)?, single.expr().largest_part().to_matrix::<f32>()?)
    };
    let solve = |residual: &Matrix<T>| {
        let scale = column_sizes(residual)?;
        let scaled: Matrix<T> = (residual.expr() / &scale).to_matrix()?;
        let mut x: Matrix<T> = converted(lu.solve(&converted::<_, Single>(scaled.view())?)?.view())?;
        x.update(|x| x * &scale).map(|()| x)
    };
    let mut x = solve(&b.to_matrix()?)?;
    let (mut residual, mut last) = (Matrix::zeros(a.device, x.shape())?, 1.0);
    loop {
        Gemm::new(a, &x).alpha(-1.0).residual(b).run(&mut residual)?;
        let error = backward_error(&sizes, b, [&x, &residual])?;
        log::debug!("the backward error is {error:e}");
        if error <= f64::EPSILON || error * LEAST_GAIN > last {
            // The residual's own rounding can keep it at a few ε.
            return Ok((error <= 8.0 * f64::EPSILON).then_some(x));
        }
        let correction = solve(&residual)?;
        x.update(|x| x + &correction)?;
        last = error;
    }
}
