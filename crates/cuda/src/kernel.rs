//! Every kernel that can run, and the source and definitions that make it.

use orthant_core::ops::factor::Method;
use orthant_core::ops::tiling::{self, GEMV_THREADS, Quads};
use orthant_core::ops::{Format, Real};

/// The threads in a block of a kernel that gives each thread its own elements.
pub const ELEMENTWISE_THREADS: usize = 256;

/// The most threads in a team that factors a tile, or solves.
pub const TEAM_THREADS: usize = 512;

macro_rules! files {
    ($($name:literal),+ $(,)?) => { [$(($name, include_str!(concat!("../kernels/", $name)))),+] };
}

/// The name and text of each source file.
pub const FILES: &[(&str, &str)] = &files![
    "common/activations.cuh",
    "common/formats.cuh",
    "common/operand.cuh",
    "copy.cu",
    "factor/cholesky.cu",
    "factor/determinant.cu",
    "factor/elementwise.cu",
    "factor/exchange.cuh",
    "factor/lu.cu",
    "factor/numbers.cuh",
    "factor/qr.cu",
    "factor/rank.cu",
    "factor/solve.cu",
    "factor/swap.cu",
    "factor/tile.cuh",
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
    /// Factors small matrices, or panels.
    Factor {
        /// Which factorization.
        method: Method,
        /// The type of the elements.
        real: Real,
        /// Whether its tiles are too large for shared memory. Cholesky's never are.
        spilled: bool,
    },
    /// Solves with small factors.
    Solve(Real),
    /// Swaps rows.
    Swap(Real),
    /// Fills, gathers or tests elements.
    Elementwise(Real),
    /// Tests R's columns.
    Rank(Real),
    /// Sums over a diagonal.
    Determinant(Real),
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
        let factors = Real::ALL.into_iter().flat_map(|real| {
            let tiles = Method::ALL.map(|method| Self::Factor { method, real, spilled: false });
            let spilled = [Method::Lu, Method::Qr].map(|method| Self::Factor { method, real, spilled: true });
            let steps = [Self::Solve, Self::Swap, Self::Elementwise, Self::Rank, Self::Determinant]
                .map(|step| step(real));
            tiles.into_iter().chain(spilled).chain(steps)
        });
        tiling::Kernel::all()
            .into_iter()
            .map(Self::Product)
            .chain(Real::ALL.map(Self::Finish))
            .chain(copies)
            .chain(factors)
            .collect()
    }

    pub(crate) fn recipe(self) -> Recipe {
        macro_rules! recipe {
            ($file:expr, $entry:expr, $threads:expr; $($name:ident = $value:expr),+) => {
                Recipe { file: $file, entry: $entry, threads: $threads, definitions: vec![$((stringify!($name), $value.to_string())),+] }
            };
        }
        let of_real =
            |file, entry, threads, real: Real| recipe! { file, entry, threads; REAL = real.format().name() };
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
            Self::Finish(real) => of_real("gemm/finish.cu", "finish_slices", ELEMENTWISE_THREADS, real),
            Self::Copy { from, to } => {
                recipe! { "copy.cu", "copy", ELEMENTWISE_THREADS; FROM = from.name(), TO = to.name() }
            }
            Self::Factor { method, real, spilled } => {
                let file = match method {
                    Method::Lu => "factor/lu.cu",
                    Method::Cholesky => "factor/cholesky.cu",
                    Method::Qr => "factor/qr.cu",
                };
                recipe! { file, "factor", TEAM_THREADS; REAL = real.format().name(), SPILLED = spilled }
            }
            Self::Solve(real) => of_real("factor/solve.cu", "solve", TEAM_THREADS, real),
            Self::Swap(real) => of_real("factor/swap.cu", "swap_rows", ELEMENTWISE_THREADS, real),
            Self::Elementwise(real) => {
                of_real("factor/elementwise.cu", "elementwise", ELEMENTWISE_THREADS, real)
            }
            Self::Rank(real) => of_real("factor/rank.cu", "check_rank", TEAM_THREADS, real),
            Self::Determinant(real) => {
                of_real("factor/determinant.cu", "determinant", ELEMENTWISE_THREADS, real)
            }
        }
    }
}
