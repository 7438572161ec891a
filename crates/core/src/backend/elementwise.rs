//! Maps, reductions and gathers.

use super::program::shared_with_kernels;
use crate::Result;
use crate::backend::{Input, Program, View};

/// Work that is bound by memory. Each call that fails has written nothing.
pub trait ElementwiseOps {
    /// Makes each element of `out` the program's value there, rounded to nearest. An input may be `out` itself.
    fn map(&self, program: &Program<'_>, out: View<'_>) -> Result<()>;

    /// Runs `op`. The order of its additions depends only on its shape, its layout and the device.
    fn reduce(&self, op: &ReduceOp<'_>) -> Result<()>;

    /// Makes row `i` of `out` the row of `table` that row `i` of `indices`, one column of `u32`, names.
    ///
    /// The two have one format, whose bits are kept. An index out of range gives all ones, which is a NaN.
    fn gather_rows(&self, table: Input<'_>, indices: Input<'_>, out: View<'_>) -> Result<()>;

    /// Adds each row of `rows`, in order, to the row of `out` that `indices` names. Both are `f32` or `f64`.
    ///
    /// An index out of range makes its whole matrix of `out` NaN.
    fn scatter_add_rows(&self, rows: Input<'_>, indices: Input<'_>, out: View<'_>) -> Result<()>;
}

shared_with_kernels! {
    /// How many values become one.
    Reduction {
        Sum,
        /// The sum, divided by the number of values.
        Mean,
        Product,
        /// A NaN survives it.
        Smallest,
        /// A NaN survives it.
        Largest,
        /// The root of the sum of squares, which neither overflows nor underflows on the way.
        Norm,
        /// The position of the first NaN, or else of the first largest value, in row-major order.
        ArgMax,
    }
}

/// A reduction of a program's values.
#[derive(Clone, Debug)]
pub struct ReduceOp<'a> {
    /// Which one.
    pub reduction: Reduction,
    /// Its values.
    pub program: Program<'a>,
    /// The shape of the program's views.
    pub shape: [usize; 3],
    /// Whether each axis is reduced. The batch never is, and at least one of the others is.
    pub reduced: [bool; 3],
    /// It has one element along each reduced axis. An argmax is written to `u32`.
    pub out: View<'a>,
}

impl ReduceOp<'_> {
    /// How many values make one result.
    pub fn count(&self) -> f64 {
        (0..3).filter(|&axis| self.reduced[axis]).map(|axis| self.shape[axis] as f64).product()
    }

    /// How far an argmax's position moves with each row, and with each column.
    pub fn position_strides(&self) -> [usize; 2] {
        let ([_, down, across], cols) = (self.reduced, self.shape[2]);
        [if down && across { cols } else { down.into() }, across.into()]
    }
}
