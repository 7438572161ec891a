//! Matrix products: `schedule` decides what runs, and the launchers follow it.

mod cost;
mod engine;
mod maps;
mod ordinary;
pub mod ozaki;
pub mod params;
mod pipelined;
mod plan;
mod quant;
pub mod quant_hopper;
mod repack;
mod schedule;
pub mod select;
pub mod tiles;
pub mod unfused;
pub mod variants;

use orthant_core::backend::{Allocation, GemmOp, View};

use self::params::{GemmParams, Guard};
pub use self::plan::KnownPlans;
pub use self::quant::decode_limits;
use self::schedule::{Route, Schedule};
use crate::Result;
use crate::kernel::{ELEMENTWISE_THREADS, Kernel};
use crate::launcher::{Launcher, Slot};

impl Launcher {
    pub fn gemm(&mut self, op: &GemmOp<'_>) -> Result<()> {
        if ozaki::pays(op, &self.card) {
            return (0..op.out.batch())
                .try_for_each(|matrix| self.run_ozaki(&op.batches(matrix..matrix + 1)));
        }
        self.run_scheduled(op, Guard::default())
    }

    fn run_scheduled(&mut self, op: &GemmOp<'_>, guard: Guard) -> Result<()> {
        let Schedule { pieces, repacked_bytes } = Schedule::new(op, &self.card, &mut self.known_plans);
        // Taken whole, so that it doesn't grow from piece to piece.
        for (slot, bytes) in
            [Slot::A, Slot::B].into_iter().zip(repacked_bytes).filter(|&(_, bytes)| bytes > 0)
        {
            self.workspace(slot, bytes)?;
        }
        pieces.iter().try_for_each(|(piece, route)| match route {
            Route::Ordinary { launch, copies_a } => self.run_ordinary(piece, launch, *copies_a, guard),
            Route::Pipelined { plan, fallback } => self.run_pipelined(piece, plan, fallback.as_ref(), guard),
        })
    }

    /// Has `launch` queue the kernel for `op`. With several split-K slices, that writes bare sums, and
    /// another kernel finishes them.
    fn with_split_k(
        &mut self,
        op: &GemmOp<'_>,
        (split_k, k_per_slice): (usize, usize),
        guard: Guard,
        launch: impl FnOnce(&mut Self, GemmParams) -> Result<()>,
    ) -> Result<()> {
        let [batch, m, n, k] = op.dimensions();
        let params = |writing: &GemmOp<'_>| GemmParams {
            batch: batch as i32,
            ..GemmParams::new(writing, guard).with_slices((split_k, k_per_slice))
        };
        if split_k == 1 {
            return launch(self, params(op));
        }
        let (real, shape) = (op.real().format(), [batch * split_k, m, n]);
        let workspace = self.workspace(Slot::SplitK, View::quad_aligned_bytes(real, shape))?;
        let sums = View::quad_aligned(workspace.memory(), real, shape);
        launch(self, params(&op.partial_sums(0..k, 0.0, sums)))?;
        let quads = batch * m * n.div_ceil(4);
        let group_threads = plan::split_k_group_threads(quads, split_k, &self.card);
        let thread_groups = ELEMENTWISE_THREADS / group_threads;
        let params = GemmParams {
            a: sums.into(),
            group_threads: group_threads as i32,
            thread_stride: thread_groups as i32,
            ..params(op)
        };
        // SAFETY: `sums` has a matrix for each slice, with rows aligned to quads.
        unsafe { self.launch(Kernel::Finish(op.real()), quads.div_ceil(thread_groups), &params) }
    }
}
