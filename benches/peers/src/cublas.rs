//! cuBLAS, with tf32 off unless a product asks for it.

use std::ffi::c_void;

use anyhow::{Result, ensure};

use crate::cuda::{Buffer, Driver, call};
use crate::cusolver::named;
use crate::library::Library;
use crate::{Kind, Product, Scale};

/// A routine that can run a [`Product`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routine {
    /// `cublasGemmEx`, or its strided batched form.
    Gemm,
    /// `cublasSgemv` and its kin.
    Gemv,
}

impl Routine {
    /// Those that can run `product`.
    pub fn for_product(product: &Product) -> &'static [Self] {
        let is_gemv = product.size[0] == 1 && product.batch == 1 && product.kind.bytes() >= 4;
        if is_gemv { &[Self::Gemm, Self::Gemv] } else { &[Self::Gemm] }
    }
}

/// A handle on the default stream.
#[derive(Debug)]
pub struct Cublas {
    pub(crate) library: Library,
    pub(crate) handle: *mut c_void,
}

/// `cudaDataType`.
pub(crate) fn data_type(kind: Kind) -> i32 {
    match kind {
        Kind::F32 => 0,
        Kind::F64 => 1,
        Kind::F16 => 2,
        Kind::C32 => 4,
        Kind::C64 => 5,
        Kind::Bf16 => 14,
    }
}

impl Cublas {
    /// Loads it.
    pub fn open(_: &Driver) -> Result<Self> {
        let (library, mut handle) =
            (Library::load(&["libcublas.so.13", "libcublas.so.12"])?, std::ptr::null_mut());
        // SAFETY: that is its type, and the driver's context is current.
        unsafe { call!(library, "cublasCreate_v2", &mut handle => *mut *mut c_void)? };
        Ok(Self { library, handle })
    }

    /// Like `13.1.0`.
    pub fn version(&self) -> Result<String> {
        let mut version = 0;
        // SAFETY: that is its type.
        unsafe {
            call!(self.library, "cublasGetVersion_v2", self.handle => *mut c_void, &mut version => *mut i32)?
        };
        Ok(format!("{}.{}.{}", version / 10000, version / 100 % 100, version % 100))
    }

    /// Queues `product`. cuBLAS is column-major, so it gets the transposed one.
    pub fn multiply(&self, routine: Routine, product: &Product, [a, b, c]: [&Buffer<'_>; 3]) -> Result<()> {
        let sizes = product.lens().map(|len| len * product.batch * product.kind.bytes());
        ensure!(sizes == [a.bytes, b.bytes, c.bytes], "the buffers don't fit {product:?}");
        let ([m, k, n], [a_row, b_row]) = (product.size.map(|len| len as i32), product.row_lens());
        let ([a_len, b_len, c_len], [a_op, b_op]) =
            (product.lens().map(|len| len as i64), product.transposed.map(i32::from));
        let (data, is_f64) = (data_type(product.kind), product.kind.real() == Kind::F64);
        // CUBLAS_COMPUTE_64F; CUBLAS_COMPUTE_32F_FAST_TF32; and CUBLAS_COMPUTE_32F, which is never tf32 in the default math mode.
        let compute = if is_f64 {
            70
        } else if product.is_fast {
            77
        } else {
            68
        };
        let (one, zero) = (product.kind.one(), Scale([0; 2]));
        let Self { library, handle } = self;
        // SAFETY: those are their types, and the buffers have the sizes that they are told.
        unsafe {
            match routine {
                Routine::Gemv => call!(
                    library, &named(product.kind, "cublas?gemv_v2"), *handle => *mut c_void, b_op => i32,
                    b_row => i32, if b_op == 1 { n } else { k } => i32, &one => *const Scale, b.address => u64, b_row => i32,
                    a.address => u64, 1 => i32, &zero => *const Scale, c.address => u64, 1 => i32,
                ),
                Routine::Gemm if product.batch == 1 => call!(
                    library, "cublasGemmEx", *handle => *mut c_void, b_op => i32, a_op => i32, n => i32, m => i32, k => i32, &one => *const Scale,
                    b.address => u64, data => i32, b_row => i32, a.address => u64, data => i32, a_row => i32,
                    &zero => *const Scale, c.address => u64, data => i32, n => i32, compute => i32, -1 => i32,
                ),
                Routine::Gemm => call!(
                    library, "cublasGemmStridedBatchedEx", *handle => *mut c_void, b_op => i32, a_op => i32, n => i32, m => i32, k => i32, &one => *const Scale,
                    b.address => u64, data => i32, b_row => i32, b_len => i64, a.address => u64, data => i32, a_row => i32, a_len => i64,
                    &zero => *const Scale, c.address => u64, data => i32, n => i32, c_len => i64, product.batch as i32 => i32, compute => i32, -1 => i32,
                ),
            }
        }
    }
}
