//! The eigenvalues of symmetric tridiagonal matrices, by Cuppen's divide and conquer (1981), with the eigenvectors of Gu
//! and Eisenstat (1995).
//!
//! The matrix is padded, and torn into equal leaves, so that each level of merges is one batch. A merge is a diagonal
//! matrix plus one of rank one, and LAPACK deflates its equal poles and its tiny weights, which needs a serial scan and
//! gives shapes that only the device would know. Here they are moved apart instead, by less than rounding does:
//!
//! - The poles are rounded to a grid of ε/16 or coarser, and pole k then gains k spacings, which add up to half a step.
//!   The two parts are kept apart, so every difference of poles is known to full relative accuracy, and none is zero.
//! - No weight is less than about ε².
//!
//! So a merge is one kernel for the roots, a few expressions, and two products. Nothing is sorted until the top.
//!
//! A bidiagonal B is torn by taking out a row z, as Gu and Eisenstat do too, so `BᵀB` is that of its two parts plus `zᵀz`.
//! The same merges then give its squared singular values and V, and no square is ever subtracted but from a pole that is
//! stored exactly. B is scaled up until a step of the grid is the square of a rounding error in B.

use crate::algorithms::evaluate::assign;
use crate::algorithms::{fill, triangles};
use crate::backend::spectral::{JacobiOp, LEAF_ORDER, SecularOp};
use crate::backend::{Backend, Format, GemmOp, View};
use crate::runtime::{Loan, Pool, padded_row};
use crate::{Along, Expr, Result};

/// A symmetric tridiagonal matrix, or an upper bidiagonal one. Each part is one row, and the elements are finite.
#[derive(Clone, Copy)]
pub struct Condensed<'a> {
    pub is_symmetric: bool,
    pub diagonal: View<'a>,
    pub beside: View<'a>,
}

impl Condensed<'_> {
    /// What the norm is scaled to: a power of two.
    fn norm(&self) -> f64 {
        let bits = -self.diagonal.format.real().epsilon().log2();
        if self.is_symmetric { 1.0 } else { (2.0 + (bits / 2.0).ceil()).exp2() }
    }

    /// Writes the matrix out. A symmetric one gets only its lower triangle.
    fn write(&self, on: &dyn Backend, to: View<'_>) -> Result<()> {
        let (n, upper) = (to.rows(), if self.is_symmetric { to.t() } else { to });
        fill(on, 0.0, to)?;
        on.copy(self.diagonal, to.diagonal())?;
        if n == 1 { Ok(()) } else { on.copy(self.beside, upper.columns(1..n).diagonal()) }
    }
}

/// The same memory as other matrices, with no gaps.
fn dense<'a>(loan: &'a Loan<'_>, shape: [usize; 3]) -> View<'a> {
    View::dense(loan.view().memory, loan.view().format, shape)
}

/// The same memory as other matrices, with rows as a product likes them.
fn padded<'a>(loan: &'a Loan<'_>, shape: [usize; 3]) -> View<'a> {
    let View { memory, format, .. } = loan.view();
    View::padded(memory, format, shape, padded_row(format, shape[2]))
}

/// The matrices with even numbers, and those with odd ones.
fn pairs(all: View<'_>) -> [View<'_>; 2] {
    [0, 1].map(|first| all.batches(first..all.batch()).step_by(0, 2))
}

