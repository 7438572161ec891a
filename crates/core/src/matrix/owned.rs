use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use crate::backend::{Contents, Storage};
use crate::error::call;
use crate::matrix::transfer;
use crate::{Device, Element, Layout, MatMut, MatRef, Pending, Result, Shape};

/// A batch of matrices that owns row-major storage on a device.
///
/// It has the methods of [`MatRef`] and [`MatMut`] too. It may be dropped with work still queued.
/// Printing it waits for the device, and cuts long axes short.
///
/// ```
/// # use orthant::Matrix;
/// # let device = orthant::device("auto")?;
/// let mut m = Matrix::<f32>::zeros(&device, [2, 3])?;
/// m.block_mut(.., 1..)?.write(&[1.0, 2.0, 3.0, 4.0])?;
/// assert_eq!(m.t().to_vec()?, [0.0, 0.0, 1.0, 3.0, 2.0, 4.0]);
/// assert_eq!(format!("{m:.1}"), "[[0.0, 1.0, 2.0],\n [0.0, 3.0, 4.0]]");
/// # Ok::<(), orthant::Error>(())
/// ```
pub struct Matrix<T> {
    storage: Storage,
    device: Device,
    element: PhantomData<T>,
}

impl<T: Element> Matrix<T> {
    pub(crate) fn allocate(on: &Device, shape: Shape, contents: Contents) -> Result<Self> {
        shape.check()?;
        Ok(Self::of(on, Storage::new(&*on.0, T::DTYPE.into(), shape.0, contents)?))
    }

    pub(crate) fn of(on: &Device, storage: Storage) -> Self {
        Self { storage, device: on.clone(), element: PhantomData }
    }

    /// A matrix of zeros.
    ///
    /// # Errors
    /// A dimension of 2³¹ or more, no memory, or a dtype that the device can't store.
    pub fn zeros(on: &Device, shape: impl Into<Shape>) -> Result<Self> {
        call("Matrix::zeros", || Self::allocate(on, shape.into(), Contents::Zeros))
    }

    /// A copy of `row_major`.
    ///
    /// # Errors
    /// Those of [`zeros`](Self::zeros), or a slice whose length doesn't match the shape.
    pub fn from_slice(on: &Device, shape: impl Into<Shape>, row_major: &[T]) -> Result<Self> {
        call("Matrix::from_slice", || {
            let shape = shape.into();
            transfer::check_len(shape, row_major.len())?;
            let matrix = Self::allocate(on, shape, Contents::Any)?;
            transfer::write(on, matrix.storage.view(), row_major)?;
            Ok(matrix)
        })
    }

    /// The n×n identity.
    ///
    /// # Errors
    /// Those of [`zeros`](Self::zeros).
    pub fn identity(on: &Device, n: usize) -> Result<Self> {
        call("Matrix::identity", || {
            let mut matrix = Self::zeros(on, [n, n])?;
            matrix.diagonal_mut().assign(1.0).map(|()| matrix)
        })
    }

    /// The matrices whose elements are `element(batch, row, col)`. It is called on the host, in row-major order.
    ///
    /// ```
    /// # use orthant::Matrix;
    /// # let device = orthant::device("auto")?;
    /// let m = Matrix::from_fn(&device, [2, 2], |_, row, col| (10 * row + col) as f32)?;
    /// assert_eq!(m.diagonal().to_vec()?, [0.0, 11.0]);
    /// # Ok::<(), orthant::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`zeros`](Self::zeros).
    pub fn from_fn(
        on: &Device,
        shape: impl Into<Shape>,
        mut element: impl FnMut(usize, usize, usize) -> T,
    ) -> Result<Self> {
        call("Matrix::from_fn", || {
            let matrix = Self::allocate(on, shape.into(), Contents::Any)?;
            let (whole, mut values) = (matrix.storage.view(), Vec::new());
            if whole.is_empty() {
                return Ok(matrix);
            }
            for part in whole.pieces(transfer::ELEMENTS_A_HOP) {
                values.clear();
                for batch in part[0].clone() {
                    for row in part[1].clone() {
                        values.extend(part[2].clone().map(|col| element(batch, row, col)));
                    }
                }
                transfer::write(on, whole.part(&part), &values)?;
            }
            Ok(matrix)
        })
    }

