//! Launches the copies of complex matrices.

use orthant_core::backend::complex::Shuffle;
use orthant_core::backend::{ComplexOps, View};
use orthant_core::gpu::params::kernel_params;
use orthant_core::gpu::tiling::Patches;

use crate::Result;
use crate::backend::Cuda;
use crate::kernel::{ELEMENTWISE_THREADS, Kernel};
use crate::launcher::Launcher;
use crate::params::Operand;

kernel_params! {
    pub struct ComplexCopyParams {
        from: Operand,
        to: Operand,
        batch: u32,
        rows: u32,
        cols: u32,
        lanes: u32,
        swaps: u32,
        negates: [u32; 2],
    }
}

impl Launcher {
    pub fn copy_complex(&mut self, from: View<'_>, to: View<'_>, times_i: bool) -> Result<()> {
        let Shuffle { swaps, negates } = Shuffle::new(&from, &to, times_i);
        let Patches { from, to, lanes, workgroups } = Patches::new(from, to, ELEMENTWISE_THREADS);
        let [batch, rows, cols] = to.shape.map(|len| len as u32);
        let params = ComplexCopyParams {
            from: from.into(),
            to: to.into(),
            batch,
            rows,
            cols,
            lanes: lanes as u32,
            swaps: swaps.into(),
            negates: negates.map(u32::from),
        };
        // SAFETY: these are the kernel's parameters, and it takes any views.
        unsafe { self.launch(Kernel::ComplexCopy(to.format.real()), workgroups, &params) }
    }
}

impl ComplexOps for Cuda {
    fn copy_times_i(&self, from: View<'_>, to: View<'_>) -> Result<()> {
        self.launcher()?.copy_complex(from, to, true)
    }
}
