"""Imports users' own ops, kernels and backends. Only an operator names them, never a graph."""

import functools
import sys
from collections.abc import Iterable
from importlib import import_module, metadata
from pathlib import Path

from skerry.errors import SkerryError, UsageError, cause
from skerry.validation import quote

ENTRY_POINTS = "skerry.plugins"


def load_plugins(named: Iterable[str]) -> dict[str, str]:
    """Import the installed plugins and the named ones. Returns each one's version."""
    return _load_installed() | dict(map(_load, named))


@functools.cache
def _load_installed() -> dict[str, str]:
    versions = {}
    for entry in metadata.entry_points(group=ENTRY_POINTS):
        _import(entry.module)
        versions[entry.module] = entry.dist.version if entry.dist else ""
    return versions


def _load(plugin: str) -> tuple[str, str]:
    """A plugin is a module's name, which may be in the working folder, or a .py file's path."""
    folder, module = Path.cwd(), plugin
    if plugin.endswith(".py"):
        folder, module = Path(plugin).absolute().parent, Path(plugin).stem
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # Last, so that a user's celery.py shadows nothing.
    _import(module)
    found = getattr(sys.modules[module], "__file__", None)
    if plugin.endswith(".py") and not (found and Path(found).resolve() == Path(plugin).resolve()):
        raise UsageError(f"plugin {quote(plugin)}: another module has that name. Rename the file.")
    return module, str(getattr(sys.modules[module], "__version__", ""))


def _import(module: str) -> None:
    try:
        import_module(module)
    except Exception as error:
        kind = "" if isinstance(error, SkerryError) else f"{type(error).__name__}: "
        raise UsageError(f"cannot load the plugin {quote(module)}: {kind}{cause(error)}") from error
