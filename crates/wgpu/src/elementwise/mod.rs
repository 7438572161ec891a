//! Dispatches maps, reductions and gathers.

mod program;
mod rows;

use orthant_core::backend::{ElementwiseOps, Input, Program, ReduceOp, View};

use crate::Result;
use crate::backend::WebGpu;

impl ElementwiseOps for WebGpu {
    fn map(&self, program: &Program<'_>, out: View<'_>) -> Result<()> {
        self.record(|recorder| recorder.map(program, out))
    }

    fn reduce(&self, op: &ReduceOp<'_>) -> Result<()> {
        self.record(|recorder| recorder.reduce(op))
    }

    fn gather_rows(&self, table: Input<'_>, indices: Input<'_>, out: View<'_>) -> Result<()> {
        self.record(|recorder| recorder.gather_rows(table, indices, out))
    }

    fn scatter_add_rows(&self, rows: Input<'_>, indices: Input<'_>, out: View<'_>) -> Result<()> {
        self.record(|recorder| recorder.scatter_add_rows(rows, indices, out))
    }
}
