//! Runs an expression that has complex values as real ones, over views of the real and the imaginary parts.
//!
//! A formula that uses an operand twice repeats it if it is short, and otherwise computes it into workspace first. A real
//! operand is never given an imaginary part of zero to multiply, since zero times an infinity is NaN. Where the two parts
//! have one formula, as in a sum, one pass over interleaved views computes both.

use std::cell::OnceCell;

use smallvec::SmallVec;

use crate::algorithms::{fill, in_parts};
use crate::backend::program::Op;
use crate::backend::{Backend, Format, Real, Reduction, View};
use crate::expr::{ComplexOp, Leaf, Leaves, Node, joint_shape};
use crate::runtime::Loan;
use crate::{Along, Expr, Result};

/// The most nodes of an operand that is repeated.
const SHORT: usize = 8;

/// Writes the value of `expr`. It is real unless `out` is complex.
pub fn assign(on: &dyn Backend, real: Real, expr: &Expr<'_>, out: View<'_>) -> Result<()> {
    let loans = Loans::default();
    let lowering = Lowering { on, real, loans: &loans };
    let (mut stack, mut leaves) = (SmallVec::<[Parts<'_>; 4]>::new(), expr.leaves.iter());
    for &node in &expr.nodes {
        let mut pop = || stack.pop().expect("the nodes are in postfix order");
        let value = match node {
            Node::Matrix => Parts::of(leaves.next().expect("it has a leaf").view),
            Node::Iota => Expr::new(node, leaves.next().copied()).into(),
            Node::Constant(value) => Expr::from(value).into(),
            Node::Unary(op) => lowering.unary(op, pop())?,
            Node::Reduce(reduction, along) => lowering.reduce(reduction, along, pop())?,
            Node::Binary(op) => {
                let (b, a) = (pop(), pop());
                lowering.binary(op, a, b)?
            }
            Node::Select => {
                let (otherwise, then, condition) = (pop(), pop(), pop());
                lowering.select(condition.re, then, otherwise)?
            }
            Node::Complex(ComplexOp::FromParts) => {
                let (im, re) = (pop(), pop());
                [re.re, im.re].into()
            }
            Node::Complex(ComplexOp::Conj) => pop().conj(),
            Node::Complex(part) => {
                let [re, im] = lowering.alike(pop().both())?;
                if matches!(part, ComplexOp::Re) { re.into() } else { im.into() }
            }
        };
        stack.push(value);
    }
    lowering.write(stack.pop().expect("it has a value"), out)
}

/// Workspace that lasts as long as the expressions that read it.
#[derive(Default)]
struct Loans<'a> {
    first: [OnceCell<Loan<'a>>; 8],
    rest: OnceCell<Box<Self>>,
}

impl<'a> Loans<'a> {
    fn hold(&self, loan: Loan<'a>) -> View<'_> {
        let mut loans = self;
        loop {
            match loans.first.iter().find(|place| place.get().is_none()) {
                Some(place) => return place.get_or_init(|| loan).view(),
                None => loans = loans.rest.get_or_init(Box::default),
            }
        }
    }
}

/// Real expressions. The two may broadcast along different axes.
struct Parts<'a> {
    re: Expr<'a>,
    im: Option<Expr<'a>>,
}

impl<'a> From<Expr<'a>> for Parts<'a> {
    fn from(re: Expr<'a>) -> Self {
        Self { re, im: None }
    }
}

impl<'a> From<[Expr<'a>; 2]> for Parts<'a> {
    fn from([re, im]: [Expr<'a>; 2]) -> Self {
        Self { re, im: Some(im) }
    }
}

impl<'a> Parts<'a> {
    fn of(view: View<'a>) -> Self {
        if !view.format.is_complex() {
            return Expr::of(view).into();
        }
        let stored = Self::from(view.parts().map(Expr::of));
        if view.is_conjugated { stored.conj() } else { stored }
    }

    fn conj(self) -> Self {
        Self { im: self.im.map(|im| -im), ..self }
    }

