//! Work on quantised weights that a backend has no kernel for: a panel of the weights at a time is decoded
//! into workspace, and the dense GEMM or a copy takes it from there.

use std::ops::Range;

use crate::Result;
use crate::backend::quant::{DecodeOps, Decoded, GROUP, QuantOp, Sequence, Weights};
use crate::backend::{Backend, Format, GemmOp, Input, View, chunks};
use crate::runtime::Loan;

/// The rows of the GEMM's largest tiles. They have as many columns, or twice as many.
const TILE: usize = 128;

/// Runs `op` on `on`.
pub(crate) fn multiply(on: &dyn Backend, op: &QuantOp<'_>) -> Result<()> {
    on.try_quant_gemm(op).unwrap_or_else(|| multiply_decoded(on, op))
}

/// Makes row `i` of `to`, one matrix, the weights of row `rows[i]`.
pub(crate) fn decode_rows(
    on: &dyn Backend,
    weights: &Weights<'_>,
    rows: &[usize],
    to: View<'_>,
) -> Result<()> {
    if let Some(outcome) = on.try_decode_rows(weights, rows, to) {
        return outcome;
    }
    let panel = Panel::new(on, Decoded::EXACT, rows.len(), to.cols())?;
    let mut steps = decode_ops(on).sequence()?;
    for piece in chunks(rows.len(), panel.rows) {
        let (decoded, mut filled) = (panel.view([1, piece.len(), to.cols()]), 0);
        for run in rows[piece.clone()].chunk_by(|row, next| row + 1 == *next) {
            steps.decode(
                weights,
                run[0]..run[0] + run.len(),
                decoded.row_range(filled..filled + run.len()),
                None,
            )?;
            filled += run.len();
        }
        steps.copy(decoded, to.row_range(piece))?;
    }
    steps.commit()
}

fn decode_ops(on: &dyn Backend) -> &dyn DecodeOps {
    on.decode_ops().expect("a backend that declines quantised work can decode")
}

/// Workspace for some rows of one length and format.
struct Panel<'a> {
    loan: Loan<'a>,
    decoded: Decoded,
    rows: usize,
}

impl<'a> Panel<'a> {
    /// For as many of the `wanted` rows of `len` as the device's limit allows.
    fn new(on: &'a dyn Backend, decoded: Decoded, wanted: usize, len: usize) -> Result<Self> {
        let (ops, bytes) = (decode_ops(on), decoded.parts() * decoded.format.bytes());
        let rows = wanted.min(ops.decode_limits().bytes / bytes / len).max(1);
        // In groups, so that none is cut in two where storage is several buffers.
        let groups = (rows * (len / GROUP) * bytes).div_ceil(4);
        Ok(Self { loan: ops.decode_pool().lend(on, Format::F32, [groups, 1, GROUP])?, decoded, rows })
    }

    /// With a column for each part of an element.
    fn view(&self, [batch, rows, len]: [usize; 3]) -> View<'_> {
        View::dense(self.loan.view().memory, self.decoded.format, [batch, rows, self.decoded.parts() * len])
    }
}

/// Ranges of outputs and of each one's rows, which need at most `most` rows of an input that has `rows` a matrix.
fn pieces(
    outputs: usize,
    input: &Input<'_>,
    rows: usize,
    most: usize,
) -> impl Iterator<Item = [Range<usize>; 2]> + use<> {
    let (group, phase, matrices) = (input.group, input.phase, (most / rows).max(1));
    // Whole tiles of the GEMM, where there is room for any.
    let most = if (TILE..rows).contains(&most) { most - most % TILE } else { most };
    chunks(input.view.batch(), matrices).flat_map(move |matrices| {
        let served =
            (matrices.start * group).saturating_sub(phase)..outputs.min(matrices.end * group - phase);
        chunks(rows, most).map(move |rows| [served.clone(), rows])
    })
}

fn multiply_decoded(on: &dyn Backend, op: &QuantOp<'_>) -> Result<()> {
    let (limits, product) = (decode_ops(on).decode_limits(), &op.product);
    let (a, [batch, m, n, k], decoded) = (product.a, product.dimensions(), limits.decoded(op));
    let panel = Panel::new(on, decoded, product.b.view.batch() * n, k)?;
    let converted = (a.view.format != decoded.format || decoded.is_split)
        .then(|| Panel::new(on, decoded, a.view.batch().saturating_mul(m), k))
        .transpose()?;
    let mut steps = decode_ops(on).sequence()?;
    match &converted {
        None => multiply_panels(&mut *steps, op, &panel, limits.wave)?,
        Some(converted) => {
            for [outputs, rows] in pieces(batch, &a, m, converted.rows) {
                let piece = product.batches(outputs).block(rows, 0..n);
                let a = piece.a.map(|a| converted.view(a.shape));
                for part in 0..decoded.parts() {
                    steps.copy(
                        piece.a.view,
                        a.view.columns(part..a.view.cols()).step_by(2, decoded.parts()),
                    )?;
                }
                let piece = QuantOp { product: GemmOp { a, ..piece }, ..*op };
                multiply_panels(&mut *steps, &piece, &panel, limits.wave)?;
            }
        }
    }
    steps.commit()
}

/// The A of `op` is in the panel's format, with each element repeated for each part of a weight.
fn multiply_panels<'a>(
    steps: &mut dyn Sequence<'a>,
    op: &QuantOp<'a>,
    panel: &'a Panel<'_>,
    wave: usize,
) -> Result<()> {
    let ([batch, m, n], k, decoded) = (op.product.out.shape, op.weights.shape[2], panel.decoded);
    // A panel that is a little over a whole number of waves would leave most of the device idle for the last.
    let wave_cols = (wave / m.next_multiple_of(TILE) / (2 * TILE)).max(1) * 2 * TILE;
    let most =
        if (wave_cols..n).contains(&panel.rows) { panel.rows - panel.rows % wave_cols } else { panel.rows };
    pieces(batch, &op.product.b, n, most).try_for_each(|[outputs, cols]| {
        let product = op.product.batches(outputs).block(0..m, cols.clone());
        let (matrices, piece) = (product.b.view.batch(), QuantOp { product, ..*op });
        let rows = piece.first_row()..piece.first_row() + matrices * cols.len();
        let split = decoded.is_split.then_some(decoded.format);
        let to = View::dense(
            panel.loan.view().memory,
            split.map_or(decoded.format, |_| Format::F32),
            [1, rows.len(), k],
        );
        steps.decode(&op.weights, rows, to, split)?;
        let b = product.b.map(|_| panel.view([matrices, cols.len(), k]).t());
        steps.gemm(&GemmOp { b, epilogue: decoded.epilogue(&product), ..product })
    })
}
