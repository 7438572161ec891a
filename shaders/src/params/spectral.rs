//! The parameters of the shaders under eigenvalues and singular values.

use bytemuck::{Pod, Zeroable};
use orthant_core::gpu::params::{Scalar, kernel_params};

use super::Operand;

kernel_params! {
    #[derive(Pod, Zeroable)]
    pub struct JacobiParams {
        source: Operand,
        values: Operand,
        vectors: Operand,
        images: Operand,
        info: Operand,
        batch: u32,
        rows: u32,
        cols: u32,
        pairs: u32,
        pitch: u32,
        matrices: u32,
        is_symmetric: u32,
    }

    #[derive(Pod, Zeroable)]
    pub struct ReflectParams {
        row: Operand,
        products: Operand,
        weights: Operand,
        border: Operand,
        stacked: Operand,
        scalars: Operand,
        batch: u32,
        len: u32,
        at: u32,
        first: u32,
        /// The rows of the border so far.
        count: u32,
        /// The one that takes the new reflector.
        border_row: u32,
        is_first: u32,
        is_symmetric: u32,
        /// Whether the row lies in the buffer of `stacked`, which can't be bound twice.
        shares_buffer: u32,
    }

    #[derive(Pod, Zeroable)]
    pub struct CondenseParams {
        matrix: Operand,
        scalars: Operand,
        reflectors: Operand,
        batch: u32,
        order: u32,
        is_symmetric: u32,
    }

    #[derive(Pod, Zeroable)]
    pub struct SecularParams {
        poles: Operand,
        roots: Operand,
        spacing: Scalar,
        least_weight: Scalar,
        batch: u32,
        size: u32,
        lanes: u32,
        most_iterations: u32,
    }
}
