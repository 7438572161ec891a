import math

import ml_dtypes
import numpy as np
import pytest

import orthant
from helpers import assert_near, assert_same

SHAPES = [
    ((3, 4), (4, 5)), ((4,), (4, 5)), ((3, 4), (4,)), ((4,), (4,)), ((2, 3, 4), (4,)), ((4,), (2, 4, 5)),
    ((2, 3, 4), (4, 5)), ((2, 1, 3, 4), (6, 4, 5)), ((6, 3, 4), (2, 6, 4, 5)), ((3, 0), (0, 5)),
    ((0, 3, 4), (4, 5)),
]  # fmt: skip
ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "silu": lambda x: x / (1 + np.exp(-x)),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
}


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


@pytest.mark.parametrize(("of_a", "of_b"), SHAPES)
def test_shapes_follow_numpy(device, rng, of_a, of_b):
    a, b = normal(rng, *of_a), normal(rng, *of_b)
    wanted = a @ b
    assert type(orthant.matmul(a, b, device=device)) is type(wanted)
    bias, residual, out = (
        normal(rng, *wanted.shape[-1:]),
        normal(rng, *wanted.shape),
        np.empty(wanted.shape, "f"),
    )
    assert orthant.matmul(a, b, bias=bias, residual=residual, out=out, device=device) is out
    assert_near(out, wanted + bias + residual)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_whole_epilogue(device, rng, activation):
    x, w, bias, gate, residual, old = (
        normal(rng, *shape) for shape in [(3, 8), (5, 8), (5,), (3, 1), (3, 5), (3, 5)]
    )
    out = orthant.asarray(old, device=device, copy=True)
    orthant.matmul(
        x, w.T, alpha=0.5, beta=2, bias=bias, activation=activation, gate=gate, residual=residual, out=out
    )
    assert_near(out, ACTIVATIONS[activation](0.5 * x @ w.T + 2 * old + bias) * gate + residual)


@pytest.mark.parametrize(
    ("of_a", "of_b", "result"),
    [
        ("f2", "f2", "f2"),
        ("f2", "f4", "f4"),
        ("f4", "f8", "f8"),
        ("i4", "i4", "f8"),
        ("?", "f4", "f4"),
        (ml_dtypes.bfloat16,) * 3,
    ],
)
def test_dtypes_promote(device, of_a, of_b, result):
    a, b = np.array([[1, 0], [1, 1]]), np.array([[1, 2], [3, 4]])
    assert_same(orthant.matmul(a.astype(of_a), b.astype(of_b), device=device), (a @ b).astype(result))


def test_out_may_be_an_input_or_any_view(device, rng):
    a = normal(rng, 40, 40)
    x = orthant.asarray(a, device=device, copy=True)
    orthant.matmul(x, x.T, beta=1, residual=x, out=x)
    assert_near(x, a @ a.T + 2 * a)

    stack, whole = normal(rng, 2, 3, 4, 4), orthant.asarray(np.zeros((3, 2, 4, 8)), device=device)
    orthant.matmul(stack, stack, out=whole.swapaxes(0, 1)[..., ::2])
    assert_near(whole.swapaxes(0, 1)[..., ::2], stack @ stack, dtype=np.float32)
    assert not whole[..., 1::2].any()


def test_bad_arguments_leave_out_alone(device):
    a, out = np.ones((2, 2)), np.full((2, 2), 7.0)
    for error, text, options in [
        (ValueError, "one of relu", {"activation": "swish"}),
        (ValueError, "one of full", {"precision": "low"}),
        (ValueError, "bias has the shape", {"bias": np.ones(3)}),
        (ValueError, "out has the shape", {"out": out[0]}),
        (ValueError, "read-only", {"out": np.broadcast_to(out, (2, 2))}),
        (ValueError, "needs out", {"out": None, "beta": 1}),
        (TypeError, "out must hold", {"out": np.ones((2, 2), int)}),
        (TypeError, "out must hold", {"out": out.view(out.dtype.newbyteorder())}),
        (TypeError, "must be an array", {"out": out.tolist()}),
    ]:
        with pytest.raises(error, match=text):
            orthant.matmul(a, a, **{"out": out, **options}, device=device)
    with pytest.raises(ValueError, match="2 is not 3"):
        orthant.matmul(a, np.ones((3, 2)), out=out, device=device)
    assert (out == 7).all()


