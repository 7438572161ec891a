use std::ops::Range;

use crate::Layout;
use crate::backend::{Format, Memory};

/// A batch of matrices in some memory, with its element type erased.
///
/// Element `(batch, row, col)` is at `offset + batch·strides[0] + row·strides[1] + col·strides[2]`.
/// Every element is in bounds. The stride of an axis of length 1 means nothing.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    /// The storage that `offset` counts from.
    pub memory: Memory<'a>,
    /// The type of the elements.
    pub format: Format,
    /// Matrices, rows and columns, each under 2³¹.
    pub shape: [usize; 3],
    /// In elements.
    pub strides: [isize; 3],
    /// In elements.
    pub offset: usize,
    /// Whether each element is the conjugate of what is stored. Only a complex view may be.
    pub is_conjugated: bool,
}

/// A range of matrices, of rows and of columns.
pub type Part = [Range<usize>; 3];

/// `0..len` in consecutive ranges of at most `size`.
#[inline]
pub fn chunks(len: usize, size: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let mut start = 0usize;
    std::iter::from_fn(move || {
        let chunk = start..len.min(start.saturating_add(size));
        start = chunk.end;
        (!chunk.is_empty()).then_some(chunk)
    })
}

impl<'a> View<'a> {
    #[inline(always)]
    pub(crate) fn new(memory: Memory<'a>, format: Format, checked: Layout) -> Self {
        let Layout { shape, strides, offset } = checked.normalised();
        Self { memory, format, shape: shape.0, strides, offset, is_conjugated: false }
    }

    /// Row-major matrices with no gaps, from the start of `memory`.
    #[inline]
    pub fn dense(memory: Memory<'a>, format: Format, shape: [usize; 3]) -> Self {
        Self::padded(memory, format, shape, shape[2])
    }

    /// Row-major matrices whose rows are `row_stride` apart, from the start of `memory`.
    #[inline]
    pub fn padded(memory: Memory<'a>, format: Format, shape: [usize; 3], row_stride: usize) -> Self {
        let strides = [shape[1].saturating_mul(row_stride) as isize, row_stride as isize, 1];
        Self { memory, format, shape, strides, offset: 0, is_conjugated: false }
    }

    /// Row-major matrices with each row aligned to four elements, from the start of `memory`.
    pub fn quad_aligned(memory: Memory<'a>, format: Format, shape: [usize; 3]) -> Self {
        Self::padded(memory, format, shape, shape[2].next_multiple_of(4))
    }

    /// The memory that [`quad_aligned`](Self::quad_aligned) needs.
    pub fn quad_aligned_bytes(format: Format, [batch, rows, cols]: [usize; 3]) -> usize {
        format.bytes_of([batch, rows, cols.next_multiple_of(4)])
    }

    /// The number of matrices.
    #[inline]
    pub fn batch(&self) -> usize {
        self.shape[0]
    }

    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> usize {
        self.shape[1]
    }

    /// The number of columns.
    #[inline]
    pub fn cols(&self) -> usize {
        self.shape[2]
    }