    fn map(self, change: impl Fn(Expr<'a>) -> Expr<'a>) -> Self {
        Self { re: change(self.re), im: self.im.map(&change) }
    }

    /// With an imaginary part. The NaN that marks a failure gets one that is NaN too.
    fn both(self) -> [Expr<'a>; 2] {
        let is_nan = matches!(self.re.nodes[..], [Node::Constant(value)] if value.is_nan());
        [self.re, self.im.unwrap_or_else(|| if is_nan { f64::NAN } else { 0.0 }.into())]
    }
}

fn joint(parts: &[Expr<'_>; 2]) -> [usize; 3] {
    joint_shape(parts[0].shape, parts[1].shape).expect("the shapes were checked")
}

/// Both parts as one expression, whose columns are theirs in turn, if they differ only in reading neighbouring columns.
fn interleaved<'a>([re, im]: [&Expr<'a>; 2], cols: usize) -> Option<Expr<'a>> {
    let is_alike = |pair: (&Node, &Node)| match pair {
        (Node::Matrix, Node::Matrix) | (Node::Select, Node::Select) => true,
        (Node::Constant(a), Node::Constant(b)) => a.to_bits() == b.to_bits(),
        (Node::Unary(a), Node::Unary(b)) | (Node::Binary(a), Node::Binary(b)) => a == b,
        _ => false,
    };
    if re.nodes.len() != im.nodes.len() || !re.nodes.iter().zip(&im.nodes).all(is_alike) || cols >= 1 << 30 {
        return None;
    }
    let mut both = re.clone();
    (both.leaves, both.shape[2]) = (Leaves::default(), 1);
    for (Leaf { view: own, .. }, other) in re.leaves.iter().zip(im.leaves.iter()) {
        let mut view = *own;
        if !(own.cols() == 1 && own.is_same(&other.view)) {
            let is_neighbour = other.view.is_same(&View { offset: own.offset + 1, ..*own });
            (is_neighbour && own.cols() == cols && (cols == 1 || own.strides[2] == 2)).then_some(())?;
            (view.shape[2], view.strides[2], both.shape[2]) = (2 * cols, 1, 2 * cols);
        }
        both.leaves.push(Leaf { view, device: None });
    }
    Some(both)
}

struct Lowering<'h, 'a> {
    on: &'a dyn Backend,
    real: Real,
    loans: &'h Loans<'a>,
}

