"""The Python side of DLPack's protocol."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from orthant import _memory, _native
from orthant._array import Array
from orthant._devices import CPU, open_device

# Values of `DLDeviceType`. Pinned memory is the host's, and managed memory is CUDA's.
_TYPES = {"cpu": 1, "cuda": 2, "wgpu": 15}
_BACKENDS = {1: "cpu", 2: "cuda", 3: "cpu", 13: "cuda"}
_LEGACY_STREAM, _NO_STREAM = 1, -1


def device_of(x: Array) -> tuple[int, int]:
    """For `__dlpack_device__`."""
    return _TYPES[x.device.partition(":")[0]], x._device.index


def export(
    x: Array,
    stream: int | None,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    """For `__dlpack__`."""
    moves = dl_device is not None and tuple(dl_device) != device_of(x)
    if moves and (copy is False or tuple(dl_device or ()) != (_TYPES["cpu"], 0)):
        raise BufferError(f"an array on {x.device} can go to another device only as a copy on the CPU")
    if moves or copy:
        x = _memory.copy(x, device=CPU if moves else None)
    if device_of(x)[0] != _TYPES["cuda"]:
        if stream not in (None, _NO_STREAM):
            raise ValueError(f"an array on {x.device} has no stream")
        stream = None
    elif stream is None:
        stream = _LEGACY_STREAM
    elif stream == _NO_STREAM:
        stream = None
    elif stream < _LEGACY_STREAM:
        raise ValueError(f"{stream} is no CUDA stream in DLPack, where the legacy default stream is 1")
    return _native.to_dlpack(x, stream, max_version is not None and max_version[0] >= 1, moves or bool(copy))


def borrow(x: Any) -> Array:
    """Another library's array with no copy. Orthant's later work follows what is queued on it."""
    if getattr(x, "requires_grad", False):
        raise ValueError(
            "the tensor requires a gradient, which Orthant doesn't compute; pass tensor.detach()"
        )
    kind, index = x.__dlpack_device__()
    if kind not in _BACKENDS:
        raise BufferError(f"only arrays on the CPU and on CUDA can be shared, not on device type {kind!r}")
    device = CPU if _BACKENDS[kind] == "cpu" else open_device(f"cuda:{index}")
    stream = None if device is CPU else device.stream
    try:
        capsule = x.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        # The protocol's way to meet a producer from before version 1.0.
        capsule = x.__dlpack__(stream=stream)
    return _memory.adopt(_native.from_dlpack(capsule, device))


def consumer_of(x: Any) -> Callable[[Array], Any] | None:
    """The `from_dlpack` of the library that `x` is from."""
    if hasattr(x, "__array_namespace__"):
        modules = [x.__array_namespace__()]
    else:
        modules = [sys.modules.get(base.__module__.partition(".")[0]) for base in type(x).__mro__]
    return next((module.from_dlpack for module in modules if hasattr(module, "from_dlpack")), None)
