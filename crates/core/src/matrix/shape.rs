use std::fmt;

use crate::Result;
use crate::error::require;

/// The size of a batch of matrices. `[rows, cols]` is a batch of one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape(pub(crate) [usize; 3]);

impl Shape {
    /// The number of matrices.
    pub fn batch(&self) -> usize {
        self.0[0]
    }

    /// The number of rows in each matrix.
    pub fn rows(&self) -> usize {
        self.0[1]
    }

    /// The number of columns in each matrix.
    pub fn cols(&self) -> usize {
        self.0[2]
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.contains(&0)
    }

    /// The number of elements, unless it overflows.
    pub(crate) fn len(&self) -> Option<usize> {
        if self.is_empty() {
            return Some(0);
        }
        self.batch().checked_mul(self.rows())?.checked_mul(self.cols())
    }

    /// Kernels count along an axis in 32 bits.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        require!(
            self.0.iter().all(|&len| len < 1 << 31),
            "each dimension must be under 2^31, but the shape is {self}"
        );
        Ok(())
    }
}

impl From<[usize; 2]> for Shape {
    #[inline]
    fn from([rows, cols]: [usize; 2]) -> Self {
        Self([1, rows, cols])
    }
}

impl From<[usize; 3]> for Shape {
    #[inline]
    fn from(batch_rows_cols: [usize; 3]) -> Self {
        Self(batch_rows_cols)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            [1, rows, cols] => write!(f, "[{rows}, {cols}]"),
            [batch, rows, cols] => write!(f, "[{batch}, {rows}, {cols}]"),
        }
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
