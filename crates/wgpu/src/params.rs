//! The parts of the kernels' parameters that they share, laid out as in the WGSL.

use bytemuck::{Pod, Zeroable};
use orthant_core::backend::{Format, Input, Real, View};

/// `Operand` in `common/operand.wgsl`. All zeros is an absent one.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Operand {
    pub offset: u32,
    strides: [u32; 3],
    group: u32,
    phase: u32,
    format: u32,
    zero: u32,
}

impl From<Input<'_>> for Operand {
    /// The view must be bound. Strides wrap, as the kernel's arithmetic does.
    fn from(Input { view, group, phase }: Input<'_>) -> Self {
        let format = match view.format {
            Format::F16 => 1,
            Format::Bf16 => 2,
            Format::F32 | Format::F64 => 3,
        };
        let strides = view.strides.map(|stride| stride as u32);
        Self {
            offset: view.offset as u32,
            strides,
            group: group as u32,
            phase: phase as u32,
            format,
            zero: 0,
        }
    }
}

impl From<View<'_>> for Operand {
    fn from(view: View<'_>) -> Self {
        Input::from(view).into()
    }
}

/// A `Real` in a field of 8 bytes.
pub fn scalar(value: f64, real: Real) -> [u32; 2] {
    match real {
        Real::F32 => [(value as f32).to_bits(), 0],
        Real::F64 => bytemuck::cast(value),
    }
}
