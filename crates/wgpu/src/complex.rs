//! Dispatches the copies of complex matrices.

use orthant_core::backend::complex::Shuffle;
use orthant_core::backend::{ComplexOps, View};
use orthant_core::gpu::tiling::Patches;
use orthant_shaders::params::ComplexCopyParams;
use orthant_shaders::{ELEMENTWISE_THREADS, Kernel};

use crate::Result;
use crate::backend::WebGpu;
use crate::copy::WORK_AN_ELEMENT;
use crate::recorder::Recorder;
use crate::storage::Bound;

impl Recorder {
    pub fn launch_complex_copy(&mut self, from: Bound<'_>, to: Bound<'_>, times_i: bool) -> Result<()> {
        let Shuffle { swaps, negates } = Shuffle::new(&from.view, &to.view, times_i);
        let Patches { from: source, to: out, lanes, workgroups } =
            Patches::new(from.view, to.view, ELEMENTWISE_THREADS);
        let [batch, rows, cols] = out.shape.map(|len| len as u32);
        let params = ComplexCopyParams {
            source: source.into(),
            out: out.into(),
            batch,
            rows,
            cols,
            lanes: lanes as u32,
            negates: negates.map(u32::from),
            swaps: swaps.into(),
        };
        let (kernel, work) = (Kernel::ComplexCopy(out.format.real()), 2.0 * out.len() as f64);
        self.dispatch(kernel, &params, &[to.buffer, from.buffer], workgroups, work * WORK_AN_ELEMENT)
    }
}

impl ComplexOps for WebGpu {
    fn copy_times_i(&self, from: View<'_>, to: View<'_>) -> Result<()> {
        self.record(|recorder| recorder.copy_scaled(from, to, true))
    }
}
