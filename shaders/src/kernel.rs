//! The list of every shader's variants, and what each needs and binds.

use orthant_core::backend::panels::Method;
use orthant_core::backend::program::MOST_INPUTS;
use orthant_core::backend::quant::Quant;
use orthant_core::backend::{Format, Real};
use orthant_core::gpu::params::{Layout, Params};
use orthant_core::gpu::quant::QuantGemv;
use orthant_core::gpu::tiling;
use orthant_core::gpu::tiling::Major;

use crate::params::*;
use crate::{CooperativeTile, JACOBI_BYTES, LayerKernel, Room, Shortcut, Strip, row_widths};

/// One variant of a shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    /// A GEMM or a GEMV.
    Product {
        /// Which one.
        kernel: tiling::Kernel,
        /// What else it assumes.
        shortcut: Option<Shortcut>,
    },
    /// The `f16` GEMM on cooperative matrices.
    Cooperative {
        /// The outputs of a workgroup.
        tile: CooperativeTile,
        /// How each of A and B is loaded.
        majors: [Major; 2],
    },
    /// The GEMM on cooperative matrices of 8×8, in `f32`.
    SmallMatrices {
        /// That of A and of B.
        format: Format,
        /// How each is loaded.
        majors: [Major; 2],
    },
    /// Lays A out for the next, and may round it.
    QuantPrepare,
    /// A GEMV on quantised weights.
    QuantGemv {
        /// Which one.
        kernel: QuantGemv,
        /// Whether it adds up by subgroups. Only one that rounds A does.
        subgroups: bool,
    },
    /// Decodes quantised weights.
    QuantDecode {
        /// Their format.
        quant: Quant,
        /// Whether they become `f16`, and not `f32`.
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
    /// Copies between views whose formats have these real types.
    Copy {
        /// Of the source.
        from: Real,
        /// Of the destination.
        to: Real,
    },
    /// Factors small matrices, or panels.
    Factor {
        /// Which factorization.
        method: Method,
        /// The type of the elements.
        format: Format,
        /// The size of its workgroup.
        room: Room,
    },
    /// LU of small matrices, in registers.
    LuRows {
        /// The type of the elements.
        format: Format,
        /// The most rows, and the most columns.
        width: usize,
    },
    /// Factors wide, tall `f32` panels, with a strip in each workgroup's registers.
    FactorStrips {
        /// LU or QR.
        method: Method,
        /// One of [`Strip::ALL`].
        strip: Strip,
    },
    /// Factors `f32` matrices of middling size, and Cholesky's panels, in registers.
    FactorCyclic(Method),
    /// Solves with some rows of a large `f32` triangle, and updates the others.
    Chain,
    /// QR of tiny matrices, one to a thread.
    QrTiny(Real),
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
    Jacobi {
        /// The matrices' type.
        real: Real,
        /// One of [`JACOBI_BYTES`].
        bytes: usize,
    },
    /// Takes one step of a reduction to tridiagonal or bidiagonal form.
    Reflect(Format),
    /// Takes all the steps of such a reduction, in workgroup memory.
    Condense(Format),
    /// Solves secular equations.
    Secular(Real),
    /// Stores a program's values.
    Map(Real),
    /// The same in `f32`, where every row is whole, aligned quads.
    AlignedMap,
    /// Takes the sums or the norms of a matrix, with no program.
    Sum,
    /// Reduces a program's values.
    Reduce(Real),
    /// Merges a reduction's partial states.
    Merge(Real),
    /// Gathers rows.
    Gather(Real),
    /// Adds rows to those that indices name.
    Scatter(Real),
}

/// Binding 0 is a uniform of parameters. Writable storage follows it, and then read-only storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bindings {
    /// How many are writable.
    pub written: usize,
    /// How many are read-only.
    pub read: usize,
}

