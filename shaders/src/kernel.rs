use minijinja::{Value, context};
use orthant_core::backend::activation::{GELU_TANH, LN_2, TANH_SERIES};
use orthant_core::backend::functions::{TWO_OVER_PI, series};
use orthant_core::backend::panels::{INSTABILITY, Method, condition_limit, least_unknown, normwise_limit};
use orthant_core::backend::program::{MOST_INPUTS, Op, SLOTS};
use orthant_core::backend::quant::Quant;
use orthant_core::backend::spectral::{MOST_BORDER_ROWS, MOST_SWEEPS, least_squares};
use orthant_core::backend::{Format, Real, Reduction, activation};
use orthant_core::gpu::elementwise::{MERGING_THREADS, SOURCES};
use orthant_core::gpu::params::{Layout, Params};
use orthant_core::gpu::quant::QuantGemv;
use orthant_core::gpu::tiling;
use orthant_core::gpu::tiling::{GEMV_THREADS, Major};

use crate::params::*;
use crate::{CooperativeTile, LayerKernel, Room, Shortcut, product};

/// The threads in a workgroup of a kernel that gives each thread its own elements.
pub const ELEMENTWISE_THREADS: usize = 256;

/// The threads in a workgroup of [`Kernel::QuantPrepare`]: few, so that its little work is spread wide.
pub const PREPARING_THREADS: usize = 32;
/// The threads in a workgroup of [`Kernel::QuantDecode`].
pub const DECODING_THREADS: usize = 64;

/// The threads in a workgroup that interprets a program. Their slots fill the memory that WebGPU promises it.
pub fn program_threads(real: Real) -> usize {
    Room::Kib16.bytes() / (SLOTS * 16 * real.format().bytes())
}

/// The threads in a workgroup of [`Kernel::Jacobi`].
pub const JACOBI_THREADS: usize = 32;
/// The threads in a workgroup of [`Kernel::Secular`].
pub const SECULAR_THREADS: usize = 64;

/// The workgroup memory of each [`Kernel::Jacobi`]. With less, more workgroups run at once.
pub const JACOBI_BYTES: [usize; 2] = [10 << 10, 16 << 10];

/// The quads of columns that such a workgroup holds.
pub fn jacobi_quads(real: Real, bytes: usize) -> usize {
    (bytes - 1024) / (4 * real.format().bytes())
}

/// The largest order that [`Kernel::Condense`] holds.
pub fn condensed_order(format: Format) -> usize {
    match format.bytes() {
        4 => 62,
        8 => 43,
        _ => 30,
    }
}

/// The widths of [`Kernel::LuRows`]. Its workgroup's memory holds a row for each thread.
pub fn row_widths(format: Format) -> &'static [usize] {
    if format == Format::C64 { &[8, 16] } else { &[8, 16, 32] }
}

/// The elements in a quad: four reals, or two complex numbers.
pub fn pack_len(format: Format) -> usize {
    4 / format.parts()
}

