//! Which way round a product runs, and on which instructions. That depends only on the arguments.

use orthant_core::backend::{Format, GemmOp, View};
use orthant_core::gpu::tiling;
use orthant_core::gpu::tiling::{GEMV_ROWS, Major};

use super::repack::as_stored;
use super::variants::{Engine, Inputs};
use crate::driver::{Card, Limits};

/// Up to this many rows, a product may be bound by reading its weights.
pub const FEW_ROWS: usize = 64;

/// The contiguous axis of an operand whose columns run along k, if it is aligned and so can be read in place.
pub fn aligned_major(operand: &View<'_>) -> Option<Major> {
    let has_aligned_rows = |view: View<'_>| {
        let [batch, rows, cols] = view.shape;
        view.has_rows_aligned_to(16 / view.format.bytes())
            && (rows == 1 || view.strides[1] >= cols as isize)
            && (batch == 1 || view.strides[0] >= 0)
    };
    [(Major::K, *operand), (Major::Mn, operand.t())]
        .into_iter()
        .find(|(_, view)| has_aligned_rows(*view))
        .map(|(major, _)| major)
}

/// Whether `op` runs better as its transpose, which has its few rows in A.
pub fn prefers_transpose(op: &GemmOp<'_>) -> bool {
    let [_, m, n, k] = op.dimensions();
    if m.min(n) <= FEW_ROWS && m.max(n) >= 512 && k >= 1024 { n < m } else { tiling::prefers_transpose(op) }
}

/// Whether a product has few rows, and weights that are worth a multistage pipeline.
pub fn streams_weights([batch, m, n, k]: [usize; 4]) -> bool {
    m <= FEW_ROWS && n >= 512 && k >= 512 && batch as f64 * n as f64 * k as f64 >= 4e6
}

/// The contiguous axis of weights that must stream, but whose rows don't start on 16 bytes.
pub fn unaligned_major(op: &GemmOp<'_>) -> Option<Major> {
    let b = op.b.view.t();
    let is_unaligned = streams_weights(op.dimensions())
        && b.format != Format::F64
        && aligned_major(&b).is_none()
        && b.has_memory_aligned_to(16);
    Major::ALL.into_iter().find(|&major| is_unaligned && as_stored(b, major).has_contiguous_rows())
}

/// Whether six `bf16` products take less time than one in `f32`. By the datasheets, an A100 has 16 times the rate in
/// `bf16`, an H100 15 and a B200 30, but the GeForce and workstation cards have 2 to 4.
fn splits_faster(card: &Card) -> bool {
    match card.capability {
        90 => true,
        80 | 100 | 103 => card.shared_bytes >= Limits::of(80).block_bytes,
        _ => false,
    }
}

/// How `op` is multiplied, unless it is better off on one of `tiling`'s kernels.
pub fn engine_and_inputs(op: &GemmOp<'_>, card: &Card, has_unaligned_b: bool) -> Option<(Engine, Inputs)> {
    let ([batch, m, n, k], a, b) = (op.dimensions(), op.a.view, op.b.view.t());
    let capability = card.capability;
    let best = match capability {
        _ if has_unaligned_b => Engine::Mma,
        90 => Engine::Hopper,
        _ => Engine::Ampere,
    };
    let (thinnest, streams) = (m.min(n), streams_weights(op.dimensions()));
    // With one or two rows the GEMV is as fast, in one launch, unless it has many waves or long, thin columns.
    let suits_gemv = match a.format.bytes() {
        2 if !has_unaligned_b && capability == 90 => {
            m == 1 && b.runs_along_rows() && n < 8192 && n * k < 12 << 20
        }
        2 if !has_unaligned_b => n < 8192 && (b.runs_along_rows() || k < 8192),
        _ => b.runs_along_rows(),
    };
    if streams && m <= 2 && suits_gemv {
        return None;
    }
    if capability < if a.format == Format::F16 && !has_unaligned_b { 75 } else { 80 }
        || a.format != b.format
        || (thinnest == 1 && !streams)
        || k < 16
        || (m.max(n) <= 32 && k <= 64)
    {
        return None;
    }
    let may_round = op.may_round_inputs && !has_unaligned_b;
    // A sum of bf16 parts is more accurate than a plain one, unless it is short.
    let may_split = splits_faster(card) && !may_round && k >= 256;
    let (work, reuse) = ((batch * m * n) as f64 * k as f64, m * n / (m + n));
    let splits_in_place = (may_split && capability == 90)
        && if streams { m > GEMV_ROWS } else { reuse >= 48 && work >= 1.2e8 && (reuse < 320 || work < 3e9) }
        && (has_unaligned_b || [a, b].iter().all(|operand| aligned_major(operand).is_some()));
    Some(match a.format {
        Format::F16 if capability < 80 => (best, Inputs::NarrowF16),
        Format::F16 => (best, Inputs::F16),
        Format::Bf16 => (best, Inputs::Bf16),
        Format::F32 if splits_in_place => (Engine::Splitting, Inputs::F32),
        Format::F32 if streams && (m <= GEMV_ROWS || !may_round) => (Engine::FewRows, Inputs::F32),
        Format::F32 if thinnest == 1 => return None,
        // Transposing an operand for `wgmma` pays only if it is then used many times.
        Format::F32 if may_round && (thinnest >= 1024 || [a, b].iter().all(View::runs_along_rows)) => {
            (best, Inputs::Tf32)
        }
        Format::F32 if may_round => (Engine::Ampere, Inputs::Tf32),
        // Below these sizes, a pass that splits costs more than it saves.
        Format::F32 if may_split && !has_unaligned_b && reuse >= 160 && work >= 5e8 => (best, Inputs::Split),
        // The other cards have few f64 units of either kind.
        Format::F64 if card.has_fast_f64() && thinnest > 4 => {
            (Engine::Mma, if capability == 80 { Inputs::NarrowF64 } else { Inputs::F64 })
        }
        Format::F32 | Format::F64 | Format::U32 | Format::C32 | Format::C64 => return None,
    })
}
