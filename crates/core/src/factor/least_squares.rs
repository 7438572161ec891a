//! Least squares, pseudoinverses and ranks in one call.

use super::one_call::refined;
use crate::algorithms::probes;
use crate::backend::joint_batch;
use crate::backend::panels::PROBES;
use crate::error::call;
use crate::matrix::transfer;
use crate::{Along, Error, Field, MatRef, Matrix, PivotedQr, Qr, Result, Status, Svd, matmul};

/// The shortest X that minimises `‖A·X − B‖`, column by column, for an A of any shape and any rank.
///
/// If A has full rank once its columns or its rows are scaled, X is the one solution, by [`Qr`] and a step of iterative
/// refinement. So neither the units of an unknown nor a heavily weighted row is taken for a loss of rank. Otherwise X is
/// that of [`Svd::solve`].
///
/// ```
/// # use orthant::Matrix;
/// # let device = orthant::device("auto")?;
/// let a = Matrix::from_slice(&device, [2, 2], &[1.0f32, 1.0, 1.0, 1.0])?;
/// let b = Matrix::from_slice(&device, [2, 1], &[1.0f32, 3.0])?;
/// assert!(orthant::lstsq(&a, &b)?.to_vec()?.iter().all(|x| (x - 1.0).abs() < 1e-5));
/// # Ok::<(), orthant::Error>(())
/// ```
///
/// # Errors
/// Those of [`Svd::new`] and [`Svd::solve`].
pub fn lstsq<'a, T: Field>(a: impl Into<MatRef<'a, T>>, b: impl Into<MatRef<'a, T>>) -> Result<Matrix<T>> {
    let (a, b) = (a.into(), b.into());
    call("lstsq", || {
        let qr = Qr::deferred(a)?;
        let mut x = refined(a, b, |b| qr.solve(b))?;
        let statuses = qr.status().wait()?;
        if let Some(index) = statuses.iter().position(|&status| status == Status::NotFinite) {
            return Err(Error::Numerical { index, status: Status::NotFinite });
        }
        drop(qr);
        let mut is_left: Vec<_> = statuses.iter().map(|status| !status.is_ok()).collect();
        let mut replace = |is_chosen: &[bool], with: Matrix<T>| {
            let mask = Matrix::from_fn(a.device, [is_chosen.len(), 1, 1], |matrix, _, _| {
                u32::from(is_chosen[matrix])
            })?;
            x.update(|x| mask.expr().select(&with, x))
        };
        if is_left.contains(&true) && a.raw.rows() >= a.raw.cols() {
            let largest = a.expr().largest_part().max(Along::Rows);
            let sizes: Matrix<T::Real> = largest.clone().select(largest, 1.0).to_matrix()?;
            let of_scaled = Qr::deferred(&(a.expr() / &sizes).to_matrix::<T>()?)?.status().wait()?;
            if is_left.iter().zip(of_scaled).any(|(is_left, status)| *is_left && status.is_ok()) {
                let (weighted, errors) = with_sorted_rows(a, b, &sizes)?;
                let is_solved: Vec<_> = is_left
                    .iter()
                    .zip(errors)
                    .map(|(is_left, error)| *is_left && error < 1.0 / 32.0)
                    .collect();
                replace(&is_solved, weighted)?;
                is_left.iter_mut().zip(is_solved).for_each(|(is_left, is_solved)| *is_left &= !is_solved);
            }
        }
        if is_left.contains(&true) {
            replace(&is_left, Svd::new(a)?.solve(b)?)?;
        }
        Ok(x)
    })
}

/// With its largest rows first, and with column pivoting, QR keeps each row's own digits (Cox and Higham, 1998).
///
/// Rounding can still hide the light rows, behind heavy ones that depend on each other. So beside X it gives each
/// matrix's error on a few solutions that are known.
fn with_sorted_rows<T: Field>(
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
    sizes: &Matrix<T::Real>,
) -> Result<(Matrix<T>, Vec<f64>)> {
    let [batch, m, n] = a.raw.shape;
    let order = transfer::read_widened(sizes.view())?
        .chunks(m)
        .flat_map(|sizes| {
            let mut rows: Vec<_> = (0..m as u32).collect();
            rows.sort_by(|&one, &other| sizes[other as usize].total_cmp(&sizes[one as usize]));
            rows
        })
        .collect::<Vec<_>>();
    let order = Matrix::from_slice(a.device, [batch, 1, m], &order)?;
    let sorted = |rows: MatRef<'_, T>| {
        let mut sorted =
            Matrix::<T>::zeros(a.device, [joint_batch(batch, rows.raw.batch()), m, rows.raw.cols()])?;
        sorted.gather_rows(rows, &order).map(|()| sorted)
    };
    let mut qr = PivotedQr::deferred(&sorted(a)?)?;
    qr.allow_ill_conditioned().set_tolerance(0.0)?;
    let solve = |b: MatRef<'_, T>| refined(a, b, |b| qr.solve(&sorted(b)?));
    let units: Matrix<T::Real> = (a.expr() / sizes).norm(Along::Cols).to_matrix()?;
    let known: Matrix<T> = (probes(n, PROBES) / units.t()).to_matrix()?;
    let found = solve(matmul(a, &known)?.view())?;
    let errors: Matrix<T::Real> = ((&found - &known) * units.t()).abs().max(Along::Both).to_matrix()?;
    Ok((solve(b)?, transfer::read_widened(errors.view())?))
}

/// The pseudoinverse, by [`Svd::pinv`] with its default tolerance.
///
/// # Errors
/// Those of [`Svd::new`].
pub fn pinv<'a, T: Field>(a: impl Into<MatRef<'a, T>>) -> Result<Matrix<T>> {
    call("pinv", || Svd::new(a)?.pinv())
}

/// For each matrix, how many singular values are over `max(m, n)·ε` of the largest. For another tolerance, use [`Svd`].
///
/// # Errors
/// Those of [`Svd::new`].
pub fn rank<'a, T: Field>(a: impl Into<MatRef<'a, T>>) -> Result<Vec<usize>> {
    call("rank", || Svd::values_only(a)?.rank().wait())
}
