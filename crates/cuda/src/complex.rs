//! Launches the copies, panels and triangles of complex matrices.

use orthant_core::backend::complex::{MOST_COLUMNS, Shuffle, SubstituteOp};
use orthant_core::backend::panels::{Method, PanelOp};
use orthant_core::backend::{ComplexOps, Real, View};
use orthant_core::gpu::params::{Params, kernel_params};
use orthant_core::gpu::tiling::Patches;

use crate::Result;
use crate::backend::Cuda;
use crate::driver::{Grid, Start};
use crate::kernel::{ELEMENTWISE_THREADS, Kernel, Recipe};
use crate::launcher::Launcher;
use crate::params::Operand;

/// The most threads of a panel's block.
const PANEL_THREADS: usize = 1024;
/// More than the shared memory that its kernel declares.
const PANEL_STATIC_BYTES: usize = 2048;
const SUBSTITUTING_THREADS: usize = 64;

kernel_params! {
    pub struct ComplexCopyParams {
        from: Operand,
        to: Operand,
        batch: u32,
        rows: u32,
        cols: u32,
        lanes: u32,
        swaps: u32,
        negates: [u32; 2],
    }

    pub struct ComplexPanelParams {
        panel: Operand,
        /// LU's pivots, or QR's T factor.
        extra: Operand,
        info: Operand,
        rows: u32,
        cols: u32,
        first: u32,
        /// From one column to the next in shared memory, or 0 if they don't fit there.
        pitch: u32,
    }

    pub struct SubstituteParams {
        lower: Operand,
        x: Operand,
        batch: u32,
        rows: u32,
        cols: u32,
        is_unit: u32,
        is_conjugated: u32,
    }
}

/// A kernel for complex matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ComplexKernel {
    /// Copies, and may conjugate or multiply by i.
    Copy,
    /// Factors a panel.
    Panel(Method),
    /// Solves with a small triangle.
    Substitute,
}

impl ComplexKernel {
    #[cfg(feature = "internals")]
    pub(crate) const ALL: [Self; 5] = [
        Self::Copy,
        Self::Panel(Method::Lu),
        Self::Panel(Method::Cholesky),
        Self::Panel(Method::Qr),
        Self::Substitute,
    ];

    pub(crate) fn recipe(self, real: Real) -> Recipe {
        let mut definitions =
            vec![("REAL", real.format().name().into()), ("MOST_COLUMNS", MOST_COLUMNS.to_string())];
        let (file, entry, params, threads) = match self {
            Self::Copy => ("complex/copy.cu", "copy", ComplexCopyParams::LAYOUT, ELEMENTWISE_THREADS),
            Self::Panel(method) => {
                definitions.push(("METHOD", format!("Method::{method:?}")));
                ("complex/panel.cu", "factor", ComplexPanelParams::LAYOUT, PANEL_THREADS)
            }
            Self::Substitute => {
                ("complex/substitute.cu", "substitute", SubstituteParams::LAYOUT, SUBSTITUTING_THREADS)
            }
        };
        Recipe { file, entry, params, threads, definitions }
    }
}

impl Launcher {
    pub fn copy_complex(&mut self, from: View<'_>, to: View<'_>, times_i: bool) -> Result<()> {
        let Shuffle { swaps, negates } = Shuffle::new(&from, &to, times_i);
        let Patches { from, to, lanes, workgroups } = Patches::new(from, to, ELEMENTWISE_THREADS);
        let [batch, rows, cols] = to.shape.map(|len| len as u32);
        let params = ComplexCopyParams {
            from: from.into(),
            to: to.into(),
            batch,
            rows,
            cols,
            lanes: lanes as u32,
            swaps: swaps.into(),
            negates: negates.map(u32::from),
        };
        // SAFETY: these are the kernel's parameters, and it takes any views.
        unsafe { self.launch(Kernel::Complex(ComplexKernel::Copy, to.format.real()), workgroups, &params) }
    }
}

impl ComplexOps for Cuda {
    fn copy_times_i(&self, from: View<'_>, to: View<'_>) -> Result<()> {
        self.launcher()?.copy_complex(from, to, true)
    }

    fn factor_complex_panel(&self, op: &PanelOp<'_>) -> Result<()> {
        let PanelOp { method, panel, first, extra, info } = *op;
        // An odd pitch puts the elements of a row in different banks.
        let bytes = |pitch: usize| panel.format.bytes_of([1, panel.cols(), pitch]);
        let fits = bytes(panel.rows() | 1) <= self.card.shared_bytes - PANEL_STATIC_BYTES;
        let pitch = if fits { panel.rows() | 1 } else { 0 };
        let params = ComplexPanelParams {
            panel: panel.into(),
            extra: extra.into(),
            info: info.into(),
            rows: panel.rows() as u32,
            cols: panel.cols() as u32,
            first: first as u32,
            pitch: pitch as u32,
        };
        let threads = panel.rows().next_power_of_two().clamp(MOST_COLUMNS, PANEL_THREADS);
        let grid = Grid {
            blocks: panel.batch(),
            threads,
            shared_bytes: bytes(pitch),
            start: Start::ProgrammaticDependent,
        };
        let kernel = Kernel::Complex(ComplexKernel::Panel(method), panel.format.real());
        // SAFETY: these are the kernel's parameters, with a block for each panel, and core keeps to `MOST_COLUMNS`.
        unsafe { self.launcher()?.launch_grid(kernel, &grid, &params) }
    }

    fn substitute_complex(&self, op: &SubstituteOp<'_>) -> Result<()> {
        let SubstituteOp { lower, unit, x } = *op;
        let [batch, rows, cols] = x.shape.map(|len| len as u32);
        let params = SubstituteParams {
            lower: lower.into(),
            x: x.into(),
            batch,
            rows,
            cols,
            is_unit: unit.into(),
            is_conjugated: lower.view.is_conjugated.into(),
        };
        let blocks = (x.batch() * x.cols()).div_ceil(SUBSTITUTING_THREADS);
        // SAFETY: these are the kernel's parameters, and core keeps to `MOST_COLUMNS`.
        unsafe {
            self.launcher()?.launch(
                Kernel::Complex(ComplexKernel::Substitute, x.format.real()),
                blocks,
                &params,
            )
        }
    }
}
