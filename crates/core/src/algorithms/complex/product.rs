//! A complex product as one real product, of views in which real and imaginary parts take turns.
//!
//! | Method | The real product | It suits |
//! |---|---|---|
//! | 1m, as in BLIS | A's rows, m×2k, times a copy of B in which `i·b` follows each row b. That is the output's rows | Most products. On the transposes, it is A that is copied |
//! | 4m | A's columns, 2m×k, times B's rows. A pass then adds i times each odd row to the row before it | `Aᴴ·B` and `xᴴ·B`, whose outputs are smaller than their operands |
//!
//! Both take the four multiplications of a plain loop, so each part of a sum has that loop's accuracy. A conjugate only
//! changes signs in the copy or the pass. The method that moves the fewest elements is the one taken.

use super::interleaved;
use crate::algorithms::evaluate::assign;
use crate::backend::{Backend, Band, Epilogue, GemmOp, Input, View, chunks};
use crate::runtime::Loan;
use crate::{Expr, Result, c64};

/// A real band can't follow a complex diagonal, so a lower triangle is computed in strips of at least this many columns.
/// A CPU's calls cost less than a GPU's, so its strips waste less above the diagonal.
const STRIP_COLUMNS: usize = 512;
const HOST_STRIP_COLUMNS: usize = 64;

/// Runs `op`, whose output is complex, with these `imaginary` parts of alpha and beta. Any input may be real.
pub fn multiply(on: &dyn Backend, op: &GemmOp<'_>, imaginary: [f64; 2]) -> Result<()> {
    let (own, transposed) = (Product { on, op: *op, imaginary }, Product { on, op: op.t(), imaginary });
    if op.a.view.cols() == 0 {
        return own.finish(None);
    }
    if !op.a.view.format.is_complex() && !op.b.view.format.is_complex() {
        let sums = on.workspace().lend(on, op.out.format.part(), op.out.shape)?;
        own.write_sums(op.a, op.b, sums.view())?;
        return own.finish(Some(Expr::of(sums.view())));
    }
    let best = if transposed.cost_of_1m() < own.cost_of_1m() { &transposed } else { &own };
    if own.cost_of_4m() < best.cost_of_1m() { own.by_4m() } else { best.by_1m() }
}

fn len(view: &View<'_>) -> f64 {
    view.shape.iter().map(|&len| len as f64).product()
}

/// The elements that are read and written to make its rows contiguous.
fn cost_of_rows(view: &View<'_>) -> f64 {
    if view.has_contiguous_rows() { 0.0 } else { 2.0 * len(view) }
}

/// An operand, or its copy.
struct Rows<'a> {
    input: Input<'a>,
    copy: Option<Loan<'a>>,
}

impl Rows<'_> {
    fn is_conjugated(&self) -> bool {
        self.copy.is_none() && self.input.view.is_conjugated
    }

    fn reals(&self) -> Result<Input<'_>> {
        Ok(Input { view: interleaved(self.copy.as_ref().map_or(self.input.view, Loan::view))?, ..self.input })
    }
}

struct Product<'a> {
    on: &'a dyn Backend,
    op: GemmOp<'a>,
    imaginary: [f64; 2],
}

