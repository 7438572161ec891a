//! The parameters of the products' shaders.

use bytemuck::{Pod, Zeroable};
use orthant_core::gpu::params::{Scalar, kernel_params};

use super::Operand;

kernel_params! {
    /// What every product's shader takes.
    #[derive(Pod, Zeroable)]
    pub struct GemmParams {
        a: Operand,
        /// Transposed, so that k runs along the columns of both operands.
        b: Operand,
        out: Operand,
        bias: Operand,
        gate: Operand,
        residual: Operand,
        /// B's, if it is quantised.
        scales: Operand,
        /// Unless it is absent, the matrix of B for each output, which is taken as at most `last_choice`.
        selection: Operand,
        alpha: Scalar,
        beta: Scalar,
        batch: u32,
        m: u32,
        n: u32,
        k: u32,
        /// Slice `s` of matrix `i` sums `k_per_slice` of k into output `i * split_k + s`.
        split_k: u32,
        k_per_slice: u32,
        group_threads: u32,
        thread_stride: u32,
        /// Only outputs whose column minus row lies from this to `highest` are needed.
        lowest: i32,
        highest: i32,
        activation: u32,
        workgroups: u32,
        /// Whether beta is not zero. A shader's own comparison would take a NaN for zero.
        adds_old: u32,
        last_choice: u32,
    }

    #[derive(Pod, Zeroable)]
    pub struct SortParams {
        indices: Operand,
        rows: u32,
        choices: u32,
        tile: u32,
    }

    #[derive(Pod, Zeroable)]
    pub struct PrepareParams {
        a: Operand,
        batch: u32,
        rows: u32,
        groups: u32,
        is_rounded: u32,
    }

    #[derive(Pod, Zeroable)]
    pub struct DecodeParams {
        /// The first word.
        codes: u32,
        /// The first half of a word.
        scales: u32,
        /// The first element.
        out: u32,
        groups: u32,
        /// Unless it is 0, each `f32` is instead two `f16`s that add up to the weight times this.
        split_scale: u32,
    }
}
