"""What NumPy's own tests leave out: values beside NumPy's, our checks, and the kinds of input."""

import numpy as np
import pytest

import orthant
from helpers import assert_near, assert_same, well_conditioned
from orthant import LinAlgError, linalg

STACKS = [
    ((), ()),
    ((3,), ()),
    ((), (3,)),
    ((2, 1), (3,)),
    ((3,), (2, 1)),
    ((2, 1, 2), (3, 1)),
    ((0,), (2, 1)),
]
NEARLY_SINGULAR = np.array([[1, 1], [1, 1 + 2.0**-52]])


@pytest.mark.parametrize(("of_a", "of_b"), STACKS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_solves_broadcast(device, rng, of_a, of_b, dtype):
    a, b = well_conditioned(rng, *of_a, 5, 5, dtype=dtype), rng.standard_normal((*of_b, 5, 2)).astype(dtype)
    wanted = np.linalg.solve(a, b)
    x = linalg.solve(a, b, device=device)
    assert (type(x), x.dtype) == (np.ndarray, dtype)
    assert_near(x, wanted)
    assert_near(linalg.solve(a, b, check_condition=False, device=device), wanted)
    assert_near(linalg.solve_triangular(a, b, lower=True, device=device), np.linalg.solve(np.tril(a), b))
    for factors in (linalg.LU, linalg.QR, linalg.SVD):
        assert_near(factors(a, device=device).solve(b), wanted)


def unaligned(a):
    shifted = np.zeros(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    shifted[...] = a
    return shifted


def in_records(a):
    records = np.zeros(a.shape, [("value", a.dtype), ("tag", np.int32)])
    records["value"] = a
    return records["value"]


LAYOUTS = {
    "plain": lambda a: a,
    "list": np.ndarray.tolist,
    "integers": lambda a: a.astype(np.int8),
    "fortran": np.asfortranarray,
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "gaps": lambda a: np.repeat(a, 3, -1)[..., ::3],
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "unaligned": unaligned,
    "records": in_records,
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("columns", [(), (2,)])
def test_any_layout_is_taken_and_left_alone(device, rng, layout, columns):
    a, b = np.round(well_conditioned(rng, 4, 4)), np.round(9 * rng.standard_normal((4, *columns)))
    given = layout(a.copy()), layout(b.copy())
    x = linalg.solve(*given, device=None if device == "cpu" else device)
    assert x.flags.writeable
    assert_near(x, np.linalg.solve(a, b))
    np.testing.assert_array_equal(given[0], a)
    np.testing.assert_array_equal(given[1], b)


@pytest.mark.parametrize("shape", [(2, 3, 6, 4), (4, 7), (50, 45)])
def test_decompositions_agree_with_numpy(device, rng, shape):
    a = well_conditioned(rng, *shape)
    x, gram = orthant.asarray(a, device=device), a.mT @ a + np.eye(shape[-1])
    u, s, vh = linalg.svd(x, full_matrices=False)
    assert {(type(part), part.device) for part in (u, s, vh)} == {(orthant.Array, device)}
    assert_near((u * s[..., None, :]) @ vh, a)
    assert_near(s, np.linalg.svdvals(a))
    assert [part.shape for part in linalg.svd(x)] == [part.shape for part in np.linalg.svd(a)]
    assert_near(linalg.pinv(x), np.linalg.pinv(a))
    q, r = linalg.qr(x, "complete")
    assert_near(q @ r, a)
    values, vectors = linalg.eigh(gram, device=device)
    assert_near(values, np.linalg.eigvalsh(gram))
    assert_near((vectors * values[..., None, :]) @ vectors.mT, gram)
    assert_near(linalg.cholesky(gram, upper=True, device=device), np.linalg.cholesky(gram, upper=True))
    assert_near(linalg.slogdet(gram, device=device), np.linalg.slogdet(gram))


def test_the_error_is_numpys_too(device):
    stack = np.array([np.eye(2), [[1, 2], [2, 4]]])
    with pytest.raises(np.linalg.LinAlgError, match="Singular matrix: matrix 1 ") as raised:
        linalg.inv(stack, device=device)
    assert raised.type is LinAlgError
    with pytest.raises(LinAlgError, match="Singular matrix"):
        linalg.inv(stack, check_condition=False, check_finite=False, device=device)
    with pytest.raises(LinAlgError, match="not positive definite"):
        linalg.cholesky(-np.eye(2), device=device)


def test_the_check_of_condition(device):
    a, b = orthant.asarray(NEARLY_SINGULAR, device=device), np.ones(2)
    calls = [
        lambda **checks: linalg.solve(a, b, **checks),
        lambda **checks: linalg.solve(a, b, check_finite=False, **checks),
        lambda **checks: linalg.inv(a, **checks).sum(1),
        lambda **checks: linalg.matrix_power(a, -1, **checks).sum(1),
        lambda **checks: linalg.LU(a, **checks).solve(b),
        lambda **checks: linalg.Cholesky(a, **checks).solve(b),
    ]
    for call in calls:
        with pytest.raises(LinAlgError, match="check_condition=False"):
            call()
        assert_near(call(check_condition=False), [1.0, 0.0])
    with pytest.raises(LinAlgError, match="check_condition=False"):
        linalg.solve(NEARLY_SINGULAR, b)


FIRST_RESULTS = {
    "solve": lambda a, **options: linalg.solve(a, np.ones(2), **options),
    "inv": linalg.inv,
    "cholesky": linalg.cholesky,
    "qr": lambda a, **options: abs(linalg.qr(a, "r", **options)),
    "svd": lambda a, **options: linalg.svd(a, **options).S,
    "svdvals": linalg.svdvals,
    "eigh": lambda a, **options: linalg.eigh(a, **options).eigenvalues,
    "eigvalsh": linalg.eigvalsh,
    "pinv": linalg.pinv,
}


@pytest.mark.parametrize("function", FIRST_RESULTS.values(), ids=FIRST_RESULTS)
def test_the_check_of_finiteness(device, function):
    stack = np.array([np.eye(2), [[np.nan, 0], [0, 1]]])
    with pytest.raises(LinAlgError, match=r"matrix 1 .*check_finite=False"):
        function(stack, device=device)
    results = function(stack, check_finite=False, device=device)
    assert_near(results[0], function(np.eye(2)))
    assert np.isnan(results[1]).any()


def test_the_check_of_symmetry_and_the_triangles(device):
    a = np.array([[4.0, -3.0], [2.0, 5.0]])
    for function in (linalg.cholesky, linalg.eigh, linalg.eigvalsh, linalg.Cholesky):
        with pytest.raises(LinAlgError, match="check_symmetry=False"):
            function(a, device=device)
    assert_near(linalg.eigvalsh(a, check_symmetry=False, device=device), np.linalg.eigvalsh(a))
    for uplo, other in ("L", (0, 1)), ("U", (1, 0)):
        poisoned = a.copy()
        poisoned[other] = np.nan
        assert_near(linalg.eigh(poisoned, uplo, device=device).eigenvalues, np.linalg.eigvalsh(a, uplo))
        lower = linalg.cholesky(poisoned, upper=uplo == "U", check_symmetry=False, device=device)
        assert_near(lower, np.linalg.cholesky(a, upper=uplo == "U"))


@pytest.mark.parametrize("rcond", [None, 1e-9])
def test_least_squares_at_any_rank(device, rng, rcond):
    full, b = well_conditioned(rng, 9, 4), rng.standard_normal((9, 2))
    for a in (full, np.hstack([full, full[:, :1]])):
        for got, wanted in zip(
            linalg.lstsq(a, b, rcond, device=device), np.linalg.lstsq(a, b, rcond), strict=True
        ):
            assert_near(got, wanted, dtype=np.float64)


def test_tolerances_may_differ_between_matrices(device):
    a, shares = np.array([np.diag([4.0, 2.0, 1.0])] * 2), np.array([0.3, 0.6])
    assert_same(linalg.matrix_rank(a, rtol=shares, device=device), np.array([2, 1]))
    assert_same(linalg.matrix_rank(a, shares, device=device), np.array([3, 3]))
    assert_near(linalg.pinv(a, shares, device=device), np.linalg.pinv(a, shares))


def test_pinv_takes_float32_rounding_for_zero(device, rng):
    a = np.outer(rng.integers(1, 9, 6), rng.integers(1, 9, 5))
    assert_near(linalg.pinv(a.astype(np.float32), device=device), np.linalg.pinv(a))


@pytest.mark.parametrize("order", [2, 3, 2.5, 20, -3])
@pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
def test_norms_neither_overflow_nor_underflow(device, order, scale):
    x = np.array([3, -4, 5], np.float32)
    assert_near(linalg.norm(x * scale, order, device=device), np.linalg.norm(x, order) * scale)


def test_integer_products_are_exact_or_refused(device):
    fibonacci = np.array([[1, 1], [1, 0]])
    assert_same(linalg.matrix_power(fibonacci, 70, device=device), np.linalg.matrix_power(fibonacci, 70))
    assert_same(linalg.multi_dot([[1, 2], fibonacci, [3, 4]], device=device), np.int64(13))
    with pytest.raises(OverflowError):
        linalg.matrix_power(fibonacci, 80, device=device)


def test_multi_dot_takes_the_cheapest_order(device):
    # From left to right, the first product would need 8 TB.
    column, row = np.ones((1 << 20, 1)), np.ones((1, 1 << 20))
    assert_same(linalg.multi_dot([column, row, column], device=device), column * (1 << 20))


def test_factors_are_kept(device, rng):
    a, b = well_conditioned(rng, 2, 5, 5), rng.standard_normal(5)
    lu = linalg.LU(a, device=device)
    assert_near(lu.L @ lu.U, np.take_along_axis(a, lu.permutation[..., None], 1))
    assert_near(lu.solve(b, transposed=True), np.linalg.solve(a.mT, b))
    assert_near(lu.inv(), np.linalg.inv(a))
    assert_near(lu.det(), np.linalg.det(a))
    assert_near(lu.slogdet(), np.linalg.slogdet(a))
    assert type(lu.solve(orthant.asarray(b, device=device))) is orthant.Array

    gram = a @ a.mT
    cholesky = linalg.Cholesky(gram, device=device)
    assert_near(cholesky.L, np.linalg.cholesky(gram))
    assert_near(cholesky.solve(b), np.linalg.solve(gram, b))
    assert_near(cholesky.inv(), np.linalg.inv(gram))
    assert_near(cholesky.logdet(), np.linalg.slogdet(gram).logabsdet)

    tall = a[0, :, :3]
    qr, svd = linalg.QR(tall, device=device), linalg.SVD(tall, device=device)
    assert_near(qr.Q @ qr.R, tall)
    assert_near(qr.apply_q(b, transposed=True)[:3], qr.Q.T @ b)
    assert_near(qr.apply_q(qr.apply_q(b, transposed=True)), b)
    assert_near((svd.U * svd.S) @ svd.Vh, tall)
    assert_near(svd.pinv(), np.linalg.pinv(tall))
    assert svd.rank() == 3
    for factors in (linalg.LU, linalg.Cholesky, linalg.QR):
        assert_near(factors(np.diag([1.0, 4.0]), device=device).rcond(), 0.25)
    with pytest.raises(LinAlgError, match="rank deficient"):
        linalg.QR(np.ones((3, 2)), device=device).solve(np.ones(3))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128, np.float16, object, str])
def test_other_dtypes_are_named_in_the_error(dtype):
    with pytest.raises(TypeError, match=f"array type {np.dtype(dtype).name}.* is unsupported"):
        linalg.inv(np.eye(2).astype(dtype))
