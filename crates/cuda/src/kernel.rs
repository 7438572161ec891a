//! Every kernel that can run, and the source and definitions that make it.

use orthant_core::backend::panels::Method;
use orthant_core::backend::program::Op;
use orthant_core::backend::quant::{Quant, split_scale};
use orthant_core::backend::spectral::{MOST_BORDER_ROWS, MOST_SWEEPS};
use orthant_core::backend::{Format, Real, Reduction};
use orthant_core::gpu::elementwise::{MERGING_THREADS, SOURCES};
use orthant_core::gpu::params::{Layout, Params};
use orthant_core::gpu::quant::QuantGemv;
use orthant_core::gpu::tiling;
use orthant_core::gpu::tiling::{GEMV_THREADS, Major};

use crate::complex::ComplexKernel;
use crate::copy::CopyParams;
use crate::elementwise::{GatherParams, MapParams, ReduceParams, Results, ScatterParams, SumParams};
use crate::gemm::params::{
    DecodeParams, GemmParams, HopperParams, PermuteParams, PrepareParams, QuantGemvParams, QuantHopperParams,
    SortParams, SplitParams,
};
use crate::gemm::quant_hopper::QuantHopper;
use crate::gemm::variants::{Engine, Inputs, PipelinedKernel};
use crate::layers::LayerKernel;
use crate::panels::params::{
    ChainParams, CheckParams, ColumnsParams, CyclicParams, EstimateParams, PermutationParams, RowsParams,
    SolveParams, SwapParams, TileParams,
};
use crate::panels::{CyclicKernel, RowKernel, columns};
use crate::params::Operand;
use crate::spectral::{
    CONDENSING_THREADS, CondenseParams, JACOBI_THREADS, JacobiParams, REFLECTING_THREADS, ReflectParams,
    SECULAR_THREADS, SecularParams,
};

/// The threads in a block of a kernel that gives each thread its own elements.
pub const ELEMENTWISE_THREADS: usize = 256;

/// The most threads in a thread group that factors a tile, or solves.
pub const GROUP_THREADS: usize = 512;

macro_rules! files {
    ($($name:literal),+ $(,)?) => { [$(($name, include_str!(concat!("../kernels/", $name)))),+] };
}

/// The name and text of each source file.
pub const FILES: &[(&str, &str)] = &files![
    "common/activations.cuh",
    "common/async.cuh",
    "common/formats.cuh",
    "common/operand.cuh",
    "common/tma.cuh",
    "common/wgmma.cuh",
    "complex/copy.cu",
    "complex/numbers.cuh",
    "complex/panel.cu",
    "complex/substitute.cu",
    "copy.cu",
    "elementwise/fold.cuh",
    "elementwise/gather.cu",
    "elementwise/map.cu",
    "elementwise/merge.cu",
    "elementwise/place.cuh",
    "elementwise/program.cuh",
    "elementwise/reduce.cu",
    "elementwise/scatter.cu",
    "elementwise/state.cuh",
    "elementwise/sum.cu",
    "elementwise/values.cuh",
    "panels/chain.cu",
    "panels/check.cu",
    "panels/cholesky_cyclic.cu",
    "panels/cholesky_rows.cu",
    "panels/estimate.cu",
    "panels/exchange.cuh",
    "panels/lu_rows.cu",
    "panels/lu_tile.cu",
    "panels/mailbox.cuh",
    "panels/numbers.cuh",
    "panels/permutation.cu",
    "panels/pivot.cuh",
    "panels/qr_columns.cu",
    "panels/qr_tile.cu",
    "panels/reflector.cuh",
    "panels/rows.cuh",
    "panels/search.cuh",
    "panels/solve.cu",
    "panels/solver.cuh",
    "panels/swap.cu",
    "panels/symmetry.cuh",
    "panels/tile.cuh",
    "gemm/blocks.cuh",
    "gemm/cluster_reduction.cuh",
    "gemm/epilogue.cuh",
    "gemm/few_rows.cu",
    "gemm/finish_split_k.cu",
    "gemm/fragments.cuh",
    "gemm/gemv.cu",
    "gemm/halves.cuh",
    "gemm/hopper.cu",
    "gemm/hopper.cuh",
    "gemm/mma.cu",
    "gemm/pipeline.cuh",
    "gemm/ranges.cuh",
    "gemm/split_f32.cu",
    "gemm/splitting.cu",
    "gemm/thread_group.cuh",
    "gemm/tiled.cu",
    "gemm/sort_rows.cu",
    "layers/attention.cu",
    "layers/attention.cuh",
    "layers/attention_hopper.cu",
    "layers/attention_mma.cu",
    "layers/merge.cu",
    "layers/normalise.cu",
    "layers/online_softmax.cuh",
    "layers/rope.cu",
    "quant/decode.cu",
    "quant/gemv.cu",
    "quant/group.cuh",
    "quant/hopper.cu",
    "quant/one_row.cu",
    "quant/permute.cu",
    "quant/prepare.cu",
    "quant/prepare.cuh",
    "quant/sums.cuh",
    "spectral/border.cu",
    "spectral/condense.cu",
    "spectral/jacobi.cu",
    "spectral/messages.cuh",
    "spectral/reflect.cu",
    "spectral/secular.cu",
    "spectral/step.cuh",
];

