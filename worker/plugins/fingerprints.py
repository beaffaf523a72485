"""Names a function by all that it uses: its code, helpers, constants, modules, files, variables.

What a script or a notebook defines counts by its value. What a module defines counts by the
module's file, since a worker imports it. Where something cannot be told, the digest is a new one.
"""

import copyreg
import dis
import hashlib
import os
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from skerry._internal.files import is_file
from skerry.worker.plugins import sources
from skerry.worker.plugins.annotations import is_plain

_ATOMS = (type(None), type(...), bool, int, float, complex, range)
_SEEING_ALL = {"eval", "exec", "globals"}
_WRITING = {"write", "write_text", "write_bytes", "writelines", "touch", "imwrite"}
_WRITING_MODES = {"a", "w", "ab", "wb"}
_ENVIRONMENT = {"environ", "getenv"}
_MODEL_SUFFIXES = {
    *(".onnx", ".xml", ".bin", ".pt", ".pt2", ".pth", ".ckpt", ".safetensors", ".tflite", ".pb"),
    *(".h5", ".keras", ".engine", ".pkl", ".joblib", ".npy", ".npz", ".caffemodel", ".weights"),
}
_BOOKKEEPING = {
    *("__dict__", "__weakref__", "__module__", "__doc__", "__firstlineno__", "__slotnames__"),
    *("__annotations__", "__annotations_cache__", "__annotate_func__", "_abc_impl"),
}


