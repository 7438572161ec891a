//! Gathers and scatters of rows between any formats, and the search for each row's largest values.

use std::ptr::NonNull;

use super::evaluate::assign;
use super::in_parts;
use crate::backend::quant::Weights;
use crate::backend::{Backend, Format, HostPointer, Input, Memory, View, chunks};
use crate::{Along, Expr, Result};

/// The quantised rows that are decoded together.
const DECODED_ROWS: usize = 1024;

/// Gives each matrix of `to` its own from `from`.
pub fn copy_grouped(on: &dyn Backend, from: Input<'_>, to: View<'_>) -> Result<()> {
    in_parts(on, to, from.copies_to(to), |(from, to)| on.copy(from, to))
}

/// Makes row `i` of `out` the row of `table` that row `i` of `indices` names.
pub fn gather(on: &dyn Backend, table: View<'_>, indices: View<'_>, out: View<'_>) -> Result<()> {
    if out.is_empty() || table.is_empty() {
        return super::fill(on, f64::NAN, out);
    }
    let [table, indices] = [table, indices].map(|view| Input::new(view, out.batch()));
    if table.view.format == out.format {
        return super::gather_rows(on, table, indices, out);
    }
    let unconverted = on.workspace().lend(on, table.view.format, out.shape)?;
    on.gather_rows(table, indices, unconverted.view())?;
    on.copy(unconverted.view(), out)
}

/// Like [`gather`], from quantised weights.
pub fn gather_quantised(
    on: &dyn Backend,
    table: &Weights<'_>,
    indices: View<'_>,
    out: View<'_>,
) -> Result<()> {
    if out.is_empty() || table.shape.contains(&0) {
        return super::fill(on, f64::NAN, out);
    }
    let (matrices, indices) =
        (Input::new(table.as_if_decoded(), out.batch()), Input::new(indices, out.batch()));
    let parts =
        (0..out.batch()).flat_map(|matrix| chunks(out.rows(), DECODED_ROWS).map(move |rows| (matrix, rows)));
    in_parts(on, out, parts, |(matrix, rows)| {
        let own = indices.serving(&(matrix..matrix + 1)).view.row_range(rows.clone());
        let (first, out) =
            (matrices.matrix_for(matrix) * table.shape[1], out.batches(matrix..matrix + 1).row_range(rows));
        match own.memory {
            Memory::Host(_) => decode_by_host_indices(on, table, first, own, out),
            Memory::Device(_) => decode_gathered_blocks(on, table, first, own, out),
        }
    })
}

/// The table's matrix starts at its row `first`.
fn decode_by_host_indices(
    on: &dyn Backend,
    table: &Weights<'_>,
    first: usize,
    indices: View<'_>,
    out: View<'_>,
) -> Result<()> {
    let (mut read, last) = ([0u32; DECODED_ROWS], table.shape[1] - 1);
    on.copy(
        indices,
        View::dense(Memory::Host(HostPointer(NonNull::from(&mut read).cast())), Format::U32, indices.shape),
    )?;
    let rows = read.map(|index| first + last.min(index as usize));
    super::quant_gemm::decode_rows(on, table, &rows[..out.rows()], out)?;
    let mut missing = (0..out.rows()).filter(|&row| read[row] as usize > last);
    missing.try_for_each(|row| super::fill(on, f64::NAN, out.row_range(row..row + 1)))
}

/// A GPU keeps each row's blocks together, so they are gathered as they are. A missing row's scales are NaN.
fn decode_gathered_blocks(
    on: &dyn Backend,
    table: &Weights<'_>,
    first: usize,
    indices: View<'_>,
    out: View<'_>,
) -> Result<()> {
    fn as_rows(blocks: View<'_>) -> View<'_> {
        let len = blocks.rows() * blocks.cols();
        View { shape: [1, blocks.batch(), len], strides: [0, len as isize, 1], ..blocks }
    }
    let gathered = |stored: View<'_>| {
        let loan = on.workspace().lend(on, stored.format, [out.rows(), stored.rows(), stored.cols()])?;
        let matrix = as_rows(stored.batches(first..first + table.shape[1]));
        on.gather_rows(matrix.into(), indices.into(), as_rows(loan.view())).map(|()| loan)
    };
    let (codes, scales) = (gathered(table.codes)?, gathered(table.scales)?);
    let weights = Weights { shape: out.shape, codes: codes.view(), scales: scales.view(), ..*table };
    let in_order: [usize; DECODED_ROWS] = std::array::from_fn(|row| row);
    super::quant_gemm::decode_rows(on, &weights, &in_order[..out.rows()], out)
}

/// Adds each of `rows` to the row of `out` that `indices` names.
pub fn scatter_add(on: &dyn Backend, rows: View<'_>, indices: View<'_>, out: View<'_>) -> Result<()> {
    if out.is_empty() || rows.is_empty() {
        return Ok(());
    }
    // Sums that were rounded to 16 bits after each row would soon stop growing.
    let widened = |view: View<'_>| {
        let loan = on.workspace().lend(on, Format::F32, view.shape)?;
        on.copy(view, loan.view()).map(|()| loan)
    };
    let [wide_rows, wide_out] =
        [rows, out].map(|view| view.format.is_half().then(|| widened(view)).transpose());
    let (wide_rows, wide_out) = (wide_rows?, wide_out?);
    let [rows, indices] = [wide_rows.as_ref().map_or(rows, |loan| loan.view()), indices]
        .map(|view| Input::new(view, out.batch()));
    on.scatter_add_rows(rows, indices, wide_out.as_ref().map_or(out, |loan| loan.view()))?;
    wide_out.map_or(Ok(()), |sums| on.copy(sums.view(), out))
}

/// Each round finds the largest of the values that rank after the last round's, and then the first place of it.
pub fn top_k(on: &dyn Backend, from: &Expr<'_>, values: View<'_>, indices: View<'_>) -> Result<()> {
    if values.is_empty() {
        return Ok(());
    }
    // Every round must compare the very same numbers, so they are computed once.
    let (real, [batch, rows, k]) = (values.format.real().format(), values.shape);
    let lend = |format, cols| on.workspace().lend(on, format, [batch, rows, cols]);
    let (all, best, places) = (lend(real, from.shape[2])?, lend(real, k)?, lend(Format::U32, k)?);
    assign(on, from, all.view())?;
    let x = || Expr::of(all.view());
    let [value, place] =
        [&best, &places].map(|found| move |round: usize| found.view().columns(round..round + 1));
    let equals = |round| {
        x().ne(x()).select(Expr::of(value(round)).ne(Expr::of(value(round))), x().eq(Expr::of(value(round))))
    };
    let is_left = |round: usize| {
        let Some(last) = round.checked_sub(1) else { return Expr::from(1.0) };
        let is_later = Expr::iota([1, from.shape[2]], 0, [0, 1]).gt(Expr::of(place(last)));
        // A NaN is not at least any number, and ranks before them all.
        equals(last).select(is_later, x().eq(x()) - x().ge(Expr::of(value(last))))
    };
    for round in 0..k {
        assign(on, &is_left(round).select(x(), f64::NEG_INFINITY).max(Along::Rows), value(round))?;
        assign(on, &(is_left(round) * equals(round)).argmax(Along::Rows), place(round))?;
    }
    in_parts(on, values, [(best.view(), values), (places.view(), indices)].into_iter(), |(from, to)| {
        on.copy(from, to)
    })
}
