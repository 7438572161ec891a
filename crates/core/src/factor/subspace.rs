//! Subspace iteration for a few of the largest singular values.

use crate::algorithms::evaluate::assign;
use crate::algorithms::probes;
use crate::matrix::transfer;
use crate::{Along, Field, Gemm, MatRef, Matrix, Qr, Result, Svd, matmul};

/// An orthonormal basis Q that holds the `k` leading left singular vectors of `a`, after the SVD of `Aᴴ·Q`. It gives
/// nothing if the whole SVD would be about as quick, or must say what is wrong with A.
pub fn dominant<T: Field>(a: MatRef<'_, T>, k: usize) -> Result<Option<(Svd<T>, Matrix<T>)>> {
    let [batch, m, n] = a.raw.shape;
    let width = (2 * k).max(k + 16).next_multiple_of(16);
    // Two steps take about as long as the whole SVD does for each `width` of its values.
    let mut steps_left = 2 * (m.min(n) / width);
    if steps_left < 8 || batch == 0 {
        return Ok(None);
    }
    let start = Matrix::<T>::zeros(a.device, [n, width])?;
    assign(&*a.device.0, &(probes(n, width) / (n as f64).sqrt()), start.view().raw)?;
    let tolerance = 4.0 * (m.max(n) as f64).sqrt() * a.raw.format.real().epsilon();
    let basis_of = |vectors: &Matrix<T>| Qr::deferred(vectors)?.thin_q();
    let (mut images, mut last_error, mut steps) = (matmul(a, &start)?, None, 1);
    loop {
        // A test costs more than a step, so there is one only when the error should have fallen enough.
        for _ in 1..steps {
            // Each column is near a singular vector, so its own rounding is all that it suffers, and one QR is enough.
            images.update(|images| {
                let largest = images.clone().largest_part().max(Along::Both);
                images / largest.clone().select(largest, 1.0)
            })?;
            Gemm::new(a, &basis_of(&matmul(a.adjoint(), &images)?)?).run(&mut images)?;
        }
        let basis = basis_of(&images)?;
        let svd = Svd::deferred(&matmul(a.adjoint(), &basis)?)?;
        Gemm::new(a, svd.u()?).run(&mut images)?;
        let (left, values) =
            (matmul(&basis, svd.vt()?.block(..k, ..)?.adjoint())?, svd.values()?.block(.., ..k)?);
        let residuals = (images.block(.., ..k)? - &left * values).norm(Along::Cols).max(Along::Both);
        let errors: Matrix<T::Real> =
            residuals.clone().select(residuals / values.block(.., ..1)?, 0.0).to_matrix()?;
        let errors = transfer::read_widened(errors.view())?;
        let error = errors
            .into_iter()
            .fold(0.0, |most: f64, own| if own.is_nan() { f64::INFINITY } else { most.max(own) });
        if error <= tolerance {
            return Ok(Some((svd, basis)));
        }
        steps_left = steps_left.saturating_sub(steps);
        let needed =
            last_error.map_or(2.0, |last: f64| steps as f64 * (tolerance / error).ln() / (error / last).ln());
        if !(0.0..steps_left as f64).contains(&needed) || error.is_infinite() {
            return Ok(None);
        }
        (last_error, steps) = (Some(error), (needed.ceil() as usize).max(2));
    }
}
