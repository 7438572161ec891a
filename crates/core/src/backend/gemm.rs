use std::ops::Range;

use crate::Result;
use crate::backend::{Activation, Real, View};

/// Matrix products.
pub trait GemmOps {
    /// Runs `op`. If it can't get its workspace, it fails before it writes.
    fn gemm(&self, op: &GemmOp<'_>) -> Result<()>;

    /// Runs `out = alpha·A·B + beta·out` if it is so small that describing it as an op would be much of its
    /// time, and says whether it did. Each view is one matrix and not empty, all have one format, and alpha is not 0.
    fn tiny_gemm(&self, _a_b_out: [&View<'_>; 3], _alpha_beta: [f64; 2]) -> bool {
        false
    }
}

/// `out = activation(alpha·A·B + beta·out + bias) ⊙ gate + residual`.
///
/// All formats have the same [`Real`]. k may be 0, and is whenever alpha is.
#[derive(Clone, Copy, Debug)]
pub struct GemmOp<'a> {
    /// m×k.
    pub a: Input<'a>,
    /// k×n.
    pub b: Input<'a>,
    /// m×n.
    pub out: View<'a>,
    /// What happens to each finished sum.
    pub epilogue: Epilogue<'a>,
    /// Whether `f32` inputs may be rounded to tf32 or bf16.
    pub may_round_inputs: bool,
    /// The outputs that the caller needs. Others may be left alone, or overwritten with anything.
    pub needed: Band,
}

/// The steps from a sum to an output. Its inputs are m×n, with zero strides where they broadcast.
#[derive(Clone, Copy, Debug)]
pub struct Epilogue<'a> {
    /// Scales the sum.
    pub alpha: f64,
    /// Scales the old output, which must not be read if this is 0.
    pub beta: f64,
    /// Added before the activation.
    pub bias: Option<Input<'a>>,
    /// Applied to each element.
    pub activation: Option<Activation>,
    /// Multiplies the activation's result.
    pub gate: Option<Input<'a>>,
    /// Added last.
    pub residual: Option<Input<'a>>,
}

/// An input whose matrices may each serve several outputs: output `i` uses matrix `(i + phase) / group`.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    /// The matrices.
    pub view: View<'a>,
    /// How many outputs in a row share a matrix.
    pub group: usize,
    /// How many outputs of the first group were cut off.
    pub phase: usize,
}

/// The elements whose `col − row` lies in `lowest..=highest`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Band {
    /// The lowest diagonal.
    pub lowest: i64,
    /// The highest diagonal.
    pub highest: i64,
}

impl Band {
    /// Every element.
    pub const ALL: Self = Self { lowest: -(1 << 40), highest: 1 << 40 };
    /// The lower triangle, with the diagonal.
    pub const LOWER: Self = Self { highest: 0, ..Self::ALL };
    /// The upper triangle, with the diagonal.
    pub const UPPER: Self = Self { lowest: 0, ..Self::ALL };

    /// The columns of `row` that are in the band, out of `cols`.
    #[inline]
    pub fn columns(&self, row: usize, cols: usize) -> Range<usize> {
        let within = |col: i64| col.clamp(0, cols as i64) as usize;
        within(row as i64 + self.lowest)..within(row as i64 + self.highest + 1)
    }

    /// Whether any element of this block is in the band.
    #[inline]
    pub fn touches(&self, rows: &Range<usize>, cols: &Range<usize>) -> bool {
        cols.end as i64 - 1 - rows.start as i64 >= self.lowest
            && cols.start as i64 - (rows.end as i64 - 1) <= self.highest
    }

    /// The same elements, seen from a block that starts at `(row, col)`.
    #[inline]
    #[must_use]
    pub fn from_corner(self, row: usize, col: usize) -> Self {
        let shift = col as i64 - row as i64;
        Self { lowest: self.lowest - shift, highest: self.highest - shift }
    }

    /// The same elements of the transpose.
    #[inline]
    #[must_use]
    pub fn t(self) -> Self {
        Self { lowest: -self.highest, highest: -self.lowest }
    }

    /// The two diagonals for a kernel that counts in 32 bits.
    pub fn clamped(self) -> [i32; 2] {
        [self.lowest, self.highest]
            .map(|diagonal| diagonal.clamp(-i64::from(i32::MAX), i32::MAX.into()) as i32)
    }
}

