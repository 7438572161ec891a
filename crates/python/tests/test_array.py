import copy
import operator
import pickle

import ml_dtypes
import numpy as np
import pytest

import orthant
from helpers import assert_near, assert_same

KEYS = [
    1, -1, (), ..., (0, 1, 2, 3), (slice(None, None, -1), None, 2), (..., slice(3, 0, -2)), (None, ..., None),
    (slice(1, 1),), (1, ..., np.int64(-2)),
    (slice(None), slice(1, 99), slice(None, None, 2), slice(-99, None, -1)),
]  # fmt: skip


def counted(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_indexing_reads_and_writes_as_numpy_does(device, key):
    a = counted(2, 3, 4, 5)
    x = orthant.asarray(a, device=device, copy=True)
    assert_same(x[key], a[key])
    x[key], a[key] = -a[key], -a[key]
    assert_same(x, a)
    x[key] = a[key] = 7
    assert_same(x, a)


@pytest.mark.parametrize("key", [2, -3, (0, 0, 0), [0], True, 0.5, (..., ...)], ids=str)
def test_other_indices_are_errors(key):
    with pytest.raises(IndexError):
        orthant.asarray(np.ones((2, 2)))[key]


def test_overlapping_writes_read_the_old_values(device):
    a = counted(300, 300)
    x = orthant.asarray(a, device=device, copy=True)
    for y in (x, a):
        y[1:] = y[:-1]
        y += y.T
        y *= y[0]
        y -= y / 2
    assert_same(x, a)


def test_reshapes_share_memory_where_numpys_do(rng):
    for _ in range(300):
        a = counted(2, 3, 4, 2).transpose(rng.permutation(4))[:, :: rng.choice([1, -1])]
        shape = tuple(rng.permutation([[6, 8], [2, 1, 24], [3, 2, 2, 4], [48], [12, -1]][rng.integers(5)]))
        got, wanted = np.asarray(orthant.asarray(a).reshape(shape)), a.reshape(shape)
        assert_same(got, wanted)
        assert np.shares_memory(got, a) == np.shares_memory(wanted, a)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "lt", "le", "gt", "ge", "eq", "ne"])
def test_operators_broadcast_and_promote(device, name):
    function, a = getattr(operator, name), counted(2, 1, 3, 1, 2) + 1
    x = orthant.asarray(a, device=device)
    for other in (2, 2.5, np.float64(3), [1, 2], counted(3, 1, 4, 1) + 1, np.ones(2, np.float16)):
        for got, wanted in (function(x, other), function(a, other)), (function(other, x), function(other, a)):
            assert (type(got), got.device, got.dtype) == (orthant.Array, device, wanted.dtype)
            assert_near(got, wanted, dtype=np.float32)


EXPRESSIONS = [
    "-x", "+x", "abs(x)", "x**2", "x**0", "x**-3", "x**11", "abs(x)**0.5", "abs(x)**1.7", "np.sqrt(x * x)",
    "np.exp(x)", "np.log(abs(x))", "np.sin(x)", "np.cos(x)", "np.tanh(x)", "np.square(x)", "np.reciprocal(x)",
    "np.maximum(x, 0)", "np.minimum(x, x[0])", "np.where(x > 0, x, 0.5)", "np.where(x, 1, x[0])",
    "(x > 0) & ~(x > 1) | (x < -1)", "(x > 0) + (x > 1)", "(x > 0) * x", "(x > 0) - 0.5", "np.isfinite(x)",
    "np.isnan(x)", "np.isinf(x)", "x.astype(bool)", "x.astype('f8')", "np.add(x, x, dtype='f8')", "x.sum()",
    "x.sum(1)", "x.T.sum((0, 2), keepdims=True)", "x[:, ::2, 1:].sum()", "x.sum(())", "x[:0].sum(0)",
    "np.sum(x, axis=-1, dtype='f8')", "x.mean((0, 1))", "np.prod(x, 0)", "x.max(1)", "np.min(x)",
    "x[0, 0, 0].sum()", "np.add.reduce(x)", "np.maximum.reduce(x, axis=None)", "(x > 1).any(1)",
    "np.all(x > -1, axis=0)", "x.T", "x.mT", "np.transpose(x, (1, 0, 2))", "np.moveaxis(x, 0, -1)",
    "np.swapaxes(x, 0, 1)", "x.T.ravel()", "np.reshape(x, (4, -1))", "np.squeeze(x[:1])",
    "np.expand_dims(x, (0, 2))", "np.broadcast_to(x[0], (5, 3, 4))", "x.diagonal(1, 1, 2)",
    "np.diagonal(x, -1)", "np.trace(x)", "np.tril(x, 1)", "np.triu(x)", "np.copy(x)",
    "np.concatenate([x, a[:, :1]], axis=1)", "np.concatenate([x, x], None)", "np.stack([x, x], -1)",
    "np.vstack([x[0, 0], x[1]])", "np.hstack([x, x])", "np.zeros_like(x, shape=(0, 2))",
    "np.ones_like(x, 'f8')", "np.full_like(x, 3)", "np.eye(2, like=x)", "np.asarray([1.0], like=x)",
    "x @ x.mT", "a @ x.mT", "np.dot(x, x.mT)", "x.dot(a[0, 0])", "np.dot(x, 2)",
    "np.tensordot(x, a, ([2, 0], [2, 0]))", "np.linalg.norm(x, axis=1)", "np.linalg.svd(x).S",
    "np.linalg.multi_dot([x[0], x[1].T, a[0]])",
]  # fmt: skip


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_numpys_expressions_stay_on_the_device(device, rng, expression):
    a = rng.standard_normal((2, 3, 4), np.float32)
    got = eval(expression, {"np": np, "a": a, "x": orthant.asarray(a, device=device)})
    wanted = eval(expression, {"np": np, "a": a, "x": a})
    assert (type(got), got.device, got.dtype) == (orthant.Array, device, wanted.dtype)
    assert_near(got, wanted, dtype=np.float32)


