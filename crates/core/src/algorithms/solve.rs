//! Solves of any size. Triangles are halved down to the backend's own.

use std::ops::Range;

use super::qr::Reflectors;
use super::{halves, subtraction};
use crate::Result;
use crate::backend::panels::{Fill, SolveOp, Stages, System, Triangle};
use crate::backend::{Backend, Input, View, chunks, copy_grouped};

/// Q is applied to this many right-hand sides at a time, which bounds its workspace.
const REFLECTED_COLUMNS: usize = 1024;

/// Runs `op` on `on`.
pub fn solve(on: &dyn Backend, op: &SolveOp<'_>) -> Result<()> {
    solve_reflecting(on, op, op.size()[0], &|op, transposed, x| reflect(on, op, transposed, x))
}

/// Multiplies a view by the Qᵀ of a solve if the flag is set, or else by its Q.
type Reflect<'a> = &'a dyn Fn(&SolveOp<'_>, bool, View<'_>) -> Result<()>;

/// Like [`solve`], with an m×m Q that `reflect` applies.
pub fn solve_reflecting(on: &dyn Backend, op: &SolveOp<'_>, m: usize, reflect: Reflect<'_>) -> Result<()> {
    let ([_, n], x) = (op.size(), op.x);
    let Stages { permutes, applies_qt, forward, backward, applies_q } = op.system.stages();
    if (applies_qt || applies_q) && x.cols() > REFLECTED_COLUMNS {
        return chunks(x.cols(), REFLECTED_COLUMNS)
            .try_for_each(|cols| solve_reflecting(on, &op.columns(cols), m, reflect));
    }
    let taller = (x.rows() < m).then(|| op.pool.lend(on, x.format, [x.batch(), m, x.cols()])).transpose()?;
    let work = taller.as_ref().map_or(x, |taller| taller.view());
    match op.b {
        Some(b) if permutes => {
            on.gather_rows(b, op.factors.map(|factors| factors.columns(n..n + 1)), work)?
        }
        Some(b) => {
            copy_grouped(b, work.row_range(0..b.view.rows()), |from, to| on.copy(from, to))?;
            if b.view.rows() < m {
                on.fill(&Fill::ZEROS, work.row_range(b.view.rows()..m))?;
            }
        }
        None => {}
    }
    if applies_qt {
        reflect(op, true, work)?;
    }
    for (triangle, is_lower) in [(forward, true), (backward, false)] {
        let Some(Triangle { transposed, unit }) = triangle else { continue };
        let square = op.factors.map(|factors| factors.block(0..n, 0..n));
        let factors = if transposed { square.map(View::t) } else { square };
        let system = if is_lower { System::Lower { unit } } else { System::Upper { unit } };
        substitute(on, &SolveOp::in_place(system, factors, work.row_range(0..n), op.pool))?;
    }
    if applies_q {
        reflect(op, false, work)?;
    }
    if taller.is_some() {
        on.copy(work.row_range(0..x.rows()), x)?;
    }
    op.records.map_or(Ok(()), |records| on.fill(&Fill::NanIfFailed(records), x))
}

/// `op` is one triangle, in place.
fn substitute(on: &dyn Backend, op: &SolveOp<'_>) -> Result<()> {
    let x = op.x;
    let Some([top, bottom]) = halves(&(0..x.rows()), on.triangle_rows(x.format.real(), x.shape)) else {
        return on.solve(op);
    };
    let [first, second] =
        if matches!(op.system, System::Lower { .. }) { [top, bottom] } else { [bottom, top] };
    let block = |rows: &Range<usize>, cols: &Range<usize>| {
        op.factors.map(|factors| factors.block(rows.clone(), cols.clone()))
    };
    let [solved, rest] = [&first, &second].map(|rows| x.row_range(rows.clone()));
    substitute(on, &SolveOp { factors: block(&first, &first), x: solved, ..*op })?;
    on.gemm(&subtraction(block(&second, &first), solved, rest))?;
    substitute(on, &SolveOp { factors: block(&second, &second), x: rest, ..*op })
}

/// Multiplies `x` by Qᵀ or by Q, one step's reflectors at a time.
fn reflect(on: &dyn Backend, op: &SolveOp<'_>, transposed: bool, x: View<'_>) -> Result<()> {
    let (factors, couplings) = (op.factors.view, op.couplings.expect("QR has couplings"));
    let (m, [_, r, width]) = (factors.rows(), couplings.view.shape);
    let written_out = op.pool.lend(on, x.format, [factors.batch(), m, width])?;
    let sums = op.pool.lend(on, x.format, [x.batch(), width, x.cols()])?;
    let steps = r.div_ceil(width);
    for step in (0..steps).map(|index| if transposed { index } else { steps - 1 - index }) {
        let (cols, rows) = (step * width..r.min((step + 1) * width), step * width..m);
        let vectors = written_out.view().block(rows.clone(), 0..cols.len());
        on.fill(&Fill::unit_lower(factors.block(rows.clone(), cols.clone()), 0), vectors)?;
        let reflectors = Reflectors {
            vectors: Input { view: vectors, ..op.factors },
            couplings: couplings.map(|couplings| couplings.block(cols.clone(), 0..cols.len())),
        };
        reflectors.apply(on, transposed, x.row_range(rows), sums.view().row_range(0..cols.len()), op.pool)?;
    }
    Ok(())
}
