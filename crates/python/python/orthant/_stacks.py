"""NumPy's stacks of matrices, as the one batch axis that the backends have."""

from __future__ import annotations

import math

from orthant import _layout, _memory
from orthant._array import Array
from orthant._layout import Shape


def flat(x: Array) -> Array:
    """The matrices of `x` along one axis."""
    return x if x.ndim == 3 else _memory.reshape(x, (math.prod(x.shape[:-2]), *x.shape[-2:]))


def can_flatten(x: Array) -> bool:
    """Whether `flat` gives a view."""
    return x.ndim <= 3 or len(_layout.merged(x.shape[:-2], [x._strides[:-2]])) <= 1


def batched(x: Array, stack: Shape) -> Array:
    """The matrices of `x`, as the input of a result with the leading axes `stack`.

    A backend repeats each matrix of a smaller batch, which is NumPy's broadcasting of the last of those
    axes. Only other axes have to be repeated here.
    """
    if len(stack) <= 1:
        return x
    own = (1,) * (len(stack) + 2 - x.ndim) + x.shape[:-2]
    last = max((axis + 1 for axis, length in enumerate(own) if length != 1), default=0)
    if own[:last] != stack[:last]:
        x = _memory.broadcast_to(x, (*stack[:last], *own[last:], *x.shape[-2:]))
    return flat(x)


def adjoint(x: Array) -> Array:
    """The conjugate transpose of each matrix."""
    return x.conj().mT
