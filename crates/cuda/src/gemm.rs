//! Launches a product on the kernel that `tiling` chooses.

use orthant_core::ops::tiling::{self, GEMV_ROWS, Launch};
use orthant_core::ops::{Allocation, Epilogue, GemmOp, View};

use crate::Result;
use crate::kernel::{ELEMENTWISE_THREADS, Kernel};
use crate::launcher::{Launcher, Slot, WORKSPACE_BYTES};
use crate::params::Operand;

/// `Params` in `gemm/epilogue.cuh`.
#[derive(Default)]
#[repr(C)]
struct Params {
    a: Operand,
    b: Operand,
    out: Operand,
    terms: [Operand; 3],
    alpha: f64,
    beta: f64,
    dimensions: [u32; 4],
    slices: u32,
    slice_depth: u32,
    members: u32,
    member_step: u32,
    band: [i32; 2],
    activation: u32,
    is_plain: u32,
}

impl Params {
    fn new(op: &GemmOp<'_>) -> Self {
        // Without tensor cores there is nothing to gain by rounding the inputs.
        let GemmOp { a, b, out, epilogue, may_round_inputs: _, needed } = *op;
        let Epilogue { alpha, beta, bias, activation, gate, residual } = epilogue;
        Self {
            a: a.into(),
            b: b.map(View::t).into(),
            out: out.into(),
            terms: [bias, gate, residual].map(|term| term.map(Operand::from).unwrap_or_default()),
            alpha,
            beta,
            dimensions: op.dimensions().map(|len| len as u32),
            band: needed.clamped(),
            activation: activation.map_or(0, |activation| activation as u32),
            is_plain: (epilogue.only_scales()
                && out.format == op.real().format()
                && out.has_rows_aligned_to(4))
            .into(),
            ..Self::default()
        }
    }
}

impl Launcher {
    pub fn gemm(&mut self, op: &GemmOp<'_>) -> Result<()> {
        let op = if tiling::prefers_transpose(op) { &op.t() } else { op };
        let (a, real) = (op.a.view, op.real().format());
        if op.out.rows() > GEMV_ROWS || tiling::gemv_reads_in_place(&a) {
            return self.product(op, &tiling::choose(op, &self.gpu));
        }
        let bytes = View::quad_aligned_bytes(real, a.shape);
        if bytes > WORKSPACE_BYTES {
            return self.product(op, &tiling::tiled(op, &self.gpu));
        }
        let workspace = self.workspace(Slot::A, bytes)?;
        let staged = View::quad_aligned(workspace.memory(), real, a.shape);
        self.copy(a, staged)?;
        let op = GemmOp { a: op.a.map(|_| staged), ..*op };
        self.product(&op, &tiling::choose(&op, &self.gpu))
    }

    fn product(&mut self, op: &GemmOp<'_>, launch: &Launch) -> Result<()> {
        let Launch { kernel, workgroups, slices, slice_depth, members, member_step } = *launch;
        let [batch, m, n, k] = op.dimensions();
        let params = |writing: &GemmOp<'_>| Params {
            dimensions: op.dimensions().map(|len| len as u32),
            slices: slices as u32,
            slice_depth: slice_depth.min(i32::MAX as usize) as u32,
            members: members as u32,
            member_step: member_step as u32,
            ..Params::new(writing)
        };
        if slices == 1 {
            // SAFETY: the kernel was chosen for these views.
            return unsafe { self.launch(Kernel::Product(kernel), workgroups, &params(op)) };
        }
        let (real, shape) = (op.real().format(), [batch * slices, m, n]);
        let workspace = self.workspace(Slot::Slices, View::quad_aligned_bytes(real, shape))?;
        let sums = View::quad_aligned(workspace.memory(), real, shape);
        let blocks = (batch * m * n.div_ceil(4)).div_ceil(ELEMENTWISE_THREADS);
        // SAFETY: as above, and `sums` has a matrix for each slice, with rows aligned to quads.
        unsafe {
            self.launch(Kernel::Product(kernel), workgroups, &params(&op.partial_sums(0..k, 0.0, sums)))?;
            self.launch(Kernel::Finish(op.real()), blocks, &Params { a: sums.into(), ..params(op) })
        }
    }
}
