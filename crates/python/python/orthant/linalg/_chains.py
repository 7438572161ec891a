"""Products of many matrices."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from orthant import _dtypes, _elementwise, _memory, _products
from orthant._array import Array
from orthant._errors import LinAlgError
from orthant._exchange import Call, is_foreign
from orthant.linalg._common import check_square
from orthant.linalg._solvers import inverse


class _Chain:
    """Products in NumPy's dtype for some arrays. Integers go through `float64`, as long as that is exact."""

    def __init__(self, call: Call, inputs: Sequence[Any]) -> None:
        self._call, self._exact = call, None
        if not any(isinstance(x, Array) or is_foreign(x) for x in inputs):
            dtype = np.result_type(*(np.asarray(x).dtype for x in inputs))
            self._exact = dtype if dtype.kind in "biu" else None
        name = _dtypes.promote((x._dtype for x in call.arrays), call.device)
        self.arrays = [call.on_device(x, name) for x in call.arrays]

    def _check_exact(self, bound: Array) -> None:
        if self._exact is not None and (abs(bound) >= 2.0**53).any():
            raise OverflowError("integers are multiplied in float64, which is exact only below 2**53")

    def multiply(self, a: Array, b: Array) -> Array:
        product: Array = _products.matmul(a, b)
        if self._exact == np.dtype(bool):
            return _elementwise.compute(("not_equal", product, 0.0))
        if self._exact is not None:
            self._check_exact(_products.matmul(abs(a), abs(b)))
        return product

    def result(self, x: Array, like: Any = None) -> Any:
        if self._call.out is not None:
            out = self._call.output(x.shape, x._dtype)
            _memory.write(out, x)
            return self._call.result(out)
        self._check_exact(x)
        result = self._call.result(x, like)
        # Narrower integers wrap, as NumPy's products do.
        return result if self._exact is None else result.astype(np.int64).astype(self._exact)


def matrix_power(
    a: Any, n: int, *, check_condition: bool = True, check_finite: bool = True, device: str | None = None
) -> Any:
    """Each matrix to the power `n`, by repeated squaring. The checks are those of `inv`, for a negative `n`.

    Integers give exact integers, or `OverflowError` if a sum could reach `2**53`.
    """
    call = Call(a, device=device)
    check_square(call.arrays[0])
    try:
        n = operator.index(n)
    except TypeError as error:
        raise TypeError("exponent must be an integer") from error
    if n < 0:
        inverted = inverse(call.fields()[0], check_condition, check_finite)
        return call.result(matrix_power(inverted, -n), a)
    chain = _Chain(call, [a])
    (base,) = chain.arrays
    if n <= 1:
        return chain.result(
            base.copy() if n else _elementwise.identity(base.shape, base._dtype, call.device), a
        )
    power = base
    for bit in f"{n:b}"[1:]:
        power = chain.multiply(power, power)
        power = chain.multiply(power, base) if bit == "1" else power
    return chain.result(power, a)


def _best_splits(lengths: Sequence[int]) -> dict[tuple[int, int], int]:
    """For each run of matrices, where to part it for the fewest multiplications (Cormen et al., 15.2)."""
    count = len(lengths) - 1
    costs, splits = {(i, i + 1): 0 for i in range(count)}, {}
    for size in range(2, count + 1):
        for i in range(count - size + 1):
            j = i + size
            choices = (
                (costs[i, k] + costs[k, j] + lengths[i] * lengths[k] * lengths[j], k) for k in range(i + 1, j)
            )
            costs[i, j], splits[i, j] = min(choices)
    return splits


def multi_dot(arrays: Sequence[Any], *, out: Any = None, device: str | None = None) -> Any:
    """The product of two or more matrices, in the cheapest order. The first and the last may be vectors.

    Integers are as in `matrix_power`.
    """
    if len(arrays) < 2:
        raise ValueError("Expecting at least two arrays.")
    chain = _Chain(Call(*arrays, device=device, out=out), arrays)
    first, *middle, last = chain.arrays
    matrices = [first[None] if first.ndim == 1 else first, *middle, last[:, None] if last.ndim == 1 else last]
    for x in matrices:
        if x.ndim != 2:
            raise LinAlgError(f"{x.ndim}-dimensional array given. Array must be two-dimensional")
    splits = _best_splits([matrices[0].shape[0], *(x.shape[1] for x in matrices)])

    def product(i: int, j: int) -> Array:
        return (
            matrices[i] if j == i + 1 else chain.multiply(product(i, splits[i, j]), product(splits[i, j], j))
        )

    return chain.result(_memory.shaped(product(0, len(matrices)), first.shape[:-1] + last.shape[1:]))
