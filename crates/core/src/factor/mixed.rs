//! Mixed-precision iterative refinement: a double-precision solve with single-precision factors, as in LAPACK's `dsgesv`.

use crate::algorithms::probes;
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
    let pays = || {
        fits && (a.raw.batch() == 1 || a.raw.batch() == b.raw.batch())
            && n >= LEAST_ORDER
            && n >= a.device.0.least_mixed_order()
    };
    let outcome = match T::DTYPE {
        DType::F64 if pays() => refine::<T, f32>(a, b),
        DType::C64 if pays() => refine::<T, c32>(a, b),
        _ => return Ok(None),
    };
    match outcome {
        Ok(Some(_)) => log::debug!("refined a solve of order {n} from single precision"),
        Err(Error::OutOfMemory { .. }) => return Ok(None),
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

/// B with one more column, which is pseudo-random in the units of each equation. If A is singular, B may have a solution,
/// but that column has none.
fn with_probe<T: Field>(sizes: &Matrix<f32>, b: MatRef<'_, T>) -> Result<Matrix<T>> {
    let [batch, n, cols] = b.raw.shape;
    let units: Matrix<f64> = converted(sizes.expr().max(Along::Rows).to_matrix::<f32>()?.view())?;
    let mut both = Matrix::allocate(sizes.device(), [batch, n, cols + 1].into(), Contents::Any)?;
    both.block_mut(.., ..cols)?.copy_from(b)?;
    both.block_mut(.., cols..)?.assign(probes(n, 1) * &units)?;
    Ok(both)
}

/// It gives nothing if the error stalls above double precision's rounding.
fn refine<T: Field, Single: Field>(a: MatRef<'_, T>, b: MatRef<'_, T>) -> Result<Option<Matrix<T>>> {
    let (mut lu, sizes) = {
        let single: Matrix<Single> = converted(a)?;
        (Lu::deferred(&single)?, single.expr().largest_part().to_matrix::<f32>()?)
    };
    // The estimate would refuse matrices that refinement can solve. A singular one is found by the probe.
    let (lu, cols) = (lu.allow_ill_conditioned(), b.raw.cols());
    let b = with_probe(&sizes, b)?;
    let solve = |residual: &Matrix<T>| {
        let scale = column_sizes(residual)?;
        let scaled: Matrix<T> = (residual.expr() / &scale).to_matrix()?;
        let mut x: Matrix<T> = converted(lu.solve(&converted::<_, Single>(scaled.view())?)?.view())?;
        x.update(|x| x * &scale).map(|()| x)
    };
    let mut x = solve(&b)?;
    let (mut residual, mut last) = (Matrix::zeros(a.device, x.shape())?, 1.0);
    loop {
        Gemm::new(a, &x).alpha(-1.0).residual(&b).run(&mut residual)?;
        let error = backward_error(&sizes, b.view(), [&x, &residual])?;
        log::debug!("the backward error is {error:e}");
        if error <= f64::EPSILON || error * LEAST_GAIN > last {
            // The residual's own rounding can keep it at a few ε.
            return (error <= 8.0 * f64::EPSILON).then(|| x.block(.., ..cols)?.to_matrix()).transpose();
        }
        let correction = solve(&residual)?;
        x.update(|x| x + &correction)?;
        last = error;
    }
}