impl<'a> Product<'a> {
    fn lend(&self, shape: [usize; 3]) -> Result<Loan<'a>> {
        self.on.workspace().lend(self.on, self.op.out.format, shape)
    }

    fn copied(&self, input: Input<'a>) -> Result<Rows<'a>> {
        let copy = self.lend(input.view.shape)?;
        self.on.copy(input.view, copy.view()).map(|()| Rows { input, copy: Some(copy) })
    }

    fn with_contiguous_rows(&self, input: Input<'a>) -> Result<Rows<'a>> {
        if input.view.has_contiguous_rows() { Ok(Rows { input, copy: None }) } else { self.copied(input) }
    }

    /// The output and the epilogue as real ones, if the real kernel can apply it.
    fn real_epilogue(&self) -> Option<(View<'a>, Epilogue<'a>)> {
        let Epilogue { alpha, beta, bias, activation: _, gate, residual } = self.op.epilogue;
        let reals =
            |view: View<'a>| (view.format.is_complex() && !view.is_conjugated).then(|| view.interleaved())?;
        let term = |term: Option<Input<'a>>| {
            term.map_or(Some(None), |term| Some(Some(Input { view: reals(term.view)?, ..term })))
        };
        let epilogue =
            Epilogue { bias: term(bias)?, residual: term(residual)?, ..Epilogue::scaled(alpha, beta) };
        (self.imaginary == [0.0; 2] && gate.is_none()).then_some((reals(self.op.out)?, epilogue))
    }

    fn cost_of_1m(&self) -> f64 {
        let (a, b) = (&self.op.a.view, &self.op.b.view);
        let of_operands = match (a.format.is_complex(), b.format.is_complex()) {
            (_, false) => f64::INFINITY,
            (true, true) => cost_of_rows(a) + 4.0 * len(b),
            (false, true) if b.is_conjugated => 2.0 * len(b),
            (false, true) => cost_of_rows(b),
        };
        of_operands + if self.real_epilogue().is_some() { 0.0 } else { 6.0 * len(&self.op.out) }
    }

    fn cost_of_4m(&self) -> f64 {
        let (a, b) = (&self.op.a.view, &self.op.b.view);
        match a.format.is_complex() && b.format.is_complex() {
            true => cost_of_rows(&a.t()) + cost_of_rows(b) + 10.0 * len(&self.op.out),
            false => f64::INFINITY,
        }
    }

    fn by_1m(&self) -> Result<()> {
        let (a, b) = (self.op.a, self.op.b);
        if !a.view.format.is_complex() {
            let b = if b.view.is_conjugated { self.copied(b)? } else { self.with_contiguous_rows(b)? };
            return self.write_rows(a, b.reals()?);
        }
        let (a, [batch, k, n]) = (self.with_contiguous_rows(a)?, b.view.shape);
        let (a_reals, expanded) = (a.reals()?, self.lend([batch, 2 * k, n])?);
        let [even, odd] = [0, 1].map(|first| expanded.view().row_range(first..2 * k).step_by(1, 2));
        self.on.copy(b.view, even)?;
        // For a conjugated A it takes −i·b, which is the conjugate of i times b's.
        let (from, to) = if a.is_conjugated() { (b.view.conj(), odd.conj()) } else { (b.view, odd) };
        self.on.copy_times_i(from, to)?;
        self.write_rows(a_reals, Input { view: interleaved(expanded.view())?, ..b })
    }

    /// The real product of `a` and `b` has the sums, with their parts in turn along each row.
    fn write_rows(&self, a: Input<'_>, b: Input<'_>) -> Result<()> {
        let Some((out, epilogue)) = self.real_epilogue() else {
            let sums = self.lend(self.op.out.shape)?;
            self.write_sums(a, b, interleaved(sums.view())?)?;
            return self.finish(Some(Expr::of(sums.view())));
        };
        let (whole, [_, m, n]) =
            (GemmOp { a, b, out, epilogue, needed: Band::ALL, ..self.op }, self.op.out.shape);
        if self.op.needed != Band::LOWER {
            return self.on.gemm(&whole);
        }
        let least = if self.on.is_host() { HOST_STRIP_COLUMNS } else { STRIP_COLUMNS };
        chunks(n.min(m), least.max(n.div_ceil(8).next_multiple_of(least.min(128)))).try_for_each(|cols| {
            // This band holds the strip's triangle, and leaves out half of the rest. A GPU's tiles are too large to gain.
            let needed = Band { highest: cols.len() as i64, ..Band::ALL };
            let strip = whole.block(cols.start..m, 2 * cols.start..2 * cols.end);
            self.on.gemm(&if self.on.is_host() { GemmOp { needed, ..strip } } else { strip })
        })
    }

    fn by_4m(&self) -> Result<()> {
        let (a, b) =
            (self.with_contiguous_rows(self.op.a.map(View::t))?, self.with_contiguous_rows(self.op.b)?);
        let [batch, m, n] = self.op.out.shape;
        let (a_reals, sums) = (a.reals()?.map(View::t), self.lend([batch, 2 * m, n])?);
        self.write_sums(a_reals, b.reals()?, interleaved(sums.view())?)?;
        let sums = if b.is_conjugated() { sums.view().conj() } else { sums.view() };
        let [of_re, of_im] = [0, 1].map(|first| Expr::of(sums.row_range(first..2 * m).step_by(1, 2)));
        let times_i = Expr::complex(-of_im.clone().im(), of_im.re());
        self.finish(Some(if a.is_conjugated() { of_re - times_i } else { of_re + times_i }))
    }

    fn write_sums(&self, a: Input<'_>, b: Input<'_>, to: View<'_>) -> Result<()> {
        self.on.gemm(&GemmOp {
            may_round_inputs: self.op.may_round_inputs,
            ..GemmOp::scaled(1.0, a, b, 0.0, to)
        })
    }

    /// Applies the epilogue as an expression.
    fn finish(&self, sums: Option<Expr<'_>>) -> Result<()> {
        let Epilogue { alpha, beta, bias, activation: _, gate, residual } = self.op.epilogue;
        let [alpha, beta] = [c64::new(alpha, self.imaginary[0]), c64::new(beta, self.imaginary[1])];
        let scale = |by: c64| if by.im == 0.0 { Expr::from(by.re) } else { by.into() };
        let mut value = sums.map_or(0.0.into(), |sums| sums * scale(alpha));
        if beta != c64::ZERO {
            value = value + Expr::of(self.op.out) * scale(beta);
        }
        let [bias, gate, residual] = [bias, gate, residual].map(|term| term.map(|term| Expr::of(term.view)));
        value = bias.into_iter().fold(value, |value, bias| value + bias);
        value = gate.into_iter().fold(value, |value, gate| value * gate);
        value = residual.into_iter().fold(value, |value, residual| value + residual);
        assign(self.on, &value, self.op.out)
    }
}
