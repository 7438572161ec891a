//! Copies, panels and triangles of complex matrices.

mod numbers;
mod panel;
mod substitute;

use orthant_core::backend::complex::{Shuffle, SubstituteOp};
use orthant_core::backend::panels::PanelOp;
use orthant_core::backend::{ComplexOps, MemoryOps, ThreadPool, View};

use crate::backend::Cpu;
use crate::memory::address;
use crate::simd::{Float, MOST_LANES, Simd, with_simd};
use crate::{Result, copy};

impl Cpu {
    pub fn copy_complex(&self, from: View<'_>, to: View<'_>, times_i: bool) -> Result<()> {
        let (shuffle, axes) = (Shuffle::new(&from, &to, times_i), to.axes_by_stride());
        let (from, to) = (from.with_axes(axes), to.with_axes(axes));
        if let (Shuffle::NONE, Some(from), Some(to)) = (shuffle, from.interleaved(), to.interleaved()) {
            return self.copy(from, to);
        }
        self.threads.for_each_part(&to, &|part| {
            // SAFETY: core has checked the views, and `with_simd` names a type that `isa` can run.
            with_simd!(self.isa, to.format.real(), V => unsafe { copy_shuffled::<V>(from.part(&part), to.part(&part), shuffle) });
        });
        Ok(())
    }
}

/// `V` can run, and fits the format. The views have one shape and don't overlap.
unsafe fn copy_shuffled<V: Simd>(from: View<'_>, to: View<'_>, shuffle: Shuffle) {
    let [re_sign, im_sign] =
        shuffle.negates.map(|negates| if negates { -V::Real::ONE } else { V::Real::ONE });
    // SAFETY: the caller's promise.
    unsafe {
        match shuffle {
            Shuffle::NONE => copy::convert(from, to, |parts: [V::Real; 2]| parts),
            Shuffle { swaps: false, .. } => {
                copy_changed::<V>(from, to, |[re, im]| [re * re_sign, im * im_sign])
            }
            Shuffle { swaps: true, .. } => {
                copy_changed::<V>(from, to, |[re, im]| [im * re_sign, re * im_sign])
            }
        }
    }
}

/// As for `copy_shuffled`.
unsafe fn copy_changed<V: Simd>(from: View<'_>, to: View<'_>, change: impl Fn([V::Real; 2]) -> [V::Real; 2]) {
    // SAFETY: the caller's promise; each element is in both views.
    unsafe {
        if !from.has_contiguous_rows() || !to.has_contiguous_rows() {
            return copy::convert(from, to, change);
        }
        V::enable(
            #[inline(always)]
            || {
                for row in copy::each_row(&to) {
                    let [source, target] = [&from, &to].map(|view| address::<[V::Real; 2]>(view, row));
                    for col in 0..to.cols() {
                        *target.add(col) = change(*source.add(col));
                    }
                }
            },
        );
    }
}

// Each `unsafe` block below hands checked views to a kernel, with a vector type that `isa` can run.
impl ComplexOps for Cpu {
    fn copy_times_i(&self, from: View<'_>, to: View<'_>) -> Result<()> {
        self.copy_complex(from, to, true)
    }

    fn factor_complex_panel(&self, op: &PanelOp<'_>) -> Result<()> {
        log::debug!("{:?} of {:?}: a complex panel", op.method, op.panel.shape);
        // SAFETY: see above.
        with_simd!(self.isa, op.panel.format.real(), V => unsafe { panel::run::<V>(op) })
    }

    /// Threads take matrices, or else right-hand sides.
    fn substitute_complex(&self, op: &SubstituteOp<'_>) -> Result<()> {
        let [batch, rows, cols] = op.x.shape;
        let workers = self.workers(4.0 * rows as f64 * op.x.len() as f64);
        // SAFETY: see above.
        let run = |matrices, cols| with_simd!(self.isa, op.x.format.real(), V => unsafe { substitute::run::<V>(op, matrices, cols) });
        match batch {
            1 => self.share(workers, cols, MOST_LANES, &|_, cols| run(0..1, cols)),
            _ => self.share(workers, batch, 1, &|_, matrices| run(matrices, 0..cols)),
        }
        Ok(())
    }
}
