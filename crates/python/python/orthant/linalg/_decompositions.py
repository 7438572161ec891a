"""Decompositions and determinants."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from orthant import _elementwise, _functions, _stacks
from orthant._array import Array
from orthant._exchange import Call
from orthant.linalg._common import Factored, check_square


class EighResult(NamedTuple):
    """Eigenvalues in ascending order, and eigenvectors in columns."""

    eigenvalues: Any
    eigenvectors: Any


class QRResult(NamedTuple):
    """The factors of `a = Q @ R`."""

    Q: Any
    R: Any


class SlogdetResult(NamedTuple):
    """A determinant as `sign * exp(logabsdet)`."""

    sign: Any
    logabsdet: Any


class SVDResult(NamedTuple):
    """The factors of `a = (U * S) @ Vh`, with `S` in descending order."""

    U: Any
    S: Any
    Vh: Any


def factor_cholesky(a: Array, upper: bool, check_symmetry: bool, check_condition: bool) -> Factored:
    """From the lower triangle of `a`, or from the upper one."""
    check_square(a)
    method = "cholesky" if check_symmetry else "cholesky_lower"
    return Factored(method, _stacks.adjoint(a) if upper else a, check_condition=check_condition)


def cholesky(
    a: Any,
    /,
    *,
    upper: bool = False,
    check_symmetry: bool = True,
    check_finite: bool = True,
    device: str | None = None,
) -> Any:
    """The lower triangular `L` of `a = L @ L.T`, or with `upper` its transpose.

    It is made from that triangle of `a`. The other must mirror it or be all zeros, unless `check_symmetry`
    is false.
    """
    call = Call(a, device=device)
    lower = factor_cholesky(call.fields()[0], upper, check_symmetry, False).checked(check_finite).part("l", 2)
    return call.result(_stacks.adjoint(lower) if upper else lower, a)


def qr(
    a: Any,
    mode: Literal["reduced", "complete", "r"] = "reduced",
    *,
    check_finite: bool = True,
    device: str | None = None,
) -> Any:
    """The QR factorization, as a `QRResult`. The signs of R's rows are not specified.

    Q has `min(m, n)` columns, or `m` if `mode` is `"complete"`. With `"r"`, the result is R alone.
    """
    if str(mode) == "raw":
        raise NotImplementedError("mode 'raw' is LAPACK's own storage; use orthant.linalg.QR and its apply_q")
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"Unrecognized mode '{mode}'")
    call = Call(a, device=device)
    factors = Factored("qr", call.fields()[0]).checked(check_finite)
    r, (*stack, m, n) = factors.part("r", 2), factors.shape
    if mode == "r":
        return call.result(r, a)
    if mode == "complete" and m > n:
        q = factors.apply("apply_q", _elementwise.identity((m, m), factors.dtype, factors.device))
        zeros = _elementwise.full((*stack, m - n, n), 0.0, factors.dtype, factors.device)
        r = _functions.concatenate([r, zeros], -2)
    else:
        q = factors.part("q", 2)
    return QRResult(call.result(q, a), call.result(r, a))


def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
    *,
    check_finite: bool = True,
    device: str | None = None,
) -> Any:
    """The singular value decomposition, as an `SVDResult`, or without `compute_uv` the values alone.

    The signs of the vectors are not specified. `hermitian` changes nothing: both triangles are read.
    """
    if not compute_uv:
        return svdvals(a, check_finite=check_finite, device=device)
    call = Call(a, device=device)
    factors = Factored("svd_full" if full_matrices else "svd", call.fields()[0])
    u, s, vh = factors.part("u", 2), factors.part("values", 1), factors.part("vh", 2)
    factors.checked(check_finite)
    return SVDResult(call.result(u, a), call.result(s), call.result(vh, a))


def svdvals(x: Any, /, *, check_finite: bool = True, device: str | None = None) -> Any:
    """The singular values in descending order."""
    call = Call(x, device=device)
    return call.result(Factored("svd_values", call.fields()[0]).checked(check_finite).part("values", 1))


def _eigen(method: str, call: Call, uplo: str | None, check_symmetry: bool) -> Factored:
    if uplo not in (None, "L", "l", "U", "u"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    (a,) = call.fields()
    check_square(a)
    if uplo is not None or not check_symmetry:
        a = _elementwise.triangle(_stacks.adjoint(a) if uplo in ("U", "u") else a, "less_equal")
    return Factored(method, a)


def eigh(
    a: Any,
    UPLO: Literal["L", "U", "l", "u"] | None = None,
    *,
    check_symmetry: bool = True,
    check_finite: bool = True,
    device: str | None = None,
) -> EighResult:
    """The eigenvalues and eigenvectors of symmetric matrices. The signs of the vectors are not specified.

    `UPLO` names the one triangle to read. Without it the lower one is used, and the upper one must mirror
    it or be all zeros, unless `check_symmetry` is false.
    """
    call = Call(a, device=device)
    factors = _eigen("eigh", call, UPLO, check_symmetry)
    values, vectors = factors.part("values", 1), factors.part("vectors", 2)
    factors.checked(check_finite)
    return EighResult(call.result(values), call.result(vectors, a))


def eigvalsh(
    a: Any,
    UPLO: Literal["L", "U", "l", "u"] | None = None,
    *,
    check_symmetry: bool = True,
    check_finite: bool = True,
    device: str | None = None,
) -> Any:
    """The eigenvalues of `eigh`, with no vectors."""
    call = Call(a, device=device)
    return call.result(
        _eigen("eigh_values", call, UPLO, check_symmetry).checked(check_finite).part("values", 1)
    )


def _lu(call: Call) -> Factored:
    (a,) = call.fields()
    check_square(a)
    return Factored("lu", a)


def determinant(lu: Factored) -> Array:
    """From its logarithm, so that no partial product overflows."""
    return _elementwise.compute(("multiply", lu.part("det_sign", 0), ("exp", lu.part("log_abs_det", 0))))


def det(a: Any, *, device: str | None = None) -> Any:
    """The determinant of each matrix. It is NaN for one that is not finite."""
    call = Call(a, device=device)
    return call.result(determinant(_lu(call)))


def slogdet(a: Any, *, device: str | None = None) -> SlogdetResult:
    """The sign of each determinant and the logarithm of its size, which are 0 and -inf if it is zero."""
    call = Call(a, device=device)
    lu = _lu(call)
    return SlogdetResult(call.result(lu.part("det_sign", 0)), call.result(lu.part("log_abs_det", 0)))
