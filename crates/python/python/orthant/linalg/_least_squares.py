"""Least squares, pseudoinverses and ranks."""

from __future__ import annotations

from typing import Any

from orthant import _dtypes, _elementwise, _memory, _native, _products, _reductions, _stacks
from orthant._array import Array
from orthant._elementwise import Tree, compute
from orthant._errors import LinAlgError
from orthant._exchange import Call, borrow
from orthant.linalg._common import Factored


class Spectrum:
    """Singular values, and which of them count as other than zero.

    Those are over `tol`, or over `rtol` times the largest. Either may have a value for each matrix.
    """

    def __init__(self, svd: Factored, rtol: Any = None, tol: Any = None) -> None:
        self.values = values = svd.part("values", 1)
        if rtol is None and tol is None:
            rtol = max(svd.shape[-2:]) * _dtypes.EPSILON[values._dtype]
        bound: Tree = rtol if tol is None else tol
        if not isinstance(bound, float | int):
            bound = _memory.to_device(_memory.convert(borrow(bound), values._dtype), values._device)[
                ..., None
            ]
        # A NaN counts, so that it reaches the results.
        ignored = ("less_equal", values, ("multiply", values[..., :1], bound) if tol is None else bound)
        self.counts = compute(("equal", ignored, 0.0), "bool")

    def rank(self) -> Array:
        """How many count, but for NaNs."""
        counted = compute(
            ("where", self.counts, ("equal", self.values, self.values), 0.0), self.values._dtype
        )
        return compute(counted.sum(-1), "int32")

    def solve(self, vh: Array, projected: Array) -> Array:
        """`V @ Σ⁺ @ projected`."""
        scaled = ("where", self.counts[..., None], ("divide", projected, self.values[..., None]), 0.0)
        x: Array = _products.matmul(_stacks.adjoint(vh), compute(scaled, projected._dtype))
        return x


def pinv(
    a: Any,
    rcond: Any = None,
    hermitian: bool = False,
    *,
    rtol: Any = None,
    check_finite: bool = True,
    device: str | None = None,
) -> Any:
    """The pseudoinverse of each matrix, by its SVD.

    A singular value counts as zero if it is at most `rcond`, or `rtol`, times the largest. The default is
    `max(m, n) * eps`. `hermitian` changes nothing.
    """
    if rcond is not None and rtol is not None:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    call = Call(a, device=device)
    svd = Factored("svd", call.fields()[0]).checked(check_finite)
    spectrum = Spectrum(svd, rtol if rcond is None else rcond)
    return call.result(spectrum.solve(svd.part("vh", 2), _stacks.adjoint(svd.part("u", 2))), a)


def matrix_rank(
    A: Any,
    tol: Any = None,
    hermitian: bool = False,
    *,
    rtol: Any = None,
    check_finite: bool = True,
    device: str | None = None,
) -> Any:
    """How many singular values of each matrix are over `tol`, or over `rtol` times the largest.

    By default `rtol` is `max(m, n) * eps`. `hermitian` changes nothing.
    """
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    call = Call(A, device=device)
    (a,) = call.fields()
    if a.ndim < 2:
        return int(a.any())
    return call.result(Spectrum(Factored("svd_values", a).checked(check_finite), rtol, tol).rank())


def lstsq(
    a: Any, b: Any, rcond: float | None = None, *, check_finite: bool = True, device: str | None = None
) -> tuple[Any, Any, Any, Any]:
    """The shortest `x` that minimises `norm(a @ x - b)`, its squared residuals, and the rank and spectrum.

    With `rcond`, a singular value counts as zero if it is at most that share of the largest. Without it,
    the rank goes by `max(m, n) * eps`, but a matrix that has full rank once its rows or columns are scaled
    still gets its one solution. The residuals are empty unless `m > n` and the rank is `n`.
    """
    call = Call(a, b, device=device)
    left, right = call.fields()
    columns = right[:, None] if right.ndim == 1 else right
    for x in (left, columns):
        if x.ndim != 2:
            raise LinAlgError(f"{x.ndim}-dimensional array given. Array must be two-dimensional")
    m, n = left.shape
    if m != columns.shape[0]:
        raise LinAlgError(f"Incompatible dimensions: a is {left.shape}, and b is {right.shape}")
    if rcond is None and check_finite:
        spectrum = Spectrum(Factored("svd_values", left).checked(True))
        x = _memory.shaped(_native.lstsq(left, columns), (n, columns.shape[1]))
    else:
        svd = Factored("svd", left).checked(check_finite)
        # As in LAPACK's `gelsd`, a share out of range means the unit roundoff.
        share = rcond if rcond is None or 0 < rcond < 1 else _dtypes.EPSILON[_dtypes.FIELDS[svd.dtype]] / 2
        spectrum = Spectrum(svd, share)
        x = spectrum.solve(svd.part("vh", 2), _products.matmul(_stacks.adjoint(svd.part("u", 2)), columns))
    rank = spectrum.rank()
    if m > n and int(rank) == n:
        errors = _products.matmul(left, x, alpha=-1.0, residual=columns)
        residuals = _reductions.reduce("sum", abs(errors), 0, first=lambda x: ("multiply", x, x))
    else:
        residuals = _elementwise.full((0,), 0.0, spectrum.values._dtype, call.device)
    x = x[:, 0] if right.ndim == 1 else x
    return call.result(x, b), call.result(residuals, b), call.result(rank), call.result(spectrum.values)
