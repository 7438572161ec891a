use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use crate::backend::View;
use crate::error::{call, require};
use crate::matrix::transfer;
use crate::{Device, Element, MatRef, Result, Shape};

/// An exclusive view of a batch of matrices, in any layout that doesn't overlap itself.
pub struct MatMut<'a, T> {
    /// Never handed out for longer than a borrow of `self`.
    pub(crate) inner: MatRef<'a, T>,
    exclusive: PhantomData<&'a mut T>,
}

impl<'a, T: Element> MatMut<'a, T> {
    /// The caller has exclusive use of the elements of `inner`, which don't overlap.
    #[inline]
    pub(crate) fn new(inner: MatRef<'a, T>) -> Self {
        Self { inner, exclusive: PhantomData }
    }

    fn part(&self, raw: View<'a>) -> Self {
        Self::new(MatRef::new(self.inner.device, raw))
    }

    /// The number of matrices, rows and columns.
    pub fn shape(&self) -> Shape {
        self.inner.shape()
    }

    /// The device that holds the elements.
    pub fn device(&self) -> &'a Device {
        self.inner.device
    }

    /// A shared view of the same elements.
    pub fn view(&self) -> MatRef<'_, T> {
        self.inner
    }

    /// An exclusive view of the same elements, for a shorter time.
    pub fn view_mut(&mut self) -> MatMut<'_, T> {
        MatMut::new(self.inner)
    }

    /// The transpose of each matrix, with no copy.
    pub fn t_mut(self) -> Self {
        Self::new(self.inner.t())
    }

    /// Each matrix's diagonal as a row, with no copy.
    pub fn diagonal_mut(self) -> Self {
        Self::new(self.inner.diagonal())
    }

    /// The same block of each matrix, with no copy.
    ///
    /// # Errors
    /// A range that runs backwards or past the end.
    pub fn block_mut(self, rows: impl RangeBounds<usize>, cols: impl RangeBounds<usize>) -> Result<Self> {
        call("block_mut", || self.inner.block(rows, cols).map(Self::new))
    }

    /// Some of the matrices, with no copy.
    ///
    /// # Errors
    /// A range that runs backwards or past the end.
    pub fn batches_mut(self, batches: impl RangeBounds<usize>) -> Result<Self> {
        call("batches_mut", || self.inner.batches(batches).map(Self::new))
    }

    /// The four blocks that meet at `(row, col)`: top left, top right, bottom left, bottom right.
    ///
    /// ```
    /// # use orthant::{Gemm, Matrix};
    /// # let device = orthant::device("auto")?;
    /// // A Schur complement, in place.
    /// let mut m = Matrix::from_slice(&device, [2, 2], &[1.0f32, 2.0, 3.0, 10.0])?;
    /// let [_, right, below, corner] = m.split_at(1, 1)?;
    /// Gemm::new(&below, &right).alpha(-1.0).beta(1.0).run(corner)?;
    /// assert_eq!(m.to_vec()?, [1.0, 2.0, 3.0, 4.0]);
    /// # Ok::<(), orthant::Error>(())
    /// ```
    ///
    /// # Errors
    /// A point outside the matrix. Its far edges count as inside, and give empty blocks.
    pub fn split_at(self, row: usize, col: usize) -> Result<[Self; 4]> {
        call("split_at", || {
            let raw = self.inner.raw;
            require!(
                row <= raw.rows() && col <= raw.cols(),
                "row {row}, column {col} is outside the shape {}",
                self.shape()
            );
            Ok(raw.split_at(row, col).map(|part| self.part(part)))
        })
    }

    /// The matrices before `at`, and the rest.
    ///
    /// # Errors
    /// `at` is more than the number of matrices.
    pub fn split_batches(self, at: usize) -> Result<[Self; 2]> {
        call("split_batches", || {
            let raw = self.inner.raw;
            require!(at <= raw.batch(), "{at} is past the end of a batch of {}", raw.batch());
            Ok([0..at, at..raw.batch()].map(|part| self.part(raw.batches(part))))
        })
    }

    /// Replaces the elements with `row_major`.
    ///
    /// # Errors
    /// The slice has the wrong length, or the device has failed.
    pub fn write(&mut self, row_major: &[T]) -> Result<()> {
        call("write", || transfer::write(self.inner.device, self.inner.raw, row_major))
    }

    /// Replaces the elements with those of `from`, which may have any layout, dtype and device.
    ///
    /// Values are rounded as [`assign`](Self::assign) rounds them. A smaller batch is broadcast, as in a [`Gemm`](crate::Gemm).
    ///
    /// ```
    /// # use orthant::{Layout, Matrix, f16};
    /// # let device = orthant::device("auto")?;
    /// let mut halves = Matrix::<f16>::zeros(&device, [1, 2])?;
    /// halves.copy_from(orthant::cpu::view(&[0.5f64, 2049.0], Layout::row_major([1, 2]))?)?;
    /// assert_eq!(halves.to_vec()?, [0.5, 2048.0].map(f16::from_f32));
    /// # Ok::<(), orthant::Error>(())
    /// ```
    ///
    /// # Errors
    /// The shapes differ; complex values would become real; a device has failed. In a browser, a copy out of a GPU would block.
    pub fn copy_from<'b, U: Element>(&mut self, from: impl Into<MatRef<'b, U>>) -> Result<()> {
        let (from, to) = (from.into(), self.inner);
        call("copy_from", || transfer::copy((from.device, from.raw), (to.device, to.raw)))
    }
}

impl<'a, T: Element> From<&MatRef<'a, T>> for MatRef<'a, T> {
    fn from(view: &Self) -> Self {
        *view
    }
}

impl<'a, T: Element> From<&'a MatMut<'_, T>> for MatRef<'a, T> {
    fn from(view: &'a MatMut<'_, T>) -> Self {
        view.view()
    }
}

impl<'a, T: Element> From<&'a mut MatMut<'_, T>> for MatMut<'a, T> {
    fn from(view: &'a mut MatMut<'_, T>) -> Self {
        view.view_mut()
    }
}

impl<T: Element> fmt::Debug for MatMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.describe("MatMut", f)
    }
}

impl<T: Element> fmt::Display for MatMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.view(), f)
    }
}
