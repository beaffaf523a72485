"""Imports users' own ops, kernels and backends. Only an operator names them, never a graph."""

import functools
import hashlib
import sys
from collections.abc import Iterable
from importlib import import_module, metadata
from pathlib import Path

from skerry.errors import SkerryError, UsageError, cause
from skerry.validation import quote

ENTRY_POINTS = "skerry.plugins"


def load_plugins(named: Iterable[str]) -> dict[str, str]:
    """Import the installed plugins and the named ones. Returns each one's version, or its hash."""
    return _load_installed() | dict(map(_load, named))


@functools.cache
def _load_installed() -> dict[str, str]:
    versions = {}
    for entry in metadata.entry_points(group=ENTRY_POINTS):
        _import(entry.module)
        versions[entry.module] = entry.dist.version if entry.dist else _hash(entry.module)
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
    return module, str(getattr(sys.modules[module], "__version__", "") or _hash(module))


@functools.cache  # The file may be edited later, while this process runs what it imported.
def _hash(module: str) -> str:
    """Of a module's file, or of all the Python files of a package."""
    loaded = sys.modules[module]
    files = [file for top in getattr(loaded, "__path__", ()) for file in Path(top).rglob("*.py")]
    digest = hashlib.sha256()
    for file in sorted(files) or [Path(getattr(loaded, "__file__", None) or "")]:
        if file.is_file():
            digest.update(hashlib.sha256(file.read_bytes()).digest())
    return f"sha256:{digest.hexdigest()}"


def _import(module: str) -> None:
    try:
        import_module(module)
    except Exception as error:
        kind = "" if isinstance(error, SkerryError) else f"{type(error).__name__}: "
        raise UsageError(f"cannot load the plugin {quote(module)}: {kind}{cause(error)}") from error