    /// A shared view of the whole.
    pub fn view(&self) -> MatRef<'_, T> {
        MatRef::new(&self.device, self.storage.view())
    }

    /// An exclusive view of the whole.
    pub fn view_mut(&mut self) -> MatMut<'_, T> {
        MatMut::new(self.view())
    }

    /// The storage seen through another layout: to reshape, split into heads or broadcast.
    ///
    /// ```
    /// # use orthant::{Layout, Matrix};
    /// # let device = orthant::device("auto")?;
    /// // Two tokens of four features, as two heads of two.
    /// let tokens = Matrix::from_slice(&device, [2, 4], &[0.0f32, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0])?;
    /// let heads = tokens.view_as(Layout::strided([2, 2, 2], [2, 4, 1], 0))?;
    /// assert_eq!(heads.batches(1..)?.to_vec()?, [2.0, 3.0, 6.0, 7.0]);
    /// # Ok::<(), orthant::Error>(())
    /// ```
    ///
    /// # Errors
    /// The layout reaches outside the storage.
    pub fn view_as(&self, layout: Layout) -> Result<MatRef<'_, T>> {
        call("Matrix::view_as", || layout.check(self.storage.view().len(), false))?;
        Ok(self.through(layout))
    }

    /// Like [`view_as`](Self::view_as), for writing.
    ///
    /// # Errors
    /// The layout reaches outside the storage, or overlaps itself: sorted by the size of their
    /// strides, each axis longer than 1 must step past the span of those before it.
    pub fn view_as_mut(&mut self, layout: Layout) -> Result<MatMut<'_, T>> {
        call("Matrix::view_as_mut", || layout.check(self.storage.view().len(), true))?;
        Ok(MatMut::new(self.through(layout)))
    }

    fn through(&self, checked: Layout) -> MatRef<'_, T> {
        let whole = self.storage.view();
        MatRef::new(&self.device, crate::backend::View::new(whole.memory, whole.format, checked))
    }

    /// The number of matrices, rows and columns.
    pub fn shape(&self) -> Shape {
        self.view().shape()
    }

    /// The device that holds the elements.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// See [`MatRef::t`].
    pub fn t(&self) -> MatRef<'_, T> {
        self.view().t()
    }

    /// See [`MatRef::conj`].
    pub fn conj(&self) -> MatRef<'_, T> {
        self.view().conj()
    }

    /// See [`MatRef::adjoint`].
    pub fn adjoint(&self) -> MatRef<'_, T> {
        self.view().adjoint()
    }

    /// See [`MatRef::diagonal`].
    pub fn diagonal(&self) -> MatRef<'_, T> {
        self.view().diagonal()
    }

    /// See [`MatRef::to_matrix`].
    pub fn to_matrix(&self) -> Result<Self> {
        self.view().to_matrix()
    }

    /// See [`MatRef::to_device`].
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        self.view().to_device(device)
    }

    /// See [`MatRef::block`].
    pub fn block(
        &self,
        rows: impl RangeBounds<usize>,
        cols: impl RangeBounds<usize>,
    ) -> Result<MatRef<'_, T>> {
        self.view().block(rows, cols)
    }

    /// See [`MatRef::batches`].
    pub fn batches(&self, batches: impl RangeBounds<usize>) -> Result<MatRef<'_, T>> {
        self.view().batches(batches)
    }

    /// See [`MatRef::read`].
    pub fn read(&self) -> Pending<Vec<T>> {
        self.view().read()
    }

    /// See [`MatRef::to_vec`].
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.view().to_vec()
    }

    /// See [`MatMut::t_mut`].
    pub fn t_mut(&mut self) -> MatMut<'_, T> {
        self.view_mut().t_mut()
    }

    /// See [`MatMut::diagonal_mut`].
    pub fn diagonal_mut(&mut self) -> MatMut<'_, T> {
        self.view_mut().diagonal_mut()
    }

    /// See [`MatMut::block_mut`].
    pub fn block_mut(
        &mut self,
        rows: impl RangeBounds<usize>,
        cols: impl RangeBounds<usize>,
    ) -> Result<MatMut<'_, T>> {
        self.view_mut().block_mut(rows, cols)
    }

    /// See [`MatMut::batches_mut`].
    pub fn batches_mut(&mut self, batches: impl RangeBounds<usize>) -> Result<MatMut<'_, T>> {
        self.view_mut().batches_mut(batches)
    }

    /// See [`MatMut::split_at`].
    pub fn split_at(&mut self, row: usize, col: usize) -> Result<[MatMut<'_, T>; 4]> {
        self.view_mut().split_at(row, col)
    }

    /// See [`MatMut::split_batches`].
    pub fn split_batches(&mut self, at: usize) -> Result<[MatMut<'_, T>; 2]> {
        self.view_mut().split_batches(at)
    }

    /// See [`MatMut::write`].
    pub fn write(&mut self, row_major: &[T]) -> Result<()> {
        self.view_mut().write(row_major)
    }

    /// See [`MatMut::copy_from`].
    pub fn copy_from<'b, U: Element>(&mut self, from: impl Into<MatRef<'b, U>>) -> Result<()> {
        self.view_mut().copy_from(from)
    }
}

impl<'a, T: Element> From<&'a Matrix<T>> for MatRef<'a, T> {
    fn from(matrix: &'a Matrix<T>) -> Self {
        matrix.view()
    }
}

impl<'a, T: Element> From<&'a mut Matrix<T>> for MatMut<'a, T> {
    fn from(matrix: &'a mut Matrix<T>) -> Self {
        matrix.view_mut()
    }
}

impl<T: Element> fmt::Debug for Matrix<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().describe("Matrix", f)
    }
}

impl<T: Element> fmt::Display for Matrix<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.view(), f)
    }
}
