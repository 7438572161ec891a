//! The parts of the kernels' parameters that they share.

use orthant_core::backend::{Format, Input, View};
use orthant_core::gpu::params::{Pointer, kernel_params};

use crate::driver::DeviceBuffer;

/// The address of a view's first element.
pub fn address(view: &View<'_>) -> u64 {
    view.memory.allocation::<DeviceBuffer>().address() + (view.offset * view.format.bytes()) as u64
}

kernel_params! {
    /// A view, to which `common/operand.cuh` adds methods. The default is an absent one.
    pub struct Operand {
        /// The first element.
        start: Pointer,
        batch_stride: i64,
        row_stride: i64,
        col_stride: i64,
        /// Output `i` uses matrix `(i + phase) / group`.
        group: u32,
        phase: u32,
        /// A `Format` of `common/operand.cuh`.
        format: u32,
        /// Whether rows are contiguous and start on quads.
        has_quads: u32,
    }
}

impl From<Input<'_>> for Operand {
    fn from(Input { view, group, phase }: Input<'_>) -> Self {
        let [batch_stride, row_stride, col_stride] = view.strides.map(|stride| stride as i64);
        Self {
            start: address(&view).into(),
            batch_stride,
            row_stride,
            col_stride,
            group: group as u32,
            phase: phase as u32,
            format: match view.format {
                Format::F16 => 1,
                Format::Bf16 => 2,
                _ if view.is_conjugated => 5,
                Format::F32 | Format::F64 | Format::C32 | Format::C64 => 3,
                Format::U32 => 4,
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

impl<T: Into<Self>> From<Option<T>> for Operand {
    fn from(operand: Option<T>) -> Self {
        operand.map(T::into).unwrap_or_default()
    }
}
