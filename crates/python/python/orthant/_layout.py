"""Shapes and strides, which count elements."""

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

Shape: TypeAlias = tuple[int, ...]

# The backends count along an axis in 32 bits.
LONGEST_AXIS = 2**31 - 1


def row_major(shape: Shape) -> Shape:
    """The strides of an array with no gaps."""
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * (shape[axis] or 1)
    return tuple(strides)


def broadcast(*shapes: Shape) -> Shape:
    """Like `numpy.broadcast_shapes`, and quicker where they are equal."""
    distinct = set(shapes) - {()}
    return np.broadcast_shapes(*shapes) if len(distinct) > 1 else next(iter(distinct), ())


def check_broadcasts(name: str, shape: Shape, to: Shape) -> None:
    """Raises unless `shape` broadcasts to exactly `to`."""
    if len(shape) > len(to) or any(n not in (1, m) for n, m in zip(shape[::-1], to[::-1], strict=False)):
        raise ValueError(f"{name} has the shape {shape}, which doesn't broadcast to {to}")


def merged(shape: Shape, layouts: Sequence[Shape], longest: float = LONGEST_AXIS) -> list[tuple[int, Shape]]:
    """The fewest axes that walk each of `layouts` in order: each one's length, and its stride in each."""
    if 0 in shape:
        return [(0, (0,) * len(layouts))]
    axes: list[tuple[int, Shape]] = []
    for length, strides in zip(shape, zip(*layouts, strict=True), strict=True):
        if length == 1:
            continue
        if axes and axes[-1][1] == tuple(length * s for s in strides) and axes[-1][0] * length <= longest:
            length *= axes.pop()[0]
        axes.append((length, strides))
    return axes


def resolved(shape: Sequence[int], size: int) -> Shape:
    """`shape` with its -1 worked out, which must hold `size` elements."""
    lengths = tuple(map(operator.index, shape))
    if lengths.count(-1) == 1 and 0 not in lengths:
        lengths = tuple(size // -math.prod(lengths) if n == -1 else n for n in lengths)
    if math.prod(lengths) != size or min(lengths, default=0) < 0:
        raise ValueError(f"cannot reshape array of size {size} into shape {tuple(shape)}")
    return lengths


def reshaped(shape: Shape, strides: Shape, new: Shape) -> Shape | None:
    """The strides that show the same elements in the shape `new`, if there are any."""
    runs, result, left, stride = iter(merged(shape, [strides], math.inf)), [], 1, 0
    for length in new:
        if left == 1 and length > 1:
            left, (stride,) = next(runs)
        if left % length:
            return None
        left //= length
        result.append(left * stride)
    return tuple(result)


def indexed(shape: Shape, strides: Shape, key: Any) -> tuple[list[int], list[int], int]:
    """The shape, the strides and the added offset of NumPy's basic indexing."""
    items = list(key) if isinstance(key, tuple) else [key]
    ellipses = [at for at, item in enumerate(items) if item is Ellipsis]
    spare = len(shape) - sum(item is not None for item in items) + len(ellipses)
    if len(ellipses) > 1 or spare < 0:
        raise IndexError(f"too many indices or ellipses for an array with {len(shape)} axes")
    at = ellipses[0] if ellipses else len(items)
    items[at : at + 1] = [slice(None)] * spare
    axes, lengths, steps, offset = zip(shape, strides, strict=True), [], [], 0
    for item in items:
        length, stride = (1, 0) if item is None else next(axes)
        if item is None or isinstance(item, slice):
            taken = range(length)[item or slice(None)]
            lengths.append(len(taken))
            steps.append(stride * taken.step if len(taken) > 1 else stride)
            offset += stride * taken.start
        elif isinstance(item, int | np.integer) and not isinstance(item, bool):
            if not -length <= int(item) < length:
                raise IndexError(f"index {item} is out of bounds for an axis with size {length}")
            offset += stride * (int(item) % length)
        else:
            raise IndexError(f"an Array takes integers, slices, ... and None as indices, not {type(item)}")
    return lengths, steps, offset
