//! The variants of the layers' shaders.

use minijinja::{Value, context};
use orthant_core::backend::Format;
use orthant_core::backend::layers::Normalisation;
use orthant_core::gpu::layers::{
    ATTENDING_THREADS, FORMATS, MOST_HEAD_WIDTH, NORMALISED_QUADS, NORMALISING_THREADS,
};
use orthant_core::gpu::params::{Layout, Params};

use crate::ELEMENTWISE_THREADS;
use crate::params::{AttentionParams, NormaliseParams, RopeParams};

/// One variant of a layer's shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LayerKernel {
    /// Attention.
    Attention {
        /// Of the keys and the values.
        format: Format,
        /// One of [`ROWS`](Self::ROWS).
        rows: usize,
    },
    /// The same in `f16` on cooperative matrices, with heads padded to one of [`WIDTHS`](Self::WIDTHS).
    CooperativeAttention(usize),
    /// Merges their slices.
    Merge,
    /// Softmax and norms of this format.
    Normalise(Format),
    /// Rotary embeddings.
    Rope,
}

impl LayerKernel {
    /// The packed rows of attention. The queries of more would not fit a workgroup's memory.
    pub const ROWS: [usize; 2] = [4, 8];

    /// See [`CooperativeAttention`](Self::CooperativeAttention).
    pub const WIDTHS: [usize; 2] = [64, 128];
    /// The packed rows of that kernel.
    pub const COOPERATIVE_ROWS: usize = 64;

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let attention =
            FORMATS.into_iter().flat_map(|format| Self::ROWS.map(|rows| Self::Attention { format, rows }));
        attention
            .chain(Self::WIDTHS.map(Self::CooperativeAttention))
            .chain(FORMATS.map(Self::Normalise))
            .chain([Self::Merge, Self::Rope])
    }

    /// Its parameters, and how many buffers it writes and only reads.
    pub(crate) fn interface(self) -> (&'static Layout, usize, usize) {
        match self {
            Self::Attention { .. } | Self::CooperativeAttention(_) => (AttentionParams::LAYOUT, 2, 4),
            Self::Merge => (AttentionParams::LAYOUT, 2, 0),
            Self::Normalise(_) => (NormaliseParams::LAYOUT, 1, 3),
            Self::Rope => (RopeParams::LAYOUT, 1, 3),
        }
    }

    pub(crate) fn template(self) -> (&'static str, Value) {
        match self {
            Self::Attention { format, rows } => (
                "layers/attention.wgsl",
                context! { format => format.name(), rows, in_flight => 32 / rows, most_width => MOST_HEAD_WIDTH, threads => ATTENDING_THREADS },
            ),
            Self::CooperativeAttention(width) => (
                "layers/attention_cooperative.wgsl",
                context! { width, rows => Self::COOPERATIVE_ROWS, threads => ATTENDING_THREADS },
            ),
            Self::Merge => ("layers/merge.wgsl", context! { in_flight => 8, threads => ELEMENTWISE_THREADS }),
            Self::Normalise(format) => (
                "layers/normalise.wgsl",
                context! { format => format.name(), held => NORMALISED_QUADS, kinds => Normalisation::NAMES.to_vec(), threads => NORMALISING_THREADS },
            ),
            Self::Rope => ("layers/rope.wgsl", context! { threads => ELEMENTWISE_THREADS }),
        }
    }
}
