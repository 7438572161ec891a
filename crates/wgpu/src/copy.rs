//! Copies between views on the device.

use orthant_core::backend::View;
use orthant_core::gpu::tiling::Patches;
use orthant_shaders::params::CopyParams;
use orthant_shaders::{ELEMENTWISE_THREADS, Kernel};

use crate::Result;
use crate::recorder::{Recorder, Slot};
use crate::storage::{Bound, Cut, bind};

/// Multiply-adds that take about as long as moving one element.
pub const WORK_AN_ELEMENT: f64 = 64.0;

impl Recorder {
    /// Copies between any two views of one shape that share no element.
    pub fn copy(&mut self, from: View<'_>, to: View<'_>) -> Result<()> {
        self.copy_scaled(from, to, false)
    }

    /// The same, and complex elements may be multiplied by i.
    pub fn copy_scaled(&mut self, mut from: View<'_>, mut to: View<'_>, times_i: bool) -> Result<()> {
        loop {
            let cut = match (bind(from), bind(to)) {
                (None, _) => Cut::at_buffer_end(&from),
                (_, None) => Cut::at_buffer_end(&to),
                (Some(source), Some(target)) if source.buffer != target.buffer => {
                    return match to.format.is_complex() {
                        true => self.launch_complex_copy(source, target, times_i),
                        false => self.launch_copy(source, target),
                    };
                }
                _ if from.len() * from.format.bytes() > self.workspace_bytes => Cut::in_half(from.shape),
                _ => {
                    let between = self.workspace(Slot::Transfer, from.format, from.shape)?;
                    self.copy_scaled(from, between.dense(), times_i)?;
                    return self.copy(between.dense(), to);
                }
            };
            let ([from_head, from_rest], [to_head, to_rest]) = (cut.split(&from), cut.split(&to));
            self.copy_scaled(from_head, to_head, times_i)?;
            (from, to) = (from_rest, to_rest);
        }
    }

    fn launch_copy(&mut self, from: Bound<'_>, to: Bound<'_>) -> Result<()> {
        let Patches { from: source, to: out, lanes, workgroups } =
            Patches::new(from.view, to.view, ELEMENTWISE_THREADS);
        let [batch, rows, cols] = out.shape.map(|len| len as u32);
        let params =
            CopyParams { source: source.into(), out: out.into(), batch, rows, cols, lanes: lanes as u32 };
        let kernel = Kernel::Copy { from: source.format.real(), to: out.format.real() };
        self.dispatch(
            kernel,
            &params,
            &[to.buffer, from.buffer],
            workgroups,
            out.len() as f64 * WORK_AN_ELEMENT,
        )
    }
}
