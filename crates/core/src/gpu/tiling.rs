//! How the GPU backends cut products and copies into workgroups for their kernels on ordinary cores.
//!
//! Both have the same two kernels: a tiled GEMM, and a GEMV in which a thread group shares four
//! columns. Both load 4×4 blocks. Everything here depends only on its arguments.

use crate::backend::{Format, GemmOp, Real, View};

/// Up to this many rows, a product runs on the GEMV kernel.
pub const GEMV_ROWS: usize = 16;
/// Up to this many rows, the GEMV widens a 16-bit A itself. With more, a copy costs less.
const NARROW_ROWS: usize = 4;
/// The threads in a workgroup of the GEMV kernel.
pub const GEMV_THREADS: usize = 256;
/// Split-K slices start at multiples of this, which every kernel's step divides.
const SPLIT_K_UNIT: usize = 32;

/// What the choice needs to know of a device.
#[derive(Clone, Copy, Debug)]
pub struct Gpu {
    /// How many SMs it has, or other cores of about 128 lanes.
    pub sms: usize,
    /// The most memory that split-K slices may use for their sums.
    pub split_k_bytes: usize,
}

/// The square of outputs that a workgroup of the tiled kernel computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tile {
    /// 32×32, by 64 threads.
    Small,
    /// 64×64, by 256 threads.
    Medium,
    /// 128×128, by 256 threads. It is for `f32` sums only.
    Large,
}

impl Tile {
    /// The tiles for sums in `real`.
    pub fn all(real: Real) -> &'static [Self] {
        match real {
            Real::F32 => &[Self::Large, Self::Medium, Self::Small],
            Real::F64 => &[Self::Medium, Self::Small],
        }
    }

    /// Its rows, and its columns.
    pub fn edge(self) -> usize {
        match self {
            Self::Small => 32,
            Self::Medium => 64,
            Self::Large => 128,
        }
    }

    /// The threads in its workgroup.
    pub fn threads(self) -> usize {
        match self {
            Self::Small => 64,
            Self::Medium | Self::Large => 256,
        }
    }

    /// The steps of k that it stages at once.
    pub fn depth(self, real: Real) -> usize {
        if self == Self::Medium && real == Real::F32 { 32 } else { 16 }
    }

    /// Its share of an SM's peak, and how many must share the SM to reach that.
    fn efficiency(self) -> (f64, f64) {
        match self {
            Self::Small => (0.42, 4.0),
            Self::Medium => (0.58, 1.3),
            Self::Large => (0.85, 1.15),
        }
    }
}

/// The axis along which an operand is contiguous, and so is loaded several elements at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Major {
    /// K-major: contiguous along k.
    K,
    /// MN-major: contiguous along m for A, or along n for B.
    Mn,
}

impl Major {
    /// Both axes.
    pub const ALL: [Self; 2] = [Self::K, Self::Mn];

    /// The contiguous axis of an operand whose columns run along k, if each run of four elements is aligned.
    pub fn of(operand: &View<'_>) -> Option<Self> {
        if operand.has_rows_aligned_to(4) {
            Some(Self::K)
        } else {
            operand.t().has_rows_aligned_to(4).then_some(Self::Mn)
        }
    }
}

/// A kernel, with all that is fixed when it is compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    /// The GEMM.
    Tiled {
        /// The type of the sums.
        real: Real,
        /// The outputs of a workgroup.
        tile: Tile,
        /// The format of A and B, and how each is loaded. Without it, any strides and formats do.
        aligned: Option<(Format, [Major; 2])>,
    },
    /// The GEMV. It needs A with rows aligned to quads.
    Gemv {
        /// The type of the sums.
        real: Real,
        /// The most rows of A: a power of two.
        rows: usize,
        /// The format of B, and how it is loaded. Without it, any strides and formats do.
        aligned: Option<(Format, Major)>,
        /// Whether A is in B's 16-bit format, and not in `real`.
        has_narrow_a: bool,
    },
}

