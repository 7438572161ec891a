//! The cache-blocked loops around the microkernel, for one thread's share of a product.
//!
//! A block of B, `depth` by `width`, is packed to stay in cache, and strips of A
//! pass over it. A is read in place unless it must be widened or transposed. Sums that span several
//! blocks of k wait in the output, or in scratch if the output can't hold them.
//!
//! With B read in place and a depth of a few rows, the same loops are the GEMV for weights stored
//! as [K, N]: those rows stream from memory once, and each load feeds every row of the strip.

use std::ops::Range;

use orthant_core::backend::{Epilogue, GemmOp, Stored, View, chunks};

use super::epilogue;
use super::microkernel::{Rows, Strip, TILE_ROWS, multiply, tile_cols};
use super::pack::pack;
use super::plan::Blocking;
use crate::memory::address;
use crate::simd::{Float, Simd, for_format};

/// Rows of A that are packed at once: a multiple of the tile's rows and of every vector's lanes.
pub const PACKED_A_ROWS: usize = 48;

/// Packs a B that is not stored as elements.
pub struct Decoder<'a> {
    /// Blocks of k start at multiples of this.
    pub depth_unit: usize,
    pub pack: &'a Pack<'a>,
}

/// Like [`pack`], given a matrix of B, its rows and columns, the panels' width and their place.
type Pack<'a> = dyn Fn(usize, Range<usize>, Range<usize>, usize, *mut ()) + Sync + 'a;

/// Where each buffer starts in one thread's scratch, in reals.
pub struct Buffers {
    packed_a: usize,
    strip: usize,
    waiting_sums: usize,
    pub len: usize,
}

/// Keeps rows on cache lines, and off the strides at which they would evict one another.
pub fn padded(len: usize) -> usize {
    len.next_multiple_of(32) + 16
}

impl Buffers {
    pub fn new(blocking: &Blocking) -> Self {
        let Blocking { height, width, depth, packs_a, packs_b, sums_in_output } = *blocking;
        let packed_a = usize::from(packs_b) * depth * width;
        let strip = (packed_a + usize::from(packs_a) * PACKED_A_ROWS * padded(depth)).next_multiple_of(16);
        let waiting_sums = strip + TILE_ROWS.min(height) * padded(width);
        Self {
            packed_a,
            strip,
            waiting_sums,
            len: waiting_sums + usize::from(!sums_in_output) * height * padded(width),
        }
    }
}

/// The rows of `view`, which holds contiguous `T`s, from `index` on.
#[inline(always)]
pub fn rows_of<T>(view: &View<'_>, index: [usize; 3]) -> Rows<T> {
    Rows { start: address(view, index), stride: view.strides[1] }
}

/// Computes `rows` and `cols` of one output matrix.
///
/// # Safety
/// `V` can run and fits the formats, and `blocking` was planned for `op`. That block of the output
/// is the caller's alone, and `scratch` has room for its [`Buffers`].
pub unsafe fn run<V: Simd>(
    op: &GemmOp<'_>,
    decoder: Option<&Decoder<'_>>,
    blocking: &Blocking,
    matrix: usize,
    (rows, cols): (Range<usize>, Range<usize>),
    scratch: *mut V::Real,
) {
    let task = Task::<V> { op, decoder, blocking, buffers: Buffers::new(blocking), matrix, scratch };
    for cols in chunks(cols.len(), blocking.width).map(|part| shifted(part, cols.start)) {
        for rows in chunks(rows.len(), blocking.height).map(|part| shifted(part, rows.start)) {
            if !op.needed.touches(&rows, &cols) {
                continue;
            }
            let k = op.a.view.cols();
            // An empty sum still has its epilogue.
            for depth in chunks(k, blocking.depth).chain((k == 0).then_some(0..0)) {
                // SAFETY: the caller's promise.
                unsafe { task.add_block(&rows, &cols, &depth) };
            }
        }
    }
}

#[inline(always)]
pub fn shifted(range: Range<usize>, by: usize) -> Range<usize> {
    range.start + by..range.end + by
}

struct Task<'a, V: Simd> {
    op: &'a GemmOp<'a>,
    decoder: Option<&'a Decoder<'a>>,
    blocking: &'a Blocking,
    buffers: Buffers,
    matrix: usize,
    scratch: *mut V::Real,
}