impl<'a> From<View<'a>> for Input<'a> {
    /// One matrix for each output.
    #[inline]
    fn from(view: View<'a>) -> Self {
        Self { view, group: 1, phase: 0 }
    }
}

impl<'a> Input<'a> {
    /// `view` as an input to `outputs` matrices, a number that its batch divides.
    #[inline]
    pub fn new(view: View<'a>, outputs: usize) -> Self {
        let group = if view.batch() == outputs { 1 } else { outputs / view.batch() };
        Self { view, group, phase: 0 }
    }

    /// The index of the matrix that serves output `index`.
    #[inline]
    pub fn matrix_for(&self, index: usize) -> usize {
        if self.group == 1 { index } else { (index + self.phase) / self.group }
    }

    /// The same input with its view changed.
    #[inline]
    #[must_use]
    pub fn map(self, change: impl FnOnce(View<'a>) -> View<'a>) -> Self {
        Self { view: change(self.view), ..self }
    }

    /// The input to some of the outputs, at least one.
    #[inline]
    #[must_use]
    pub fn serving(self, outputs: &Range<usize>) -> Self {
        let matrices = self.matrix_for(outputs.start)..self.matrix_for(outputs.end - 1) + 1;
        let phase = outputs.start + self.phase - matrices.start * self.group;
        Self { view: self.view.batches(matrices), group: self.group, phase }
    }

    /// Pairs of views of one shape, whose copies give each matrix of `to` its own.
    pub fn copies_to(self, to: View<'a>) -> impl Iterator<Item = (View<'a>, View<'a>)> {
        let Self { view, group, phase } = self;
        (0..if group == 1 { 1 } else { view.batch() }).map(move |matrix| {
            if group == 1 {
                return (view, to);
            }
            let served = (matrix * group).saturating_sub(phase)..to.batch().min((matrix + 1) * group - phase);
            let to = to.batches(served);
            (view.batches(matrix..matrix + 1).broadcast_to(to.shape), to)
        })
    }

    /// The matrices of each `count` outputs in a row as one taller matrix, if a view can show that.
    fn stacked(self, count: usize) -> Option<Self> {
        let View { shape: [batch, rows, cols], strides: [s0, s1, s2], .. } = self.view;
        let (batch, strides, group) = if self.group == 1 && (rows == 1 || s0 == rows as isize * s1) {
            let next = if batch == count { 0 } else { s0 * count as isize };
            (batch / count, [next, if rows == 1 { s0 } else { s1 }, s2], 1)
        } else if self.group.is_multiple_of(count) && (rows == 1 || s1 == 0) {
            (batch, [s0, 0, s2], self.group / count)
        } else {
            return None;
        };
        let shape = [batch, rows.checked_mul(count).filter(|&rows| rows < 1 << 31)?, cols];
        Some(Self { view: View { shape, strides, ..self.view }, group, phase: 0 })
    }
}

impl<'a> Epilogue<'a> {
    /// `out = alpha·sum + beta·out`.
    #[inline]
    pub fn scaled(alpha: f64, beta: f64) -> Self {
        Self { alpha, beta, bias: None, activation: None, gate: None, residual: None }
    }

    /// Whether it has nothing but alpha and beta.
    #[inline]
    pub fn only_scales(&self) -> bool {
        let Self { alpha: _, beta: _, bias, activation, gate, residual } = self;
        bias.is_none() && activation.is_none() && gate.is_none() && residual.is_none()
    }

    /// The same epilogue with each of its inputs changed.
    #[inline]
    #[must_use]
    pub fn map(&self, mut change: impl FnMut(Input<'a>) -> Input<'a>) -> Self {
        Self {
            bias: self.bias.map(&mut change),
            gate: self.gate.map(&mut change),
            residual: self.residual.map(&mut change),
            ..*self
        }
    }
}

impl<'a> GemmOp<'a> {
    /// `out = alpha·A·B + beta·out`, in full precision.
    #[inline]
    pub fn scaled(
        alpha: f64,
        a: impl Into<Input<'a>>,
        b: impl Into<Input<'a>>,
        beta: f64,
        out: View<'a>,
    ) -> Self {
        Self {
            a: a.into(),
            b: b.into(),
            out,
            epilogue: Epilogue::scaled(alpha, beta),
            may_round_inputs: false,
            needed: Band::ALL,
        }
    }

