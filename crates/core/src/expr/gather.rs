//! The calls that move rows by indices on the device, and the one that finds the largest values.

use super::Expr;
use crate::algorithms::rows;
use crate::backend::{Format, View, broadcasts};
use crate::error::{call, require};
use crate::runtime::error;
use crate::{Device, Element, MatMut, MatRef, Matrix, Operand, Result, Shape};

/// Positions up to here are exact in `f32`.
const MOST_TOP_K_COLUMNS: usize = 1 << 24;

/// Checks the operand called `name`, whose rows are to be moved into `out`.
fn check_rows(
    name: &str,
    (own, rows): (&Device, View<'_>),
    (device, out): (&Device, View<'_>),
) -> Result<()> {
    device.check_reaches(name, own)?;
    require!(
        rows.cols() == out.cols() && broadcasts(rows.batch(), out.batch()),
        "{name} is {} and the output is {}, but they must have the same columns, and batches that broadcast",
        Shape::from(rows.shape),
        Shape::from(out.shape)
    );
    let kind = |format: Format| (format.is_float(), format.is_complex(), format.real());
    require!(
        kind(rows.format) == kind(out.format),
        "{name} is {} and the output is {}, but f64 goes with f64 only, u32 with u32, and a complex type with itself",
        rows.format.name(),
        out.format.name()
    );
    Ok(())
}

/// `indices` as columns of `count`, for an output of `batch` matrices on `device`.
pub(crate) fn as_columns<'a>(
    indices: MatRef<'a, u32>,
    count: usize,
    device: &Device,
    batch: usize,
) -> Result<View<'a>> {
    device.check_reaches("the matrix of indices", indices.device)?;
    let columns = if indices.raw.shape[1..] == [count, 1] { indices.raw } else { indices.raw.t() };
    require!(
        columns.shape[1..] == [count, 1] && broadcasts(columns.batch(), batch),
        "the indices are {}, but must be one row or one column of {count}, in a batch that divides {batch}",
        indices.shape()
    );
    Ok(columns)
}

