"""Elementwise work. A tree such as `("add", x, ("absolute", y))` runs on the device in one pass."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from orthant import _dtypes, _layout, _memory, _native
from orthant._array import Array
from orthant._exchange import Call, borrow
from orthant._layout import Shape
from orthant._native import Device

Tree: TypeAlias = "Array | float | tuple[Any, ...]"


def _leaves(tree: Tree) -> Iterator[Array]:
    if isinstance(tree, tuple):
        for branch in tree[1:]:
            yield from _leaves(branch)
    elif isinstance(tree, Array):
        yield tree


def _with_leaves(tree: Tree, leaves: Iterator[Array]) -> Tree:
    if isinstance(tree, tuple):
        return (tree[0], *(_with_leaves(branch, leaves) for branch in tree[1:]))
    return next(leaves) if isinstance(tree, Array) else tree


def assign(out: Array, tree: Tree) -> None:
    """Writes a tree whose arrays broadcast to `out`. With up to three axes, it may hold reductions."""
    if out.ndim <= 3:
        _native.evaluate(tree, out)
        return
    for to, *parts in _memory.folded(out, list(_leaves(tree))):
        _native.evaluate(_with_leaves(tree, iter(parts)), to)


def compute(tree: Tree, dtype: str | None = None, shape: Shape | None = None) -> Array:
    """A tree as a new array, by default in the first array's dtype and the shape that all broadcast to."""
    leaves = list(_leaves(tree))
    shape = _layout.broadcast(*(x.shape for x in leaves)) if shape is None else shape
    out = _memory.empty(shape, dtype or leaves[0]._dtype, leaves[0]._device)
    assign(out, tree)
    return out


def full(shape: Shape, value: float, dtype: str, device: Device) -> Array:
    """An array of one value."""
    out = _memory.empty(shape, dtype, device)
    assign(out, value)
    return out


def _past_diagonal(rows: int, cols: int, device: Device) -> Tree:
    """Each element's column less its row."""
    row, col = (_memory.to_device(borrow(np.arange(n, dtype=np.float32)), device) for n in (rows, cols))
    return ("subtract", col, row[:, None])


def triangle(x: Array, comparison: str, k: int = 0) -> Array:
    """The matrices, with zeros wherever the column less the row fails that comparison with `k`."""
    mask = compute((comparison, _past_diagonal(x.shape[-2], x.shape[-1], x._device), k), "bool")
    return compute(("where", mask, x, 0.0), x._dtype)


def identity(shape: Shape, dtype: str, device: Device) -> Array:
    """Matrices with ones on their diagonals."""
    out = full(shape, 0.0, dtype, device)
    assign(out.diagonal(0, -2, -1), 1.0)
    return out


def power(x: Tree, exponent: float) -> Tree:
    """`x` to a power. Small whole ones are products, which round less than a logarithm does."""
    if exponent == 0.5:
        return ("sqrt", x)
    if exponent == 0:
        return ("where", x, 1.0, 1.0)
    if exponent in range(-8, 0):
        return power(("divide", 1.0, x), -exponent)
    if exponent in range(1, 9):
        return x if exponent == 1 else ("multiply", power(x, exponent - 1), x)
    if not math.isfinite(exponent):
        raise ValueError(f"the exponent is {exponent}, but must be finite")
    if exponent % 1:
        return ("exp", ("multiply", ("log", x), exponent))
    size = ("exp", ("multiply", ("log", ("absolute", x)), exponent))
    return ("multiply", size, ("where", ("less", x, 0.0), -1.0, 1.0)) if exponent % 2 else size


def _is_number(x: Any) -> bool:
    """Whether it is one of Python's own, which as in NumPy don't widen an array's dtype."""
    return type(x) in (bool, int, float)


def apply(
    build: Callable[..., Tree],
    *operands: Any,
    gives_bool: bool = False,
    dtype: DTypeLike | None = None,
    out: Any = None,
) -> Any:
    """The tree that `build` makes of the operands, with NumPy's broadcasting and promotion."""
    call = Call(*(x for x in operands if not _is_number(x)), out=out)
    real = _dtypes.promote((x._dtype for x in call.arrays), call.device)
    real = real if dtype is None or gives_bool else _dtypes.name_of(dtype)
    arrays = [
        call.on_device(x, x._dtype if x._dtype == "bool" or _dtypes.can_mix(x._dtype, real) else real)
        for x in call.arrays
    ]
    leaves = iter(arrays)
    tree = build(*(_rounded(x, real) if _is_number(x) else next(leaves) for x in operands))
    shapes = [x.shape for x in (*arrays, call.out) if x is not None]
    kind = "bool" if gives_bool else real
    result = call.output(_layout.broadcast(*shapes), kind)
    overlaps = any(x._overlaps(result) and not x._is_same(result) for x in arrays)
    is_direct = _dtypes.can_mix(result._dtype, kind) and not overlaps
    _memory.through(result, lambda to: assign(to, tree), is_direct=is_direct, dtype=kind, device=call.device)
    return call.result(result)


def _rounded(number: float, dtype: str) -> float:
    # The device would keep it in 32 bits, and then `x == 0.1` could never hold.
    return float(np.float16(number)) if dtype == "float16" else float(number)
