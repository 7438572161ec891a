//! How Hopper's kernels are told to copy a factor: in whole boxes, and in a shorter one at its edge.

use orthant_core::backend::View;

use super::params::Maps;
use crate::Result;
use crate::driver::TensorMap;
use crate::launcher::Launcher;
use crate::params::address;

impl Maps {
    /// For a factor whose lines are steps of k. Those past its edge are summed, so they must be zeros.
    pub fn filling(whole: TensorMap) -> Self {
        Self { whole, edge: whole }
    }
}

impl Launcher {
    /// For tensor copies of `lines`, in boxes of `box_rows`.
    pub(super) fn map_of(&self, lines: &View<'_>, box_rows: usize, streams: bool) -> Result<TensorMap> {
        let strides = [lines.strides[0], lines.strides[1]];
        self.context.tensor_map(address(lines), lines.format, lines.shape, strides, box_rows, streams)
    }

    /// The same, for `lines` that run along k.
    pub(super) fn maps_of(&self, lines: &View<'_>, box_rows: usize, streams: bool) -> Result<Maps> {
        let (whole_rows, edge_rows) = (box_rows.min(lines.rows()), (lines.rows() - 1) % box_rows + 1);
        let whole = self.map_of(lines, whole_rows, streams)?;
        Ok(Maps {
            whole,
            edge: if edge_rows == whole_rows { whole } else { self.map_of(lines, edge_rows, streams)? },
        })
    }
}
