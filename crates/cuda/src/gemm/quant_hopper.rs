//! Many rows against quantised weights on Hopper, whose tensor cores take them from registers as they are decoded.

use orthant_core::backend::quant::{Decoded, Quant, QuantOp};
use orthant_core::backend::{Allocation, Format, GemmOp, View};
use orthant_core::gpu::tiling;
use orthant_core::gpu::tiling::GEMV_ROWS;

use super::params::{GemmParams, Guard, PermuteParams, QuantHopperParams};
use super::plan::{self, REPACKED_BYTES};
use crate::Result;
use crate::driver::{Card, Grid, Start};
use crate::kernel::{ELEMENTWISE_THREADS, Kernel};
use crate::launcher::{Launcher, Slot};
use crate::params::{Operand, address};

/// `COLUMNS` in `quant/hopper.cu`.
const COLUMNS: usize = 128;
/// The steps of k that `quant/permute.cu` orders among themselves.
const CHUNK: usize = 128;
/// `SPAN` in `quant/hopper.cu`.
const SPAN: usize = 256;

/// The kernel, with all that is fixed when it is compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QuantHopper {
    /// The weights' format.
    pub quant: Quant,
    /// In 16 bits.
    pub decoded: Decoded,
    /// A tile's rows.
    pub rows: usize,
}

impl QuantHopper {
    /// Two warpgroups multiply, and one hands them its registers.
    pub const THREADS: usize = 384;

    /// The rows that a tile can have, each with the clocks of a step of k. Decoding bounds the lowest.
    fn tiles(is_split: bool) -> impl Iterator<Item = (usize, f64)> {
        if is_split { &[(256, 44.0)][..] } else { &[(64, 11.5), (256, 23.0)] }.iter().copied()
    }

    /// Every kernel that the plan can give.
    #[cfg(feature = "internals")]
    pub fn all() -> impl Iterator<Item = Self> {
        let kinds = Quant::ALL.into_iter().flat_map(|quant| [(quant, Format::F16), (quant, Format::Bf16)]);
        let kinds = kinds
            .flat_map(|(quant, format)| [false, true].map(|is_split| (quant, Decoded { format, is_split })));
        kinds.filter(|(quant, decoded)| !decoded.is_split || quant.spec().can_split(decoded.format)).flat_map(
            |(quant, decoded)| {
                Self::tiles(decoded.is_split).map(move |(rows, _)| Self { quant, decoded, rows })
            },
        )
    }

    /// A block's shared memory: four stages, a patch for each warp, and room to align them.
    pub fn shared_bytes(&self) -> usize {
        4 * self.rows * 128 + COLUMNS * 160 + 1280
    }
}

/// A kernel and its split-K slices.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    kernel: QuantHopper,
    k_per_slice: usize,
    tiles: usize,
}

fn permuted_shape(op: &QuantOp<'_>) -> [usize; 3] {
    let [batch, m, k] = op.product.a.view.shape;
    [batch, m, k.next_multiple_of(CHUNK)]
}

/// The plan for `op`, unless it is better off with decoded panels.
pub fn choose(op: &QuantOp<'_>, decoded: Decoded, card: &Card) -> Option<Plan> {
    let (gpu, format) = (&plan::gpu(card), decoded.format);
    let [batch, m, n, k] = op.product.dimensions();
    // A panel's decoding is shared by all the rows, and its product can be transposed to suit the output.
    let most_rows = if op.product.out.runs_along_rows() { 2048 } else { 256 };
    if card.capability != 90
        || format.bytes() != 2
        || !(GEMV_ROWS + 1..=most_rows).contains(&m)
        || format.bytes_of(permuted_shape(op)) > REPACKED_BYTES
    {
        return None;
    }
    let max_split_k = tiling::max_split_k(&op.product, gpu).clamp(1, 16);
    let plans = QuantHopper::tiles(decoded.is_split).flat_map(|(rows, step)| {
        (1..=max_split_k).map(move |wanted| {
            let k_per_slice = k.div_ceil(wanted).next_multiple_of(SPAN);
            let split_k = k.div_ceil(k_per_slice);
            let tiles = batch * split_k * m.div_ceil(rows) * n.div_ceil(COLUMNS);
            let tile_clocks = step * k_per_slice.min(k) as f64 + 24.0 * rows as f64;
            let finishing = 4000.0 + (split_k * op.product.out.len()) as f64 * 0.5 / gpu.sms as f64;
            let clocks =
                tiles.div_ceil(gpu.sms) as f64 * tile_clocks + if split_k > 1 { finishing } else { 0.0 };
            (
                clocks,
                Plan { kernel: QuantHopper { quant: op.weights.quant, decoded, rows }, k_per_slice, tiles },
            )
        })
    });
    plans.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, plan)| plan)
}

