//! The parameters of the layers' shaders.

use bytemuck::{Pod, Zeroable};
use orthant_core::gpu::layers::AttentionShape;
use orthant_core::gpu::params::kernel_params;

use super::Operand;

kernel_params! {
    #[derive(Pod, Zeroable)]
    pub struct AttentionParams {
        q: Operand,
        k: Operand,
        v: Operand,
        mask: Operand,
        out: Operand,
        shape: AttentionShape,
    }

    #[derive(Pod, Zeroable)]
    pub struct NormaliseParams {
        x: Operand,
        weight: Operand,
        bias: Operand,
        out: Operand,
        kind: u32,
        /// The bits of an `f32`.
        root_eps: u32,
        all_rows: u32,
        rows: u32,
        quads: u32,
        group_threads: u32,
    }

    #[derive(Pod, Zeroable)]
    pub struct RopeParams {
        x: Operand,
        cosines: Operand,
        sines: Operand,
        out: Operand,
        batch: u32,
        rows: u32,
        cols: u32,
        pairs: u32,
        is_interleaved: u32,
    }
}
