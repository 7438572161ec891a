//! A transformer's layers as products and expressions, for whatever a backend has no kernel for.

use super::evaluate::assign;
use super::{fill, in_parts, poisoning};
use crate::backend::layers::{AttentionOp, Normalisation};
use crate::backend::{Backend, Band, GemmOp, Real, View};
use crate::runtime::Loan;
use crate::{Along, Expr, Result};

/// The scores that attention with no kernel holds at once, unless one query has more.
const MOST_SCORES: usize = 8 << 20;

/// Workspace for a number for each row of `x`, in the type of `out`'s arithmetic.
fn for_each_row<'a>(on: &'a dyn Backend, x: &Expr<'_>, out: View<'_>) -> Result<Loan<'a>> {
    on.workspace().lend(on, out.format.real().format(), [x.shape[0], x.shape[1], 1])
}

/// `x` may read `out`.
pub fn softmax(on: &dyn Backend, x: &Expr<'_>, out: View<'_>) -> Result<()> {
    let (largest, sums) = (for_each_row(on, x, out)?, for_each_row(on, x, out)?);
    assign(on, &x.clone().max(Along::Rows), largest.view())?;
    // The floor keeps −∞ from being taken from itself.
    let floor = if out.format.real() == Real::F64 { f64::MIN } else { f32::MIN.into() };
    let terms = (x.clone() - Expr::of(largest.view()).max(floor)).exp();
    assign(on, &terms.clone().sum(Along::Rows), sums.view())?;
    // The largest term is 1, unless all are 0.
    assign(on, &(terms / Expr::of(sums.view()).max(1.0)), out)
}

/// See [`NormaliseOp`](crate::backend::layers::NormaliseOp).
pub fn normalise(
    on: &dyn Backend,
    kind: Normalisation,
    x: &Expr<'_>,
    [weight, bias]: [Option<&Expr<'_>>; 2],
    eps: f64,
    out: View<'_>,
) -> Result<()> {
    if kind == Normalisation::Softmax {
        return softmax(on, x, out);
    }
    let means = (kind == Normalisation::Layer).then(|| for_each_row(on, x, out)).transpose()?;
    let (sizes, len, mut centred) = (for_each_row(on, x, out)?, x.shape[2] as f64, x.clone());
    if let Some(means) = &means {
        assign(on, &(x.clone() * len.recip()).sum(Along::Rows), means.view())?;
        centred = centred - Expr::of(means.view());
    }
    assign(on, &(centred.clone() * len.sqrt().recip()).norm(Along::Rows), sizes.view())?;
    // The hypotenuse of that and √eps, with no overflow.
    let (longer, shorter) = (Expr::of(sizes.view()).max(eps.sqrt()), Expr::of(sizes.view()).min(eps.sqrt()));
    let ratio = shorter / &longer;
    assign(on, &((&ratio * &ratio + 1.0).sqrt() * longer), sizes.view())?;
    let scaled = weight.into_iter().fold(centred / Expr::of(sizes.view()), |so_far, weight| so_far * weight);
    assign(on, &bias.into_iter().fold(scaled, |so_far, bias| so_far + bias), out)
}

/// See [`RopeOp`](crate::backend::layers::RopeOp).
pub fn rope(
    on: &dyn Backend,
    x: View<'_>,
    [cos, sin]: [&Expr<'_>; 2],
    is_interleaved: bool,
    out: View<'_>,
) -> Result<()> {
    let [a, b, rest] = sides(x, cos.shape[2], is_interleaved).map(Expr::of);
    let values = [&a * cos - &b * sin, a * sin + b * cos, rest];
    let steps = values.iter().zip(sides(out, cos.shape[2], is_interleaved));
    in_parts(on, out, steps, |(value, to)| assign(on, value, to))
}

/// The first element of each pair, the second, and the rest.
fn sides(all: View<'_>, pairs: usize, is_interleaved: bool) -> [View<'_>; 3] {
    let side = |second: usize| match is_interleaved && pairs > 0 {
        true => all.columns(second..2 * pairs).step_by(2, 2),
        false => all.columns(second * pairs..(second + 1) * pairs),
    };
    [side(0), side(1), all.columns(2 * pairs..all.cols())]
}

/// Runs `op`, which may have no keys.
pub fn attend(on: &dyn Backend, op: &AttentionOp<'_>) -> Result<()> {
    if op.k.view.rows() == 0 {
        return fill(on, 0.0, op.out);
    }
    if let Some(outcome) = on.try_attention(op) {
        return poisoning(on, op.out, outcome);
    }
    let parts = View { shape: [op.out.batch(), op.out.rows(), 1], ..op.out }
        .pieces(MOST_SCORES.div_ceil(op.k.view.rows()));
    in_parts(on, op.out, parts, |[heads, queries, _]| {
        let (keys, out) =
            (op.keys_of(queries.clone()), op.out.batches(heads.clone()).row_range(queries.clone()));
        if keys.is_empty() {
            return fill(on, 0.0, out);
        }
        let loan =
            on.workspace().lend(on, out.format.real().format(), [heads.len(), queries.len(), keys.len()])?;
        let [k, v] = [op.k, op.v].map(|all| all.serving(&heads).map(|own| own.row_range(keys.clone())));
        let (q, scores) = (op.q.serving(&heads).map(|q| q.row_range(queries.clone())), loan.view());
        let mut product = GemmOp::scaled(op.scale, q, k.map(View::t), 0.0, scores);
        product.epilogue.bias =
            op.mask.map(|mask| mask.serving(&heads).map(|own| own.block(queries.clone(), keys.clone())));
        on.gemm(&if op.scale == 0.0 { product.without_sums() } else { product })?;
        softmax(on, &within(op.visible.from_corner(queries.start, keys.start), scores), scores)?;
        on.gemm(&GemmOp::scaled(1.0, scores, v, 0.0, out))
    })
}

/// The scores, with −∞ outside `band`.
fn within(band: Band, scores: View<'_>) -> Expr<'_> {
    let diagonal = || Expr::iota([scores.rows(), scores.cols()], 0, [-1, 1]);
    let is_inside = diagonal().ge(band.lowest as f64) * diagonal().le(band.highest as f64);
    is_inside.select(Expr::of(scores), f64::NEG_INFINITY)
}
