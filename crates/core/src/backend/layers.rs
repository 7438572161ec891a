//! Attention, and the other layers of a transformer that are worth a kernel.

use std::ops::Range;

use super::program::shared_with_kernels;
use crate::Result;
use crate::backend::{Band, Input, View};

/// Each method runs its op, or gives `None` if it has no kernel for it. Core then builds it from products and expressions.
pub trait LayerOps {
    /// See [`AttentionOp`].
    fn try_attention(&self, op: &AttentionOp<'_>) -> Option<Result<()>>;

    /// See [`NormaliseOp`].
    fn try_normalise(&self, op: &NormaliseOp<'_>) -> Option<Result<()>>;

    /// See [`RopeOp`].
    fn try_rope(&self, _op: &RopeOp<'_>) -> Option<Result<()>> {
        None
    }
}

/// `out = softmax(scale·Q·Kᵀ + mask)·V`, for each head. There is at least one key, and Q has at least one column.
///
/// Heads that share their keys are a *group*. Kernels take a group's queries as one matrix of *packed* rows, in which
/// a query's heads are neighbours, so that the keys are read once.
#[derive(Clone, Copy, Debug)]
pub struct AttentionOp<'a> {
    /// A row for each query.
    pub q: Input<'a>,
    /// A row for each key.
    pub k: Input<'a>,
    /// The same, with K's batch.
    pub v: Input<'a>,
    /// A row for each query, and a column for each key.
    pub mask: Option<Input<'a>>,
    /// A matrix for each head.
    pub out: View<'a>,
    /// Of the products.
    pub scale: f64,
    /// The scores that count. The others are taken as −∞.
    pub visible: Band,
}

/// How attention is cut into tasks. Each is a tile of one group's packed rows, against a slice of the keys.
#[derive(Clone, Copy, Debug)]
pub struct AttentionTasks {
    /// In each group.
    pub tiles: usize,
    /// With more than one, each task leaves its sums and its largest score, and those are merged.
    pub slices: usize,
    /// Of the first slice.
    pub first_key: usize,
    /// In each slice but the last.
    pub keys_per_slice: usize,
}

impl AttentionOp<'_> {
    /// The heads of a group.
    pub fn sharing(&self) -> usize {
        self.k.group
    }

    /// The rows of a group.
    pub fn packed_rows(&self) -> usize {
        self.out.rows() * self.sharing()
    }

    /// The keys that any of these queries sees.
    pub fn keys_of(&self, queries: Range<usize>) -> Range<usize> {
        let seen = |query| self.visible.columns(query, self.k.view.rows());
        seen(queries.start).start..seen(queries.end - 1).end
    }

    /// The multiply-adds, at most.
    pub fn work(&self) -> f64 {
        let scores =
            self.out.batch() as f64 * self.out.rows() as f64 * self.keys_of(0..self.out.rows()).len() as f64;
        scores * (self.q.view.cols() + self.out.cols()) as f64
    }

    /// Tiles of `height`, and slices whose lengths are in `lens` and are multiples of its start. They make up to
    /// `wanted` tasks, unless that is too few for those sizes.
    pub fn tasks(&self, height: usize, lens: Range<usize>, wanted: usize) -> AttentionTasks {
        let (tiles, keys) = (self.packed_rows().div_ceil(height), self.keys_of(0..self.out.rows()));
        let slices = (wanted / (tiles * self.k.view.batch())).max(1);
        let keys_per_slice = keys.len().div_ceil(slices).clamp(1, lens.end).next_multiple_of(lens.start);
        AttentionTasks {
            tiles,
            slices: keys.len().div_ceil(keys_per_slice),
            first_key: keys.start,
            keys_per_slice,
        }
    }
}

shared_with_kernels! {
    /// What is done to each row.
    Normalisation {
        /// `exp(x) / Σ exp(x)`, or zeros if all are −∞.
        Softmax,
        /// `x / √(mean(x²) + eps)`.
        Rms,
        /// The same, after the mean is subtracted.
        Layer,
    }
}

/// `out = normalised(x) ⊙ weight + bias`. Every view has the rows and the columns of `out`.
#[derive(Clone, Copy, Debug)]
pub struct NormaliseOp<'a> {
    /// Which one.
    pub kind: Normalisation,
    /// Its input.
    pub x: Input<'a>,
    /// Multiplies the result.
    pub weight: Option<Input<'a>>,
    /// Added last.
    pub bias: Option<Input<'a>>,
    /// Finite, and not negative.
    pub eps: f64,
    /// The result.
    pub out: View<'a>,
}

/// Turns pairs of each row's elements, and copies the rest.
#[derive(Clone, Copy, Debug)]
pub struct RopeOp<'a> {
    /// With the rows and the columns of `out`.
    pub x: Input<'a>,
    /// A column for each pair, of which there is at least one.
    pub cos: Input<'a>,
    /// Likewise.
    pub sin: Input<'a>,
    /// Whether a pair is two neighbours, and not one element from each half.
    pub is_interleaved: bool,
    /// The result.
    pub out: View<'a>,
}
