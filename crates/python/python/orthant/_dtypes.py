"""The dtypes, which go by NumPy's names here, and their promotion."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from orthant._native import Device

# Those that can be factored, each with the dtype of its magnitudes.
FIELDS = {"float32": "float32", "float64": "float64"}
_HALVES = ("float16", "bfloat16")
FLOATS = (*_HALVES, *FIELDS)
EPSILON = {"float32": 2.0**-23, "float64": 2.0**-52}

# Reading a dtype's name takes NumPy microseconds.
_NAMES = {np.dtype(name): name for name in (*FLOATS, "bool") if name != "bfloat16"}


def name_of(dtype: DTypeLike) -> str:
    """The name of a dtype that an array can be converted to."""
    if isinstance(dtype, str) and dtype == "bfloat16":
        return dtype
    dtype = np.dtype(dtype)
    name = _NAMES.get(dtype) or dtype.name
    if name not in FLOATS and name != "bool":
        raise TypeError(f"array type {name} is unsupported in Orthant, which has {', '.join(FLOATS)}")
    return name


def numpy_dtype(name: str) -> np.dtype[Any]:
    """NumPy's dtype of that name."""
    if name == "bfloat16":
        import ml_dtypes  # NumPy has none of its own. The `bfloat16` extra brings this.

        name = ml_dtypes.bfloat16.__name__
    return np.dtype(name)


def _widest(fields: set[str]) -> str:
    return fields.pop() if len(fields) == 1 else _NAMES[np.result_type(*fields)]


def promote(names: Iterable[str], device: Device) -> str:
    """The float that holds all of `names`. With no float among them, it is the widest that the device has."""
    floats = set(names).intersection(FLOATS)
    if not floats:
        return "float64" if device.has_float64 else "float32"
    if len(floats) == 1:
        return floats.pop()
    return _widest({name if name in FIELDS else "float32" for name in floats})


def common_field(names: Iterable[str]) -> str:
    """The dtype that `numpy.linalg` gives for such arrays."""
    fields = {name if name in FLOATS else "float64" for name in names}
    for name in fields.difference(FIELDS):
        raise TypeError(f"array type {name} is unsupported in linalg")
    return _widest(fields)


def can_mix(name: str, other: str) -> bool:
    """Whether a product takes the two together with no conversion."""
    return name == other or {name, other} <= {*_HALVES, "float32"}
