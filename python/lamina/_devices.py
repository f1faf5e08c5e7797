"""Finding devices, and the NVRTC that CUDA needs."""

import contextlib
import ctypes
import functools
import os
import sys
from pathlib import Path

from lamina import _core
from lamina._held_plans import held_plans


@functools.cache
def _load_wheel_nvrtc() -> None:
    """The library prefers an NVRTC that is already loaded, and cannot see into site-packages."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    # A driver cannot load what a newer major version compiles, and old GPUs need an older one.
    for major in range(version.value // 1000, 11, -1):
        _load_from_a_wheel(f"libnvrtc.so.{major}")


def _load_from_a_wheel(name: str) -> None:
    with contextlib.suppress(OSError):
        ctypes.CDLL(name, os.RTLD_NOLOAD)
        return
    for folder in sys.path:
        for path in Path(folder).glob(f"nvidia/*/lib/{name}"):
            with contextlib.suppress(OSError):
                ctypes.CDLL(str(path))
                return


@functools.cache
def _open(name: str) -> _core.Device:
    if name.startswith("cuda"):
        _load_wheel_nvrtc()
    return _core.Device(name)


def get_device(name: str) -> _core.Device:
    if not isinstance(name, str):
        raise TypeError(f"device: expected a name such as 'cpu' or 'cuda:0', got {name!r}")
    return _open(name)


def devices() -> list[str]:
    """The names of the devices present, best first, such as ["cuda:0", "opencl:0", "cpu"]."""
    _load_wheel_nvrtc()
    return [device.name for device in _core.devices()]


def device_report() -> str:
    """Lines for people: each device found, and why each other back end is off."""
    _load_wheel_nvrtc()
    return _core.device_report()


def clear_plan_cache() -> None:
    """Releases the cached plans of every device, with their tables."""
    held_plans.release()
    _core.clear_plan_cache()
