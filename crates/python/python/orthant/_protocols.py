"""What NumPy's ufuncs and functions do with an `Array`. Any other is a `TypeError`, and no silent copy."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from orthant import _elementwise, _exchange, _functions, _memory, _products, linalg
from orthant._array import Array
from orthant._elementwise import Tree


def _named(name: str) -> Callable[..., Tree]:
    return lambda *operands: (name, *operands)


_ARITHMETIC: dict[str, Callable[..., Tree]] = {
    **{name: _named(name) for name in ("add", "subtract", "multiply", "divide", "maximum", "minimum")},
    **{name: _named(name) for name in ("negative", "absolute", "sqrt", "exp", "log", "sin", "cos", "tanh")},
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "square": lambda x: ("multiply", x, x),
    "reciprocal": lambda x: ("divide", 1.0, x),
}
_PREDICATES: dict[str, Callable[..., Tree]] = {
    **{
        name: _named(name)
        for name in ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
    },
    "isnan": lambda x: ("not_equal", x, x),
    "isinf": lambda x: ("equal", ("absolute", x), math.inf),
    "isfinite": lambda x: ("less", ("absolute", x), math.inf),
    "logical_not": lambda x: ("equal", x, 0.0),
    "logical_and": lambda x, y: ("where", x, ("not_equal", y, 0.0), 0.0),
    "logical_or": lambda x, y: ("where", x, 1.0, ("not_equal", y, 0.0)),
}
# What these mean where every operand is a bool.
_OF_BOOLS = {
    "invert": "logical_not",
    **dict.fromkeys(("bitwise_and", "multiply", "minimum"), "logical_and"),
    **dict.fromkeys(("bitwise_or", "add", "maximum"), "logical_or"),
}
_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}


def _is_operand(x: Any) -> bool:
    return isinstance(x, numbers.Number | np.generic | list | tuple) or hasattr(x, "__dlpack__")


def _is_bool(x: Any) -> bool:
    if isinstance(x, Array):
        return x._dtype == "bool"
    return isinstance(x, bool) or (isinstance(x, np.ndarray | np.generic) and x.dtype == bool)


def _apply(name: str, inputs: Sequence[Any], out: Any, dtype: Any = None) -> Any:
    if not all(map(_is_operand, inputs)):
        return NotImplemented
    if name in _OF_BOOLS and dtype is None and all(map(_is_bool, inputs)):
        name = _OF_BOOLS[name]
    if name == "matmul" and dtype is None:
        return _products.matmul(inputs[0], inputs[1], out=out)
    if name == "power" and isinstance(inputs[1], numbers.Real):
        return _elementwise.apply(_elementwise.power, inputs[0], float(inputs[1]), dtype=dtype, out=out)
    build = _ARITHMETIC.get(name) or _PREDICATES.get(name)
    if build is None:
        return NotImplemented
    return _elementwise.apply(build, *inputs, gives_bool=name in _PREDICATES, dtype=dtype, out=out)


def operate(ufunc: np.ufunc, *inputs: Any, out: Array | None = None) -> Array:
    """For an operator."""
    result: Array = _apply(ufunc.__name__, inputs, out)
    if result is NotImplemented and len(inputs) == 1:
        raise TypeError(f"{ufunc.__name__} takes no array of {inputs[0]._dtype}")
    return result


def array_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    """For `__array_ufunc__`."""
    if method == "reduce" and ufunc.__name__ in _REDUCTIONS and isinstance(inputs[0], Array):
        given = {name: value for name, value in options.items() if value is not None or name == "axis"}
        return getattr(inputs[0], _REDUCTIONS[ufunc.__name__])(**{"axis": 0, **given})
    if method != "__call__" or not options.keys() <= {"out", "dtype"}:
        return NotImplemented
    return _apply(ufunc.__name__, inputs, options.get("out", [None])[0], options.get("dtype"))


def _filled_like(value: float) -> Callable[..., Array]:
    return lambda a, *arguments, **options: _functions.full_like(a, value, *arguments, **options)


_METHODS = ("sum", "mean", "prod", "max", "min", "argmax", "any", "all", "squeeze", "swapaxes", "diagonal")
_JOINS = ("concatenate", "stack", "vstack", "hstack")
_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    **{getattr(np.linalg, name): getattr(linalg, name) for name in linalg.NUMPY_FUNCTIONS},
    **{getattr(np, name): getattr(Array, name) for name in (*_METHODS, "ravel", "copy", "astype")},
    **{getattr(np, name): getattr(_functions, name) for name in (*_JOINS, "dot", "tensordot", "where")},
    **{getattr(np, name): getattr(_functions, name) for name in ("full_like", "expand_dims", "moveaxis")},
    np.amax: Array.max,
    np.amin: Array.min,
    np.linalg.matmul: _products.matmul,
    np.zeros_like: _filled_like(0.0),
    np.empty_like: _filled_like(0.0),
    np.ones_like: _filled_like(1.0),
    np.transpose: lambda a, axes=None: a.transpose(axes),
    np.matrix_transpose: lambda x: x.mT,
    np.reshape: lambda a, shape: a.reshape(shape),
    np.broadcast_to: lambda array, shape: _memory.broadcast_to(array, _functions.as_shape(shape)),
    np.trace: lambda a, offset=0, axis1=0, axis2=1: a.diagonal(offset, axis1, axis2).sum(-1),
    np.tril: lambda m, k=0: _elementwise.triangle(m, "less_equal", k),
    np.triu: lambda m, k=0: _elementwise.triangle(m, "greater_equal", k),
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
    np.iscomplexobj: lambda x: x.dtype.kind == "c",
    np.result_type: lambda *all: np.result_type(*(x.dtype if isinstance(x, Array) else x for x in all)),
}
# These come here through `like=`.
_CREATORS = (np.array, np.asarray, np.asanyarray, np.zeros, np.ones, np.empty, np.full, np.eye)


def array_function(
    like: Array,
    func: Callable[..., Any],
    types: Collection[type],
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Any:
    """For `__array_function__`."""
    if func in _CREATORS:
        return _memory.to_device(_exchange.borrow(func(*args, **kwargs)), like._device)
    if func not in _FUNCTIONS or not all(issubclass(kind, Array | np.ndarray) for kind in types):
        return NotImplemented
    return _FUNCTIONS[func](*args, **kwargs)
