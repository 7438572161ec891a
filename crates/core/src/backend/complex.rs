//! Copies of complex matrices. Products, maps and reductions get real views of their parts instead.

use crate::Result;
use crate::backend::View;

/// What a complex product needs besides a real one.
pub trait ComplexOps {
    /// Like [`copy`](crate::backend::MemoryOps::copy), with each element times i. The views have one complex format.
    fn copy_times_i(&self, from: View<'_>, to: View<'_>) -> Result<()>;
}

/// What a copy does to the two parts of each element. Conjugates and products with i only move them and change their signs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shuffle {
    /// Whether they change places first.
    pub swaps: bool,
    /// Whether each is then negated.
    pub negates: [bool; 2],
}

impl Shuffle {
    /// That of a plain copy.
    pub const NONE: Self = Self { swaps: false, negates: [false; 2] };

    /// For a copy between two views, which may also multiply by i.
    pub fn new(from: &View<'_>, to: &View<'_>, times_i: bool) -> Self {
        let (from, to) = (from.is_conjugated, to.is_conjugated);
        Self { swaps: times_i, negates: if times_i { [!from, to] } else { [false, from != to] } }
    }
}
