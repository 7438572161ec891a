//! Everything that takes more than one primitive, written once for all backends.
//!
//! Arguments have been checked. An algorithm first offers the whole of its work to the backend, which may
//! have one kernel for it, and otherwise builds it from products, panels and expressions.
//!
//! Each serves complex matrices too. So it takes adjoints where a real one would take transposes, and calls [`gemm`]
//! and [`gather_rows`] here in place of the backend's own.

mod checks;
mod cholesky;
pub mod complex;
pub mod determinant;
mod estimate;
pub mod evaluate;
mod factor_products;
pub mod layers;
mod lu;
pub mod pivoting;
mod qr;
pub mod quant_gemm;
mod rcond;
pub mod rows;
pub mod select;
mod solve;
pub mod spectral;
mod sweep;
pub mod triangles;

use std::ops::Range;

pub use checks::{check, check_r, clear_info, statuses};
pub use estimate::{Reflections, estimate, estimate_reflecting, probes};
pub use factor_products::Factor;
pub use rcond::rcond;
pub use solve::{solve, solve_reflecting, write_last, write_solution};

use crate::Result;
use crate::backend::panels::{Blocks, FactorOp, Method, PanelOp};
use crate::backend::{Backend, GemmOp, Input, Parallelism, ThreadPool, View, chunks};

/// Runs `op`.
pub fn factor(on: &dyn Backend, op: &FactorOp<'_>) -> Result<()> {
    on.try_factor(op).unwrap_or_else(|| {
        each_matrix(on, &op.factors, op.work(), &|on, matrices| {
            let (on, op) = (factoring_backend(on, &op.factors), op.batches(matrices));
            let blocks = on.blocks(op.method, op.factors.format, op.factors.shape);
            op.info.map_or(Ok(()), |info| clear_info(on, info))?;
            match op.method {
                Method::Lu => lu::factor(on, &op, blocks),
                Method::Cholesky => cholesky::factor(on, &op, blocks),
                Method::Qr => qr::factor(on, &op, blocks),
            }
        })
    })
}

/// The steps of a small factorization are so short that passing columns between cores costs more than it saves.
fn factoring_backend<'a>(on: &'a dyn Backend, matrices: &View<'_>) -> &'a dyn Backend {
    let [_, m, n] = matrices.shape;
    match on.parallelism() {
        Parallelism::Threads(threads) if matrices.format.bytes_of([m, n, m.min(n)]) <= 4 << 24 => {
            threads.serial()
        }
        Parallelism::None | Parallelism::Threads(_) | Parallelism::Stream(_) => on,
    }
}

/// Runs `op`, real or complex.
#[inline]
pub fn gemm(on: &dyn Backend, op: &GemmOp<'_>) -> Result<()> {
    if op.out.format.is_complex() { complex::multiply(on, op, [0.0; 2]) } else { on.gemm(op) }
}

/// Gathers rows of any format.
pub fn gather_rows(on: &dyn Backend, table: Input<'_>, indices: Input<'_>, out: View<'_>) -> Result<()> {
    match out.format.is_complex() {
        true => complex::gather_rows(on, table, indices, out),
        false => on.gather_rows(table, indices, out),
    }
}

/// A CPU thread takes complex matrices of about this many elements together. Their products take several calls, whose
/// cost they then share.
const COMPLEX_ELEMENTS_TOGETHER: usize = 1 << 14;

/// Work on a range of matrices or of columns, which is given the backend to do it on.
type Task<'a> = &'a (dyn Fn(&dyn Backend, Range<usize>) -> Result<()> + Sync);

/// Covers a batch. A GPU takes it all at once. Threads take a matrix at a time, which then stays in their
/// cache, and they share one only if there are too few to go round.
fn each_matrix(on: &dyn Backend, like: &View<'_>, work: f64, run: Task<'_>) -> Result<()> {
    let [batch, rows, cols] = like.shape;
    let Parallelism::Threads(threads) = on.parallelism() else { return run(on, 0..batch) };
    let together =
        if like.format.is_complex() { (COMPLEX_ELEMENTS_TOGETHER / rows / rows.max(cols)).max(1) } else { 1 };
    let in_turn: Task<'_> = &|on, all| {
        chunks(all.len(), together).try_for_each(|some| run(on, all.start + some.start..all.start + some.end))
    };
    match threads.workers(work) {
        workers if workers == 1 || batch < workers => in_turn(on, 0..batch),
        workers => share(threads, workers, batch, batch.div_ceil(8 * workers), in_turn),
    }
}

/// Calls `run` on ranges of `size` that cover `0..len`, each on one thread.
fn share(threads: &dyn ThreadPool, workers: usize, len: usize, size: usize, run: Task<'_>) -> Result<()> {
    threads.run(workers, len.div_ceil(size), &|task| {
        run(threads.serial(), task * size..len.min((task + 1) * size))
    })
}

/// `range` in two, with a multiple of `unit` in the first, unless it is no longer than that.
fn halves(range: &Range<usize>, unit: usize) -> Option<[Range<usize>; 2]> {
    let middle = range.start + range.len().div_ceil(2 * unit) * unit;
    (middle < range.end).then_some([range.start..middle, middle..range.end])
}

/// Runs `op` if the backend takes so wide a panel, or else gives the columns of its halves.
fn factor_or_halve(on: &dyn Backend, op: &PanelOp<'_>, blocks: Blocks) -> Result<Option<[Range<usize>; 2]>> {
    match (on.try_factor_panel(op), halves(&(op.first..op.first + op.panel.cols()), blocks.panel)) {
        (Some(outcome), _) => outcome.map(|()| None),
        (None, None) => on.factor_panel(op).map(|()| None),
        (None, both) => Ok(both),
    }
}

/// `out −= a·b`.
fn subtraction<'a>(a: impl Into<Input<'a>>, b: View<'a>, out: View<'a>) -> GemmOp<'a> {
    GemmOp::scaled(-1.0, a, b, 1.0, out)
}

/// Sets every element of `out`.
pub fn fill(on: &dyn Backend, value: f64, out: View<'_>) -> Result<()> {
    evaluate::assign(on, &value.into(), out)
}

/// Writes `out` by some `parts`, each of which fails before it writes. If a later one fails, `out` becomes NaN, so
/// that it can't pass for a result.
pub fn in_parts<P>(
    on: &dyn Backend,
    out: View<'_>,
    parts: impl Iterator<Item = P>,
    mut write: impl FnMut(P) -> Result<()>,
) -> Result<()> {
    parts.enumerate().try_for_each(|(index, part)| {
        write(part).inspect_err(|_| drop((index > 0).then(|| fill(on, f64::NAN, out))))
    })
}

/// The CPU takes scratch for each part of a long primitive as it goes, so a failure may follow some writes.
fn poisoning(on: &dyn Backend, out: View<'_>, outcome: Result<()>) -> Result<()> {
    outcome.inspect_err(|_| drop(on.is_host().then(|| fill(on, f64::NAN, out))))
}
