//! Each GEMM has a second variant whose epilogue is only alpha and beta. The whole epilogue is over half of the time
//! that a kernel takes to compile, and most first calls don't need it.

use orthant_core::backend::{Format, GemmOp};
use orthant_core::gpu::tiling;

use super::variants::{Inputs, PipelinedKernel};
use crate::kernel::{Kernel, Recipe};

/// A kernel without its bias, activation, gate and residual. It stores only its sums' format, or its inputs'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unfused {
    /// Like [`Kernel::Product`].
    Product(tiling::Kernel),
    /// Like [`Kernel::Pipelined`].
    Pipelined(PipelinedKernel),
}

impl Unfused {
    /// That of `kernel`, if it has one.
    pub fn of(kernel: Kernel) -> Option<Self> {
        match kernel {
            Kernel::Product(tiled @ tiling::Kernel::Tiled { .. }) => Some(Self::Product(tiled)),
            Kernel::Pipelined(kernel) if !kernel.fuses_halves && kernel.inputs != Inputs::Residues => {
                Some(Self::Pipelined(kernel))
            }
            _ => None,
        }
    }

    /// The kernel with the whole epilogue.
    pub fn whole(self) -> Kernel {
        match self {
            Self::Product(kernel) => Kernel::Product(kernel),
            Self::Pipelined(kernel) => Kernel::Pipelined(kernel),
        }
    }

    /// The 16-bit format that it can store, if any.
    fn half(self) -> Option<Format> {
        match self {
            Self::Pipelined(PipelinedKernel { inputs: Inputs::F16 | Inputs::NarrowF16, .. }) => {
                Some(Format::F16)
            }
            Self::Pipelined(PipelinedKernel { inputs: Inputs::Bf16, .. }) => Some(Format::Bf16),
            Self::Pipelined(_) | Self::Product(_) => None,
        }
    }

    pub(crate) fn recipe(self) -> Recipe {
        let format = self.half().map_or("FULL".into(), |format| format.name().to_uppercase());
        self.whole().recipe().with("UNFUSED_FORMAT", format)
    }
}

/// The variant of `kernel` for `op`. With `has_slices`, another kernel applies the epilogue.
pub fn variant_for(kernel: Kernel, op: &GemmOp<'_>, has_slices: bool) -> Kernel {
    let stores = |unfused: &Unfused| op.out.format.bytes() > 2 || unfused.half() == Some(op.out.format);
    let suits = |unfused: &Unfused| has_slices || (op.epilogue.only_scales() && stores(unfused));
    Unfused::of(kernel).filter(suits).map_or(kernel, Kernel::Unfused)
}