    /// The number of elements. It saturates, since a broadcast view can have more than fit.
    #[inline]
    pub fn len(&self) -> usize {
        self.batch().saturating_mul(self.rows()).saturating_mul(self.cols())
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Whether the elements of each row lie side by side.
    #[inline]
    pub fn has_contiguous_rows(&self) -> bool {
        self.strides[2] == 1 || self.cols() <= 1
    }

    /// Whether walking along a row takes smaller steps through memory than walking down a column.
    #[inline]
    pub fn runs_along_rows(&self) -> bool {
        self.rows() <= 1
            || (self.cols() > 1 && self.strides[2].unsigned_abs() <= self.strides[1].unsigned_abs())
    }

    /// Whether rows are contiguous, and each starts at a multiple of `elements`.
    pub fn has_rows_aligned_to(&self, elements: usize) -> bool {
        let aligned = |axis: usize| self.shape[axis] <= 1 || self.strides[axis] % elements as isize == 0;
        (self.has_contiguous_rows() && self.offset.is_multiple_of(elements) && aligned(0) && aligned(1))
            && self.has_memory_aligned_to(elements * self.format.bytes())
    }

    /// Whether an aligned load of `bytes` that holds any of its elements stays inside its memory.
    pub fn has_memory_aligned_to(&self, bytes: usize) -> bool {
        match self.memory {
            Memory::Device(allocation) => allocation.is_aligned_to(bytes),
            Memory::Host(_) => true,
        }
    }

    /// Whether the elements lie in row-major order with no gaps.
    pub fn is_dense(&self) -> bool {
        let dense = Self::dense(self.memory, self.format, self.shape).strides;
        (0..3).all(|axis| self.shape[axis] <= 1 || self.strides[axis] == dense[axis])
    }

    /// Whether the two are the same elements, in the same places.
    pub fn is_same(&self, other: &Self) -> bool {
        let is_one_memory = match (self.memory, other.memory) {
            (Memory::Host(own), Memory::Host(other)) => own.0 == other.0,
            (Memory::Device(own), Memory::Device(other)) => std::ptr::addr_eq(own, other),
            _ => false,
        };
        (is_one_memory && (self.format, self.shape, self.offset) == (other.format, other.shape, other.offset))
            && (0..3).all(|axis| self.shape[axis] == 1 || self.strides[axis] == other.strides[axis])
    }

    /// Where an element is.
    #[inline]
    pub fn place(&self, [batch, row, col]: [usize; 3]) -> usize {
        let [s0, s1, s2] = self.strides;
        self.offset.wrapping_add_signed(batch as isize * s0 + row as isize * s1 + col as isize * s2)
    }

    /// The smallest range of places that holds every element.
    pub fn span(&self) -> Range<usize> {
        if self.is_empty() {
            return 0..0;
        }
        let corner = |high: bool| {
            self.place(
                [0, 1, 2].map(|axis| if (self.strides[axis] > 0) == high { self.shape[axis] - 1 } else { 0 }),
            )
        };
        corner(false)..corner(true) + 1
    }

    /// The transpose of each matrix.
    #[inline]
    #[must_use]
    pub fn t(self) -> Self {
        self.with_axes([0, 2, 1])
    }

    /// The conjugate of each element. A real view is its own.
    #[inline]
    #[must_use]
    pub fn conj(self) -> Self {
        Self { is_conjugated: self.format.is_complex() && !self.is_conjugated, ..self }
    }

    /// The conjugate transpose of each matrix.
    #[inline]
    #[must_use]
    pub fn adjoint(self) -> Self {
        self.t().conj()
    }

    /// The elements as they are stored, with no conjugation.
    #[inline]
    #[must_use]
    pub fn stored(self) -> Self {
        Self { is_conjugated: false, ..self }
    }

    /// The real parts and the imaginary parts that a complex view stores.
    pub fn parts(self) -> [Self; 2] {
        debug_assert!(self.format.is_complex());
        let (format, strides) = (self.format.part(), self.strides.map(|stride| stride.wrapping_mul(2)));
        [0, 1].map(|part| Self { format, strides, offset: 2 * self.offset + part, ..self.stored() })
    }

    /// The real parts. A real view is its own.
    #[must_use]
    pub fn re(self) -> Self {
        if self.format.is_complex() { self.parts()[0] } else { self }
    }

    /// What a complex view stores, as real matrices with twice the columns, if its rows are contiguous and fit.
    pub fn interleaved(self) -> Option<Self> {
        let ([re, _], [batch, rows, cols]) = (self.parts(), self.shape);
        let [s0, s1, _] = re.strides;
        (self.has_contiguous_rows() && cols < 1 << 30).then(|| Self {
            shape: [batch, rows, 2 * cols],
            strides: [s0, s1, 1],
            ..re
        })
    }

    /// The same elements, with the last row or column first.
    #[must_use]
    pub fn reversed(self, axis: usize) -> Self {
        let len = self.shape[axis];
        let mut last = self.along(axis, len.saturating_sub(1)..len);
        (last.shape[axis], last.strides[axis]) = (len, self.strides[axis].wrapping_neg());
        last
    }

    /// The same elements, with axis `i` being this view's axis `axes[i]`.
    #[inline]
    #[must_use]
    pub fn with_axes(self, axes: [usize; 3]) -> Self {
        Self { shape: axes.map(|i| self.shape[i]), strides: axes.map(|i| self.strides[i]), ..self }
    }

    /// The order of axes that walks through memory best, outermost first.
    pub fn axes_by_stride(&self) -> [usize; 3] {
        let mut axes = [0, 1, 2];
        axes.sort_by_key(|&axis| {
            (self.shape[axis] > 1, std::cmp::Reverse(self.strides[axis].unsigned_abs()))
        });
        axes
    }

    #[inline]
    fn along(mut self, axis: usize, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.shape[axis]);
        self.shape[axis] = range.len();
        if !self.is_empty() {
            self.offset = self.offset.wrapping_add_signed(range.start as isize * self.strides[axis]);
        }
        self
    }

