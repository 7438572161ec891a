//! How the GPU backends give factorizations and solves to thread groups of threads. Everything here depends
//! only on its arguments.
//!
//! Both have the same two kernels. In one, a thread group holds a *tile* of a matrix in workgroup memory,
//! column by column in *packs* of rows, and factors it; a panel that is too tall for one tile has
//! several thread groups. In the other, a thread group solves with one small matrix, with a thread for each row and
//! quad of right-hand sides.

use crate::backend::panels::{Blocks, EstimateOp, Method, SolveOp, Stages, System, Triangle};

/// A thread group factors a whole matrix of up to this many steps, if it has room.
const WHOLE_STEPS: usize = 128;
/// The most rows that a thread group solves with.
const SOLVED_ROWS: usize = 256;

/// What a device allows one workgroup, for one type.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Its most threads: a power of two.
    pub threads: usize,
    /// The rows in a pack.
    pub pack_rows: usize,
    /// The right-hand sides in a solver's quad: 4, or 2 if its numbers are the parts of complex ones.
    pub quad_sides: usize,
    /// The most packs that it holds.
    pub packs: usize,
    /// The most elements of one operand, with its rows aligned to quads.
    pub elements: usize,
    /// How many cores the device has.
    pub sms: usize,
}

/// How a thread group holds its tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    /// Its rows.
    pub rows: usize,
    /// The packs from one column to the next: odd, so that neighbouring columns use other banks.
    pub pitch: usize,
    /// The packs of all its columns, and of one more for the step's multipliers.
    pub packs: usize,
    /// Its threads across the columns: a power of two.
    pub lanes: usize,
    /// All its threads: a power of two.
    pub group_threads: usize,
}

/// How thread groups share a solve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Solvers {
    /// The quads of right-hand sides that a thread group takes: a power of two.
    pub quads: usize,
    /// A thread group's threads: a power of two.
    pub group_threads: usize,
    /// The thread groups for each matrix.
    pub across: usize,
}

impl Limits {
    /// The most rows of a tile with `cols` columns.
    pub fn tile_rows(&self, cols: usize) -> usize {
        let pitch = (self.packs / (cols + 1)).saturating_sub(1) | 1;
        let rows = (pitch * self.pack_rows).min(self.elements / (cols + 1).next_multiple_of(4));
        if cols <= self.threads && cols < self.packs { rows } else { 0 }
    }

    /// A tile of `rows` and `cols` that fits, in a launch of `thread_groups`.
    pub fn tile(&self, thread_groups: usize, rows: usize, cols: usize) -> Tile {
        let (height, lanes) = (rows.div_ceil(self.pack_rows), cols.next_power_of_two());
        // Few thread groups finish sooner with more threads; many thread groups waste less with fewer.
        let quick = (height * cols / 2).next_power_of_two().min(self.threads);
        let group_threads = if thread_groups.saturating_mul(quick) <= 1024 * self.sms {
            quick
        } else {
            (height * cols / 8).next_power_of_two()
        };
        let pitch = height | 1;
        Tile {
            rows,
            pitch,
            packs: (cols + 1) * pitch,
            lanes,
            group_threads: group_threads.clamp(lanes, self.threads),
        }
    }

    /// The tile for each whole matrix of `shape`, if one thread group can factor it.
    pub fn whole(&self, [batch, rows, cols]: [usize; 3]) -> Option<Tile> {
        (rows.min(cols) <= WHOLE_STEPS && rows <= self.tile_rows(cols)).then(|| self.tile(batch, rows, cols))
    }

    /// See [`PanelOps::blocks`](crate::backend::PanelOps::blocks).
    pub fn blocks(&self, method: Method, [_, m, n]: [usize; 3]) -> Blocks {
        let widest = |widths: &[usize], tall: usize| {
            widths.iter().copied().find(|&cols| self.tile_rows(cols) >= tall * cols)
        };
        let step = if method != Method::Qr && m.min(n) > 1024 { 256 } else { WHOLE_STEPS };
        let panel = match method {
            Method::Cholesky => widest(&[64, 32, 16, 8], 1),
            // One thread group with a narrower panel beats several that must agree on each step.
            Method::Lu | Method::Qr
                if (self.tile_rows(32) + 1..=self.tile_rows(16)).contains(&m) && m <= 512 =>
            {
                Some(16)
            }
            Method::Lu | Method::Qr => widest(&[32, 16, 8], 2),
        };
        Blocks { panel: panel.unwrap_or(4), step, has_tall_panels: false }
    }

    /// See [`PanelOps::tree_tile_rows`](crate::backend::PanelOps::tree_tile_rows).
    pub fn tree_tile_rows(&self, cols: usize) -> Option<usize> {
        let fitting = self.tile_rows(cols).min(SOLVED_ROWS);
        // With more columns, the blocked QR's products fill a device, and the levels would outgrow workspace.
        (cols <= 128)
            .then(|| if fitting >= 2 * cols { fitting } else { self.tile_rows(16).clamp(3 * cols, 8 * cols) })
    }

