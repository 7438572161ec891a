//! The parameters of the copy of complex matrices, whose operands count complex elements.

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
}
