//! Products whose B is chosen by indices, which are at hand here.

use orthant_core::backend::quant::{QuantOp, QuantOps};
use orthant_core::backend::select::{SelectOp, SelectOps, SortOp};
use orthant_core::backend::{GemmOps, View};

use crate::Result;
use crate::backend::Cpu;
use crate::memory::{Scratch, address};

impl SelectOps for Cpu {
    /// Neighbouring outputs with one index are one product.
    fn try_selected_gemm(&self, op: &SelectOp<'_>) -> Option<Result<()>> {
        // SAFETY: the selection has an index for each output.
        let index = |output: usize| unsafe { *address::<u32>(&op.selection, [output, 0, 0]) } as usize;
        let (mut first, outputs) = (0, op.product.out.batch());
        for end in (1..=outputs).filter(|&end| end == outputs || index(end) != index(end - 1)) {
            let run = std::mem::replace(&mut first, end)..end;
            if index(run.start) >= op.product.b.view.batch() {
                continue;
            }
            let product = op.with_matrix(index(run.start), run);
            let product = product.with_rows_stacked().unwrap_or(product);
            let outcome = match op.weights {
                Some(weights) => self.try_quant_gemm(&QuantOp { product, weights })?,
                None => self.gemm(&product),
            };
            if outcome.is_err() {
                return Some(outcome);
            }
        }
        Some(Ok(()))
    }

    /// A counting sort.
    fn try_sort_rows(&self, op: &SortOp<'_>) -> Option<Result<()>> {
        let SortOp { indices, choices, tile, selection, sources, slots } = *op;
        Some(Scratch::take(choices * size_of::<usize>()).map(|scratch| {
            // SAFETY: each output is a contiguous row of its own, which is filled before it is a slice. So is the scratch.
            let ([selection, sources, slots], next) = unsafe {
                let filled = |(view, byte): (View<'_>, u8)| {
                    let start = address::<u32>(&view, [0; 3]);
                    start.write_bytes(byte, view.cols());
                    std::slice::from_raw_parts_mut(start, view.cols())
                };
                scratch.at::<usize>(0).write_bytes(0, choices);
                let next = std::slice::from_raw_parts_mut(scratch.at::<usize>(0), choices);
                ([(selection, 0xff), (sources, 0), (slots, 0xff)].map(filled), next)
            };
            // SAFETY: the rows are in the view.
            let all = (0..indices.rows())
                .map(|row| (row, unsafe { *address::<u32>(&indices, [0, row, 0]) } as usize));
            let (in_range, mut before) = (all.filter(|&(_, index)| index < choices), 0);
            in_range.clone().for_each(|(_, index)| next[index] += 1);
            for (index, next) in next.iter_mut().enumerate() {
                before += std::mem::replace(next, (before / tile + index) * tile);
            }
            for (row, index) in in_range {
                (selection[next[index] / tile], sources[next[index]], slots[row]) =
                    (index as u32, row as u32, next[index] as u32);
                next[index] += 1;
            }
        }))
    }
}
