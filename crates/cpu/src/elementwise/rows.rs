//! Gathers and scatters of rows. Each function needs that its views are checked, and that `part` is within `out`.

use orthant_core::backend::{Input, Part, Stored, View};
use orthant_core::with_stored_type;

use crate::memory::address;
use crate::simd::{Float, Simd};

unsafe fn index(indices: &Input<'_>, matrix: usize, row: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { *address::<u32>(&indices.view, [indices.matrix_for(matrix), row, 0]) as usize }
}

pub unsafe fn gather(table: Input<'_>, indices: Input<'_>, out: View<'_>, part: &Part) {
    // SAFETY: the caller's promise.
    with_stored_type!(out.format, T => unsafe { gather_as::<T>(table, indices, out, part) });
}

unsafe fn gather_as<T: Stored>(
    table: Input<'_>,
    indices: Input<'_>,
    out: View<'_>,
    [matrices, rows, cols]: &Part,
) {
    let (from_step, to_step) = (table.view.strides[2], out.strides[2]);
    for matrix in matrices.clone() {
        for row in rows.clone() {
            let to = address::<T>(&out, [matrix, row, cols.start]);
            // SAFETY: the caller's promise; the table is read only at an index within it.
            unsafe {
                let source = index(&indices, matrix, row);
                if source >= table.view.rows() {
                    (0..cols.len() as isize).for_each(|col| to.offset(col * to_step).write_bytes(0xff, 1));
                    continue;
                }
                let from = address::<T>(&table.view, [table.matrix_for(matrix), source, cols.start]);
                if [from_step, to_step] == [1; 2] && cols.len() > 4 {
                    to.copy_from_nonoverlapping(from, cols.len());
                } else {
                    (0..cols.len() as isize)
                        .for_each(|col| *to.offset(col * to_step) = *from.offset(col * from_step));
                }
            }
        }
    }
}

/// `V` can run and fits the formats. `part` is whole columns of one matrix.
pub unsafe fn scatter_add<V: Simd>(
    from: Input<'_>,
    indices: Input<'_>,
    out: View<'_>,
    [matrices, _, cols]: &Part,
) {
    let (matrix, from_step, to_step) = (matrices.start, from.view.strides[2], out.strides[2]);
    let row_of = |row: usize| address::<V::Real>(&out, [matrix, row, cols.start]);
    // SAFETY: the caller's promise; `out` is written only at an index within it.
    unsafe {
        V::enable(
            #[inline(always)]
            || {
                for row in 0..from.view.rows() {
                    let target = index(&indices, matrix, row);
                    if target >= out.rows() {
                        for to in (0..out.rows()).map(row_of) {
                            (0..cols.len() as isize).for_each(|col| *to.offset(col * to_step) = V::Real::NAN);
                        }
                        return;
                    }
                    let (to, own) = (
                        row_of(target),
                        address::<V::Real>(&from.view, [from.matrix_for(matrix), row, cols.start]),
                    );
                    for col in 0..cols.len() as isize {
                        *to.offset(col * to_step) = *to.offset(col * to_step) + *own.offset(col * from_step);
                    }
                }
            },
        );
    }
}
