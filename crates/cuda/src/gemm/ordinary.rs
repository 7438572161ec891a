//! Launches a product on the kernel that `tiling` chooses.

use orthant_core::backend::{Allocation, GemmOp, View};
use orthant_core::gpu::tiling;
use orthant_core::gpu::tiling::{GEMV_ROWS, Gpu, Launch};

use super::params::{GemmParams, Guard};
use crate::Result;
use crate::kernel::Kernel;
use crate::launcher::{Launcher, Slot, WORKSPACE_BYTES};

impl Launcher {
    pub(super) fn gpu(&self) -> Gpu {
        Gpu { processors: self.card.processors, slice_bytes: WORKSPACE_BYTES }
    }

    pub(super) fn run_ordinary(&mut self, op: &GemmOp<'_>) -> Result<()> {
        let (a, real, gpu) = (op.a.view, op.real().format(), self.gpu());
        if op.out.rows() > GEMV_ROWS || tiling::gemv_reads_in_place(op) {
            return self.launch_ordinary(op, &tiling::choose(op, &gpu), Guard::default());
        }
        let bytes = View::quad_aligned_bytes(real, a.shape);
        if bytes > WORKSPACE_BYTES {
            return self.launch_ordinary(op, &tiling::tiled(op, &gpu), Guard::default());
        }
        let workspace = self.workspace(Slot::A, bytes)?;
        let staged = View::quad_aligned(workspace.memory(), real, a.shape);
        self.copy(a, staged)?;
        let op = GemmOp { a: op.a.map(|_| staged), ..*op };
        self.launch_ordinary(&op, &tiling::choose(&op, &gpu), Guard::default())
    }

    pub(super) fn launch_ordinary(&mut self, op: &GemmOp<'_>, launch: &Launch, guard: Guard) -> Result<()> {
        let Launch { kernel, workgroups, slices, slice_depth, members, member_step } = *launch;
        self.in_slices(op, (slices, slice_depth), guard, |launcher, params| {
            let params = GemmParams { members: members as i32, member_step: member_step as i32, ..params };
            // SAFETY: the kernel was chosen for these views.
            unsafe { launcher.launch(Kernel::Product(kernel), workgroups, &params) }
        })
    }
}
