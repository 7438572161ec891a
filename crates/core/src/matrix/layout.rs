use crate::error::require;
use crate::{Result, Shape};

/// Where the elements of a view lie in its storage.
///
/// Element `(batch, row, col)` is at `offset + batch·s₀ + row·s₁ + col·s₂`, counted in elements.
/// A layout is checked when a view is made from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub(crate) shape: Shape,
    pub(crate) strides: [isize; 3],
    pub(crate) offset: usize,
}

/// A stride that overflows saturates, so that the bounds check refuses it.
#[inline]
fn stride(elements: usize) -> isize {
    isize::try_from(elements).unwrap_or(isize::MAX)
}

impl Layout {
    /// Row after row, and matrix after matrix, with no gaps.
    #[inline]
    pub fn row_major(shape: impl Into<Shape>) -> Self {
        let shape = shape.into();
        let matrix = stride(shape.rows().saturating_mul(shape.cols()));
        Self::strided(shape, [matrix, stride(shape.cols()), 1], 0)
    }

    /// Column after column, and matrix after matrix, with no gaps.
    #[inline]
    pub fn col_major(shape: impl Into<Shape>) -> Self {
        let shape = shape.into();
        let matrix = stride(shape.rows().saturating_mul(shape.cols()));
        Self::strided(shape, [matrix, 1, stride(shape.rows())], 0)
    }

    /// Any strides, negative and zero too, with the first element at `offset`.
    #[inline]
    pub fn strided(shape: impl Into<Shape>, batch_row_col: [isize; 3], offset: usize) -> Self {
        Self { shape: shape.into(), strides: batch_row_col, offset }
    }

    /// Whether it is one matrix of ordinary size, by rows or by columns, that neither overlaps itself nor
    /// reaches past `len`. That takes much less time to see than the general checks do.
    #[inline(always)]
    fn is_plainly_within(&self, len: usize) -> bool {
        let ([batch, rows, cols], [_, down, across]) = (self.shape.0, self.strides.map(isize::cast_unsigned));
        let is_ordinary =
            (rows.wrapping_sub(1) | cols.wrapping_sub(1) | down | across | self.offset) < 1 << 30;
        (batch == 1 && is_ordinary && ((across == 1 && down >= cols) || (down == 1 && across >= rows)))
            && self.offset as u64 + (rows - 1) as u64 * down as u64 + (cols - 1) as u64 * (across as u64)
                < len as u64
    }

    /// Checks that every element lies in storage of `len` elements and, if the view `is_mutable`, that no two
    /// share a place.
    #[inline(always)]
    pub(crate) fn check(self, len: usize, is_mutable: bool) -> Result<()> {
        if self.is_plainly_within(len) {
            return Ok(());
        }
        self.check_bounds(len).and_then(|()| if is_mutable { self.check_overlap() } else { Ok(()) })
    }

    /// The same elements, with zeros for the strides that are never followed, so that no later arithmetic overflows.
    #[inline(always)]
    pub(crate) fn normalised(self) -> Self {
        let [batch, rows, cols] = self.shape.0;
        let is_empty = batch == 0 || rows == 0 || cols == 0;
        let stride =
            |extent: usize, axis: usize| if extent == 1 || is_empty { 0 } else { self.strides[axis] };
        let strides = [stride(batch, 0), stride(rows, 1), stride(cols, 2)];
        Self { shape: self.shape, strides, offset: if is_empty { 0 } else { self.offset } }
    }

    fn check_bounds(self, len: usize) -> Result<()> {
        self.shape.check()?;
        if self.shape.is_empty() {
            return Ok(());
        }
        let (mut first, mut last) = (self.offset as i128, self.offset as i128);
        for (&extent, &stride) in self.shape.0.iter().zip(&self.strides) {
            let reach = (extent as i64 - 1) as i128 * stride as i128;
            first += reach.min(0);
            last += reach.max(0);
        }
        require!(
            first >= 0 && last < len as i128,
            "shape {} with strides {:?} and offset {} reaches elements {first} to {last}, \
             but the storage holds {len}",
            self.shape,
            self.strides,
            self.offset
        );
        Ok(())
    }

    /// The layout is in bounds.
    fn check_overlap(self) -> Result<()> {
        if self.shape.is_empty() {
            return Ok(());
        }
        let axis = |i: usize| (self.strides[i].unsigned_abs(), self.shape.0[i]);
        let mut axes = [axis(2), axis(1), axis(0)];
        for i in [0, 1, 0] {
            if axes[i].0 > axes[i + 1].0 {
                axes.swap(i, i + 1);
            }
        }
        let mut span = 0;
        for (stride, extent) in axes {
            require!(
                extent == 1 || stride > span,
                "a mutable view must not overlap itself, but shape {} has strides {:?}",
                self.shape,
                self.strides
            );
            span += stride * (extent - 1);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn places(layout: Layout) -> Vec<isize> {
        let ([batch, rows, cols], [s0, s1, s2]) = (layout.shape.0.map(|n| n as isize), layout.strides);
        (0..batch * rows * cols)
            .map(|i| layout.offset as isize + i / (rows * cols) * s0 + i / cols % rows * s1 + i % cols * s2)
            .collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 4096,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn checks_agree_with_listing_every_element(
            shape in [0..4usize, 0..4usize, 0..4usize],
            strides in [-12..12isize, -6..6isize, -3..3isize],
            offset in 0..30usize,
            len in 0..60usize,
        ) {
            let layout = Layout::strided(shape, strides, offset);
            let mut all = places(layout);
            let in_bounds = all.iter().all(|&at| (0..len as isize).contains(&at));
            prop_assert_eq!(layout.check(len, false).is_ok(), in_bounds);
            if layout.check(len, true).is_ok() {
                prop_assert_eq!(&places(layout.normalised()), &all);
                all.sort();
                prop_assert!(all.windows(2).all(|pair| pair[0] != pair[1]));
            }
        }
    }

    #[test]
    fn extreme_values_are_refused_without_overflow() {
        let most = (1 << 31) - 1;
        for layout in [
            Layout::row_major([most; 3]),
            Layout::col_major([usize::MAX; 3]),
            Layout::strided([most; 3], [isize::MIN; 3], usize::MAX),
            Layout::strided([most; 3], [isize::MAX; 3], 0),
            Layout::strided([1 << 31, 0], [0; 3], 0),
        ] {
            assert!(layout.check(usize::MAX >> 1, false).is_err(), "{layout:?}");
        }
    }

    #[test]
    fn a_stride_that_is_never_followed_may_be_anything() {
        let layout = Layout::strided([1, 3], [isize::MIN, isize::MAX, 1], 0);
        assert_eq!((layout.check(3, true), layout.normalised().strides), (Ok(()), [0, 0, 1]));
    }
}
