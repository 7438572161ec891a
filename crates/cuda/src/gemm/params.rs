//! The parameters of the products' kernels.

use orthant_core::backend::{Epilogue, GemmOp, View};
use orthant_core::gpu::params::{Field, Layout, Params, Pointer, Value, kernel_params};

use crate::driver::TensorMap;
use crate::params::Operand;

kernel_params! {
    /// What every product's kernel takes.
    pub struct GemmParams {
        a: Operand,
        /// Transposed, so that k runs along the columns of both operands.
        b: Operand,
        out: Operand,
        bias: Operand,
        gate: Operand,
        residual: Operand,
        /// For a product that is queued both split and whole: see `gemm/ranges.cuh`.
        ranges: Pointer<Range>,
        /// Unless it is null, the matrix of B for each output, which is taken as at most `last_choice`.
        selection: Pointer<u32>,
        selection_stride: i64,
        alpha: f64,
        beta: f64,
        batch: i32,
        m: i32,
        n: i32,
        k: i32,
        /// Slice `s` of matrix `i` sums `k_per_slice` of k into output `i * split_k + s`.
        split_k: i32,
        k_per_slice: i32,
        group_threads: i32,
        thread_stride: i32,
        /// Only outputs whose column minus row lies from this to `highest` are needed.
        lowest: i32,
        highest: i32,
        activation: u32,
        /// Whether the epilogue is only alpha and beta, and the output holds aligned quads of the sums' type.
        is_plain: u32,
        /// Whether the output and each term has aligned quads, and there is no bias together with beta.
        has_quads: u32,
        /// Whether this launch is the split one.
        is_split: u32,
        /// Whether split-K ends in a cluster reduction, so that `out` is the product's own.
        reduces_in_cluster: u32,
        last_choice: u32,
    }

    /// The magnitudes of an operand's elements. Both fields start at 0, and only grow.
    pub struct Range {
        /// The bits of the largest, with NaN on top.
        largest: u32,
        /// Minus the bits of the smallest that is not zero.
        negated_smallest: u32,
    }

    pub struct SplitParams {
        from: Operand,
        to: Operand,
        range: Pointer<Range>,
        plane_stride: i64,
        batch: u32,
        rows: u32,
        cols: u32,
        lanes: u32,
        patches: u32,
    }

    /// TMA is slow to fill rows past an operand's edge with zeros, so the last box has only the rows that exist,
    /// unless they are steps of k. The rest of its shared memory then holds anything, and feeds no output.
    pub struct Maps {
        whole: TensorMap,
        edge: TensorMap,
    }

    pub struct AmpereParams {
        gemm: GemmParams,
        /// From one plane of a split operand to the next.
        a_plane_stride: i64,
        b_plane_stride: i64,
    }

    pub struct HopperParams {
        a: Maps,
        b: Maps,
        gate: TensorMap,
        addend: TensorMap,
        gemm: GemmParams,
        /// The matrices in one plane of A.
        a_batch: u32,
        b_batch: u32,
        /// For all the clusters.
        tiles: u32,
    }

    pub struct SortParams {
        indices: Operand,
        selection: Pointer<u32>,
        sources: Pointer<u32>,
        slots: Pointer<u32>,
        rows: u32,
        choices: u32,
        tile: u32,
    }

    pub struct PrepareParams {
        a: Operand,
        prepared: Pointer<u32>,
        batch: u32,
        rows: u32,
        groups: u32,
        is_rounded: u32,
    }

    pub struct QuantGemvParams {
        gemm: GemmParams,
        scales: Operand,
    }

    pub struct DecodeParams {
        codes: Pointer<u32>,
        scales: Pointer<u16>,
        out: Pointer,
        groups: u32,
        /// Of the elements, or of their two parts.
        format: u32,
    }

    pub struct PermuteParams {
        a: Operand,
        permuted: Pointer<u32>,
        all_rows: u32,
        rows: u32,
        k: u32,
        is_f16: u32,
    }

    pub struct QuantHopperParams {
        a: Maps,
        gemm: GemmParams,
        scales: Operand,
        tiles: u32,
    }
}

/// The driver fills it, and kernels only take its address.
impl Params for TensorMap {
    const LAYOUT: &Layout = &Layout {
        name: "TensorMap",
        size: size_of::<Self>(),
        align: align_of::<Self>(),
        fields: &[Field { name: "opaque", offset: 0, ty: <[u64; 16]>::TYPE }],
    };
}

/// What a launch leaves to the device: whether it runs (see `gemm/ranges.cuh`), and which matrix of B each output uses.
/// The default leaves nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Guard {
    pub ranges: u64,
    pub is_split: bool,
    pub selection: u64,
    pub selection_stride: i64,
}

impl GemmParams {
    pub fn new(op: &GemmOp<'_>, guard: Guard) -> Self {
        // Whether inputs are rounded is settled by the choice of kernel.
        let GemmOp { a, b, out, epilogue, may_round_inputs: _, needed } = *op;
        let Epilogue { alpha, beta, bias, activation, gate, residual } = epilogue;
        let (terms, out_has_quads) = ([bias, gate, residual], out.has_rows_aligned_to(4));
        let ([batch, m, n, k], [lowest, highest]) = (op.dimensions().map(|len| len as i32), needed.clamped());
        Self {
            a: a.into(),
            b: b.map(View::t).into(),
            out: out.into(),
            bias: bias.into(),
            gate: gate.into(),
            residual: residual.into(),
            ranges: guard.ranges.into(),
            selection: guard.selection.into(),
            selection_stride: guard.selection_stride,
            last_choice: b.view.batch() as u32 - 1,
            alpha,
            beta,
            batch,
            m,
            n,
            k,
            lowest,
            highest,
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

    /// The same, with k cut into `split_k` slices of `k_per_slice`.
    pub fn with_slices(self, (split_k, k_per_slice): (usize, usize)) -> Self {
        Self { split_k: split_k as i32, k_per_slice: k_per_slice.min(i32::MAX as usize) as i32, ..self }
    }
}
