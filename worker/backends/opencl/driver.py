"""Asks the OpenCL drivers through ctypes. As a script, it prints the devices as JSON."""

import ctypes
import json
import sys
from collections.abc import Callable
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p
from typing import NamedTuple

# In OpenCV's order. A machine may have two loaders, which find different drivers.
_LIBRARIES = {
    "darwin": ["/System/Library/Frameworks/OpenCL.framework/OpenCL"],
    "win32": ["OpenCL.dll"],
}.get(sys.platform, ["libOpenCL.so", "libOpenCL.so.1"])
_TYPES = {"GPU": 4, "ACCELERATOR": 8, "CPU": 2}
_DEVICE_NAME, _PLATFORM_NAME, _CONTEXT_DEVICES = 0x102B, 0x0902, 0x1081
_MOST = 64


class OpenClDevice(NamedTuple):
    name: str
    platform: str
    type: str
    place: int  # Among the devices of its type on all platforms, which is how OpenCV counts.

    def __str__(self) -> str:
        return f"{self.name} ({self.type}, {self.platform})"


def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(_LIBRARIES[0])
    except OSError:
        return ctypes.CDLL(_LIBRARIES[-1])


def devices_by_handle() -> dict[int, OpenClDevice]:
    try:
        library = _library()
    except OSError:
        return {}
    platforms = _handles(library.clGetPlatformIDs)
    found = {}
    for kind, bit in _TYPES.items():
        pairs = [
            (platform, handle)
            for platform in platforms
            for handle in _handles(library.clGetDeviceIDs, c_void_p(platform), c_uint64(bit))
        ]
        for place, (platform, handle) in enumerate(pairs):
            name = _text(library.clGetDeviceInfo, handle, _DEVICE_NAME)
            maker = _text(library.clGetPlatformInfo, platform, _PLATFORM_NAME)
            found[handle] = OpenClDevice(name, maker, kind, place)
    return found


def device_of(context: int) -> OpenClDevice | None:
    """The first device of a `cl_context`."""
    handles = (c_void_p * _MOST)()
    _library().clGetContextInfo(
        c_void_p(context), _CONTEXT_DEVICES, c_size_t(ctypes.sizeof(handles)), handles, None
    )
    return devices_by_handle().get(handles[0] or 0)


def _handles(ask: Callable[..., int], *about: object) -> list[int]:
    handles, count = (c_void_p * _MOST)(), c_uint()
    failed = ask(*about, _MOST, handles, byref(count))
    return [] if failed else [handle for handle in handles[: count.value] if handle]


def _text(ask: Callable[..., int], handle: int, field: int) -> str:
    text = ctypes.create_string_buffer(1024)
    ask(c_void_p(handle), field, c_size_t(len(text)), text, None)
    return text.value.decode(errors="replace").strip()


if __name__ == "__main__":
    sys.stdout.write(f"\n{json.dumps(list(devices_by_handle().values()))}\n")
