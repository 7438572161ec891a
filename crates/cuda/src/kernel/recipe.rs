//! The source and the definitions that make each kernel.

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

use super::{ELEMENTWISE_THREADS, GROUP_THREADS, Kernel};
use crate::complex::ComplexCopyParams;
use crate::copy::CopyParams;
use crate::elementwise::{GatherParams, MapParams, ReduceParams, Results, ScatterParams, SumParams};
use crate::gemm::params::{
    AmpereParams, DecodeParams, GemmParams, HopperParams, PermuteParams, PrepareParams, QuantGemvParams,
    QuantHopperParams, SortParams, SplitParams,
};
use crate::gemm::quant_hopper::QuantHopper;
use crate::gemm::select::{MOST_SORTED_CHOICES, SORTING_THREADS};
use crate::gemm::variants::{Engine, Inputs, PipelinedKernel};
use crate::panels::params::{
    ChainParams, CheckParams, ColumnsParams, CyclicParams, EstimateParams, GraphParams, PermutationParams,
    RowsParams, SolveParams, SwapParams, TileParams, TriangleParams,
};
use crate::panels::{CyclicKernel, RowKernel, columns, graph, qr, triangle};
use crate::params::Operand;
use crate::spectral::{
    CONDENSING_THREADS, CondenseParams, JACOBI_THREADS, JacobiParams, REFLECTING_THREADS, ReflectParams,
    SECULAR_THREADS, SecularParams,
};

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
    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.definitions.push((name, value.to_string()));
        self
    }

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
        let of_scalar = |file, entry, params, threads, format: Format| {
            let recipe = of_real(file, entry, params, threads, format.real());
            if format.is_complex() { recipe.with("IS_COMPLEX", true) } else { recipe }
        };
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
            Self::Unfused(kernel) => kernel.recipe(),
            Self::Ozaki(pass) => pass.recipe(),
            Self::ComplexCopy(real) => of_scalar(
                "complex/copy.cu",
                "copy",
                ComplexCopyParams::LAYOUT,
                ELEMENTWISE_THREADS,
                real.complex(),
            ),
            Self::SortRows => recipe! {
                "gemm/sort_rows.cu", "sort_rows", SortParams::LAYOUT, SORTING_THREADS; REAL = "f32", MOST_CHOICES = MOST_SORTED_CHOICES
            },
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
                    Inputs::Residues => "s8",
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
                    Engine::Ampere => (
                        of_real(
                            "gemm/ampere.cu",
                            "ampere",
                            AmpereParams::LAYOUT,
                            kernel.threads(),
                            Real::F32,
                        ),
                        definitions! {
                            STORED = format.name(),
                            DEPTH = kernel.depth(),
                            PLANES = inputs.planes(),
                            IS_TF32 = inputs == Inputs::Tf32,
                            IS_NARROW = inputs == Inputs::NarrowF16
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
                    IS_INTEGER = inputs == Inputs::Residues,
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
            Self::FactorRows(kernel @ RowKernel { method, format, width }) => {
                let file = if method == Method::Lu { "panels/lu_rows.cu" } else { "panels/cholesky_rows.cu" };
                of_scalar(file, "factor", RowsParams::LAYOUT, kernel.threads(), format).with("WIDTH", width)
            }
            Self::FactorTile { method, format, spilled } => {
                let file = if method == Method::Lu { "panels/lu_tile.cu" } else { "panels/qr_tile.cu" };
                of_scalar(file, "factor", TileParams::LAYOUT, GROUP_THREADS, format).with("SPILLED", spilled)
            }
            Self::FactorCyclic(CyclicKernel { format, down }) => of_scalar(
                "panels/cholesky_cyclic.cu",
                "factor",
                CyclicParams::LAYOUT,
                CyclicKernel::THREADS,
                format,
            )
            .with("DOWN", down),
            Self::FactorGraph(format) => {
                of_scalar("panels/cholesky_tiles.cu", "factor", GraphParams::LAYOUT, graph::THREADS, format)
                    .with("IS_F64", format == Format::F64)
                    .with("SHARED_BYTES", graph::shared_bytes(format))
            }
            Self::QrPanel(format) => {
                of_scalar("panels/qr_panel.cu", "factor", RowsParams::LAYOUT, qr::threads(format), format)
            }
            Self::QrColumns(real) => {
                of_real("panels/qr_columns.cu", "factor", ColumnsParams::LAYOUT, columns::threads(64), real)
            }
            Self::Chain(format) => {
                of_scalar("panels/chain.cu", "chain", ChainParams::LAYOUT, ELEMENTWISE_THREADS, format)
            }
            Self::Triangle(format) => of_scalar(
                "panels/triangle.cu",
                "triangle",
                TriangleParams::LAYOUT,
                ELEMENTWISE_THREADS,
                format,
            )
            .with("MOST_ROWS", triangle::MOST_ROWS),
            Self::Solve(format) => {
                of_scalar("panels/solve.cu", "solve", SolveParams::LAYOUT, GROUP_THREADS, format)
            }
            Self::Estimate(format) => {
                of_scalar("panels/estimate.cu", "estimate", EstimateParams::LAYOUT, GROUP_THREADS, format)
            }
            Self::Check(format) => {
                of_scalar("panels/check.cu", "check", CheckParams::LAYOUT, ELEMENTWISE_THREADS, format)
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
            Self::Reflect(format) => {
                of_scalar("spectral/reflect.cu", "reflect", ReflectParams::LAYOUT, REFLECTING_THREADS, format)
            }
            Self::Border(format) => {
                of_scalar("spectral/border.cu", "border", ReflectParams::LAYOUT, REFLECTING_THREADS, format)
                    .with("MOST_BORDER_ROWS", MOST_BORDER_ROWS)
            }
            Self::Condense(format) => of_scalar(
                "spectral/condense.cu",
                "condense",
                CondenseParams::LAYOUT,
                CONDENSING_THREADS,
                format,
            ),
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
