//! Launches a product on the kernel that `tiling` chooses.

use orthant_core::backend::{Allocation, GemmOp, View};
use orthant_core::gpu::tiling::Launch;

use super::params::{GemmParams, Guard};
use super::unfused::variant_for;
use crate::Result;
use crate::kernel::Kernel;
use crate::launcher::{Launcher, Slot};

impl Launcher {
    pub(super) fn run_ordinary(
        &mut self,
        op: &GemmOp<'_>,
        launch: &Launch,
        copies_a: bool,
        guard: Guard,
    ) -> Result<()> {
        if !copies_a {
            return self.launch_ordinary(op, launch, guard);
        }
        let (a, real) = (op.a.view, op.real().format());
        let workspace = self.workspace(Slot::A, View::quad_aligned_bytes(real, a.shape))?;
        let staged = View::quad_aligned(workspace.memory(), real, a.shape);
        self.copy(a, staged)?;
        self.launch_ordinary(&GemmOp { a: op.a.map(|_| staged), ..*op }, launch, guard)
    }

    pub(super) fn launch_ordinary(&mut self, op: &GemmOp<'_>, launch: &Launch, guard: Guard) -> Result<()> {
        let Launch { kernel, workgroups, split_k, k_per_slice, group_threads, thread_stride } = *launch;
        let kernel = variant_for(Kernel::Product(kernel), op, split_k > 1);
        self.with_split_k(op, (split_k, k_per_slice), guard, |launcher, params| {
            let params = GemmParams {
                group_threads: group_threads as i32,
                thread_stride: thread_stride as i32,
                ..params
            };
            // SAFETY: the kernel was chosen for these views.
            unsafe { launcher.launch(kernel, workgroups, &params) }
        })
    }
}