impl<T: Element> MatMut<'_, T> {
    /// Makes row `i` the row of `table` that index `i` names, as for an embedding.
    ///
    /// The indices are one row or one column. The table may be a [`QuantMatrix`](crate::QuantMatrix). Batches
    /// broadcast as in a [`Gemm`](crate::Gemm). An index past the table's end gives a row of NaN, or of `u32::MAX`.
    ///
    /// ```
    /// # use orthant::Matrix;
    /// # let device = orthant::device("auto")?;
    /// let table = Matrix::from_slice(&device, [3, 2], &[0.0f32, 1.0, 10.0, 11.0, 20.0, 21.0])?;
    /// let tokens = Matrix::from_slice(&device, [1, 2], &[2u32, 0])?;
    /// let mut embedded = Matrix::<f32>::zeros(&device, [2, 2])?;
    /// embedded.gather_rows(&table, &tokens)?;
    /// assert_eq!(embedded.to_vec()?, [20.0, 21.0, 0.0, 1.0]);
    /// # Ok::<(), orthant::Error>(())
    /// ```
    ///
    /// # Errors
    /// Shapes, dtypes or devices that don't fit together; no memory for workspace; a failed device.
    pub fn gather_rows<'t, 'i>(
        &mut self,
        table: impl Into<Operand<'t>>,
        indices: impl Into<MatRef<'i, u32>>,
    ) -> Result<()> {
        let (table, MatRef { device, raw: out, .. }) = (table.into(), self.inner);
        call("gather_rows", || {
            if table.is_transposed {
                return Err(error::unsupported(
                    "the table is quantised and transposed, so its rows cut across blocks",
                ));
            }
            check_rows("the table", (table.device, table.raw), (device, out))?;
            let indices = as_columns(indices.into(), out.rows(), device, out.batch())?;
            match table.quantised {
                Some(quantised) => rows::gather_quantised(&*device.0, &quantised.weights(), indices, out),
                None => rows::gather(&*device.0, table.raw, indices, out),
            }
        })
    }

    /// Adds row `i` of `rows` to the row that index `i` names, as for an embedding's gradient.
    ///
    /// Rows with the same index are added in their order, in `f32` at least, so the result repeats. The indices
    /// and the batches are as for [`gather_rows`](Self::gather_rows). An index past the end has no row of its own
    /// to mark, so it makes that whole matrix NaN.
    ///
    /// ```
    /// # use orthant::Matrix;
    /// # let device = orthant::device("auto")?;
    /// let points = Matrix::from_slice(&device, [3, 1], &[1.0f32, 20.0, 300.0])?;
    /// let clusters = Matrix::from_slice(&device, [1, 3], &[1u32, 0, 1])?;
    /// let mut sums = Matrix::<f32>::zeros(&device, [2, 1])?;
    /// sums.scatter_add_rows(&points, &clusters)?;
    /// assert_eq!(sums.to_vec()?, [20.0, 301.0]);
    /// # Ok::<(), orthant::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`gather_rows`](Self::gather_rows); `u32` or complex elements; an output with no rows to add to.
    pub fn scatter_add_rows<'r, 'i, U: Element>(
        &mut self,
        rows: impl Into<MatRef<'r, U>>,
        indices: impl Into<MatRef<'i, u32>>,
    ) -> Result<()> {
        let (from, MatRef { device, raw: out, .. }) = (rows.into(), self.inner);
        call("scatter_add_rows", || {
            require!(
                out.format.is_float(),
                "the output is {}, but only real floats can be added",
                out.format.name()
            );
            check_rows("the matrix of rows", (from.device, from.raw), (device, out))?;
            let indices = as_columns(indices.into(), from.raw.rows(), device, out.batch())?;
            require!(out.rows() > 0 || from.raw.is_empty(), "the output has no rows to add to");
            rows::scatter_add(&*device.0, from.raw, indices, out)
        })
    }

    /// Makes each row the k largest values of that row of `from`, and each row of `indices` their columns.
    ///
    /// k is the number of columns here. The values descend, after any NaNs, and equal ones keep their order. It
    /// takes two passes over `from` for each of the k, so it suits a small k.
    ///
    /// ```
    /// # use orthant::Matrix;
    /// # let device = orthant::device("auto")?;
    /// let logits = Matrix::from_slice(&device, [1, 4], &[3.0f32, 9.0, 1.0, 3.0])?;
    /// let (mut best, mut tokens) = (Matrix::<f32>::zeros(&device, [1, 2])?, Matrix::zeros(&device, [1, 2])?);
    /// best.top_k(&logits, &mut tokens)?;
    /// assert_eq!((best.to_vec()?, tokens.to_vec()?), (vec![9.0, 3.0], vec![1, 0]));
    /// # Ok::<(), orthant::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`assign`](Self::assign); `u32` or complex values; rows of `from` that are shorter than k, or longer than 2²⁴.
    pub fn top_k<'f, 'i>(
        &mut self,
        from: impl Into<Expr<'f>>,
        indices: impl Into<MatMut<'i, u32>>,
    ) -> Result<()> {
        let (from, indices, MatRef { device, raw: out, .. }) =
            (from.into(), indices.into().inner, self.inner);
        call("top_k", || {
            let [batch, rows, k] = out.shape;
            require!(out.format.is_float(), "the values are {}, but must be real floats", out.format.name());
            from.check(device, out.format, [batch, rows, from.shape[2]])?;
            device.check_reaches("the matrix of indices", indices.device)?;
            require!(
                indices.raw.shape == out.shape,
                "the values are {} and the indices are {}, but they must have one shape",
                Shape::from(out.shape),
                indices.shape()
            );
            require!(
                (k..=MOST_TOP_K_COLUMNS).contains(&from.shape[2]),
                "the rows have {} values, but must have from k = {k} to 2^24",
                from.shape[2]
            );
            rows::top_k(&*device.0, &from, out, indices.raw)
        })
    }
}

impl<T: Element> Matrix<T> {
    /// See [`MatMut::gather_rows`].
    pub fn gather_rows<'t, 'i>(
        &mut self,
        table: impl Into<Operand<'t>>,
        indices: impl Into<MatRef<'i, u32>>,
    ) -> Result<()> {
        self.view_mut().gather_rows(table, indices)
    }

    /// See [`MatMut::scatter_add_rows`].
    pub fn scatter_add_rows<'r, 'i, U: Element>(
        &mut self,
        rows: impl Into<MatRef<'r, U>>,
        indices: impl Into<MatRef<'i, u32>>,
    ) -> Result<()> {
        self.view_mut().scatter_add_rows(rows, indices)
    }

    /// See [`MatMut::top_k`].
    pub fn top_k<'f, 'i>(
        &mut self,
        from: impl Into<Expr<'f>>,
        indices: impl Into<MatMut<'i, u32>>,
    ) -> Result<()> {
        self.view_mut().top_k(from, indices)
    }
}
