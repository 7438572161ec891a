//! The shaders' parameters. The composer appends the WGSL of a kernel's struct to its template.

mod complex;
mod elementwise;
mod gemm;
mod layers;
mod panels;
mod spectral;

use bytemuck::{Pod, Zeroable};
use orthant_core::backend::{Format, Input, View};
use orthant_core::gpu::params::kernel_params;

pub use self::complex::*;
pub use self::elementwise::*;
pub use self::gemm::*;
pub use self::layers::*;
pub use self::panels::*;
pub use self::spectral::*;

kernel_params! {
    /// Where a view's elements lie in its binding. The default is an absent one.
    #[derive(Pod, Zeroable)]
    pub struct Operand {
        offset: u32,
        batch_stride: u32,
        row_stride: u32,
        col_stride: u32,
        /// Output `i` uses matrix `(i + phase) / group`.
        group: u32,
        phase: u32,
        /// One of the formats of `common/operand.wgsl`.
        format: u32,
        zero: u32,
    }

    #[derive(Pod, Zeroable)]
    pub struct CopyParams {
        source: Operand,
        out: Operand,
        batch: u32,
        rows: u32,
        cols: u32,
        lanes: u32,
    }
}

impl From<Input<'_>> for Operand {
    /// The view must be bound. Strides wrap, as the kernel's arithmetic does.
    fn from(Input { view, group, phase }: Input<'_>) -> Self {
        let format = match view.format {
            Format::F16 => 1,
            Format::Bf16 => 2,
            _ if view.is_conjugated => 5,
            Format::F32 | Format::F64 | Format::C32 | Format::C64 => 3,
            Format::U32 => 4,
        };
        let [batch_stride, row_stride, col_stride] = view.strides.map(|stride| stride as u32);
        Self {
            offset: view.offset as u32,
            batch_stride,
            row_stride,
            col_stride,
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

impl<T: Into<Self>> From<Option<T>> for Operand {
    fn from(operand: Option<T>) -> Self {
        operand.map(T::into).unwrap_or_default()
    }
}
