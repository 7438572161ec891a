"""NumPy's functions that make, join and contract arrays, for `Array`s. Each has NumPy's arguments."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from orthant import _dtypes, _elementwise, _memory, _products
from orthant._array import Array
from orthant._exchange import Call
from orthant._layout import Shape


def as_shape(shape: Any) -> Shape:
    return np.broadcast_shapes(shape)


def full_like(
    a: Array,
    fill_value: float,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    shape: Any = None,
) -> Array:
    name = a._dtype if dtype is None else _dtypes.name_of(dtype)
    value = float(bool(fill_value) if name == "bool" else fill_value)
    return _elementwise.full(a.shape if shape is None else as_shape(shape), value, name, a._device)


def expand_dims(a: Array, axis: int | Sequence[int]) -> Array:
    ndim = a.ndim + np.size(axis)
    axes = normalize_axis_tuple(axis, ndim)
    return a[tuple(None if i in axes else slice(None) for i in range(ndim))]


def moveaxis(a: Array, source: int | Sequence[int], destination: int | Sequence[int]) -> Array:
    sources, destinations = (normalize_axis_tuple(axes, a.ndim) for axes in (source, destination))
    moved, rest = (
        dict(zip(destinations, sources, strict=True)),
        (i for i in range(a.ndim) if i not in sources),
    )
    return a.transpose([moved[i] if i in moved else next(rest) for i in range(a.ndim)])


def _gathered(arrays: Sequence[Any]) -> list[Array]:
    """The arrays on one device, in one dtype."""
    call = Call(*arrays)
    names = {x._dtype for x in call.arrays}
    dtype = names.pop() if len(names) == 1 else _dtypes.promote(names, call.device)
    return [call.on_device(x, dtype) for x in call.arrays]


def concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Array:
    parts = [x.ravel() if axis is None else x for x in _gathered(arrays)]
    first, at = parts[0], normalize_axis_index(axis or 0, parts[0].ndim)
    before, after = first.shape[:at], first.shape[at + 1 :]
    if any((x.ndim, x.shape[:at], x.shape[at + 1 :]) != (first.ndim, before, after) for x in parts):
        raise ValueError(f"the shapes {[x.shape for x in parts]} must agree except along axis {at}")
    out = _memory.empty((*before, sum(x.shape[at] for x in parts), *after), first._dtype, first._device)
    start = 0
    for x in parts:
        out[(slice(None),) * at + (slice(start, start + x.shape[at]),)] = x
        start += x.shape[at]
    return out


def stack(arrays: Sequence[Any], axis: int = 0) -> Array:
    return concatenate([expand_dims(x, axis) for x in _gathered(arrays)], axis)


def vstack(tup: Sequence[Any]) -> Array:
    return concatenate([x[(None,) * (2 - x.ndim)] for x in _gathered(tup)])


def hstack(tup: Sequence[Any]) -> Array:
    parts = [x[(None,) * (1 - x.ndim)] for x in _gathered(tup)]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1)


def where(condition: Any, x: Any, y: Any) -> Any:
    condition = (condition if isinstance(condition, Array) else np.asarray(condition)).astype(
        bool, copy=False
    )
    return _elementwise.apply(lambda *operands: ("where", *operands), condition, x, y)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    a, b = _gathered([a, b])
    of_a, of_b = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    of_a, of_b = normalize_axis_tuple(of_a, a.ndim), normalize_axis_tuple(of_b, b.ndim)
    if [a.shape[i] for i in of_a] != [b.shape[i] for i in of_b]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} differ along the axes {of_a} and {of_b}")
    a = a.transpose([i for i in range(a.ndim) if i not in of_a] + list(of_a))
    b = b.transpose(list(of_b) + [i for i in range(b.ndim) if i not in of_b])
    rows, inner, cols = a.shape[: a.ndim - len(of_a)], math.prod(b.shape[: len(of_b)]), b.shape[len(of_b) :]
    product = _products.matmul(a.reshape(math.prod(rows), inner), b.reshape(inner, math.prod(cols)))
    return _memory.shaped(product, rows + cols)


def dot(a: Any, b: Any) -> Array:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        left, right = _gathered([a, b])
        return left * right
    return tensordot(a, b, (-1, max(np.ndim(b) - 2, 0)))
