//! Expressions, reductions and gathers: their public types, and the checks of their arguments.

mod assign;
mod complex;
mod gather;
mod leaves;
mod operators;
mod reduce;

use std::fmt;
use std::ptr::NonNull;

pub(crate) use complex::ComplexOp;
pub(crate) use gather::as_columns;
pub(crate) use leaves::{Leaf, Leaves};
pub use reduce::{Along, AlongOrExpr};
use smallvec::SmallVec;

use crate::backend::program::Op;
use crate::backend::{self, Format, HostPointer, Input, Memory, Reduction, View};
use crate::{Activation, Element, MatMut, MatRef, Matrix, Shape};

/// Arithmetic on the elements of matrices, which is done when it is assigned.
///
/// [`assign`](MatMut::assign) runs a whole expression in one pass over memory, with no temporary matrix, and
/// compiles nothing for it. An expression that is too large for one pass, such as one of more than six matrices, is cut
/// into several. A reduction is a pass of its own, which includes the expression that it reduces.
///
/// An axis of length 1 is broadcast, and a smaller batch is broadcast as in a [`Gemm`](crate::Gemm). The
/// arithmetic is in `f64` for `f64` matrices, which go with no other floats, and otherwise in `f32`. Numbers and
/// `u32` elements are rounded to that type. Shapes, dtypes and devices are checked when the expression is assigned.
///
/// Complex values mix with real ones of the same precision, and take a pass for each part. They have arithmetic, `abs`,
/// `sqrt`, `exp`, `eq`, `ne`, `select`, sums, means, products and norms. Any other function of one is an error, and so is
/// assigning one to a real matrix.
///
/// ```
/// # use orthant::{Along, Matrix};
/// # let device = orthant::device("auto")?;
/// let x = Matrix::from_slice(&device, [2, 2], &[1.0f32, 3.0, 10.0, 30.0])?;
/// let mut centred = Matrix::<f32>::zeros(&device, [2, 2])?;
/// centred.assign(x.expr() - x.expr().mean(Along::Rows))?;
/// assert_eq!(centred.to_vec()?, [-1.0, 1.0, -10.0, 10.0]);
///
/// centred.update(|own| own.abs() * 0.5 + &x)?;
/// assert_eq!(centred.to_vec()?, [1.5, 3.5, 15.0, 35.0]);
/// # Ok::<(), orthant::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "nothing happens until it is assigned"]
pub struct Expr<'a> {
    /// In postfix order. An expression of ordinary size needs no allocation.
    pub(crate) nodes: SmallVec<[Node; 48]>,
    /// One for each `Node::Matrix` and `Node::Iota`, in their order.
    pub(crate) leaves: Leaves<'a>,
    /// What its operands broadcast to.
    pub(crate) shape: [usize; 3],
    /// Whether its value is complex.
    pub(crate) is_complex: bool,
    /// Whether any value on the way is.
    pub(crate) has_complex: bool,
    fault: Option<Fault>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Node {
    Matrix,
    Iota,
    Constant(f64),
    Unary(Op),
    Binary(Op),
    /// Of a condition and two values.
    Select,
    Reduce(Reduction, Along),
    Complex(ComplexOp),
}

impl Node {
    /// How many values it takes.
    pub(crate) fn operands(self) -> usize {
        match self {
            Self::Matrix | Self::Iota | Self::Constant(_) => 0,
            Self::Binary(_) | Self::Complex(ComplexOp::FromParts) => 2,
            Self::Unary(_) | Self::Reduce(..) | Self::Complex(_) => 1,
            Self::Select => 3,
        }
    }
}

