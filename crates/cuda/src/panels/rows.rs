//! Launches the kernels that keep a row in each thread's registers: LU and Cholesky, of whole small
//! matrices and of panels.

use orthant_core::backend::panels::{FactorOp, Method, PanelOp};
use orthant_core::backend::{Format, View};

use super::exchange::PanelBlocks;
use super::params::RowsParams;
use crate::Result;
use crate::driver::{Card, Grid, Start};
use crate::kernel::{GROUP_THREADS, Kernel};
use crate::launcher::Launcher;

/// The threads of a block whose thread groups are within warps.
const SHARED_BLOCK_THREADS: usize = 64;

/// A kernel, with all that is fixed when it is compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowKernel {
    /// LU or Cholesky.
    pub method: Method,
    /// The type of the elements.
    pub format: Format,
    /// The registers of a row.
    pub width: usize,
}

impl RowKernel {
    /// Those for one method and type, from the narrowest.
    pub fn all(method: Method, format: Format) -> impl Iterator<Item = Self> {
        let widest = match method {
            Method::Lu => 32,
            // A wider row would outgrow a thread's registers.
            Method::Cholesky => 64.min(512 / format.bytes()),
            Method::Qr => 0,
        };
        [4, 8, 16, 32, 64].into_iter().take_while(move |&width| width <= widest).map(move |width| Self {
            method,
            format,
            width,
        })
    }

    /// The most threads of a block.
    pub fn threads(&self) -> usize {
        if self.method == Method::Lu && self.width * self.format.bytes() <= 256 { GROUP_THREADS } else { 256 }
    }
}

/// How thread groups of one kernel cover each matrix.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    kernel: RowKernel,
    group_threads: usize,
    tiles: usize,
    is_cluster: bool,
}

impl Rows {
    /// For matrices of `shape`, if they fit the card. LU's blocks must all run at once.
    pub fn plan(
        card: &Card,
        method: Method,
        format: Format,
        [batch, rows, cols]: [usize; 3],
    ) -> Option<Self> {
        if method == Method::Lu && (17..=32).contains(&cols) {
            let kernel = RowKernel { method, format, width: 32 };
            if let Some(PanelBlocks { count, threads, is_cluster: true }) =
                PanelBlocks::plan(card, [batch, rows], GROUP_THREADS, kernel.threads())
            {
                return Some(Self { kernel, group_threads: threads, tiles: count, is_cluster: true });
            }
        }
        let fitting = |kernel: RowKernel, group_threads: usize| {
            let tiles = match method {
                Method::Cholesky if rows > group_threads => {
                    (rows - kernel.width).div_ceil(group_threads - kernel.width)
                }
                Method::Lu | Method::Cholesky | Method::Qr => rows.div_ceil(group_threads),
            };
            let plan = Self { kernel, group_threads, tiles, is_cluster: false };
            let can_agree =
                method == Method::Cholesky || tiles == 1 || (kernel.width == 32 && batch * tiles <= card.sms);
            (can_agree && plan.grid(batch).shared_bytes < card.shared_bytes).then_some(plan)
        };
        RowKernel::all(method, format).filter(|kernel| kernel.width >= cols).find_map(|kernel| {
            // One warp for each of a SM's four schedulers makes Cholesky's steps quickest.
            let most = if method == Method::Cholesky && batch * rows <= 128 * card.sms {
                128
            } else {
                kernel.threads()
            };
            let group_threads = rows.next_power_of_two().min(most).max(kernel.width);
            let sizes = [group_threads, group_threads / 2, group_threads / 4].into_iter();
            sizes
                .filter(|&group_threads| {
                    group_threads > kernel.width.max(32) || group_threads >= rows.max(kernel.width)
                })
                .find_map(|group_threads| fitting(kernel, group_threads))
        })
    }

    pub fn is_alone(&self) -> bool {
        self.tiles == 1
    }

    fn grid(&self, batch: usize) -> Grid {
        let Self { kernel: RowKernel { method, format, width }, group_threads, tiles, is_cluster } = *self;
        // The tiniest matrices come in the largest batches, where starting a block is much of its time.
        let threads =
            group_threads.max(if group_threads <= 8 && batch >= 4096 { 256 } else { SHARED_BLOCK_THREADS });
        let row_bytes = width * format.bytes();
        let own_bytes = match method {
            Method::Lu if is_cluster => (2 * group_threads / 32 + 2 * tiles + 1) * (row_bytes + 16),
            Method::Lu => (if tiles > 1 { 3 } else { 2 }) * group_threads.div_ceil(32) * (row_bytes + 16),
            Method::Cholesky | Method::Qr => 2 * row_bytes,
        };
        Grid {
            blocks: (batch * tiles).div_ceil(threads / group_threads),
            threads,
            shared_bytes: threads / group_threads * own_bytes + threads * (row_bytes + 16),
            start: match method {
                Method::Lu => PanelBlocks { count: tiles, threads, is_cluster }.start(),
                Method::Cholesky | Method::Qr => Start::ProgrammaticDependent,
            },
        }
    }
}

impl Launcher {
    pub fn factor_whole_rows(&mut self, op: &FactorOp<'_>, rows: Rows) -> Result<()> {
        self.launch_rows(
            rows,
            op.factors,
            [Some(op.source), op.permutation, op.info],
            RowsParams { is_whole: 1, checks_symmetry: op.checks_symmetry.into(), ..RowsParams::default() },
        )
    }

    pub fn factor_panel_rows(&mut self, op: &PanelOp<'_>, rows: Rows) -> Result<()> {
        let PanelOp { method, panel, first, extra, info } = *op;
        let (exchange, tag) = if method == Method::Lu && !rows.is_alone() && !rows.is_cluster {
            self.mailbox_for(panel.cols())?
        } else {
            (0, 0)
        };
        self.launch_rows(
            rows,
            panel,
            [None, extra, info],
            RowsParams { exchange: exchange.into(), tag, first: first as u32, ..RowsParams::default() },
        )
    }

    fn launch_rows(
        &mut self,
        rows: Rows,
        matrices: View<'_>,
        [source, extra, info]: [Option<View<'_>>; 3],
        params: RowsParams,
    ) -> Result<()> {
        let params = RowsParams {
            source: source.unwrap_or(matrices).into(),
            factors: matrices.into(),
            extra: extra.into(),
            info: info.into(),
            batch: matrices.batch() as u32,
            rows: matrices.rows() as u32,
            cols: matrices.cols() as u32,
            tiles: rows.tiles as u32,
            group_threads: rows.group_threads as u32,
            is_cluster: rows.is_cluster.into(),
            ..params
        };
        // SAFETY: the thread groups were planned for these views.
        unsafe { self.launch_grid(Kernel::FactorRows(rows.kernel), &rows.grid(matrices.batch()), &params) }
    }
}
