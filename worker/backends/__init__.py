"""The backends, by name.

Each is a folder here, found by the `CAPABILITIES` in its `__init__.py`, which loads no library.
Its `backend.py` has `create(context)`, and is imported when a graph first uses it.
"""

import pkgutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from skerry._internal.validation import quote, suggest
from skerry.errors import JobError, UnavailableError
from skerry.schema.devices import Device
from skerry.worker.graph.backend import Backend, Capabilities


@dataclass(frozen=True)
class Context:
    """The share of the machine that a compiled graph may use. A backend is created with one.

    Attributes:
        device: The device that the graph is compiled for.
        threads: How many threads a backend may compute on.
        cache: A folder for compiled models, or None if there is no writable one.
        libraries: The operator's libraries of custom layers, by backend.
        lower: Which ops may be compiled into a runtime: "none", "exact" or "all".
        options: The operator's options, by backend or provider. They outrank a network's own.
    """

    device: Device
    threads: int
    cache: Path | None
    libraries: Mapping[str, Sequence[str]] = field(default_factory=dict)
    lower: str = "exact"
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


class MissingBackendError(UnavailableError):
    """A backend's library is not installed on this machine."""


class Registration(NamedTuple):
    create: Callable[[Context], Backend]
    capabilities: Capabilities
    module: str = __name__  # The one that registered it.


def _built_in(name: str, capabilities: Capabilities) -> Registration:
    return Registration(partial(_create, name, capabilities.install), capabilities)


def _create(name: str, install: str, context: Context) -> Backend:
    try:
        backend: Backend = import_module(f"{__name__}.{name}.backend").create(context)
    except ImportError as error:
        raise MissingBackendError(
            f"the {name} backend cannot be loaded ({error}). Run: pip install {install}"
        ) from None
    return backend


def _find_built_in() -> dict[str, Registration]:
    folders = [module.name for module in pkgutil.iter_modules(__path__) if module.ispkg]
    stated = {n: getattr(import_module(f"{__name__}.{n}"), "CAPABILITIES", None) for n in folders}
    return {name: _built_in(name, found) for name, found in stated.items() if found}


_BACKENDS = _find_built_in()
_UNSTATED = Capabilities()


def register_backend(
    name: str, create: Callable[[Context], Backend], capabilities: Capabilities | None = None
) -> None:
    """Make a plugin's backend known. Call it when the plugin is imported.

    Args:
        name: What a network's `backend`, a job's `islands` and a kernel's `on` call it.
        create: Makes the backend, once for each graph that uses it. A `Runtime` class will do.
        capabilities: What it can do. By default it runs only what is given to it by name, unless
            it takes the place of a backend, whose capabilities it then keeps.

    Example:
        >>> class Abacus(Runtime):
        ...     name = "abacus"
        ...     def read(self, file, network): ...
        >>> register_backend("abacus", Abacus)
    """
    module = sys._getframe(1).f_globals.get("__name__", "")
    _BACKENDS[name] = Registration(create, capabilities or capabilities_of(name), module)


def backend_names(can: Callable[[Capabilities], object] = lambda _: True) -> tuple[str, ...]:
    """Those that state what `can` asks for, the preferred first."""
    names = (name for name, backend in _BACKENDS.items() if can(backend.capabilities))
    return tuple(sorted(names, key=lambda name: capabilities_of(name).rank))


def capabilities_of(name: str) -> Capabilities:
    """A backend that is not known here, as a worker's plugin may not be, states nothing."""
    return _BACKENDS[name].capabilities if name in _BACKENDS else _UNSTATED


def backend_modules() -> dict[str, str]:
    """The module that registered each backend."""
    return {name: backend.module for name, backend in _BACKENDS.items()}


def check_backend(name: str) -> None:
    if name not in _BACKENDS:
        raise JobError(f"unknown backend {quote(name)}{suggest(name, backend_names())}")


def load_backend(name: str, context: Context) -> Backend:
    check_backend(name)
    backend = _BACKENDS[name].create(context)
    backend.capabilities = capabilities_of(name)
    return backend
