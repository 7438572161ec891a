//! Finds the blocks of 16 rows that lie interleaved, so that one load gives each lane its own row.

use std::mem::MaybeUninit;

use orthant_core::backend::quant::{GROUP, Spec, Weights};

pub const TILE_ROWS: usize = 16;
/// The groups in a [`SuperBlock`], but for a row's last: whole blocks, in every format.
pub const SUPER_BLOCK_GROUPS: usize = 8;

/// The codes and the scales of some groups of a whole tile.
#[derive(Clone, Copy)]
pub struct SuperBlock {
    pub codes: *const u32,
    pub scales: *const u16,
}

/// Room to make a super-block of a matrix's last, shorter tile whole.
pub struct Spare(MaybeUninit<([u32; Spec::MOST_WORDS * TILE_ROWS], [u16; Spec::MOST_HALVES * TILE_ROWS])>);

impl Spare {
    #[inline(always)]
    pub fn new() -> Self {
        Self(MaybeUninit::uninit())
    }
}

#[derive(Clone, Copy)]
pub struct Tile {
    start: SuperBlock,
    height: usize,
    groups: usize,
}

impl Tile {
    /// The tile that holds `weight_row`, and that row's place in it.
    #[inline]
    pub fn of(weights: &Weights<'_>, weight_row: usize) -> (Self, usize) {
        let [_, rows, cols] = weights.shape;
        let (row, lane) = (weight_row % rows, weight_row % rows % TILE_ROWS);
        let [codes, scales] = [weights.codes, weights.scales]
            .map(|view| crate::memory::address::<u8>(&view, [weight_row - lane, 0, 0]));
        let start = SuperBlock { codes: codes.cast(), scales: scales.cast() };
        (Self { start, height: TILE_ROWS.min(rows - (row - lane)), groups: cols / GROUP }, lane)
    }

    /// The super-block from group `first`, a multiple of [`SUPER_BLOCK_GROUPS`].
    ///
    /// # Safety
    /// The weights are alive, have that group, and are in the format of `spec`.
    #[inline(always)]
    pub unsafe fn super_block(&self, spec: Spec, first: usize, spare: &mut Spare) -> SuperBlock {
        let before = first * GROUP / spec.block_len * self.height;
        let own = SuperBlock {
            codes: self.start.codes.wrapping_add(before * spec.code_words()),
            scales: self.start.scales.wrapping_add(before * spec.scale_halves()),
        };
        if self.height == TILE_ROWS {
            return own;
        }
        // SAFETY: the caller's promise.
        unsafe {
            self.padded(
                own,
                spec,
                SUPER_BLOCK_GROUPS.min(self.groups - first) * GROUP / spec.block_len,
                spare,
            )
        }
    }

    #[inline(never)]
    unsafe fn padded(&self, own: SuperBlock, spec: Spec, blocks: usize, spare: &mut Spare) -> SuperBlock {
        let (codes, scales) = spare.0.write(([0; _], [0; _]));
        // SAFETY: the tile has `height` of each word and of each half.
        unsafe {
            for (word, lanes) in codes.chunks_mut(TILE_ROWS).enumerate().take(blocks * spec.code_words()) {
                own.codes.add(word * self.height).copy_to_nonoverlapping(lanes.as_mut_ptr(), self.height);
            }
            for (half, lanes) in scales.chunks_mut(TILE_ROWS).enumerate().take(blocks * spec.scale_halves()) {
                own.scales.add(half * self.height).copy_to_nonoverlapping(lanes.as_mut_ptr(), self.height);
            }
        }
        SuperBlock { codes: codes.as_ptr(), scales: scales.as_ptr() }
    }
}