/// The first thing wrong with an expression's shapes or types.
#[derive(Clone, Copy, Debug)]
enum Fault {
    Mismatch([usize; 3], [usize; 3]),
    NothingToChoose([usize; 3]),
    TooManyPositions([usize; 3]),
    NeedsReal(&'static str),
}

/// The shape that both broadcast to. Its batch is the least that both batches divide.
pub(crate) fn joint_shape(a: [usize; 3], b: [usize; 3]) -> Option<[usize; 3]> {
    let length = |a: usize, b: usize| if a == 1 { Some(b) } else { (b == 1 || a == b).then_some(a) };
    let (mut divisor, mut rest) = (a[0], b[0]);
    while rest > 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    Some([(a[0] / divisor.max(1)).checked_mul(b[0])?, length(a[1], b[1])?, length(a[2], b[2])?])
}

impl<'a> Expr<'a> {
    pub(crate) fn new(node: Node, leaf: Option<Leaf<'a>>) -> Self {
        let shape = leaf.map_or([1; 3], |leaf| leaf.view.shape);
        let mut leaves = Leaves::default();
        leaf.into_iter().for_each(|leaf| leaves.push(leaf));
        let is_complex = leaf.is_some_and(|leaf| leaf.view.format.is_complex());
        Self {
            nodes: SmallVec::from_slice(&[node]),
            leaves,
            shape,
            is_complex,
            has_complex: is_complex,
            fault: None,
        }
    }

    /// The elements of a view that needs no checks.
    pub(crate) fn of(view: View<'a>) -> Self {
        Self::of_leaf(Leaf { view, device: None })
    }

    pub(crate) fn of_leaf(leaf: Leaf<'a>) -> Self {
        Self::new(Node::Matrix, Some(leaf))
    }

    /// Its matrix as an input to `shape`, which it broadcasts to, if it is nothing more than a matrix of floats.
    pub(crate) fn as_input(&self, [batch, rows, cols]: [usize; 3]) -> Option<Input<'a>> {
        let view = matches!(self.nodes[..], [Node::Matrix]).then(|| self.leaves[0].view)?;
        view.format.is_float().then(|| Input::new(view.broadcast_to([view.batch(), rows, cols]), batch))
    }

    /// `first + row·down + col·across`, over one matrix of `rows` and `cols`.
    pub(crate) fn iota([rows, cols]: [usize; 2], first: isize, [down, across]: [isize; 2]) -> Self {
        let memory = Memory::Host(HostPointer(NonNull::dangling()));
        let (shape, strides) = ([1, rows, cols], [0, down, across]);
        let view = View {
            memory,
            format: Format::U32,
            shape,
            strides,
            offset: first.cast_unsigned(),
            is_conjugated: false,
        };
        Self::new(Node::Iota, Some(Leaf { view, device: None }))
    }

    pub(crate) fn then(mut self, node: Node) -> Self {
        if self.is_complex {
            self.meet_complex(node);
        }
        self.nodes.push(node);
        self
    }

    fn followed_by(mut self, other: &Self) -> Self {
        let shape = joint_shape(self.shape, other.shape);
        self.fault = self
            .fault
            .or(other.fault)
            .or(shape.is_none().then_some(Fault::Mismatch(self.shape, other.shape)));
        self.shape = shape.unwrap_or(self.shape);
        self.is_complex |= other.is_complex;
        self.has_complex |= other.has_complex;
        self.nodes.extend_from_slice(&other.nodes);
        other.leaves.iter().for_each(|&leaf| self.leaves.push(leaf));
        self
    }

    pub(crate) fn binary(self, op: Op, other: impl Into<Self>) -> Self {
        self.followed_by(&other.into()).then(Node::Binary(op))
    }

    /// The absolute value. That of a complex number is real, and its squares neither overflow nor underflow.
    pub fn abs(self) -> Self {
        self.then(Node::Unary(Op::Abs))
    }

    /// The square root, which is NaN for a negative real value. That of a complex one has no negative real part.
    pub fn sqrt(self) -> Self {
        self.then(Node::Unary(Op::Sqrt))
    }

    /// `eˣ`.
    pub fn exp(self) -> Self {
        self.then(Node::Unary(Op::Exp))
    }

    /// The natural logarithm, which is −∞ for 0 and NaN for a negative value.
    pub fn ln(self) -> Self {
        self.then(Node::Unary(Op::Ln))
    }

