//! Which shader runs one piece of a product, in which grid, and on which copies. It depends only on its arguments.

use std::ptr::NonNull;

use orthant_core::backend::quant::QuantOp;
use orthant_core::backend::{Format, GemmOp, HostPointer, Memory, Real, View};
use orthant_core::gpu::quant::{self, QuantLaunch};
use orthant_core::gpu::tiling;
use orthant_core::gpu::tiling::{GEMV_ROWS, Gpu, Launch, Major, Tile};
use orthant_shaders::{CooperativeTile, Kernel, Shortcut};

use crate::driver::Features;

/// How one piece of a product runs.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// The format that each of A and B is first copied into, if it is. See [`copy_of`].
    pub copies: [Option<Format>; 2],
    /// Whether A and B are read through the output's binding.
    pub shares_buffer: bool,
    pub launch: Launch<Kernel>,
}

/// The plan for `op`, whose offsets count within its buffers. `shared` says whether each of A and B lies in the
/// output's buffer.
pub fn choose(op: &GemmOp<'_>, shared: [bool; 2], gpu: &Gpu, features: Features) -> Plan {
    let on_matrices = cooperative(op, gpu, features).or_else(|| small_matrices(op, gpu, features));
    if let Some(launch) = on_matrices.filter(|_| shared == [false; 2]) {
        return Plan { copies: [None; 2], shares_buffer: false, launch };
    }
    let shares_buffer = shared == [true; 2] && can_share_buffer(op);
    let mut copies = [(op.a, shared[0]), (op.b, shared[1])]
        .map(|(operand, is_shared)| (is_shared && !shares_buffer).then_some(operand.view.format));
    if op.out.rows() <= GEMV_ROWS && (shared[0] || !tiling::gemv_reads_in_place(op)) {
        copies[0] = Some(op.real().format());
    }
    // Only the layout of a copy matters here, and workspace is aligned for any load.
    let workspace = Memory::Host(HostPointer(NonNull::dangling()));
    let [a, b] = [(op.a, copies[0]), (op.b, copies[1])].map(|(operand, copy)| {
        operand.map(|view| copy.map_or(view, |format| copy_of(&view, format, workspace)))
    });
    let launch = ordinary(&GemmOp { a, b, ..*op }, gpu, features, shares_buffer);
    // Split-K writes to workspace, so A and B then have bindings of their own.
    Plan { copies, shares_buffer: shares_buffer && launch.split_k == 1, launch }
}

/// The rows and columns that a copy of `view` stores. It keeps the contiguous axis, but for a GEMV's few rows.
pub fn stored_shape(view: &View<'_>) -> [usize; 3] {
    if is_stored_transposed(view) { view.t().shape } else { view.shape }
}

fn is_stored_transposed(view: &View<'_>) -> bool {
    !view.runs_along_rows() && view.rows() > GEMV_ROWS
}

/// How a copy of `view` lies in `workspace`.
pub fn copy_of<'a>(view: &View<'_>, format: Format, workspace: Memory<'a>) -> View<'a> {
    let stored = View::quad_aligned(workspace, format, stored_shape(view));
    if is_stored_transposed(view) { stored.t() } else { stored }
}

/// The launch of the GEMV on quantised weights.
pub fn quant_gemv(op: &QuantOp<'_>, gpu: &Gpu, features: Features) -> Launch<Kernel> {
    let QuantLaunch { kernel, group_threads, workgroups } = quant::choose(op, gpu, 1);
    let kernel = Kernel::QuantGemv { kernel, subgroups: features.subgroups && kernel.is_rounded };
    Launch {
        kernel,
        workgroups,
        split_k: 1,
        k_per_slice: op.weights.shape[2],
        group_threads,
        thread_stride: 1,
    }
}

