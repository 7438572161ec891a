//! Launches the kernels that factor tiles: LU and QR of whole small matrices, and panels of any height.

use orthant_core::backend::panels::{FactorOp, Method, PanelOp};
use orthant_core::backend::{Format, View, chunks};
use orthant_core::gpu::panels::{Limits, Tile, headroom};

use super::params::TileParams;
use crate::Result;
use crate::driver::{Card, Grid, Start};
use crate::kernel::{GROUP_THREADS, Kernel};
use crate::launcher::{Launcher, Slot};

const PACK_BYTES: usize = 16;
/// The threads of a block whose thread groups are within warps.
const SHARED_BLOCK_THREADS: usize = 128;
/// Up to this many packs, one block's step is quicker than an exchange among several.
const LONE_PACKS: usize = 8448;
/// The packs that each block of a tall panel should have.
const SHARED_PACKS: usize = 2048;
/// With more blocks to a panel, reading their messages takes longer than the arithmetic they save.
const USUAL_TILES: usize = 32;

/// What the kernels declare for themselves, at most.
fn static_bytes(format: Format) -> usize {
    256 * format.bytes().max(8)
}

/// The shared memory that a thread has besides the tile.
fn thread_bytes(format: Format) -> usize {
    3 * format.bytes() + 4
}

pub fn limits(card: &Card, format: Format) -> Limits {
    Limits {
        threads: GROUP_THREADS,
        pack_rows: PACK_BYTES / format.bytes(),
        quad_sides: 4,
        packs: (card.shared_bytes - static_bytes(format) - GROUP_THREADS * thread_bytes(format)) / PACK_BYTES,
        elements: usize::MAX,
        sms: card.sms,
    }
}

/// Into how many tiles to cut each panel of `shape`. A block for each must fit on the card at once.
fn tile_count(limits: &Limits, [batch, rows, cols]: [usize; 3]) -> usize {
    let (packs, fewest) = (rows.div_ceil(limits.pack_rows) * cols, rows.div_ceil(limits.tile_rows(cols)));
    if fewest == 1 && (packs <= LONE_PACKS || 2 * batch > limits.sms) {
        return 1;
    }
    // The first tile holds the whole diagonal.
    (packs / SHARED_PACKS)
        .min(USUAL_TILES)
        .min(limits.sms / batch)
        .max(fewest)
        .min(limits.sms)
        .min(rows / cols)
}

impl TileParams {
    fn new(matrices: View<'_>, extra: Option<View<'_>>, info: Option<View<'_>>, tile: Tile) -> Self {
        Self {
            factors: matrices.into(),
            extra: extra.into(),
            info: info.into(),
            // A complex candidate's size may be half its modulus.
            headroom: headroom(matrices.rows()) * matrices.format.parts() as f64,
            batch: matrices.batch() as u32,
            rows: matrices.rows() as u32,
            cols: matrices.cols() as u32,
            tiles: matrices.rows().div_ceil(tile.rows) as u32,
            tile_rows: tile.rows as u32,
            pitch: tile.pitch as u32,
            lanes: tile.lanes as u32,
            group_threads: tile.group_threads as u32,
            ..Self::default()
        }
    }
}

impl Launcher {
    pub fn factor_whole(&mut self, op: &FactorOp<'_>, tile: Tile) -> Result<()> {
        let FactorOp {
            method,
            source,
            factors,
            permutation: _,
            t_factors: _,
            info,
            checks_symmetry: _,
            pool: _,
        } = *op;
        let params = TileParams {
            source: source.into(),
            rank_limit: op.rank_tolerance().powi(-2),
            is_whole: 1,
            ..TileParams::new(factors, op.extra(), info, tile)
        };
        self.launch_tiles(method, factors.format, &params, tile)
    }

    pub fn factor_panel(&mut self, op: &PanelOp<'_>, limits: &Limits) -> Result<()> {
        let PanelOp { method, panel, first, extra, info } = *op;
        let ([batch, rows, cols], format) = (panel.shape, panel.format);
        let tiles = tile_count(limits, panel.shape);
        let tile_rows =
            if tiles == 1 { rows } else { rows.div_ceil(tiles).next_multiple_of(limits.pack_rows) };
        let mut tile = limits.tile(batch * tiles, tile_rows, cols);
        let is_alone = tiles == 1 && tile.packs <= limits.packs;
        if !is_alone {
            tile.group_threads = GROUP_THREADS;
        }
        let together = if is_alone { batch } else { (limits.sms / tiles).min(batch) };
        let spilled_bytes = together * tiles * tile.packs * PACK_BYTES;
        let spill =
            (tile.packs > limits.packs).then(|| self.workspace(Slot::Spill, spilled_bytes)).transpose()?;
        for matrices in chunks(batch, together) {
            let [extra, info] = [extra, info].map(|view| view.map(|view| view.batches(matrices.clone())));
            let mut params = TileParams::new(panel.batches(matrices), extra, info, tile);
            params.first = first as u32;
            params.spill = spill.as_ref().map_or(0, |spill| spill.address()).into();
            if params.tiles > 1 {
                let (exchange, tag) = self.mailbox_for(cols)?;
                (params.exchange, params.tag) = (exchange.into(), tag);
            }
            self.launch_tiles(method, format, &params, tile)?;
        }
        Ok(())
    }

    fn launch_tiles(
        &mut self,
        method: Method,
        format: Format,
        params: &TileParams,
        tile: Tile,
    ) -> Result<()> {
        let spilled = !params.spill.is_null();
        // Thread groups that share a block must share its memory too, and each warp must be whole.
        let threads = match tile.group_threads {
            ..=32 if SHARED_BLOCK_THREADS / tile.group_threads * tile.packs * PACK_BYTES <= 48 << 10 => {
                SHARED_BLOCK_THREADS
            }
            group_threads => group_threads.max(32),
        };
        let thread_groups = threads / tile.group_threads;
        let grid = Grid {
            blocks: (params.batch as usize * params.tiles as usize).div_ceil(thread_groups),
            threads,
            shared_bytes: if spilled { 0 } else { thread_groups * tile.packs * PACK_BYTES }
                + threads * thread_bytes(format),
            start: if params.tiles > 1 {
                Start::Cooperative
            } else if thread_groups > 1 {
                Start::Late
            } else {
                Start::ProgrammaticDependent
            },
        };
        // SAFETY: the tile was planned for these views, and the grid for the tile.
        unsafe { self.launch_grid(Kernel::FactorTile { method, format, spilled }, &grid, params) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_panel_fits_the_card_and_its_first_tile_holds_the_diagonal() {
        for (sms, shared_bytes) in [(1, 64 << 10), (16, 64 << 10), (132, 227 << 10)] {
            let card = Card { capability: 90, sms, shared_bytes, ..Card::default() };
            for format in Format::SCALARS {
                for shape in [[1, 33, 32], [1, 1100, 32], [3, 4096, 5], [500, 3000, 32], [1, 1 << 24, 32]] {
                    let tiles = tile_count(&limits(&card, format), shape);
                    assert!((1..=sms).contains(&tiles) && shape[1] / tiles >= shape[2], "{card:?} {shape:?}");
                }
            }
        }
    }
}