impl Kernel {
    /// Every variant.
    pub fn all() -> Vec<Self> {
        let mut all = Vec::new();
        for kernel in tiling::Kernel::all() {
            let shortcuts = Shortcut::ALL.into_iter().filter(|shortcut| shortcut.suits(kernel)).map(Some);
            all.extend(shortcuts.chain([None]).map(|shortcut| Self::Product { kernel, shortcut }));
        }
        for majors in Major::ALL.into_iter().flat_map(|a| Major::ALL.map(|b| [a, b])) {
            all.extend(CooperativeTile::ALL.map(|tile| Self::Cooperative { tile, majors }));
            all.extend(
                [Format::F32, Format::F16, Format::Bf16].map(|format| Self::SmallMatrices { format, majors }),
            );
        }
        all.extend([
            Self::AlignedMap,
            Self::Sum,
            Self::Permutation,
            Self::QuantPrepare,
            Self::SortRows,
            Self::Chain,
        ]);
        all.extend(LayerKernel::all().map(Self::Layer));
        for kernel in QuantGemv::all() {
            all.push(Self::QuantGemv { kernel, subgroups: false });
            all.extend(kernel.is_rounded.then_some(Self::QuantGemv { kernel, subgroups: true }));
        }
        for quant in Quant::ALL {
            all.extend([false, true].map(|is_narrow| Self::QuantDecode { quant, is_narrow }));
        }
        for method in [Method::Lu, Method::Qr] {
            all.extend(Strip::ALL.map(|strip| Self::FactorStrips { method, strip }));
        }
        all.extend(Method::ALL.map(Self::FactorCyclic));
        for real in Real::ALL {
            all.push(Self::Finish(real));
            all.extend(Real::ALL.map(|to| Self::Copy { from: real, to }));
            all.extend(JACOBI_BYTES.map(|bytes| Self::Jacobi { real, bytes }));
            all.extend(
                [
                    Self::ComplexCopy,
                    Self::QrTiny,
                    Self::Swap,
                    Self::Secular,
                    Self::Map,
                    Self::Reduce,
                    Self::Merge,
                    Self::Gather,
                    Self::Scatter,
                ]
                .map(|step| step(real)),
            );
        }
        for format in Format::SCALARS {
            for method in Method::ALL {
                // Larger squares go to `FactorCyclic`.
                let rooms = if (method, format) == (Method::Cholesky, Format::F32) {
                    &Room::ALL[..2]
                } else {
                    &Room::ALL
                };
                all.extend(rooms.iter().map(|&room| Self::Factor { method, format, room }));
            }
            all.extend(row_widths(format).iter().map(|&width| Self::LuRows { format, width }));
            all.extend(
                [Self::Solve, Self::Estimate, Self::Check, Self::Reflect, Self::Condense]
                    .map(|step| step(format)),
            );
        }
        all
    }

    /// Whether it needs the adapter's support for `f64`.
    pub fn needs_f64(self) -> bool {
        self.real() == Real::F64
    }

    /// Whether it needs subgroups.
    pub fn needs_subgroups(self) -> bool {
        matches!(
            self,
            Self::Product { shortcut: Some(Shortcut::Subgroups), .. }
                | Self::Cooperative { .. }
                | Self::SmallMatrices { .. }
                | Self::Layer(LayerKernel::CooperativeAttention(_))
                | Self::QuantGemv { subgroups: true, .. }
        )
    }

    /// Whether it needs `f16` and cooperative matrices of 16×16×16, or serves only kernels that do.
    pub fn needs_cooperative_matrices(self) -> bool {
        matches!(
            self,
            Self::Cooperative { .. }
                | Self::Layer(LayerKernel::CooperativeAttention(_))
                | Self::QuantDecode { is_narrow: true, .. }
        )
    }

    /// Whether it needs cooperative matrices of 8×8×8 in `f32`.
    pub fn needs_small_matrices(self) -> bool {
        matches!(self, Self::SmallMatrices { .. })
    }

    /// The widest type that it computes in.
    pub fn real(self) -> Real {
        self.scalar().real()
    }

