//! Launches the steps of a factorization that only move or test elements.

use orthant_core::backend::panels::{Check, DeterminantOp, Fill, SwapOp};
use orthant_core::backend::{Band, Input, View};
use orthant_core::gpu::tiling::Patches;

use super::params::{DeterminantParams, ElementwiseParams, RankParams, SwapParams};
use crate::Result;
use crate::kernel::{ELEMENTWISE_THREADS, Kernel};
use crate::launcher::Launcher;

/// `Task` in `factor/elementwise.cu`.
#[derive(Clone, Copy)]
enum Task {
    Band,
    RowNumbers,
    NanIfFailed,
    CheckFinite,
    Gather,
    CheckedBand,
}

/// One run of the elementwise kernel.
#[derive(Clone, Copy)]
struct Work<'a> {
    task: Task,
    from: Option<Input<'a>>,
    to: View<'a>,
    guide: Option<Input<'a>>,
    band: Band,
    ones: Option<i64>,
    first: usize,
}

impl<'a> Work<'a> {
    fn new(task: Task, to: View<'a>) -> Self {
        Self { task, from: None, to, guide: None, band: Band::ALL, ones: None, first: 0 }
    }
}

impl Launcher {
    fn elementwise(&mut self, Work { task, from, to, guide, band, ones, first }: Work<'_>) -> Result<()> {
        let along_rows = to.runs_along_rows() && from.is_none_or(|from| from.view.runs_along_rows());
        let (lanes, blocks) = Patches::grid(to.shape, along_rows, ELEMENTWISE_THREADS);
        let [batch, rows, cols] = to.shape.map(|len| len as u32);
        let params = ElementwiseParams {
            from: from.into(),
            to: to.into(),
            guide: guide.into(),
            lowest: band.lowest,
            highest: band.highest,
            ones: ones.unwrap_or(i64::MAX),
            batch,
            rows,
            cols,
            lanes: lanes as u32,
            first: first as u32,
            task: task as u32,
        };
        // SAFETY: these are the kernel's parameters, and it takes any views.
        unsafe { self.launch(Kernel::Elementwise(to.format.real()), blocks, &params) }
    }

    pub fn fill(&mut self, with: &Fill<'_>, to: View<'_>) -> Result<()> {
        self.elementwise(match *with {
            Fill::Band { from, band, ones } => {
                Work { from: from.map(Input::from), band, ones, ..Work::new(Task::Band, to) }
            }
            Fill::RowNumbers { first } => Work { first, ..Work::new(Task::RowNumbers, to) },
            Fill::NanIfFailed(records) => Work { guide: Some(records), ..Work::new(Task::NanIfFailed, to) },
        })
    }

    pub fn copy_checked(
        &mut self,
        from: View<'_>,
        band: Band,
        to: View<'_>,
        records: View<'_>,
    ) -> Result<()> {
        let (from, guide) = (Some(from.into()), Some(records.into()));
        self.elementwise(Work { from, guide, band, ..Work::new(Task::CheckedBand, to) })
    }

    pub fn gather_rows(&mut self, from: Input<'_>, order: Input<'_>, to: View<'_>) -> Result<()> {
        self.elementwise(Work { from: Some(from), guide: Some(order), ..Work::new(Task::Gather, to) })
    }

    pub fn check(&mut self, check: &Check<'_>, matrices: View<'_>, records: View<'_>) -> Result<()> {
        match *check {
            Check::Finite(band) => self.elementwise(Work {
                from: Some(matrices.into()),
                guide: Some(records.into()),
                band,
                ..Work::new(Task::CheckFinite, matrices)
            }),
            Check::Rank { tolerance, diagonals: _ } => {
                let params = RankParams {
                    r: matrices.into(),
                    records: records.into(),
                    limit: tolerance.powi(-2),
                    n: matrices.cols() as u32,
                };
                // SAFETY: these are the kernel's parameters.
                unsafe {
                    self.launch(
                        Kernel::Rank(matrices.format.real()),
                        matrices.batch() * matrices.cols().div_ceil(32),
                        &params,
                    )
                }
            }
        }
    }

    pub fn swap_rows(&mut self, op: &SwapOp<'_>) -> Result<()> {
        let SwapOp { matrices, skipped, pivots, first } = op.clone();
        let cols = matrices.cols() - skipped.len();
        let params = SwapParams {
            matrices: matrices.into(),
            pivots: pivots.into(),
            cols: cols as u32,
            skipped_start: skipped.start as u32,
            skipped_len: skipped.len() as u32,
            first: first as u32,
            count: pivots.cols() as u32,
        };
        // SAFETY: these are the kernel's parameters, and each pivot names a row.
        unsafe {
            self.launch(Kernel::Swap(matrices.format.real()), matrices.batch() * cols.div_ceil(32), &params)
        }
    }

    pub fn determinant(&mut self, op: &DeterminantOp<'_>) -> Result<()> {
        let DeterminantOp { what, diagonals, records, out } = *op;
        let params = DeterminantParams {
            diagonals: diagonals.into(),
            records: records.into(),
            out: out.into(),
            batch: out.batch() as u32,
            n: diagonals.cols() as u32,
            what: what as u32,
        };
        // SAFETY: these are the kernel's parameters.
        unsafe {
            self.launch(
                Kernel::Determinant(out.format.real()),
                out.batch().div_ceil(ELEMENTWISE_THREADS / 32),
                &params,
            )
        }
    }
}