@dataclass
class Fingerprint:
    digest: str = ""
    modules: set[str] = field(default_factory=set)  # Those that it uses, libraries too.
    # By module and name, the plain constants that it uses. A script may have set them.
    constants: dict[tuple[str, str], Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # The digests of those that it names.


def fingerprint(code: Any, params: Mapping[str, Any] = {}) -> Fingerprint:
    walk = _Walk()
    try:
        walk.add(code)
    except Exception:  # An object's own methods may raise anything.
        walk.note(uuid.uuid4())
    texts = walk.texts.union(_texts_in(params))
    named = {text for text in texts if not walk.writes or _is_model(text)}
    if walk.reads_environment:
        walk.note(_variables(texts))
    found = walk.found
    found.files = {text: _content(text) for text in sorted(named) if is_file(text)}
    own = [_content(str(file)) for file in map(sources.users_file, sorted(found.modules)) if file]
    walk.note(found.files, own, sorted(found.constants.items()))
    found.digest = walk.hash.hexdigest()[:32]
    return found


def is_importable(defined: Any) -> bool:
    """Whether another process gets this very function or class by importing its module."""
    name = getattr(defined, "__module__", None) or "__main__"
    found: Any = sys.modules.get(name)
    if name == "__main__" or getattr(found, "__spec__", None) is None:
        return False
    for part in getattr(defined, "__qualname__", "<>").split("."):
        found = getattr(getattr(found, "__wrapped__", found), part, None)
    while found is not defined and found is not None:
        found = getattr(found, "__wrapped__", None)
    return found is defined


def _texts_in(data: Any) -> Iterator[str]:
    if isinstance(data, Mapping | list | tuple):
        for part in data.values() if isinstance(data, Mapping) else data:
            yield from _texts_in(part)
    elif isinstance(data, str) and len(data) < 1024:
        yield data


def _variables(texts: set[str]) -> list[tuple[str, str]]:
    """Those that the texts name or begin, as in f"APP_{key}". Others differ from shell to shell."""
    starts = tuple(text for text in texts if text.endswith("_") and text.strip("_"))
    return sorted(
        (n, value) for n, value in os.environ.items() if n in texts or n.startswith(starts)
    )


def _is_model(text: str) -> bool:
    return Path(text).suffix.lower() in _MODEL_SUFFIXES


def _content(file: str) -> str:
    with suppress(OSError):
        status = Path(file).stat()
        return _digest(file, (status.st_ino, status.st_size, status.st_ctime_ns))
    return ""  # Whoever opens it says what is wrong.


@lru_cache(1024)
def _digest(file: str, _stamp: tuple[int, ...]) -> str:
    with Path(file).open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _writes(code: CodeType) -> bool:
    """A "w" is a mode only after `open`, in the same statement. Elsewhere it is often a width."""
    opening = False
    for step in dis.get_instructions(code):
        if step.opname.startswith(("STORE_", "POP_TOP")):
            opening = False
        elif isinstance(step.argval, str):
            if opening and step.opname == "LOAD_CONST" and step.argval in _WRITING_MODES:
                return True
            opening |= step.argval == "open"
    return not _WRITING.isdisjoint(code.co_names)


def _is_state(module: str, name: str) -> bool:
    """Whether the module's own code sets it, as it does a flag that says a model is loaded."""
    if name.startswith("__"):
        return True
    members = [getattr(each, "__wrapped__", each) for each in _code_in(sys.modules[module])]
    members += [each for owner in members if isinstance(owner, type) for each in _code_in(owner)]
    codes = (
        c for each in members if isinstance(each, FunctionType) for c in _nested(each.__code__)
    )
    steps = (step for code in codes if name in code.co_names for step in dis.get_instructions(code))
    return any(step.opname == "STORE_GLOBAL" and step.argval == name for step in steps)


def _code_in(owner: Any) -> list[Any]:
    return [each for each in list(vars(owner).values()) if callable(each)]


def globals_of(function: FunctionType) -> dict[str, Any]:
    """Those that its code reads."""
    steps = (step for code in _nested(function.__code__) for step in dis.get_instructions(code))
    names = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return {
        name: function.__globals__[name] for name in sorted(names & function.__globals__.keys())
    }


class _Walk:
    """Unlike a pickle, it leaves out what differs between runs: line numbers, the order of sets."""

    def __init__(self) -> None:
        self.hash, self.found = hashlib.sha256(), Fingerprint()
        self.texts: set[str] = set()  # Any of them may be a file's path.
        self.writes = False  # Then a file that it names may be its log, and no input.
        self.reads_environment = False
        self._seen: dict[int, tuple[int, Any]] = {}  # It keeps each, so that no id comes twice.
        self._names: set[str] = set()  # Of the attributes that the code so far may read.

    def note(self, *facts: Any) -> None:
        self.hash.update(ascii(facts).encode())

    def add(self, data: Any) -> None:
        kind = type(data)
        if kind in _ATOMS:
            self.note(data)
        elif kind is str or isinstance(data, Path):
            self.note(kind.__name__, text := os.fspath(data))
            if len(text) < 1024:
                self.texts.add(text)
        elif kind in (bytes, bytearray):
            self.note(hashlib.sha256(data).digest())
        elif kind is tuple:
            self._add_all("tuple", data)
        elif kind in (set, frozenset):
            self._add_all("set", sorted(data, key=repr))
        elif id(data) in self._seen and not isinstance(data, ModuleType):
            self.note("again", self._seen[id(data)][0])
        else:
            self._seen.setdefault(id(data), (len(self._seen), data))
            self._add_object(data)

    def _add_all(self, what: str, parts: Any) -> None:
        self.note(what, len(parts := list(parts)))
        for part in parts:
            self.add(part)

    def _add_object(self, data: Any) -> None:
        if type(data) is list:
            self._add_all("list", data)
        elif type(data) in (dict, MappingProxyType):
            self._add_all("dict", data.items())
        elif type(data) is np.ndarray and not data.dtype.hasobject:
            self.note(data.dtype, data.shape, hashlib.sha256(data.tobytes()).digest())
        elif isinstance(data, ModuleType):
            self._add_module(data)
        elif isinstance(data, FunctionType | type):
            self._add_definition(data)
        elif isinstance(data, property | cached_property):
            self._add_all("property", (getattr(data, n, None) for n in ("fget", "fset", "func")))
        elif hasattr(type(data), "detach") and hasattr(data, "cpu"):  # Its pickle has addresses.
            self.add(data.detach().cpu().numpy())
        elif _wraps(data):
            self.add(data.__wrapped__)
        elif isinstance(reduced := _reduced(data), str):
            self._add_all(reduced, [type(data), getattr(data, "__module__", None)])
        else:
            self._add_all("object", (list(p) if isinstance(p, Iterator) else p for p in reduced))

    def _add_module(self, module: ModuleType) -> None:
        self.note(name := module.__name__)
        if name == "__main__" or module.__spec__ is None:
            raise LookupError(name)
        self.found.modules.add(name)
        if sources.is_users(name):
            for attribute in sorted(self._names & vars(module).keys()):
                self._add_member(name, attribute, vars(module)[attribute])

    def _add_member(self, module: str, name: str, value: Any) -> None:
        """The module's file stands for whatever is neither code nor a plain constant."""
        if isinstance(value, ModuleType):
            if id(value) not in self._seen:
                self.add(value)
        elif isinstance(value, FunctionType | type | Path) or _wraps(value):
            self.add(value)
        elif value is not None and is_plain(value) and not _is_state(module, name):
            self.found.constants[module, name] = value
            self.add(value)

    def _add_definition(self, defined: Any) -> None:
        self.note(defined.__qualname__)
        module, imported = defined.__module__, is_importable(defined)
        if isinstance(defined, FunctionType):  # A wrapper has the name of what it wraps.
            module = defined.__globals__.get("__name__", module)
            self.add(vars(defined).get("__wrapped__"))
        if module != "__main__" and module in sys.modules:
            self.found.modules.add(module)
            if not sources.is_users(module):
                if not imported and isinstance(defined, FunctionType):
                    self._add_closure(defined)
                return
        if isinstance(defined, FunctionType):
            self._add_function(defined, module if imported else None)
            return
        members = {name: v for name, v in vars(defined).items() if name not in _BOOKKEEPING}
        if imported:
            members = {n: v for n, v in members.items() if type(v) in (FunctionType, str)}
        self._add_all("class", [defined.__bases__, *members.items()])

    def _add_function(self, function: FunctionType, module: str | None) -> None:
        """`module` is the one from which a worker imports it."""
        for code in _nested(function.__code__):
            plain = [each for each in code.co_consts if not isinstance(each, CodeType)]
            self.note(code.co_code, code.co_names, code.co_varnames, code.co_exceptiontable)
            self._add_all("constants", plain)
            self._names.update(code.co_names)
            self.writes |= _writes(code)
            self.reads_environment |= not _ENVIRONMENT.isdisjoint(code.co_names)
            for step in dis.get_instructions(code):
                if step.opname == "IMPORT_NAME":
                    self.found.modules |= {
                        step.argval,
                        *(f"{step.argval}.{n}" for n in code.co_names),
                    }
                elif step.opname == "LOAD_GLOBAL" and step.argval in _SEEING_ALL and not module:
                    raise LookupError(step.argval)
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        self._add_all("defaults", (d for d in defaults if not module or is_plain(d)))
        for name, value in globals_of(function).items():
            if module:
                self._add_member(module, name, value)
            else:
                self.add((name, value))
        if not module:
            self.add({name: v for name, v in vars(function).items() if name != "__wrapped__"})
            self._add_closure(function)

    def _add_closure(self, function: FunctionType) -> None:
        for cell in function.__closure__ or ():
            try:
                content = cell.cell_contents
            except ValueError:  # It is not set yet.
                content = None
            self.add(content)


def _wraps(data: Any) -> bool:
    return (callable(data) or isinstance(data, classmethod)) and "__wrapped__" in dir(data)


def _reduced(data: Any) -> Any:
    special = copyreg.dispatch_table.get(type(data))
    return special(data) if special else data.__reduce_ex__(4)
