//! How the GPU backends run a few rows against quantised weights. Everything here depends only on its arguments.
//!
//! One kernel prepares A, and another multiplies. With one row, each workgroup may prepare it for itself instead, which
//! saves a launch. A thread group shares four columns, and
//! its threads take the quantised groups of those columns in turn. A *prepared* row of A is *planes* of 16 bytes
//! for each group, so that neighbouring threads read neighbouring memory. As it is, a group is eight planes of four
//! `f32`s. Rounded, it is two planes of signed bytes and one that holds their scale, and the sum of each half.

use crate::backend::Format;
use crate::backend::quant::{GROUP, Quant, QuantOp};
use crate::gpu::tiling::{GEMV_ROWS, GEMV_THREADS, Gpu};

/// The kernel that multiplies, with all that is fixed when it is compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QuantGemv {
    /// The weights' format.
    pub quant: Quant,
    /// The most rows of A that a thread group takes.
    pub rows: usize,
    /// Whether A is rounded to 8 bits.
    pub is_rounded: bool,
}

/// The kernel and its grid.
#[derive(Clone, Copy, Debug)]
pub struct QuantLaunch {
    /// What runs.
    pub kernel: QuantGemv,
    /// The size of a thread group, which is a power of two.
    pub group_threads: usize,
    /// How many workgroups. Those for the same columns and different rows are neighbours.
    pub workgroups: usize,
}

impl QuantGemv {
    /// The rows that a thread group can take, from the fewest.
    fn row_counts(is_rounded: bool) -> &'static [usize] {
        if is_rounded { &[1, 2, 4, 8] } else { &[1, 4] }
    }

    /// Every kernel that [`choose`] can give.
    pub fn all() -> impl Iterator<Item = Self> {
        let kinds =
            Quant::ALL.into_iter().flat_map(|quant| [false, true].map(|is_rounded| (quant, is_rounded)));
        kinds.filter(|(quant, is_rounded)| !(*is_rounded && quant.spec().is_e4m3)).flat_map(
            |(quant, is_rounded)| {
                Self::row_counts(is_rounded).iter().map(move |&rows| Self { quant, rows, is_rounded })
            },
        )
    }
}

/// The 16-byte planes of a prepared group.
pub fn planes(is_rounded: bool) -> usize {
    if is_rounded { 3 } else { 8 }
}

/// The shape of the prepared A, in words, if `op` has few enough rows and that takes at most `bytes`.
pub fn prepared_shape(op: &QuantOp<'_>, bytes: usize) -> Option<[usize; 3]> {
    let [batch, m, k] = op.product.a.view.shape;
    let shape = [batch, m, k / GROUP * 4 * planes(op.may_round_to_bytes())];
    (m <= GEMV_ROWS && Format::F32.bytes_of(shape) <= bytes).then_some(shape)
}

/// The launch for `op`, with a kernel for at least `least_rows`.
pub fn choose(op: &QuantOp<'_>, gpu: &Gpu, least_rows: usize) -> QuantLaunch {
    let ([batch, m, n], is_rounded) = (op.product.out.shape, op.may_round_to_bytes());
    let counts = QuantGemv::row_counts(is_rounded);
    let rows =
        counts.iter().copied().find(|&rows| rows >= m.max(least_rows)).unwrap_or(counts[counts.len() - 1]);
    let (thread_groups, groups) = (batch * n.div_ceil(4), op.weights.shape[2] / GROUP);
    // Larger thread groups take longer to add up, and are for filling the device.
    let group_threads =
        (gpu.sms * 1024 / thread_groups).next_power_of_two().clamp(16, GEMV_THREADS).min(1 << groups.ilog2());
    QuantLaunch {
        kernel: QuantGemv { quant: op.weights.quant, rows, is_rounded },
        group_threads,
        workgroups: thread_groups.div_ceil(GEMV_THREADS / group_threads) * m.div_ceil(rows),
    }
}
