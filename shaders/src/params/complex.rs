//! The parameters of the shaders for complex matrices, whose operands count complex elements.

use bytemuck::{Pod, Zeroable};
use orthant_core::gpu::params::kernel_params;

use super::Operand;

kernel_params! {
    #[derive(Pod, Zeroable)]
    pub struct ComplexCopyParams {
        source: Operand,
        out: Operand,
        batch: u32,
        rows: u32,
        cols: u32,
        lanes: u32,
        negates: [u32; 2],
        swaps: u32,
    }

    #[derive(Pod, Zeroable)]
    pub struct ComplexPanelParams {
        panel: Operand,
        /// LU's pivots, or QR's T factor.
        extra: Operand,
        info: Operand,
        batch: u32,
        rows: u32,
        cols: u32,
        first: u32,
    }

    #[derive(Pod, Zeroable)]
    pub struct SubstituteParams {
        lower: Operand,
        x: Operand,
        batch: u32,
        rows: u32,
        cols: u32,
        is_unit: u32,
        is_conjugated: u32,
        /// Whether the triangle is read through X's binding.
        shares_buffer: u32,
    }
}
