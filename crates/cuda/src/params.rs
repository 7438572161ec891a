//! The parts of the kernels' parameters that they share, laid out as in the CUDA source.

use orthant_core::backend::{Format, Input, View};

use crate::driver::DeviceBuffer;

/// The address of a view's first element.
pub fn address(view: &View<'_>) -> u64 {
    view.memory.allocation::<DeviceBuffer>().address() + (view.offset * view.format.bytes()) as u64
}

/// `Operand` in `common/operand.cuh`. The default is an absent one.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Operand {
    start: u64,
    strides: [i64; 3],
    group: u32,
    phase: u32,
    format: u32,
    has_quads: u32,
}

impl From<Input<'_>> for Operand {
    fn from(Input { view, group, phase }: Input<'_>) -> Self {
        Self {
            start: address(&view),
            strides: view.strides.map(|stride| stride as i64),
            group: group as u32,
            phase: phase as u32,
            format: match view.format {
                Format::F16 => 1,
                Format::Bf16 => 2,
                Format::F32 | Format::F64 => 3,
            },
            has_quads: view.has_rows_aligned_to(4).into(),
        }
    }
}

impl From<View<'_>> for Operand {
    fn from(view: View<'_>) -> Self {
        Input::from(view).into()
    }
}
