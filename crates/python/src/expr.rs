//! Elementwise work and reductions, from trees of tuples such as `("add", x, ("abs", y))`.

use orthant::{Along, Expr, Result};
use orthant_core::runtime::error;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::dtype::with_element;
use crate::view::View;
use crate::work;

#[derive(Debug)]
enum Tree {
    View(View),
    Number(f64),
    Call(String, Vec<Self>),
}

impl Tree {
    fn read(node: &Bound<'_, PyAny>) -> PyResult<Self> {
        if let Ok(view) = node.cast::<View>() {
            return Ok(Self::View(view.get().clone()));
        }
        let Ok(call) = node.cast::<PyTuple>() else { return node.extract().map(Self::Number) };
        let arguments = call.iter().skip(1).map(|node| Self::read(&node)).collect::<PyResult<_>>()?;
        Ok(Self::Call(call.get_item(0)?.extract()?, arguments))
    }

    /// Adds the views that it reads to `views`.
    fn expr<'a>(&'a self, views: &mut Vec<&'a View>) -> Result<Expr<'a>> {
        match self {
            Self::Number(value) => Ok((*value).into()),
            Self::View(view) => {
                views.push(view);
                with_element!(view.dtype(), T => Ok(view.matrices::<T>()?.expr()))
            }
            Self::Call(name, arguments) => {
                let arguments = arguments.iter().map(|tree| tree.expr(views)).collect::<Result<Vec<_>>>()?;
                call(name, arguments.into_iter())
                    .ok_or_else(|| error::invalid(format_args!("there is no such function as {name:?}")))
            }
        }
    }
}

/// Functions have the names of NumPy's, and a reduction is like `sum:rows`.
fn call<'a>(name: &str, mut arguments: impl Iterator<Item = Expr<'a>>) -> Option<Expr<'a>> {
    let (x, mut next) = (arguments.next()?, || arguments.next());
    if let Some((reduction, along)) = name.split_once(':') {
        let along = match along {
            "rows" => Along::Rows,
            "cols" => Along::Cols,
            "both" => Along::Both,
            _ => return None,
        };
        return Some(match reduction {
            "sum" => x.sum(along),
            "mean" => x.mean(along),
            "prod" => x.product(along),
            "norm" => x.norm(along),
            "max" => x.max(along),
            "min" => x.min(along),
            "argmax" => x.argmax(along),
            _ => return None,
        });
    }
    Some(match name {
        "negative" => -x,
        "absolute" => x.abs(),
        "sqrt" => x.sqrt(),
        "exp" => x.exp(),
        "log" => x.ln(),
        "sin" => x.sin(),
        "cos" => x.cos(),
        "tanh" => x.tanh(),
        "add" => x + next()?,
        "subtract" => x - next()?,
        "multiply" => x * next()?,
        "divide" => x / next()?,
        "maximum" => x.max(next()?),
        "minimum" => x.min(next()?),
        "less" => x.lt(next()?),
        "less_equal" => x.le(next()?),
        "greater" => x.gt(next()?),
        "greater_equal" => x.ge(next()?),
        "equal" => x.eq(next()?),
        "not_equal" => x.ne(next()?),
        "where" => x.select(next()?, next()?),
        _ => return None,
    })
}

/// Assigns a tree to `out`, which it may read too.
#[pyfunction]
pub fn evaluate(tree: &Bound<'_, PyAny>, out: &View) -> PyResult<()> {
    let (py, tree) = (tree.py(), Tree::read(tree)?);
    work::run(py, out.device(), || {
        let mut views = Vec::new();
        let expr = tree.expr(&mut views)?;
        views.retain(|view| !view.is_same(out));
        with_element!(out.dtype(), T => out.matrices_mut::<T>(views)?.assign(expr))
    })
}

/// Copies between any two dtypes and devices.
#[pyfunction]
pub fn copy(py: Python<'_>, source: &View, out: &View) -> PyResult<()> {
    let waits_on = if source.device().is_cpu() { out.device() } else { source.device() };
    work::run(py, waits_on, || {
        with_element!(out.dtype(), T => {
            let mut to = out.matrices_mut::<T>([source])?;
            match source.as_slice::<T>().filter(|_| source.shape == out.shape) {
                // It saves an upload one copy on the host.
                Some(values) => to.write(values),
                None => with_element!(source.dtype(), U => to.copy_from(source.matrices::<U>()?)),
            }
        })
    })
}
