"""What this machine offers, and why something is missing."""

import ctypes
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from skerry.errors import UnavailableError
from skerry.schema.devices import KINDS, Device
from skerry.worker.backends.telemetry import import_silenced
from skerry.worker.machine.cores import allowed_cores, cpu_quota, processor_name, spell_cores


@dataclass(frozen=True)
class Offer:
    device: str
    available: bool
    detail: str  # What it is, or why it is missing.


def _cpus() -> list[str]:
    quota = f", under a quota of {limit:g}" if (limit := cpu_quota()) else ""
    return [f"{processor_name()}, cores {spell_cores(allowed_cores())}{quota}"]


def _opencl_devices() -> list[str]:
    return list(map(str, import_module("skerry.worker.backends.opencl.devices").find_devices()))


def _runtime(name: str) -> Any:
    try:
        return import_silenced(name)
    except ImportError:
        raise UnavailableError(f"{name} is not installed") from None


def _cuda_devices() -> list[str]:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise UnavailableError("NVIDIA's driver (libcuda) is not installed") from None
    count = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        raise UnavailableError("NVIDIA's driver finds no GPU")
    names = []
    for number in range(count.value):
        handle, name = ctypes.c_int(), ctypes.create_string_buffer(256)
        driver.cuDeviceGet(ctypes.byref(handle), number)
        driver.cuDeviceGetName(name, len(name), handle)
        names.append(name.value.decode(errors="replace"))
    has_torch = find_spec("torch") is not None  # Importing it would take seconds.
    if not (
        has_torch or "CUDAExecutionProvider" in _runtime("onnxruntime").get_available_providers()
    ):
        raise UnavailableError(
            f"{names[0]} is there, but nothing can use it. Install 'skerry[torch]' and, for "
            "ONNX files, onnxruntime-gpu in place of onnxruntime"
        )
    return names


def _openvino_devices(prefix: str, driver: str) -> list[str]:
    core = _runtime("openvino").Core()
    found = [name for name in core.available_devices if name.partition(".")[0] == prefix]
    if not found:
        raise UnavailableError(f"OpenVINO finds no {prefix}. It needs the hardware and {driver}")
    return [str(core.get_property(name, "FULL_DEVICE_NAME")) for name in found]


# Each lists the devices of its kind by number, or raises UnavailableError with the reason.
_FINDERS: dict[str, Callable[[], list[str]]] = {
    "cpu": _cpus,
    "opencl": _opencl_devices,
    "cuda": _cuda_devices,
    "intel-gpu": lambda: _openvino_devices("GPU", "Intel's compute runtime (intel-opencl-icd)"),
    "npu": lambda: _openvino_devices("NPU", "Intel's NPU driver")[:1],
}


def open_ahead(device: Device) -> None:
    """Make a GPU's context beside the imports. The driver makes only one at a time."""

    def open_context() -> None:
        with suppress(OSError):  # The job meets the same fault.
            driver = ctypes.CDLL("libcuda.so.1")
            if not driver.cuInit(0):
                driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), device.number)

    if device.kind == "cuda":
        threading.Thread(target=open_context, name="cuda", daemon=True).start()


def survey() -> list[Offer]:
    offers = []
    for kind in KINDS:
        try:
            found = _FINDERS[kind]()
        except UnavailableError as error:
            offers.append(Offer(kind, False, str(error)))
        else:
            offers += [Offer(str(Device(kind, n)), True, name) for n, name in enumerate(found)]
    return offers


def require_device(device: Device) -> str:
    """What the device is. Raises UnavailableError if it is missing: nothing falls back."""
    try:
        found = _FINDERS[device.kind]()
        if device.number >= len(found):
            raise UnavailableError(f"the last one here is {Device(device.kind, len(found) - 1)}")
    except UnavailableError as error:
        problem = str(error).rstrip(".")
        raise UnavailableError(f"there is no {device}: {problem}. See `skerry devices`.") from None
    return found[device.number]
