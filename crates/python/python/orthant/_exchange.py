"""Arrays of any kind as `Array`s, and results as the kind that came in."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from orthant import _dlpack, _dtypes, _memory, _native
from orthant._array import Array
from orthant._devices import CPU, open_device
from orthant._layout import Shape
from orthant._native import Device


def is_foreign(x: Any) -> bool:
    """Whether `x` is an array of a library other than NumPy and Orthant."""
    return not isinstance(x, (Array, np.ndarray)) and hasattr(x, "__dlpack__")


def _is_viewable(x: NDArray[Any]) -> bool:
    flags = x.flags
    has_whole_strides = flags.forc or not any(stride % x.itemsize for stride in x.strides)
    return x.dtype.isnative and flags.aligned and has_whole_strides


def _from_numpy(x: NDArray[Any], cpu: Device) -> Array:
    dtype = "float64" if x.dtype.kind in "iu" else _dtypes.name_of(x.dtype)
    if x.dtype.kind in "biu":
        x = x.astype(_memory.stored_dtype(dtype))
    elif not _is_viewable(x):
        x = x.astype(x.dtype.newbyteorder("="))
    return _memory.adopt(_native.from_numpy(x, dtype, cpu))


def borrow(x: Any, cpu: Device = CPU) -> Array:
    """`x` where it is, with no copy if it holds native floats. Integers become `float64`."""
    if isinstance(x, Array):
        return x
    return _dlpack.borrow(x) if is_foreign(x) else _from_numpy(np.asarray(x), cpu)


def _borrow_output(out: Any) -> Array:
    if isinstance(out, np.ndarray):
        if out.dtype.kind in "biu" or not _is_viewable(out):
            raise TypeError(f"out must hold aligned floats in native byte order, but is {out.dtype}")
    elif not hasattr(out, "__dlpack__"):
        raise TypeError(f"out must be an array, not {type(out)}")
    return borrow(out)


def asarray(
    a: Any, dtype: DTypeLike | None = None, *, device: str | None = None, copy: bool = False
) -> Array:
    """An `Array` with the elements of `a`, which is anything that NumPy or DLPack can read.

    It is on `device`, or else where `a` is. Unless `copy` is true, it shares the memory of an array that
    is already there with that dtype. Integers become `float64`.
    """
    target = None if device is None else open_device(device)
    x = borrow(a, target if target is not None and target.name == "cpu" else CPU)
    converted = x if dtype is None else _memory.convert(x, _dtypes.name_of(dtype))
    moved = _memory.to_device(converted, target or x._device)
    return _memory.copy(x) if copy and moved is x else moved


def unpickle(stored: NDArray[Any], dtype: str, device: str) -> Array:
    """The reverse of `Array.__reduce__`."""
    target = open_device(device)
    cpu = target if target.name == "cpu" else CPU
    stored = np.require(stored, _memory.stored_dtype(dtype), ["A", "W"] if cpu is target else ["A"])
    return _memory.to_device(_memory.adopt(_native.from_numpy(stored, dtype, cpu)), target)


class Call:
    """The arrays of one call, the device that it runs on, and the kind of its results.

    It runs on `device`, or else where the arrays that are not NumPy's are. The results are `Array`s if one
    came in, or else another library's arrays if one came in, or else NumPy's.
    """

    __slots__ = ("_consumer", "_given_out", "_home", "_is_numpy", "arrays", "device", "out")

    def __init__(self, *inputs: Any, device: str | Device | None = None, out: Any = None) -> None:
        self.arrays = list(map(borrow, inputs))
        self.out, self._given_out = None if out is None else _borrow_output(out), out
        self._home, self._is_numpy = CPU, True
        self._consumer: Callable[[Array], Any] | None = None
        for x, own in zip((*inputs, out), (*self.arrays, self.out), strict=True):
            if own is None or not (x is own or is_foreign(x)):
                continue
            if self._is_numpy:
                self._home, self._is_numpy = own._device, False
                self._consumer = None if x is own else _dlpack.consumer_of(x)
            elif device is None and own.device != self._home.name:
                names = f"{self._home.name} and {own.device}"
                raise ValueError(f"the arrays are on {names}; move them, or pass device=")
            elif x is own:
                self._consumer = None
        if device is None:
            device = self._home
        self.device = device if isinstance(device, Device) else open_device(device)

    def on_device(self, x: Array, dtype: str) -> Array:
        """`x` as the call needs it."""
        if x.device == "cpu":
            # The CPU can convert from a dtype that the device lacks.
            return _memory.to_device(_memory.convert(x, dtype), self.device)
        return _memory.convert(_memory.to_device(x, self.device), dtype)

    def fields(self) -> list[Array]:
        """The arrays on the device, in the dtype that `numpy.linalg` gives for them."""
        dtype = _dtypes.common_field(x._dtype for x in self.arrays)
        return [self.on_device(x, dtype) for x in self.arrays]

    def output(self, shape: Shape, dtype: str) -> Array:
        """The caller's output, or a new array."""
        if self.out is None:
            return _memory.empty(shape, dtype, self.device)
        if self.out.shape != shape:
            raise ValueError(f"out has the shape {self.out.shape}, but the result is {shape}")
        if self.out._dtype not in (*_dtypes.FLOATS, dtype):
            raise TypeError(f"out is {self.out._dtype}, which can't hold the result's {dtype}")
        return self.out

    def result(self, x: Array, like: Any = None) -> Any:
        """`x` as the caller's kind of array. If `like` is of a subclass of NumPy's, so is the result."""
        if x is self.out:
            if x.device != "cpu" and is_foreign(self._given_out):
                # Taking it again makes the owner's stream wait for the write.
                (_dlpack.consumer_of(self._given_out) or _wait)(x)
            return self._given_out
        if self._consumer is not None:
            return self._consumer(_memory.contiguous(_memory.to_device(x, self._home)))
        if not self._is_numpy:
            return x
        values = _memory.to_numpy(x)
        if x._dtype == "int32":
            values = values.astype(np.intp)
        if isinstance(like, np.ndarray) and type(like) is not np.ndarray:
            return like.__array_wrap__(values)
        return values if values.ndim else values[()]


def _wait(x: Array) -> None:
    x._device.synchronize()
