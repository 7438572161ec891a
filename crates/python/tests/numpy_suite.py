"""A pytest plugin that runs NumPy's own tests of `numpy.linalg` with Orthant's functions in place of NumPy's.

    pytest --noconftest -p numpy_suite --device wgpu --pyargs numpy.linalg.tests.test_linalg

A test that calls none of them shows as skipped. Where Orthant refuses an input for one of the reasons in
`REFUSALS`, NumPy answers that one call, so that the test's other cases still run. If they pass, the test
shows as an expected failure with that reason.
"""

import functools
import re

import numpy as np
import pytest

import orthant

REFUSALS = {
    r"array type (float128|complex256|object) is unsupported": "no device has long doubles or Python objects",
    r"mode 'raw'": "qr's mode 'raw' is LAPACK's own storage",
}

# Tests whose outcome is a matter of rounding, and single cases of tests that have many.
SIX_DECIMALS = "it wants 6 decimals in single precision, which NumPy computes in double"
ROUNDING = {
    "TestLstsq::test_rcond": "it wants a singular value that is exactly 0 to be computed as over eps / 2",
    "TestQR::test_mode_all_but_economic": SIX_DECIMALS,
    "TestQR::test_stacked_inputs[float32-outer_size2-size2]": SIX_DECIMALS,
    "TestQR::test_stacked_inputs[complex64-outer_size2-size2]": SIX_DECIMALS,
}
ROUNDING_CASES = {("TestLstsq", "csingle"): SIX_DECIMALS}

calls = []


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where Orthant's functions run")
    parser.addoption("--every", type=int, default=1, help="take only every so many of the strided cases")


def stand_in(name, device):
    ours, theirs = getattr(orthant.linalg, name), getattr(np.linalg, name)

    @functools.wraps(ours)
    def call(*args, **kwargs):
        calls.append(None)
        try:
            # With no device, the CPU takes the same path as a user's call.
            return ours(*args, **kwargs, device=None if device == "cpu" else device)
        except (TypeError, NotImplementedError) as error:
            calls[-1] = next((why for text, why in REFUSALS.items() if re.search(text, str(error))), None)
            if calls[-1] is None:
                raise
        return theirs(*args, **kwargs)

    return call


def excusing(check):
    def check_case(case, do):
        try:
            check(case, do)
        except AssertionError:
            reason = ROUNDING_CASES.get((type(do.__self__).__name__, case.name.partition("_stride")[0]))
            if reason is None:
                raise
            calls.append(reason)

    return check_case


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: NumPy's own")
    config.addinivalue_line("markers", "thread_unsafe: NumPy's own")
    device = config.getoption("device")
    orthant.synchronize(device)
    for name in orthant.linalg.NUMPY_FUNCTIONS:
        setattr(np.linalg, name, stand_in(name, device))


def pytest_collection_modifyitems(config, items):
    cases = items[0].module.CASES
    strided = [case for case in cases if "strided" in case.tags]
    cases[:] = [case for case in cases if "strided" not in case.tags] + strided[:: config.getoption("every")]
    items[0].module.LinalgCase.check = excusing(items[0].module.LinalgCase.check)
    for item in items:
        if reason := ROUNDING.get(item.nodeid.partition("::")[2]):
            item.add_marker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=False))


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call():
    calls.clear()
    result = yield
    if not calls:
        pytest.skip("it calls none of Orthant's functions")
    if reasons := sorted(set(calls) - {None}):
        pytest.xfail("; ".join(reasons))
    return result