/// Writes a row of eigenvalues ascending, or of singular values descending, and their vectors in columns. The values are NaN
/// if the iteration failed.
pub fn decompose(
    on: &dyn Backend,
    matrix: &Condensed<'_>,
    wanted_values: View<'_>,
    wanted_vectors: Option<View<'_>>,
    pool: &Pool,
) -> Result<()> {
    let ([batch, _, n], format) = (matrix.diagonal.shape, matrix.diagonal.format);
    if n <= LEAF_ORDER {
        let whole = pool.lend(on, format, [batch, n, n])?;
        let jacobi = JacobiOp {
            is_symmetric: matrix.is_symmetric,
            source: whole.view(),
            values: wanted_values,
            vectors: wanted_vectors,
            images: None,
            info: None,
        };
        matrix.write(on, whole.view())?;
        return on.try_jacobi(&jacobi).expect("every backend takes a leaf");
    }
    let leaves = n.div_ceil(LEAF_ORDER).next_power_of_two().max(2);
    let (leaf, order) = (n.div_ceil(leaves), n.div_ceil(leaves) * leaves);
    let lend = |rows, cols| pool.lend(on, format, [batch, rows, cols]);
    let (bound, values, diagonal, beside) = (lend(1, 1)?, lend(1, order)?, lend(1, order)?, lend(1, order)?);
    write_normalised(
        on,
        matrix,
        bound.view(),
        [&diagonal, &beside].map(|loan| dense(loan, [batch, 1, order])),
    )?;

    let width = if wanted_vectors.is_some() { order } else { leaf };
    let (mut vectors, mut spare) = (lend(order, width)?, lend(order, width)?);
    let merges = Merges {
        on,
        is_symmetric: matrix.is_symmetric,
        norm: matrix.norm(),
        values: &values,
        diagonal,
        beside,
        rotations: lend(order, order)?,
        poles: lend(3, order)?,
        roots: lend(3, order)?,
    };
    let mut shape = [batch * leaves, leaf, leaf];
    merges.solve_leaves(padded(&vectors, shape), leaves)?;
    loop {
        let [blocks, size, cols] = shape;
        let halves = pairs(padded(&vectors, shape));
        let mut rotation = merges.merge(halves)?;
        // Without vectors, a block keeps only their first elements and their last, which the next merge needs.
        let kept = if wanted_vectors.is_some() { cols } else { 1 };
        shape = [blocks / 2, 2 * size, 2 * kept];
        let chosen = (shape[0] == batch).then(|| pool.lend(on, Format::U32, [batch, n, 1])).transpose()?;
        let sorted = chosen.as_ref().and(wanted_vectors).map(|_| lend(n, order)).transpose()?;
        if let Some(chosen) = &chosen {
            choose(
                on,
                dense(&values, [batch, 1, order]),
                bound.view(),
                matrix,
                wanted_values,
                chosen.view(),
            )?;
            let Some(sorted) = &sorted else { return Ok(()) };
            on.gather_rows(rotation.into(), chosen.view().into(), sorted.view())?;
            (rotation, shape[1]) = (sorted.view(), n);
        }
        let merged = padded(&spare, shape);
        for (half, own) in
            [halves[0].columns(0..kept), halves[1].columns(cols - kept..cols)].into_iter().enumerate()
        {
            let to = merged.columns(half * kept..(half + 1) * kept);
            on.gemm(&GemmOp::scaled(1.0, rotation.columns(half * size..(half + 1) * size), own, 0.0, to))?;
        }
        if let Some(out) = chosen.as_ref().and(wanted_vectors) {
            return on.copy(merged.columns(0..n).t(), out);
        }
        std::mem::swap(&mut vectors, &mut spare);
    }
}

