//! Copies between views on the device.

use orthant_core::backend::{Format, View};
use orthant_core::gpu::params::kernel_params;
use orthant_core::gpu::tiling::Patches;

use crate::Result;
use crate::kernel::{ELEMENTWISE_THREADS, Kernel};
use crate::launcher::Launcher;
use crate::params::Operand;

kernel_params! {
    pub struct CopyParams {
        from: Operand,
        to: Operand,
        batch: u32,
        rows: u32,
        cols: u32,
        lanes: u32,
    }
}

/// The kernel that copies between two formats.
pub fn kernel(from: Format, to: Format) -> Kernel {
    if to.is_complex() { Kernel::ComplexCopy(to.real()) } else { Kernel::Copy { from, to } }
}

impl Launcher {
    /// Copies between any two views of one shape that share no element.
    pub fn copy(&mut self, from: View<'_>, to: View<'_>) -> Result<()> {
        if to.format.is_complex() {
            return self.copy_complex(from, to, false);
        }
        let Patches { from, to, lanes, workgroups } = Patches::new(from, to, ELEMENTWISE_THREADS);
        let [batch, rows, cols] = to.shape.map(|len| len as u32);
        let params = CopyParams { from: from.into(), to: to.into(), batch, rows, cols, lanes: lanes as u32 };
        // SAFETY: these are the kernel's parameters, and it takes any views.
        unsafe { self.launch(kernel(from.format, to.format), workgroups, &params) }
    }
}
