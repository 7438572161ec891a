//! faer, OpenBLAS, cuBLAS and cuSOLVER behind plain interfaces, for timing.
//!
//! It doesn't depend on Orthant, so a change there doesn't rebuild faer. The C libraries are loaded
//! at run time.

pub mod cublas;
pub mod cuda;
pub mod faer;
mod library;
pub mod openblas;

/// An element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Kind {
    F16,
    Bf16,
    F32,
    F64,
}

impl Kind {
    /// The size of an element.
    pub fn bytes(self) -> usize {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }
}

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
}

impl Product {
    /// The elements in one matrix of A, of B and of C.
    pub fn lens(&self) -> [usize; 3] {
        let [m, k, n] = self.size;
        [m * k, k * n, m * n]
    }

    /// The lengths of the stored rows of A and of B.
    fn row_lens(&self) -> [i32; 2] {
        let [m, k, n] = self.size.map(|len| len as i32);
        [if self.transposed[0] { m } else { k }, if self.transposed[1] { k } else { n }]
    }

    /// The matrices of each product in turn.
    fn each<'a, T: bytemuck::Pod>(
        &self,
        a: &'a [u8],
        b: &'a [u8],
        c: &'a mut [u8],
    ) -> impl Iterator<Item = ((&'a [T], &'a [T]), &'a mut [T])> {
        let [a_len, b_len, c_len] = self.lens();
        let inputs =
            bytemuck::cast_slice(a).chunks_exact(a_len).zip(bytemuck::cast_slice(b).chunks_exact(b_len));
        inputs.zip(bytemuck::cast_slice_mut(c).chunks_exact_mut(c_len))
    }
}
