"""Norms and condition numbers."""

from __future__ import annotations

import math
import operator
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from orthant import _dtypes, _elementwise, _functions, _memory
from orthant._array import Array, Axis
from orthant._elementwise import Tree, compute, power
from orthant._errors import LinAlgError
from orthant._exchange import Call
from orthant._reductions import reduce
from orthant.linalg._common import Factored, check_square, check_stacked

_FROBENIUS = (None, "fro", "f")


def _magnitude(x: Array) -> Tree:
    return ("absolute", x)


def _of_magnitudes(name: str, x: Array, axis: Axis) -> Array:
    return reduce(name, x, axis, dtype=_dtypes.FIELDS[x._dtype], first=_magnitude)


def _vector_norm(x: Array, order: Any) -> Array:
    """Along the last axis."""
    if isinstance(order, str):
        raise ValueError(f"Invalid norm order '{order}' for vectors")
    if order is None or order == 2:
        return _of_magnitudes("norm", x, -1)
    if order == 0:
        return (x != 0).sum(-1, _dtypes.FIELDS[x._dtype])
    if order == 1 or (order > 0 and x.shape[-1] == 0):
        return _of_magnitudes("sum", x, -1)
    # Beside the element that weighs most, no power overflows.
    scale = _of_magnitudes("max" if order > 0 else "min", x, -1)
    if math.isinf(order):
        return scale
    powers = compute(power(("divide", _magnitude(x), scale[..., None]), float(order)), scale._dtype)
    scaled = ("multiply", scale, power(powers.sum(-1), 1 / float(order)))
    return compute(("where", ("equal", ("divide", scale, scale), 1.0), scaled, scale))


def _matrix_norm(x: Array, order: Any) -> Array:
    """Over the last two axes."""
    if order in _FROBENIUS:
        return _of_magnitudes("norm", x, (-2, -1))
    if order in (2, -2, "nuc"):
        values = Factored("svd_values", x).part("values", 1)
    elif order in (1, -1, math.inf, -math.inf):
        values = _of_magnitudes("sum", x, -2 if abs(order) == 1 else -1)
    else:
        raise ValueError("Invalid norm order for matrices.")
    return _vector_norm(values, 1 if order == "nuc" else math.copysign(math.inf, order))


def norm(
    x: Any,
    ord: float | str | None = None,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    *,
    device: str | None = None,
) -> Any:
    """A norm of vectors or of matrices, with NumPy's orders. It is right wherever the result is in range."""
    call = Call(x, device=device)
    given = call.arrays[0]._dtype
    is_half = given in _dtypes.FLOATS and given not in _dtypes.FIELDS
    a = call.on_device(call.arrays[0], "float32") if is_half else call.fields()[0]
    if axis is not None and not isinstance(axis, tuple):
        axis = (operator.index(axis),)
    axes = tuple(range(a.ndim)) if axis is None else axis
    if axis is None and ord is None:
        result = _of_magnitudes("norm", a, None)
    elif len(axes) in (1, 2):
        axes = normalize_axis_tuple(axes, a.ndim)
        moved = _functions.moveaxis(a, axes, range(-len(axes), 0))
        result = _vector_norm(moved, ord) if len(axes) == 1 else _matrix_norm(moved, ord)
    else:
        raise ValueError("Improper number of dimensions to norm.")
    if keepdims:
        result = _memory.reshape(result, tuple(1 if i in axes else n for i, n in enumerate(a.shape)))
    return call.result(_memory.convert(result, given) if is_half else result)


def cond(x: Any, p: float | str | None = None, *, device: str | None = None) -> Any:
    """The condition number of each matrix in the norm `p`, or in the 2-norm. A singular one gives inf."""
    call = Call(x, device=device)
    (a,) = call.fields()
    check_stacked(a)
    if 0 in a.shape[-2:]:
        raise LinAlgError("cond is not defined on empty arrays")
    if p in (None, 2, -2):
        values = Factored("svd_values", a).part("values", 1)
        first, last = (-1, 0) if p == -2 else (0, -1)
        ratio = compute(("divide", values[..., first], values[..., last]))
    else:
        check_square(a)
        ratio = _matrix_norm(a, p) * _matrix_norm(Factored("lu", a).part("inverse", 2), p)
    # Only a NaN in the matrix stays one.
    largest = _of_magnitudes("max", a, (-2, -1))
    singular = ("where", ("equal", largest, largest), math.inf, math.nan)
    return call.result(_elementwise.compute(("where", ("equal", ratio, ratio), ratio, singular)))
