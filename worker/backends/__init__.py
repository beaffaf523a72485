"""The backends, by name. Each is one module or folder, and loads its library on first use."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from skerry.errors import JobError, UnavailableError
from skerry.validation import quote, suggest
from skerry.worker.graph.backend import Backend

# The module of each backend has a `create(context)`. Then comes the package that it needs.
_BACKENDS = {
    "cpu": ("skerry.worker.backends.cpu", "opencv-python-headless"),
    "openvino": ("skerry.worker.backends.openvino", "openvino"),
    "onnxruntime": ("skerry.worker.backends.onnxruntime", "onnxruntime"),
}
RUNTIMES = ("openvino", "onnxruntime")  # The backends that run networks, fastest first.


@dataclass(frozen=True)
class Context:
    """The share of the machine that a compiled graph may use."""

    device: str
    threads: int
    cache: Path | None


def check_runtime(name: str) -> None:
    if name not in RUNTIMES:
        raise JobError(f"unknown backend {quote(name)}{suggest(name, RUNTIMES)}")


def load_backend(name: str, context: Context) -> Backend:
    module, package = _BACKENDS[name]
    try:
        backend: Backend = import_module(module).create(context)
    except ImportError as error:
        raise UnavailableError(
            f"the {name} backend cannot be loaded ({error}). Run: pip install {package}"
        ) from None
    return backend
