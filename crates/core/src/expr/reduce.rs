//! The reductions of an expression.

use super::{Expr, Fault, Node};
use crate::backend::Reduction;
use crate::backend::program::Op;

/// Which elements of each matrix a reduction combines. Its result broadcasts back over them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Along {
    /// Each row becomes one value, so the result is `[batch, rows, 1]`.
    Rows,
    /// Each column becomes one value, so the result is `[batch, 1, cols]`.
    Cols,
    /// Each matrix becomes one value, so the result is `[batch, 1, 1]`.
    Both,
}

impl Along {
    /// Whether each axis is reduced.
    pub(crate) fn axes(self) -> [bool; 3] {
        [false, self != Self::Rows, self != Self::Cols]
    }

    /// What `shape` is reduced to.
    pub(crate) fn result(self, shape: [usize; 3]) -> [usize; 3] {
        [0, 1, 2].map(|axis| if self.axes()[axis] { 1 } else { shape[axis] })
    }
}

/// The argument of [`Expr::min`] and [`Expr::max`]: an [`Along`], or anything that converts to an [`Expr`].
#[derive(Clone, Debug)]
pub struct AlongOrExpr<'a>(Result<Along, Expr<'a>>);

impl From<Along> for AlongOrExpr<'_> {
    fn from(along: Along) -> Self {
        Self(Ok(along))
    }
}

impl<'a, E: Into<Expr<'a>>> From<E> for AlongOrExpr<'a> {
    fn from(other: E) -> Self {
        Self(Err(other.into()))
    }
}

impl<'a> Expr<'a> {
    pub(crate) fn reduce(mut self, reduction: Reduction, along: Along) -> Self {
        let (shape, result) = (self.shape, along.result(self.shape));
        let chooses = matches!(reduction, Reduction::Smallest | Reduction::Largest | Reduction::ArgMax);
        if chooses && shape.contains(&0) && !result.contains(&0) {
            self.fault.get_or_insert(Fault::NothingToChoose(shape));
        }
        if (reduction, along) == (Reduction::ArgMax, Along::Both)
            && shape[1] as u64 * shape[2] as u64 >= 1 << 32
        {
            self.fault.get_or_insert(Fault::TooManyPositions(shape));
        }
        self.shape = result;
        self.then(Node::Reduce(reduction, along))
    }

    /// The sum. It is added up in blocks, in an order that is the same each time.
    ///
    /// ```
    /// # use orthant::{Along, Matrix};
    /// # let device = orthant::device("auto")?;
    /// let x = Matrix::from_slice(&device, [2, 2], &[1.0f32, -2.0, 30.0, 40.0])?;
    /// let of_each_row: Matrix<f32> = x.expr().abs().sum(Along::Rows).to_matrix()?;
    /// assert_eq!(of_each_row.to_vec()?, [3.0, 70.0]);
    /// # Ok::<(), orthant::Error>(())
    /// ```
    pub fn sum(self, along: Along) -> Self {
        self.reduce(Reduction::Sum, along)
    }

    /// The sum, divided by the number of values. It is NaN where there are none.
    pub fn mean(self, along: Along) -> Self {
        self.reduce(Reduction::Mean, along)
    }

    /// The product.
    pub fn product(self, along: Along) -> Self {
        self.reduce(Reduction::Product, along)
    }

    /// The Euclidean norm. Its squares neither overflow nor underflow, so it is right wherever the result fits.
    pub fn norm(self, along: Along) -> Self {
        self.reduce(Reduction::Norm, along)
    }

    /// With an [`Along`], the largest value. With anything else, the larger of each pair. A NaN survives both.
    ///
    /// ```
    /// # use orthant::{Along, Matrix};
    /// # let device = orthant::device("auto")?;
    /// let x = Matrix::from_slice(&device, [1, 3], &[-1.0f32, 5.0, 2.0])?;
    /// assert_eq!(x.expr().max(0.0).to_matrix::<f32>()?.to_vec()?, [0.0, 5.0, 2.0]);
    /// assert_eq!(x.expr().max(Along::Rows).to_matrix::<f32>()?.to_vec()?, [5.0]);
    /// # Ok::<(), orthant::Error>(())
    /// ```
    pub fn max(self, along_or_other: impl Into<AlongOrExpr<'a>>) -> Self {
        match along_or_other.into().0 {
            Ok(along) => self.reduce(Reduction::Largest, along),
            Err(other) => self.binary(Op::Max, other),
        }
    }

    /// Like [`max`](Self::max), with the smallest.
    pub fn min(self, along_or_other: impl Into<AlongOrExpr<'a>>) -> Self {
        match along_or_other.into().0 {
            Ok(along) => self.reduce(Reduction::Smallest, along),
            Err(other) => self.binary(Op::Min, other),
        }
    }

    /// Where the largest value is, or the first NaN. Of equal values it gives the first.
    ///
    /// [`Along::Both`] counts row after row. The position is exact when it is assigned to a `u32` matrix as it is.
    ///
    /// ```
    /// # use orthant::{Along, Matrix};
    /// # let device = orthant::device("auto")?;
    /// let scores = Matrix::from_slice(&device, [2, 3], &[0.0f32, 7.0, 7.0, 9.0, 1.0, 2.0])?;
    /// assert_eq!(scores.expr().argmax(Along::Rows).to_matrix::<u32>()?.to_vec()?, [1, 0]);
    /// # Ok::<(), orthant::Error>(())
    /// ```
    pub fn argmax(self, along: Along) -> Self {
        self.reduce(Reduction::ArgMax, along)
    }
}
