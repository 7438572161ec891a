//! How the GPU backends run many rows against quantised weights: a panel of the weights at a time is decoded
//! into workspace, and the tuned GEMM takes it from there.

use std::ops::Range;

use crate::Result;
use crate::backend::quant::{GROUP, QuantOp, Weights};
use crate::backend::{Backend, Format, GemmOp, Input, View, chunks};
use crate::runtime::{Loan, Pool};

/// The rows of the GEMM's largest tiles. They have as many columns, or twice as many.
const TILE: usize = 128;

/// Fills a dense matrix, at the start of its storage or whole rows into it, with some lines of the weights.
pub type Decode<'a> = &'a dyn Fn(&Weights<'_>, Range<usize>, View<'_>) -> Result<()>;

/// A backend's means.
pub struct Panels<'a> {
    /// It multiplies and copies.
    pub on: &'a dyn Backend,
    /// The workspace.
    pub pool: &'a Pool,
    /// The most that a panel takes, and a converted piece of A. Each has at least one row.
    pub bytes: usize,
    /// The outputs that the GEMM's largest tiles cover when each processor has its share of them at once.
    pub wave: usize,
    /// The 16-bit formats that the GEMM is faster in, the one with the widest range first.
    pub fast_formats: &'a [Format],
    /// It takes `f32`, and the `fast_formats`.
    pub decode: Decode<'a>,
}

/// Room for some rows of one length and format.
struct Rows<'a> {
    loan: Loan<'a>,
    format: Format,
    count: usize,
}

impl Rows<'_> {
    fn view(&self, shape: [usize; 3]) -> View<'_> {
        View::dense(self.loan.view().memory, self.format, shape)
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

impl Panels<'_> {
    fn rows(&self, format: Format, wanted: usize, len: usize) -> Result<Rows<'_>> {
        let count = wanted.min(self.bytes / format.bytes() / len).max(1);
        // In groups, so that none is cut in two where storage is several buffers.
        let groups = (count * (len / GROUP) * format.bytes()).div_ceil(4);
        Ok(Rows { loan: self.pool.lend(self.on, Format::F32, [groups, 1, GROUP])?, format, count })
    }

    /// The format that the GEMM gets both factors in.
    pub fn format(&self, QuantOp { product, weights }: &QuantOp<'_>) -> Format {
        let suits = |format: &Format| {
            *format != Format::F16 || (product.a.view.format == Format::F16 && weights.fit_f16)
        };
        let fast = self.fast_formats.iter().copied().filter(|_| product.may_round_inputs);
        fast.rev().find(suits).unwrap_or(Format::F32)
    }

    /// Runs `op`.
    pub fn multiply(&self, op: &QuantOp<'_>) -> Result<()> {
        let (QuantOp { product, .. }, format) = (op, self.format(op));
        let (a, [batch, m, n, k]) = (product.a, product.dimensions());
        let panel = self.rows(format, product.b.view.batch() * n, k)?;
        if a.view.format == format {
            return self.multiply_through(op, &panel);
        }
        let converted = self.rows(format, a.view.batch().saturating_mul(m), k)?;
        pieces(batch, &a, m, converted.count).try_for_each(|[outputs, rows]| {
            let piece = product.batches(outputs).block(rows, 0..n);
            let a = piece.a.map(|a| converted.view(a.shape));
            self.on.copy(piece.a.view, a.view)?;
            self.multiply_through(&QuantOp { product: GemmOp { a, ..piece }, ..*op }, &panel)
        })
    }

    fn multiply_through(&self, op: &QuantOp<'_>, panel: &Rows<'_>) -> Result<()> {
        let [batch, m, n, k] = op.product.dimensions();
        // A panel that is a little over a whole number of waves would leave most of the device idle for the last.
        let wave_cols = (self.wave / m.next_multiple_of(TILE) / (2 * TILE)).max(1) * 2 * TILE;
        let most = if (wave_cols..n).contains(&panel.count) {
            panel.count - panel.count % wave_cols
        } else {
            panel.count
        };
        pieces(batch, &op.product.b, n, most).try_for_each(|[outputs, cols]| {
            let product = op.product.batches(outputs).block(0..m, cols.clone());
            let (matrices, first) = (product.b.view.batch(), QuantOp { product, ..*op }.first_line());
            let lines = matrices * cols.len();
            (self.decode)(&op.weights, first..first + lines, panel.view([1, lines, k]))?;
            self.on
                .gemm(&GemmOp { b: product.b.map(|_| panel.view([matrices, cols.len(), k]).t()), ..product })
        })
    }

    /// See [`QuantOps::decode_rows`](super::QuantOps::decode_rows).
    pub fn decode_rows(&self, weights: &Weights<'_>, lines: &[usize], to: View<'_>) -> Result<()> {
        let room = self.rows(Format::F32, lines.len(), to.cols())?;
        chunks(lines.len(), room.count).try_for_each(|rows| {
            let (decoded, mut filled) = (room.view([1, rows.len(), to.cols()]), 0);
            for run in lines[rows.clone()].chunk_by(|line, next| line + 1 == *next) {
                (self.decode)(
                    weights,
                    run[0]..run[0] + run.len(),
                    decoded.row_range(filled..filled + run.len()),
                )?;
                filled += run.len();
            }
            self.on.copy(decoded, to.row_range(rows))
        })
    }
}

impl std::fmt::Debug for Panels<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Panels of {} bytes", self.bytes)
    }
}
