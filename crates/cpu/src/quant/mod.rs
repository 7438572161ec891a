//! Products with quantised weights: which kernel takes each, and how threads share it.

mod decoder;
mod inputs;
mod split;
mod stream;
mod tiles;
mod unpack;
mod words;

use std::ops::Range;

use orthant_core::backend::quant::{GROUP, QuantOp, QuantOps, Weights};
use orthant_core::backend::{MemoryOps, Real, View, chunks};

use self::decoder::for_quant;
use self::inputs::{Exact, Inputs, Rounded};
use self::split::Split;
use self::tiles::{SUPER_BLOCK_GROUPS, TILE_ROWS};
use self::unpack::unpack;
use self::words::{Words, with_words};
use crate::Result;
use crate::backend::Cpu;
use crate::gemm::{self, Decoder};
use crate::memory::{Scratch, strided_view};
use crate::simd::{Simd, with_simd};

/// Up to this many rows, decoding in registers beats the GEMM.
const FEW_ROWS: usize = 16;
/// The least work, in weights times rows, that repays waking a thread.
const WORK_A_THREAD: f64 = 200e3;

impl QuantOps for Cpu {
    fn tile_rows(&self) -> usize {
        TILE_ROWS
    }

    fn try_quant_gemm(&self, op: &QuantOp<'_>) -> Option<Result<()>> {
        // SAFETY: core has checked the op, and `with_words` names a type that `isa` can run.
        Some(with_words!(self.isa, W => unsafe { multiply::<W>(self, op) }))
    }

    fn try_decode_rows(&self, weights: &Weights<'_>, rows: &[usize], to: View<'_>) -> Option<Result<()>> {
        // SAFETY: as in `try_quant_gemm`.
        let outcome = with_words!(self.isa, W => unsafe {
            decode::<W>(self, weights, rows, to)
        });
        Some(outcome)
    }
}

unsafe fn multiply<W: Words>(cpu: &Cpu, op: &QuantOp<'_>) -> Result<()> {
    let ([_, m, _, k], spec) = (op.product.dimensions(), op.weights.quant.spec());
    let (has_few_rows, has_fast_dots) =
        (m <= FEW_ROWS, W::HAS_FAST_DOTS[usize::from(spec.is_signed())] && !spec.is_e4m3);
    // SAFETY: the caller's promise. The GEMM's tiles are whole vectors of `W`, and its depths whole super-blocks.
    unsafe {
        if op.may_round_to_bytes() && (has_few_rows || has_fast_dots) {
            #[cfg(target_arch = "aarch64")]
            if m > 1 && cpu.isa.has_i8mm() {
                return share::<words::neon::MatrixProduct, Rounded>(cpu, op);
            }
            return share::<W, Rounded>(cpu, op);
        }
        if const { W::HAS_FAST_DOTS[0] } && has_fast_dots && m == 1 && k >= split::SHORTEST[0] {
            return share::<W, Split<8>>(cpu, op);
        }
        if const { W::RAISES_SIGNED_CODES } && !spec.is_e4m3 && m == 1 && k >= split::SHORTEST[1] {
            return share::<W, Split<7>>(cpu, op);
        }
        if has_few_rows {
            return share::<W, Exact>(cpu, op);
        }
        let unpack = for_quant!(op.weights.quant, unpack::<W>);
        let pack = |matrix: usize, depth: Range<usize>, cols: Range<usize>, width: usize, to: *mut ()| {
            let first = op.first_row() + matrix * op.weights.shape[1];
            unpack(&op.weights, gemm::shifted(cols, first), depth, width, to.cast());
        };
        let decoder = Decoder { depth_unit: SUPER_BLOCK_GROUPS * GROUP, pack: &pack };
        with_simd!(cpu.isa, Real::F32, V => gemm::run_decoding::<V>(cpu, &op.product, &decoder))
    }
}

/// Each task is a block of one output matrix.
unsafe fn share<W: Words, I: Inputs>(cpu: &Cpu, op: &QuantOp<'_>) -> Result<()> {
    let [batch, m, n, k] = op.product.dimensions();
    let workers = cpu.threads.up_to((op.product.work() / WORK_A_THREAD) as usize);
    let down = m.div_ceil(stream::HEIGHT);
    // Each task prepares its own rows of A, so it should have many columns.
    let each = (n / (workers * if cpu.has_slow_cores { 64 } else { 512 })).clamp(1, 8);
    let wanted = if workers == 1 { 1 } else { (workers * each).div_ceil(batch * down) };
    let width = n.div_ceil(wanted).next_multiple_of(TILE_ROWS);
    let (across, each) = (n.div_ceil(width), stream::scratch_bytes::<I>(m, k));
    log::debug!("{:?}: {:?} in registers, on {workers} threads", op.product.dimensions(), op.weights.quant);
    let scratch = Scratch::take(workers * each)?;
    cpu.threads.for_each(workers, batch * down * across, &|worker, task| {
        let (top, left) = (task / across % down * stream::HEIGHT, task % across * width);
        let block = [top..m.min(top + stream::HEIGHT), left..n.min(left + width)];
        // SAFETY: the caller's promise; tasks don't overlap, and each worker has its own scratch.
        unsafe { stream::run::<W, I>(op, task / (down * across), block, scratch.at(worker * each)) }
    });
    Ok(())
}

/// Decodes a whole vector of rows at a time, and copies the lanes that are wanted.
unsafe fn decode<W: Words>(
    cpu: &Cpu,
    weights: &Weights<'_>,
    weight_rows: &[usize],
    to: View<'_>,
) -> Result<()> {
    const DEPTH: usize = 2 * SUPER_BLOCK_GROUPS * GROUP;
    let (lanes, mut filled) = (W::Floats::LANES, 0);
    let unpack = for_quant!(weights.quant, unpack::<W>);
    let lane_of = |weight_row: usize| weight_row % weights.shape[1] % lanes;
    let scratch = Scratch::take(DEPTH * lanes * size_of::<f32>())?;
    for run in weight_rows.chunk_by(|&weight_row, &next| weight_row + 1 == next && lane_of(next) > 0) {
        let (lane, rows) = (lane_of(run[0]), filled..filled + run.len());
        for depth in chunks(to.cols(), DEPTH) {
            // SAFETY: the caller's promise; the scratch is one panel.
            unsafe { unpack(weights, run[0] - lane..run[0] + 1, depth.clone(), lanes, scratch.at(0)) };
            let decoded = strided_view(
                scratch.at::<f32>(lane * size_of::<f32>()),
                [1, run.len(), depth.len()],
                [0, 1, lanes],
            );
            cpu.alone().copy(decoded, to.block(rows.clone(), depth))?;
        }
        filled = rows.end;
    }
    Ok(())
}
