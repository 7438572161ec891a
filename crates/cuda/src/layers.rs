//! Plans and launches attention, softmax, norms and rotary embeddings.

use orthant_core::backend::layers::{AttentionOp, LayerOps, Normalisation, NormaliseOp, RopeOp};
use orthant_core::backend::{Format, Real, View};
use orthant_core::gpu::layers::{
    ATTENDING_THREADS, AttentionShape, MOST_HEAD_WIDTH, NORMALISED_QUADS, NORMALISING_THREADS, can_attend,
    normalising_threads,
};
use orthant_core::gpu::params::{Params, Pointer, kernel_params};

use crate::Result;
use crate::backend::Cuda;
use crate::driver::{Card, Grid, Start, TensorMap};
use crate::kernel::{ELEMENTWISE_THREADS, Kernel, Recipe};
use crate::launcher::{Slot, WORKSPACE_BYTES};
use crate::params::{Operand, address};

/// The packed rows of attention on ordinary cores.
const ROWS: [usize; 2] = [4, 16];
/// What tensor cores pad a head to.
const WIDTHS: [usize; 4] = [64, 96, 128, 256];
/// `KEYS` in `layers/attention_mma.cu`.
const MMA_KEYS: usize = 64;
/// `HEIGHT`, `KEYS` and `WIDTH` in `layers/attention_hopper.cu`.
const HOPPER_EDGE: usize = 128;
const HOPPER_STAGES: usize = 6;
/// How far ahead a norm prefetches: about what an SM's blocks hold at once.
const PREFETCHED_BYTES_PER_SM: usize = 64 << 10;

kernel_params! {
    pub struct AttentionParams {
        q: Operand,
        k: Operand,
        v: Operand,
        mask: Operand,
        out: Operand,
        partials: Pointer,
        shape: AttentionShape,
    }

    pub struct HopperAttentionParams {
        k: TensorMap,
        v: TensorMap,
        attention: AttentionParams,
    }

    pub struct NormaliseParams {
        x: Operand,
        weight: Operand,
        bias: Operand,
        out: Operand,
        kind: u32,
        /// The bits of an `f32`.
        root_eps: u32,
        all_rows: u32,
        rows: u32,
        quads: u32,
        group_threads: u32,
        /// From a row to the one that is prefetched with it.
        rows_ahead: u32,
    }

    pub struct RopeParams {
        x: Operand,
        cos: Operand,
        sin: Operand,
        out: Operand,
        len: u32,
        rows: u32,
        cols: u32,
        pairs: u32,
        is_interleaved: u32,
    }
}

/// One variant of a layer's kernel. A format is that of the keys, or of the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum LayerKernel {
    Attention { format: Format, rows: usize },
    AttentionMma { format: Format, width: usize, patches: usize },
    AttentionHopper(Format),
    Merge,
    Normalise(Format),
    Rope,
}

impl LayerKernel {
    /// Every kernel that a plan can give.
    #[cfg(feature = "internals")]
    pub fn all() -> Vec<Self> {
        let mut all = vec![Self::Merge, Self::Rope];
        for format in orthant_core::gpu::layers::FORMATS {
            all.push(Self::Normalise(format));
            all.extend(format.is_half().then_some(Self::AttentionHopper(format)));
            all.extend(ROWS.map(|rows| Self::Attention { format, rows }));
            for width in WIDTHS.into_iter().filter(|_| format.is_half()) {
                all.extend((1..=most_patches(width)).map(|patches| Self::AttentionMma {
                    format,
                    width,
                    patches,
                }));
            }
        }
        all
    }

    /// Of attention. On Hopper, two warpgroups multiply and one hands them its registers.
    fn threads(self) -> usize {
        if matches!(self, Self::AttentionHopper(_)) { 384 } else { ATTENDING_THREADS }
    }

    /// Beyond what the kernel declares.
    fn shared_bytes(self) -> usize {
        match self {
            Self::AttentionMma { width, patches, .. } => (64 * patches + 2 * MMA_KEYS) * (width + 8) * 2,
            Self::AttentionHopper(_) => HOPPER_STAGES * 2 * HOPPER_EDGE * HOPPER_EDGE + 1280,
            _ => 0,
        }
    }

