"""New arrays, copies, and NumPy's view of them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orthant import _dtypes, _layout, _native
from orthant._array import Array
from orthant._layout import Shape
from orthant._native import Device, View

_STORED = {"bfloat16": "uint16", "bool": "uint32"}


def stored_dtype(name: str) -> np.dtype[Any]:
    """A dtype of NumPy's own with the bits that a device keeps."""
    return np.dtype(_STORED.get(name, name))


def adopt(view: View) -> Array:
    """A view as an array."""
    return Array(view, view.shape, view._strides, view._offset)


def shaped(contiguous: View, shape: Shape) -> Array:
    """The elements of a row-major view, in another shape."""
    return Array(contiguous, shape, _layout.row_major(shape), contiguous._offset)


def empty(shape: Shape, dtype: str, device: Device) -> Array:
    """An array that the caller must write."""
    rows, cols = (1, 1, *shape)[-2:]
    if max(rows, cols) > _layout.LONGEST_AXIS:
        raise ValueError(f"each axis must be shorter than 2**31, but the shape is {shape}")
    return shaped(_native.empty(device, dtype, (math.prod(shape[:-2]), rows, cols)), shape)


def broadcast_to(x: Array, shape: Shape) -> Array:
    """A view that repeats the axes of length 1."""
    if x.shape == shape:
        return x
    _layout.check_broadcasts("the array", x.shape, shape)
    strides = [0 if length == 1 else stride for length, stride in zip(x.shape, x._strides, strict=True)]
    return Array(x, shape, [0] * (len(shape) - x.ndim) + strides, x._offset)


def folded(out: Array, inputs: Sequence[Array]) -> Iterator[list[Array]]:
    """Matching parts of `out` and of its broadcast inputs, with up to three axes, which cover them."""
    arrays = [out, *(broadcast_to(x, out.shape) for x in inputs)]
    if out.ndim <= 3:
        yield arrays
        return
    # The shortest axes are those that Python loops over.
    axes = _layout.merged(out.shape, [x._strides for x in arrays])
    looped = sorted(range(len(axes)), key=lambda axis: axes[axis][0])[:-3]
    inner = [axis for at, axis in enumerate(axes) if at not in looped]
    for index in itertools.product(*(range(axes[at][0]) for at in looped)):
        yield [
            Array(
                x,
                [length for length, _ in inner],
                [strides[which] for _, strides in inner],
                x._offset + sum(i * axes[at][1][which] for i, at in zip(index, looped, strict=True)),
            )
            for which, x in enumerate(arrays)
        ]


def write(out: Array, source: Array) -> None:
    """Copies from any dtype, device and shape that broadcasts. The two may overlap."""
    if source._is_same(out) and out._is_writable:
        return
    if out._dtype not in _dtypes.FLOATS and source._dtype != out._dtype:
        source = convert(source, _dtypes.name_of(out._dtype))
    elif source._overlaps(out):
        source = copy(source)
    if source.device != out.device and source.size < out.size:
        # It is then repeated on the device, and not sent many times.
        source = to_device(convert(source, out._dtype), out._device)
    for to, part in folded(out, [source]):
        _native.copy(part, to)


def copy(x: Array, dtype: str | None = None, device: Device | None = None) -> Array:
    """A row-major copy."""
    out = empty(x.shape, dtype or x._dtype, device or x._device)
    write(out, x)
    return out


def contiguous(x: Array) -> Array:
    """`x` with row-major strides, which is a copy only if it must be."""
    return shaped(x, x.shape) if x._is_contiguous else copy(x)


def reshape(x: Array, shape: Shape) -> Array:
    """The elements in a shape of the same size, which is a copy only if it must be."""
    strides = None if x._is_contiguous else _layout.reshaped(x.shape, x._strides, shape)
    if strides is not None:
        return Array(x, shape, strides, x._offset)
    return shaped(x if x._is_contiguous else copy(x), shape)


def convert(x: Array, dtype: str) -> Array:
    """`x` in `dtype`, which is a copy only if it must be."""
    if x._dtype == dtype:
        return x
    return x != 0 if dtype == "bool" else copy(x, dtype)


def to_device(x: Array, device: Device) -> Array:
    """`x` on `device`, which is a copy only if it must be."""
    return x if x.device == device.name else copy(x, device=device)


def to_numpy(x: Array, *, as_stored: bool = False) -> NDArray[Any]:
    """The elements on the host. On the CPU that is no copy, except of bools."""
    if x.device != "cpu":
        stack = x if x.ndim <= 3 else reshape(x, (math.prod(x.shape[:-2]), *x.shape[-2:]))
        x = shaped(stack._download(), x.shape)
    if as_stored or x._dtype == "bool":
        stored = _native.to_numpy(x, stored_dtype(x._dtype))
        return stored if as_stored else stored.astype(bool)
    return _native.to_numpy(x, x.dtype)


def through(
    out: Array,
    run: Callable[[Array], None],
    *,
    is_direct: bool,
    dtype: str,
    device: Device,
    reads: bool = False,
) -> None:
    """Has `run` write `out`, or else a new array that is then copied there. `run` may read what it writes."""
    if not out._is_writable:
        raise ValueError("the output is read-only")
    if is_direct and out.device == device.name:
        run(out)
        return
    between = copy(out, dtype, device) if reads else empty(out.shape, dtype, device)
    run(between)
    write(out, between)
