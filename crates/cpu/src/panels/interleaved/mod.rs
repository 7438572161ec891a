//! Batches of small matrices, one to each lane of a vector.
//!
//! As many matrices as there are lanes are copied so that each element is one vector. The textbook
//! algorithms then run on those vectors, with no shuffles, no remainders and no branch on a value.
//! Lanes never mix, so a matrix that fails leaves the others right.

mod estimate;
mod factor;
mod lu;
mod solve;
mod transfer;

use orthant_core::backend::panels::{EstimateOp, FactorOp, SolveOp};

pub use self::estimate::{estimate, estimate_vectors};
pub use self::factor::{factor, factor_vectors};
pub use self::solve::{solve, solve_vectors};
use crate::panels::number::Number;
use crate::simd::{Float, Simd};

/// Beyond this, a vector of matrices is far from fitting the first-level cache.
const LARGEST: usize = 32;

/// Up to 12 rows, idle lanes cost less than the blocked code's calls do.
fn is_worth_lanes(batch: usize, size: usize) -> bool {
    size <= 12 || (size <= LARGEST && batch >= 4)
}

pub fn takes_factor(op: &FactorOp<'_>) -> bool {
    let [batch, m, n] = op.factors.shape;
    is_worth_lanes(batch, m.max(n))
}

pub fn takes_solve(op: &SolveOp<'_>) -> bool {
    let [batch, _, cols] = op.x.shape;
    is_worth_lanes(batch, op.size()[0]) && cols <= (2 * batch).min(8)
}

/// The alternative is a dozen expressions for each matrix, so lanes pay up to larger sizes.
pub fn takes_estimate(op: &EstimateOp<'_>) -> bool {
    op.factors.rows() <= if op.factors.batch() >= 4 { 128 } else { 48 }
}

/// A matrix of vectors, real or complex, with contiguous rows. Every method needs to be inlined into `V::enable`.
pub struct Lanes<N> {
    pub start: *mut N,
    rows: usize,
    cols: usize,
}

impl<N: Number> Lanes<N> {
    /// Matrices of these sizes, one after another in the memory at `start`.
    pub fn carve<const COUNT: usize>(mut start: *mut N, sizes: [[usize; 2]; COUNT]) -> [Self; COUNT] {
        sizes.map(|[rows, cols]| {
            start = start.wrapping_add(rows * cols);
            Self { start: start.wrapping_sub(rows * cols), rows, cols }
        })
    }

    #[inline(always)]
    pub fn at(&self, row: usize, col: usize) -> *mut N {
        self.start.wrapping_add(row * self.cols + col)
    }
}

/// Vectors at equal distances.
#[derive(Clone, Copy)]
struct Strided<N> {
    start: *mut N,
    step: usize,
}

impl<N: Number> Lanes<N> {
    /// Row `row`, from column `col` on.
    #[inline(always)]
    fn row(&self, row: usize, col: usize) -> Strided<N> {
        Strided { start: self.at(row, col), step: 1 }
    }

    /// Column `col`, from row `row` down.
    #[inline(always)]
    fn column(&self, row: usize, col: usize) -> Strided<N> {
        Strided { start: self.at(row, col), step: self.cols }
    }
}

impl<N: Number> Strided<N> {
    #[inline(always)]
    fn at(self, index: usize) -> *mut N {
        self.start.wrapping_add(index * self.step)
    }

    /// For each `i < len`, subtracts from element `i` the product of `depth` elements of `weights` with
    /// those of `first` moved on by `i·apart`. The flag conjugates the weights.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant bounds keep the sums in registers")]
    unsafe fn subtract_products(
        self,
        len: usize,
        (first, apart): (Self, usize),
        (weights, conjugates): (Self, bool),
        depth: usize,
    ) {
        // SAFETY: the caller's promise that all these are in their matrices. Spare sums repeat the last.
        unsafe {
            for start in (0..len).step_by(4) {
                let index = [0, 1, 2, 3].map(|i| (start + i).min(len - 1));
                let mut sums = [N::from_real(N::V::splat(Float::ZERO)); 4];
                for k in 0..depth {
                    let weight = (*weights.at(k)).conjugate_if(conjugates);
                    for i in 0..4 {
                        sums[i] = sums[i].add_product(weight, *first.at(k).add(index[i] * apart));
                    }
                }
                for i in 0..4 {
                    if start + i < len {
                        *self.at(start + i) = *self.at(start + i) - sums[i];
                    }
                }
            }
        }
    }
}
