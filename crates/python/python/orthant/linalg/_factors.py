"""Factorizations that are kept on their device, to solve with again."""

from __future__ import annotations

from typing import Any

from orthant import _products, _stacks
from orthant._array import Array
from orthant._exchange import Call
from orthant.linalg._common import Factored
from orthant.linalg._decompositions import SlogdetResult, determinant, factor_cholesky
from orthant.linalg._least_squares import Spectrum


class _Factorization:
    """A solution is the kind of array that `b` is, in the factors' dtype. Anything else is `a`'s kind."""

    def __init__(self, call: Call, factors: Factored) -> None:
        # Nothing keeps the matrices themselves alive.
        call.arrays.clear()
        self._call, self._factors = call, factors

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the matrices that were factored."""
        return self._factors.shape

    @property
    def device(self) -> str:
        """The name of the device that holds the factors."""
        return self._factors.device.name

    def _part(self, name: str, axes: int) -> Any:
        return self._call.result(self._factors.part(name, axes))

    def _applied(self, name: str, b: Array) -> Array:
        return self._factors.apply(name, b)

    def _apply(self, name: str, b: Any) -> Any:
        call = Call(b, device=self._factors.device)
        return call.result(self._applied(name, call.on_device(call.arrays[0], self._factors.dtype)), b)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(shape={self.shape}, dtype={self._factors.dtype}, device={self.device!r})"
        )


class LU(_Factorization):
    """`a[permutation] = L @ U`, with partial pivoting.

    A pivot that is exactly zero raises here. A matrix that is singular to working precision raises in
    `solve` and `inv`, unless `check_condition` is false.
    """

    def __init__(
        self, a: Any, *, check_condition: bool = True, check_finite: bool = True, device: str | None = None
    ) -> None:
        call = Call(a, device=device)
        factors = Factored("lu", call.fields()[0], check_condition=check_condition)
        super().__init__(call, factors.checked(check_finite))

    @property
    def L(self) -> Any:
        """The lower triangular factor, with ones on its diagonal."""
        return self._part("l", 2)

    @property
    def U(self) -> Any:
        """The upper triangular factor."""
        return self._part("u", 2)

    @property
    def permutation(self) -> Any:
        """For each row of `L @ U`, the row of `a` that it is."""
        return self._call.result(self._factors.permutation())

    def solve(self, b: Any, *, transposed: bool = False) -> Any:
        """The `x` of `a @ x = b`, or of `a.mT @ x = b`."""
        return self._apply("solve_transposed" if transposed else "solve", b)

    def inv(self) -> Any:
        """The inverse."""
        return self._part("inverse", 2)

    def det(self) -> Any:
        """The determinant."""
        return self._call.result(determinant(self._factors))

    def slogdet(self) -> SlogdetResult:
        """The sign of the determinant, and the logarithm of its size."""
        return SlogdetResult(self._part("det_sign", 0), self._part("log_abs_det", 0))

    def rcond(self) -> Any:
        """LAPACK's estimate of the reciprocal condition number in the 1-norm."""
        return self._part("rcond", 0)


class Cholesky(_Factorization):
    """`a = L @ L.T`, from the lower triangle of a symmetric positive definite matrix.

    A matrix that is singular to working precision raises in `solve` and `inv`, unless `check_condition` is
    false.
    """

    def __init__(
        self,
        a: Any,
        *,
        check_symmetry: bool = True,
        check_condition: bool = True,
        check_finite: bool = True,
        device: str | None = None,
    ) -> None:
        call = Call(a, device=device)
        factors = factor_cholesky(call.fields()[0], False, check_symmetry, check_condition)
        super().__init__(call, factors.checked(check_finite))

    @property
    def L(self) -> Any:
        """The lower triangular factor."""
        return self._part("l", 2)

    def solve(self, b: Any) -> Any:
        """The `x` of `a @ x = b`."""
        return self._apply("solve", b)

    def inv(self) -> Any:
        """The inverse."""
        return self._part("inverse", 2)

    def logdet(self) -> Any:
        """The logarithm of the determinant."""
        return self._part("log_det", 0)

    def rcond(self) -> Any:
        """LAPACK's estimate of the reciprocal condition number in the 1-norm."""
        return self._part("rcond", 0)


class QR(_Factorization):
    """`a = Q @ R`, by Householder reflections.

    A matrix that lacks full rank raises in `solve`, and so does one that is singular to working precision,
    unless `check_condition` is false.
    """

    def __init__(
        self, a: Any, *, check_condition: bool = True, check_finite: bool = True, device: str | None = None
    ) -> None:
        call = Call(a, device=device)
        factors = Factored("qr", call.fields()[0], check_condition=check_condition)
        super().__init__(call, factors.checked(check_finite))

    @property
    def Q(self) -> Any:
        """The first `min(m, n)` columns of the orthogonal factor."""
        return self._part("q", 2)

    @property
    def R(self) -> Any:
        """The upper triangular factor."""
        return self._part("r", 2)

    def solve(self, b: Any) -> Any:
        """The `x` that minimises `norm(a @ x - b)`, or for `m < n` the shortest solution."""
        return self._apply("solve", b)

    def apply_q(self, b: Any, *, transposed: bool = False) -> Any:
        """The product of the m×m orthogonal factor, or of its transpose, with `b`."""
        return self._apply("apply_qt" if transposed else "apply_q", b)

    def rcond(self) -> Any:
        """LAPACK's estimate of R's reciprocal condition number in the 1-norm."""
        return self._part("rcond", 0)


class SVD(_Factorization):
    """The thin `a = (U * S) @ Vh`, which solves at any rank.

    A singular value counts as zero if it is at most `rtol` times the largest, by default `max(m, n) * eps`.
    """

    def __init__(
        self, a: Any, *, rtol: float | None = None, check_finite: bool = True, device: str | None = None
    ) -> None:
        call = Call(a, device=device)
        factors = Factored("svd", call.fields()[0]).checked(check_finite)
        super().__init__(call, factors)
        self._spectrum = Spectrum(factors, None if rtol is None else float(rtol))
        self._uh, self._vh = _stacks.adjoint(factors.part("u", 2)), factors.part("vh", 2)

    @property
    def U(self) -> Any:
        """The left singular vectors, in columns."""
        return self._part("u", 2)

    @property
    def S(self) -> Any:
        """The singular values in descending order."""
        return self._part("values", 1)

    @property
    def Vh(self) -> Any:
        """The right singular vectors, in rows."""
        return self._part("vh", 2)

    def rank(self) -> Any:
        """How many singular values count."""
        return self._call.result(self._spectrum.rank())

    def pinv(self) -> Any:
        """The pseudoinverse."""
        return self._call.result(self._spectrum.solve(self._vh, self._uh))

    def solve(self, b: Any) -> Any:
        """The shortest `x` that minimises `norm(a @ x - b)`."""
        return self._apply("solve", b)

    def _applied(self, name: str, b: Array) -> Array:
        if b.ndim == 1:
            return self._applied(name, b[:, None])[..., 0]
        return self._spectrum.solve(self._vh, _products.matmul(self._uh, b))
