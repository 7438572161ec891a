//! A panel copied so that its columns are contiguous, and the vector operations on whole columns.
//!
//! Columns start on cache lines and end in zeros, up to a multiple of four vectors, so no loop has
//! a mask or a remainder. Every method needs to be inlined into `V::enable`.

use orthant_core::backend::{Stored, View};

use crate::memory::{Scratch, strided_view};
use crate::simd::{Float, Simd};
use crate::{Result, copy};

/// The vectors that one round of a loop takes from a column.
const GROUP: usize = 4;

pub struct Columns<V: Simd> {
    start: *mut V::Real,
    pub rows: usize,
    pub cols: usize,
    stride: usize,
    _scratch: Scratch,
}

#[expect(clippy::needless_range_loop, reason = "constant bounds keep the sums in registers")]
impl<V: Simd> Columns<V> {
    /// Room for matrices of the size of `panel`'s.
    pub fn new(panel: &View<'_>) -> Result<Self> {
        // The extra vector keeps the columns from evicting one another.
        let stride = panel.rows().next_multiple_of(GROUP * V::LANES) + V::LANES;
        let scratch = Scratch::take(V::Real::FORMAT.bytes_of([1, stride, panel.cols()]))?;
        Ok(Self { start: scratch.at(0), rows: panel.rows(), cols: panel.cols(), stride, _scratch: scratch })
    }

    pub fn view(&self) -> View<'_> {
        strided_view(self.start, [1, self.rows, self.cols], [0, 1, self.stride])
    }

    /// # Safety
    /// `V` can run, and `panel` is one matrix of its reals, of this size.
    pub unsafe fn load(&self, panel: View<'_>) {
        // SAFETY: the caller's promise; the padding is within each column.
        unsafe {
            copy::run::<V>(panel, self.view());
            (0..self.cols).for_each(|col| self.at(self.rows, col).write_bytes(0, self.stride - self.rows));
        }
    }

    #[inline(always)]
    pub fn at(&self, row: usize, col: usize) -> *mut V::Real {
        self.start.wrapping_add(col * self.stride + row)
    }

    /// The first row of each group of vectors.
    #[inline(always)]
    fn groups(&self) -> impl Iterator<Item = usize> {
        (0..self.rows.div_ceil(GROUP * V::LANES)).map(|group| group * GROUP * V::LANES)
    }

    #[inline(always)]
    unsafe fn group(&self, row: usize, col: usize) -> [V; GROUP] {
        // SAFETY: the caller's promise that the group is in the panel, and that `V` can run.
        unsafe {
            let mut group = [V::splat(V::Real::ZERO); GROUP];
            for i in 0..GROUP {
                group[i] = V::load(self.at(row + i * V::LANES, col));
            }
            group
        }
    }

    /// Subtracts from column `col` the first columns, each times its weight.
    #[inline(always)]
    pub unsafe fn subtract(&self, col: usize, weights: &[V::Real]) {
        for row in self.groups() {
            // SAFETY: the caller's promise that the columns are in the panel.
            unsafe {
                let mut sums = self.group(row, col);
                for (earlier, &weight) in weights.iter().enumerate() {
                    let (weight, values) = (V::splat(-weight), self.group(row, earlier));
                    for i in 0..GROUP {
                        sums[i] = weight.mul_add(values[i], sums[i]);
                    }
                }
                for i in 0..GROUP {
                    sums[i].store(self.at(row + i * V::LANES, col));
                }
            }
        }
    }

    /// The first row of a column's largest magnitude, unless it holds only zeros and NaNs.
    #[inline(always)]
    pub unsafe fn largest(&self, col: usize) -> Option<usize> {
        // SAFETY: the caller's promise that the column is in the panel.
        unsafe {
            let [mut sizes, mut groups] = [V::splat(V::Real::ZERO), V::splat(V::Real::holding(0))];
            for row in self.groups() {
                let [a, b, c, d] = self.group(row, col);
                let larger = sizes.max(a.abs()).max(b.abs()).max(c.abs()).max(d.abs());
                (groups, sizes) = (sizes.if_below(larger, V::splat(V::Real::holding(row)), groups), larger);
            }
            let (mut size, mut group) = (V::Real::ZERO, 0);
            for (other, other_group) in sizes.lanes().into_iter().zip(groups.lanes()).take(V::LANES) {
                if other > size || (other == size && other_group.held() < group) {
                    (size, group) = (other, other_group.held());
                }
            }
            (group..self.rows)
                .find(|&row| (*self.at(row, col)).abs() == size)
                .filter(|_| size > V::Real::ZERO)
        }
    }

    #[inline(always)]
    pub unsafe fn divide(&self, col: usize, divisor: V::Real) {
        for row in (0..self.rows).step_by(V::LANES) {
            // SAFETY: the caller's promise that the column is in the panel.
            unsafe { (V::load(self.at(row, col)) / V::splat(divisor)).store(self.at(row, col)) };
        }
    }

    /// The sum of the squares of a column.
    #[inline(always)]
    pub unsafe fn squares(&self, col: usize) -> V::Real {
        // SAFETY: the caller's promise that the column is in the panel.
        unsafe {
            let mut sums = [V::splat(V::Real::ZERO); GROUP];
            for row in self.groups() {
                let values = self.group(row, col);
                for i in 0..GROUP {
                    sums[i] = values[i].mul_add(values[i], sums[i]);
                }
            }
            ((sums[0] + sums[1]) + (sums[2] + sums[3])).sum()
        }
    }

    /// The dot products of each of the first columns with the two columns `with`.
    #[inline(always)]
    pub unsafe fn dots(&self, with: [usize; 2], products: &mut [[V::Real; 2]]) {
        for (index, products) in products.chunks_mut(4).enumerate() {
            // SAFETY: the caller's promise that the columns are in the panel. Spare ones repeat the last.
            unsafe {
                let columns = [0, 1, 2, 3].map(|i| self.at(0, 4 * index + i.min(products.len() - 1)));
                let mut sums = [[V::splat(V::Real::ZERO); 2]; 4];
                for row in (0..self.rows).step_by(V::LANES) {
                    let (x, y) = (V::load(self.at(row, with[0])), V::load(self.at(row, with[1])));
                    for i in 0..4 {
                        let values = V::load(columns[i].add(row));
                        sums[i] = [values.mul_add(x, sums[i][0]), values.mul_add(y, sums[i][1])];
                    }
                }
                for i in 0..4 {
                    if let Some(product) = products.get_mut(i) {
                        *product = [sums[i][0].sum(), sums[i][1].sum()];
                    }
                }
            }
        }
    }
}
