//! Solves of any size. Triangles are halved down to the backend's own, so that most of the work is in products.

use std::ops::Range;

use super::checks::statuses;
use super::evaluate::assign;
use super::qr::Reflectors;
use super::{each_matrix, fill, gather_rows, gemm, halves, in_parts, share, subtraction, triangles};
use crate::backend::panels::{SolveOp, Stages, System, Triangle};
use crate::backend::{Backend, Input, Parallelism, View, chunks};
use crate::{Expr, Result};

/// Q is applied to this many right-hand sides at a time, which bounds its workspace.
const REFLECTED_COLUMNS: usize = 1024;
/// A caller's X is worked on in windows of this size, or of `REFLECTED_COLUMNS` if that is more.
const WINDOW_BYTES: usize = 256 << 20;

/// Runs `op`, whose X is the caller's. If it fails, X is as it was, or else is all NaN.
pub fn write_solution(on: &dyn Backend, op: &SolveOp<'_>) -> Result<()> {
    on.try_solve(op).unwrap_or_else(|| write_last(on, op, |op| solve(on, op)))
}

/// Runs `op` with `solve`. That takes many steps, any of which may fail, so they are done in workspace. Only the
/// last writes X, with NaN for the matrices that failed to factor.
pub fn write_last(
    on: &dyn Backend,
    op: &SolveOp<'_>,
    solve: impl Fn(&SolveOp<'_>) -> Result<()>,
) -> Result<()> {
    let [batch, rows, cols] = op.x.shape;
    let width = (WINDOW_BYTES / op.x.format.bytes_of([batch, rows, 1])).max(REFLECTED_COLUMNS);
    in_parts(on, op.x, chunks(cols, width), |cols| {
        let op = op.columns(cols);
        let work = op.pool.lend(on, op.x.format, op.x.shape)?;
        if op.b.is_none() {
            on.copy(op.x, work.view())?;
        }
        solve(&SolveOp { x: work.view(), info: None, ..op })?;
        match op.info {
            Some(info) => assign(on, &statuses(info.view).select(f64::NAN, Expr::of(work.view())), op.x),
            None => on.copy(work.view(), op.x),
        }
    })
}

/// Runs `op`, which has no info. If it fails, X may hold anything.
pub fn solve(on: &dyn Backend, op: &SolveOp<'_>) -> Result<()> {
    on.try_solve(op).unwrap_or_else(|| {
        each_matrix(on, &op.x, op.work(), &|on, matrices| {
            let op = op.batches(matrices);
            let whole = |on: &dyn Backend, op: &SolveOp<'_>| {
                solve_reflecting(on, op, op.size()[0], &|op, transposed, x| reflect(on, op, transposed, x))
            };
            let Parallelism::Threads(threads) = on.parallelism() else { return whole(on, &op) };
            let (workers, cols) = (threads.workers(op.work()), op.x.cols());
            if workers == 1 || cols < 64 * workers {
                return whole(on, &op);
            }
            let width = cols.div_ceil(workers).next_multiple_of(64);
            share(threads, workers, cols, width, &|on, cols| whole(on, &op.columns(cols)))
        })
    })
}

/// Multiplies a view by the Qᵀ of a solve if the flag is set, or else by its Q.
type Reflect<'a> = &'a dyn Fn(&SolveOp<'_>, bool, View<'_>) -> Result<()>;

/// Like [`solve`], with an m×m Q that `reflect` applies.
pub fn solve_reflecting(on: &dyn Backend, op: &SolveOp<'_>, m: usize, reflect: Reflect<'_>) -> Result<()> {
    let ([_, n], x) = (op.size(), op.x);
    let Stages { applies_qt, forward, backward, applies_q } = op.system.stages();
    if (applies_qt || applies_q) && x.cols() > REFLECTED_COLUMNS {
        return chunks(x.cols(), REFLECTED_COLUMNS)
            .try_for_each(|cols| solve_reflecting(on, &op.columns(cols), m, reflect));
    }
    let taller = (x.rows() < m).then(|| op.pool.lend(on, x.format, [x.batch(), m, x.cols()])).transpose()?;
    let work = taller.as_ref().map_or(x, |taller| taller.view());
    match (op.b, op.permutation) {
        (Some(b), Some(permutation)) => gather_rows(on, b, permutation, work)?,
        (Some(b), None) => {
            b.copies_to(work.row_range(0..b.view.rows())).try_for_each(|(from, to)| on.copy(from, to))?;
            if b.view.rows() < m {
                fill(on, 0.0, work.row_range(b.view.rows()..m))?;
            }
        }
        (None, _) => {}
    }
    if applies_qt {
        reflect(op, true, work)?;
    }
    for (triangle, is_lower) in [(forward, true), (backward, false)] {
        let Some(Triangle { transposed, unit }) = triangle else { continue };
        let square = op.factors.map(|factors| factors.block(0..n, 0..n));
        let factors = if transposed { square.map(View::adjoint) } else { square };
        let system = if is_lower { System::Lower { unit } } else { System::Upper { unit } };
        substitute(on, &SolveOp::in_place(system, factors, work.row_range(0..n), op.pool))?;
    }
    if applies_q {
        reflect(op, false, work)?;
    }
    if taller.is_some() { on.copy(work.row_range(0..x.rows()), x) } else { Ok(()) }
}

/// `op` is one triangle, in place.
fn substitute(on: &dyn Backend, op: &SolveOp<'_>) -> Result<()> {
    let x = op.x;
    let Some([top, bottom]) = halves(&(0..x.rows()), on.triangle_rows(x.format, x.shape)) else {
        return on.try_solve(op).expect("a backend takes the triangles that it asks for");
    };
    let [first, second] =
        if matches!(op.system, System::Lower { .. }) { [top, bottom] } else { [bottom, top] };
    let block = |rows: &Range<usize>, cols: &Range<usize>| {
        op.factors.map(|factors| factors.block(rows.clone(), cols.clone()))
    };
    let [solved, rest] = [&first, &second].map(|rows| x.row_range(rows.clone()));
    substitute(on, &SolveOp { factors: block(&first, &first), x: solved, ..*op })?;
    gemm(on, &subtraction(block(&second, &first), solved, rest))?;
    substitute(on, &SolveOp { factors: block(&second, &second), x: rest, ..*op })
}

/// Multiplies `x` by Qᵀ or by Q, one step's reflectors at a time.
fn reflect(on: &dyn Backend, op: &SolveOp<'_>, transposed: bool, x: View<'_>) -> Result<()> {
    let (factors, t_factors) = (op.factors.view, op.t_factors.expect("QR has T factors"));
    let (m, [_, r, width]) = (factors.rows(), t_factors.view.shape);
    let written_out = op.pool.lend(on, x.format, [factors.batch(), m, width])?;
    let sums = op.pool.lend(on, x.format, [x.batch(), width, x.cols()])?;
    let steps = r.div_ceil(width);
    for step in (0..steps).map(|index| if transposed { index } else { steps - 1 - index }) {
        let (cols, rows) = (step * width..r.min((step + 1) * width), step * width..m);
        let vectors = written_out.view().block(rows.clone(), 0..cols.len());
        triangles::write_unit_lower(on, factors.block(rows.clone(), cols.clone()), 0, vectors)?;
        let reflectors = Reflectors {
            vectors: Input { view: vectors, ..op.factors },
            t_factor: t_factors.map(|t_factors| t_factors.block(cols.clone(), 0..cols.len())),
        };
        reflectors.apply(on, transposed, x.row_range(rows), sums.view().row_range(0..cols.len()), op.pool)?;
    }
    Ok(())
}