impl Launcher {
    pub(super) fn quant_hopper(&mut self, op: &QuantOp<'_>, plan: Plan) -> Result<()> {
        let (Plan { kernel, k_per_slice, tiles }, format) = (plan, plan.kernel.decoded.format);
        let product = &GemmOp { epilogue: kernel.decoded.epilogue(&op.product), ..op.product };
        let ([batch, m, k], [codes, scales], shape) = (product.a.view.shape, op.stored(), permuted_shape(op));
        let workspace = self.workspace(Slot::A, format.bytes_of(shape))?;
        let permuted = View::dense(workspace.memory(), format, shape);
        let permuting = PermuteParams {
            a: product.a.view.into(),
            permuted: address(&permuted).into(),
            all_rows: (batch * m) as u32,
            rows: m as u32,
            k: k as u32,
            is_f16: (format == Format::F16).into(),
        };
        let blocks = (permuted.len() / 4).div_ceil(ELEMENTWISE_THREADS);
        // SAFETY: these are the kernel's parameters, and the workspace holds the permuted A.
        unsafe { self.launch(Kernel::QuantPermute, blocks, &permuting) }?;

        let maps = self.maps_of(&permuted, kernel.rows, false)?;
        let grid = Grid {
            blocks: tiles.min(self.card.sms),
            threads: QuantHopper::THREADS,
            shared_bytes: kernel.shared_bytes(),
            start: Start::ProgrammaticDependent,
        };
        self.with_split_k(
            product,
            (k.div_ceil(k_per_slice), k_per_slice),
            Guard::default(),
            |launcher, params| {
                let [a, b] = [product.a.map(|_| permuted), product.b.map(|_| codes)].map(Operand::from);
                let scales = product.b.map(|_| scales).into();
                let arguments = QuantHopperParams {
                    a: maps,
                    gemm: GemmParams { a, b, ..params },
                    scales,
                    tiles: tiles as u32,
                };
                // SAFETY: the kernel was planned for these views.
                unsafe { launcher.launch_grid(Kernel::QuantHopper(kernel), &grid, &arguments) }
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use std::ptr::NonNull;

    use orthant_core::backend::quant::Weights;
    use orthant_core::backend::{GemmOp, HostPointer, Memory};

    use super::*;
    use crate::launcher::WORKSPACE_BYTES;

    fn plan(capability: u32, format: Format, [m, k, n]: [usize; 3]) -> Option<Plan> {
        let view = |rows, cols| {
            View::dense(Memory::Host(HostPointer(NonNull::dangling())), Format::F32, [1, rows, cols])
        };
        let stored = view(n, k);
        let op = QuantOp {
            product: GemmOp::scaled(1.0, view(m, k), stored.t(), 0.0, view(m, n)),
            weights: Weights {
                quant: Quant::Q4_0,
                shape: stored.shape,
                codes: stored,
                scales: stored,
                f16_bound: 1.0,
            },
        };
        let card = Card { capability, sms: 132, ..Card::default() };
        choose(&op, Decoded { format, is_split: false }, &card)
    }

    #[test]
    fn only_hopper_takes_prompts_in_16_bits_whose_copy_fits() {
        let rows =
            |capability, format, m, k| plan(capability, format, [m, k, 14_336]).map(|plan| plan.kernel.rows);
        assert_eq!(
            [16, 17, 512, 4096].map(|m| rows(90, Format::Bf16, m, 4096)),
            [None, Some(64), Some(256), None]
        );
        assert_eq!(rows(80, Format::Bf16, 512, 4096), None);
        assert_eq!(rows(90, Format::F32, 512, 4096), None);
        assert_eq!(rows(90, Format::Bf16, 2048, 1 << 17), None);
    }

    #[test]
    fn split_k_slices_start_on_spans_and_keep_to_their_workspace() {
        for size @ [m, k, n] in [[17, 32, 1], [33, 14_368, 70], [2048, 65_536, 130], [100, 4096, 70_001]] {
            let Plan { k_per_slice, .. } = plan(90, Format::F16, size).unwrap();
            let split_k = k.div_ceil(k_per_slice);
            assert!(
                k_per_slice.is_multiple_of(SPAN) && (split_k == 1 || 4 * split_k * m * n <= WORKSPACE_BYTES)
            );
        }
    }
}
