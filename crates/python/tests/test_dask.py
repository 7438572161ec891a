import os
import signal
import time

import numpy as np
import pytest

import orthant
from helpers import assert_near, well_conditioned

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
example = pytest.importorskip("dask_least_squares")


def local_cluster(**options):
    return distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", **options
    )


@pytest.fixture(scope="module")
def client():
    with local_cluster() as cluster, distributed.Client(cluster) as client:
        yield client


def blocks(a, chunks, device):
    return da.from_array(a, chunks).map_blocks(orthant.asarray, device=device)


def computed(device, *arrays):
    results = da.compute(*arrays)
    assert {(type(x), x.device) for x in results} == {(orthant.Array, device)}
    return [np.asarray(x) for x in results]


def test_products(client, device, rng):
    a, b = rng.standard_normal((30, 20)), rng.standard_normal((20, 10))
    x, y = blocks(a, (16, 8), device), blocks(b, (8, 6), device)
    for got in computed(device, x @ y, x.dot(y), (y.T @ x.T).T):
        assert_near(got, a @ b)


def test_tsqr_and_svd(client, device, rng):
    a = well_conditioned(rng, 90, 5)
    x = blocks(a, (12, 5), device)
    q, r, u, s, vh = computed(device, *da.linalg.tsqr(x), *da.linalg.svd(x))
    assert_near(q @ r, a)
    assert_near(q.T @ q, np.eye(5))
    assert_near(s, np.linalg.svdvals(a))
    assert_near((u * s) @ vh, a)


def test_lstsq(client, device, rng):
    a, b = well_conditioned(rng, 90, 5), rng.standard_normal(90)
    results = da.compute(*da.linalg.lstsq(blocks(a, (30, 5), device), blocks(b, 30, device)))
    for got, wanted in zip(results, np.linalg.lstsq(a, b), strict=True):
        assert_near(got, wanted, dtype=np.float64)


def test_each_worker_has_its_own_device(gpu, rng):
    a = rng.standard_normal((8, 8))
    with local_cluster() as cluster, distributed.Client(cluster) as client:
        first, second = client.nthreads()
        for worker, name in (first, "cpu"), (second, gpu):
            client.run(lambda name=name: os.environ.update(ORTHANT_DEVICE=name), workers=[worker])
        left, right = (
            client.submit(orthant.asarray, a, device="auto", workers=[w], pure=False) for w in (first, second)
        )
        for worker, name in (first, "cpu"), (second, gpu):
            outcome = client.submit(
                lambda x, y: ((x @ y).device, np.asarray(x @ y)), left, right, workers=[worker], pure=False
            )
            assert outcome.result()[0] == name
            assert_near(outcome.result()[1], a @ a)


def test_the_example_outlives_a_worker():
    weights, count, rows, limit = np.array([1.0, -2.0, 0.5]), 256, 65_536, 400e6
    whole = example.observations(weights, count, rows, "cpu")
    assert whole.nbytes > limit
    with local_cluster(memory_limit=limit) as cluster, distributed.Client(cluster) as client:
        victim, pid = next(iter(client.run(os.getpid).items()))
        triangle = client.compute(da.linalg.tsqr(whole)[1])
        while len(client.has_what()[victim]) < 8:
            assert not triangle.done()
            time.sleep(0.01)
        os.kill(pid, signal.SIGKILL)
        assert not triangle.done()
        x, residual = example.solve(triangle.result(timeout=600))
        assert victim not in client.nthreads()

    # The normal equations of the same rows, which are well conditioned.
    gram = np.zeros((4, 4))
    for index in range(count):
        block = np.random.default_rng(index).standard_normal((rows, 4))
        block[:, -1] *= example.NOISE
        gram += block.T @ block
    error = np.linalg.solve(gram[:3, :3], gram[:3, 3])
    assert_near(x, weights + error)
    assert residual == pytest.approx(np.sqrt(gram[3, 3] - gram[3, :3] @ error), rel=1e-10)
