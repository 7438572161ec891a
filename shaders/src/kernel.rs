use minijinja::{Value, context};
use orthant_core::ops::activation::{self, GELU_TANH, LN_2, TANH_SERIES};
use orthant_core::ops::factor::Method;
use orthant_core::ops::tiling::{self, GEMV_THREADS, Quads, Tile};
use orthant_core::ops::{Format, Real};

use crate::Room;

/// The threads in a workgroup of a kernel that gives each thread its own elements.
pub const ELEMENTWISE_THREADS: usize = 256;

/// The widths of [`Kernel::LuRows`].
pub const ROW_WIDTHS: [usize; 3] = [8, 16, 32];

/// One variant of a shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    /// A GEMM or a GEMV.
    Product {
        /// Which one.
        kernel: tiling::Kernel,
        /// Whether the output holds the sums' type with rows aligned to quads. Only a GEMM has this.
        quad_output: bool,
    },
    /// Adds up the slices of k, and applies the epilogue.
    Finish(Real),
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
        real: Real,
        /// The size of its workgroup.
        room: Room,
    },
    /// LU of small matrices, in registers.
    LuRows {
        /// The type of the elements.
        real: Real,
        /// The most rows, and the most columns.
        width: usize,
    },
    /// Solves with small factors.
    Solve(Real),
    /// Fills, moves or tests elements.
    Elementwise(Real),
    /// Tests R's columns.
    Rank(Real),
    /// Multiplies out a diagonal.
    Determinant(Real),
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
            all.push(Self::Product { kernel, quad_output: false });
            if matches!(kernel, tiling::Kernel::Tiled { .. }) {
                all.push(Self::Product { kernel, quad_output: true });
            }
        }
        for real in Real::ALL {
            all.push(Self::Finish(real));
            all.extend(Real::ALL.map(|to| Self::Copy { from: real, to }));
            all.extend(
                Method::ALL
                    .into_iter()
                    .flat_map(|method| Room::ALL.map(|room| Self::Factor { method, real, room })),
            );
            all.extend(ROW_WIDTHS.map(|width| Self::LuRows { real, width }));
            all.extend(
                [Self::Solve, Self::Elementwise, Self::Rank, Self::Determinant].map(|step| step(real)),
            );
        }
        all
    }

    /// Whether it needs the adapter's support for `f64`.
    pub fn needs_f64(self) -> bool {
        self.real() == Real::F64
    }

    /// The widest type that it computes in.
    fn real(self) -> Real {
        match self {
            Self::Product { kernel, quad_output: _ } => kernel.real(),
            Self::Finish(real)
            | Self::Copy { from: real, to: Real::F32 }
            | Self::Factor { method: _, real, room: _ }
            | Self::LuRows { real, width: _ }
            | Self::Solve(real)
            | Self::Elementwise(real)
            | Self::Rank(real)
            | Self::Determinant(real) => real,
            Self::Copy { from: _, to: Real::F64 } => Real::F64,
        }
    }

    /// The most workgroup memory that it may use: WebGPU's default limit, unless it is chosen by the limit.
    pub fn workgroup_bytes(self) -> usize {
        if let Self::Factor { room, .. } = self { room.bytes() } else { Room::Kib16.bytes() }
    }

    /// What it binds.
    pub fn bindings(self) -> Bindings {
        match self {
            Self::Product { .. } | Self::Finish(_) => Bindings { written: 1, read: 5 },
            Self::Copy { .. } => Bindings { written: 1, read: 1 },
            Self::Factor { .. } => Bindings { written: 4, read: 1 },
            Self::Solve(_) => Bindings { written: 1, read: 4 },
            Self::Elementwise(_) => Bindings { written: 2, read: 2 },
            Self::LuRows { .. } | Self::Rank(_) => Bindings { written: 2, read: 1 },
            Self::Determinant(_) => Bindings { written: 1, read: 2 },
        }
    }

    pub(crate) fn template(self) -> (&'static str, Value) {
        let (file, own) = match self {
            Self::Product { kernel: tiling::Kernel::Tiled { real, tile, aligned }, quad_output } => (
                "gemm/tiled.wgsl",
                context! {
                    quad_output,
                    edge => tile.edge(),
                    depth => tile.depth(real),
                    reach => if tile == Tile::Large { 2 } else { 1 },
                    format => aligned.map_or("any", |(format, _)| format.name()),
                    a_quads => quads_name(aligned.map(|(_, [a, _])| a)),
                    b_quads => quads_name(aligned.map(|(_, [_, b])| b)),
                },
            ),
            Self::Product { kernel: tiling::Kernel::Gemv { real, rows, aligned }, quad_output } => (
                "gemm/gemv.wgsl",
                context! {
                    quad_output,
                    rows,
                    threads => GEMV_THREADS,
                    round => rows.min(16 / real.format().bytes()),
                    in_flight => blocks_in_flight(rows, aligned.map(|(format, _)| format)),
                    format => aligned.map_or("any", |(format, _)| format.name()),
                    b_quads => quads_name(aligned.map(|(_, quads)| quads)),
                },
            ),
            Self::Finish(_) => {
                ("gemm/finish.wgsl", context! { quad_output => false, threads => ELEMENTWISE_THREADS })
            }
            Self::Copy { from, to } => (
                "copy.wgsl",
                context! { source => from.format().name(), to => to.format().name(), threads => ELEMENTWISE_THREADS },
            ),
            Self::Factor { method, real, room } => (
                match method {
                    Method::Lu => "factor/lu.wgsl",
                    Method::Cholesky => "factor/cholesky.wgsl",
                    Method::Qr => "factor/qr.wgsl",
                },
                context! { threads => room.threads(), quads => room.quads(real) },
            ),
            Self::LuRows { real: _, width } => {
                ("factor/lu_rows.wgsl", context! { width, threads => Room::Narrow.threads() })
            }
            Self::Solve(_) => ("factor/solve.wgsl", context! { threads => ELEMENTWISE_THREADS }),
            Self::Elementwise(_) => ("factor/elementwise.wgsl", context! { threads => ELEMENTWISE_THREADS }),
            Self::Rank(_) => ("factor/rank.wgsl", context! { threads => ELEMENTWISE_THREADS }),
            Self::Determinant(_) => ("factor/determinant.wgsl", context! { threads => ELEMENTWISE_THREADS }),
        };
        (file, context! { ..own, ..constants(self.real()) })
    }
}

fn quads_name(quads: Option<Quads>) -> &'static str {
    match quads {
        None => "none",
        Some(Quads::Inner) => "inner",
        Some(Quads::Outer) => "outer",
    }
}

/// Enough loads to cover memory's latency, as far as the sums leave registers for them.
fn blocks_in_flight(rows: usize, aligned: Option<Format>) -> usize {
    aligned.map_or(1, |format| (if rows <= 4 { 8 } else { 4 } / format.bytes()).max(1))
}

fn constants(real: Real) -> Value {
    let approximations = activation::approximations(real);
    context! {
        real => real.format().name(),
        gelu_tanh => GELU_TANH.to_vec(),
        ln_2 => LN_2.to_vec(),
        tanh_series => TANH_SERIES.to_vec(),
        tanh_series_limit => approximations.tanh_series_limit,
        exp_series => approximations.exp_series.to_vec(),
        exp_floor => approximations.exp_floor,
        normal_tail => approximations.normal_tail.to_vec(),
    }
}