    /// The sine of an angle in radians, of any size.
    pub fn sin(self) -> Self {
        self.then(Node::Unary(Op::Sin))
    }

    /// The cosine of an angle in radians, of any size.
    pub fn cos(self) -> Self {
        self.then(Node::Unary(Op::Cos))
    }

    /// The hyperbolic tangent.
    pub fn tanh(self) -> Self {
        self.then(Node::Unary(Op::Tanh))
    }

    /// An activation, as a [`Gemm`](crate::Gemm) computes it.
    pub fn activation(self, activation: Activation) -> Self {
        self.activated(activation.into())
    }

    pub(crate) fn activated(self, activation: backend::Activation) -> Self {
        self.then(Node::Unary(activation.into()))
    }

    /// 1 where `self < other`, and 0 elsewhere. Every comparison with a NaN gives 0, but for [`ne`](Self::ne).
    pub fn lt(self, other: impl Into<Self>) -> Self {
        self.binary(Op::Less, other)
    }

    /// 1 where `self ≤ other`, and 0 elsewhere.
    pub fn le(self, other: impl Into<Self>) -> Self {
        self.binary(Op::LessOrEqual, other)
    }

    /// 1 where `self > other`, and 0 elsewhere.
    pub fn gt(self, other: impl Into<Self>) -> Self {
        other.into().lt(self)
    }

    /// 1 where `self ≥ other`, and 0 elsewhere.
    pub fn ge(self, other: impl Into<Self>) -> Self {
        other.into().le(self)
    }

    /// 1 where the two are equal, and 0 elsewhere.
    pub fn eq(self, other: impl Into<Self>) -> Self {
        self.binary(Op::Equal, other)
    }

    /// 1 where the two differ or either is a NaN, and 0 elsewhere.
    pub fn ne(self, other: impl Into<Self>) -> Self {
        self.binary(Op::NotEqual, other)
    }

    /// `then` where `self` is not zero, and `otherwise` elsewhere. A NaN in the one that is not chosen has no effect.
    ///
    /// ```
    /// # use orthant::Matrix;
    /// # let device = orthant::device("auto")?;
    /// let x = Matrix::from_slice(&device, [1, 2], &[-4.0f32, 1.0])?;
    /// let roots: Matrix<f32> = x.expr().ge(0.0).select(x.expr().sqrt(), 0.0).to_matrix()?;
    /// assert_eq!(roots.to_vec()?, [0.0, 1.0]);
    /// # Ok::<(), orthant::Error>(())
    /// ```
    pub fn select(self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        let condition = if self.is_complex { self.ne(0.0) } else { self };
        condition.followed_by(&then.into()).followed_by(&otherwise.into()).then(Node::Select)
    }
}

impl From<f64> for Expr<'_> {
    fn from(value: f64) -> Self {
        Self::new(Node::Constant(value), None)
    }
}

impl From<f32> for Expr<'_> {
    fn from(value: f32) -> Self {
        f64::from(value).into()
    }
}

impl<'a, T: Element> From<MatRef<'a, T>> for Expr<'a> {
    fn from(view: MatRef<'a, T>) -> Self {
        Self::new(Node::Matrix, Some(Leaf { view: view.raw, device: Some(view.device) }))
    }
}

impl<'a, T: Element> From<&'a MatMut<'_, T>> for Expr<'a> {
    fn from(view: &'a MatMut<'_, T>) -> Self {
        view.view().into()
    }
}

impl<'a, T: Element> From<&'a Matrix<T>> for Expr<'a> {
    fn from(matrix: &'a Matrix<T>) -> Self {
        matrix.view().into()
    }
}

impl<'a> From<&Expr<'a>> for Expr<'a> {
    fn from(expr: &Self) -> Self {
        expr.clone()
    }
}

impl fmt::Debug for Expr<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Expr").field("shape", &Shape::from(self.shape)).field("postfix", &self.nodes).finish()
    }
}