def test_counts_and_positions(device, rng):
    a = rng.standard_normal((3, 4, 5))
    x = orthant.asarray(a, device=device)
    for axis in (None, 1):
        assert_same(x.T.argmax(axis), a.T.argmax(axis).astype(np.int32))
        assert_same((x > 0).sum(axis), (a > 0).sum(axis).astype(float))


def test_what_is_not_offered_raises_and_copies_nothing():
    x = orthant.asarray(np.eye(2))
    for call in (np.sort, np.arctan, np.linalg.eig, np.add.accumulate, operator.invert, lambda x: x**x):
        with pytest.raises(TypeError):
            call(x)
    with pytest.raises(TypeError, match="int64 is unsupported"):
        x.astype(int)
    with pytest.raises(ValueError, match="not one number"):
        bool(x)
    with pytest.raises(ValueError, match="broadcast"):
        x += np.ones((3, 2, 2, 3))


def test_the_cpu_shares_numpys_memory():
    a = counted(4, 6)[::-1, ::2]
    x = orthant.asarray(a)
    x += 1
    assert a[0, 0] == 19
    assert np.asarray(x, copy=False).__array_interface__ == a.__array_interface__
    assert not np.shares_memory(np.array(x), a)
    assert not np.shares_memory(np.asarray(orthant.asarray(a, copy=True)), a)


def test_read_only_memory_stays_so():
    x = orthant.asarray(np.frombuffer(bytes(16)))
    assert not np.asarray(x).flags.writeable
    for write in (lambda: x.__setitem__(0, 1), lambda: x.__iadd__(1), lambda: np.negative(x, out=x)):
        with pytest.raises(ValueError, match="read-only"):
            write()
    assert not x.any()


def test_devices_never_mix_unasked(gpu):
    a = np.eye(2, dtype=np.float32)
    on_cpu, on_gpu = orthant.asarray(a), orthant.asarray(a, device=gpu)
    with pytest.raises(ValueError, match=f"on cpu and {gpu}"):
        on_cpu + on_gpu
    with pytest.raises(ValueError, match="no copy"):
        np.asarray(on_gpu, copy=False)
    assert orthant.matmul(on_cpu, on_gpu, device=gpu).device == gpu
    assert_same(on_gpu.to_device("cpu") + on_cpu, 2 * a)


class NumpyOnly(pickle.Unpickler):
    def find_class(self, module, name):
        return super().find_class(module, name) if module.startswith("numpy") else lambda *parts: parts


@pytest.mark.parametrize("dtype", [np.float64, np.float16, ml_dtypes.bfloat16, bool])
def test_a_pickle_holds_numpys_data_and_a_name(device, dtype, tmp_path):
    a = counted(2, 3, 2, 2).astype(dtype)
    x = orthant.asarray(a, device=device).T
    for other in (pickle.loads(pickle.dumps(x)), copy.copy(x), copy.deepcopy(x)):
        assert other.device == device
        assert_same(other, a.T)
        other[...] = 0
        assert_same(x, a.T)
    (tmp_path / "x").write_bytes(pickle.dumps(x))
    with (tmp_path / "x").open("rb") as file:
        data, _, name = NumpyOnly(file).load()
    assert (type(data), data.shape, name) == (np.ndarray, x.shape, device)


def test_it_prints_and_converts(device):
    x = orthant.asarray([[1, 2.5]], "float32", device=device)
    assert repr(x) == f"Array([[1. , 2.5]], dtype=float32, device='{device}')"
    assert f"{x.sum():.2f}" == "3.50"
    assert [float(value) for value in x[0]] == [1, 2.5]
    assert (len(x), x.size, x.nbytes, x.ndim, int(x.max())) == (1, 2, 8, 2, 2)
