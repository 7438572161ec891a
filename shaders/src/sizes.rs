//! The sizes on which the shaders and their launchers must agree.

use orthant_core::backend::program::SLOTS;
use orthant_core::backend::{Format, Real};

#[cfg(doc)]
use crate::Kernel;
use crate::Room;

/// The threads in a workgroup of a kernel that gives each thread its own elements.
pub const ELEMENTWISE_THREADS: usize = 256;

/// The threads in a workgroup of [`Kernel::QuantPrepare`]: few, so that its little work is spread wide.
pub const PREPARING_THREADS: usize = 32;
/// The threads in a workgroup of [`Kernel::QuantDecode`].
pub const DECODING_THREADS: usize = 64;

/// The threads in a workgroup that interprets a program. Their slots fill the memory that WebGPU promises it.
pub fn program_threads(real: Real) -> usize {
    Room::Kib16.bytes() / (SLOTS * 16 * real.format().bytes())
}

/// The threads in a workgroup of [`Kernel::Jacobi`].
pub const JACOBI_THREADS: usize = 32;
/// The threads in a workgroup of [`Kernel::Secular`].
pub const SECULAR_THREADS: usize = 64;

/// The workgroup memory of each [`Kernel::Jacobi`]. With less, more workgroups run at once.
pub const JACOBI_BYTES: [usize; 2] = [10 << 10, 16 << 10];

/// The quads of columns that such a workgroup holds.
pub fn jacobi_quads(real: Real, bytes: usize) -> usize {
    (bytes - 1024) / (4 * real.format().bytes())
}

/// The largest order that [`Kernel::Condense`] holds.
pub fn condensed_order(format: Format) -> usize {
    match format.bytes() {
        4 => 62,
        8 => 43,
        _ => 30,
    }
}

/// The widths of [`Kernel::LuRows`]. Its workgroup's memory holds a row for each thread.
pub fn row_widths(format: Format) -> &'static [usize] {
    if format == Format::C64 { &[8, 16] } else { &[8, 16, 32] }
}

/// The elements in a quad: four reals, or two complex numbers.
pub fn pack_len(format: Format) -> usize {
    4 / format.parts()
}

/// The most rows, and the most columns, of [`Kernel::QrTiny`].
pub const TINY_QR: usize = 8;

/// The most columns of [`Kernel::FactorCyclic`] for LU and Cholesky, and the most rows of a whole matrix.
pub const CYCLIC_ORDER: usize = 128;
/// The rows below a panel's square that each of its workgroups but the first takes.
pub const CYCLIC_ROWS_BELOW: usize = 32;
/// Its most rows and columns for QR.
pub const CYCLIC_TILE: [usize; 2] = [256, 64];

/// The rows that one dispatch of [`Kernel::Chain`] solves.
pub const CHAIN_LINK: usize = 256;
/// The other rows that a workgroup updates at a time.
pub const CHAIN_TILE_ROWS: usize = 32;

/// The columns that a workgroup of [`Kernel::FactorStrips`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Strip {
    /// How many.
    pub width: usize,
    /// A thread's quads of each.
    pub quads: usize,
}

impl Strip {
    /// From the shortest. No thread has more than 128 elements.
    pub const ALL: [Self; 3] =
        [Self { width: 8, quads: 1 }, Self { width: 8, quads: 4 }, Self { width: 4, quads: 8 }];
    pub(crate) const THREADS: usize = 256;

    /// Its most rows.
    pub fn rows(self) -> usize {
        4 * self.quads * Self::THREADS
    }
}
