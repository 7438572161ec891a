//! Householder reduction of a square matrix to tridiagonal or upper bidiagonal form, blocked as in LAPACK's `sytrd` and
//! `gebrd` (Dongarra, Hammarling and Sorensen, 1989).
//!
//! Each reflector takes two calls. The vectors of the update that is put off are stored along A's edge, so that one
//! plain GEMV multiplies the reflector by A and by them. `ReflectOp` does the rest. A bidiagonal form takes columns and
//! rows in turn, which are the same step on the transpose. A complex GEMV is one real product only along contiguous rows, so
//! a complex matrix keeps a copy of its transpose for that.
//!
//! Once what is left fits a backend's fast memory, `CondenseOp` finishes it in one call.

use super::divide::Condensed;
use super::{SpectralOp, mirrored};
use crate::algorithms::complex::interleaved;
use crate::algorithms::evaluate::assign;
use crate::algorithms::qr::Reflectors;
use crate::algorithms::{fill, gemm, statuses, subtraction, triangles};
use crate::backend::spectral::{CondenseOp, MOST_BORDER_ROWS, ReflectOp};
use crate::backend::{Backend, GemmOp, View};
use crate::runtime::{Loan, Pool, error};
use crate::{Along, Expr, Result};

/// A product starts on a multiple of this, so that its loads are aligned. The reflector is zero before its own start.
const ALIGNMENT: usize = 16;

/// A matrix over its largest element, as `Q·T·Qᴴ` or `P·B·Qᴴ`, where T and B are real. A matrix that had failed is taken as zeros.
pub struct Reduction<'a> {
    scale: Loan<'a>,
    /// A column of `ReflectOp::scalars` for each step, after one that is not used.
    scalars: Loan<'a>,
    /// Q's, one in each row, if vectors are wanted.
    reflectors: Option<Loan<'a>>,
    is_symmetric: bool,
}

impl<'a> Reduction<'a> {
    pub fn new(on: &dyn Backend, op: &SpectralOp<'a>, is_symmetric: bool) -> Result<Self> {
        let ([batch, n, _], format) = (op.source.shape, op.source.format);
        let lend = |rows, cols| op.pool.lend(on, format, [batch, rows, cols]);
        // A complex reflector takes two rows of the border.
        let spare = format.parts() - 1;
        let fitting = (on.most_step_elements(format) / n.next_multiple_of(4)).saturating_sub(spare);
        if fitting < 8 {
            return Err(error::unsupported(format_args!(
                "a matrix of order {n} is too large for this device's buffers"
            )));
        }
        let is_small = n <= on.most_condensed_order(format, is_symmetric);
        // A step reads all the vectors so far, which in a small matrix would be most of its work.
        let slots = if is_small { 0 } else { (n / 8).clamp(18, MOST_BORDER_ROWS).min(fitting) & !1 };
        let reduction = Self {
            scale: op.pool.lend(on, format.part(), [batch, 1, 1])?,
            scalars: lend(3, if is_symmetric { n + 1 } else { 2 * n })?,
            reflectors: op.right.map(|_| lend(n, n)).transpose()?,
            is_symmetric,
        };
        let keeps_transpose = format.is_complex() && !is_symmetric;
        let work = lend(n + slots, if is_symmetric || keeps_transpose { n } else { n + slots })?;
        let whole = if is_symmetric { mirrored(op.source) } else { Expr::of(op.source) };
        // A lower triangle is quicker to read, but a Hermitian diagonal's imaginary parts must not count.
        let band =
            if is_symmetric && !format.is_complex() { triangles::lower(op.source) } else { whole.clone() };
        assign(on, &band.largest_part().max(Along::Both), reduction.scale.view())?;
        let scaled = whole / reduction.scale().select(reduction.scale(), 1.0);
        assign(on, &statuses(op.info).select(0.0, scaled), work.view().block(0..n, 0..n))?;
        if is_small {
            return reduction.finish(on, work.view(), 0).map(|()| reduction);
        }
        let (of_rows, of_columns) =
            (lend(slots + spare, n)?, (!is_symmetric).then(|| lend(slots + spare, n)).transpose()?);
        let transpose = keeps_transpose.then(|| lend(n + slots, n)).transpose()?;
        let rows = Side { whole: work.view(), border: of_rows.view() };
        let whole = transpose.as_ref().map_or(work.view().t(), Loan::view);
        let columns = of_columns.as_ref().map_or(rows, |border| Side { whole, border: border.view() });
        if keeps_transpose {
            columns.follow(on, &rows, 0)?;
        }
        reduction.run(on, [columns, rows], lend(1, n + slots)?.view())?;
        Ok(reduction)
    }

