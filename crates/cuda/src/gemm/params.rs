use orthant_core::backend::{Epilogue, GemmOp, View};

use crate::params::Operand;

/// What decides on the device whether a launch runs: see `gemm/ranges.cuh`. By default it does.
#[derive(Clone, Copy, Debug, Default)]
pub struct Guard {
    pub ranges: u64,
    pub is_split: bool,
}

/// `Params` in `gemm/epilogue.cuh`.
#[derive(Default)]
#[repr(C)]
pub struct Params {
    pub a: Operand,
    pub b: Operand,
    pub out: Operand,
    pub terms: [Operand; 3],
    pub ranges: u64,
    pub alpha: f64,
    pub beta: f64,
    pub dimensions: [u32; 4],
    pub slices: u32,
    pub slice_depth: u32,
    pub members: u32,
    pub member_step: u32,
    pub band: [i32; 2],
    pub activation: u32,
    pub is_plain: u32,
    pub has_quads: u32,
    pub is_split: u32,
    pub is_joined: u32,
}

impl Params {
    pub fn new(op: &GemmOp<'_>, guard: Guard) -> Self {
        // Whether inputs are rounded is settled by the choice of kernel.
        let GemmOp { a, b, out, epilogue, may_round_inputs: _, needed } = *op;
        let Epilogue { alpha, beta, bias, activation, gate, residual } = epilogue;
        let (terms, out_has_quads) = ([bias, gate, residual], out.has_rows_aligned_to(4));
        Self {
            a: a.into(),
            b: b.map(View::t).into(),
            out: out.into(),
            terms: terms.map(|term| term.map(Operand::from).unwrap_or_default()),
            ranges: guard.ranges,
            alpha,
            beta,
            dimensions: op.dimensions().map(|len| len as u32),
            band: needed.clamped(),
            activation: activation.map_or(0, |activation| activation as u32),
            is_plain: (epilogue.only_scales() && out.format == op.real().format() && out_has_quads).into(),
            has_quads: (out_has_quads
                && (beta == 0.0 || bias.is_none())
                && terms.iter().flatten().all(|term| term.view.has_rows_aligned_to(4)))
            .into(),
            is_split: guard.is_split.into(),
            ..Self::default()
        }
    }

    /// The same, with k cut into `slices` of `slice_depth`.
    pub fn sliced(self, (slices, slice_depth): (usize, usize)) -> Self {
        Self { slices: slices as u32, slice_depth: slice_depth.min(i32::MAX as usize) as u32, ..self }
    }
}
