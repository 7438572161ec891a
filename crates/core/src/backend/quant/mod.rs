//! Quantised weights as devices keep them, and the work on them.

mod layout;

use std::ops::Range;

pub use self::layout::{Factors, GROUP, Quant, Spec, Unit};
use crate::backend::{Epilogue, Format, GemmOp, View};
use crate::runtime::Pool;
use crate::{Result, f16};

/// Work on quantised weights.
pub trait QuantOps {
    /// The rows of each matrix lie in tiles of this many, or of the rest. Within a tile, each word of the
    /// codes and each half of the scales is followed by the next row's.
    fn tile_rows(&self) -> usize;

    /// Runs `op`, or gives `None` if it has no kernel for it.
    fn try_quant_gemm(&self, op: &QuantOp<'_>) -> Option<Result<()>>;

    /// Makes row `i` of `to`, one matrix, the weights of row `rows[i]`; or gives `None` if it has no kernel for that.
    fn try_decode_rows(&self, _weights: &Weights<'_>, _rows: &[usize], _to: View<'_>) -> Option<Result<()>> {
        None
    }

    /// The primitives from which core makes whatever those two decline. Only a backend that never declines has none.
    fn decode_ops(&self) -> Option<&dyn DecodeOps> {
        None
    }
}

/// Decoding into workspace, so that a dense product can take it from there.
pub trait DecodeOps {
    /// The sizes and formats that suit the device.
    fn decode_limits(&self) -> &DecodeLimits;

    /// The workspace for decoded weights and converted inputs.
    fn decode_pool(&self) -> &Pool;

    /// Starts a sequence. The device takes no other call until that is committed or dropped.
    fn sequence(&self) -> Result<Box<dyn Sequence<'_> + '_>>;
}

/// Steps that are queued together by [`commit`](Self::commit), or not at all. Each takes its workspace and
/// compiles its kernels as it is added, so none fails for those after an earlier one has written.
pub trait Sequence<'a> {
    /// Fills `to` with some rows of the weights. It is dense, starts whole rows into its storage, and is in
    /// `f32` or one of the [`fast_formats`](DecodeLimits::fast_formats).
    ///
    /// With a `split` format, `to` is in `f32`, and each of its elements takes the two parts that [`Decoded`] describes.
    fn decode(
        &mut self,
        weights: &Weights<'a>,
        rows: Range<usize>,
        to: View<'a>,
        split: Option<Format>,
    ) -> Result<()>;

    /// See [`MemoryOps::copy`](super::MemoryOps::copy).
    fn copy(&mut self, from: View<'a>, to: View<'a>) -> Result<()>;

    /// See [`GemmOps::gemm`](super::GemmOps::gemm).
    fn gemm(&mut self, op: &GemmOp<'a>) -> Result<()>;

    /// Queues the steps.
    fn commit(self: Box<Self>) -> Result<()>;
}

/// What core needs to know to cut weights into decoded panels.
#[derive(Clone, Copy, Debug)]
pub struct DecodeLimits {
    /// The most that a panel takes, and a converted piece of A. Each has at least one row.
    pub bytes: usize,
    /// The outputs that one wave of the GEMM's largest tiles covers.
    pub wave: usize,
    /// The 16-bit formats that the GEMM is faster in, the one with the widest range first.
    pub fast_formats: &'static [Format],
}

/// What weights are multiplied by before they are split into two parts of `format`. A weight is a multiple of its unit's last
/// bit, and this keeps such a part clear of `f16`'s subnormals.
pub fn split_scale(format: Format) -> f32 {
    if format == Format::F16 { 1024.0 } else { 1.0 }
}

/// What weights are decoded to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Decoded {
    /// A is multiplied in it too.
    pub format: Format,
    /// Whether each weight is two neighbouring 16-bit elements, which add up to it times [`split_scale`].
    pub is_split: bool,
}

impl Decoded {
    /// As they are.
    pub const EXACT: Self = Self { format: Format::F32, is_split: false };

