"""CUDA on the backend's mock driver, whose memory is the host's, and which names each call on stderr."""

import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from helpers import run_program

SOURCE = Path(__file__).parents[2] / "cuda/tests/mock_driver/library.rs"


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """Variables under which the mock is the driver, and nothing says where NVRTC is."""
    if sys.platform != "linux" or not shutil.which("rustc") or not SOURCE.exists():
        pytest.skip("the mock needs Linux, rustc and the repository")
    folder = tmp_path_factory.mktemp("mock")
    subprocess.run(
        ["rustc", "--edition=2024", "--crate-type=cdylib", "-o", folder / "libcuda.so", SOURCE], check=True
    )
    return {**os.environ, "LD_LIBRARY_PATH": str(folder), "ORTHANT_CACHE_DIR": str(folder / "cache")}


@pytest.fixture
def whole_machine(machine, tmp_path):
    (tmp_path / "libnvrtc.so").symlink_to(Path(machine["LD_LIBRARY_PATH"], "libcuda.so"))
    return {**machine, "LD_LIBRARY_PATH": f"{machine['LD_LIBRARY_PATH']}:{tmp_path}"}


def test_the_extras_nvrtc_is_found_and_compiles(machine):
    if not list(metadata.distributions(name="nvidia-cuda-nvrtc")):
        pytest.skip("the cuda extra is not installed")
    # The mock can't load real machine code, so the call ends there.
    program = """
        import orthant, pytest
        with pytest.raises(orthant.DeviceError, match="cuModuleLoadData"):
            orthant.asarray([1.0], device="cuda").astype("float32")
    """
    run_program(program, env={**machine, "MOCK_FAULT": "cuModuleLoadData:719"})


def test_each_hand_over_orders_the_streams(whole_machine):
    program = """
        import sys, numpy as np, orthant
        class Producer:
            def __init__(self, array):
                self.array, self.__dlpack_device__ = array, array.__dlpack_device__
            def __dlpack__(self, stream, **options):
                assert stream == 1, "the mock's own stream"
                return self.array.__dlpack__(stream=stream, **options)
        def step(name):
            print("step", name, file=sys.stderr, flush=True)

        x = orthant.asarray(np.arange(6.0).reshape(2, 3), device="cuda:1")
        assert x.__dlpack_device__() == (2, 1)
        borrowed = orthant.asarray(Producer(x[1]))
        assert (borrowed.device, np.asarray(borrowed).tolist()) == ("cuda:1", [3, 4, 5])
        step("lend")
        legacy, other = x.__dlpack__(), x.__dlpack__(stream=77)
        step("legacy")
        del legacy
        step("rest")
        del x, other, borrowed
    """
    steps = [step.split() for step in run_program(program, env=whole_machine).stderr.split("step ")[1:]]
    ordering = ("cuStreamWaitEvent", "cuEventSynchronize", "cuCtxSynchronize", "cuMemFreeAsync")
    lend, legacy, rest = ([call for call in step if call in ordering] for step in steps)
    assert lend == ["cuStreamWaitEvent"] * 2
    assert legacy == ["cuStreamWaitEvent"]
    assert rest == ["cuCtxSynchronize", "cuEventSynchronize", "cuStreamWaitEvent", "cuMemFreeAsync"]


def test_a_forked_child_never_calls_the_driver(whole_machine):
    program = """
        import os, sys, time, orthant, pytest
        x = orthant.asarray([1.0], device="cuda")
        capsule = x.__dlpack__(stream=77)
        x.__dlpack__(stream=77)
        time.sleep(0.5)
        print("fork", file=sys.stderr, flush=True)
        if not os.fork():
            with pytest.raises(orthant.DeviceError, match="forked"):
                x + 1
            del x, capsule
            sys.exit()
        os._exit(os.wait()[1] != 0)
    """
    assert "called" not in run_program(program, env=whole_machine).stderr.partition("fork\n")[2]
