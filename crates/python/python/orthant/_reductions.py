"""Reductions along any axes."""

from __future__ import annotations

from collections.abc import Callable

from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from orthant import _dtypes, _layout, _memory
from orthant._array import Array, Axis
from orthant._elementwise import Tree, compute


def _as_matrices(x: Array, kept: int) -> tuple[Array, str] | None:
    """Three axes, and which of them stand for those of `x` after the first `kept`, if the strides allow."""
    outer = _layout.merged(x.shape[:kept], [x._strides[:kept]])
    inner = _layout.merged(x.shape[kept:], [x._strides[kept:]]) or [(1, (0,))]
    if len(inner) > 2 or len(outer) + len(inner) > 3:
        return None
    axes = [(1, (0,)), (1, (0,)), *outer, *inner][-3:]
    matrices = Array(x, [length for length, _ in axes], [stride for _, (stride,) in axes], x._offset)
    return matrices, "rows" if len(inner) == 1 else "both"


def reduce(
    name: str,
    x: Array,
    axis: Axis,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    first: Callable[[Array], Tree] | None = None,
) -> Array:
    """The reduction `name` of the elements in `dtype`, or of what `first` makes of them as they are."""
    axes = range(x.ndim) if axis is None else sorted(normalize_axis_tuple(axis, x.ndim))
    kept = [i for i in range(x.ndim) if i not in axes]
    if name in ("max", "min", "argmax") and dtype is None:
        result = "int32" if name == "argmax" else x._dtype
    else:
        result = _dtypes.promote([x._dtype], x._device) if dtype is None else _dtypes.name_of(dtype)
        if first is None and x._dtype in _dtypes.FLOATS and not _dtypes.can_mix(x._dtype, result):
            x = _memory.convert(x, result)
    moved = x.transpose(*kept, *axes)
    folded = _as_matrices(moved, len(kept)) or _as_matrices(_memory.contiguous(moved), len(kept))
    if folded is None:
        raise ValueError(f"the shape {x.shape} is too large to reduce along the axes {tuple(axes)}")
    matrices, along = folded
    shape = (matrices.shape[0], matrices.shape[1] if along == "rows" else 1, 1)
    values = compute((f"{name}:{along}", first(matrices) if first else matrices), result, shape)
    lengths = (1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes)
    return _memory.shaped(values, tuple(lengths))
