//! The functions of complex values, and which of the others take them.

use super::{Expr, Fault, Node};
use crate::backend::Reduction;
use crate::backend::program::Op;
use crate::{c32, c64};

#[derive(Clone, Copy, Debug)]
pub enum ComplexOp {
    Re,
    Im,
    Conj,
    /// Of two real values.
    FromParts,
}

impl<'a> Expr<'a> {
    /// `re + i·im`, from two real values.
    ///
    /// ```
    /// # use orthant::{Expr, Matrix, c32};
    /// # let device = orthant::device("auto")?;
    /// let x = Matrix::from_slice(&device, [1, 2], &[3.0f32, 0.0])?;
    /// let z: Matrix<c32> = Expr::complex(&x, 4.0).to_matrix()?;
    /// assert_eq!(z.expr().abs().to_matrix::<f32>()?.to_vec()?, [5.0, 4.0]);
    /// assert_eq!((z.expr().conj() * c32::I).im().to_matrix::<f32>()?.to_vec()?, [3.0, 0.0]);
    /// # Ok::<(), orthant::Error>(())
    /// ```
    pub fn complex(re: impl Into<Self>, im: impl Into<Self>) -> Self {
        let mut joined = re.into().followed_by(&im.into()).then(Node::Complex(ComplexOp::FromParts));
        (joined.is_complex, joined.has_complex) = (true, true);
        joined
    }

    /// The real part.
    pub fn re(self) -> Self {
        if self.is_complex { self.then(Node::Complex(ComplexOp::Re)) } else { self }
    }

    /// The imaginary part, which is 0 for a real value.
    pub fn im(self) -> Self {
        if self.is_complex { self.then(Node::Complex(ComplexOp::Im)) } else { self.select(0.0, 0.0) }
    }

    /// The complex conjugate. A real value is its own.
    pub fn conj(self) -> Self {
        if self.is_complex { self.then(Node::Complex(ComplexOp::Conj)) } else { self }
    }

    /// The larger of `|re|` and `|im|`. Unlike the absolute value, it is finite for every finite number.
    pub(crate) fn largest_part(self) -> Self {
        if self.is_complex { self.clone().re().abs().max(self.im().abs()) } else { self.abs() }
    }

    /// The value over its absolute value, and 1 for zero.
    pub(crate) fn sign(self) -> Self {
        if !self.is_complex {
            return self.lt(0.0).select(-1.0, 1.0);
        }
        let scaled = &self / self.clone().largest_part();
        self.select(&scaled / scaled.clone().abs(), 1.0)
    }

    /// Notes what `node` makes of operands, of which at least one is complex.
    pub(super) fn meet_complex(&mut self, node: Node) {
        let refused = match node {
            Node::Unary(Op::Abs)
            | Node::Binary(Op::Equal | Op::NotEqual)
            | Node::Reduce(Reduction::Norm, _)
            | Node::Complex(ComplexOp::Re | ComplexOp::Im) => return self.is_complex = false,
            Node::Unary(Op::Neg | Op::Sqrt | Op::Exp)
            | Node::Binary(Op::Add | Op::Sub | Op::Mul | Op::Div)
            | Node::Reduce(Reduction::Sum | Reduction::Mean | Reduction::Product, _)
            | Node::Complex(ComplexOp::Conj)
            | Node::Select
            | Node::Matrix
            | Node::Iota
            | Node::Constant(_) => return,
            Node::Unary(Op::Ln) => "ln",
            Node::Unary(Op::Sin) => "sin",
            Node::Unary(Op::Cos) => "cos",
            Node::Unary(_) => "an activation, or tanh,",
            Node::Binary(_) | Node::Reduce(..) => "a comparison of sizes",
            Node::Complex(ComplexOp::FromParts) => "Expr::complex",
        };
        self.fault.get_or_insert(Fault::NeedsReal(refused));
    }
}

impl From<c64> for Expr<'_> {
    fn from(value: c64) -> Self {
        Self::complex(value.re, value.im)
    }
}

impl From<c32> for Expr<'_> {
    fn from(value: c32) -> Self {
        Self::complex(value.re, value.im)
    }
}
