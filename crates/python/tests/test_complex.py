import numpy as np
import pytest

import orthant
from helpers import assert_near, assert_same
from orthant import linalg

pytestmark = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])


def random(rng, dtype, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(dtype)


def test_operators_and_dtypes_follow_numpy(device, rng, dtype):
    z = random(rng, dtype, 2, 3, 3)
    cases = [
        lambda x: x * x.conj() / (x - 2.5j),
        lambda x: np.real(x) * (1 + 2j) + np.imag(x),
        lambda x: x**3 + x**0,
        lambda x: x.mT.conj() @ abs(x),
        lambda x: np.triu(x).sum(-1),
        abs,
    ]
    for case in cases:
        got, wanted = np.asarray(case(orthant.asarray(z, device=device))), case(z)
        assert got.dtype == wanted.dtype
        assert_near(got, wanted)
    assert complex(orthant.asarray(z, device=device)[1, 2, 0]) == z[1, 2, 0]


def test_no_imaginary_part_is_dropped(device, dtype):
    z, x = (orthant.asarray(np.ones((2, 2), own), device=device) for own in (dtype, np.float32))
    for call in (lambda: z.astype("float32"), lambda: x.__iadd__(z), lambda: orthant.matmul(z, z, out=x)):
        with pytest.raises(TypeError, match="can't hold complex"):
            call()
    assert_same(x, np.ones((2, 2), np.float32))
    for call in (lambda: z**10, lambda: z < 1, z.max, lambda: orthant.matmul(z, z, activation="relu")):
        with pytest.raises(ValueError, match="complex"):
            call()


def test_factor_objects_conjugate_where_they_say(device, rng, dtype):
    a, b = random(rng, dtype, 4, 4) + 6 * np.eye(4, dtype=dtype), random(rng, dtype, 4, 2)
    assert_near(a.T @ linalg.LU(a, device=device).solve(b, transposed=True), b)
    qr, gram = linalg.QR(a, device=device), a.T.conj() @ a
    assert_near(qr.apply_q(b, transposed=True), qr.Q.T.conj() @ b)
    assert_near(a @ linalg.SVD(a, device=device).solve(b), b)
    upper = linalg.cholesky(gram, upper=True, device=device)
    assert_near(upper.T.conj() @ upper, gram)
    assert_near(linalg.eigvalsh(np.triu(gram), "U", device=device), np.linalg.eigvalsh(gram))


def test_dlpack_shares_the_elements(rng, dtype):
    z = random(rng, dtype, 3, 2)
    assert np.shares_memory(np.from_dlpack(orthant.asarray(z)), z)