impl<V: Simd> Task<'_, V> {
    fn buffer(&self, start: usize, row_len: usize) -> Rows<V::Real> {
        Rows { start: self.scratch.wrapping_add(start), stride: padded(row_len) as isize }
    }

    /// Adds one block of k to the sums of `rows` and `cols`, and finishes them if it is the last.
    unsafe fn add_block(&self, rows: &Range<usize>, cols: &Range<usize>, depth: &Range<usize>) {
        let Self { op, blocking, buffers, matrix, .. } = self;
        let (first, last) = (depth.start == 0, depth.end == op.a.view.cols());
        let finishes = last && !(blocking.sums_in_output && op.epilogue.only_scales());
        // The microkernel applies alpha, and beta too if the old output is where the sums wait.
        let (early_beta, late_beta, waiting) = if blocking.sums_in_output {
            (op.epilogue.beta, 0.0, rows_of(&op.out, [*matrix, rows.start, cols.start]))
        } else {
            (0.0, op.epilogue.beta, self.buffer(buffers.waiting_sums, blocking.width))
        };
        let rest = Epilogue { alpha: 1.0, beta: late_beta, ..op.epilogue };
        // SAFETY: every range lies within the task, and each buffer was sized by `Buffers::new`.
        unsafe {
            let (b, b_tile_stride) = self.block_of_b(depth, cols);
            let b_format = if blocking.packs_b { V::Real::FORMAT } else { op.b.view.format };
            for group in chunks(rows.len(), PACKED_A_ROWS) {
                let group_rows = shifted(group.clone(), rows.start);
                if !op.needed.touches(&group_rows, cols) {
                    continue;
                }
                let a = self.block_of_a(&group_rows, depth);
                for part in chunks(group.len(), TILE_ROWS) {
                    let strip_rows = shifted(part.clone(), group_rows.start);
                    let needed = self.needed_columns(&strip_rows, cols);
                    let earlier = waiting.from(group.start + part.start, needed.start);
                    let skipped_tiles = (needed.start / tile_cols::<V>()) as isize;
                    let strip = Strip {
                        rows: part.len(),
                        cols: needed.len(),
                        depth: depth.len(),
                        a: a.from(part.start, 0),
                        b: Rows {
                            start: b.start.wrapping_byte_offset(
                                skipped_tiles * b_tile_stride * b_format.bytes() as isize,
                            ),
                            ..b
                        },
                        b_tile_stride,
                        alpha: Stored::nearest(op.epilogue.alpha),
                        beta: if first { Stored::nearest(early_beta) } else { V::Real::ONE },
                        earlier,
                        sums: if finishes { self.buffer(buffers.strip, blocking.width) } else { earlier },
                    };
                    let strip_cols = shifted(needed, cols.start);
                    if finishes {
                        epilogue::prefetch_inputs(&rest, *matrix, &strip_rows, &strip_cols);
                    }
                    for_format!(b_format, multiply::<V>(&strip));
                    for (i, row) in strip_rows.enumerate().filter(|_| finishes) {
                        epilogue::finish::<V>(
                            &rest,
                            &op.out,
                            [*matrix, row],
                            strip_cols.clone(),
                            strip.sums.at(i, 0),
                        );
                    }
                }
            }
        }
    }

    /// The part of `cols`, in whole tiles and counted from its start, that these rows need.
    #[inline(always)]
    fn needed_columns(&self, rows: &Range<usize>, cols: &Range<usize>) -> Range<usize> {
        let within = |col: i64| (col - cols.start as i64).clamp(0, cols.len() as i64) as usize;
        let start = within(rows.start as i64 + self.op.needed.lowest) / tile_cols::<V>() * tile_cols::<V>();
        start..within(rows.end as i64 + self.op.needed.highest).next_multiple_of(V::LANES).min(cols.len())
    }

    /// The first tile's columns, and the distance to the next tile's.
    unsafe fn block_of_b(&self, depth: &Range<usize>, cols: &Range<usize>) -> (Rows<()>, isize) {
        let (b, matrix, tile) = (&self.op.b.view, self.op.b.matrix_for(self.matrix), tile_cols::<V>());
        if !self.blocking.packs_b {
            return (rows_of(b, [matrix, depth.start, cols.start]), tile as isize);
        }
        match self.decoder {
            Some(decoder) => (decoder.pack)(matrix, depth.clone(), cols.clone(), tile, self.scratch.cast()),
            // SAFETY: packed B comes first in the scratch, and `width` is a multiple of the tile's.
            None => unsafe {
                pack::<V>(&b.part(&[matrix..matrix + 1, depth.clone(), cols.clone()]), tile, self.scratch)
            },
        }
        (Rows { start: self.scratch.cast(), stride: tile as isize }, (tile * depth.len()) as isize)
    }

    unsafe fn block_of_a(&self, rows: &Range<usize>, depth: &Range<usize>) -> Rows<V::Real> {
        let (a, matrix) = (&self.op.a.view, self.op.a.matrix_for(self.matrix));
        if !self.blocking.packs_a {
            return rows_of(a, [matrix, rows.start, depth.start]);
        }
        let packed = self.buffer(self.buffers.packed_a, self.blocking.depth);
        // SAFETY: it is one panel, as wide as the buffer's rows.
        unsafe {
            pack::<V>(
                &a.part(&[matrix..matrix + 1, rows.clone(), depth.clone()]),
                packed.stride as usize,
                packed.start,
            )
        };
        packed
    }
}
