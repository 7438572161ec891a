//! Products whose B is chosen by indices on the device.

use std::ops::Range;

use crate::Result;
use crate::backend::quant::{QuantOp, Weights};
use crate::backend::{GemmOp, Input, View, chunks};

/// Each method runs its op, or gives `None` if it has no kernel for it.
pub trait SelectOps {
    /// See [`SelectOp`].
    fn try_selected_gemm(&self, op: &SelectOp<'_>) -> Option<Result<()>>;

    /// See [`SortOp`].
    fn try_sort_rows(&self, op: &SortOp<'_>) -> Option<Result<()>>;
}

/// A batch of products, in which output `i` uses B's matrix `selection[i]`. If there is no such matrix, it holds anything.
#[derive(Clone, Copy, Debug)]
pub struct SelectOp<'a> {
    /// Its k is not 0. B has a batch of its own, and a group of 1.
    pub product: GemmOp<'a>,
    /// What B stands for, if it is quantised: see [`QuantOp`].
    pub weights: Option<Weights<'a>>,
    /// One `u32` for each output, as a batch.
    pub selection: View<'a>,
}

impl<'a> SelectOp<'a> {
    /// The plain product in which `outputs` all use `matrix`.
    pub fn with_matrix(&self, matrix: usize, outputs: Range<usize>) -> GemmOp<'a> {
        let only = |count| Input::new(self.product.b.view.batches(matrix..matrix + 1), count);
        let b = only(outputs.len());
        GemmOp { b, ..GemmOp { b: only(self.product.out.batch()), ..self.product }.batches(outputs) }
    }

    /// The same work in pieces of up to `outputs`, and of at least one.
    pub fn pieces(&self, outputs: usize) -> impl Iterator<Item = Self> + Clone {
        chunks(self.product.out.batch(), outputs.max(1)).map(|outputs| Self {
            product: GemmOp { b: self.product.b, ..self.with_matrix(0, outputs.clone()) },
            selection: self.selection.batches(outputs),
            ..*self
        })
    }

    /// The product, if it is quantised.
    pub fn quantised(&self) -> Option<QuantOp<'a>> {
        self.weights.map(|weights| QuantOp { product: self.product, weights })
    }
}

/// Gives each row a *slot*, so that those with one index fill whole tiles of slots.
///
/// The tiles of an index are neighbours. If c rows have a lower index than e, then those of e can start at `c / tile + e`,
/// which needs no scan over the other indices. The outputs are single, contiguous rows of `u32`.
#[derive(Clone, Copy, Debug)]
pub struct SortOp<'a> {
    /// One column, of up to 32,768.
    pub indices: View<'a>,
    /// The indices that are in range.
    pub choices: usize,
    /// The slots of a tile.
    pub tile: usize,
    /// The index of each of `rows / tile + choices` tiles, or all ones if it is empty.
    pub selection: View<'a>,
    /// The row in each slot, or 0 if it is empty.
    pub sources: View<'a>,
    /// The slot of each row, or all ones if its index is out of range.
    pub slots: View<'a>,
}