    /// See [`PanelOps::triangle_rows`](crate::backend::PanelOps::triangle_rows).
    pub fn triangle_rows(&self, [batch, _, cols]: [usize; 3]) -> usize {
        // With few right-hand sides, launches cost more than the kernel's arithmetic does.
        let wanted = if batch.saturating_mul(cols) <= 256 { 128 } else { 64 };
        wanted.min(1 << (self.elements - self.elements / 4).isqrt().ilog2())
    }

    /// The thread groups for `op`, if one can take each matrix.
    pub fn solvers(&self, op: &SolveOp<'_>) -> Option<Solvers> {
        let ([m, n], cols) = (op.size(), op.x.cols());
        let most_rows = match op.system {
            System::Lower { .. }
            | System::Upper { .. }
            | System::Lu
            | System::LuTransposed
            | System::Cholesky => self.triangle_rows(op.x.shape),
            System::LeastSquares | System::MinimumNorm | System::Q | System::Qt => SOLVED_ROWS,
        };
        let fits = m <= most_rows
            && n <= WHOLE_STEPS
            && m * op.factors.view.cols().next_multiple_of(4) <= self.elements;
        let rows = m.next_power_of_two();
        let quads =
            cols.div_ceil(self.quad_sides).next_power_of_two().min((256 / rows).max(self.threads / 256));
        fits.then(|| Solvers {
            quads,
            group_threads: rows * quads,
            across: cols.div_ceil(self.quad_sides * quads),
        })
    }

    /// The thread groups for `op`, if one can take each matrix. The probes are one quad.
    pub fn estimators(&self, op: &EstimateOp<'_>) -> Option<Solvers> {
        let [_, m, n] = op.factors.shape;
        let has_one_step = op.t_factors.is_none_or(|t_factors| t_factors.cols() == n);
        let fits = m <= SOLVED_ROWS && n <= WHOLE_STEPS && m * n.next_multiple_of(4) <= self.elements;
        (fits && has_one_step).then(|| Solvers { quads: 1, group_threads: m.next_power_of_two(), across: 1 })
    }
}

/// How thread groups share the check of a matrix, in squares of 4×4.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checkers {
    /// A thread group's threads: a power of two.
    pub group_threads: usize,
    /// The thread groups for each matrix.
    pub parts: usize,
}

impl Checkers {
    /// For matrices of `shape`, in workgroups of `threads`.
    pub fn new([_, rows, cols]: [usize; 3], threads: usize) -> Self {
        let squares = rows.div_ceil(4) * cols.div_ceil(4);
        let group_threads = squares.next_power_of_two().min(threads);
        Self { group_threads, parts: squares.div_ceil(4 * group_threads) }
    }
}

/// A solve's stages as the kernels take them: `applies_qt`, `forward`, `backward` and
/// `applies_q`. A stage that is left out is 0. A triangle is 1, plus 2 if transposed and 4 if unit.
pub fn stage_codes(system: System) -> [u32; 4] {
    let Stages { applies_qt, forward, backward, applies_q } = system.stages();
    let code = |Triangle { transposed, unit }| 1 + 2 * u32::from(transposed) + 4 * u32::from(unit);
    [applies_qt.into(), forward.map_or(0, code), backward.map_or(0, code), applies_q.into()]
}

/// What QR multiplies a column's largest element by to get the unit that it measures the column in.
/// The column is then no longer than 1, so its products overflow only if another column's norm does.
pub fn headroom(rows: usize) -> f64 {
    (rows.isqrt() + 1).next_power_of_two() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_panel_and_every_triangle_fits() {
        for (packs, elements) in
            [(384, 128), (384, 512), (832, 1 << 23), (2880, 1 << 23), (14_000, usize::MAX)]
        {
            let limits = Limits { threads: 256, pack_rows: 4, quad_sides: 4, packs, elements, sms: 100 };
            for (method, m) in
                Method::ALL.into_iter().flat_map(|method| [1, 70, 200, 5000].map(|m| (method, m)))
            {
                let Blocks { panel, step, .. } = limits.blocks(method, [1, m, m]);
                let tile = limits.tile(1, limits.tile_rows(panel), panel);
                assert!(
                    step % panel == 0 && tile.rows >= panel && tile.packs <= packs,
                    "{limits:?} {method:?} {m}"
                );
            }
            let rows = limits.triangle_rows([1, 1000, 1]);
            assert!(rows * (rows + 4) <= elements);
            assert!((1..=128).all(|cols| limits.tree_tile_rows(cols) >= Some(2 * cols)));
        }
    }
}
