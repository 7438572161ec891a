//! Copies of a factor that the pipelined kernels can read: aligned, transposed or split.

use orthant_core::backend::{Allocation, View};
use orthant_core::gpu::tiling::{Patches, Quads};

use super::params::SplitParams;
use super::variants::Inputs;
use crate::Result;
use crate::driver::DeviceBuffer;
use crate::kernel::{ELEMENTWISE_THREADS, Kernel};
use crate::launcher::Launcher;

/// A copy's lines start on cache sectors.
const LINE_BYTES: usize = 64;

/// A factor whose columns run along k, with the axis `quads` last.
pub fn as_lines(factor: View<'_>, quads: Quads) -> View<'_> {
    if quads == Quads::Inner { factor } else { factor.t() }
}

/// The memory for a copy of `lines`, with all its planes.
pub fn repacked_bytes(lines: &View<'_>, inputs: Inputs) -> usize {
    let [batch, rows, cols] = lines.shape;
    (inputs.planes() * batch)
        .saturating_mul(rows)
        .saturating_mul((cols * inputs.format().bytes()).next_multiple_of(LINE_BYTES))
}

impl Launcher {
    /// Copies `lines` into `room`, and gives the copy's first plane. The other planes follow it as more matrices.
    /// Splitting also widens the `Range` at `range`.
    pub(super) fn repack<'a>(
        &mut self,
        lines: View<'_>,
        inputs: Inputs,
        room: &'a DeviceBuffer,
        range: u64,
    ) -> Result<View<'a>> {
        assert!(repacked_bytes(&lines, inputs) <= room.bytes());
        let (format, [batch, rows, cols]) = (inputs.format(), lines.shape);
        let copy = View::padded(
            room.memory(),
            format,
            lines.shape,
            cols.next_multiple_of(LINE_BYTES / format.bytes()),
        );
        if inputs != Inputs::Split {
            return self.copy(lines, copy).map(|()| copy);
        }
        let (lanes, patches) = Patches::grid(lines.shape, true, ELEMENTWISE_THREADS);
        let params = SplitParams {
            from: lines.into(),
            to: copy.into(),
            range: range.into(),
            plane_stride: copy.strides[0] as i64 * batch as i64,
            batch: batch as u32,
            rows: rows as u32,
            cols: cols as u32,
            lanes: lanes as u32,
            patches: patches as u32,
        };
        // SAFETY: these are the kernel's parameters, and `room` holds all three planes.
        unsafe { self.launch(Kernel::Split, patches.min(8 * self.card.sms), &params) }.map(|()| copy)
    }
}
