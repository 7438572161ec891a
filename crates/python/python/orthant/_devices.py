"""Devices by name."""

import atexit
import ctypes
import functools
import os
import re
from typing import NamedTuple

from orthant import _native
from orthant._native import Device

CPU = Device("cpu", False)

# Closing a GPU would throw away its compiled kernels and its pools.
_open: dict[str, Device] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_native.before_fork, after_in_child=_native.after_fork)
atexit.register(_native.finish_releases)


class DeviceInfo(NamedTuple):
    """A device's name, and its hardware if it is available, or else the reason why it is not."""

    name: str
    available: bool
    description: str


@functools.cache
def load_nvrtc() -> None:
    """Loads the NVRTC of the `cuda` extra, which is on no library path, so that its name alone finds it."""
    from importlib import metadata  # It takes longer to import than the rest of the package.

    for name in ("nvidia-cuda-nvrtc", "nvidia-cuda-nvrtc-cu12"):
        for package in metadata.distributions(name=name):
            for file in package.files or ():
                if re.fullmatch(r"(lib)?nvrtc(-builtins)?(\.so[.\d]+|64[_\d]+\.dll)", file.name):
                    ctypes.CDLL(str(file.locate()))


@functools.cache
def _auto() -> str:
    load_nvrtc()
    return _open.setdefault("auto", Device("auto", True)).name


def open_device(name: str) -> Device:
    """The device of that name. One that was lost is opened again."""
    if name == "cpu":
        return CPU
    if not isinstance(name, str):
        raise TypeError(f"a device is a name such as 'cpu', 'cuda' or 'wgpu', not {name!r}")
    if name.startswith("cuda"):
        load_nvrtc()
    device = _open[name] = Device(_auto(), True) if name == "auto" else Device(name, False)
    return device


def devices() -> list[DeviceInfo]:
    """Every device of each backend, and one entry with the reason for a backend that has none."""
    load_nvrtc()
    return [DeviceInfo(*entry) for entry in _native.devices()]


def synchronize(device: str) -> None:
    """Waits until all the work that is queued on `device` is done."""
    open_device(device).synchronize()
