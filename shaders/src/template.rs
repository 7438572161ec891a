//! The template of each variant, and the values that fill it.

use minijinja::{Value, context};
use orthant_core::backend::activation::{GELU_TANH, LN_2, TANH_SERIES};
use orthant_core::backend::functions::{TWO_OVER_PI, series};
use orthant_core::backend::panels::{INSTABILITY, Method, condition_limit, least_unknown, normwise_limit};
use orthant_core::backend::program::{MOST_INPUTS, Op, SLOTS};
use orthant_core::backend::quant::Quant;
use orthant_core::backend::spectral::{MOST_BORDER_ROWS, MOST_SWEEPS, least_squares};
use orthant_core::backend::{Format, Real, Reduction, activation};
use orthant_core::gpu::elementwise::{MERGING_THREADS, SOURCES};
use orthant_core::gpu::quant::QuantGemv;
use orthant_core::gpu::tiling::GEMV_THREADS;

use crate::sizes::*;
use crate::{Kernel, Room, product};

impl Kernel {
    pub(crate) fn template(self) -> (&'static str, Value) {
        let real = self.real();
        let (file, own) = match self {
            Self::Product { kernel, shortcut } => product::template(kernel, shortcut),
            Self::Cooperative { tile, majors } => product::cooperative_template(tile, majors),
            Self::SmallMatrices { format, majors } => product::small_matrices_template(format, majors),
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
            Self::FactorStrips { method, strip: Strip { width, quads } } => (
                if method == Method::Lu { "panels/lu_strips.wgsl" } else { "panels/qr_strips.wgsl" },
                context! { extra => extra(method), width, quads, threads => Strip::THREADS },
            ),
            Self::FactorCyclic(method) => (
                match method {
                    Method::Lu => "panels/lu_cyclic.wgsl",
                    Method::Cholesky => "panels/cholesky_cyclic.wgsl",
                    Method::Qr => "panels/qr_cyclic.wgsl",
                },
                context! { extra => extra(method) },
            ),
            Self::Chain => ("panels/chain.wgsl", context! {}),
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

/// The type of a real factorization's pivots or T factors.
fn extra(method: Method) -> &'static str {
    if method == Method::Lu { "u32" } else { "Real" }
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