/// Writes a `bound` on the matrix's norm, and the matrix with that scaled to its `norm`. The padding has values of `norm`,
/// which rank above all the others.
fn write_normalised(
    on: &dyn Backend,
    matrix: &Condensed<'_>,
    bound: View<'_>,
    [diagonal, beside]: [View<'_>; 2],
) -> Result<()> {
    let (n, order, norm) = (matrix.diagonal.cols(), diagonal.cols(), matrix.norm());
    let own = || Expr::of(matrix.diagonal);
    let row_sums = own().abs().max(Along::Both) + Expr::of(matrix.beside).abs().max(Along::Both) * 2.0;
    assign(on, &(row_sums * 1.0625), bound)?;
    let divisor = || Expr::of(bound).select(Expr::of(bound), 1.0);
    assign(on, &(own() / divisor() * norm), diagonal.columns(0..n))?;
    assign(on, &(Expr::of(matrix.beside) / divisor() * norm), beside.columns(0..n - 1))?;
    fill(on, norm, diagonal.columns(n..order)).and_then(|()| fill(on, 0.0, beside.columns(n - 1..order)))
}

/// Writes the wanted values, and where each is among `all`.
fn choose(
    on: &dyn Backend,
    all: View<'_>,
    bound: View<'_>,
    matrix: &Condensed<'_>,
    wanted: View<'_>,
    places: View<'_>,
) -> Result<()> {
    let (order, [own, other]) = (all.cols(), [all.t(), all].map(Expr::of));
    let is_earlier = triangles::past_diagonal([order; 2], 0).lt(0.0);
    let ranks = on.workspace().lend(on, all.format, all.shape)?;
    let is_below = is_earlier.select(other.clone().le(&own), other.lt(own));
    assign(on, &is_below.sum(Along::Rows), ranks.view().t())?;
    let (first, step) = if matrix.is_symmetric { (0, 1) } else { (wanted.cols() as isize - 1, -1) };
    let rank = Expr::iota([places.rows(), 1], first, [step, 0]);
    assign(on, &rank.eq(Expr::of(ranks.view())).argmax(Along::Rows), places)?;
    on.gather_rows(all.t().into(), places.into(), wanted.t())?;
    // Zero times the sum keeps a NaN, which the ranks would lose.
    let scale = Expr::of(all).sum(Along::Both) * 0.0 + Expr::of(bound);
    let value = if matrix.is_symmetric { Expr::of(wanted) } else { Expr::of(wanted).sqrt() / matrix.norm() };
    assign(on, &(value * scale), wanted)
}

/// Roots, as [`SecularOp::roots`] has them, less a row of poles.
fn gaps<'a>([origins, offsets, distances]: [View<'a>; 3], poles: View<'a>, spacing: f64) -> Expr<'a> {
    let own_offsets = Expr::iota([1, poles.cols()], 0, [0, 1]) * spacing;
    Expr::of(offsets) - own_offsets + (Expr::of(origins) - Expr::of(poles)) + Expr::of(distances)
}

/// What every level shares. A block's eigenvectors are its rows.
struct Merges<'a> {
    on: &'a dyn Backend,
    is_symmetric: bool,
    norm: f64,
    /// Each block's eigenvalues, or the squares of its singular values.
    values: &'a Loan<'a>,
    diagonal: Loan<'a>,
    beside: Loan<'a>,
    rotations: Loan<'a>,
    poles: Loan<'a>,
    roots: Loan<'a>,
}

