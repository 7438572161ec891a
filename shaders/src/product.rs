//! The variants of the products' shaders.

use minijinja::{Value, context};
use orthant_core::backend::{Format, Real};
use orthant_core::gpu::tiling;
use orthant_core::gpu::tiling::{GEMV_THREADS, Major, Tile};

/// What a product's kernel may assume beyond what [`tiling::Kernel`] says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shortcut {
    /// The output holds the sums' type, with rows aligned to quads.
    QuadOutput,
    /// So do A and B, which lie in the output's buffer and are read through its binding.
    SharedBuffer,
    /// The adapter has subgroups.
    Subgroups,
}

impl Shortcut {
    /// Every one.
    pub const ALL: [Self; 3] = [Self::QuadOutput, Self::SharedBuffer, Self::Subgroups];

    /// Whether `kernel` has a variant for it.
    pub fn suits(self, kernel: tiling::Kernel) -> bool {
        match kernel {
            tiling::Kernel::Tiled { real, tile: _, aligned } => match self {
                Self::QuadOutput => true,
                Self::SharedBuffer => aligned.is_some_and(|(format, _)| format == real.format()),
                Self::Subgroups => false,
            },
            tiling::Kernel::Gemv { real, rows: _, aligned, has_narrow_a: _ } => {
                self == Self::Subgroups && real == Real::F32 && aligned.is_some()
            }
        }
    }
}

/// The outputs of a workgroup that multiplies cooperative matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CooperativeTile {
    /// For few rows, whose time goes to reading B.
    Thin,
    /// The same, where there are so few tiles that each must have more of B on its way.
    Deep,
    /// For products that have too few large tiles to fill the device.
    Medium,
    /// For the rest.
    Large,
}

impl CooperativeTile {
    /// Every one.
    pub const ALL: [Self; 4] = [Self::Thin, Self::Deep, Self::Medium, Self::Large];

    /// Its rows, its columns, and the steps of k in a stage.
    pub fn size(self) -> [usize; 3] {
        match self {
            Self::Thin | Self::Deep => [16, 32, 128],
            Self::Medium => [64, 64, 64],
            Self::Large => [128, 128, 32],
        }
    }

    /// The stages that are on their way at once, in registers.
    fn stages_ahead(self) -> usize {
        match self {
            Self::Thin => 2,
            Self::Deep => 8,
            Self::Medium | Self::Large => 1,
        }
    }

    /// Its subgroups along each of those.
    fn subgroups(self) -> [usize; 3] {
        match self {
            Self::Thin | Self::Deep => [1, 2, 2],
            Self::Medium => [2, 2, 2],
            Self::Large => [2, 2, 1],
        }
    }
}

fn major_name(major: Option<Major>) -> &'static str {
    match major {
        None => "none",
        Some(Major::K) => "k",
        Some(Major::Mn) => "mn",
    }
}

/// Enough loads to cover memory's latency. More would cost more in registers than they gain.
fn blocks_in_flight(rows: usize, aligned: Option<(Format, Major)>) -> usize {
    if rows == 1 && aligned.is_some_and(|(format, _)| format.is_half()) { 2 } else { 1 }
}

pub(crate) fn template(kernel: tiling::Kernel, shortcut: Option<Shortcut>) -> (&'static str, Value) {
    match kernel {
        tiling::Kernel::Tiled { real, tile, aligned } => {
            let context = context! {
                quad_output => shortcut.is_some(),
                shares_buffer => shortcut == Some(Shortcut::SharedBuffer),
                edge => tile.edge(),
                depth => tile.depth(real),
                reach => if tile == Tile::Large { 2 } else { 1 },
                format => aligned.map_or("any", |(format, _)| format.name()),
                a_major => major_name(aligned.map(|(_, [a, _])| a)),
                b_major => major_name(aligned.map(|(_, [_, b])| b)),
            };
            ("gemm/tiled.wgsl", context)
        }
        tiling::Kernel::Gemv { real, rows, aligned, has_narrow_a } => {
            let context = context! {
                quad_output => false,
                subgroups => shortcut == Some(Shortcut::Subgroups),
                rows,
                has_narrow_a,
                threads => GEMV_THREADS,
                round => rows.min(16 / real.format().bytes()),
                in_flight => blocks_in_flight(rows, aligned),
                format => aligned.map_or("any", |(format, _)| format.name()),
                b_major => major_name(aligned.map(|(_, major)| major)),
            };
            ("gemm/gemv.wgsl", context)
        }
    }
}

pub(crate) fn cooperative_template(tile: CooperativeTile, [a, b]: [Major; 2]) -> (&'static str, Value) {
    let ([height, width, depth], [down, across, shares]) = (tile.size(), tile.subgroups());
    let context = context! {
        quad_output => false,
        height, width, depth, down, across, shares,
        ahead => tile.stages_ahead(),
        a_major => major_name(Some(a)),
        b_major => major_name(Some(b)),
    };
    ("gemm/cooperative.wgsl", context)
}

pub(crate) fn small_matrices_template(format: Format, majors: [Major; 2]) -> (&'static str, Value) {
    let [a_major, b_major] = majors.map(|major| major_name(Some(major)));
    ("gemm/small_matrices.wgsl", context! { quad_output => false, format => format.name(), a_major, b_major })
}
