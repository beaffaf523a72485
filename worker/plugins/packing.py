"""Carries a graph's functions from a script or a notebook to the processes of its own local run.

The file goes from a process to its children on one machine. Nothing else may ever be loaded.
"""

import functools
import io
import json
import os
import pickle
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import FunctionType
from typing import Any

import cloudpickle

from skerry._internal.validation import quote
from skerry.errors import GraphError, SkerryError, UsageError, cause
from skerry.worker.graph.ir.catalog import built_in_ops
from skerry.worker.graph.ir.graph import Node
from skerry.worker.graph.ir.registry import Op, declare, find_op, is_declared
from skerry.worker.graph.ir.tracebacks import explain_failure
from skerry.worker.graph.kernels import KERNEL_MODULES, add_users_kernel, kernels_of
from skerry.worker.plugins import loading, sources
from skerry.worker.plugins.fingerprints import Fingerprint, fingerprint, globals_of, is_importable
from skerry.worker.plugins.functions import FunctionOp

_CACHED = type(functools.cache(print))
_received: dict[str, Fingerprint] = {}  # As the parent took them, by `_key`.


@dataclass
class _Pack:
    search_path: list[str]
    modules: set[str] = field(default_factory=set)  # To import.
    fingerprints: dict[str, Fingerprint] = field(default_factory=dict)
    # Pickled by itself, since loading it needs the search path.
    definitions: bytes = b""
    # The file and the folders of each module of the user's, which may lie off the search path.
    places: dict[str, tuple[Path | None, list[str] | None]] = field(default_factory=dict)

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        """As the last of Python's finders."""
        if name not in self.places:
            return None
        file, folders = self.places[name]
        if file is None:
            return ModuleSpec(name, None, is_package=True)
        return spec_from_file_location(name, file, submodule_search_locations=folders)

    def note_place(self, module: str) -> None:
        if module in sys.modules and sources.is_users(module):
            folders = getattr(sys.modules[module], "__path__", None)
            self.places[module] = sources.users_file(module), folders and list(folders)
        if "." in module:
            self.note_place(module.rpartition(".")[0])


def fingerprint_of(node: Node) -> Fingerprint | None:
    """Of a user's function, or of an op that no module holds. A plugin's files stand for others."""
    if _key(node) in _received:
        return _received[_key(node)]
    op = find_op(node.op, node.version)
    if isinstance(op, FunctionOp):
        return op.fingerprint(node.params)
    if _is_imported(op):
        return None
    return fingerprint([op.rule, *(entry.function for entry in kernels_of(op.id).values())])


def pack(nodes: Iterable[Node], path: Path) -> bool:
    own = [node for node in nodes if node.op not in built_in_ops() and is_declared(node.op)]
    if not own:
        return False
    packed = _Pack([str(Path(folder).absolute()) for folder in sys.path])
    definitions: dict[Op, Any] = {}
    for node in own:
        op = find_op(node.op, node.version)
        if found := fingerprint_of(node):
            packed.fingerprints[_key(node)] = found
            packed.modules |= {module for module, _ in found.constants}
        if isinstance(op, FunctionOp):
            definitions[op] = op.function
            packed.modules |= {op.function.__module__} if is_importable(op.function) else set()
        elif found:
            definitions[op] = op, kernels_of(op.id)
        else:
            packed.modules |= {op.rule.__module__, *_kernel_modules(op)}
    for module in packed.modules.union(*(each.modules for each in packed.fingerprints.values())):
        packed.note_place(module)
    try:
        packed.definitions = _pickled(list(definitions.values()))  # Together, they share globals.
    except Exception as error:
        raise _refusal(definitions, error) from None
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        pickle.dump(packed, file)
    return True


def load(path: Path) -> None:
    """A failure is kept for `load_plugins` to raise, where it fails the job and not the process."""
    try:
        packed: _Pack = pickle.loads(path.read_bytes())
        sys.path[:] = dict.fromkeys([*packed.search_path, *sys.path])
        sys.meta_path.append(packed)
        used = {name for found in packed.fingerprints.values() for name in found.modules}
        sources.digests("", used)  # First, so that an edit during an import shows as one.
        for module in sorted(packed.modules):
            loading.import_plugin(module)
        for found in packed.fingerprints.values():
            for (module, name), value in found.constants.items():
                setattr(sys.modules[module], name, value)
        with sources.noting_data(""):
            definitions = pickle.loads(packed.definitions)
        for definition in definitions:
            if isinstance(definition, tuple):
                declare(definition[0])
                for key, entry in definition[1].items():
                    add_users_kernel(key, entry, "__main__")
            else:
                definition.declare()
        _received.update(packed.fingerprints)
    except (Exception, SystemExit) as error:
        problem = cause(error) if isinstance(error, SkerryError) else explain_failure(error)
        loading.FAILURES.append(UsageError(f"cannot load the graph's functions: {problem}"))


def _key(node: Node) -> str:
    return json.dumps([node.op, node.version, node.params], sort_keys=True, default=str)


def _kernel_modules(op: Op) -> set[str]:
    return {module for module, _, id in KERNEL_MODULES if id == op.id}


def _is_imported(op: Op) -> bool:
    modules = {op.rule.__module__, *_kernel_modules(op)}
    is_top_level = "<" not in op.rule.__qualname__ and "__main__" not in modules
    return op.id in built_in_ops() or (is_top_level and modules <= sys.modules.keys())


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is _CACHED and not is_importable(obj):  # It would be pickled by its name.
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        return super().reducer_override(obj)


def _cached(function: Any, options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


def _pickled(data: Any) -> bytes:
    _Pickler(buffer := io.BytesIO()).dump(data)
    return buffer.getvalue()


def _fails(data: Any) -> bool:
    try:
        _pickled(data)
    except Exception:
        return True
    return False


def _refusal(definitions: dict[Op, Any], error: Exception) -> GraphError:
    op = next((op for op, each in definitions.items() if _fails(each)), next(iter(definitions)))
    name = _culprit(op.function if isinstance(op, FunctionOp) else op.rule, set())
    return GraphError(
        f"function {quote(op.rule.__name__)} uses {quote(name) if name else 'something'}, which "
        f"cannot be sent to a worker process: {cause(error).rstrip('.')}. Make the function a "
        "class, and create that in its __init__"
    )


def _culprit(code: Any, seen: set[int]) -> str | None:
    """The name of the innermost global that cannot be pickled."""
    code = getattr(code, "__wrapped__", code)
    if id(code) in seen or not isinstance(code, FunctionType | type):
        return None
    seen.add(id(code))
    used = globals_of(code) if isinstance(code, FunctionType) else vars(code)
    for name, value in used.items():
        is_new = id(getattr(value, "__wrapped__", value)) not in seen
        if name not in ("__dict__", "__weakref__") and is_new and _fails(value):
            return _culprit(value, seen) or name
    return None
