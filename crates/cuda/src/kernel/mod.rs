//! Every kernel that can run.

mod files;
mod recipe;

use orthant_core::backend::panels::Method;
use orthant_core::backend::quant::Quant;
use orthant_core::backend::{Format, Real};
use orthant_core::gpu::quant::QuantGemv;
use orthant_core::gpu::tiling;

pub(crate) use self::files::FILES;
pub(crate) use self::recipe::Recipe;
use crate::gemm::ozaki::OzakiPass;
use crate::gemm::quant_hopper::QuantHopper;
use crate::gemm::unfused::Unfused;
use crate::gemm::variants::PipelinedKernel;
use crate::layers::LayerKernel;
use crate::panels::{CyclicKernel, RowKernel};

/// The threads in a block of a kernel that gives each thread its own elements.
pub const ELEMENTWISE_THREADS: usize = 256;

/// The most threads in a thread group that factors a tile, or solves.
pub const GROUP_THREADS: usize = 512;

/// One variant of a kernel, which is compiled on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    /// A GEMM or a GEMV on ordinary cores.
    Product(tiling::Kernel),
    /// A GEMM that is fed by asynchronous copies.
    Pipelined(PipelinedKernel),
    /// Either of those, with less of an epilogue.
    Unfused(Unfused),
    /// Splits `f32` into `bf16`s.
    Split,
    /// Takes `f64` to residues, or back.
    Ozaki(OzakiPass),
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
    /// Copies complex matrices, and may conjugate them or multiply them by i.
    ComplexCopy(Real),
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
    /// Factors a wide panel by Cholesky, as a graph of tasks.
    FactorGraph(Format),
    /// Factors a panel by QR, in registers.
    QrPanel(Format),
    /// Factors small matrices, or panels, in shared memory.
    FactorTile {
        /// LU or QR.
        method: Method,
        /// The type of the elements.
        format: Format,
        /// Whether its tiles are too large for shared memory.
        spilled: bool,
    },
    /// Factors the tiles of a tree of QRs.
    QrColumns(Real),
    /// Solves with one large triangle.
    Chain(Format),
    /// Solves with one small triangle, for many right-hand sides.
    Triangle(Format),
    /// Solves with small factors.
    Solve(Format),
    /// Estimates the condition of small factors.
    Estimate(Format),
    /// Tests that elements are finite, and symmetric.
    Check(Format),
    /// Swaps rows.
    Swap(Real),
    /// Adds pivots up to a permutation.
    Permutation,
    /// Finds the eigenvalues or singular values of small matrices.
    Jacobi(Real),
    /// Starts one step of a reduction to tridiagonal or bidiagonal form, with the update that is put off.
    Border(Format),
    /// Ends that step, with its reflector.
    Reflect(Format),
    /// Takes all the steps of such a reduction, in shared memory.
    Condense(Format),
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

