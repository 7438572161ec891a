//! Copies of an operand that the pipelined kernels can read: aligned, transposed or split.

use orthant_core::backend::{Allocation, View};
use orthant_core::gpu::tiling::{Major, Patches};

use super::params::SplitParams;
use super::variants::Inputs;
use crate::Result;
use crate::driver::DeviceBuffer;
use crate::kernel::{ELEMENTWISE_THREADS, Kernel};
use crate::launcher::Launcher;

/// A copy's rows start on cache sectors.
const ROW_ALIGNMENT: usize = 64;

/// An operand whose columns run along k, as it is stored: with the axis `major` last.
pub fn as_stored(operand: View<'_>, major: Major) -> View<'_> {
    if major == Major::K { operand } else { operand.t() }
}

/// The memory for a copy of `stored`, with all its planes.
pub fn repacked_bytes(stored: &View<'_>, inputs: Inputs) -> usize {
    let [batch, rows, cols] = stored.shape;
    (inputs.planes() * batch)
        .saturating_mul(rows)
        .saturating_mul((cols * inputs.format().bytes()).next_multiple_of(ROW_ALIGNMENT))
}

impl Launcher {
    /// Copies `stored` into `workspace`, and gives the copy's first plane. The other planes follow it as more matrices.
    /// Splitting also widens the `Range` at `range`.
    pub(super) fn repack<'a>(
        &mut self,
        stored: View<'_>,
        inputs: Inputs,
        workspace: &'a DeviceBuffer,
        range: u64,
    ) -> Result<View<'a>> {
        assert!(repacked_bytes(&stored, inputs) <= workspace.bytes());
        let (format, [batch, rows, cols]) = (inputs.format(), stored.shape);
        let copy = View::padded(
            workspace.memory(),
            format,
            stored.shape,
            cols.next_multiple_of(ROW_ALIGNMENT / format.bytes()),
        );
        if inputs != Inputs::Split {
            return self.copy(stored, copy).map(|()| copy);
        }
        let (lanes, patches) = Patches::grid(stored.shape, true, ELEMENTWISE_THREADS);
        let params = SplitParams {
            from: stored.into(),
            to: copy.into(),
            range: range.into(),
            plane_stride: copy.strides[0] as i64 * batch as i64,
            batch: batch as u32,
            rows: rows as u32,
            cols: cols as u32,
            lanes: lanes as u32,
            patches: patches as u32,
        };
        // SAFETY: these are the kernel's parameters, and `workspace` holds all three planes.
        unsafe { self.launch(Kernel::Split, patches.min(8 * self.card.sms), &params) }.map(|()| copy)
    }
}