/// The most rows, and the most columns, of [`Kernel::QrTiny`].
pub const TINY_QR: usize = 8;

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
        }
        all.extend([Self::AlignedMap, Self::Sum, Self::Permutation, Self::QuantPrepare, Self::SortRows]);
        all.extend(LayerKernel::all().map(Self::Layer));
        for kernel in QuantGemv::all() {
            all.push(Self::QuantGemv { kernel, subgroups: false });
            all.extend(kernel.is_rounded.then_some(Self::QuantGemv { kernel, subgroups: true }));
        }
        for quant in Quant::ALL {
            all.extend([false, true].map(|is_narrow| Self::QuantDecode { quant, is_narrow }));
        }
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
            all.extend(
                Method::ALL
                    .into_iter()
                    .flat_map(|method| Room::ALL.map(|room| Self::Factor { method, format, room })),
            );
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
            | Self::AlignedMap
            | Self::SortRows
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
            Self::Product { .. } | Self::Cooperative { .. } | Self::Finish(_) => (GemmParams::LAYOUT, 1, 6),
            Self::QuantGemv { .. } => (GemmParams::LAYOUT, 1, 7),
            Self::SortRows => (SortParams::LAYOUT, 3, 1),
            Self::Layer(kernel) => kernel.interface(),
            Self::ComplexCopy(_) => (ComplexCopyParams::LAYOUT, 1, 1),
            Self::QuantPrepare => (PrepareParams::LAYOUT, 1, 1),
            Self::QuantDecode { .. } => (DecodeParams::LAYOUT, 1, 2),
            Self::Copy { .. } => (CopyParams::LAYOUT, 1, 1),
            Self::Factor { .. } => (TileParams::LAYOUT, 4, 1),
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

    pub(crate) fn template(self) -> (&'static str, Value) {
        let real = self.real();
        let (file, own) = match self {
            Self::Product { kernel, shortcut } => product::template(kernel, shortcut),
            Self::Cooperative { tile, majors } => product::cooperative_template(tile, majors),
            Self::Layer(kernel) => kernel.template(),
            Self::ComplexCopy(_) => ("complex/copy.wgsl", context! { threads => ELEMENTWISE_THREADS }),
            Self::SortRows => ("gemm/sort_rows.wgsl", context! { threads => ELEMENTWISE_THREADS }),
            Self::QuantPrepare => ("quant/prepare.wgsl", context! { threads => PREPARING_THREADS }),
            Self::QuantGemv { kernel: QuantGemv { quant, rows, is_rounded }, subgroups } => (
                "quant/gemv.wgsl",
                context! { rows, is_rounded, subgroups, round => rows.min(4), quad_output => false, threads => GEMV_THREADS, ..layout(quant) },
            ),
            Self::QuantDecode { quant, is_narrow } => {
                ("quant/decode.wgsl", context! { is_narrow, threads => DECODING_THREADS, ..layout(quant) })
            }
            Self::Finish(_) => (
                "gemm/finish_split_k.wgsl",
                context! { quad_output => false, threads => ELEMENTWISE_THREADS },
            ),
            Self::Copy { from, to } => (
                "copy.wgsl",
                context! { source => from.format().name(), to => to.format().name(), threads => ELEMENTWISE_THREADS },
            ),
            Self::Factor { method, format, room } => (
                match method {
                    Method::Lu => "panels/lu.wgsl",
                    Method::Cholesky => "panels/cholesky.wgsl",
                    Method::Qr => "panels/qr.wgsl",
                },
                context! { threads => room.threads(), quads => room.quads(format), extra => if method == Method::Lu { "u32" } else { "Scalar" } },
            ),
            Self::LuRows { format: _, width } => {
                ("panels/lu_rows.wgsl", context! { extra => "u32", width, threads => Room::Narrow.threads() })
            }
            Self::QrTiny(_) => {
                ("panels/qr_tiny.wgsl", context! { extra => "Real", threads => Room::Narrow.threads() })
            }
            Self::Solve(_) => ("panels/solve.wgsl", context! { threads => ELEMENTWISE_THREADS }),
            Self::Estimate(_) => (
                "panels/estimate.wgsl",
                context! {
                    threads => ELEMENTWISE_THREADS,
                    least_unknown => format!("{:e}", least_unknown(real)),
                    instability => INSTABILITY,
                    condition_limit => condition_limit(real),
                    normwise_limit => normwise_limit(real),
                },
            ),
            Self::Check(_) => ("panels/check.wgsl", context! { threads => ELEMENTWISE_THREADS }),
            Self::Swap(_) => ("panels/swap.wgsl", context! { threads => ELEMENTWISE_THREADS }),
            Self::Permutation => ("panels/permutation.wgsl", context! { threads => ELEMENTWISE_THREADS }),
            Self::Jacobi { real, bytes } => (
                "spectral/jacobi.wgsl",
                context! { threads => JACOBI_THREADS, quads => jacobi_quads(real, bytes), most_sweeps => MOST_SWEEPS },
            ),
            Self::Condense(_) => (
                "spectral/condense.wgsl",
                context! { order => condensed_order(self.scalar()), least_squares => format!("{:e}", least_squares(real)) },
            ),
            Self::Reflect(_) => (
                "spectral/reflect.wgsl",
                context! {
                    threads => ELEMENTWISE_THREADS,
                    most_border_rows => MOST_BORDER_ROWS,
                    least_squares => format!("{:e}", least_squares(real)),
                },
            ),
            Self::Secular(_) => ("spectral/secular.wgsl", context! { threads => SECULAR_THREADS }),
            Self::Map(real) => ("elementwise/map.wgsl", program(real, program_threads(real), 2)),
            Self::Reduce(real) => ("elementwise/reduce.wgsl", program(real, program_threads(real), 3)),
            Self::AlignedMap => (
                "elementwise/map.wgsl",
                context! { aligned => true, maps => true, ..program(Real::F32, program_threads(Real::F32), 2) },
            ),
            Self::Sum => (
                "elementwise/sum.wgsl",
                context! { aligned => true, ..program(Real::F32, program_threads(Real::F32), 3) },
            ),
            Self::Merge(real) => ("elementwise/merge.wgsl", program(real, MERGING_THREADS, 3)),
            Self::Gather(_) => ("elementwise/gather.wgsl", context! { threads => ELEMENTWISE_THREADS }),
            Self::Scatter(_) => ("elementwise/scatter.wgsl", context! { threads => ELEMENTWISE_THREADS }),
        };
        (file, context! { ..own, ..constants(self.scalar()) })
    }
}

