"""A test that takes `device` runs on each backend, and shows as skipped on one that the machine lacks.

`ORTHANT_TEST_REQUIRE=wgpu,cuda` makes a missing backend a failure.
"""

import os

import numpy as np
import pytest

import orthant

BACKENDS = ("cpu", "wgpu", "cuda")


def require(name):
    try:
        orthant.synchronize(name)
    except orthant.DeviceError as error:
        if name in os.environ.get("ORTHANT_TEST_REQUIRE", "").split(","):
            raise
        pytest.skip(str(error))
    return name


@pytest.fixture(params=BACKENDS)
def device(request):
    return require(request.param)


@pytest.fixture(params=BACKENDS[1:])
def gpu(request):
    return require(request.param)


@pytest.fixture
def cuda():
    return require("cuda")


@pytest.fixture
def rng():
    return np.random.default_rng(1)