impl Kernel {
    /// Every kernel that [`choose`] can give.
    pub fn all() -> Vec<Self> {
        let mut all = Vec::new();
        for real in Real::ALL {
            let formats = Format::FLOATS.into_iter().filter(|format| format.real() == real);
            let loads = formats.flat_map(|format| Major::ALL.map(|major| (format, major)));
            for &tile in Tile::all(real) {
                let pairs = loads.clone().flat_map(|(format, a)| Major::ALL.map(|b| Some((format, [a, b]))));
                let pairs = pairs.filter(|_| tile != Tile::Small);
                all.extend(pairs.chain([None]).map(|aligned| Self::Tiled { real, tile, aligned }));
            }
            for rows in (0..=GEMV_ROWS.ilog2()).map(|power| 1 << power) {
                let gemv = |aligned, has_narrow_a| Self::Gemv { real, rows, aligned, has_narrow_a };
                all.extend(loads.clone().map(Some).chain([None]).map(|aligned| gemv(aligned, false)));
                let narrow = loads.clone().filter(|(format, _)| format.is_half() && rows <= NARROW_ROWS);
                all.extend(narrow.map(|aligned| gemv(Some(aligned), true)));
            }
        }
        all
    }

    /// The type of the sums.
    pub fn real(self) -> Real {
        match self {
            Self::Tiled { real, .. } | Self::Gemv { real, .. } => real,
        }
    }
}

/// A kernel and its grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch<K = Kernel> {
    /// What runs.
    pub kernel: K,
    /// How many workgroups, counted along one axis.
    pub workgroups: usize,
    /// The number of slices that k is cut into. With more than 1, each slice writes bare sums, and a second kernel
    /// finishes them.
    pub split_k: usize,
    /// The length of each slice but the last.
    pub k_per_slice: usize,
    /// The size of the GEMV's thread groups, which is a power of two.
    pub group_threads: usize,
    /// The distance between a group's threads. It is 1 if B is K-major, and else the number of groups in a workgroup.
    pub thread_stride: usize,
}

impl Launch {
    /// The same grid, of a backend's own name for the kernel.
    pub fn of<K>(self, kernel: K) -> Launch<K> {
        let Self { kernel: _, workgroups, split_k, k_per_slice, group_threads, thread_stride } = self;
        Launch { kernel, workgroups, split_k, k_per_slice, group_threads, thread_stride }
    }
}

/// Whether `op` runs better as its transpose: the GEMV wants its few rows in A, and the tiled kernel
/// wants the output's rows contiguous.
pub fn prefers_transpose(op: &GemmOp<'_>) -> bool {
    let [_, m, n, _] = op.dimensions();
    if m.min(n) <= GEMV_ROWS && m != n { n < m } else { !op.out.runs_along_rows() }
}

/// Whether the GEMV can read the A of `op` as it lies.
pub fn gemv_reads_in_place(op: &GemmOp<'_>) -> bool {
    let a = op.a.view;
    a.is_empty() || (a.has_rows_aligned_to(4) && (a.format == op.real().format() || has_narrow_a(op)))
}

fn has_narrow_a(op: &GemmOp<'_>) -> bool {
    let (a, b) = (op.a.view, op.b.view.t());
    a.format.is_half() && a.format == b.format && a.rows() <= NARROW_ROWS && Major::of(&b).is_some()
}

/// The launch for `op`, whose offsets count from aligned addresses.
pub fn choose(op: &GemmOp<'_>, gpu: &Gpu) -> Launch {
    if op.out.rows() <= GEMV_ROWS { gemv(op, gpu, has_narrow_a(op)) } else { tiled(op, gpu) }
}

/// The GEMV for `op` once its A is copied into the type of the sums, with rows aligned to quads.
pub fn gemv_on_copy(op: &GemmOp<'_>, gpu: &Gpu) -> Launch {
    gemv(op, gpu, false)
}