    fn run(&self, on: &dyn Backend, sides: [Side<'_>; 2], products: View<'_>) -> Result<()> {
        let (is_symmetric, [_, slots, n], parts) =
            (self.is_symmetric, sides[0].stacked().shape, products.format.parts());
        let (steps, shift) = (self.scalars.view().cols() - 1, usize::from(is_symmetric));
        let (mut pending, mut kept) = (None::<usize>, 0);
        for step in 0..steps {
            let (own, other) = (sides[step % 2], sides[1 - step % 2]);
            let (at, first) = if is_symmetric { (step, step + 1) } else { (step / 2, step.div_ceil(2)) };
            let corner = at / ALIGNMENT * ALIGNMENT;
            if let Some(count) = pending {
                let reflector = other.border.block(count + shift..count + shift + parts, corner..n);
                let stack = other.whole.block(corner..n + count, corner..n);
                multiply(on, reflector, stack, products.columns(corner..n + count))?;
            }
            let op = ReflectOp {
                is_symmetric,
                pending,
                at,
                first,
                row: own.whole.block(at..at + 1, 0..n),
                products,
                weights: (!is_symmetric).then(|| other.border.columns(at..at + 1).t()),
                border: own.border,
                stacked: own.stacked(),
                scalars: self.scalars.view().columns(step..step + 2),
            };
            on.reflect(&op)?;
            let ([in_border, count], is_last) = (op.reflector_rows(), step + 1 == steps);
            pending = Some(count);
            if count + 2 < slots && !is_last {
                continue;
            }
            if let Some(reflectors) = self.reflectors.as_ref().filter(|_| count > 0) {
                let newest = sides[1].border.row_range(1..count).step_by(1, 2);
                on.copy(newest, reflectors.view().row_range(kept..kept + count / 2))?;
                kept += count / 2;
            }
            if !is_last {
                let [p, q] = [if is_symmetric { own.stacked().conj() } else { own.border }, other.border]
                    .map(|vectors| vectors.block(0..count, corner..n));
                gemm(on, &subtraction(p.t(), q, other.whole.block(corner..n, corner..n)))?;
                if parts > 1 && !is_symmetric {
                    own.follow(on, &other, corner)?;
                }
                // The count is even, so a bidiagonal form is at a column. That step is taken again.
                if n - at <= on.most_condensed_order(products.format, is_symmetric) {
                    return self.finish(on, sides[1].whole.block(0..n, 0..n), at);
                }
                on.copy(
                    own.border.row_range(in_border..in_border + parts),
                    own.border.row_range(shift..shift + parts),
                )?;
                on.copy(own.border.row_range(in_border..in_border + 1), own.stacked().row_range(0..1))?;
                pending = Some(0);
            }
        }
        Ok(())
    }

    /// Takes all the steps from row and column `at`.
    fn finish(&self, on: &dyn Backend, whole: View<'_>, at: usize) -> Result<()> {
        let (is_symmetric, n, scalars) = (self.is_symmetric, whole.rows(), self.scalars.view());
        let reflectors = self
            .reflectors
            .as_ref()
            .map(|all| all.view().row_range(at..n - 1))
            .filter(|rest| !rest.is_empty());
        reflectors.map_or(Ok(()), |rest| fill(on, 0.0, rest.columns(0..at)))?;
        on.condense(&CondenseOp {
            is_symmetric,
            matrix: whole.block(at..n, at..n),
            scalars: scalars.columns(1 + if is_symmetric { at } else { 2 * at }..scalars.cols()),
            reflectors: reflectors.map(|rest| rest.columns(at..n)),
        })
    }

    /// What the matrix was divided by.
    pub fn scale(&self) -> Expr<'_> {
        Expr::of(self.scale.view())
    }

