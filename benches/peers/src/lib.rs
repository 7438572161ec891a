//! faer, OpenBLAS, ggml, cuBLAS and cuSOLVER behind plain interfaces, for timing.
//!
//! It doesn't depend on Orthant, so a change there doesn't rebuild faer. The C libraries are loaded
//! at run time.

pub mod cublas;
pub mod cuda;
pub mod cusolver;
pub mod faer;
pub mod gated;
pub mod ggml;
pub mod lapack;
mod library;
pub mod openblas;
pub mod spectral;

/// An element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Kind {
    F16,
    Bf16,
    F32,
    F64,
    C32,
    C64,
}

impl Kind {
    /// The size of an element.
    pub fn bytes(self) -> usize {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 | Self::C32 => 8,
            Self::C64 => 16,
        }
    }

    /// Whether an element has two parts.
    pub fn is_complex(self) -> bool {
        self.real() != self
    }

    /// The type of a real part.
    pub fn real(self) -> Self {
        match self {
            Self::C32 => Self::F32,
            Self::C64 => Self::F64,
            real => real,
        }
    }

    /// The letter of its routines in BLAS and LAPACK.
    fn letter(self) -> char {
        match self {
            Self::F16 | Self::Bf16 | Self::F32 => 's',
            Self::F64 => 'd',
            Self::C32 => 'c',
            Self::C64 => 'z',
        }
    }

    /// The bits of a scale of 1, with room for an imaginary part of 0.
    fn one(self) -> Scale {
        Scale([if self.real() == Self::F64 { 1f64.to_bits() } else { 1f32.to_bits().into() }, 0])
    }
}

/// An alpha or a beta of any type.
#[repr(C, align(16))]
struct Scale([u64; 2]);

/// `C = A·B` for each matrix of a batch. All are row-major with no gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Product {
    /// The type of all three.
    pub kind: Kind,
    /// The number of products.
    pub batch: usize,
    /// m, k and n.
    pub size: [usize; 3],
    /// Whether A is stored as [k, m], and B as [n, k].
    pub transposed: [bool; 2],
    /// Whether `f32` inputs may be rounded to tf32.
    pub is_fast: bool,
}

impl Product {
    /// The elements in one matrix of A, of B and of C.
    #[inline]
    pub fn lens(&self) -> [usize; 3] {
        let [m, k, n] = self.size;
        [m * k, k * n, m * n]
    }

    /// The lengths of the stored rows of A and of B.
    fn row_lens(&self) -> [i32; 2] {
        let [m, k, n] = self.size.map(|len| len as i32);
        [if self.transposed[0] { m } else { k }, if self.transposed[1] { k } else { n }]
    }

    /// The matrices of each product in turn. It doesn't divide, which takes as long as a tiny product does.
    #[inline(always)]
    fn each<'a, T: bytemuck::Pod>(
        &self,
        a: &'a [u8],
        b: &'a [u8],
        c: &'a mut [u8],
    ) -> impl Iterator<Item = ((&'a [T], &'a [T]), &'a mut [T])> {
        let [a_len, b_len, c_len] = self.lens();
        let (mut a, mut b, mut c) =
            (bytemuck::cast_slice(a), bytemuck::cast_slice(b), bytemuck::cast_slice_mut(c));
        std::iter::from_fn(move || {
            Some(((a.split_off(..a_len)?, b.split_off(..b_len)?), c.split_off_mut(..c_len)?))
        })
    }
}

/// A factorization.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Method {
    Lu,
    Cholesky,
    Qr,
}

/// The factorization of each matrix of a batch. Peers get them column-major with no gaps, and work in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Factoring {
    /// Which one.
    pub method: Method,
    /// It has 32 bits or more.
    pub kind: Kind,
    /// The number of matrices.
    pub batch: usize,
    /// Rows, and no more columns. Only QR has fewer.
    pub size: [usize; 2],
}

/// A routine on the CPU that factors matrices of one size. Its methods take any number of them.
pub trait Factorizer<T>: Sync {
    /// The elements that it keeps beside each matrix.
    fn extra_len(&self) -> usize;

    /// Replaces the matrices with their factors.
    fn factor(&self, matrices: &mut [T], extras: &mut [T]);

    /// Replaces the top of each matrix's `cols` right-hand sides with their solutions.
    fn solve(&self, factors: &[T], extras: &[T], cols: usize, sides: &mut [T]);
}

/// `f32`, `f64`, or a complex number of either.
pub trait Field: ::faer::traits::ComplexField + bytemuck::Pod {
    /// faer's routine, compiled here so that its callers needn't.
    fn faer(factoring: Factoring, threads: usize) -> Box<dyn Factorizer<Self>>;

    /// Likewise, for eigenvalues or singular values.
    fn faer_spectral(problem: spectral::Problem, threads: usize) -> spectral::Routine<Self>;
}

macro_rules! field {
    ($($type:ty),+) => {$(
        impl Field for $type {
            fn faer(factoring: Factoring, threads: usize) -> Box<dyn Factorizer<Self>> {
                Box::new(faer::Faer::new::<Self>(factoring, threads))
            }

            fn faer_spectral(problem: spectral::Problem, threads: usize) -> spectral::Routine<Self> {
                spectral::by_faer(problem, faer::parallelism(threads))
            }
        }
    )+};
}
field!(f32, f64, num_complex::Complex32, num_complex::Complex64);
