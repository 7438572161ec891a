//! Launches the reduction of matrices that fit the card's shared memory.

use orthant_core::backend::spectral::{CondenseOp, least_squares};
use orthant_core::backend::{Format, chunks};
use orthant_core::gpu::params::{Pointer, kernel_params};

use super::{CONDENSING_THREADS, PACK_BYTES};
use crate::Result;
use crate::driver::{Card, Grid, Start};
use crate::kernel::Kernel;
use crate::launcher::{Launcher, Slot};
use crate::params::Operand;

/// What the kernel declares for itself, and more.
const STATIC_BYTES: usize = 2 << 10;
/// Up to this many bytes, one block's step is quicker than an exchange among several.
const LONE_BYTES: usize = 160 << 10;
/// With fewer rows to a block, a step is no quicker, and the messages have more readers.
const FEWEST_ROWS: usize = 8;

kernel_params! {
    pub struct CondenseParams {
        matrix: Operand,
        scalars: Operand,
        reflectors: Operand,
        messages: Pointer,
        least_squares: f64,
        order: u32,
        tiles: u32,
        tile_rows: u32,
        lanes: u32,
        is_symmetric: u32,
    }
}

/// A matrix as the kernel keeps it.
#[derive(Clone, Copy)]
struct Layout {
    order: usize,
    row_bytes: usize,
    /// The matrix, and its transpose if that differs.
    sides: usize,
}

impl Layout {
    fn new(order: usize, format: Format, is_symmetric: bool) -> Self {
        let row_bytes = (order * format.bytes()).next_multiple_of(PACK_BYTES);
        Self { order, row_bytes, sides: if is_symmetric { 1 } else { 2 } }
    }

    /// With the vectors of the last steps.
    fn block_bytes(&self, tiles: usize) -> usize {
        (3 + self.sides * (2 + self.order.div_ceil(tiles))) * self.row_bytes
    }

    fn fits(&self, card: &Card, tiles: usize) -> bool {
        self.block_bytes(tiles) + STATIC_BYTES <= card.shared_bytes
    }

    /// The blocks of each matrix, and the matrices of each launch.
    fn plan(&self, card: &Card, batch: usize) -> (usize, usize) {
        let fewest = (1..card.sms).find(|&tiles| self.fits(card, tiles)).unwrap_or(card.sms);
        if fewest == 1 && (self.block_bytes(1) <= LONE_BYTES || 2 * batch > card.sms) {
            return (1, batch);
        }
        let together = batch.div_ceil(batch.div_ceil(card.sms / fewest));
        ((card.sms / together).min(self.order / FEWEST_ROWS).max(fewest), together)
    }
}

pub fn most_order(card: &Card, format: Format, is_symmetric: bool) -> usize {
    let fits = |order: &usize| Layout::new(*order, format, is_symmetric).fits(card, card.sms);
    (1..).map(|sixteens| 16 * sixteens).take_while(fits).last().unwrap_or(0)
}

impl Launcher {
    pub(super) fn condense(&mut self, op: &CondenseOp<'_>) -> Result<()> {
        let CondenseOp { is_symmetric, matrix, scalars, reflectors } = *op;
        let ([batch, order, _], format) = (matrix.shape, matrix.format);
        let layout = Layout::new(order, format, is_symmetric);
        let ((tiles, together), packs) = (layout.plan(&self.card, batch), layout.row_bytes / PACK_BYTES);
        let tile_rows = order.div_ceil(tiles);
        // Eight lanes read whole rows of the banks. Blocks that share an SM hide one another's waits, and need fewer threads.
        let packs_a_thread = if batch * tiles > self.card.sms { 16 } else { 8 };
        let threads = (tile_rows * packs / packs_a_thread).next_power_of_two().clamp(64, CONDENSING_THREADS);
        let lanes = (threads / tile_rows.next_power_of_two()).clamp(8, 32);
        let message_bytes = together * 2 * 2 * layout.row_bytes;
        let messages = (tiles > 1).then(|| self.workspace(Slot::Messages, message_bytes)).transpose()?;
        for matrices in chunks(batch, together) {
            messages.clone().map_or(Ok(()), |messages| self.clear(messages))?;
            let params = CondenseParams {
                matrix: matrix.batches(matrices.clone()).into(),
                scalars: scalars.batches(matrices.clone()).into(),
                reflectors: reflectors.map(|all| all.batches(matrices.clone())).into(),
                messages: messages.as_ref().map_or(0, |messages| messages.address()).into(),
                least_squares: least_squares(format.real()),
                order: order as u32,
                tiles: tiles as u32,
                tile_rows: tile_rows as u32,
                lanes: lanes as u32,
                is_symmetric: is_symmetric.into(),
            };
            let grid = Grid {
                blocks: matrices.len() * tiles,
                threads,
                shared_bytes: layout.block_bytes(tiles),
                start: if tiles > 1 { Start::Cooperative } else { Start::Late },
            };
            // SAFETY: the blocks were planned for these views, and their messages fit the workspace.
            unsafe { self.launch_grid(Kernel::Condense(format), &grid, &params) }?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_plan_fits_the_card() {
        for (sms, shared_bytes) in [(1, 64 << 10), (16, 64 << 10), (132, 227 << 10)] {
            let card = Card { sms, shared_bytes, ..Card::default() };
            for (format, is_symmetric) in
                Format::SCALARS.into_iter().flat_map(|format| [(format, false), (format, true)])
            {
                for order in 1..=most_order(&card, format, is_symmetric) {
                    let layout = Layout::new(order, format, is_symmetric);
                    for (tiles, together) in [1, 7, 66, 1000].map(|batch| layout.plan(&card, batch)) {
                        assert!(layout.fits(&card, tiles) && tiles <= order);
                        assert!(tiles == 1 || tiles * together <= sms);
                    }
                }
            }
        }
    }
}
