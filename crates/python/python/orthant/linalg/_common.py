"""The checks of shapes, and the stacking, that the functions share."""

from __future__ import annotations

from collections.abc import Callable

from orthant import _layout, _memory, _native, _stacks
from orthant._array import Array
from orthant._errors import LinAlgError
from orthant._layout import Shape
from orthant._native import View


def check_stacked(a: Array) -> None:
    """Raises unless `a` is a stack of matrices."""
    if a.ndim < 2:
        raise LinAlgError(f"{a.ndim}-dimensional array given. Array must be at least two-dimensional")


def check_square(a: Array) -> None:
    """Raises unless `a` is a stack of square matrices."""
    check_stacked(a)
    if a.shape[-2] != a.shape[-1]:
        raise LinAlgError(f"Last 2 dimensions of the array must be square, but the shape is {a.shape}")


def solve_stacked(shape: Shape, b: Array, solve: Callable[[Array], View]) -> Array:
    """Broadcasts `b` against matrices of `shape`, and has `solve` take it as one batch.

    A `b` with one axis is one vector.
    """
    if b.ndim == 0 or b.shape[max(b.ndim - 2, 0)] != shape[-2]:
        raise ValueError(f"a has the shape {shape}, so b must have {shape[-2]} rows, but is {b.shape}")
    if b.ndim == 1:
        return solve_stacked(shape, b[:, None], solve)[..., 0]
    stack = _layout.broadcast(shape[:-2], b.shape[:-2])
    own = (1,) * (len(stack) + 2 - len(shape)) + shape[:-2]
    # With A's repeated axes last, each matrix is factored once, and serves a run of the batch.
    order = sorted(range(len(stack)), key=lambda axis: own[axis] != stack[axis])
    is_moved = order != sorted(order)
    b = _memory.broadcast_to(b, (*stack, *b.shape[-2:]))
    b = b.transpose(*order, -2, -1) if is_moved else b
    solved = solve(_stacks.flat(b))
    x = _memory.shaped(solved, (*b.shape[:-2], *solved.shape[1:]))
    return x.transpose(*map(order.index, range(len(stack))), -2, -1) if is_moved else x


class Factored:
    """The factors of a stack of matrices, which are queued on their device."""

    def __init__(self, method: str, a: Array, *, check_condition: bool = False) -> None:
        check_stacked(a)
        self.shape, self.dtype, self.device = a.shape, a._dtype, a._device
        self._factors = _native.Factors(method, _stacks.flat(a), check_condition)

    def checked(self, check_finite: bool) -> Factored:
        """Waits, and raises for a matrix that failed. Without this call, its results are NaN."""
        self._factors.check(check_finite)
        return self

    def part(self, name: str, axes: int) -> Array:
        """A matrix, a vector or a number for each of the stack, as `axes` is 2, 1 or 0."""
        view = self._factors.part(name)
        return _memory.shaped(view, self.shape[:-2] + view.shape[3 - axes :])

    def permutation(self) -> Array:
        """LU's order of the rows."""
        return _memory.shaped(self._factors.part("permutation"), self.shape[:-1])

    def apply(self, name: str, b: Array) -> Array:
        """A solve, or a product with Q."""
        return solve_stacked(self.shape, b, lambda batch: self._factors.apply(name, batch))
