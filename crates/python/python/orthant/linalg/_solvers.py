"""Square systems."""

from __future__ import annotations

from typing import Any

from orthant import _memory, _native, _stacks
from orthant._array import Array
from orthant._exchange import Call
from orthant.linalg._common import Factored, check_square, solve_stacked


def solve(
    a: Any, b: Any, *, check_condition: bool = True, check_finite: bool = True, device: str | None = None
) -> Any:
    """The `x` of `a @ x = b`. A `b` with one axis is a vector, and any other is a stack of matrices.

    With both checks on, it takes a step of iterative refinement, and turns to QR where LU would lose digits.
    To solve with one `a` again, keep its `LU`.
    """
    is_checked = check_condition and check_finite
    if is_checked and device is None and (x := _native.solve_ndarrays(a, b)) is not None:
        return x
    call = Call(a, b, device=device)
    left, right = call.fields()
    check_square(left)
    if is_checked:
        return call.result(
            solve_stacked(left.shape, right, lambda b: _native.solve(_stacks.flat(left), b)), b
        )
    factors = Factored("lu", left, check_condition=check_condition).checked(check_finite)
    return call.result(factors.apply("solve", right), b)


def inverse(a: Array, check_condition: bool, check_finite: bool) -> Array:
    """`inv`, on the device."""
    check_square(a)
    if check_condition and check_finite:
        return _memory.shaped(_native.inverse(_stacks.flat(a)), a.shape)
    return Factored("lu", a, check_condition=check_condition).checked(check_finite).part("inverse", 2)


def inv(a: Any, *, check_condition: bool = True, check_finite: bool = True, device: str | None = None) -> Any:
    """The inverse of each matrix. `solve` is faster and more accurate than multiplying by it."""
    call = Call(a, device=device)
    return call.result(inverse(call.fields()[0], check_condition, check_finite), a)


def solve_triangular(
    a: Any, b: Any, *, lower: bool = False, unit_diagonal: bool = False, device: str | None = None
) -> Any:
    """The `x` of `a @ x = b` for one triangle of `a`, as BLAS's `trsm`.

    It checks nothing and never waits, so a zero on the diagonal gives values that are not finite.
    """
    call = Call(a, b, device=device)
    left, right = call.fields()
    check_square(left)

    def substitute(batch: Array) -> Array:
        x = batch.copy()
        _native.solve_triangular(_stacks.flat(left), x, lower, unit_diagonal)
        return x

    return call.result(solve_stacked(left.shape, right, substitute), b)