    pub(crate) fn recipe(self) -> Recipe {
        let number = |name, value: usize| (name, value.to_string());
        let (file, entry, params, threads, definitions) = match self {
            Self::Attention { format, rows } => {
                let own = vec![
                    ("STORED", format.name().into()),
                    number("ROWS", rows),
                    number("MOST_WIDTH", MOST_HEAD_WIDTH),
                ];
                ("layers/attention.cu", "attention", AttentionParams::LAYOUT, ATTENDING_THREADS, own)
            }
            Self::AttentionMma { format, width, patches } => {
                let sizes = [
                    number("BLOCKS_PER_SM", blocks_per_sm(width, patches)),
                    number("WIDTH", width),
                    number("PATCHES", patches),
                    number("SHARED_BYTES", self.shared_bytes()),
                ];
                let own = sizes.into_iter().chain([("INPUT", format.name().into())]).collect();
                ("layers/attention_mma.cu", "attention_mma", AttentionParams::LAYOUT, ATTENDING_THREADS, own)
            }
            Self::AttentionHopper(format) => {
                let sizes = [
                    number("WIDTH", HOPPER_EDGE),
                    number("STAGES", HOPPER_STAGES),
                    number("SHARED_BYTES", self.shared_bytes()),
                    number("CLUSTER", 1),
                    number("IS_TF32", 0),
                ];
                let own = sizes.into_iter().chain([("INPUT", format.name().into())]).collect();
                (
                    "layers/attention_hopper.cu",
                    "attention_hopper",
                    HopperAttentionParams::LAYOUT,
                    self.threads(),
                    own,
                )
            }
            Self::Merge => ("layers/merge.cu", "merge", AttentionParams::LAYOUT, ELEMENTWISE_THREADS, vec![]),
            Self::Normalise(format) => {
                let kinds = ("NORMALISATIONS", Normalisation::NAMES.join(","));
                let own = vec![("STORED", format.name().into()), number("QUADS", NORMALISED_QUADS), kinds];
                ("layers/normalise.cu", "normalise", NormaliseParams::LAYOUT, NORMALISING_THREADS, own)
            }
            Self::Rope => ("layers/rope.cu", "rope", RopeParams::LAYOUT, ELEMENTWISE_THREADS, vec![]),
        };
        Recipe { file, entry, params, threads, definitions }
    }
}

/// The sums of more would not fit a thread's registers.
fn most_patches(width: usize) -> usize {
    if width <= 128 { 2 } else { 1 }
}

/// As many as their registers allow.
fn blocks_per_sm(width: usize, patches: usize) -> usize {
    if patches == 1 && width <= 128 { 3 } else { 2 }
}

fn plan(op: &AttentionOp<'_>, card: &Card) -> (LayerKernel, AttentionShape) {
    let (format, views, rows) = (op.k.view.format, [op.q.view, op.k.view, op.v.view], op.packed_rows());
    let suits_mma = (card.capability >= 80 && format.is_half())
        && views.iter().all(|view| {
            view.format == format && view.cols().is_multiple_of(8) && view.has_rows_aligned_to(8)
        });
    let width = WIDTHS
        .into_iter()
        .find(|&width| views.iter().all(|view| view.cols() <= width))
        .unwrap_or(MOST_HEAD_WIDTH);
    let is_tall = op.mask.is_none() && rows / 128 * op.k.view.batch() >= card.sms;
    let patches = if is_tall { most_patches(width) } else { 1 };
    let mma = LayerKernel::AttentionMma { format, width, patches };
    let suits_tma = |view: &View<'_>| {
        view.strides[1] >= view.cols() as isize && (view.batch() == 1 || view.strides[0] > 0)
    };
    let suits_hopper = (suits_mma && card.capability == 90 && op.mask.is_none())
        && (65..=HOPPER_EDGE).contains(&width)
        && rows.min(op.k.view.rows()) >= HOPPER_EDGE
        && views[1..].iter().all(suits_tma);
    let (kernel, height, keys, blocks_per_sm) = if suits_hopper {
        (LayerKernel::AttentionHopper(format), HOPPER_EDGE, 2 * HOPPER_EDGE, 1)
    } else if suits_mma && mma.shared_bytes() <= card.shared_bytes {
        (mma, 64 * patches, 2 * MMA_KEYS, blocks_per_sm(width, patches))
    } else {
        let rows = ROWS[usize::from(rows > 2 * ROWS[0])];
        (LayerKernel::Attention { format, rows }, rows, ATTENDING_THREADS, 6)
    };
    let room = WORKSPACE_BYTES / (height * (op.out.cols() + 4) * size_of::<f32>());
    (
        kernel,
        AttentionShape::new(
            op,
            op.tasks(height, keys..1 << 29, card.sms.saturating_mul(blocks_per_sm).min(room)),
        ),
    )
}