impl Kernel {
    /// Every variant.
    #[cfg(feature = "internals")]
    pub fn all() -> Vec<Self> {
        let copies =
            Format::FLOATS.into_iter().flat_map(|from| Format::FLOATS.map(|to| Self::Copy { from, to }));
        let copies = copies.chain([Self::Copy { from: Format::U32, to: Format::U32 }]);
        let factors = Format::SCALARS.into_iter().flat_map(|format| {
            let rows = Method::ALL
                .into_iter()
                .flat_map(move |method| RowKernel::all(method, format))
                .map(Self::FactorRows);
            let tiles = [Method::Lu, Method::Qr]
                .map(|method| [false, true].map(|spilled| Self::FactorTile { method, format, spilled }));
            let steps = [
                Self::QrPanel,
                Self::Chain,
                Self::Triangle,
                Self::Solve,
                Self::Estimate,
                Self::Check,
                Self::Border,
                Self::Reflect,
                Self::Condense,
            ]
            .map(|step| step(format));
            rows.chain(CyclicKernel::all(format).map(Self::FactorCyclic))
                .chain(tiles.into_iter().flatten())
                .chain(steps)
        });
        let steps = Real::ALL.into_iter().flat_map(|real| {
            [
                Self::ComplexCopy,
                Self::QrColumns,
                Self::Swap,
                Self::Jacobi,
                Self::Secular,
                Self::Map,
                Self::Reduce,
                Self::Merge,
                Self::Scatter,
            ]
            .map(|step| step(real))
        });
        let products = tiling::Kernel::all().into_iter().map(Self::Product);
        products
            .chain(PipelinedKernel::all().into_iter().map(Self::Pipelined))
            .flat_map(|kernel| [Some(kernel), Unfused::of(kernel).map(Self::Unfused)])
            .flatten()
            .chain(Real::ALL.map(Self::Finish))
            .chain([
                Self::Permutation,
                Self::Sum,
                Self::Gather,
                Self::Split,
                Self::SortRows,
                Self::QuantPrepare,
                Self::QuantPermute,
            ])
            .chain(OzakiPass::ALL.map(Self::Ozaki))
            .chain([Format::F32, Format::F64, Format::C32].map(Self::FactorGraph))
            .chain(QuantHopper::all().map(Self::QuantHopper))
            .chain(QuantGemv::all().map(Self::QuantGemv))
            .chain(
                Quant::ALL
                    .into_iter()
                    .flat_map(|quant| [false, true].map(|is_narrow| Self::QuantDecode { quant, is_narrow })),
            )
            .chain(LayerKernel::all().into_iter().map(Self::Layer))
            .chain(copies)
            .chain(steps)
            .chain(factors)
            .collect()
    }

    /// The shared memory that it always asks for at its launch, and the blocks that it is tuned to have on an SM.
    #[cfg(feature = "internals")]
    pub fn footprint(self) -> (usize, usize) {
        use crate::gemm::variants::{Engine, Inputs};

        match self {
            // The others are bound by memory, and keep it busy with fewer blocks.
            Self::Pipelined(kernel) => {
                let needs_neighbours = matches!(kernel.engine, Engine::Ampere | Engine::Hopper)
                    || matches!(kernel.inputs, Inputs::F64 | Inputs::NarrowF64);
                (kernel.stages().1, if needs_neighbours { kernel.tile.blocks_per_sm } else { 1 })
            }
            Self::Unfused(kernel) => kernel.whole().footprint(),
            Self::QuantHopper(kernel) => (kernel.shared_bytes(), 1),
            Self::FactorGraph(format) => (crate::panels::graph::shared_bytes(format), 1),
            _ => (0, 1),
        }
    }

    /// Whether a card of `capability` has its instructions, and the memory that it was made for.
    #[cfg(feature = "internals")]
    pub fn runs_on(self, capability: u32) -> bool {
        use crate::driver::{Card, Limits};
        use crate::gemm::variants::{Engine, Inputs};

        match self {
            Self::Unfused(kernel) => kernel.whole().runs_on(capability),
            Self::QuantPermute
            | Self::QuantHopper(_)
            | Self::Layer(LayerKernel::AttentionHopper(_))
            | Self::Pipelined(PipelinedKernel { engine: Engine::Hopper | Engine::Splitting, .. }) => {
                capability == 90
            }
            Self::Split
            | Self::Pipelined(PipelinedKernel { inputs: Inputs::Split | Inputs::NarrowF64, .. }) => {
                [80, 90, 100, 103].contains(&capability)
            }
            Self::Pipelined(PipelinedKernel { inputs: Inputs::F64, .. }) => [90, 100].contains(&capability),
            Self::Pipelined(PipelinedKernel { inputs: Inputs::NarrowF16, .. }) => true,
            Self::FactorGraph(format) => {
                let shared_bytes = Limits::of(capability).block_bytes;
                crate::panels::graph::takes(
                    &Card { capability, shared_bytes, sms: 1, ..Card::default() },
                    format,
                    1,
                )
            }
            Self::Layer(LayerKernel::AttentionMma { .. })
            | Self::Ozaki(_)
            | Self::Pipelined(_)
            | Self::QuantDecode { is_narrow: true, .. } => capability >= 80,
            _ => true,
        }
    }
}