/// One variant of a kernel, which is compiled on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    /// A GEMM or a GEMV on ordinary cores.
    Product(tiling::Kernel),
    /// A GEMM that is fed by asynchronous copies.
    Pipelined(PipelinedKernel),
    /// Splits `f32` into `bf16`s.
    Split,
    /// Lays A out for the next, and may round it.
    QuantPrepare,
    /// A GEMV on quantised weights.
    QuantGemv(QuantGemv),
    /// Lays A out for the next, in 16 bits.
    QuantPermute,
    /// A GEMM on quantised weights.
    QuantHopper(QuantHopper),
    /// Decodes quantised weights.
    QuantDecode {
        /// Their format.
        quant: Quant,
        /// Whether they become 16-bit floats, and not `f32`.
        is_narrow: bool,
    },
    /// Adds up the split-K slices, and applies the epilogue.
    Finish(Real),
    /// Sorts rows into tiles that share a matrix of B.
    SortRows,
    /// Attention, a norm, or the like.
    Layer(LayerKernel),
    /// A copy, a panel or a triangle of complex matrices.
    Complex(ComplexKernel, Real),
    /// Copies between views.
    Copy {
        /// The source's format.
        from: Format,
        /// The destination's format.
        to: Format,
    },
    /// Factors small matrices, or panels, in registers.
    FactorRows(RowKernel),
    /// Factors by Cholesky matrices whose rows are too long for that.
    FactorCyclic(CyclicKernel),
    /// Factors small matrices, or panels, in shared memory.
    FactorTile {
        /// LU or QR.
        method: Method,
        /// The type of the elements.
        real: Real,
        /// Whether its tiles are too large for shared memory.
        spilled: bool,
    },
    /// Factors the tiles of a tree of QRs.
    QrColumns(Real),
    /// Solves with one large triangle.
    Chain(Real),
    /// Solves with small factors.
    Solve(Real),
    /// Estimates the condition of small factors.
    Estimate(Real),
    /// Tests that elements are finite, and symmetric.
    Check(Real),
    /// Swaps rows.
    Swap(Real),
    /// Adds pivots up to a permutation.
    Permutation,
    /// Finds the eigenvalues or singular values of small matrices.
    Jacobi(Real),
    /// Starts one step of a reduction to tridiagonal or bidiagonal form, with the update that is put off.
    Border(Real),
    /// Ends that step, with its reflector.
    Reflect(Real),
    /// Takes all the steps of such a reduction, in shared memory.
    Condense(Real),
    /// Solves secular equations.
    Secular(Real),
    /// Stores a program's values.
    Map(Real),
    /// Reduces a program's values.
    Reduce(Real),
    /// Takes the sums or the norms of a matrix, with no program.
    Sum,
    /// Merges a reduction's partial states.
    Merge(Real),
    /// Gathers rows.
    Gather,
    /// Adds rows to those that indices name.
    Scatter(Real),
}

