//! Every kernel that can run, and the source and definitions that make it.

use orthant_core::ops::tiling::{self, GEMV_THREADS, Quads};
use orthant_core::ops::{Format, Real};

/// The threads in a block of a kernel that gives each thread its own elements.
pub const ELEMENTWISE_THREADS: usize = 256;

macro_rules! files {
    ($($name:literal),+ $(,)?) => { [$(($name, include_str!(concat!("../kernels/", $name)))),+] };
}

/// The name and text of each source file.
pub const FILES: &[(&str, &str)] = &files![
    "common/activations.cuh",
    "common/formats.cuh",
    "common/operand.cuh",
    "copy.cu",
    "gemm/blocks.cuh",
    "gemm/epilogue.cuh",
    "gemm/finish.cu",
    "gemm/gemv.cu",
    "gemm/tiled.cu",
];

/// One variant of a kernel, which is compiled on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    /// A GEMM or a GEMV on ordinary cores.
    Product(tiling::Kernel),
    /// Adds up the slices of k, and applies the epilogue.
    Finish(Real),
    /// Copies between views.
    Copy {
        /// The source's format.
        from: Format,
        /// The destination's format.
        to: Format,
    },
}

/// How to compile and launch a [`Kernel`].
#[derive(Debug)]
pub struct Recipe {
    pub file: &'static str,
    pub entry: &'static str,
    /// Also defined as `THREADS`.
    pub threads: usize,
    pub definitions: Vec<(&'static str, String)>,
}

fn quads_name(quads: Option<Quads>) -> &'static str {
    match quads {
        None => "ANY",
        Some(Quads::Inner) => "INNER",
        Some(Quads::Outer) => "OUTER",
    }
}

impl Kernel {
    /// Every variant.
    #[cfg(feature = "internals")]
    pub fn all() -> Vec<Self> {
        let copies = Format::ALL.into_iter().flat_map(|from| Format::ALL.map(|to| Self::Copy { from, to }));
        tiling::Kernel::all()
            .into_iter()
            .map(Self::Product)
            .chain(Real::ALL.map(Self::Finish))
            .chain(copies)
            .collect()
    }

    pub(crate) fn recipe(self) -> Recipe {
        macro_rules! recipe {
            ($file:literal, $entry:literal, $threads:expr; $($name:ident = $value:expr),+) => {
                Recipe { file: $file, entry: $entry, threads: $threads, definitions: vec![$((stringify!($name), $value.to_string())),+] }
            };
        }
        match self {
            Self::Product(tiling::Kernel::Tiled { real, tile, aligned }) => recipe! {
                "gemm/tiled.cu", "tiled", tile.threads();
                REAL = real.format().name(),
                STORED = aligned.map_or(real.format(), |(format, _)| format).name(),
                EDGE = tile.edge(),
                DEPTH = tile.depth(real),
                A_QUADS = quads_name(aligned.map(|(_, [a, _])| a)),
                B_QUADS = quads_name(aligned.map(|(_, [_, b])| b))
            },
            Self::Product(tiling::Kernel::Gemv { real, rows, aligned }) => recipe! {
                "gemm/gemv.cu", "gemv", GEMV_THREADS;
                REAL = real.format().name(),
                STORED = aligned.map_or(real.format(), |(format, _)| format).name(),
                ROWS = rows,
                B_QUADS = quads_name(aligned.map(|(_, quads)| quads))
            },
            Self::Finish(real) => {
                recipe! { "gemm/finish.cu", "finish_slices", ELEMENTWISE_THREADS; REAL = real.format().name() }
            }
            Self::Copy { from, to } => {
                recipe! { "copy.cu", "copy", ELEMENTWISE_THREADS; FROM = from.name(), TO = to.name() }
            }
        }
    }
}
