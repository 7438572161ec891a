//! The test for NaNs and infinities, which may copy as it goes. It reads only the band, and costs no
//! interpreting, which is a tenth of the time of a small factorization.

use orthant_core::backend::panels::{CheckOp, NOT_FINITE};
use orthant_core::backend::{Band, Part};

use super::TRIANGLE_ROWS;
use super::info::add_failure;
use crate::memory::address;
use crate::rows::for_each_vector;
use crate::simd::{Float, Simd, prefetch};

/// A copy is cleared as far past the band as Cholesky's kernels overhang, so that old values there can't decay
/// into slow subnormals.
///
/// # Safety
/// `V` can run and fits the format, rows are contiguous, a copy doesn't conjugate, and `part` is within the matrices.
pub unsafe fn run<V: Simd>(op: &CheckOp<'_>, part: &Part) {
    let (from, band) = (op.matrices.part(part), op.band.from_corner(part[1].start, part[2].start));
    let (to, written) =
        (op.to.map(|to| to.part(part)), Band { highest: band.highest + TRIANGLE_ROWS as i64, ..band });
    let parts = from.format.parts();
    // SAFETY: the caller's promise; every range is within a row.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                // Zero times a value is NaN unless the value is finite.
                let zero = V::splat(V::Real::ZERO);
                for matrix in 0..from.batch() {
                    let mut all = zero;
                    for row in 0..from.rows() {
                        let (cols, mut own) = (band.columns(row, from.cols()), zero);
                        let start = address::<V::Real>(&from, [matrix, row, cols.start]);
                        match to.map(|to| address::<V::Real>(&to, [matrix, row, cols.start])) {
                            None => for_each_vector::<V>(
                                parts * cols.len(),
                                #[inline(always)]
                                |at, count| own = own + V::load_from(start.add(at), count) * zero,
                            ),
                            Some(to) => for_each_vector::<V>(
                                parts * written.columns(row, from.cols()).len(),
                                #[inline(always)]
                                |at, count| {
                                    prefetch(
                                        start
                                            .wrapping_offset(2 * parts as isize * from.strides[1])
                                            .wrapping_add(at),
                                    );
                                    let values = match (parts * cols.len()).saturating_sub(at) {
                                        0 => zero,
                                        left => V::load_from(start.add(at), left.min(V::LANES)),
                                    };
                                    values.store_to(to.add(at), count);
                                    own = own + values * zero;
                                },
                            ),
                        }
                        all = all + own;
                    }
                    if !all.sum().is_finite() {
                        add_failure(&op.info, part[0].start + matrix, NOT_FINITE);
                    }
                }
            },
        );
    }
}