/// The largest split-K whose partial sums fit the workspace, with their rows aligned to quads.
pub fn max_split_k(op: &GemmOp<'_>, gpu: &Gpu) -> usize {
    let [batch, m, n, _] = op.dimensions();
    gpu.split_k_bytes / op.real().format().bytes() / (batch * m * n.next_multiple_of(4))
}

/// The number of split-K slices and the length of each, for about `wanted` slices.
fn split_depth(k: usize, wanted: usize) -> (usize, usize) {
    let depth = k.div_ceil(wanted.max(1)).max(1).next_multiple_of(SPLIT_K_UNIT);
    (k.div_ceil(depth).max(1), depth)
}

fn gemv(op: &GemmOp<'_>, gpu: &Gpu, has_narrow_a: bool) -> Launch {
    let [batch, m, n, k] = op.dimensions();
    let weights = op.b.view.t();
    let along_k = weights.runs_along_rows();
    let (thread_groups, steps) = (batch * n.div_ceil(4), k.div_ceil(4));
    // Neighbouring threads must read neighbouring memory: 128 bytes of it across thread groups, or more within one.
    let (fewest, most) =
        if along_k { (32, GEMV_THREADS) } else { (1, GEMV_THREADS * weights.format.bytes() / 32) };
    let most = match weights.format.bytes() {
        _ if n <= 4 => GEMV_THREADS,
        // A larger thread group would spend longer adding up than reading its short columns.
        2 if along_k && thread_groups >= 4 * gpu.sms => 64,
        // Shorter runs of memory cost less than split-K, which needs a second launch.
        _ if !along_k && (4 * gpu.sms..16 * gpu.sms).contains(&thread_groups) => 64,
        _ => most,
    };
    let threads_to_fill = gpu.sms * if m <= 4 { 1536 } else { 512 };
    let group_threads = (threads_to_fill / thread_groups)
        .next_power_of_two()
        .clamp(fewest, most)
        .min(1 << (steps / 2).max(1).ilog2());
    let wanted = (threads_to_fill / (2 * thread_groups * group_threads)).min(steps / (8 * group_threads));
    let (split_k, k_per_slice) = split_depth(k, wanted.min(max_split_k(op, gpu)));
    Launch {
        kernel: Kernel::Gemv {
            real: op.real(),
            rows: m.next_power_of_two(),
            aligned: Major::of(&weights).map(|major| (weights.format, major)),
            has_narrow_a,
        },
        workgroups: (thread_groups * split_k).div_ceil(GEMV_THREADS / group_threads),
        split_k,
        k_per_slice,
        group_threads,
        thread_stride: if along_k { 1 } else { GEMV_THREADS / group_threads },
    }
}

/// Like [`choose`], but always the tiled kernel, which takes any A.
pub fn tiled(op: &GemmOp<'_>, gpu: &Gpu) -> Launch {
    tiled_among(op, gpu, Tile::all(op.real()))
}

/// Like [`tiled`], with one of `candidates`.
pub fn tiled_among(op: &GemmOp<'_>, gpu: &Gpu, candidates: &[Tile]) -> Launch {
    let [batch, m, n, k] = op.dimensions();
    let tiles = |tile: Tile| batch * m.div_ceil(tile.edge()) * n.div_ceil(tile.edge());
    // In clocks of one SM. Split-K costs a second launch, and the partial sums' trip through memory.
    let clocks = |&(tile, (split_k, depth)): &(Tile, (usize, usize))| {
        let (share, together) = tile.efficiency();
        let waves = ((tiles(tile) * split_k).div_ceil(gpu.sms) as f64).max(together);
        let finishing = 5000.0 + (split_k * op.out.len()) as f64 * 0.5 / gpu.sms as f64;
        waves * (tile.edge().pow(2) * (depth + 32)) as f64 / (128.0 * share)
            + if split_k > 1 { finishing } else { 0.0 }
    };
    let candidate_splits = [1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 256]
        .into_iter()
        .take_while(|&split_k| split_k == 1 || split_k <= max_split_k(op, gpu).min(k / 128))
        .map(|split_k| split_depth(k, split_k));
    let (tile, (split_k, k_per_slice)) = candidates
        .iter()
        .flat_map(|&tile| candidate_splits.clone().map(move |split| (tile, split)))
        .map(|choice| (clocks(&choice), choice))
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .expect("there is always a candidate")
        .1;
    let (a, b) = (op.a.view, op.b.view.t());
    let aligned = Major::of(&a).zip(Major::of(&b)).filter(|_| a.format == b.format && tile != Tile::Small);
    Launch {
        kernel: Kernel::Tiled {
            real: op.real(),
            tile,
            aligned: aligned.map(|majors| (a.format, majors.into())),
        },
        workgroups: tiles(tile) * split_k,
        split_k,
        k_per_slice,
        group_threads: 1,
        thread_stride: 1,
    }
}