    /// T, or B.
    pub fn condensed(&self) -> Condensed<'_> {
        let (is_symmetric, scalars, end) =
            (self.is_symmetric, self.scalars.view().re(), self.scalars.view().cols());
        // The steps of a bidiagonal form give an element of the diagonal and one beside it in turn.
        let [diagonal, beside] = match is_symmetric {
            true => [scalars.block(1..2, 1..end), scalars.block(0..1, 1..end - 1)],
            false => [1, 2].map(|first| scalars.block(0..1, first..end).step_by(2, 2)),
        };
        Condensed { is_symmetric, diagonal, beside }
    }

    /// The diagonal of a T factor, for Q's reflectors from `start` on. Each real part is half a reflector's `squares`, which
    /// keeps Q unitary whatever the rounding.
    fn inverse_taus<'e>(&'e self, start: usize, squares: View<'e>) -> Expr<'e> {
        let (re, scalars) = (Expr::of(squares.re()) * 0.5, self.scalars.view());
        if !squares.format.is_complex() {
            return re;
        }
        let apart = if self.is_symmetric { 1 } else { 2 };
        let taus = scalars.block(2..3, apart * (start + 1)..scalars.cols()).step_by(2, apart);
        let [x, y] = taus.columns(0..squares.cols()).parts().map(Expr::of);
        Expr::complex(re, -y.clone() / (&x * &x + &y * &y))
    }

    /// Multiplies `x` by Q.
    pub fn transform_back(&self, on: &dyn Backend, x: View<'_>, pool: &Pool) -> Result<()> {
        let (all, [batch, n, cols]) =
            (self.reflectors.as_ref().expect("vectors were wanted").view(), x.shape);
        let width = (n / 8).next_power_of_two().clamp(32, 256);
        let (t_factors, sums) =
            (pool.lend(on, x.format, [batch, width, width])?, pool.lend(on, x.format, [batch, width, cols])?);
        for start in (0..(n - 1).div_ceil(width)).rev().map(|block| block * width) {
            let (count, rows) = (width.min(n - 1 - start), start..n);
            let (vectors, t_factor) =
                (all.block(start..start + count, rows.clone()), t_factors.view().block(0..count, 0..count));
            gemm(on, &GemmOp::scaled(1.0, vectors, vectors.adjoint(), 0.0, t_factor))?;
            assign(on, &self.inverse_taus(start, t_factor.diagonal()), t_factor.diagonal())?;
            let reflectors = Reflectors { vectors: vectors.adjoint().into(), t_factor: t_factor.into() };
            reflectors.apply(on, false, x.row_range(rows), sums.view().row_range(0..count), pool)?;
        }
        Ok(())
    }
}

/// Writes the product of each row of `stack` with a reflector. A complex one has a row for each part of the products.
fn multiply(on: &dyn Backend, reflector: View<'_>, stack: View<'_>, products: View<'_>) -> Result<()> {
    let [reflector, stack, products] = match stack.format.is_complex() {
        true => [interleaved(reflector)?, interleaved(stack)?, interleaved(products.t())?.t()],
        false => [reflector, stack, products],
    };
    on.gemm(&GemmOp::scaled(1.0, reflector, stack.t(), 0.0, products))
}

/// The matrix, turned so that the vectors of a step are rows.
#[derive(Clone, Copy)]
struct Side<'a> {
    /// A, with a copy of such vectors below it.
    whole: View<'a>,
    border: View<'a>,
}

impl<'a> Side<'a> {
    fn stacked(&self) -> View<'a> {
        let n = self.border.cols();
        self.whole.block(n..self.whole.rows(), 0..n)
    }

    /// Brings a separate copy of the transpose up to date, from row and column `corner` on.
    fn follow(&self, on: &dyn Backend, other: &Self, corner: usize) -> Result<()> {
        let [from, to] = [other, self]
            .map(|side| side.whole.block(corner..side.border.cols(), corner..side.border.cols()));
        on.copy(from.t(), to)
    }
}