    /// The numbers of its arithmetic, which may be complex.
    pub fn scalar(self) -> Format {
        let real = match self {
            Self::Factor { format, .. }
            | Self::LuRows { format, .. }
            | Self::Solve(format)
            | Self::Estimate(format)
            | Self::Check(format)
            | Self::Reflect(format)
            | Self::Condense(format) => return format,
            Self::Product { kernel, shortcut: _ } => kernel.real(),
            Self::Cooperative { .. }
            | Self::SmallMatrices { .. }
            | Self::AlignedMap
            | Self::SortRows
            | Self::FactorStrips { .. }
            | Self::FactorCyclic(_)
            | Self::Chain
            | Self::Layer(_)
            | Self::Sum
            | Self::Permutation
            | Self::QuantPrepare
            | Self::QuantGemv { .. }
            | Self::QuantDecode { .. } => Real::F32,
            Self::Finish(real)
            | Self::ComplexCopy(real)
            | Self::Copy { from: real, to: Real::F32 }
            | Self::QrTiny(real)
            | Self::Swap(real)
            | Self::Jacobi { real, .. }
            | Self::Secular(real)
            | Self::Map(real)
            | Self::Reduce(real)
            | Self::Merge(real)
            | Self::Gather(real)
            | Self::Scatter(real) => real,
            Self::Copy { from: _, to: Real::F64 } => Real::F64,
        };
        real.format()
    }

    /// The most workgroup memory that it may use: WebGPU's default limit, unless it is chosen by the limit.
    pub fn workgroup_bytes(self) -> usize {
        match self {
            Self::Factor { room, .. } => room.bytes(),
            Self::Cooperative { .. } | Self::Layer(LayerKernel::CooperativeAttention(_)) => {
                Room::Kib32.bytes()
            }
            _ => Room::Kib16.bytes(),
        }
    }

    /// The struct of its uniform.
    pub fn params(self) -> &'static Layout {
        self.interface().0
    }

    /// What it binds.
    pub fn bindings(self) -> Bindings {
        let (_, written, read) = self.interface();
        Bindings { written, read }
    }

    /// Its parameters, and how many buffers it writes and only reads.
    fn interface(self) -> (&'static Layout, usize, usize) {
        match self {
            Self::Product { .. }
            | Self::Cooperative { .. }
            | Self::SmallMatrices { .. }
            | Self::Finish(_) => (GemmParams::LAYOUT, 1, 6),
            Self::QuantGemv { .. } => (GemmParams::LAYOUT, 1, 7),
            Self::SortRows => (SortParams::LAYOUT, 3, 1),
            Self::Layer(kernel) => kernel.interface(),
            Self::ComplexCopy(_) => (ComplexCopyParams::LAYOUT, 1, 1),
            Self::QuantPrepare => (PrepareParams::LAYOUT, 1, 1),
            Self::QuantDecode { .. } => (DecodeParams::LAYOUT, 1, 2),
            Self::Copy { .. } => (CopyParams::LAYOUT, 1, 1),
            Self::Factor { .. } => (TileParams::LAYOUT, 4, 1),
            Self::FactorStrips { .. } => (StripParams::LAYOUT, 3, 0),
            Self::FactorCyclic(_) => (CyclicParams::LAYOUT, 3, 1),
            Self::Chain => (ChainParams::LAYOUT, 2, 2),
            Self::LuRows { .. } | Self::QrTiny(_) => (WholeParams::LAYOUT, 3, 1),
            Self::Solve(_) => (SolveParams::LAYOUT, 1, 5),
            Self::Estimate(_) => (EstimateParams::LAYOUT, 1, 3),
            Self::Check(_) => (CheckParams::LAYOUT, 2, 1),
            Self::Swap(_) => (SwapParams::LAYOUT, 1, 2),
            Self::Permutation => (PermutationParams::LAYOUT, 1, 1),
            Self::Jacobi { .. } => (JacobiParams::LAYOUT, 4, 1),
            Self::Reflect(_) => (ReflectParams::LAYOUT, 3, 3),
            Self::Condense(_) => (CondenseParams::LAYOUT, 2, 1),
            Self::Secular(_) => (SecularParams::LAYOUT, 1, 1),
            Self::Sum => (ProgramParams::LAYOUT, 2, 1),
            Self::Map(_) | Self::AlignedMap => (ProgramParams::LAYOUT, 1, MOST_INPUTS),
            Self::Reduce(_) => (ProgramParams::LAYOUT, 2, MOST_INPUTS),
            Self::Merge(_) => (ProgramParams::LAYOUT, 2, 0),
            Self::Gather(_) => (GatherParams::LAYOUT, 1, 2),
            Self::Scatter(_) => (ScatterParams::LAYOUT, 1, 2),
        }
    }
}
