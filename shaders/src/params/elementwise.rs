//! The parameters of the shaders that map, reduce and gather.

use bytemuck::{Pod, Zeroable};
use orthant_core::backend::program::{MOST_CONSTANTS, MOST_INPUTS};
use orthant_core::gpu::elementwise::{Folding, Pass};
use orthant_core::gpu::params::{Scalar, kernel_params};

use super::Operand;

kernel_params! {
    /// The elements of a uniform's array are 16 bytes apart.
    #[derive(Pod, Zeroable)]
    pub struct Constant {
        value: Scalar,
        unused: [u32; 2],
    }

    /// For a map, a reduction, and the merging of its partial states.
    #[derive(Pod, Zeroable)]
    pub struct ProgramParams {
        work: Pass,
        folding: Folding,
        inputs: [Operand; MOST_INPUTS],
        out: Operand,
        constants: [Constant; MOST_CONSTANTS],
        /// What a mean divides by.
        count: Scalar,
        /// A bit for each input that lies in the output's buffer, which can't be bound twice.
        shares_buffer: u32,
        /// A bit for each input, and then the output, of 16 bits, whose words each hold an even column and the next.
        paired: u32,
        /// Whether a quad is two pairs of neighbouring columns, and not four single ones.
        has_pairs: u32,
        /// Whether a state of the earlier pieces waits before the partial states.
        continues: u32,
        /// Whether this piece is the last of its results.
        finishes: u32,
        /// For plain sums: the patches of a workgroup, and whether they follow one another down the rows.
        rounds: u32,
        loops_down: u32,
        unused: u32,
    }

    #[derive(Pod, Zeroable)]
    pub struct GatherParams {
        table: Operand,
        indices: Operand,
        out: Operand,
        batch: u32,
        rows: u32,
        cols: u32,
        lanes: u32,
        /// The rows of the table that are bound.
        window_top: u32,
        window_rows: u32,
        table_rows: u32,
    }

    #[derive(Pod, Zeroable)]
    pub struct ScatterParams {
        rows: Operand,
        indices: Operand,
        out: Operand,
        batch: u32,
        count: u32,
        cols: u32,
        classes: u32,
        /// The rows of the output that are bound.
        window_top: u32,
        window_rows: u32,
        out_rows: u32,
    }
}