impl Merges<'_> {
    /// Each matrix has that many `leaves`.
    fn solve_leaves(&self, vectors: View<'_>, leaves: usize) -> Result<()> {
        let (on, is_symmetric, [blocks, leaf, _]) = (self.on, self.is_symmetric, vectors.shape);
        let [values, diagonal, beside] =
            [self.values, &self.diagonal, &self.beside].map(|loan| dense(loan, [blocks, 1, leaf]));
        let (past, source, last) = (
            || triangles::past_diagonal([leaf; 2], 0),
            dense(&self.rotations, vectors.shape),
            leaf - 1..leaf,
        );
        if is_symmetric {
            let (joints, next) =
                (beside.batches(0..blocks - 1).columns(last.clone()), diagonal.batches(1..blocks));
            for corner in [diagonal.batches(0..blocks - 1).columns(last), next.columns(0..1)] {
                assign(on, &(Expr::of(corner) - Expr::of(joints).abs()), corner)?;
            }
            assign(on, &past().select(past().eq(-1.0) * Expr::of(beside), Expr::of(diagonal)), source)?;
        } else {
            assign(on, &past().select(past().eq(1.0) * Expr::of(beside.t()), Expr::of(diagonal)), source)?;
            // A leaf's last row joins it to the next, if there is one.
            let corners = source.block(last.clone(), last.clone());
            let [from, to] = [diagonal.columns(last), corners]
                .map(|all| all.batches(leaves - 1..blocks).step_by(0, leaves));
            fill(on, 0.0, corners).and_then(|()| on.copy(from, to))?;
        }
        let op =
            JacobiOp { is_symmetric, source, values, vectors: Some(vectors.t()), images: None, info: None };
        on.try_jacobi(&op).expect("a backend takes every leaf")?;
        if is_symmetric { Ok(()) } else { assign(on, &(Expr::of(values) * Expr::of(values)), values) }
    }

    /// Replaces the eigenvalues of each pair of blocks with those of the two together. It gives the new eigenvectors in
    /// terms of the old.
    fn merge(&self, [left, right]: [View<'_>; 2]) -> Result<View<'_>> {
        let (on, [blocks, half, cols], epsilon) = (self.on, left.shape, left.format.real().epsilon());
        let (size, [given, found]) =
            (2 * half, [&self.poles, &self.roots].map(|loan| dense(loan, [blocks, 3, 2 * half])));
        let [[poles, weights, exact], roots @ [origins, offsets, distances]] =
            [given, found].map(|rows| [0, 1, 2].map(|row| rows.row_range(row..row + 1)));
        let values = dense(self.values, [blocks, 1, size]);
        let rounded = Expr::of(values) + 0.1875 - 0.1875;
        assign(on, &Expr::of(values).abs().lt(0.0625).select(rounded, Expr::of(values)), poles)?;
        let [on_diagonal, joint] = [&self.diagonal, &self.beside]
            .map(|loan| Expr::of(dense(loan, [blocks, 1, size]).columns(half - 1..half)));
        let [of_last, of_first] = match self.is_symmetric {
            true => {
                [joint.clone().abs().sqrt(), joint.clone().abs().sqrt() * joint.lt(0.0).select(-1.0, 1.0)]
            }
            false => [on_diagonal, joint],
        };
        assign(on, &(of_last * Expr::of(left.columns(cols - 1..cols).t())), weights.columns(0..half))?;
        assign(on, &(of_first * Expr::of(right.columns(0..1).t())), weights.columns(half..size))?;

        let spacing = epsilon / (32 * size.next_power_of_two()) as f64;
        let least_weight = (epsilon * self.norm).powi(2) / (16 * size) as f64;
        on.solve_secular(&SecularOp { poles: given.row_range(0..2), roots: found, spacing, least_weight })?;

        // In these matrices each row is a root, and each column a pole.
        let own_offsets = || Expr::iota([1, size], 0, [0, 1]) * spacing;
        // Löwner's formula gives the weights for which these roots are exact. A pole's own quotient is infinite, and is
        // capped at a power of two that is then divided out. Without the square roots, a quotient could underflow.
        let cap = epsilon.powi(-2);
        assign(on, &own_offsets(), values)?;
        let all_gaps = || gaps(roots.map(View::t), poles, spacing);
        let apart = Expr::of(values.t()) - own_offsets() + (Expr::of(poles.t()) - Expr::of(poles));
        assign(on, &(all_gaps().abs().sqrt() / apart.abs().sqrt()).min(cap).product(Along::Cols), exact)?;
        let signs = Expr::of(weights).lt(0.0).select(-1.0, 1.0);
        assign(on, &(gaps(roots, poles, spacing).sqrt() * Expr::of(exact) / cap * signs), exact)?;
        let rotation = padded(&self.rotations, [blocks, size, size]);
        assign(on, &(Expr::of(distances.t()) / all_gaps() * Expr::of(exact)), rotation)?;
        // What is below ε² becomes zero, since its products would be slow subnormals.
        assign(
            on,
            &(Expr::of(rotation) / Expr::of(rotation).norm(Along::Rows) + epsilon - epsilon),
            rotation,
        )?;
        assign(on, &(Expr::of(offsets) + Expr::of(distances) + Expr::of(origins)), values).map(|()| rotation)
    }
}
