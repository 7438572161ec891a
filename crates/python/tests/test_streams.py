"""The order of work between CUDA streams. Each test holds one stream back, so that a missing wait shows."""

import time

import numpy as np
import pytest

import orthant
from helpers import run_program

N = 512
# About 100 ms.
CYCLES = 200_000_000


@pytest.fixture(params=["default", "side"])
def torch(request, cuda):
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream() if request.param == "side" else None):
        # Compiling or loading a kernel would outlast any delay.
        ones = torch.ones(N, N, device="cuda")
        assert (orthant.matmul(ones.clone().fill_(1), ones) == N).all()
        torch.cuda._sleep(1)
        yield torch
    torch.cuda.synchronize()


@pytest.fixture
def delay(cuda):
    """Queues a tenth of a second or more on Orthant's stream."""
    x = orthant.asarray(np.zeros((4096, 4096)), device=cuda)
    out = x @ x
    orthant.synchronize(cuda)
    return lambda: [orthant.matmul(x, x, out=out) for _ in range(50)]


def test_orthant_waits_for_its_input(torch):
    a = torch.zeros(N, N, device="cuda")
    torch.cuda._sleep(CYCLES)
    a.fill_(2)
    product = orthant.matmul(a, a)
    assert not torch.cuda.current_stream().query(), "the host waited"
    assert (product == 4 * N).all()


def test_pytorch_waits_for_the_result(torch, delay):
    a, out = torch.full((N, N), 3.0, device="cuda"), torch.zeros(N, N, device="cuda")
    delay()
    product = orthant.matmul(a, a)
    assert not torch.cuda.current_stream().query(), "the host waited"
    assert (product == 9 * N).all()
    delay()
    orthant.matmul(a, a, out=out)
    a.zero_()
    assert (out == 9 * N).all()


def test_an_input_is_held_until_it_has_been_read(torch, delay):
    delay()
    x = orthant.asarray(torch.full((N, N), 5.0, device="cuda"))
    product = x @ x
    del x
    others = [torch.zeros(N, N, device="cuda") for _ in range(8)]
    assert (np.asarray(product) == 25 * N).all()
    del others


def test_a_result_is_held_until_it_has_been_read(torch):
    seven, zero = (orthant.asarray(np.full((N, N), value, np.float32), device="cuda") for value in (7, 0))
    product = torch.from_dlpack(seven @ seven)
    torch.cuda._sleep(CYCLES)
    copied = product.clone()
    del product
    others = [zero @ zero for _ in range(8)]
    assert (copied == 49 * N).all()
    del others


def test_inputs_are_given_back(torch):
    def settles_at(most):
        deadline = time.monotonic() + 10
        while torch.cuda.memory_allocated() > most and time.monotonic() < deadline:
            time.sleep(0.01)
        return torch.cuda.memory_allocated() <= most

    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    torch.cuda._sleep(CYCLES)
    for _ in range(300):
        orthant.matmul(torch.ones(N, N, device="cuda"), torch.ones(N, N, device="cuda"))
    assert torch.cuda.max_memory_allocated() < before + 32 * 4 * N * N
    assert settles_at(before)


def test_cupys_stream_may_be_gone_before_the_result(cuda, delay):
    cupy = pytest.importorskip("cupy")
    for value in (1, 2):
        with cupy.cuda.Stream(non_blocking=True):
            a = cupy.full((N, N), value, cupy.float32)
            delay()
            product = orthant.matmul(a, a)
            assert (product == value * value * N).all()
        del product
    orthant.synchronize(cuda)


def test_jax_is_in_order(cuda, delay):
    jnp = pytest.importorskip("jax.numpy")
    for value in (1, 2, 3):
        delay()
        product = orthant.matmul(jnp.full((N, N), value, jnp.float32), jnp.ones((N, N), jnp.float32))
        assert (product == value * N).all()


def test_python_exits_with_work_queued(cuda):
    pytest.importorskip("torch")
    run_program("""
        import orthant, torch
        a = torch.ones(4096, 4096, device="cuda")
        with torch.cuda.stream(torch.cuda.Stream()):
            kept = [orthant.matmul(a + 1, a) for _ in range(8)]
        x = orthant.asarray(a)
    """)