/// A launch of `tiling`'s kernels on views as they lie: `shares_buffer` if A and B lie in the output's buffer.
fn ordinary(op: &GemmOp<'_>, gpu: &Gpu, features: Features, shares_buffer: bool) -> Launch<Kernel> {
    let launch = if shares_buffer {
        tiling::tiled_among(op, gpu, &Tile::all(op.real())[..Tile::all(op.real()).len() - 1])
    } else {
        tiling::choose(op, gpu)
    };
    // Split-K writes to workspace.
    let holds = |shortcut: &Shortcut| match shortcut {
        Shortcut::SharedBuffer => shares_buffer && launch.split_k == 1,
        Shortcut::QuadOutput => has_quads(&op.out) || launch.split_k > 1,
        Shortcut::Subgroups => features.subgroups,
    };
    let best_first = [Shortcut::SharedBuffer, Shortcut::QuadOutput, Shortcut::Subgroups].into_iter();
    let shortcut = best_first.filter(holds).find(|shortcut| shortcut.suits(launch.kernel));
    launch.of(Kernel::Product { kernel: launch.kernel, shortcut })
}

fn has_quads(out: &View<'_>) -> bool {
    out.format == out.format.real().format() && out.has_rows_aligned_to(4)
}

/// Whether a kernel can read A and B through the output's binding.
fn can_share_buffer(op: &GemmOp<'_>) -> bool {
    op.out.rows() > GEMV_ROWS
        && has_quads(&op.out)
        && [op.a.view, op.b.view].iter().all(|operand| Major::of(operand).is_some())
}

/// The launch on cooperative matrices of 8×8, if they suit `op`.
fn small_matrices(op: &GemmOp<'_>, gpu: &Gpu, features: Features) -> Option<Launch<Kernel>> {
    let [_, m, n, k] = op.dimensions();
    if !(features.small_matrices && m > 32 && n > 32 && k >= 16) {
        return None;
    }
    // It has that tile, and loads its operands as that kernel does.
    let launch = tiling::tiled_among(op, gpu, &[Tile::Medium]);
    match launch.kernel {
        tiling::Kernel::Tiled { real: Real::F32, tile: _, aligned: Some((format, majors)) } => {
            Some(launch.of(Kernel::SmallMatrices { format, majors }))
        }
        _ => None,
    }
}

/// The launch on cooperative matrices of 16×16, if they suit `op`.
fn cooperative(op: &GemmOp<'_>, gpu: &Gpu, features: Features) -> Option<Launch<Kernel>> {
    let [batch, m, n, k] = op.dimensions();
    let are_halves =
        op.real() == Real::F32 && [op.a, op.b].iter().all(|side| side.view.format == Format::F16);
    // They are loaded eight at a time.
    let eights = |operand: View<'_>| {
        Major::ALL
            .into_iter()
            .zip([operand, operand.t()])
            .find_map(|(major, stored)| stored.has_rows_aligned_to(8).then_some(major))
    };
    let is_worthwhile = m > 2 && n >= 16 && k >= 64;
    if !(features.cooperative_matrices && are_halves && is_worthwhile) {
        return None;
    }
    let majors = [eights(op.a.view)?, eights(op.b.view.t())?];
    let tiles = |tile: CooperativeTile| batch * m.div_ceil(tile.size()[0]) * n.div_ceil(tile.size()[1]);
    let thin_tiles = tiles(CooperativeTile::Thin);
    // A split-K slice must be long enough for some rounds of its stages.
    let is_deep = thin_tiles <= 2 * gpu.sms && k >= 2048 * (gpu.sms / thin_tiles).max(1);
    let tile = match m {
        ..=32 if is_deep => CooperativeTile::Deep,
        ..=32 => CooperativeTile::Thin,
        65.. if n > 64 && tiles(CooperativeTile::Large) >= gpu.sms => CooperativeTile::Large,
        _ => CooperativeTile::Medium,
    };
    let depth = tile.size()[2];
    let wanted = (gpu.sms / tiles(tile)).min(k / (4 * depth)).min(tiling::max_split_k(op, gpu));
    let k_per_slice = k.div_ceil(wanted.max(1)).next_multiple_of(depth);
    let split_k = k.div_ceil(k_per_slice);
    Some(Launch {
        kernel: Kernel::Cooperative { tile, majors },
        workgroups: tiles(tile) * split_k,
        split_k,
        k_per_slice,
        group_threads: 1,
        thread_stride: 1,
    })
}
