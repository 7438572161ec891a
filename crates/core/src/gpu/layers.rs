//! The plans and the parameters of the layers' kernels.

use bytemuck::{Pod, Zeroable};

use crate::backend::layers::{AttentionOp, AttentionTasks, NormaliseOp};
use crate::backend::{Format, Real, View};
use crate::gpu::params::kernel_params;

/// The formats that the kernels load whole quads of.
pub const FORMATS: [Format; 3] = [Format::F32, Format::F16, Format::Bf16];
/// The threads of attention on ordinary cores, and the keys that they take at once.
pub const ATTENDING_THREADS: usize = 128;
/// The widest head.
pub const MOST_HEAD_WIDTH: usize = 256;
/// The threads of a workgroup that normalises rows.
pub const NORMALISING_THREADS: usize = 256;
/// The quads of a row that each of them holds.
pub const NORMALISED_QUADS: usize = 8;

kernel_params! {
    /// An [`AttentionOp`]'s sizes, and its [`AttentionTasks`].
    #[derive(Pod, Zeroable)]
    pub struct AttentionShape {
        groups: u32,
        sharing: u32,
        queries: u32,
        keys: u32,
        width: u32,
        value_width: u32,
        /// A query sees a key if the key's number less its own lies from this to `highest`.
        lowest: i32,
        highest: i32,
        tiles: u32,
        slices: u32,
        first_key: u32,
        keys_per_slice: u32,
        /// The power of two that covers the quads of a value.
        lanes: u32,
        /// The bits of an `f32`.
        scale: u32,
        /// The tasks of one launch.
        first_task: u32,
        end_task: u32,
    }
}

fn is_quads(view: &View<'_>) -> bool {
    view.format.real() == Real::F32 && view.cols().is_multiple_of(4) && view.has_rows_aligned_to(4)
}

/// Whether the kernel for ordinary cores can take `op`.
pub fn can_attend(op: &AttentionOp<'_>) -> bool {
    let (k, v) = (op.k.view, op.v.view);
    [k, v].iter().all(|view| is_quads(view) && view.cols() <= MOST_HEAD_WIDTH)
        && k.format == v.format
        && k.rows().max(op.out.batch().saturating_mul(op.out.rows())) < 1 << 30
}

impl AttentionShape {
    /// For a launch of all the tasks.
    pub fn new(op: &AttentionOp<'_>, tasks: AttentionTasks) -> Self {
        let ([groups, keys, width], [_, queries, value_width]) = (op.k.view.shape, op.out.shape);
        let [lowest, highest] =
            op.visible.clamped().map(|diagonal| diagonal.clamp(-(queries as i32), keys as i32));
        Self {
            groups: groups as u32,
            sharing: op.sharing() as u32,
            queries: queries as u32,
            keys: keys as u32,
            width: width as u32,
            value_width: value_width as u32,
            lowest,
            highest,
            tiles: tasks.tiles as u32,
            slices: tasks.slices as u32,
            first_key: tasks.first_key as u32,
            keys_per_slice: tasks.keys_per_slice as u32,
            lanes: (value_width / 4).next_power_of_two() as u32,
            scale: (op.scale as f32).to_bits(),
            first_task: 0,
            end_task: (groups * tasks.tiles * tasks.slices) as u32,
        }
    }

    /// The rows of all heads.
    pub fn rows(&self) -> usize {
        (self.groups * self.sharing * self.queries) as usize
    }

    /// The `f32`s that wait for the merge: for each row and slice, its sums and then a quad that starts with its largest
    /// score and its total weight.
    pub fn partials(&self) -> Option<[usize; 3]> {
        (self.slices > 1).then_some([self.rows(), self.slices as usize, self.value_width as usize + 4])
    }
}

/// The threads that share a row of `op`, a power of two, unless the kernel can't take it.
pub fn normalising_threads(op: &NormaliseOp<'_>, sms: usize) -> Option<usize> {
    let (rows, quads) = (op.out.batch().saturating_mul(op.out.rows()), op.out.cols() / 4);
    let fits = quads <= NORMALISING_THREADS * NORMALISED_QUADS && rows < 1 << 30;
    // A few rows wait for latency, so each takes all the threads that it can use.
    let each = if rows < sms.saturating_mul(4) { 1 } else { NORMALISED_QUADS };
    (fits && is_quads(&op.x.view) && is_quads(&op.out))
        .then(|| quads.div_ceil(each).next_power_of_two().min(NORMALISING_THREADS))
}