impl<'h> Lowering<'h, '_> {
    fn lend(&self, format: Format, shape: [usize; 3]) -> Result<View<'h>> {
        Ok(self.loans.hold(self.on.workspace().lend(self.on, format, shape)?))
    }

    fn computed_as(&self, expr: Expr<'_>, shape: [usize; 3]) -> Result<Expr<'h>> {
        let view = self.lend(self.real.format(), shape)?;
        super::assign(self.on, &expr, view).map(|()| Expr::of(view))
    }

    fn computed(&self, expr: Expr<'_>) -> Result<Expr<'h>> {
        let shape = expr.shape;
        self.computed_as(expr, shape)
    }

    /// The same value, cheap to repeat.
    fn shared(&self, expr: Expr<'h>) -> Result<Expr<'h>> {
        let is_short =
            expr.nodes.len() <= SHORT && !expr.nodes.iter().any(|node| matches!(node, Node::Reduce(..)));
        if is_short { Ok(expr) } else { self.computed(expr) }
    }

    fn both_shared(&self, parts: Parts<'h>) -> Result<[Expr<'h>; 2]> {
        let [re, im] = parts.both();
        Ok([self.shared(re)?, self.shared(im)?])
    }

    /// Each with the shape of the two together.
    fn alike(&self, parts: [Expr<'h>; 2]) -> Result<[Expr<'h>; 2]> {
        let shape = joint(&parts);
        let [re, im] =
            parts.map(|part| if part.shape == shape { Ok(part) } else { self.computed_as(part, shape) });
        Ok([re?, im?])
    }

    fn write(&self, value: Parts<'h>, out: View<'_>) -> Result<()> {
        if !out.format.is_complex() {
            return super::assign(self.on, &value.re, out);
        }
        let ([mut re, im], [to_re, to_im]) =
            (if out.is_conjugated { value.conj() } else { value }.both(), out.parts());
        // Each part of the old value must be read before it is replaced.
        let reads = |expr: &Expr<'_>, part: &View<'_>| expr.leaves.iter().any(|leaf| leaf.view.is_same(part));
        let is_im_first = reads(&im, &to_re);
        if !is_im_first
            && !reads(&re, &to_im)
            && let Some(to) = out.interleaved()
            && let Some(both) = interleaved([&re, &im], out.cols())
        {
            return super::assign(self.on, &both, to);
        }
        if is_im_first && reads(&re, &to_im) {
            re = self.computed(re)?;
        }
        let passes = if is_im_first { [(&im, to_im), (&re, to_re)] } else { [(&re, to_re), (&im, to_im)] };
        in_parts(self.on, out, passes.into_iter(), |(part, to)| super::assign(self.on, part, to))
    }

    /// `√(a² + b²)`, from the ratio of the smaller to the larger.
    fn hypot(&self, parts: Parts<'h>) -> Result<Expr<'h>> {
        let [a, b] = self.both_shared(parts)?.map(Expr::abs);
        let larger = self.computed(a.clone().max(&b))?;
        let smaller = a.min(b);
        let ratio = self.computed(smaller.clone().lt(&larger).select(smaller / &larger, 1.0))?;
        Ok((&ratio * &ratio + 1.0).sqrt() * larger)
    }

    fn unary(&self, op: Op, value: Parts<'h>) -> Result<Parts<'h>> {
        Ok(match op {
            _ if op == Op::Neg || value.im.is_none() => value.map(|part| part.then(Node::Unary(op))),
            Op::Abs => self.hypot(value)?.into(),
            Op::Exp => {
                let [re, im] = self.both_shared(value)?;
                let size = re.exp();
                [&size * im.clone().cos(), im.clone().select(size * im.sin(), 0.0)].into()
            }
            Op::Sqrt => {
                // The larger part of the root is a sum, with no cancellation, and the smaller follows from it.
                let [re, im] = self.both_shared(value)?;
                let half_size = self.hypot([&re * 0.5, &im * 0.5].into())?;
                let larger = self.computed((half_size + re.clone().abs() * 0.5).sqrt())?;
                let smaller = self.computed(larger.clone().select(im.clone().abs() * 0.5 / &larger, 0.0))?;
                let (is_left, is_below) = (re.lt(0.0), (1.0f64 / im.clone()).min(im).lt(0.0));
                let im = is_left.clone().select(&larger, &smaller) * is_below.select(-1.0, 1.0);
                [is_left.select(smaller, larger), im].into()
            }
            _ => unreachable!("the expression was checked"),
        })
    }

    fn binary(&self, op: Op, a: Parts<'h>, b: Parts<'h>) -> Result<Parts<'h>> {
        Ok(match (op, a.im.is_some(), b.im.is_some()) {
            (_, false, false) => a.re.binary(op, b.re).into(),
            (Op::Add | Op::Sub, ..) => {
                let im = match (a.im, b.im) {
                    (Some(a), Some(b)) => Some(a.binary(op, b)),
                    (None, Some(b)) if op == Op::Sub => Some(-b),
                    (a, b) => a.or(b),
                };
                Parts { re: a.re.binary(op, b.re), im }
            }
            (Op::Mul | Op::Div, true, false) => {
                let real = self.shared(b.re)?;
                a.map(|part| part.binary(op, &real))
            }
            (Op::Mul, false, true) => self.binary(op, b, a)?,
            (Op::Mul, true, true) => {
                let ([a, b], [c, d]) = (self.both_shared(a)?, self.both_shared(b)?);
                [&a * &c - &b * &d, a * d + b * c].into()
            }
            (Op::Div, _, true) => self.divide(a, b)?,
            (Op::Equal | Op::NotEqual, ..) => {
                let ([a, b], [c, d]) = (a.both(), b.both());
                a.binary(op, c)
                    .binary(if op == Op::Equal { Op::Min } else { Op::Max }, b.binary(op, d))
                    .into()
            }
            _ => unreachable!("the expression was checked"),
        })
    }

    /// `(a/s)·(s/b)`, where s is about b's size. A small s is doubled, so that `a/s` is no larger than the quotient.
    fn divide(&self, a: Parts<'h>, b: Parts<'h>) -> Result<Parts<'h>> {
        let [re, im] = self.both_shared(b)?;
        let size = re.clone().abs().max(im.clone().abs());
        let scale = self.computed(size.clone().lt(1.0).select(2.0, 1.0) * size)?;
        let [re, im] = [re, im].map(|part| part / &scale);
        let square = self.computed(&re * &re + &im * &im)?;
        self.binary(Op::Mul, a.map(|part| part / &scale), [re / &square, -im / square].into())
    }

    fn select(&self, condition: Expr<'h>, then: Parts<'h>, otherwise: Parts<'h>) -> Result<Parts<'h>> {
        if then.im.is_none() && otherwise.im.is_none() {
            return Ok(condition.select(then.re, otherwise.re).into());
        }
        let (condition, [a, b], [c, d]) = (self.shared(condition)?, then.both(), otherwise.both());
        Ok([condition.clone().select(a, c), condition.select(b, d)].into())
    }

    fn reduce(&self, reduction: Reduction, along: Along, values: Parts<'h>) -> Result<Parts<'h>> {
        if values.im.is_none() {
            return Ok(values.re.reduce(reduction, along).into());
        }
        if reduction == Reduction::Product {
            return self.product(along, values.both());
        }
        let values = self.alike(values.both())?;
        if reduction == Reduction::Norm
            && along != Along::Cols
            && let Some(both) = interleaved(values.each_ref(), values[0].shape[2])
            && both.shape[2] == 2 * values[0].shape[2]
        {
            return Ok(both.norm(along).into());
        }
        let each = Parts::from(values).map(|part| part.reduce(reduction, along));
        if reduction == Reduction::Norm { self.hypot(each).map(Into::into) } else { Ok(each) }
    }

    /// Each pass multiplies the first half of the values by the last.
    fn product(&self, along: Along, values: [Expr<'h>; 2]) -> Result<Parts<'h>> {
        let shape = joint(&values);
        if shape.contains(&0) {
            let ones = self.lend(self.real.complex(), along.result(shape))?;
            return fill(self.on, 1.0, ones).map(|()| Parts::of(ones));
        }
        let mut all = self.lend(self.real.complex(), shape)?;
        self.write(values.into(), all)?;
        // The transpose brings each axis to the columns in turn, and the second undoes the first.
        for is_reduced in [along.axes()[2], along.axes()[1]] {
            while is_reduced && all.cols() > 1 {
                let (len, half) = (all.cols(), all.cols() / 2);
                let [first, last] = [0..half, len - half..len].map(|cols| all.columns(cols));
                super::assign(self.on, &(Expr::of(first) * Expr::of(last)), first)?;
                all = all.columns(0..len - half);
            }
            all = all.t();
        }
        Ok(Parts::of(all))
    }
}
