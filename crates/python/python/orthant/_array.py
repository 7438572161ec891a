"""The array type. Its arithmetic is in the modules that it calls."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike, NDArray

from orthant import _dtypes, _layout, _native

Axis: TypeAlias = int | Sequence[int] | None


def _operator(ufunc: np.ufunc) -> Callable[[Array, Any], Array]:
    return lambda self, other: _protocols.operate(ufunc, self, other)


def _reflected(ufunc: np.ufunc) -> Callable[[Array, Any], Array]:
    return lambda self, other: _protocols.operate(ufunc, other, self)


def _in_place(ufunc: np.ufunc) -> Callable[[Array, Any], Array]:
    return lambda self, other: _protocols.operate(ufunc, self, other, out=self)


def _axes(arguments: tuple[Any, ...]) -> Any:
    """What NumPy takes either as one sequence or as several arguments."""
    return arguments[0] if len(arguments) == 1 and np.ndim(arguments[0]) else arguments


class Array(_native.View):
    """An array that stays on a device. `orthant.asarray` makes one, and `numpy.asarray` reads it.

    Its operators, basic indexing and methods follow NumPy's, and run on its device. As there, a slice or a
    transpose shares memory with its source.
    """

    __slots__ = ()
    __module__ = "orthant"
    __array_priority__ = 10.0
    __hash__: ClassVar[None] = None  # type: ignore[assignment]

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        return _dtypes.numpy_dtype(self._dtype)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The memory that the elements take on the device, where a bool has four bytes."""
        return self.size * _memory.stored_dtype(self._dtype).itemsize

    @property
    def T(self) -> Array:
        """A view with the axes reversed."""
        return self.transpose()

    @property
    def mT(self) -> Array:
        """A view with the last two axes swapped."""
        return self.swapaxes(-2, -1)

    def transpose(self, *axes: Any) -> Array:
        """A view with the axes in that order, or reversed."""
        if not axes or axes[0] is None:
            return Array(self, self.shape[::-1], self._strides[::-1], self._offset)
        order, shape, strides = normalize_axis_tuple(_axes(axes), self.ndim), self.shape, self._strides
        if len(order) != self.ndim:
            raise ValueError("axes don't match array")
        return Array(self, [shape[i] for i in order], [strides[i] for i in order], self._offset)

    def swapaxes(self, axis1: int, axis2: int) -> Array:
        """A view with two axes swapped."""
        shape, strides = list(self.shape), list(self._strides)
        i, j = normalize_axis_index(axis1, self.ndim), normalize_axis_index(axis2, self.ndim)
        shape[i], shape[j], strides[i], strides[j] = shape[j], shape[i], strides[j], strides[i]
        return Array(self, shape, strides, self._offset)

    def reshape(self, *shape: Any) -> Array:
        """The elements in another shape: a view if the strides allow, and otherwise a copy."""
        return _memory.reshape(self, _layout.resolved(_axes(shape), self.size))

    def ravel(self) -> Array:
        """The elements along one axis."""
        return self.reshape(-1)

    def squeeze(self, axis: Axis = None) -> Array:
        """A view without those axes, or without all of length 1."""
        ones = [i for i, length in enumerate(self.shape) if length == 1]
        axes = ones if axis is None else normalize_axis_tuple(axis, self.ndim)
        if not set(axes) <= set(ones):
            raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
        return self[tuple(0 if i in axes else slice(None) for i in range(self.ndim))]

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
        """A view of a diagonal, as the last axis."""
        axes = normalize_axis_tuple((axis1, axis2), self.ndim)
        moved = self.transpose(*(i for i in range(self.ndim) if i not in axes), *axes)
        block = moved[..., max(-offset, 0) :, max(offset, 0) :]
        shape, strides = block.shape, block._strides
        return Array(self, (*shape[:-2], min(shape[-2:])), (*strides[:-2], sum(strides[-2:])), block._offset)

    def conj(self) -> Array:
        """The complex conjugate, which for real elements is the array itself."""
        return self

    def copy(self) -> Array:
        """A row-major copy on the same device."""
        return _memory.copy(self)

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Array:
        """The elements, rounded to `dtype`."""
        converted = _memory.convert(self, _dtypes.name_of(dtype))
        return self.copy() if copy and converted is self else converted

    def to_device(self, device: str, /) -> Array:
        """The array on `device`, which is a copy unless it is there already."""
        return _exchange.asarray(self, device=device)

    def item(self) -> Any:
        """Waits for the only element, and gives it as a Python number."""
        if self.size != 1:
            raise ValueError(f"an array of size {self.size} is not one number")
        return _memory.to_numpy(self.astype("float32") if self._dtype == "bfloat16" else self).item()

    def sum(self, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Array:
        """The sum along some axes, or all."""
        return _reductions.reduce("sum", self, axis, keepdims, dtype)

    def mean(self, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Array:
        """The mean along some axes, or all."""
        return _reductions.reduce("mean", self, axis, keepdims, dtype)

    def prod(self, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Array:
        """The product along some axes, or all."""
        return _reductions.reduce("prod", self, axis, keepdims, dtype)

    def max(self, axis: Axis = None, *, keepdims: bool = False) -> Array:
        """The largest element along some axes, or all. A NaN survives."""
        return _reductions.reduce("max", self, axis, keepdims)

    def min(self, axis: Axis = None, *, keepdims: bool = False) -> Array:
        """The smallest element along some axes, or all. A NaN survives."""
        return _reductions.reduce("min", self, axis, keepdims)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Array:
        """Where the first of the largest elements is, as `int32`."""
        return _reductions.reduce("argmax", self, axis, keepdims)

    def any(self, axis: Axis = None, *, keepdims: bool = False) -> Array:
        """Whether some element is not zero."""
        return (self != 0).sum(axis, "float32", keepdims=keepdims) != 0

    def all(self, axis: Axis = None, *, keepdims: bool = False) -> Array:
        """Whether no element is zero."""
        return (self == 0).sum(axis, "float32", keepdims=keepdims) == 0

    def dot(self, other: Any) -> Array:
        """Like `numpy.dot`."""
        return _functions.dot(self, other)

    def __getitem__(self, key: Any) -> Array:
        shape, strides, offset = _layout.indexed(self.shape, self._strides, key)
        return Array(self, shape, strides, self._offset + offset)

    def __setitem__(self, key: Any, value: Any) -> None:
        _memory.write(self[key], _exchange.borrow(value))

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __repr__(self) -> str:
        values = _memory.to_numpy(self.astype("float32") if self._dtype == "bfloat16" else self)
        text = np.array2string(values, separator=", ", prefix="Array(")
        return f"Array({text}, dtype={self._dtype}, device={self.device!r})"

    def __sizeof__(self) -> int:
        # Dask plans by it.
        return self.nbytes

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Array:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        device = "auto" if self._device.is_auto else self.device
        return _exchange.unpickle, (_memory.to_numpy(self, as_stored=True), self._dtype, device)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        is_shared = self.device == "cpu" and self._dtype != "bool"
        if copy is False and not is_shared:
            raise ValueError(f"NumPy can't share an array of {self._dtype} on {self.device} with no copy")
        return np.array(_memory.to_numpy(self), dtype, copy=copy if is_shared else None)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _protocols.array_ufunc(ufunc, method, inputs, options)

    def __array_function__(
        self, func: Callable[..., Any], types: Collection[type], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        return _protocols.array_function(self, func, types, args, kwargs)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.device_of(self)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return _dlpack.export(self, stream, max_version, dl_device, copy)

    def __neg__(self) -> Array:
        return _protocols.operate(np.negative, self)

    def __pos__(self) -> Array:
        return self.copy()

    def __abs__(self) -> Array:
        return _protocols.operate(np.absolute, self)

    def __invert__(self) -> Array:
        return _protocols.operate(np.invert, self)

    def __eq__(self, other: Any) -> Array:  # type: ignore[override]
        return _protocols.operate(np.equal, self, other)

    def __ne__(self, other: Any) -> Array:  # type: ignore[override]
        return _protocols.operate(np.not_equal, self, other)

    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __and__, __rand__ = _operator(np.bitwise_and), _reflected(np.bitwise_and)
    __or__, __ror__ = _operator(np.bitwise_or), _reflected(np.bitwise_or)
    __add__, __radd__, __iadd__ = _operator(np.add), _reflected(np.add), _in_place(np.add)
    __sub__, __rsub__, __isub__ = _operator(np.subtract), _reflected(np.subtract), _in_place(np.subtract)
    __mul__, __rmul__, __imul__ = _operator(np.multiply), _reflected(np.multiply), _in_place(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = (
        _operator(np.divide),
        _reflected(np.divide),
        _in_place(np.divide),
    )
    __matmul__, __rmatmul__, __imatmul__ = _operator(np.matmul), _reflected(np.matmul), _in_place(np.matmul)
    __pow__, __ipow__ = _operator(np.power), _in_place(np.power)


# These make arrays too, so they need the class.
from orthant import _dlpack, _exchange, _functions, _memory, _protocols, _reductions  # noqa: E402
