"""Other libraries' arrays. A library or a GPU that is missing shows as skipped."""

import gc
import importlib
import os
import weakref

import numpy as np
import pytest

import orthant
from conftest import require
from helpers import assert_near, assert_same, well_conditioned

# JAX would take most of the GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


class Producer:
    """An array of an unknown library."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


@pytest.mark.parametrize(
    "key", [..., (slice(None, None, -1), slice(1, None, 2)), slice(0, 0), (1, 2, ...)], ids=str
)
@pytest.mark.parametrize("producer", [Producer, OldProducer])
def test_memory_is_shared_both_ways(key, producer):
    a = np.arange(12.0).reshape(3, 4)[key]
    back = np.from_dlpack(orthant.asarray(producer(a)))
    assert_same(back, a)
    assert np.shares_memory(back, a) == bool(a.size)
    assert back.flags.writeable == (producer is Producer) or not a.size


def test_memory_lives_as_long_as_its_last_user():
    a = np.ones(3)
    alive, x = weakref.ref(a), orthant.asarray(Producer(a))
    back, unused = np.from_dlpack(OldProducer(x)), x.__dlpack__(max_version=(1, 0))
    del a, x, unused
    gc.collect()
    assert alive() is not None
    del back
    assert alive() is None


def test_a_refused_tensor_is_given_back():
    a = np.ones(3, np.int32)
    alive = weakref.ref(a)
    with pytest.raises(TypeError, match="int32 is unsupported"):
        orthant.asarray(Producer(a))
    del a
    gc.collect()
    assert alive() is None


def test_the_options_of_an_export(device):
    a = np.arange(4.0)
    x = orthant.asarray(a, device=device)
    copied = np.from_dlpack(x, device="cpu", copy=True)
    assert_same(copied, a)
    assert not np.shares_memory(copied, a)
    if device != "cpu":
        with pytest.raises(BufferError):
            np.from_dlpack(x, device="cpu", copy=False)
    with pytest.raises(BufferError):
        (x > 0).__dlpack__()
    with pytest.raises(ValueError, match="stream"):
        x.__dlpack__(stream=0)


def test_read_only_memory_is_never_written():
    a = np.frombuffer(bytes(32)).reshape(2, 2)
    with pytest.raises(ValueError, match="read-only"):
        orthant.matmul(np.eye(2), np.eye(2), out=Producer(a))
    with pytest.raises(BufferError, match="read-only"):
        orthant.asarray(a).__dlpack__()


class Library:
    """How to make, read and locate another library's arrays on one device."""

    def __init__(self, name, device):
        self.module, self.device = pytest.importorskip(name), require(device)
        module = self.module
        if name == "torch":
            self.make = lambda a: module.tensor(a, device=device)
            self.read, self.address = lambda x: x.cpu().numpy(), lambda x: x.data_ptr()
        elif name == "cupy":
            self.make, self.read, self.address = module.asarray, module.asnumpy, lambda x: x.data.ptr
        else:
            self.make = lambda a: module.device_put(a, module.devices(device)[0])
            self.read, self.address = np.asarray, lambda x: x.unsafe_buffer_pointer()
        self.from_dlpack = importlib.import_module("jax.numpy" if name == "jax" else name).from_dlpack


@pytest.fixture(params=["torch-cpu", "jax-cpu", "torch-cuda", "cupy-cuda", "jax-cuda"])
def library(request):
    return Library(*request.param.split("-"))


def test_no_copies(library):
    theirs = library.make(np.ones((64, 64), np.float32))
    x = orthant.asarray(theirs)
    assert x.device == library.device
    # JAX's arrays are read-only, and JAX takes no capsule that can say so.
    if library.module.__name__ != "jax":
        assert library.address(library.from_dlpack(x)) == library.address(theirs)
    y = x + 1
    taken = library.from_dlpack(y)
    assert library.address(library.from_dlpack(y)) == library.address(taken)
    y += 1
    orthant.synchronize(library.device)
    assert_same(library.read(taken), np.full((64, 64), 3, np.float32))


def test_the_same_kind_comes_out(library, rng):
    a, b = well_conditioned(rng, 2, 3, 6, 6, dtype=np.float32), rng.standard_normal(6, np.float32)
    gram = a @ a.mT
    x, y = library.make(a), library.make(gram)
    for got, wanted in [
        (orthant.linalg.solve(x, b), np.linalg.solve(a, b)),
        (orthant.linalg.LU(x).solve(library.make(b)), np.linalg.solve(a, b)),
        (orthant.linalg.svd(x).S, np.linalg.svdvals(a)),
        (orthant.linalg.eigh(y).eigenvalues, np.linalg.eigvalsh(gram)),
        (orthant.linalg.cholesky(y, upper=True), np.linalg.cholesky(gram, upper=True)),
        (orthant.linalg.norm(x), np.linalg.norm(a)),
        (orthant.linalg.matrix_rank(x), np.full((2, 3), 6)),
        (orthant.linalg.inv(x[0, :0]), a[0, :0]),
        (orthant.linalg.inv(x, device="cpu"), np.linalg.inv(a)),
        (orthant.matmul(x[..., 1:, ::2], x.swapaxes(-1, -2)[..., :3, :]), a[..., 1:, ::2] @ a.mT[..., :3, :]),
    ]:
        assert (type(got), got.__dlpack_device__()) == (type(x), x.__dlpack_device__())
        assert_near(library.read(got), wanted, dtype=np.float32)


def test_out_is_written_unless_it_is_immutable(library):
    a, out = library.make(np.full((2, 2), 3, np.float32)), library.make(np.zeros((2, 2), np.float32))
    if library.module.__name__ == "jax":
        with pytest.raises(ValueError, match="read-only"):
            orthant.matmul(a, a, out=out)
    else:
        assert orthant.matmul(a, a, out=out) is out
        assert (library.read(out) == 18).all()


def test_a_gradient_is_a_clear_error():
    torch = pytest.importorskip("torch")
    weights = torch.nn.Parameter(torch.eye(2))
    with pytest.raises(ValueError, match=r"requires a gradient.*detach"):
        orthant.linalg.inv(weights)
    assert type(orthant.linalg.inv(weights.requires_grad_(False))) is torch.Tensor


@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_attention_on_pytorchs_bfloat16(name):
    torch = pytest.importorskip("torch")
    generator = torch.Generator().manual_seed(1)
    q, k, v = (
        torch.randn(3, 2, 40, 4, 64, generator=generator).to(require(name), torch.bfloat16).transpose(2, 3)
    )
    got = orthant.attention(q, k, v, causal=True)
    wanted = torch.nn.functional.scaled_dot_product_attention(
        q.double(), k.double(), v.double(), is_causal=True
    )
    assert got.dtype == torch.bfloat16
    # The weights and the output are each rounded to 8 bits.
    assert (got.double() - wanted).abs().max() <= 2 * 2.0**-8 * v.abs().max()