    /// The batch, m, n and k.
    #[inline]
    pub fn dimensions(&self) -> [usize; 4] {
        [self.out.batch(), self.out.rows(), self.out.cols(), self.a.view.cols()]
    }

    /// The type of the sums.
    #[inline]
    pub fn real(&self) -> Real {
        debug_assert!(!self.out.format.is_complex(), "core makes a complex product a real one");
        self.out.format.real()
    }

    /// The number of multiply-adds, counting the epilogue as one.
    #[inline]
    pub fn work(&self) -> f64 {
        let [batch, m, n, k] = self.dimensions();
        batch as f64 * m as f64 * n as f64 * (k + 1) as f64
    }

    /// The same work as `outᵀ = Bᵀ·Aᵀ`.
    #[inline]
    #[must_use]
    pub fn t(&self) -> Self {
        Self {
            a: self.b.map(View::t),
            b: self.a.map(View::t),
            out: self.out.t(),
            epilogue: self.epilogue.map(|term| term.map(View::t)),
            may_round_inputs: self.may_round_inputs,
            needed: self.needed.t(),
        }
    }

    /// The work for some of the output matrices, at least one.
    #[must_use]
    pub fn batches(&self, outputs: Range<usize>) -> Self {
        Self {
            a: self.a.serving(&outputs),
            b: self.b.serving(&outputs),
            epilogue: self.epilogue.map(|term| term.serving(&outputs)),
            out: self.out.batches(outputs),
            ..*self
        }
    }

    /// The work for one block of each output matrix.
    #[must_use]
    pub fn block(&self, rows: Range<usize>, cols: Range<usize>) -> Self {
        Self {
            a: self.a.map(|a| a.row_range(rows.clone())),
            b: self.b.map(|b| b.columns(cols.clone())),
            epilogue: self.epilogue.map(|term| term.map(|term| term.block(rows.clone(), cols.clone()))),
            needed: self.needed.from_corner(rows.start, cols.start),
            out: self.out.block(rows, cols),
            may_round_inputs: self.may_round_inputs,
        }
    }

    /// Only the epilogue, as a product with k = 0.
    #[must_use]
    pub fn without_sums(&self) -> Self {
        Self { a: self.a.map(|a| a.columns(0..0)), b: self.b.map(|b| b.row_range(0..0)), ..*self }
    }

    /// The bare sums over part of k, added to `beta` times what `into` holds.
    #[must_use]
    pub fn partial_sums(&self, k: Range<usize>, beta: f64, into: View<'a>) -> Self {
        Self {
            a: self.a.map(|a| a.columns(k.clone())),
            b: self.b.map(|b| b.row_range(k)),
            out: into,
            epilogue: Epilogue::scaled(1.0, beta),
            ..*self
        }
    }

    /// Outputs that share an operand become one larger product where the layouts allow it, so that
    /// shared weights are read once.
    pub(crate) fn with_shared_batches_merged(&self) -> Self {
        self.with_rows_stacked().or_else(|| self.t().with_rows_stacked().map(|op| op.t())).unwrap_or(*self)
    }

    /// The same for outputs that share B, or nothing if they can't be stacked.
    pub fn with_rows_stacked(&self) -> Option<Self> {
        let mut b = self.b;
        if b.view.strides[0] == 0 {
            b = Input::new(b.view.batches(0..1), self.out.batch());
        }
        let count = b.group;
        if count == 1 {
            return None;
        }
        let term = |term: Option<Input<'a>>| term.map_or(Some(None), |term| term.stacked(count).map(Some));
        Some(Self {
            a: self.a.stacked(count)?,
            b: Input { group: 1, ..b },
            out: Input::new(self.out, self.out.batch()).stacked(count)?.view,
            epilogue: Epilogue {
                bias: term(self.epilogue.bias)?,
                gate: term(self.epilogue.gate)?,
                residual: term(self.epilogue.residual)?,
                ..self.epilogue
            },
            ..*self
        })
    }
}
