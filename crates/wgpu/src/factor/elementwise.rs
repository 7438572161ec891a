//! Dispatches the steps of a factorization that only move or test elements.

use std::ops::Range;

use orthant_core::backend::panels::{Fill, SwapOp};
use orthant_core::backend::{Band, Input, Real, View, chunks};
use orthant_core::gpu::tiling::Patches;
use orthant_shaders::params::ElementwiseParams;
use orthant_shaders::{ELEMENTWISE_THREADS, Kernel};

use crate::Result;
use crate::copy::WORK_AN_ELEMENT;
use crate::pieces::Access::{Read, Write};
use crate::pieces::{Piece, Role};
use crate::recorder::{Recorder, Slot};

/// Each thread traces a row through this many swaps at most.
const SWAPS_AT_ONCE: usize = 128;

/// The tasks of `factor/elementwise.wgsl`.
#[derive(Clone, Copy)]
enum Task {
    Band,
    RowNumbers,
    NanIfFailed,
    CheckFinite,
    Gather,
    Collect,
    Deliver,
}

/// For `task` on the elements of `shape` that lie in `band`.
fn params_for(task: Task, shape: [usize; 3], band: Band) -> ElementwiseParams {
    let ([batch, rows, cols], [lowest, highest]) = (shape.map(|len| len as u32), band.clamped());
    ElementwiseParams {
        lowest,
        highest,
        ones: i32::MIN,
        batch,
        rows,
        cols,
        task: task as u32,
        ..Default::default()
    }
}

impl Recorder {
    fn elementwise(
        &mut self,
        params: ElementwiseParams,
        real: Real,
        [source, out, records, guide]: [Piece<'_>; 4],
    ) -> Result<()> {
        let shape = [params.batch, params.rows, params.cols].map(|len| len as usize);
        let along_rows =
            [source, out].iter().filter_map(|piece| piece.input).all(|input| input.view.runs_along_rows());
        let (lanes, workgroups) = Patches::grid(shape, along_rows, ELEMENTWISE_THREADS);
        let params = ElementwiseParams {
            source: source.operand,
            out: out.operand,
            records: records.operand,
            guide: guide.operand,
            lanes: lanes as u32,
            ..params
        };
        let (buffers, work) =
            ([out, records, source, guide].map(|piece| piece.buffer), shape.iter().product::<usize>() as f64);
        self.dispatch(Kernel::Elementwise(real), &params, &buffers, workgroups, work * WORK_AN_ELEMENT)
    }

    pub fn fill(&mut self, with: &Fill<'_>, to: View<'_>) -> Result<()> {
        let (from, records) = match *with {
            Fill::Band { from, band: _, ones: _ } => (from.map(|from| Role::alike(Read, from)), None),
            Fill::RowNumbers { first: _ } => (None, None),
            Fill::NanIfFailed(records) => (None, Some(Role::whole(Read, records))),
        };
        self.in_pieces(
            to.shape,
            [from, Some(Role::alike(Write, to)), records, None],
            &|recorder, part, pieces| {
                let shape = part.clone().map(|range| range.len());
                let params = match with.part(part) {
                    Fill::Band { from: _, band, ones } => ElementwiseParams {
                        ones: ones.and_then(|ones| ones.try_into().ok()).unwrap_or(i32::MIN),
                        ..params_for(Task::Band, shape, band)
                    },
                    Fill::RowNumbers { first } => ElementwiseParams {
                        first: first as u32,
                        ..params_for(Task::RowNumbers, shape, Band::ALL)
                    },
                    Fill::NanIfFailed(_) => params_for(Task::NanIfFailed, shape, Band::ALL),
                };
                recorder.elementwise(params, to.format.real(), pieces)
            },
        )
    }

    pub fn check_finite(&mut self, band: Band, matrices: View<'_>, records: View<'_>) -> Result<()> {
        let roles = [Some(Role::alike(Read, matrices)), None, Some(Role::whole(Write, records)), None];
        self.in_pieces(matrices.shape, roles, &|recorder, part, pieces| {
            let (band, shape) =
                (band.from_corner(part[1].start, part[2].start), part.clone().map(|range| range.len()));
            recorder.elementwise(params_for(Task::CheckFinite, shape, band), matrices.format.real(), pieces)
        })
    }

    pub fn gather_rows(&mut self, from: Input<'_>, order: Input<'_>, to: View<'_>) -> Result<()> {
        // Each piece of the output takes what it needs from each window of the source.
        let outer = [Some(Role::alike(Write, to)), Some(Role::whole(Read, order).by_rows())];
        self.in_pieces(to.shape, outer, &|recorder, part, [out, order]| {
            let from = from.serving(&part[0]).map(|from| from.columns(part[2].clone()));
            let out = out.input.map(|out| Role::whole(Write, out).by_columns());
            let roles =
                [Some(Role::alike(Read, from)), out, None, order.input.map(|order| Role::whole(Read, order))];
            recorder.in_pieces(
                [part[0].len(), from.view.rows(), part[2].len()],
                roles,
                &|recorder, window, pieces| {
                    let params = params_for(
                        Task::Gather,
                        [window[0].len(), part[1].len(), window[2].len()],
                        Band::ALL,
                    );
                    let (window_top, window_rows) = (window[1].start as u32, window[1].len() as u32);
                    recorder.elementwise(
                        ElementwiseParams { window_top, window_rows, ..params },
                        to.format.real(),
                        pieces,
                    )
                },
            )
        })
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
        let (between, guide) = (
            |access| Some(Role::whole(access, between.dense()).by_columns()),
            Some(Role::whole(Read, *pivots)),
        );
        let passes = [
            (Task::Collect, [Some(Role::alike(Read, *matrices)), between(Write), None, guide]),
            (Task::Deliver, [between(Read), Some(Role::alike(Write, *matrices)), None, guide]),
        ];
        passes.iter().try_for_each(|(task, roles)| {
            let touched = [0..matrices.batch(), *first..matrices.rows(), 0..matrices.cols()];
            self.in_pieces_of(touched, roles, &|recorder, part, pieces| {
                let skipped = within(skipped, &part[2]);
                if skipped.len() == part[2].len() {
                    return Ok(());
                }
                let params =
                    params_for(*task, [part[0].len(), moves, part[2].len() - skipped.len()], Band::ALL);
                let params = ElementwiseParams {
                    first: *first as u32,
                    window_top: part[1].start as u32,
                    window_rows: part[1].len() as u32,
                    skipped_start: skipped.start as u32,
                    skipped: skipped.len() as u32,
                    ..params
                };
                recorder.elementwise(params, matrices.format.real(), pieces)
            })
        })
    }
}

/// What `cols` has of `range`, counted from its start.
fn within(range: &Range<usize>, cols: &Range<usize>) -> Range<usize> {
    let inside = |col: usize| col.clamp(cols.start, cols.end) - cols.start;
    inside(range.start)..inside(range.end)
}
