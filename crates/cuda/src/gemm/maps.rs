//! The tensor maps with which TMA loads an operand: in whole boxes, and in a shorter one at its edge.

use orthant_core::backend::View;

use super::params::Maps;
use crate::Result;
use crate::driver::TensorMap;
use crate::launcher::Launcher;
use crate::params::address;

impl Maps {
    /// For an MN-major operand, whose stored rows are steps of k. Those past its edge are summed, so they must be
    /// zeros.
    pub fn filling(whole: TensorMap) -> Self {
        Self { whole, edge: whole }
    }
}

impl Launcher {
    /// The map that loads `stored` in boxes of `box_rows`.
    pub(super) fn map_of(&self, stored: &View<'_>, box_rows: usize, streams: bool) -> Result<TensorMap> {
        let strides = [stored.strides[0], stored.strides[1]];
        self.context.tensor_map(address(stored), stored.format, stored.shape, strides, box_rows, streams)
    }

    /// The same for a K-major operand, with a second map for its last box.
    pub(super) fn maps_of(&self, stored: &View<'_>, box_rows: usize, streams: bool) -> Result<Maps> {
        let (whole_rows, edge_rows) = (box_rows.min(stored.rows()), (stored.rows() - 1) % box_rows + 1);
        let whole = self.map_of(stored, whole_rows, streams)?;
        Ok(Maps {
            whole,
            edge: if edge_rows == whole_rows { whole } else { self.map_of(stored, edge_rows, streams)? },
        })
    }
}
