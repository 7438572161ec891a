//! Matrix products: on a pipelined kernel where `plan` has one, and elsewhere on those that `tiling` chooses.

mod cost;
mod engine;
mod maps;
mod ordinary;
pub mod params;
mod pipelined;
mod plan;
mod quant;
pub mod quant_hopper;
mod repack;
pub mod tiles;
pub mod variants;

use std::sync::Arc;

use orthant_core::backend::{Allocation, GemmOp, View};

use self::params::{GemmParams, Guard};
pub use self::plan::KnownPlans;
use crate::Result;
use crate::driver::DeviceBuffer;
use crate::kernel::{ELEMENTWISE_THREADS, Kernel};
use crate::launcher::{Launcher, Slot};

impl Launcher {
    pub fn gemm(&mut self, op: &GemmOp<'_>) -> Result<()> {
        let op = if engine::prefers_transpose(op) { &op.t() } else { op };
        match plan::choose(op, &self.card, &mut self.known_plans) {
            Some(plan) => self.run_pipelined(op, plan),
            None => self.run_ordinary(op),
        }
    }

    /// The room for the sums of `slices`, once the kernel that adds them up is loaded.
    fn prepare_slices(&mut self, op: &GemmOp<'_>, slices: usize) -> Result<Arc<DeviceBuffer>> {
        let [batch, m, n, _] = op.dimensions();
        self.function(Kernel::Finish(op.real()))?;
        self.workspace(Slot::Slices, View::quad_aligned_bytes(op.real().format(), [batch * slices, m, n]))
    }

    /// Has `launch` queue the kernel for `op`. With several slices of k, that writes bare sums, and
    /// another kernel finishes them.
    fn in_slices(
        &mut self,
        op: &GemmOp<'_>,
        (slices, slice_depth): (usize, usize),
        guard: Guard,
        launch: impl FnOnce(&mut Self, GemmParams) -> Result<()>,
    ) -> Result<()> {
        let [batch, m, n, k] = op.dimensions();
        let params = |writing: &GemmOp<'_>| GemmParams {
            batch: batch as i32,
            ..GemmParams::new(writing, guard).sliced((slices, slice_depth))
        };
        if slices == 1 {
            return launch(self, params(op));
        }
        let (real, shape) = (op.real().format(), [batch * slices, m, n]);
        let workspace = self.prepare_slices(op, slices)?;
        let sums = View::quad_aligned(workspace.memory(), real, shape);
        launch(self, params(&op.partial_sums(0..k, 0.0, sums)))?;
        let quads = batch * m * n.div_ceil(4);
        let members = plan::finishing_members(quads, slices, &self.card);
        let teams = ELEMENTWISE_THREADS / members;
        let params =
            GemmParams { a: sums.into(), members: members as i32, member_step: teams as i32, ..params(op) };
        // SAFETY: `sums` has a matrix for each slice, with rows aligned to quads.
        unsafe { self.launch(Kernel::Finish(op.real()), quads.div_ceil(teams), &params) }
    }
}
