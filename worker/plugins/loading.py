"""Imports users' own ops, kernels and backends. Only an operator names them, never a graph."""

import functools
import hashlib
import json
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import import_module, invalidate_caches, metadata
from pathlib import Path

from skerry._internal.validation import quote
from skerry.errors import SkerryError, UsageError, cause
from skerry.worker.graph.ir.tracebacks import explain_failure
from skerry.worker.plugins import sources

ENTRY_POINTS = "skerry.plugins"
FAILURES: list[UsageError] = []  # Met while loading the functions that a parent process packed.


@dataclass(frozen=True)
class Plugin:
    version: str  # As rows show it: its own, or else the hash of its code.
    modules: Mapping[str, str]  # The digests of its modules, and of those that they import.


def load_plugins(named: Iterable[str]) -> dict[str, Plugin]:
    """Import the installed plugins and the named ones. Returns each by its module's name."""
    if FAILURES:
        raise FAILURES[0].with_traceback(None)
    return _load_installed() | dict(map(_load, named))


@functools.cache
def _load_installed() -> dict[str, Plugin]:
    return {
        entry.module: import_plugin(entry.module, entry.dist.version if entry.dist else "")
        for entry in metadata.entry_points(group=ENTRY_POINTS)
    }


def _load(plugin: str) -> tuple[str, Plugin]:
    """A plugin is a module's name, which may be in the working folder, or a .py file's path."""
    folder, module = Path.cwd(), plugin
    if plugin.endswith(".py"):
        folder, module = Path(plugin).absolute().parent, Path(plugin).stem
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # Last, so that a user's celery.py shadows nothing.
    loaded = import_plugin(module)
    found = getattr(sys.modules[module], "__file__", None)
    if plugin.endswith(".py") and not (found and Path(found).resolve() == Path(plugin).resolve()):
        raise UsageError(f"plugin {quote(plugin)}: another module has that name. Rename the file.")
    return module, loaded


@functools.cache
def import_plugin(module: str, version: str = "") -> Plugin:
    invalidate_caches()  # It may have been missing at an earlier try.
    sources.digests(module)  # First, so that an edit during the import shows as one.
    before = set(sys.modules)
    try:
        with sources.noting_data(module):
            imported = import_module(module)
    except Exception as error:
        problem = cause(error) if isinstance(error, SkerryError) else explain_failure(error)
        raise UsageError(f"cannot load the plugin {quote(module)}: {problem}") from error
    # Again, since it may have changed the search path, or computed the names of its imports.
    came = filter(sources.is_users, set(sys.modules) - before)
    modules = sources.digests(module, came)
    digest = hashlib.sha256(json.dumps(modules, sort_keys=True).encode()).hexdigest()
    return Plugin(
        version or str(getattr(imported, "__version__", "") or f"sha256:{digest}"), modules
    )
