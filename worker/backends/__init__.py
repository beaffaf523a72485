"""The backends, by name. Each is one module or folder, and loads its library on first use."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from skerry._internal.validation import quote, suggest
from skerry.errors import JobError, UnavailableError
from skerry.schema.devices import Device
from skerry.worker.graph.backend import Backend

RUNTIMES = ("openvino", "onnxruntime")  # The built-in backends that run networks, fastest first.


@dataclass(frozen=True)
class Context:
    """The share of the machine that a compiled graph may use."""

    device: Device
    threads: int
    cache: Path | None
    libraries: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Custom layers.
    lower: str = "exact"  # As in `Target`.
    # The operator's options for each backend or provider. They outrank a network's own.
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    fast_decoding: bool = False  # Whether a device may be given pictures that are still encoded.


Factory = Callable[[Context], Backend]


class MissingBackendError(UnavailableError):
    """A backend's library is not installed on this machine."""


def _built_in(name: str, package: str) -> Factory:
    def create(context: Context) -> Backend:
        try:
            backend: Backend = import_module(f"{__name__}.{name}").create(context)
        except ImportError as error:
            raise MissingBackendError(
                f"the {name} backend cannot be loaded ({error}). Run: pip install {package}"
            ) from None
        return backend

    return create


_BACKENDS = {
    "cpu": _built_in("cpu", "opencv-python-headless"),
    "opencl": _built_in("opencl", "opencv-python-headless"),
    "openvino": _built_in("openvino", "openvino"),
    "onnxruntime": _built_in("onnxruntime", "onnxruntime"),
    "torch": _built_in("torch", "'skerry[torch]'"),
}
BACKEND_MODULES = dict.fromkeys(_BACKENDS, __name__)  # The module that registered each.


def register_backend(name: str, create: Factory) -> None:
    """Make a plugin's backend known. `create` is called for each graph that uses it."""
    _BACKENDS[name] = create
    BACKEND_MODULES[name] = sys._getframe(1).f_globals.get("__name__", "")


def check_backend(name: str) -> None:
    if name not in _BACKENDS:
        raise JobError(f"unknown backend {quote(name)}{suggest(name, _BACKENDS)}")


def load_backend(name: str, context: Context) -> Backend:
    check_backend(name)
    return _BACKENDS[name](context)
