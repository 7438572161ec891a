"""Quantised weights."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from orthant import _exchange, _memory, _native
from orthant._array import Array
from orthant._devices import open_device
from orthant._layout import Shape


class QuantizedMatrix:
    """Weights in GGUF's blocks on a device, from `orthant.quantized`. Use them as `x @ w.T` or `w @ x`."""

    __module__ = "orthant"
    # NumPy then leaves `x @ w.T` to this class.
    __array_ufunc__ = None

    def __init__(self, native: _native.Quantized, format: str, shape: Shape, is_transposed: bool) -> None:
        self._native, self._is_transposed = native, is_transposed
        self.format, self.shape = format, shape

    @property
    def device(self) -> str:
        """The name of the device that holds the blocks."""
        return self._native.device.name

    @property
    def T(self) -> QuantizedMatrix:
        """The transpose of each matrix, with no copy."""
        shape = (*self.shape[:-2], self.shape[-1], self.shape[-2])
        return QuantizedMatrix(self._native, self.format, shape, not self._is_transposed)

    def dequantize(self) -> Array:
        """The weights as `float32`, on their device."""
        if self._is_transposed:
            return self.T.dequantize().mT
        rows = _memory.empty((math.prod(self.shape[:-1]), self.shape[-1]), "float32", self._native.device)
        self._native.decode(rows)
        return _memory.shaped(rows, self.shape)

    def _operand(self, stack: Shape) -> tuple[_native.Quantized, bool]:
        if math.prod(self.shape[:-2]) not in (1, math.prod(stack)):
            raise ValueError(f"quantised weights of the shape {self.shape} can't be repeated over {stack}")
        return self._native, self._is_transposed

    def __matmul__(self, other: Any) -> Any:
        return _products.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return _products.matmul(other, self)

    def __repr__(self) -> str:
        return f"QuantizedMatrix(format={self.format!r}, shape={self.shape}, device={self.device!r})"


def quantized(data: Any, format: str, shape: Sequence[int], *, device: str = "cpu") -> QuantizedMatrix:
    """Copies a tensor's bytes, as they stand in a GGUF file, to a device.

    `data` is any buffer, and `format` is GGUF's name for the type, such as `"Q4_K"`. `shape` is
    `(outputs, inputs)` or `(matrices, outputs, inputs)`, which is the reverse of GGUF's order.
    """
    lengths = tuple(map(operator.index, shape))
    if len(lengths) not in (2, 3) or min(lengths) < 0:
        raise ValueError(f"the shape is {lengths}, but must be (n, k) or (matrices, n, k)")
    data = np.frombuffer(np.ascontiguousarray(data) if isinstance(data, np.ndarray) else data, np.uint8)
    native = _native.Quantized(data, format, (1, *lengths)[-3:], open_device(device))
    return QuantizedMatrix(native, format, lengths, False)


def quantize(weights: Any, format: str) -> bytes:
    """The blocks of `format` that come nearest to `weights`, as they would stand in a GGUF file."""
    values = _memory.to_numpy(_exchange.asarray(weights, "float32"))
    return _native.quantize(values.ravel(), format)


from orthant import _products  # noqa: E402