/// How to compile and launch a [`Kernel`].
#[derive(Debug)]
pub struct Recipe {
    pub file: &'static str,
    pub entry: &'static str,
    /// Its one argument.
    pub params: &'static Layout,
    /// Also defined as `THREADS`.
    pub threads: usize,
    pub definitions: Vec<(&'static str, String)>,
}

impl Recipe {
    /// The text to compile: the structs of the kernel's parameters, and then its file.
    pub fn source(&self) -> String {
        // `common/operand.cuh` derives `Operand` from these fields, to give it methods.
        let fields = Layout { name: "OperandFields", ..*Operand::LAYOUT }.cuda();
        let others = self.params.with_nested().into_iter().filter(|&layout| layout != Operand::LAYOUT);
        let (others, file) = (others.map(Layout::cuda).collect::<String>(), self.file);
        format!(
            "#include \"common/formats.cuh\"\n{fields}#include \"common/operand.cuh\"\n{others}#include \"{file}\"\n"
        )
    }
}

fn major_name(major: Option<Major>) -> &'static str {
    match major {
        None => "STRIDED",
        Some(Major::K) => "K_MAJOR",
        Some(Major::Mn) => "MN_MAJOR",
    }
}

impl Kernel {
    /// Every variant.
    #[cfg(feature = "internals")]
    pub fn all() -> Vec<Self> {
        let copies =
            Format::FLOATS.into_iter().flat_map(|from| Format::FLOATS.map(|to| Self::Copy { from, to }));
        let copies = copies.chain([Self::Copy { from: Format::U32, to: Format::U32 }]);
        let factors = Real::ALL.into_iter().flat_map(|real| {
            let rows = Method::ALL
                .into_iter()
                .flat_map(move |method| RowKernel::all(method, real))
                .map(Self::FactorRows);
            let tiles = [Method::Lu, Method::Qr]
                .map(|method| [false, true].map(|spilled| Self::FactorTile { method, real, spilled }));
            let steps = [
                Self::QrColumns,
                Self::Chain,
                Self::Solve,
                Self::Estimate,
                Self::Check,
                Self::Swap,
                Self::Jacobi,
                Self::Border,
                Self::Reflect,
                Self::Condense,
                Self::Secular,
                Self::Map,
                Self::Reduce,
                Self::Merge,
                Self::Scatter,
            ]
            .map(|step| step(real));
            rows.chain(CyclicKernel::all(real).map(Self::FactorCyclic))
                .chain(tiles.into_iter().flatten())
                .chain(steps)
        });
        tiling::Kernel::all()
            .into_iter()
            .map(Self::Product)
            .chain(Real::ALL.map(Self::Finish))
            .chain(PipelinedKernel::all().into_iter().map(Self::Pipelined))
            .chain([
                Self::Permutation,
                Self::Sum,
                Self::Gather,
                Self::Split,
                Self::SortRows,
                Self::QuantPrepare,
                Self::QuantPermute,
            ])
            .chain(QuantHopper::all().map(Self::QuantHopper))
            .chain(QuantGemv::all().map(Self::QuantGemv))
            .chain(
                Quant::ALL
                    .into_iter()
                    .flat_map(|quant| [false, true].map(|is_narrow| Self::QuantDecode { quant, is_narrow })),
            )
            .chain(LayerKernel::all().into_iter().map(Self::Layer))
            .chain(copies)
            .chain(
                Real::ALL.into_iter().flat_map(|real| ComplexKernel::ALL.map(|own| Self::Complex(own, real))),
            )
            .chain(factors)
            .collect()
    }

    /// Whether a card of `capability` has its instructions.
    #[cfg(feature = "internals")]
    pub fn runs_on(self, capability: u32) -> bool {
        match self {
            Self::Split
            | Self::QuantPermute
            | Self::QuantHopper(_)
            | Self::Layer(LayerKernel::AttentionHopper(_))
            | Self::Pipelined(PipelinedKernel { engine: Engine::Hopper | Engine::Splitting, .. }) => {
                capability == 90
            }
            Self::Pipelined(PipelinedKernel { inputs: Inputs::F64, .. }) => capability >= 90,
            Self::Layer(LayerKernel::AttentionMma { .. })
            | Self::Pipelined(_)
            | Self::QuantDecode { is_narrow: true, .. } => capability >= 80,
            _ => true,
        }
    }