impl LayerOps for Cuda {
    fn try_attention(&self, op: &AttentionOp<'_>) -> Option<Result<()>> {
        let (kernel, shape) = can_attend(op).then(|| plan(op, &self.card))?;
        let AttentionOp { q, k, v, mask, out, scale: _, visible: _ } = *op;
        Some(self.record(|launcher| {
            let partials = shape
                .partials()
                .map(|shape| launcher.workspace(Slot::SplitK, Format::F32.bytes_of(shape)))
                .transpose()?;
            let params = AttentionParams {
                q: q.into(),
                k: k.into(),
                v: v.into(),
                mask: mask.into(),
                out: out.into(),
                partials: partials.as_ref().map_or(0, |partials| partials.address()).into(),
                shape,
            };
            let grid = Grid {
                blocks: shape.end_task as usize,
                threads: kernel.threads(),
                shared_bytes: kernel.shared_bytes(),
                start: Start::ProgrammaticDependent,
            };
            let map_of = |view: View<'_>| {
                let strides = [view.strides[0], view.strides[1]];
                launcher.context.tensor_map(address(&view), view.format, view.shape, strides, 64, false)
            };
            let maps = match kernel {
                LayerKernel::AttentionHopper(_) => Some([map_of(k.view)?, map_of(v.view)?]),
                _ => None,
            };
            // SAFETY: the kernel was planned for these views, and the workspace holds the slices' sums.
            unsafe {
                match maps.map(|[k, v]| HopperAttentionParams { k, v, attention: params }) {
                    Some(params) => launcher.launch_grid(Kernel::Layer(kernel), &grid, &params),
                    None => launcher.launch_grid(Kernel::Layer(kernel), &grid, &params),
                }?;
                partials.map_or(Ok(()), |_| {
                    launcher.launch(Kernel::Layer(LayerKernel::Merge), shape.rows(), &params)
                })
            }
        }))
    }

    fn try_normalise(&self, op: &NormaliseOp<'_>) -> Option<Result<()>> {
        let (NormaliseOp { kind, x, weight, bias, eps, out }, group_threads) =
            (*op, normalising_threads(op, self.card.sms)?);
        let params = NormaliseParams {
            x: x.into(),
            weight: weight.into(),
            bias: bias.into(),
            out: out.into(),
            kind: kind as u32,
            root_eps: (eps.sqrt() as f32).to_bits(),
            all_rows: (out.batch() * out.rows()) as u32,
            rows: out.rows() as u32,
            quads: (out.cols() / 4) as u32,
            group_threads: group_threads as u32,
            rows_ahead: (PREFETCHED_BYTES_PER_SM.saturating_mul(self.card.sms)
                / (out.cols() * x.view.format.bytes()))
            .min(1 << 30) as u32,
        };
        let blocks = (out.batch() * out.rows()).div_ceil(NORMALISING_THREADS / group_threads);
        let kernel = Kernel::Layer(LayerKernel::Normalise(x.view.format));
        // SAFETY: the plan has checked what the kernel assumes.
        Some(self.launcher().and_then(|mut launcher| unsafe { launcher.launch(kernel, blocks, &params) }))
    }

    fn try_rope(&self, op: &RopeOp<'_>) -> Option<Result<()>> {
        let RopeOp { x, cos, sin, is_interleaved, out } = *op;
        let params = RopeParams {
            x: x.into(),
            cos: cos.into(),
            sin: sin.into(),
            out: out.into(),
            len: out.len() as u32,
            rows: out.rows() as u32,
            cols: out.cols() as u32,
            pairs: cos.view.cols() as u32,
            is_interleaved: is_interleaved.into(),
        };
        (out.format.real() == Real::F32 && out.len() < 1 << 31).then(|| {
            // SAFETY: these are the kernel's parameters, from checked views.
            unsafe {
                self.launcher()?.launch(
                    Kernel::Layer(LayerKernel::Rope),
                    out.len().div_ceil(ELEMENTWISE_THREADS),
                    &params,
                )
            }
        })
    }
}
