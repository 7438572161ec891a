//! Dispatches LU's row swaps, and the shader that adds them up.

use std::ops::Range;

use orthant_core::backend::panels::SwapOp;
use orthant_core::backend::{View, chunks};
use orthant_core::gpu::tiling::Patches;
use orthant_shaders::params::{PermutationParams, SwapParams};
use orthant_shaders::{ELEMENTWISE_THREADS, Kernel};

use crate::Result;
use crate::copy::WORK_AN_ELEMENT;
use crate::pieces::Access::{Read, Write};
use crate::pieces::Role;
use crate::recorder::{Recorder, Slot};

/// Each thread traces a row through this many swaps at most.
const SWAPS_AT_ONCE: usize = 128;

impl Recorder {
    pub fn permutation(&mut self, pivots: View<'_>, permutation: View<'_>) -> Result<()> {
        let (count, most) = (pivots.cols(), (self.workspace_bytes / size_of::<u32>()).min(1 << 14));
        for first in (0..count).step_by(most).rev() {
            let run = pivots.columns(first..count.min(first + most));
            let roles = [Some(Role::whole(Read, run)), Some(Role::alike(Write, permutation))];
            self.in_pieces(
                permutation.shape,
                roles,
                &|recorder, [matrices, rows, _], [pivots, permutation]| {
                    let params = PermutationParams {
                        pivots: pivots.operand,
                        permutation: permutation.operand,
                        batch: matrices.len() as u32,
                        rows: rows.len() as u32,
                        top: rows.start as u32,
                        first: first as u32,
                        count: run.cols() as u32,
                        continues: (first + most < count).into(),
                    };
                    let (threads, buffers) =
                        (matrices.len() * rows.len(), [permutation.buffer, pivots.buffer]);
                    let work = 8.0 * threads as f64 * run.cols() as f64;
                    recorder.dispatch(
                        Kernel::Permutation,
                        &params,
                        &buffers,
                        threads.div_ceil(ELEMENTWISE_THREADS),
                        work,
                    )
                },
            )?;
        }
        Ok(())
    }

    pub fn swap_rows(&mut self, op: &SwapOp<'_>) -> Result<()> {
        let SwapOp { matrices, skipped, pivots, first } = op;
        let elements = self.workspace_bytes / matrices.format.bytes();
        for swaps in chunks(pivots.cols(), SWAPS_AT_ONCE.min(elements.isqrt())) {
            let most_cols = (elements / (2 * swaps.len())).min(matrices.cols());
            for batches in chunks(matrices.batch(), elements / (2 * swaps.len() * most_cols)) {
                for cols in chunks(matrices.cols(), most_cols) {
                    let pivots = pivots.batches(batches.clone()).columns(swaps.clone());
                    let matrices = matrices.batches(batches.clone()).columns(cols.clone());
                    self.swap_some(&SwapOp {
                        matrices,
                        skipped: within(skipped, &cols),
                        pivots,
                        first: first + swaps.start,
                    })?;
                }
            }
        }
        Ok(())
    }

    /// The rows that `op` touches fit a workspace.
    fn swap_some(&mut self, op: &SwapOp<'_>) -> Result<()> {
        let SwapOp { matrices, skipped, pivots, first } = op;
        if skipped.len() == matrices.cols() {
            return Ok(());
        }
        let moves = 2 * pivots.cols();
        let between =
            self.workspace(Slot::Sums, matrices.format, [matrices.batch(), moves, matrices.cols()])?;
        let between = |access| Some(Role::whole(access, between.dense()).by_columns());
        let (whole, pivots) =
            (|access| Some(Role::alike(access, *matrices)), Some(Role::whole(Read, *pivots)));
        let passes =
            [(false, [whole(Read), between(Write), pivots]), (true, [between(Read), whole(Write), pivots])];
        passes.into_iter().try_for_each(|(delivers, roles)| {
            let touched = [0..matrices.batch(), *first..matrices.rows(), 0..matrices.cols()];
            self.in_pieces_of(touched, &roles, &|recorder, part, [source, out, pivots]| {
                let skipped = within(skipped, &part[2]);
                let shape @ [batch, _, cols] = [part[0].len(), moves, part[2].len() - skipped.len()];
                if cols == 0 {
                    return Ok(());
                }
                let (lanes, workgroups) = Patches::grid(shape, true, ELEMENTWISE_THREADS);
                let params = SwapParams {
                    source: source.operand,
                    out: out.operand,
                    pivots: pivots.operand,
                    batch: batch as u32,
                    moves: moves as u32,
                    cols: cols as u32,
                    lanes: lanes as u32,
                    first: *first as u32,
                    window_top: part[1].start as u32,
                    window_rows: part[1].len() as u32,
                    skipped_start: skipped.start as u32,
                    skipped: skipped.len() as u32,
                    delivers: delivers.into(),
                };
                let (buffers, work) =
                    ([out, source, pivots].map(|piece| piece.buffer), (batch * moves * cols) as f64);
                recorder.dispatch(
                    Kernel::Swap(matrices.format.real()),
                    &params,
                    &buffers,
                    workgroups,
                    work * WORK_AN_ELEMENT,
                )
            })
        })
    }
}

/// What `cols` has of `range`, counted from its start.
fn within(range: &Range<usize>, cols: &Range<usize>) -> Range<usize> {
    let inside = |col: usize| col.clamp(cols.start, cols.end) - cols.start;
    inside(range.start)..inside(range.end)
}
