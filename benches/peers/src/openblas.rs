//! OpenBLAS, with 32-bit indices.

use std::ffi::{CStr, c_char};

use anyhow::{Context, Result};

use crate::library::{Library, function};
use crate::{Kind, Product};

const ROW_MAJOR: i32 = 101;

fn transpose(transposed: bool) -> i32 {
    if transposed { 112 } else { 111 }
}

/// Multiplies A, B and C, given as bytes.
pub type Multiply = Box<dyn Fn(&[u8], &[u8], &mut [u8]) + Sync>;

/// The library that `ORTHANT_OPENBLAS` names, or else the system's.
#[derive(Debug)]
pub struct OpenBlas(pub(crate) Library);

impl OpenBlas {
    /// Loads it.
    pub fn load() -> Result<Self> {
        let chosen = std::env::var("ORTHANT_OPENBLAS");
        let names =
            chosen.as_deref().map_or(vec!["libscipy_openblas.so", "libopenblas.so.0"], |path| vec![path]);
        let library = Library::load(&names)
            .context("set ORTHANT_OPENBLAS to the library in PyPI's scipy-openblas32")?;
        Ok(Self(library.with_prefix_if("scipy_", "cblas_sgemm")))
    }

    /// Its version, and the kernels that it chose.
    pub fn describe(&self) -> Result<String> {
        // SAFETY: it gives a static C string.
        Ok(unsafe { CStr::from_ptr(function!(self.0, "openblas_get_config", fn() -> *const c_char)()) }
            .to_string_lossy()
            .into())
    }

    /// Sets the threads for all later calls.
    pub fn set_threads(&self, threads: usize) -> Result<()> {
        // SAFETY: that is its type.
        unsafe { function!(self.0, "openblas_set_num_threads", fn(i32))(threads as i32) };
        Ok(())
    }

    /// A product of 32 bits or more, through GEMV if it has one row.
    pub fn multiply(&self, product: Product) -> Result<Multiply> {
        // A complex routine takes its scales by reference.
        match product.kind {
            Kind::F16 | Kind::Bf16 | Kind::F32 => self.typed::<f32, f32>(product, [1.0, 0.0]),
            Kind::F64 => self.typed::<f64, f64>(product, [1.0, 0.0]),
            Kind::C32 => self.typed::<[f32; 2], &[f32; 2]>(product, [&[1.0, 0.0], &[0.0; 2]]),
            Kind::C64 => self.typed::<[f64; 2], &[f64; 2]>(product, [&[1.0, 0.0], &[0.0; 2]]),
        }
    }

    fn typed<T: bytemuck::Pod, S: Copy + Sync + 'static>(
        &self,
        product: Product,
        [one, zero]: [S; 2],
    ) -> Result<Multiply> {
        let letter = product.kind.letter();
        let ([m, k, n], [a_row, b_row]) = (product.size.map(|len| len as i32), product.row_lens());
        let [a_transposed, b_transposed] = product.transposed;
        // SAFETY: those are their types, and `each` gives slices of the sizes that they are told.
        unsafe {
            let gemm = function!(
                self.0,
                &format!("cblas_{letter}gemm"),
                fn(i32, i32, i32, i32, i32, i32, S, *const T, i32, *const T, i32, S, *mut T, i32)
            );
            let gemv = function!(
                self.0,
                &format!("cblas_{letter}gemv"),
                fn(i32, i32, i32, i32, S, *const T, i32, *const T, i32, S, *mut T, i32)
            );
            Ok(Box::new(move |a, b, c| {
                for ((a, b), c) in product.each::<T>(a, b, c) {
                    let (a, b, c) = (a.as_ptr(), b.as_ptr(), c.as_mut_ptr());
                    if m == 1 {
                        gemv(
                            ROW_MAJOR,
                            transpose(!b_transposed),
                            if b_transposed { n } else { k },
                            b_row,
                            one,
                            b,
                            b_row,
                            a,
                            1,
                            zero,
                            c,
                            1,
                        );
                    } else {
                        gemm(
                            ROW_MAJOR,
                            transpose(a_transposed),
                            transpose(b_transposed),
                            m,
                            n,
                            k,
                            one,
                            a,
                            a_row,
                            b,
                            b_row,
                            zero,
                            c,
                            n,
                        );
                    }
                }
            }))
        }
    }
}
