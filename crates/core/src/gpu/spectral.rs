//! How the GPU backends give Jacobi's method and secular equations to threads.

use crate::backend::spectral::JacobiOp;

/// Past these, the reduction to tridiagonal form, or a QR first, is faster.
const MOST_ROWS: usize = 128;
const MOST_COLUMNS: usize = 48;

/// How a workgroup holds matrices for Jacobi's method: a thread for each pair of columns, and each column in packs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Players {
    /// The threads of one matrix.
    pub pairs: usize,
    /// The packs from one column to the next: W's, then V's, and one more if that makes an odd number, so that
    /// neighbouring columns use other banks.
    pub pitch: usize,
    /// The matrices of a workgroup.
    pub matrices: usize,
}

impl Players {
    /// For a workgroup of `threads` that has room for `packs` of `len` elements, if a matrix fits it.
    pub fn new(op: &JacobiOp<'_>, threads: usize, packs: usize, len: usize) -> Option<Self> {
        let [batch, m, n] = op.source.shape;
        let (pairs, pitch) = (n.div_ceil(2), (m.div_ceil(len) + n.div_ceil(len)) | 1);
        let matrices = (threads / pairs).min(packs / (2 * pairs * pitch)).min(batch);
        (m <= MOST_ROWS && n <= MOST_COLUMNS && matrices > 0).then_some(Self { pairs, pitch, matrices })
    }

    /// The packs that a workgroup uses.
    pub fn packs(&self) -> usize {
        self.matrices * 2 * self.pairs * self.pitch
    }
}

/// The threads that share each root of a secular equation with so many poles: a power of two, up to `most`.
pub fn threads_a_root([batch, _, poles]: [usize; 3], most: usize) -> usize {
    // Sharing costs a reduction, so it pays only for long sums, or where there are too few roots to fill a device.
    (poles / if batch * poles < 1 << 15 { 16 } else { 64 }).next_power_of_two().min(most)
}
