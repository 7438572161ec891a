//! Copies of complex matrices, and the kernels that fill a vector from one such matrix. They need its parts apart, so
//! they share nothing with the real ones.

mod numbers;
pub mod panel;
pub mod reflect;

use orthant_core::backend::complex::Shuffle;
use orthant_core::backend::{ComplexOps, MemoryOps, View};

pub use self::numbers::Complex;
use crate::backend::Cpu;
use crate::memory::address;
use crate::simd::{Float, Simd, with_simd};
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

impl ComplexOps for Cpu {
    fn copy_times_i(&self, from: View<'_>, to: View<'_>) -> Result<()> {
        self.copy_complex(from, to, true)
    }
}