/// For a shader whose inputs are bound from `first_input` on.
fn program(real: Real, threads: usize, first_input: usize) -> Value {
    let series = series(real);
    context! {
        threads,
        first_input,
        aligned => false,
        maps => false,
        inputs => MOST_INPUTS,
        slots => SLOTS,
        ops => Op::NAMES.to_vec(),
        sources => SOURCES.to_vec(),
        reductions => Reduction::NAMES.to_vec(),
        exp_limit => series.exp_limit,
        atanh_series => series.atanh.to_vec(),
        sine_series => series.sine.to_vec(),
        cosine_series => series.cosine.to_vec(),
        half_pi => series.half_pi.to_vec(),
        angle_limit => series.angle_limit,
        two_over_pi => TWO_OVER_PI.to_vec(),
    }
}

fn layout(quant: Quant) -> Value {
    let spec = quant.spec();
    context! {
        low_bits => spec.low_bits,
        is_signed => spec.is_signed(),
        unit => format!("{:?}", spec.unit),
        is_e4m3 => spec.is_e4m3,
        factors => format!("{:?}", spec.factors),
        table => spec.table.map(|table| table.map(i8::cast_unsigned).to_vec()),
        block_len => spec.block_len,
        code_words => spec.code_words(),
        scale_halves => spec.scale_halves(),
        high_bits => spec.high_bits,
        offset => spec.offset,
        has_min => spec.has_min,
        has_halves => spec.has_halves(),
    }
}

fn constants(scalar: Format) -> Value {
    let real = scalar.real();
    let approximations = activation::approximations(real);
    context! {
        real => real.format().name(),
        is_complex => scalar.is_complex(),
        pack => pack_len(scalar),
        gelu_tanh => GELU_TANH.to_vec(),
        ln_2 => LN_2.to_vec(),
        tanh_series => TANH_SERIES.to_vec(),
        tanh_series_limit => approximations.tanh_series_limit,
        exp_series => approximations.exp_series.to_vec(),
        exp_floor => approximations.exp_floor,
        normal_tail => approximations.normal_tail.to_vec(),
    }
}
