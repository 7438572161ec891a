//! Which shader runs one piece of a product, and in which grid. It depends only on its arguments.

use orthant_core::backend::{Format, GemmOp, Real, View};
use orthant_core::gpu::tiling;
use orthant_core::gpu::tiling::{GEMV_ROWS, Gpu, Launch, Quads, Tile};
use orthant_shaders::{CooperativeTile, Kernel, Shortcut};

use crate::driver::Features;

/// A launch of `tiling`'s kernels on views as they lie: `shares_buffer` if A and B lie in the output's buffer.
pub fn ordinary(op: &GemmOp<'_>, gpu: &Gpu, features: Features, shares_buffer: bool) -> Launch<Kernel> {
    let launch = if shares_buffer {
        tiling::tiled_among(op, gpu, &Tile::all(op.real())[..Tile::all(op.real()).len() - 1])
    } else {
        tiling::choose(op, gpu)
    };
    // Slices write to workspace.
    let holds = |shortcut: &Shortcut| match shortcut {
        Shortcut::SharedBuffer => shares_buffer && launch.slices == 1,
        Shortcut::QuadOutput => has_quads(&op.out) || launch.slices > 1,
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
pub fn can_share_buffer(op: &GemmOp<'_>) -> bool {
    op.out.rows() > GEMV_ROWS
        && has_quads(&op.out)
        && [op.a.view, op.b.view].iter().all(|factor| Quads::of(factor).is_some())
}

/// The launch on cooperative matrices, if they suit `op`.
pub fn cooperative(op: &GemmOp<'_>, gpu: &Gpu, features: Features) -> Option<Launch<Kernel>> {
    let [batch, m, n, k] = op.dimensions();
    let are_halves =
        op.real() == Real::F32 && [op.a, op.b].iter().all(|side| side.view.format == Format::F16);
    // They are loaded eight at a time.
    let eights = |factor: View<'_>| {
        Quads::ALL
            .into_iter()
            .zip([factor, factor.t()])
            .find_map(|(quads, lines)| lines.has_rows_aligned_to(8).then_some(quads))
    };
    let is_worthwhile = m > 2 && n >= 16 && k >= 64;
    if !(features.cooperative_matrices && are_halves && is_worthwhile) {
        return None;
    }
    let quads = [eights(op.a.view)?, eights(op.b.view.t())?];
    let tiles = |tile: CooperativeTile| batch * m.div_ceil(tile.size()[0]) * n.div_ceil(tile.size()[1]);
    let thin_tiles = tiles(CooperativeTile::Thin);
    // A slice of k must be long enough for some rounds of its stages.
    let is_deep = thin_tiles <= 2 * gpu.processors && k >= 2048 * (gpu.processors / thin_tiles).max(1);
    let tile = match m {
        ..=32 if is_deep => CooperativeTile::Deep,
        ..=32 => CooperativeTile::Thin,
        65.. if n > 64 && tiles(CooperativeTile::Large) >= gpu.processors => CooperativeTile::Large,
        _ => CooperativeTile::Medium,
    };
    let depth = tile.size()[2];
    let wanted = (gpu.processors / tiles(tile)).min(k / (4 * depth)).min(tiling::most_slices(op, gpu));
    let slice_depth = k.div_ceil(wanted.max(1)).next_multiple_of(depth);
    let slices = k.div_ceil(slice_depth);
    Some(Launch {
        kernel: Kernel::Cooperative { tile, quads },
        workgroups: tiles(tile) * slices,
        slices,
        slice_depth,
        members: 1,
        member_step: 1,
    })
}