    pub(crate) fn recipe(self) -> Recipe {
        macro_rules! definitions {
            ($($name:ident = $value:expr),+) => { vec![$((stringify!($name), $value.to_string())),+] };
        }
        macro_rules! recipe {
            ($file:expr, $entry:expr, $params:expr, $threads:expr; $($definitions:tt)+) => {
                Recipe { file: $file, entry: $entry, params: $params, threads: $threads, definitions: definitions!($($definitions)+) }
            };
        }
        let of_real = |file, entry, params, threads, real: Real| recipe! { file, entry, params, threads; REAL = real.format().name() };
        let of_program = |file, entry, params, threads, real: Real| {
            recipe! {
                file, entry, params, threads;
                REAL = real.format().name(),
                OPS = Op::NAMES.join(","),
                SOURCES = SOURCES.join(","),
                REDUCTIONS = Reduction::NAMES.join(",")
            }
        };
        let of_quant = |quant: Quant, mut recipe: Recipe| {
            let spec = quant.spec();
            recipe.definitions.extend(definitions! {
                BLOCK_LEN = spec.block_len,
                CODE_WORDS = spec.code_words(),
                SCALE_HALVES = spec.scale_halves(),
                LOW_BITS = spec.low_bits,
                HIGH_BITS = spec.high_bits,
                IS_SIGNED = spec.is_signed(),
                UNIT = format!("Unit::{:?}", spec.unit),
                IS_E4M3 = spec.is_e4m3,
                HAS_MIN = spec.has_min,
                HAS_TABLE = spec.table.is_some(),
                TABLE = bytemuck::cast::<_, [u32; 4]>(spec.table.unwrap_or_default()).map(|word| format!("{word}u")).join(","),
                FACTORS = format!("Factors::{:?}", spec.factors),
                F16_SPLIT_SCALE = split_scale(Format::F16),
                OFFSET = spec.offset
            });
            recipe
        };
        match self {
            Self::Layer(kernel) => kernel.recipe(),
            Self::Complex(kernel, real) => kernel.recipe(real),
            Self::SortRows => {
                of_real("gemm/sort_rows.cu", "sort_rows", SortParams::LAYOUT, ELEMENTWISE_THREADS, Real::F32)
            }
            Self::QuantPrepare => {
                of_real("quant/prepare.cu", "prepare", PrepareParams::LAYOUT, ELEMENTWISE_THREADS, Real::F32)
            }
            Self::QuantGemv(QuantGemv { quant, rows, is_rounded }) => {
                let (file, entry) =
                    if rows == 1 { ("quant/one_row.cu", "one_row") } else { ("quant/gemv.cu", "quant_gemv") };
                of_quant(
                    quant,
                    recipe! { file, entry, QuantGemvParams::LAYOUT, GEMV_THREADS; REAL = "f32", ROWS = rows, IS_ROUNDED = is_rounded },
                )
            }
            Self::QuantPermute => {
                of_real("quant/permute.cu", "permute", PermuteParams::LAYOUT, ELEMENTWISE_THREADS, Real::F32)
            }
            Self::QuantHopper(kernel @ QuantHopper { quant, decoded, rows }) => of_quant(
                quant,
                recipe! {
                    "quant/hopper.cu", "quant_hopper", QuantHopperParams::LAYOUT, QuantHopper::THREADS;
                    REAL = "f32",
                    INPUT = decoded.format.name(),
                    IS_SPLIT = decoded.is_split,
                    IS_TF32 = false,
                    CLUSTER = 1,
                    WIDTH = rows,
                    SHARED_BYTES = kernel.shared_bytes()
                },
            ),
            Self::QuantDecode { quant, is_narrow } => of_quant(
                quant,
                recipe! { "quant/decode.cu", "decode", DecodeParams::LAYOUT, ELEMENTWISE_THREADS; IS_NARROW = is_narrow },
            ),
            Self::Product(tiling::Kernel::Tiled { real, tile, aligned }) => recipe! {
                "gemm/tiled.cu", "tiled", GemmParams::LAYOUT, tile.threads();
                REAL = real.format().name(),
                STORED = aligned.map_or(real.format(), |(format, _)| format).name(),
                EDGE = tile.edge(),
                DEPTH = tile.depth(real),
                A_MAJOR = major_name(aligned.map(|(_, [a, _])| a)),
                B_MAJOR = major_name(aligned.map(|(_, [_, b])| b))
            },
            Self::Product(tiling::Kernel::Gemv { real, rows, aligned, has_narrow_a }) => recipe! {
                "gemm/gemv.cu", "gemv", GemmParams::LAYOUT, GEMV_THREADS;
                REAL = real.format().name(),
                STORED = aligned.map_or(real.format(), |(format, _)| format).name(),
                INPUT = if has_narrow_a { "STORED" } else { "REAL" },
                ROWS = rows,
                B_MAJOR = major_name(aligned.map(|(_, major)| major))
            },
            Self::Finish(real) => of_real(
                "gemm/finish_split_k.cu",
                "finish_split_k",
                GemmParams::LAYOUT,
                ELEMENTWISE_THREADS,
                real,
            ),
            Self::Copy { from, to } => {
                recipe! { "copy.cu", "copy", CopyParams::LAYOUT, ELEMENTWISE_THREADS; FROM = from.name(), TO = to.name() }
            }
            Self::Pipelined(
                kernel @ PipelinedKernel {
                    engine,
                    inputs,
                    tile,
                    majors: [a, b],
                    has_unaligned_b,
                    fuses_halves,
                },
            ) => {
                let (format, (stages, shared_bytes)) = (inputs.format(), kernel.stages());
                let input = match inputs {
                    Inputs::Tf32 => "tf32",
                    Inputs::F32 if engine == Engine::Splitting => "bf16",
                    _ => format.name(),
                };
                let (mut recipe, own) = match engine {
                    Engine::Mma => (
                        of_real("gemm/mma.cu", "mma", GemmParams::LAYOUT, kernel.threads(), format.real()),
                        definitions! {
                            STORED = format.name(),
                            DEPTH = kernel.depth(),
                            WARP_HEIGHT = kernel.warp_height(),
                            IS_F64 = format == Format::F64,
                            IS_NARROW = inputs == Inputs::NarrowF64
                        },
                    ),
                    Engine::FewRows => (
                        of_real(
                            "gemm/few_rows.cu",
                            "few_rows",
                            GemmParams::LAYOUT,
                            kernel.threads(),
                            format.real(),
                        ),
                        definitions! { STORED = format.name(), DEPTH = kernel.depth() },
                    ),
                    Engine::Splitting => (
                        of_real(
                            "gemm/splitting.cu",
                            "splitting",
                            GemmParams::LAYOUT,
                            kernel.threads(),
                            format.real(),
                        ),
                        definitions! { STORED = format.name(), DEPTH = kernel.depth(), IS_TF32 = false },
                    ),
                    Engine::Hopper => (
                        of_real(
                            "gemm/hopper.cu",
                            "hopper",
                            HopperParams::LAYOUT,
                            kernel.threads(),
                            format.real(),
                        ),
                        definitions! {
                            CLUSTER = tile.cluster,
                            PLANES = inputs.planes(),
                            IS_TF32 = inputs == Inputs::Tf32,
                            FUSES_HALVES = fuses_halves
                        },
                    ),
                };
                recipe.definitions.extend(own.into_iter().chain(definitions! {
                    INPUT = input,
                    B_IS_UNALIGNED = has_unaligned_b,
                    HEIGHT = tile.height,
                    WIDTH = tile.width,
                    STAGES = stages,
                    BLOCKS_PER_SM = tile.blocks_per_sm,
                    SHARED_BYTES = shared_bytes,
                    A_MAJOR = major_name(Some(a)),
                    B_MAJOR = major_name(Some(b))
                }));
                recipe
            }
            Self::Split => {
                of_real("gemm/split_f32.cu", "split", SplitParams::LAYOUT, ELEMENTWISE_THREADS, Real::F32)
            }
            Self::FactorRows(kernel @ RowKernel { method, real, width }) => {
                let file = if method == Method::Lu { "panels/lu_rows.cu" } else { "panels/cholesky_rows.cu" };
                recipe! { file, "factor", RowsParams::LAYOUT, kernel.threads(); REAL = real.format().name(), WIDTH = width }
            }
            Self::FactorTile { method, real, spilled } => {
                let file = if method == Method::Lu { "panels/lu_tile.cu" } else { "panels/qr_tile.cu" };
                recipe! { file, "factor", TileParams::LAYOUT, GROUP_THREADS; REAL = real.format().name(), SPILLED = spilled }
            }
            Self::FactorCyclic(CyclicKernel { real, down }) => recipe! {
                "panels/cholesky_cyclic.cu", "factor", CyclicParams::LAYOUT, CyclicKernel::THREADS; REAL = real.format().name(), DOWN = down
            },
            Self::QrColumns(real) => {
                of_real("panels/qr_columns.cu", "factor", ColumnsParams::LAYOUT, columns::threads(64), real)
            }
            Self::Chain(real) => {
                of_real("panels/chain.cu", "chain", ChainParams::LAYOUT, ELEMENTWISE_THREADS, real)
            }
            Self::Solve(real) => {
                of_real("panels/solve.cu", "solve", SolveParams::LAYOUT, GROUP_THREADS, real)
            }
            Self::Estimate(real) => {
                of_real("panels/estimate.cu", "estimate", EstimateParams::LAYOUT, GROUP_THREADS, real)
            }
            Self::Check(real) => {
                of_real("panels/check.cu", "check", CheckParams::LAYOUT, ELEMENTWISE_THREADS, real)
            }
            Self::Swap(real) => {
                of_real("panels/swap.cu", "swap_rows", SwapParams::LAYOUT, ELEMENTWISE_THREADS, real)
            }
            Self::Permutation => of_real(
                "panels/permutation.cu",
                "permutation",
                PermutationParams::LAYOUT,
                ELEMENTWISE_THREADS,
                Real::F32,
            ),
            Self::Jacobi(real) => recipe! {
                "spectral/jacobi.cu", "jacobi", JacobiParams::LAYOUT, JACOBI_THREADS; REAL = real.format().name(), MOST_SWEEPS = MOST_SWEEPS
            },
            Self::Reflect(real) => {
                of_real("spectral/reflect.cu", "reflect", ReflectParams::LAYOUT, REFLECTING_THREADS, real)
            }
            Self::Border(real) => recipe! {
                "spectral/border.cu", "border", ReflectParams::LAYOUT, REFLECTING_THREADS;
                REAL = real.format().name(), MOST_BORDER_ROWS = MOST_BORDER_ROWS
            },
            Self::Condense(real) => {
                of_real("spectral/condense.cu", "condense", CondenseParams::LAYOUT, CONDENSING_THREADS, real)
            }
            Self::Secular(real) => {
                of_real("spectral/secular.cu", "secular", SecularParams::LAYOUT, SECULAR_THREADS, real)
            }
            Self::Map(real) => {
                of_program("elementwise/map.cu", "map", MapParams::LAYOUT, ELEMENTWISE_THREADS, real)
            }
            Self::Reduce(real) => {
                of_program("elementwise/reduce.cu", "reduce", ReduceParams::LAYOUT, ELEMENTWISE_THREADS, real)
            }
            Self::Sum => {
                of_program("elementwise/sum.cu", "sum", SumParams::LAYOUT, ELEMENTWISE_THREADS, Real::F32)
            }
            Self::Merge(real) => {
                of_program("elementwise/merge.cu", "merge", Results::LAYOUT, MERGING_THREADS, real)
            }
            Self::Gather => of_real(
                "elementwise/gather.cu",
                "gather",
                GatherParams::LAYOUT,
                ELEMENTWISE_THREADS,
                Real::F32,
            ),
            Self::Scatter(real) => {
                of_real("elementwise/scatter.cu", "scatter", ScatterParams::LAYOUT, ELEMENTWISE_THREADS, real)
            }
        }
    }
}
