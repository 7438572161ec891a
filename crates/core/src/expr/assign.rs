//! The calls that run an expression.

use super::{Expr, Fault, Node};
use crate::algorithms::evaluate;
use crate::backend::{Contents, Format, broadcasts};
use crate::error::{call, require};
use crate::runtime::error;
use crate::{Device, Element, MatMut, MatRef, Matrix, Result, Shape};

impl Expr<'_> {
    /// Checks that it can be assigned to matrices of `format` and `shape` on `device`.
    pub(crate) fn check(&self, device: &Device, format: Format, shape: [usize; 3]) -> Result<()> {
        self.fault.map_or(Ok(()), |fault| Err(error::invalid(fault.reason())))?;
        require!(
            format.is_complex() || !self.is_complex,
            "the expression is complex, but the output is {}; take its re(), im() or abs()",
            format.name()
        );
        let mut float = format.part().is_float().then_some(format);
        for (leaf, own) in self.leaves.iter().filter_map(|leaf| Some((leaf, leaf.device?))) {
            device.check_reaches("an operand", own)?;
            let own = leaf.view.format;
            if own.part().is_float() {
                let other = *float.get_or_insert(own);
                require!(
                    other.real() == own.real(),
                    "{} meets {}, but f64 goes with f64 only, or with c64; convert with copy_from",
                    own.name(),
                    other.name()
                );
            }
        }
        let is_reduced = matches!(self.nodes.last(), Some(Node::Reduce(..)));
        require!(
            broadcasts(self.shape[0], shape[0])
                && (1..3).all(|axis| [1, shape[axis]].contains(&self.shape[axis])),
            "the expression is {}, which doesn't broadcast to the output's {}{}",
            Shape::from(self.shape),
            Shape::from(shape),
            if is_reduced {
                "; Along::Rows gives a value for each row, and Along::Cols for each column"
            } else {
                ""
            }
        );
        Ok(())
    }

    /// The value as a new matrix, on the device of the first operand.
    ///
    /// # Errors
    /// Those of [`MatMut::assign`]; no memory for the result; an expression of nothing but numbers.
    pub fn to_matrix<T: Element>(&self) -> Result<Matrix<T>> {
        call("Expr::to_matrix", || {
            let Some(device) = self.leaves.iter().find_map(|leaf| leaf.device) else {
                return Err(error::invalid("the expression has no matrix, and so no device; use assign"));
            };
            self.check(device, T::DTYPE.into(), self.shape)?;
            let result = Matrix::allocate(device, self.shape.into(), Contents::Any)?;
            evaluate::assign(&*device.0, self, result.view().raw).map(|()| result)
        })
    }
}

impl Fault {
    fn reason(self) -> String {
        match self {
            Self::Mismatch(a, b) => {
                format!("the shapes {} and {} don't broadcast together", Shape::from(a), Shape::from(b))
            }
            Self::NothingToChoose(shape) => {
                format!(
                    "the shape {} has no values to take the largest or the smallest of",
                    Shape::from(shape)
                )
            }
            Self::NeedsReal(what) => format!("{what} takes real values, but is given complex ones"),
            Self::TooManyPositions(shape) => {
                format!("a position in a matrix of the shape {} doesn't fit a u32", Shape::from(shape))
            }
        }
    }
}

impl<'a, T: Element> MatRef<'a, T> {
    /// The elements, as the start of an expression.
    pub fn expr(self) -> Expr<'a> {
        self.into()
    }
}

impl<T: Element> MatMut<'_, T> {
    /// See [`MatRef::expr`].
    pub fn expr(&self) -> Expr<'_> {
        self.into()
    }

    /// Replaces each element with the value of an [`Expr`], a matrix or a number, which is broadcast to this shape.
    ///
    /// Values are rounded to nearest, once. For `u32`, a NaN or a value out of range becomes `u32::MAX`.
    ///
    /// # Errors
    /// Shapes, dtypes or devices that don't fit together; no memory for workspace; a failed device.
    pub fn assign<'e>(&mut self, value: impl Into<Expr<'e>>) -> Result<()> {
        call("assign", || run(&value.into(), self.inner))
    }

    /// Like [`assign`](Self::assign), for an expression that reads the old elements, which `change` is given.
    ///
    /// # Errors
    /// Those of [`assign`](Self::assign).
    pub fn update<'e>(&'e mut self, change: impl FnOnce(Expr<'e>) -> Expr<'e>) -> Result<()> {
        update(self.inner, change)
    }
}

impl<T: Element> Matrix<T> {
    /// See [`MatRef::expr`].
    pub fn expr(&self) -> Expr<'_> {
        self.into()
    }

    /// See [`MatMut::assign`].
    pub fn assign<'e>(&mut self, value: impl Into<Expr<'e>>) -> Result<()> {
        self.view_mut().assign(value)
    }

    /// See [`MatMut::update`].
    pub fn update<'e>(&'e mut self, change: impl FnOnce(Expr<'e>) -> Expr<'e>) -> Result<()> {
        update(self.view(), change)
    }
}

/// The caller has exclusive use of `out`.
fn update<'e, T: Element>(out: MatRef<'e, T>, change: impl FnOnce(Expr<'e>) -> Expr<'e>) -> Result<()> {
    call("update", || run(&change(out.into()), out))
}

fn run<T: Element>(value: &Expr<'_>, out: MatRef<'_, T>) -> Result<()> {
    value.check(out.device, out.raw.format, out.raw.shape)?;
    evaluate::assign(&*out.device.0, value, out.raw)
}
