//! Products in which each row of A chooses its own matrix of B, as in a mixture of experts.
//!
//! A few rows are a batch of GEMVs. More are sorted into tiles that share a matrix, so that it is read once for each tile.
//! Every shape depends on the sizes alone, and so the host never waits for the indices.

use super::evaluate::assign;
use super::{in_parts, poisoning, quant_gemm, rows};
use crate::backend::quant::{QuantOp, Weights};
use crate::backend::select::{SelectOp, SortOp};
use crate::backend::{Backend, Epilogue, Format, GemmOp, Input, View, chunks};
use crate::runtime::Loan;
use crate::{Expr, Result};

/// The rows that are sorted together, and the elements that those have in A or in the output.
const MOST_SORTED: [usize; 2] = [1 << 15, 1 << 26];
/// The weights that are copied at once where a backend can't select, unless one matrix has more.
const MOST_GATHERED: usize = 1 << 24;

/// `op` is one product, but for B's batch. `indices` is one column, with an index for each row.
pub fn multiply(
    on: &dyn Backend,
    op: &GemmOp<'_>,
    weights: Option<Weights<'_>>,
    indices: View<'_>,
) -> Result<()> {
    let ([_, m, n, k], choices) = (op.dimensions(), op.b.view.batch());
    // A matrix that is repeated is named once.
    let b = Input::from(if op.b.view.strides[0] == 0 { op.b.view.batches(0..1) } else { op.b.view });
    let most_rows = (MOST_SORTED[1] / n.max(k)).clamp(1, MOST_SORTED[0]);
    in_parts(on, op.out, chunks(m, most_rows), |rows| {
        let (indices, product) = (indices.row_range(rows.clone()), GemmOp { b, ..op.block(rows, 0..n) });
        let all = SelectOp { product, weights, selection: indices };
        let tile = tile_height(on, &all).filter(|_| k > 0 && b.view.batch() == choices);
        match tile.map(|tile| sorted(on, &all, tile)).transpose()? {
            Some(true) => Ok(()),
            _ => row_by_row(on, &all, choices),
        }
    })
}

/// Nothing, if too few rows share a matrix for sorting to pay.
fn tile_height(on: &dyn Backend, op: &SelectOp<'_>) -> Option<usize> {
    let (rows, choices) = (op.product.out.rows(), op.product.b.view.batch());
    if on.is_host() {
        // It joins neighbouring tiles itself.
        return (rows > 1 && choices <= 64 * rows).then_some(1);
    }
    // Quantised weights are selected only by their GEMV.
    let most = if op.weights.is_some() { 8 } else { 128 };
    (rows > choices).then(|| (3 * rows).div_ceil(2 * choices).next_power_of_two().min(most))
}

