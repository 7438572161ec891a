import subprocess
import sys
import textwrap

import numpy as np


def assert_near(got, wanted, scale=None, dtype=None):
    """The same shape, and values within 100 roundings of the largest finite one."""
    got, wanted = np.asarray(got), np.asarray(wanted)
    assert got.shape == wanted.shape
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0) if scale is None else scale
    np.testing.assert_allclose(
        got, wanted, rtol=0, atol=100 * float(np.finfo(dtype or got.dtype).eps) * scale
    )


def assert_same(got, wanted):
    np.testing.assert_array_equal(np.asarray(got), wanted, strict=True)


def well_conditioned(rng, *shape, dtype=np.float64):
    return (rng.standard_normal(shape) + 3 * np.sqrt(max(shape[-2:])) * np.eye(*shape[-2:])).astype(dtype)


def run_program(source, *arguments, env=None):
    """Runs Python in a new process, which must neither fail nor hang."""
    command = [sys.executable, "-c", textwrap.dedent(source), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=env)
    assert done.returncode == 0, done.stderr[-3000:]
    return done