def attend(q, k, v, seen, scale=None, added=0):
    k, v = (np.repeat(x, q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    scores = q.astype(float) @ k.mT * (scale or q.shape[-1] ** -0.5) + added
    weights = np.where(seen, np.exp(scores), 0)
    return weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1e-300)


@pytest.mark.parametrize(("of_q", "of_keys"), [((4,), (4,)), ((4,), (2,)), ((3, 4), (3, 2)), ((3, 4), (2,))])
def test_attention(device, rng, of_q, of_keys):
    q, k, v = normal(rng, *of_q, 5, 8), normal(rng, *of_keys, 7, 8), normal(rng, *of_keys, 7, 12)
    causal, keep, added = np.tri(5, 7, 2, bool), rng.random((4, 5, 7)) < 0.5, normal(rng, 7)
    keep[:, 0] = False
    for options, wanted in [
        ({}, attend(q, k, v, True)),
        ({"causal": True, "scale": 0.2}, attend(q, k, v, causal, 0.2)),
        ({"window": 2}, attend(q, k, v, causal & ~np.tri(5, 7, 0, bool))),
        ({"mask": keep}, attend(q, k, v, keep)),
        ({"mask": added}, attend(q, k, v, True, added=added)),
    ]:
        assert_near(orthant.attention(q, k, v, **options, device=device), wanted)


def test_attention_over_its_own_queries(device, rng):
    q, k = normal(rng, 2, 5, 8), normal(rng, 1, 7, 8)
    x = orthant.asarray(q, device=device, copy=True)
    assert orthant.attention(x, k, k, out=x) is x
    assert_near(x, attend(q, k, k, True))
    assert_near(orthant.attention(q[0], k[0], k[0], device=device), attend(q, k, k, True)[0])


def test_attention_refuses_heads_that_are_no_groups():
    with pytest.raises(ValueError, match="the stack of k"):
        orthant.attention(np.ones((2, 3, 1, 4)), np.ones((2, 1, 4)), np.ones((2, 1, 4)))


def test_quantised_bytes_are_ggufs(device, rng):
    codes = rng.integers(-127, 128, (3, 2, 32), np.int8)
    scales = rng.random((3, 2, 1)).astype(np.float16)
    blocks = np.concatenate([scales.view(np.uint8), codes.view(np.uint8)], -1)
    wanted, x = (scales.astype(np.float32) * codes).reshape(3, 64), normal(rng, 2, 5, 64)
    for data in (blocks, blocks.tobytes(), memoryview(blocks.tobytes())):
        w = orthant.quantized(data, "Q8_0", (3, 64), device=device)
        assert_same(w.dequantize(), wanted)
    assert (w.T.shape, w.device) == ((64, 3), device)
    assert type(x @ w.T) is np.ndarray
    assert_near(x @ w.T, x @ wanted.T)
    assert_near(w @ x[0, 0], wanted @ x[0, 0])
    assert (orthant.asarray(x, device=device) @ w.T).device == device
    assert_near(
        orthant.matmul(x, w.T, bias=[1, 2, 3], activation="relu"), np.maximum(x @ wanted.T + [1, 2, 3], 0)
    )


def test_quantize_comes_near(device, rng):
    weights, x = normal(rng, 2, 4, 256), normal(rng, 2, 3, 256)
    w = orthant.quantized(orthant.quantize(weights, "IQ4_NL"), "IQ4_NL", weights.shape, device=device)
    decoded = np.asarray(w.dequantize())
    assert np.linalg.norm(decoded - weights) < 0.1 * np.linalg.norm(weights)
    assert_near(x @ w.T, x @ decoded.mT)


def test_quantised_errors():
    w = orthant.quantized(bytes(34 * 32), "Q8_0", (32, 32))
    with pytest.raises(ValueError, match="one of Q8_0"):
        orthant.quantized(b"", "Q9", (0, 32))
    with pytest.raises(ValueError, match="takes 34 bytes"):
        orthant.quantized(bytes(33), "Q8_0", (1, 32))
    with pytest.raises(TypeError, match="float32"):
        np.ones(32) @ w.T
    with pytest.raises(NotImplementedError, match="sums across the rows"):
        np.ones(32, np.float32) @ w