    /// The elements of a weight.
    pub fn parts(self) -> usize {
        1 + usize::from(self.is_split)
    }

    /// `product`'s epilogue, with the weights' scale taken out again.
    pub fn epilogue<'a>(self, product: &GemmOp<'a>) -> Epilogue<'a> {
        let scale = if self.is_split { split_scale(self.format) } else { 1.0 };
        Epilogue { alpha: product.epilogue.alpha / f64::from(scale), ..product.epilogue }
    }
}

impl DecodeLimits {
    /// How `op` is multiplied.
    pub fn decoded(&self, QuantOp { product, weights }: &QuantOp<'_>) -> Decoded {
        let (input, spec, [batch, m, _, k]) =
            (product.a.view.format, weights.quant.spec(), product.dimensions());
        let fits_f16 = |scale: f32| weights.f16_bound * scale <= f16::MAX.to_f32();
        // So few rows gain nothing from tensor cores, and keep the exact weights that a GEMV would give them.
        let mut formats = self.fast_formats.iter().copied().rev().filter(|_| batch * m > 16);
        let rounded = (formats.clone().filter(|_| product.may_round_inputs))
            .find(|&format| format != Format::F16 || (input == format && fits_f16(1.0)));
        // Two parts have 17 bits or more. That is within the bound on a sum of this length, and a 16-bit output hides it.
        let split = formats.find(|&format| {
            let is_in_range = format != Format::F16 || fits_f16(split_scale(format));
            format == input
                && spec.can_split(format)
                && is_in_range
                && k >= 256
                && product.out.format.is_half()
        });
        rounded.or(split).map_or(Decoded::EXACT, |format| Decoded { format, is_split: rounded.is_none() })
    }
}

/// A whole quantised matrix. Its rows are numbered through the whole batch.
#[derive(Clone, Copy, Debug)]
pub struct Weights<'a> {
    /// Its format.
    pub quant: Quant,
    /// Matrices, rows and columns.
    pub shape: [usize; 3],
    /// Dense, as rows by blocks by words, if tiles are one row high.
    pub codes: View<'a>,
    /// The same for the halves of the scales.
    pub scales: View<'a>,
    /// No weight is larger. It is infinite if some are too small for `f16`.
    pub f16_bound: f32,
}

impl<'a> Weights<'a> {
    /// Where the weights would lie as a row-major matrix. It only says which are meant, and must never be read.
    pub fn as_if_decoded(&self) -> View<'a> {
        View::dense(self.codes.memory, Format::F32, self.shape)
    }
}

/// A product whose B is the transpose of some quantised rows. Its k is not 0, and its sums are in `f32`.
#[derive(Clone, Copy, Debug)]
pub struct QuantOp<'a> {
    /// Its B is a transposed part of [`Weights::as_if_decoded`], with whole rows. So it can be cut as any
    /// product can, but not along k.
    pub product: GemmOp<'a>,
    /// What that B stands for.
    pub weights: Weights<'a>,
}

impl<'a> QuantOp<'a> {
    /// Whether A may be rounded to bytes, for integer dot products with the codes.
    pub fn may_round_to_bytes(&self) -> bool {
        self.product.may_round_inputs && !self.weights.quant.spec().is_e4m3
    }

    /// The row that is the first column of B's first matrix. Those of later matrices are the weights' `rows` apart.
    #[inline]
    pub fn first_row(&self) -> usize {
        self.product.b.view.offset / self.weights.shape[2]
    }

    /// The codes and the scales of B's columns, each as matrices with a row for each, if tiles are one row high.
    pub fn stored(&self) -> [View<'a>; 2] {
        let ([batch, _, n], rows) = (self.product.b.view.shape, self.weights.shape[1]);
        [self.weights.codes, self.weights.scales].map(|whole| {
            let len = whole.rows() * whole.cols();
            let strides = [(rows * len) as isize, len as isize, 1];
            View { shape: [batch, n, len], strides, offset: self.first_row() * len, ..whole }
        })
    }
}
