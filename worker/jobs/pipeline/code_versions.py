"""Names the code that computes a job's rows: Skerry's, its libraries' and the operator's."""

import hashlib
import json
import os
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from skerry.worker.backends import Context, backend_modules, capabilities_of
from skerry.worker.backends.placement import backends_for_ops
from skerry.worker.graph.backend import CPU
from skerry.worker.graph.ir.catalog import built_in_ops
from skerry.worker.graph.ir.graph import IR
from skerry.worker.graph.ir.registry import find_op
from skerry.worker.graph.kernels import KERNEL_MODULES
from skerry.worker.plugins import sources
from skerry.worker.plugins.loading import Plugin

# The layers above the worker, which it cannot import. Every other folder counts, wherever it is.
_NEVER_COMPUTING = {"cli", "client", "scheduler", "__pycache__"}
# Each stands for its variants too, such as pillow-heif and onnxruntime-gpu.
PIXEL_LIBRARIES = ("av", "imagecodecs", "numpy", "opencv", "pillow", "simplejpeg", "tifffile")
_INSTALLED = re.compile(r"(([a-z0-9]+)[^-]*-.+)\.(?:dist|egg)-info")


def code_digest(
    graph: IR, backends: Iterable[str], context: Context, plugins: Mapping[str, Plugin]
) -> str:
    """Of all the code and operator's options that take part when the graph runs.

    `backends` are those of its networks and pinned islands. No runtime is loaded for this.
    """
    used = {CPU, *backends_for_ops(context.device), *backends}
    wanted = set(PIXEL_LIBRARIES).union(*(capabilities_of(b).distributions or (b,) for b in used))
    parts = [
        _source_digest(),
        [release for family, release in _installed() if family in wanted],
        _options(context.options, used),
        {name: list(map(_library, context.libraries.get(name, ()))) for name in used},
        _users_code(graph, used, plugins),
    ]
    return f"sha256:{hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]}"


def note_code(context: Context) -> None:
    """Look at the code as a process starts, since an upgrade does not change what it runs."""
    _source_digest()
    _installed()
    for name in chain.from_iterable(context.libraries.values()):
        if "/" in name:
            _library(name)


@cache
def _source_digest() -> str:
    root = str(Path(__file__).parents[__name__.count(".") - 1])  # The package's folder.
    digest = hashlib.sha256()
    for folder, folders, files in os.walk(root, followlinks=True):
        left_out = _NEVER_COMPUTING if folder == root else {"__pycache__"}
        folders[:] = sorted(set(folders) - left_out)
        for name in sorted(name for name in files if not name.startswith(".")):
            with open(f"{folder}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
                content = file.read()
            digest.update(os.fsencode(f"{folder[len(root) :]}/{name} {len(content)} ") + content)
    return digest.hexdigest()


@cache
def _installed() -> list[tuple[str, str]]:
    """The first word of each installed distribution's name, and its whole name and version.

    They come from folders' names, since `importlib.metadata` takes milliseconds for each version.
    """
    found = set()
    for folder in sys.path:
        with suppress(OSError):
            names = map(str.lower, os.listdir(folder))  # noqa: PTH208
            found |= {(match[2], match[1]) for match in map(_INSTALLED.fullmatch, names) if match}
    return sorted(found)


def _options(options: Mapping[str, Any], used: Collection[str]) -> dict[str, Any]:
    """A key that is no backend's name is that of a provider."""
    providers = any(capabilities_of(name).providers for name in used)
    return {
        name: chosen
        for name, chosen in options.items()
        if name in used or (providers and name not in backend_modules())
    }


def _library(name: str) -> str:
    """A bare name is found by the system's loader, which has done so by the time that rows come."""
    if "/" not in name:
        with suppress(OSError):
            mapped = Path("/proc/self/maps").read_text(errors="surrogateescape").splitlines()
            paths = (Path(line.split(maxsplit=5)[-1]) for line in mapped)
            name = next((str(path) for path in paths if path.name.startswith(name)), name)
    return sources.watched_digest(Path(name).absolute())


def _users_code(graph: IR, used: Collection[str], plugins: Mapping[str, Plugin]) -> dict[str, str]:
    """The digests of the modules, outside Skerry, that decide the graph's results."""
    ops = {node.op for node in graph.nodes}.union(built_in_ops())  # Passes add built-in ones.
    needed = {find_op(node.op, node.version).rule.__module__ for node in graph.nodes}
    needed |= {module for module, backend, op in KERNEL_MODULES if backend in used and op in ops}
    needed |= {module for name, module in backend_modules().items() if name in used}
    registering = {module for module, _, _ in KERNEL_MODULES}.union(backend_modules().values())
    digests: dict[str, str] = {}
    for plugin in plugins.values():
        # One that registers nothing is there for what else its import does, which may be anything.
        if not needed.isdisjoint(plugin.modules) or registering.isdisjoint(plugin.modules):
            digests |= plugin.modules
    for module in needed - digests.keys() - {"__main__"}:
        digests |= sources.digests(module)
    for node in graph.nodes:
        if node.plugin:
            from skerry.worker.plugins.packing import fingerprint_of  # Most graphs have none.

            if found := fingerprint_of(node):
                digests = sources.digests("", found.modules) | digests
                digests[f"node {node.name}"] = found.digest
                sources.watch(Path(file).absolute() for file in found.files)
    return digests
