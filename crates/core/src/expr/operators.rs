//! `+`, `-`, `*` and `/`, between expressions, matrices and numbers. All work element by element.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Expr, Node};
use crate::backend::program::Op;
use crate::{Element, MatRef, Matrix, c32, c64};

macro_rules! operators {
    ($($operator:ident $method:ident),+) => {$(
        operators!(@matrix $operator $method: [] Expr<'a>, [] &Expr<'a>, [T] MatRef<'a, T>, [T] &'a Matrix<T>);
        operators!(@number $operator $method: f32, f64, c32, c64);
    )+};
    (@matrix $operator:ident $method:ident: $([$($element:ident)?] $left:ty),+) => {$(
        impl<'a, R: Into<Expr<'a>> $(, $element: Element)?> $operator<R> for $left {
            type Output = Expr<'a>;

            fn $method(self, right: R) -> Expr<'a> {
                Expr::from(self).binary(Op::$operator, right)
            }
        }
    )+};
    (@number $operator:ident $method:ident: $($left:ty),+) => {$(
        impl<'a> $operator<Expr<'a>> for $left {
            type Output = Expr<'a>;

            fn $method(self, right: Expr<'a>) -> Expr<'a> {
                Expr::from(self).binary(Op::$operator, right)
            }
        }
    )+};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Expr<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.then(Node::Unary(Op::Neg))
    }
}