/// A copy cut into patches, one to a workgroup, in which each thread takes four columns.
#[derive(Clone, Copy, Debug)]
pub struct Patches<'a> {
    /// The source, with its axes in the destination's order.
    pub from: View<'a>,
    /// The destination, with its smallest stride last.
    pub to: View<'a>,
    /// The threads along a patch's row. A copy that transposes gets nearly square patches.
    pub lanes: usize,
    /// How many patches.
    pub workgroups: usize,
}

impl<'a> Patches<'a> {
    /// For workgroups of `threads`.
    pub fn new(from: View<'a>, to: View<'a>, threads: usize) -> Self {
        let axes = to.axes_by_stride();
        let (from, to) = (from.with_axes(axes), to.with_axes(axes));
        let (lanes, workgroups) = Self::grid(to.shape, from.runs_along_rows(), threads);
        Self { from, to, lanes, workgroups }
    }

    /// The lanes and the workgroups for `shape`, where every operand runs along rows or where one doesn't.
    pub fn grid([batch, rows, cols]: [usize; 3], along_rows: bool, threads: usize) -> (usize, usize) {
        let lanes = cols.div_ceil(4).next_power_of_two().min(if along_rows { threads } else { 8 });
        (lanes, cols.div_ceil(4 * lanes) * (batch * rows).div_ceil(threads / lanes))
    }
}

#[cfg(test)]
mod tests {
    use std::ptr::NonNull;

    use super::*;
    use crate::backend::{HostPointer, Memory};

    const GPU: Gpu = Gpu { sms: 132, split_k_bytes: 32 << 20 };

    fn launch(format: Format, [m, n, k]: [usize; 3]) -> Launch {
        let view =
            |rows, cols| View::dense(Memory::Host(HostPointer(NonNull::dangling())), format, [1, rows, cols]);
        choose(&GemmOp::scaled(1.0, view(m, k), view(n, k).t(), 0.0, view(m, n)), &GPU)
    }

    #[test]
    fn a_large_product_gets_large_tiles_and_a_long_one_gets_split_k() {
        let aligned = Some((Format::F32, [Major::K; 2]));
        let large = launch(Format::F32, [4096; 3]);
        assert_eq!(
            (large.kernel, large.split_k),
            (Kernel::Tiled { real: Real::F32, tile: Tile::Large, aligned }, 1)
        );
        assert!(launch(Format::F32, [128, 128, 65536]).workgroups >= GPU.sms - 4);
    }

    #[test]
    fn every_choice_is_listed_covers_k_and_keeps_to_its_workspace() {
        let (all, sizes) = (Kernel::all(), [1, 3, 16, 17, 100, 1024, 70_001]);
        for format in Format::FLOATS {
            for (m, n) in sizes.iter().flat_map(|&m| sizes.map(|n| (m, n))) {
                for k in sizes.into_iter().chain([0]) {
                    let Launch { kernel, split_k, k_per_slice, .. } = launch(format, [m, n, k]);
                    assert!(all.contains(&kernel));
                    assert!(split_k * k_per_slice >= k && (split_k - 1) * k_per_slice < k.max(1));
                    assert!(
                        split_k == 1 || split_k * m * n * format.real().format().bytes() <= GPU.split_k_bytes
                    );
                }
            }
        }
    }
}
