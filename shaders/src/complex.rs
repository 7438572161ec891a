//! The shaders for complex matrices.

use minijinja::{Value, context};
use orthant_core::backend::complex::MOST_COLUMNS;
use orthant_core::backend::panels::Method;
use orthant_core::gpu::params::{Layout, Params};

use crate::ELEMENTWISE_THREADS;
use crate::params::{ComplexCopyParams, ComplexPanelParams, SubstituteParams};

/// A shader for complex matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ComplexKernel {
    /// Copies, and may conjugate or multiply by i.
    Copy,
    /// Factors a panel.
    Panel {
        /// Which factorization.
        method: Method,
        /// Whether it has more rows than any has columns, and so gets many more threads. Cholesky's never has.
        is_tall: bool,
    },
    /// Solves with a small triangle.
    Substitute,
}

impl ComplexKernel {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let tall = [Method::Lu, Method::Qr].map(|method| Self::Panel { method, is_tall: true });
        let square = Method::ALL.map(|method| Self::Panel { method, is_tall: false });
        [Self::Copy, Self::Substitute].into_iter().chain(tall).chain(square)
    }

    /// The threads in its workgroup.
    pub fn threads(self) -> usize {
        match self {
            Self::Copy | Self::Panel { is_tall: true, .. } => ELEMENTWISE_THREADS,
            Self::Panel { is_tall: false, .. } => MOST_COLUMNS,
            Self::Substitute => 64,
        }
    }

    pub(crate) fn interface(self) -> (&'static Layout, usize, usize) {
        match self {
            Self::Copy => (ComplexCopyParams::LAYOUT, 1, 1),
            Self::Panel { .. } => (ComplexPanelParams::LAYOUT, 3, 0),
            Self::Substitute => (SubstituteParams::LAYOUT, 1, 1),
        }
    }

    pub(crate) fn template(self) -> (&'static str, Value) {
        let (file, own) = match self {
            Self::Copy => ("complex/copy.wgsl", context! {}),
            Self::Panel { method, is_tall: _ } => {
                ("complex/panel.wgsl", context! { method => format!("{method:?}") })
            }
            Self::Substitute => ("complex/substitute.wgsl", context! {}),
        };
        (file, context! { threads => self.threads(), most_columns => MOST_COLUMNS, ..own })
    }
}