fn row_by_row(on: &dyn Backend, all: &SelectOp<'_>, choices: usize) -> Result<()> {
    fn as_batch(view: View<'_>) -> View<'_> {
        view.with_axes([1, 0, 2])
    }
    let (product @ GemmOp { a, out, epilogue, .. }, indices) = (all.product, all.selection);
    let epilogue = epilogue.map(|term| term.map(as_batch));
    let product = GemmOp { a: a.map(as_batch), out: as_batch(out), epilogue, ..product };
    let op = SelectOp { product, selection: as_batch(indices), ..*all };
    in_parts(on, out, [true, false].into_iter(), |is_first| match is_first {
        true if a.view.cols() == 0 => on.gemm(&op.with_matrix(0, 0..out.rows())),
        true => selected(on, &op),
        false => assign(on, &Expr::of(indices).lt(choices as f64).select(Expr::of(out), f64::NAN), out),
    })
}

/// It gives false, with nothing written, if the backend can't sort these indices.
fn sorted(on: &dyn Backend, all: &SelectOp<'_>, tile: usize) -> Result<bool> {
    let (GemmOp { a, b, out, epilogue, .. }, [_, m, n, k]) = (all.product, all.product.dimensions());
    let (choices, lend) =
        (b.view.batch(), |format, rows, cols| on.workspace().lend(on, format, [1, rows, cols]));
    let tiles = m / tile + choices;
    let (selection, sources, slots) =
        (lend(Format::U32, 1, tiles)?, lend(Format::U32, 1, tiles * tile)?, lend(Format::U32, 1, m)?);
    let [selection, sources, slots] = [&selection, &sources, &slots].map(Loan::view);
    let sort = SortOp { indices: all.selection, choices, tile, selection, sources, slots };
    if on.try_sort_rows(&sort).transpose()?.is_none() {
        return Ok(false);
    }
    let (is_plain, real) = (epilogue.only_scales() && epilogue.beta == 0.0, out.format.real().format());
    let (inputs, sums) = (
        lend(a.view.format, tiles * tile, k)?,
        lend(if is_plain { out.format } else { real }, tiles * tile, n)?,
    );
    rows::gather(on, a.view, sources.t(), inputs.view())?;
    let [tiled_inputs, tiled_sums] = [&inputs, &sums].map(|loan| loan.view().tiles(tiles, tile).0);
    let product = GemmOp {
        a: tiled_inputs.into(),
        out: tiled_sums,
        epilogue: Epilogue::scaled(epilogue.alpha, 0.0),
        ..all.product
    };
    selected(on, &SelectOp { product, selection: selection.with_axes([2, 0, 1]), ..*all })?;
    if is_plain {
        return rows::gather(on, sums.view(), slots.t(), out).map(|()| true);
    }
    let unsorted = lend(real, m, n)?;
    rows::gather(on, sums.view(), slots.t(), unsorted.view())?;
    assign(on, &finished(unsorted.view(), &epilogue, out), out).map(|()| true)
}

/// All of the epilogue but alpha.
fn finished<'a>(sums: View<'a>, epilogue: &Epilogue<'a>, out: View<'a>) -> Expr<'a> {
    let Epilogue { alpha: _, beta, bias, activation, gate, residual } = *epilogue;
    let [bias, gate, residual] = [bias, gate, residual].map(|term| term.map(|term| Expr::of(term.view)));
    let old = (beta != 0.0).then(|| Expr::of(out) * beta);
    let value = old.into_iter().chain(bias).fold(Expr::of(sums), |value, term| value + term);
    let value = activation.into_iter().fold(value, Expr::activated);
    residual
        .into_iter()
        .fold(gate.into_iter().fold(value, |value, gate| value * gate), |value, term| value + term)
}

/// Where the backend declines, each output gets a copy of its matrix.
fn selected(on: &dyn Backend, op: &SelectOp<'_>) -> Result<()> {
    if let Some(outcome) = on.try_selected_gemm(op) {
        return poisoning(on, op.product.out, outcome);
    }
    let [_, _, n, k] = op.product.dimensions();
    in_parts(on, op.product.out, op.pieces(MOST_GATHERED / n.saturating_mul(k)), |piece| {
        let (product, count, indices) =
            (piece.product, piece.selection.batch(), piece.selection.with_axes([1, 0, 2]));
        // A row's place in its matrix becomes the batch, so that a matrix is what an index names.
        let gather = |from: View<'_>, to: View<'_>| {
            rows::gather(on, from.with_axes([1, 0, 2]), indices, to.with_axes([1, 0, 2]))
        };
        let Some(quantised @ QuantOp { weights, .. }) = piece.quantised() else {
            let b = product.b.view;
            let axes = if b.runs_along_rows() { [0, 1, 2] } else { [0, 2, 1] };
            let stored = b.with_axes(axes);
            let copies = on.workspace().lend(on, b.format, [count, stored.rows(), stored.cols()])?;
            gather(stored, copies.view())?;
            return on.gemm(&GemmOp { b: copies.view().with_axes(axes).into(), ..product });
        };
        let lend = |blocks: View<'_>| {
            on.workspace().lend(on, blocks.format, [count * n, blocks.rows(), blocks.cols()])
        };
        let (codes, scales) = (lend(weights.codes)?, lend(weights.scales)?);
        let weights = Weights { shape: [count, n, k], codes: codes.view(), scales: scales.view(), ..weights };
        let copied =
            QuantOp { product: GemmOp { b: weights.as_if_decoded().t().into(), ..product }, weights };
        quantised.stored().into_iter().zip(copied.stored()).try_for_each(|(from, to)| gather(from, to))?;
        quant_gemm::multiply(on, &copied)
    })
}