    /// Some of the matrices.
    #[inline]
    #[must_use]
    pub fn batches(self, batches: Range<usize>) -> Self {
        self.along(0, batches)
    }

    /// Some of the rows.
    #[inline]
    #[must_use]
    pub fn row_range(self, rows: Range<usize>) -> Self {
        self.along(1, rows)
    }

    /// Some of the columns.
    #[inline]
    #[must_use]
    pub fn columns(self, cols: Range<usize>) -> Self {
        self.along(2, cols)
    }

    /// The same block of each matrix.
    #[inline]
    #[must_use]
    pub fn block(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        self.row_range(rows).columns(cols)
    }

    /// A block of some of the matrices.
    #[must_use]
    pub fn part(self, part: &Part) -> Self {
        let [batches, rows, cols] = part.clone();
        self.batches(batches).block(rows, cols)
    }

    /// The four blocks that meet at `(row, col)`: top left, top right, bottom left, bottom right.
    pub fn split_at(self, row: usize, col: usize) -> [Self; 4] {
        let (bottom, right) = (row..self.rows(), col..self.cols());
        [
            self.block(0..row, 0..col),
            self.block(0..row, right.clone()),
            self.block(bottom.clone(), 0..col),
            self.block(bottom, right),
        ]
    }

    /// Each matrix's diagonal, as a row.
    #[must_use]
    pub fn diagonal(self) -> Self {
        let [s0, s1, s2] = self.strides;
        Self {
            shape: [self.batch(), 1, self.rows().min(self.cols())],
            strides: [s0, 0, s1.wrapping_add(s2)],
            ..self
        }
    }

    /// Every `step`th matrix, row or column, from the first.
    #[must_use]
    pub fn step_by(mut self, axis: usize, step: usize) -> Self {
        self.shape[axis] = self.shape[axis].div_ceil(step);
        self.strides[axis] *= step as isize;
        self
    }

    /// The only matrix as a batch of `count` tiles of `rows`, and the rows below them.
    pub fn tiles(self, count: usize, rows: usize) -> (Self, Self) {
        assert_eq!(self.batch(), 1);
        let ([_, s1, s2], rest) = (self.strides, self.row_range(count * rows..self.rows()));
        (Self { shape: [count, rows, self.cols()], strides: [s1 * rows as isize, s1, s2], ..self }, rest)
    }

    /// Repeats each axis of length 1 to fill `shape`.
    #[inline]
    #[must_use]
    pub fn broadcast_to(mut self, shape: [usize; 3]) -> Self {
        for (axis, len) in shape.into_iter().enumerate() {
            if self.shape[axis] == 1 {
                (self.shape[axis], self.strides[axis]) = (len, 0);
            }
        }
        assert_eq!(self.shape, shape);
        self
    }

    /// Parts of at most `bytes` each, with the bytes that each has in a row-major copy of the whole.
    pub fn byte_pieces(self, bytes: usize) -> impl Iterator<Item = (Self, Range<usize>)> {
        self.pieces(bytes / self.format.bytes()).scan(0, move |end, part| {
            let (piece, start) = (self.part(&part), *end);
            *end += self.format.bytes_of(piece.shape);
            Some((piece, start..*end))
        })
    }

    /// Parts of at most `elements` each, which follow one another in row-major order.
    pub fn pieces(&self, elements: usize) -> impl Iterator<Item = Part> + use<> {
        let [batch, rows, cols] = self.shape;
        let most_rows = (elements / cols.max(1)).max(1);
        let most_matrices = (elements / rows.saturating_mul(cols).max(1)).max(1);
        chunks(batch, most_matrices).flat_map(move |matrices| {
            chunks(rows, most_rows).flat_map(move |rows| {
                let matrices = matrices.clone();
                chunks(cols, elements).map(move |cols| [matrices.clone(), rows.clone(), cols])
            })
        })
    }
}
