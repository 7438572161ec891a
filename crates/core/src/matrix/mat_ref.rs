use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};

use crate::backend::{Contents, View};
use crate::error::{call, require};
use crate::matrix::transfer;
use crate::{Device, Element, Matrix, Pending, Result, Shape};

/// A shared view of a batch of matrices, in any layout.
#[derive(Clone, Copy)]
pub struct MatRef<'a, T> {
    pub(crate) device: &'a Device,
    pub(crate) raw: View<'a>,
    element: PhantomData<&'a T>,
}

impl<'a, T: Element> MatRef<'a, T> {
    #[inline]
    pub(crate) fn new(device: &'a Device, raw: View<'a>) -> Self {
        Self { device, raw, element: PhantomData }
    }

    /// The number of matrices, rows and columns.
    pub fn shape(&self) -> Shape {
        self.raw.shape.into()
    }

    /// The device that holds the elements.
    pub fn device(&self) -> &'a Device {
        self.device
    }

    /// The transpose of each matrix, with no copy. It never conjugates.
    pub fn t(self) -> Self {
        Self::new(self.device, self.raw.t())
    }

    /// The complex conjugate of each element, with no copy. A real matrix is its own.
    pub fn conj(self) -> Self {
        Self::new(self.device, self.raw.conj())
    }

    /// The conjugate transpose of each matrix, with no copy.
    ///
    /// ```
    /// # use orthant::{Matrix, c32, matmul};
    /// # let device = orthant::device("auto")?;
    /// let x = Matrix::from_slice(&device, [2, 1], &[c32::I, c32::ONE])?;
    /// assert_eq!(matmul(x.t(), &x)?.to_vec()?, [c32::ZERO]);
    /// assert_eq!(matmul(x.adjoint(), &x)?.to_vec()?, [c32::new(2.0, 0.0)]);
    /// # Ok::<(), orthant::Error>(())
    /// ```
    pub fn adjoint(self) -> Self {
        Self::new(self.device, self.raw.adjoint())
    }

    /// Each matrix's diagonal as a row, with no copy.
    pub fn diagonal(self) -> Self {
        Self::new(self.device, self.raw.diagonal())
    }

    /// The same block of each matrix, with no copy.
    ///
    /// # Errors
    /// A range that runs backwards or past the end.
    pub fn block(self, rows: impl RangeBounds<usize>, cols: impl RangeBounds<usize>) -> Result<Self> {
        call("block", || {
            let rows = resolve("rows", rows, self.raw.rows())?;
            let cols = resolve("columns", cols, self.raw.cols())?;
            Ok(Self::new(self.device, self.raw.block(rows, cols)))
        })
    }

    /// Some of the matrices, with no copy.
    ///
    /// # Errors
    /// A range that runs backwards or past the end.
    pub fn batches(self, batches: impl RangeBounds<usize>) -> Result<Self> {
        call("batches", || {
            let batches = resolve("matrices", batches, self.raw.batch())?;
            Ok(Self::new(self.device, self.raw.batches(batches)))
        })
    }

    /// A row-major copy, on the same device.
    ///
    /// # Errors
    /// No memory, or a failed device.
    pub fn to_matrix(self) -> Result<Matrix<T>> {
        call("to_matrix", || self.to_device(self.device))
    }

    /// A row-major copy on `device`.
    ///
    /// # Errors
    /// Those of [`Matrix::zeros`] and [`MatMut::copy_from`](crate::MatMut::copy_from).
    pub fn to_device(self, device: &Device) -> Result<Matrix<T>> {
        call("to_device", || {
            let mut copy = Matrix::allocate(device, self.shape(), Contents::Any)?;
            copy.copy_from(self).map(|()| copy)
        })
    }

    /// Starts to copy the elements, as they are now, to the host in row-major order.
    ///
    /// # Errors
    /// No memory for the copy, or any failure of the work that made the elements.
    pub fn read(self) -> Pending<Vec<T>> {
        Pending::of_call("read", transfer::read(self.device, self.raw))
    }

    /// The elements in row-major order: `read().wait()`.
    ///
    /// # Errors
    /// Those of [`read`](Self::read) and [`Pending::wait`].
    pub fn to_vec(self) -> Result<Vec<T>> {
        self.read().wait()
    }
}

impl<T: Element> fmt::Debug for MatRef<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe("MatRef", f)
    }
}

fn resolve(axis: &str, range: impl RangeBounds<usize>, len: usize) -> Result<Range<usize>> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len,
    };
    require!(start <= end && end <= len, "{axis} {start}..{end} are not within 0..{len}");
    Ok(start..end)
}
