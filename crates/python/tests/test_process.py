"""Threads, signals, forks, imports and the choice of a device."""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import orthant
from helpers import assert_near, run_program, well_conditioned

posix = pytest.mark.skipif(os.name != "posix", reason="it needs fork and signals")


def test_the_gil_is_released(rng):
    a, ticks, is_done = well_conditioned(rng, 300, 300), [0], False

    def tick():
        while not is_done:
            ticks[0] += 1
            time.sleep(1e-4)

    # So long an interval takes the GIL from no thread that doesn't give it up.
    interval, thread = sys.getswitchinterval(), threading.Thread(target=tick)
    sys.setswitchinterval(1000)
    try:
        thread.start()
        before = ticks[0]
        for _ in range(20):
            orthant.linalg.solve(a, a[0])
            if ticks[0] > before:
                break
        assert ticks[0] > before
    finally:
        is_done = True
        sys.setswitchinterval(interval)
        thread.join()


def test_threads_share_a_device_and_factors(device, rng):
    a, sides = well_conditioned(rng, 20, 20), rng.standard_normal((24, 20))
    lu = orthant.linalg.LU(a, device=device)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda b: lu.solve(b) + orthant.linalg.solve(a, b, device=device), sides))
    assert_near(results, 2 * np.linalg.solve(a, sides.T).T)


@posix
@pytest.mark.parametrize("wait", ["orthant.synchronize(device)", "orthant.linalg.cholesky(out[:2, :2])"])
def test_ctrl_c_interrupts_a_wait(gpu, wait):
    program = f"""
        import os, signal, sys, threading, time, numpy as np, orthant, pytest
        device = sys.argv[1]
        def timed(call):
            started = time.perf_counter()
            call()
            return time.perf_counter() - started
        def wait():
            {wait}
        def queue(count):
            for _ in range(count):
                orthant.matmul(x, x, out=out)

        # Lavapipe blocks a submission until the last is done, so all the work must fit in one.
        for n in (int(128 * 2 ** (i / 2)) for i in range(16)):
            x = orthant.asarray(np.eye(n, dtype=np.float32), device=device)
            out = x @ x
            wait()
            each = min(timed(lambda: (queue(1), wait())) for _ in range(2))
            if each > 0.01:
                break
        queue(1 + int(0.25 / each))
        threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
        pytest.raises(KeyboardInterrupt, wait)
        assert timed(lambda: orthant.synchronize(device)) > 0.02, "the work was over by then"
        assert float(out.sum()) == n
    """
    run_program(program, gpu)


@posix
def test_the_cpu_works_after_a_fork_from_busy_threads():
    run_program("""
        import os, signal, threading, numpy as np, orthant, pytest
        from concurrent.futures import ThreadPoolExecutor
        x = orthant.asarray(np.eye(200)) * 2
        w = orthant.quantized(orthant.quantize(np.full(32, 127), "Q8_0"), "Q8_0", (1, 32))
        lu = orthant.linalg.LU(x[:2, :2])
        def work(_):
            return float((x @ x).sum())
        def busy():
            while not done.is_set():
                work(0)
        done = threading.Event()
        threads = [threading.Thread(target=busy) for _ in range(2)]
        for thread in threads:
            thread.start()
        try:
            for _ in range(5):
                if not os.fork():
                    try:
                        signal.alarm(60)
                        assert list(ThreadPoolExecutor(3).map(work, range(6))) == [800] * 6
                        assert np.ones(32, np.float32) @ w.T == 127 * 32
                        with pytest.raises(orthant.DeviceError, match="forked"):
                            lu.inv()
                        os._exit(0)
                    finally:
                        os._exit(1)
                assert os.wait()[1] == 0
        finally:
            done.set()
    """)


@posix
def test_a_gpu_raises_after_a_fork_unless_the_child_is_first(gpu):
    program = """
        import os, signal, sys, numpy as np, orthant, pytest
        device = sys.argv[1]
        if not os.fork():
            signal.alarm(60)
            sys.exit(float(orthant.asarray([2.0], "float32", device=device).sum()) != 2)
        assert os.wait()[1] == 0

        x = orthant.asarray([2.0], "float32", device=device) + 1
        if not os.fork():
            signal.alarm(60)
            for use in (x.sum, x.item, lambda: orthant.synchronize(device), orthant.devices):
                with pytest.raises(orthant.DeviceError, match="forked.*spawn"):
                    use()
            del x
            os._exit(orthant.linalg.inv([[2.0]]).item() != 0.5)
        assert os.wait()[1] == 0
        assert float(x) == 3
    """
    run_program(program, gpu)


def test_importing_loads_little_and_starts_nothing():
    run_program("""
        import os, sys, numpy
        tasks = lambda: os.listdir("/proc/self/task") if sys.platform == "linux" else []
        modules, threads = set(sys.modules), tasks()
        import orthant
        added = {name.partition(".")[0] for name in set(sys.modules) - modules}
        assert added <= {"orthant", "numpy", "atexit", "__future__"}, added
        assert tasks() == threads
    """)


def test_auto_follows_the_variable(device):
    program = "import sys, orthant; assert orthant.asarray([True], device='auto').device == sys.argv[1]"
    run_program(program, device, env={**os.environ, "ORTHANT_DEVICE": device})


def test_devices_say_why_they_are_missing():
    listed = orthant.devices()
    assert {info.name for info in listed} >= {"cpu", "cuda", "wgpu"}
    assert listed[0].available
    with pytest.raises(orthant.DeviceError, match="cuda:99"):
        orthant.asarray([1.0], device="cuda:99")
    with pytest.raises(ValueError, match="must be auto, cpu"):
        orthant.linalg.inv([[1.0]], device="tpu")
    with pytest.raises(TypeError, match="a device is a name"):
        orthant.synchronize(0)
