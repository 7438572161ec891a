//! Tall QR as a tree of Householder QRs (TSQR).
//!
//! A level cuts its matrix into tiles, and factors them as one batch. Their Rs, followed by the rows
//! that filled no tile, are the next level's matrix. The top is an ordinary QR, and a matrix that
//! is not tall has only that. Q is the product of every level's reflectors.

use super::factorization::Factors;
use super::packed::Packed;
use crate::algorithms::evaluate::assign;
use crate::algorithms::{Reflections, triangles};
use crate::backend::panels::{FactorOp, Method, SolveOp, System, rank_tolerance};
use crate::backend::{Backend, Format, Input, View, chunks};
use crate::runtime::Pool;
use crate::{Result, algorithms};

/// With fewer tiles, the top level is too near the first to gain anything.
const FEWEST_TILES: usize = 4;

#[derive(Debug)]
struct Level {
    /// Of each matrix.
    tiles: usize,
    /// Every matrix's tiles, one matrix after another.
    packed: Packed,
}

#[derive(Debug)]
pub struct Tree {
    rows: usize,
    tile_rows: usize,
    levels: Vec<Level>,
    top: Packed,
}

impl Tree {
    pub fn new(on: &dyn Backend, format: Format, [batch, m, n]: [usize; 3]) -> Result<Self> {
        let tile_rows = (n > 0).then(|| on.tree_tile_rows(format, n)).flatten().unwrap_or(usize::MAX);
        let (mut rows, mut levels) = (m, Vec::new());
        // Matrices take turns, so a batch that fills the device by itself is better off with no tree.
        if batch > 0 && m / tile_rows >= FEWEST_TILES.max(2 * batch) {
            while rows > tile_rows {
                let tiles = rows / tile_rows;
                levels.push(Level {
                    tiles,
                    packed: Packed::new(on, Method::Qr, format, [batch * tiles, tile_rows, n])?,
                });
                rows = tiles * n + rows % tile_rows;
            }
        }
        Ok(Self { rows: m, tile_rows, levels, top: Packed::new(on, Method::Qr, format, [batch, rows, n])? })
    }

    /// R is on and above its diagonal.
    pub fn top(&self) -> View<'_> {
        self.top.factors()
    }

    /// The n×n R of a matrix that is not wide.
    pub fn r(&self) -> View<'_> {
        self.top().row_range(0..self.top().cols())
    }

    /// Factors `input`, which is what reaches level `depth` of one matrix's tree.
    fn factor_from(
        &self,
        on: &dyn Backend,
        depth: usize,
        matrix: usize,
        input: View<'_>,
        pool: &Pool,
    ) -> Result<()> {
        let Some(Level { tiles, packed }) = self.levels.get(depth) else {
            let op = self.top.factor_op(pool).batches(matrix..matrix + 1);
            return algorithms::factor(on, &FactorOp { source: input, ..op });
        };
        let op = packed.factor_op(pool).batches(matrix * tiles..(matrix + 1) * tiles);
        let (n, (source, rest)) = (input.cols(), input.tiles(*tiles, self.tile_rows));
        algorithms::factor(on, &FactorOp { source, ..op })?;
        let stack = pool.lend(on, input.format, [1, tiles * n + rest.rows(), n])?;
        let (stacked_rs, stacked_rest) = stack.view().tiles(*tiles, n);
        assign(on, &triangles::upper(op.factors.row_range(0..n)), stacked_rs)?;
        copy_any(on, rest, stacked_rest)?;
        self.factor_from(on, depth + 1, matrix, stack.view(), pool)
    }

    /// The solve of `system` in place on `x`, for [`solve`](Self::solve).
    pub fn solve_op<'a>(&'a self, system: System, x: View<'a>, pool: &'a Pool) -> SolveOp<'a> {
        self.top.solve_op(system, x, pool)
    }

    /// Runs `op`, whose X is the caller's.
    pub fn solve(&self, on: &dyn Backend, op: &SolveOp<'_>) -> Result<()> {
        if self.levels.is_empty() {
            return algorithms::write_solution(on, op);
        }
        let reflect = |op: &SolveOp<'_>, transposed, x: View<'_>| {
            chunks(x.batch(), 1).try_for_each(|output| {
                let matrix = op.factors.matrix_for(output.start);
                self.reflect_from(on, 0, matrix, transposed, x.batches(output), op.pool)
            })
        };
        algorithms::write_last(on, op, |op| algorithms::solve_reflecting(on, op, self.rows, &reflect))
    }

    /// Multiplies `x` by the Qᵀ or the Q of one matrix's levels from `depth` up.
    fn reflect_from(
        &self,
        on: &dyn Backend,
        depth: usize,
        matrix: usize,
        transposed: bool,
        x: View<'_>,
        pool: &Pool,
    ) -> Result<()> {
        let reflect = |packed: &Packed, x: View<'_>| {
            let op = packed.factor_op(pool).batches(matrix * x.batch()..(matrix + 1) * x.batch());
            let system = if transposed { System::Qt } else { System::Q };
            algorithms::solve(
                on,
                &SolveOp {
                    t_factors: op.t_factors.map(Input::from),
                    ..SolveOp::in_place(system, op.factors, x, pool)
                },
            )
        };
        let Some(Level { tiles, packed }) = self.levels.get(depth) else { return reflect(&self.top, x) };
        let (n, (tiled, rest)) = (self.top().cols(), x.tiles(*tiles, self.tile_rows));
        let stack = pool.lend(on, x.format, [1, tiles * n + rest.rows(), x.cols()])?;
        let (tops, stacked_rest) = stack.view().tiles(*tiles, n);
        let pairs = [(tiled.row_range(0..n), tops), (rest, stacked_rest)];
        if transposed {
            reflect(packed, tiled)?;
        }
        pairs.iter().try_for_each(|&(own, stacked)| copy_any(on, own, stacked))?;
        self.reflect_from(on, depth + 1, matrix, transposed, stack.view(), pool)?;
        pairs.iter().try_for_each(|&(own, stacked)| copy_any(on, stacked, own))?;
        if transposed { Ok(()) } else { reflect(packed, tiled) }
    }
}

impl Factors for Tree {
    fn factor(&self, on: &dyn Backend, a: View<'_>, info: View<'_>, pool: &Pool) -> Result<()> {
        if self.levels.is_empty() {
            return self.top.factor(on, a, info, pool);
        }
        for matrix in 0..a.batch() {
            self.factor_from(on, 0, matrix, a.batches(matrix..matrix + 1), pool)?;
        }
        algorithms::clear_info(on, info)?;
        algorithms::check_r(on, self.top(), rank_tolerance(a.format.real(), self.rows), info)
    }

    fn estimate(&self, on: &dyn Backend, info_out: [View<'_>; 2], pool: &Pool, may_wait: bool) -> Result<()> {
        if self.levels.is_empty() {
            return self.top.estimate(on, info_out, pool, may_wait);
        }
        let apply = |transposed, x: View<'_>| {
            chunks(x.batch(), 1)
                .try_for_each(|own| self.reflect_from(on, 0, own.start, transposed, x.batches(own), pool))
        };
        let q = Reflections { rows: self.rows, apply: &apply };
        algorithms::estimate_reflecting(on, &self.top.estimate_op(info_out, pool), Some(q), may_wait)
    }
}

/// A copy that may be empty.
fn copy_any(on: &dyn Backend, from: View<'_>, to: View<'_>) -> Result<()> {
    if to.is_empty() { Ok(()) } else { on.copy(from, to) }
}
